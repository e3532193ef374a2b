"""`python -m wattif_cli`."""

from wattif_cli.main import main

main()
