"""What `wattif explain` reads and prints."""
