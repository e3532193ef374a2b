"""Drives a replay from Python: `python examples/simulation.py`."""

from wattif import Nodes, Pod
from wattif_sim import PodEvent, Simulation


def node(name: str) -> dict[str, object]:
    metadata = {"name": name, "annotations": {"wattif.dev/cpu-watts": "100,300"}}
    return {"metadata": metadata, "status": {"allocatable": {"cpu": "4", "memory": "16Gi", "pods": "110"}}}


def pod(name: str, cpu: int) -> dict[str, object]:
    container = {"name": "main", "resources": {"requests": {"cpu": cpu}}}
    return {"metadata": {"name": name}, "spec": {"containers": [container]}}


def fullest(pod: Pod, nodes: Nodes) -> str:
    """Packs pods together, where the default scores would spread them."""
    return nodes.names[nodes.requested("cpu").argmax()]


simulation = Simulation(choose_node=fullest)


@simulation.on_start
def announce(event: PodEvent) -> None:
    print(f"{event.time:5.0f} s  {event.pod.name} starts on {event.node}")


@simulation.on_stop
def follow_up(event: PodEvent) -> None:
    if event.pod.name == "train" and event.outcome == "completed":
        simulation.add_pod(pod("evaluate", cpu=1), run_for="10m")


simulation.add_node(node("a"))
simulation.add_node(node("b"))
simulation.add_pod(pod("train", cpu=2), run_for="1h")
simulation.add_pod(pod("notebook", cpu=1))

simulation.run_until("20m")
simulation.remove_node("a", failed=True)
simulation.at("30m", lambda: simulation.remove_pod("notebook"))

summary = simulation.run().summary
print(f"{summary['makespan_seconds']:.0f} s, {summary['energy_kwh']:.3f} kWh")
