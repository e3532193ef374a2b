"""The recorder: from the API server's watches to a file that `wattif replay` reads."""
