"""The built-in plugins, one to a file, on the same base classes as anyone's own."""
