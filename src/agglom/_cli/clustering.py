"""Reads a file and clusters it: the part that `agglom cluster` and `agglom report` share."""

import argparse
from typing import Any, NamedTuple

import agglom
from agglom._cli import source
from agglom._cli.console import note
from agglom._files.cases import Cases
from agglom._tree.tree import Tree

_MERGING_OPTIONS = ("method", "beta", "ties", "squared")


class Clustering(NamedTuple):
    tree: Tree
    cases: Cases | None  # None for a matrix of distances, or a saved tree with no file


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", help="CSV, TSV, Excel, SPSS, Parquet or .npy; - for standard input"
    )
    add = parser.add_argument_group("clustering").add_argument
    add(
        "--method",
        metavar="M",
        help="single, complete, average, weighted, within, centroid, median, ward, flexible or divisive "
        "(default: ward where the measure allows it, else average)",
    )
    add("--beta", type=float, help="the parameter of the flexible method (-0.25)")
    add("--ties", choices=("last", "first"), help="last is SPSS's rule and the default; first is R's")
    add("--distances", action="store_true", help="the file is a square or triangular matrix of distances")
    add("--squared", action="store_true", help="those distances are squared already")
    source.add_options(parser)


def input_files(arguments: argparse.Namespace) -> list[str | None]:
    """The files that no output may replace."""
    return [arguments.file]


def run(arguments: argparse.Namespace) -> Clustering:
    common = source.given(arguments, ("ties", *source.RUNNING_OPTIONS))
    if arguments.distances:
        method = _chosen_method(arguments, "average")
        matrix = source.load_matrix(arguments)
        with source.in_file_terms(None):
            tree = agglom.cluster_distances(
                matrix.distances, method, squared=arguments.squared, names=matrix.names, **common
            )
        return _announced(Clustering(tree, None), arguments)

    source.refuse(arguments, ("squared",), "without --distances; see --metric sqeuclidean")
    keywords = source.measuring_keywords(arguments)
    method = _chosen_method(arguments, "ward")
    cases = source.load_cases(arguments)
    with source.in_file_terms(cases.rows):
        tree = agglom.cluster(cases.data, method, names=cases.names, **keywords, **common)
    return _announced(Clustering(tree, cases), arguments)


def _chosen_method(arguments: argparse.Namespace, default: str) -> Any:
    method = (arguments.method or default).lower()
    if method == "flexible":
        return agglom.flexible(**source.given(arguments, ("beta",)))
    source.refuse(arguments, ("beta",), f"to the method {method}")
    return method


def _announced(clustering: Clustering, arguments: argparse.Namespace) -> Clustering:
    tree = clustering.tree
    things = "variable" if arguments.cluster_variables else "case"
    scaled = f", standardize {arguments.standardize}" if arguments.standardize else ""
    measure = f"metric {tree.metric}" if tree.metric else "distances as given"
    note(f"Clustered {tree.n:,} {things}{'s' * (tree.n > 1)}: method {tree.method}, {measure}{scaled}.")
    return clustering
