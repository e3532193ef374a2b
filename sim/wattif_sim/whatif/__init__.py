"""Several replays of one workload: side by side, or over a grid."""
