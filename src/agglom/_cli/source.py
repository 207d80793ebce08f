"""The options that say how to read a file and measure its cases, and the reading itself."""

import argparse
import codecs
import contextlib
import dataclasses
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

import agglom
from agglom._cli.console import counted, in_command_terms, note
from agglom._files.cases import Cases, read_cases
from agglom._files.matrix import Matrix, read_matrix
from agglom._files.reading import Reading, listed

READING_OPTIONS = tuple(f.name for f in dataclasses.fields(Reading) if f.name not in ("categories", "notes"))
MEASURING_OPTIONS = ("metric", "p", "r", "standardize", "missing", "cluster_variables")
RUNNING_OPTIONS = ("device", "threads", "progress")

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_METRIC_PARAMETERS = {"minkowski": ("p",), "power": ("p", "r")}


def whole_ranges(text: str) -> list[range]:
    """Read "4", "2-7" or "2,5-7"."""
    found = [re.fullmatch(r"\s*(\d+)\s*(?:-\s*(\d+)\s*)?", part) for part in text.split(",")]
    ranges = [range(int(match[1]), int(match[2] or match[1]) + 1) for match in found if match]
    if len(ranges) < len(found) or not all(part and part.start for part in ranges):
        raise argparse.ArgumentTypeError(
            f"expected a number from 1 or a rising range such as 2-7, not {text!r}"
        )
    return ranges


def _separator(text: str) -> str:
    if len(separator := _SEPARATOR_NAMES.get(text, text)) != 1 or separator in '"\r\n':
        raise argparse.ArgumentTypeError(f"expected one character, tab or space, not {text!r}")
    return separator


def _encoding(text: str) -> str:
    try:
        b" ".decode(text, "ignore")
    except LookupError:
        raise argparse.ArgumentTypeError(f"unknown encoding {text!r}; try utf-8, cp1252 or cp1250") from None
    return codecs.lookup(text).name


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "reading the file", "Each is worked out from the file if left out."
    ).add_argument
    add("--label", metavar="COLUMN", help="the column that names the cases, or none")
    add("--variables", action="append", metavar="A,B,C:F", help="the columns to use, by name or position")
    add("--exclude", action="append", metavar="A,B,C:F", help="columns to leave out")
    add("--nominal", action="append", metavar="A,B,C:F", help="columns of category codes, for gower")
    add("--na", action="append", metavar="VALUE", help="one more spelling or code for a missing value")
    add("--header-row", type=int, metavar="N", help="the row with the column names; 0 for none")
    add("--rows", type=whole_ranges, metavar="2-51", help="the rows of the file that hold the cases")
    add("--sheet", metavar="NAME", help="the sheet of a workbook")
    add("--separator", type=_separator, metavar="CHAR", help="what separates the cells of a text file")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark of a text file: . or ,")
    add("--encoding", type=_encoding, metavar="NAME", help="the encoding of a text file")

    add = parser.add_argument_group("measuring").add_argument
    add("--metric", metavar="M", help="euclidean (default), sqeuclidean, cityblock, cosine, gower, ...")
    add("--p", type=float, help="the exponent of the minkowski and power measures")
    add("--r", type=float, help="the root of the power measure")
    add("--standardize", metavar="S", help="z, rescale, range, max, mean or sd; or z_by_case and so on")
    add("--missing", choices=("raise", "drop", "pairwise"), help="what to do about missing values (raise)")
    add("--cluster-variables", action="store_true", help="compare the columns instead of the rows")

    add = parser.add_argument_group("running").add_argument
    add("--device", metavar="D", help="cpu, cuda or cuda:N")
    add("--threads", type=int, metavar="N", help="default: every core that the process may use")
    add("--progress", action="store_true", help="show progress on standard error")


def given(arguments: argparse.Namespace, options: tuple[str, ...]) -> dict[str, Any]:
    """Those of the options that the user gave."""
    values = {option: getattr(arguments, option) for option in options}
    return {option: value for option, value in values.items() if value is not None and value is not False}


def refuse(arguments: argparse.Namespace, options: tuple[str, ...], reason: str) -> None:
    for option in given(arguments, options):
        raise ValueError(f"--{option.replace('_', '-')} does not apply {reason}")


def chosen_metric(arguments: argparse.Namespace) -> Any:
    name = (arguments.metric or "euclidean").lower()
    needed = _METRIC_PARAMETERS.get(name, ())
    refuse(arguments, tuple({"p", "r"} - set(needed)), f"to the metric {name}")
    parameters = given(arguments, needed)
    if name == "power" and len(parameters) < len(needed):
        raise ValueError("the metric power needs --p and --r")
    return getattr(agglom, name)(**parameters) if needed else name


def measuring_keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    """The keywords that the library's functions take for cases."""
    keywords = {"metric": chosen_metric(arguments), **given(arguments, ("standardize", "missing"))}
    if arguments.cluster_variables and (form := keywords.get("standardize")):
        # The table is transposed, but "by case" still means by row of the file.
        plain = form.lower().removesuffix("_by_case")
        keywords["standardize"] = f"{plain}_by_case" if plain == form.lower() else plain
    return keywords


@contextlib.contextmanager
def _reading(arguments: argparse.Namespace, categories: bool = False) -> Iterator[Reading]:
    reading = Reading(**given(arguments, READING_OPTIONS), categories=categories)
    try:
        yield reading
    except ValueError as error:
        raise ValueError(
            f"{'standard input' if arguments.file == '-' else arguments.file}: {error}"
        ) from error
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
            f"a value is missing in {cases.describe(case)}, column {cases.variables[absent[case].argmax()]}"
            f"{others}. Give --missing drop to leave such cases out, or --missing pairwise"
        )
    if len(incomplete) == len(absent) and missing == "drop":
        worst = cases.variables[absent.sum(axis=0).argmax()]
        raise ValueError(
            f"every case has a missing value, most often in {worst}; --exclude leaves a column out"
        )
    return incomplete


@contextlib.contextmanager
def in_file_terms(rows: np.ndarray | None) -> Iterator[None]:
    """Reword the library's errors, which count rows and columns from 0, for someone who has the file open."""

    def renumbered(match: re.Match[str]) -> str:
        if rows is None or match[1] != "row":
            return f"{match[1]} {int(match[2]) + 1}" + (f" and {int(match[3]) + 1}" if match[3] else "")
        return f"row {rows[int(match[2])]}" if int(match[2]) < len(rows) else match[0]

    try:
        yield
    except (ValueError, TypeError) as error:
        raise ValueError(
            re.sub(r"(?<!')\b(rows?|column) (\d+)(?: and (\d+))?", renumbered, in_command_terms(str(error)))
        ) from error
