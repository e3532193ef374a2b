"""What lets `wattif replay --verify` repeat the operator's cycles. The operator and the simulator share it.

`batches` turns watch events into admission's input. `cycles` is what the operator writes down about each
cycle, and the mark that ties a pod's plan to its cycle.
"""
