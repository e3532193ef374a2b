"""The wattif runtime."""
