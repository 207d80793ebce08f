"""`python -m agglom` is the `agglom` command."""

import sys

from agglom._cli.main import main

if __name__ == "__main__":
    sys.exit(main())
