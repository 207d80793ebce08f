"""Parses the command line, runs a subcommand, and turns what goes wrong into one message."""

import importlib
import os
import sys
from collections.abc import Sequence

from agglom._cli.console import note
from agglom._cli.parser import build_parser

BAD_INPUT = 2
# What a shell reports for a process that SIGINT or SIGPIPE ended.
INTERRUPTED = 130
PIPE_CLOSED = 141


def main(argv: Sequence[str] | None = None) -> int:
    try:
        status = _run(argv)
        sys.stdout.flush()
    except KeyboardInterrupt:
        # A terminal's line holds the echoed ^C, and perhaps a progress figure.
        print("\n" * sys.stderr.isatty() + "Interrupted.", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:
        # Python flushes standard output again at exit, and would report the same error there.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except OSError as error:
        note(f"agglom: error: {f'{error.filename}: {error.strerror}' if error.filename else error}")
        return BAD_INPUT
    except (ValueError, TypeError, ImportError, MemoryError) as error:
        note(f"agglom: error: {str(error) or 'out of memory'}")
        return BAD_INPUT
    return status or 0


def _run(argv: Sequence[str] | None) -> int | None:
    parser = build_parser()
    arguments = parser.parse_args(argv)
    if arguments.version:
        from importlib.metadata import version

        print("agglom", version("agglom"))
        return 0
    if arguments.command is None:
        parser.error("give a command, as in: agglom cluster FILE")
    # NumPy and numba load only from here on.
    from agglom._cli.rewording import explaining

    command = importlib.import_module(f"agglom._cli.{arguments.command}")
    with explaining():
        return command.run(arguments)
