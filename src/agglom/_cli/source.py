"""Reads the input file, and says what was found in it."""

import argparse
import contextlib
from collections.abc import Iterator

import numpy as np

from agglom._cli.console import counted, note
from agglom._cli.options import MEASURING_OPTIONS, READING_OPTIONS, given, refuse
from agglom._files.cases import Cases, read_cases
from agglom._files.matrix import Matrix, read_matrix
from agglom._files.reading import STANDARD_INPUT, Reading, listed


@contextlib.contextmanager
def _reading(arguments: argparse.Namespace, categories: bool = False) -> Iterator[Reading]:
    reading = Reading(**given(arguments, READING_OPTIONS), categories=categories)
    try:
        yield reading
    except ValueError as error:
        name = "standard input" if arguments.file == STANDARD_INPUT else arguments.file
        raise ValueError(f"{name}: {error}") from error
    for line in reading.notes:
        note(line)


def load_matrix(arguments: argparse.Namespace) -> Matrix:
    refuse(arguments, MEASURING_OPTIONS, "to a matrix of distances")
    with _reading(arguments) as reading:
        return read_matrix(arguments.file, reading)


def load_cases(arguments: argparse.Namespace) -> Cases:
    """Read the file, and say which columns and cases are in use."""
    categories = (arguments.metric or "").lower().startswith("gower")
    if not categories:
        refuse(arguments, ("nominal",), "without --metric gower")
    with _reading(arguments, categories) as reading:
        cases = read_cases(arguments.file, reading)
        incomplete = _incomplete_cases(cases, arguments.missing)
        if cases.categories and arguments.cluster_variables:
            raise ValueError("--cluster-variables needs numbers in every column; use --exclude")
    count, width = cases.values.shape
    labelled = f", labelled by {cases.label}" if cases.label else ""
    note(f"Read {counted(count, 'case')}{labelled}.")
    note(f"Using {counted(width, 'variable')}: {listed(cases.variables, 30)}.")
    if len(incomplete):
        action = "Left out" if arguments.missing == "drop" else "Compared pairwise"
        shown = listed([cases.describe(case) for case in incomplete])
        note(f"{action} {counted(len(incomplete), 'case')} with missing values: {shown}.")
    if not arguments.cluster_variables:
        return cases
    return cases.transposed(leaving_out=incomplete if arguments.missing == "drop" else incomplete[:0])


def _incomplete_cases(cases: Cases, missing: str | None) -> np.ndarray:
    absent = np.isnan(cases.values)
    incomplete = np.flatnonzero(absent.any(axis=1))
    if len(incomplete) and missing in (None, "raise"):
        case = incomplete[0]
        others = f", and in {counted(len(incomplete) - 1, 'more case')}" if len(incomplete) > 1 else ""
        raise ValueError(
            f"a value is missing in {cases.place(case, absent[case].argmax())}{others}. "
            "Give --missing drop to leave such cases out, or --missing pairwise"
        )
    if len(incomplete) == len(absent) and missing == "drop":
        worst = cases.variables[absent.sum(axis=0).argmax()]
        raise ValueError(
            f"every case has a missing value, most often in {worst}; --exclude leaves a column out"
        )
    return incomplete
