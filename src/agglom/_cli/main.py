"""Parses the command line, runs a subcommand, and turns what goes wrong into one message."""

import argparse
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from agglom._cli import bench, cluster, distances, report, warmup
from agglom._cli.console import explaining, note

# Each has `add_parser(subparsers)`, which sets the default `run` to a function of the parsed arguments.
COMMANDS = (cluster, distances, report, warmup, bench)

BAD_INPUT = 2
# What a shell reports for a process that SIGINT or SIGPIPE ended.
INTERRUPTED = 130
PIPE_CLOSED = 141


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message} (see {self.prog} --help)")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="agglom", description="Exact hierarchical clustering.")
    parser.add_argument("--version", action="store_true", help="print the version")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND")
    for command in COMMANDS:
        command.add_parser(subparsers)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    try:
        with explaining():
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
    if "run" not in arguments:
        parser.error("give a command, as in: agglom cluster FILE")
    return arguments.run(arguments)
