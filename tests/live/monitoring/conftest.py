from tests.rig.prometheus import start_prometheus

__all__ = ["start_prometheus"]
