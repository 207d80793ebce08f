"""What the command says on standard error."""

import contextlib
import sys
import warnings
from collections.abc import Iterator
from typing import Any

from numba.core import event

from agglom._runtime.text import printable


def note(message: str) -> None:
    """One line on standard error. Text from a file cannot steer the terminal through it."""
    print(printable(message), file=sys.stderr, flush=True)


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


class _FirstCompilation(event.Listener):
    """numba announces a compilation only after the disk cache has missed."""

    def __init__(self) -> None:
        self._said = False

    def on_start(self, _: Any) -> None:
        if not self._said:
            self._said = True
            note("Compiling for this processor. That takes a few seconds, once for each method and measure.")

    def on_end(self, _: Any) -> None:
        pass


@contextlib.contextmanager
def explaining() -> Iterator[None]:
    """Show warnings as plain notes, and say why the first run waits."""
    with warnings.catch_warnings(), event.install_listener("numba:compile", _FirstCompilation()):
        warnings.simplefilter("default", UserWarning)
        warnings.showwarning = lambda message, *_, **__: note(f"Warning: {in_command_terms(str(message))}")
        yield


def in_command_terms(message: str) -> str:
    """Name options in the library's messages as they are typed on the command line."""
    for python, command in (
        ('missing="drop"', "--missing drop"),
        ('missing="pairwise"', "--missing pairwise"),
        ("call cluster_distances", "give --distances"),
        ("call cluster", "leave out --distances"),
        ("pass them to cluster_distances", "save them with `agglom distances` and give --distances"),
        ("cluster_distances", "--distances"),
    ):
        message = message.replace(python, command)
    return message
