"""The `wattif` command."""
