"""Lets `python -m tfstages` stand for the `tfstages` command."""

from tfstages.cli.main import main

main()
