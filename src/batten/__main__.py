"""`python -m batten`."""

from batten.cli.main import main

main()
