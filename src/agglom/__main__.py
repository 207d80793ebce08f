"""The process behind `agglom` and `python -m agglom`."""

import gc
import sys

from agglom._cli.main import main


def launch() -> int:
    # Searching numba's many objects for garbage, as they load and at exit, is a fifth of a short run.
    gc.set_threshold(200_000)
    status = main()
    gc.freeze()
    return status


if __name__ == "__main__":
    sys.exit(launch())
