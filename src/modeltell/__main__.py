"""The entry point of `python -m modeltell`."""

from modeltell.cli.main import main

main()
