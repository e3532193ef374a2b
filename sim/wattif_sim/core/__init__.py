"""What every other part of the simulator builds on: the scenario, the virtual clock, nodes and pods."""
