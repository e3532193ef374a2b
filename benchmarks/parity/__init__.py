"""Checks that this checkout replays the same inputs to the same results as an earlier release."""
