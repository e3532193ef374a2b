"""One module for each subcommand, named after it, with a function `command`."""
