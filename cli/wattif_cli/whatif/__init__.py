"""What replay, compare, sweep and demo share."""
