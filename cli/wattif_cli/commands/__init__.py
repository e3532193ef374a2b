"""One module for each subcommand, named after it, with a function `command` whose parameters are its flags.

`wattif --help` imports them all, so they import what is slow inside the function.
"""
