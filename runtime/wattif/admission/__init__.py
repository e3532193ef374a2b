"""Every decision about queued pods. The names here are its public API; the modules behind them are not.

The operator and replay feed events to `admission` and carry out its `actions`. Start reading at `cycle`.
"""

from wattif.admission.policy import CheckPlugin, Moment, OrderPlugin, Standing, Wait, WaitingGroup

__all__ = ["CheckPlugin", "Moment", "OrderPlugin", "Standing", "Wait", "WaitingGroup"]
