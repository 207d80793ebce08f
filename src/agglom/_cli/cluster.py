"""`agglom cluster`: the agglomeration table, or each case's cluster."""

import argparse
from typing import Any

import numpy as np

from agglom._cli import clustering, output
from agglom._cli.source import whole_ranges
from agglom._tree.table import Table
from agglom._tree.tree import Tree


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "cluster",
        help="print the agglomeration table, or each case's cluster",
        usage="agglom cluster FILE [options]",
        description="Cluster a file's cases. Prints the agglomeration table; with --k, each case's cluster.",
        allow_abbrev=False,
    )
    add = output.add_options(parser).add_argument
    add("--k", type=whole_ranges, metavar="K", help="a number of clusters, or a range such as 2-7")
    clustering.add_options(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    form = output.chosen_format(arguments)
    output.check_destinations([arguments.output], clustering.input_files(arguments))
    tree, _ = clustering.run(arguments)
    output.write_table(
        _memberships(tree, arguments.k) if arguments.k else tree.table(), arguments.output, form
    )


def _memberships(tree: Tree, ranges: list[range]) -> Table:
    columns: dict[str, Any] = {"case": np.arange(1, tree.rows + 1)}
    for k in (k for part in ranges for k in part):
        labels = tree.cut(k=k)
        columns[f"k{k}"] = np.where(labels < 0, None, labels + 1)
    return Table(columns)
