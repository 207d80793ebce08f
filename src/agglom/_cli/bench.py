"""`agglom bench`: time agglom against its peers.

The harness is imported only when it is used, so that the other commands start no slower for it.
"""

import argparse
import json
import re
from typing import TYPE_CHECKING, Any

import numpy as np

from agglom._cli import output
from agglom._cli.source import given
from agglom._files.cases import read_cases
from agglom._files.reading import Reading
from agglom._runtime.extras import require

if TYPE_CHECKING:
    from agglom._bench.suite import Suite

WRONG_ANSWER = 1
_AXES = ("method", "metric", "n", "d", "dtype", "data")
_TIMING_OPTIONS = (*_AXES, "backends", "peers", "file", "embeddings", "repeats", "limit", "json")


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
    add("--plot", metavar="IMAGE", help="a chart of every time")
    add("--headline", metavar="IMAGE", help="a chart of agglom beside the fastest peer, on the main rows")
    add("--load", nargs="+", default=(), metavar="JSON", help="draw earlier results, and run nothing")
    parser.set_defaults(run=run)


def _read(path: str) -> np.ndarray:
    try:
        cases = read_cases(path, Reading()).values
        if len(cases) < 2 or np.isnan(cases).any():
            raise ValueError("a benchmark needs at least two cases, and no missing values")
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    return cases


def _chosen_suite(arguments: argparse.Namespace) -> tuple["Suite", dict[str, np.ndarray]]:
    from agglom._bench.suite import Choices, load_suite

    supplied = {kind: _read(path) for kind, path in given(arguments, ("file", "embeddings")).items()}
    axes = given(arguments, _AXES)
    if arguments.file:
        if "data" in axes or "d" in axes:
            raise ValueError("--data and --variables do not apply to a --file")
        axes = {"data": ["file"], "n": [len(supplied["file"])]} | axes
    effort = given(arguments, ("repeats", "limit"))
    choices = Choices(arguments.rows, axes, arguments.backends, arguments.peers, effort, supplied)
    return load_suite(arguments.suite, choices), supplied


def _list(arguments: argparse.Namespace) -> None:
    from agglom._bench.suite import named_suites

    for row in _chosen_suite(arguments)[0].rows:
        print(f"{row.name}: {row.cell.label} ({', '.join(row.contenders)})")
    print(f"\nSuites: {', '.join(named_suites())}")


def _time(arguments: argparse.Namespace) -> dict[str, Any]:
    from agglom._bench import report
    from agglom._bench.machine import describe_machine
    from agglom._bench.runner import run_rows

    suite, supplied = _chosen_suite(arguments)
    require("scipy", "bench")  # The checks need it.
    machine, outcomes = describe_machine(), []
    for outcome in run_rows(suite.rows, supplied, machine):
        outcomes.append(outcome)
        if len(outcomes) == 1:
            print(report.heading_text(machine))
        print(report.outcome_text(outcome), flush=True)
        record = report.record(suite, machine, outcomes)
        if arguments.json:
            output.write_text(json.dumps(record, indent=1) + "\n", arguments.json)
    print(f"\n{report.summary_text(suite, outcomes)}")
    return record


def run(arguments: argparse.Namespace) -> int:
    from agglom._bench import charts

    if arguments.list:
        _list(arguments)
        return 0
    inputs = [arguments.file, arguments.embeddings, arguments.suite, *arguments.load]
    output.check_destinations([arguments.json, arguments.plot, arguments.headline], inputs)
    pictures = given(arguments, ("plot", "headline"))
    for path in pictures.values():
        charts.check_can_draw(path)
    if arguments.load and (not pictures or given(arguments, _TIMING_OPTIONS)):
        raise ValueError("--load only draws: give it --plot or --headline, and at most --rows besides")
    records = [charts.load_record(path, arguments.rows) for path in arguments.load] or [_time(arguments)]
    if arguments.plot:
        charts.draw_all(records, arguments.plot)
    if arguments.headline:
        charts.draw_headline(records, arguments.headline, marked_only=not arguments.rows)
    results = (result for record in records for row in record["rows"] for result in row["results"])
    faulty = any(result["role"] == "ours" and result["status"] in ("wrong", "failed") for result in results)
    return WRONG_ANSWER if faulty else 0
