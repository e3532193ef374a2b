"""Several replays of one workload: side by side for `wattif compare`, or over a grid for `wattif sweep`.

A study is the inputs that they share, a variant is one config with some changes, and an outcome is
the result of replaying one variant.
"""
