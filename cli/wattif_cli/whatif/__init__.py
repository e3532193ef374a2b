"""The options, progress bars and output that `wattif replay`, `compare`, `sweep` and `demo` share."""
