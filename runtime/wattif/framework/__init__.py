"""The plugin interfaces, profiles, and how a profile's plugins choose a node for one pod."""
