"""The built-in plugins, one to a file, written on the public plugin API."""
