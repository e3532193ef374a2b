"""Where a gang goes. `placer` chooses nodes, and `capacity` works out free room."""
