"""`python -m fuzz`."""

from fuzz.cli.main import main

main()
