"""`agglom bench`: time agglom against its peers."""

import argparse
import re
from typing import Any

import numpy as np

from agglom._cli import output
from agglom._files.cases import read_cases
from agglom._files.reading import Reading

WRONG_ANSWER = 1


def _names(text: str) -> list[str]:
    return [] if text == "none" else [name.strip() for name in text.split(",")]


def _counts(text: str) -> list[int]:
    if not re.fullmatch(r"[\d_]+(,[\d_]+)*", text):
        raise argparse.ArgumentTypeError(f"give whole numbers with commas between them, not {text!r}")
    return [int(count) for count in text.split(",")]


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "bench",
        help="time agglom against other libraries",
        usage="agglom bench [SUITE] [options]",
        description="Time agglom and its peers on the same work. A time counts only if its answer is right.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("suite", nargs="?", default="default", metavar="SUITE", help="a named suite, or a TOML file")
    add("--list", action="store_true", help="show the suite's rows and the other suites, and run nothing")
    add(
        "--rows",
        nargs="+",
        default=(),
        metavar="NAME",
        help="only rows of these names or labels; * is any text",
    )
    add = parser.add_argument_group("in place of the suite's choices; lists take commas").add_argument
    add(
        "--backends",
        type=_names,
        metavar="LIST",
        help="numpy, torch-cpu, torch-cuda, cupy, numpy:centres, ...",
    )
    add("--peers", type=_names, metavar="LIST", help="scipy, fastcluster, sklearn, quitefastmst, ... or none")
    add("--methods", type=_names, dest="method", metavar="LIST")
    add("--metrics", type=_names, dest="metric", metavar="LIST")
    add("--sizes", type=_counts, dest="n", metavar="LIST", help="numbers of cases")
    add("--variables", type=_counts, dest="d", metavar="LIST", help="numbers of variables")
    add("--dtypes", type=_names, dest="dtype", metavar="LIST", help="float32, float64")
    add("--data", type=_names, metavar="LIST", help="clustered, uniform, noise, binary, likert, patches, ...")
    add("--file", metavar="FILE", help="time every row on the cases in this file")
    add("--embeddings", metavar="FILE", help="real embeddings, for the rows that would use synthetic ones")
    add("--repeats", type=int, help="the most timed runs of a contender on a row")
    add("--limit", type=float, metavar="SECONDS", help="stop a contender after so long on a row")
    add = parser.add_argument_group("output").add_argument
    add("--json", metavar="FILE", help="the results, hardware and versions; rewritten after every row")
    parser.set_defaults(run=run)


def _read(path: str) -> np.ndarray:
    try:
        cases = read_cases(path, Reading()).values
        if len(cases) < 2 or np.isnan(cases).any():
            raise ValueError("a benchmark needs at least two cases, and no missing values")
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    return cases


def _given(arguments: argparse.Namespace, *options: str) -> dict[str, Any]:
    return {
        option: getattr(arguments, option) for option in options if getattr(arguments, option) is not None
    }


def run(arguments: argparse.Namespace) -> int:
    # The other commands should not pay for these imports.
    from agglom._bench import report, suite
    from agglom._bench.machine import describe_machine
    from agglom._bench.results import Outcome
    from agglom._bench.runner import run_rows

    output.check_destinations([arguments.json], [arguments.file, arguments.embeddings, arguments.suite])
    supplied = {kind: _read(path) for kind, path in _given(arguments, "file", "embeddings").items()}
    axes = _given(arguments, "method", "metric", "n", "d", "dtype", "data")
    if arguments.file:
        if "data" in axes or "d" in axes:
            raise ValueError("--data and --variables do not apply to a --file")
        axes = {"data": ["file"], "n": [len(supplied["file"])]} | axes
    effort = _given(arguments, "repeats", "limit")
    choices = suite.Choices(arguments.rows, axes, arguments.backends, arguments.peers, effort, supplied)
    rows = suite.load_suite(arguments.suite, choices)
    if arguments.list:
        for row in rows:
            print(f"{row.name}: {row.cell.label} ({', '.join(row.contenders)})")
        print(f"\nSuites: {', '.join(suite.named_suites())}")
        return 0

    machine = describe_machine()
    outcomes: list[Outcome] = []
    for outcome in run_rows(rows, supplied, machine):
        if not outcomes:
            print(report.heading_text(machine))
        outcomes.append(outcome)
        print(report.outcome_text(outcome), flush=True)
        if arguments.json:
            output.write_text(report.json_text(arguments.suite, machine, outcomes), arguments.json)
    print(f"\n{report.summary_text(outcomes)}")
    ours = (result for outcome in outcomes for result in outcome.results if result.role == "ours")
    return WRONG_ANSWER if any(result.status in ("wrong", "failed") for result in ours) else 0
