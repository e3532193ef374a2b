"""The `wattif` command. It parses flags and prints results, and leaves the work to the other packages."""
