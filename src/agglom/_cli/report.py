"""`agglom report`: the whole analysis as one HTML file."""

import argparse
from pathlib import Path
from typing import Any

from agglom._cli import clustering, output, source
from agglom._cli.console import note
from agglom._report.page import report
from agglom._runtime.extras import require


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "report",
        help="write an interactive HTML report",
        usage="agglom report FILE -o report.html [options]",
        description="Cluster a file's cases. Writes the dendrogram, scores and profiles as one page.",
        allow_abbrev=False,
    )
    add = parser.add_argument_group("output").add_argument
    add("-o", "--output", metavar="FILE", required=True, help="the HTML file to write; - for standard output")
    add("--k", type=int, help="the number of clusters that the page opens at (default: the suggested one)")
    add("--title", metavar="TEXT", help="the heading of the page")
    clustering.add_options(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    require("jinja2", "report")
    output.check_destinations([arguments.output], clustering.input_files(arguments))
    done = clustering.run(arguments)
    cases = done.cases
    origin = "" if arguments.file == "-" else f" of {Path(arguments.file).name}"
    with source.in_file_terms(cases.rows if cases else None):
        page = report(
            done.tree,
            cases.to_pandas() if cases else done.distances,
            k=arguments.k,
            title=arguments.title or f"Cluster analysis{origin}",
            metric=source.chosen_metric(arguments) if arguments.metric else None,
            threads=arguments.threads,
        )
    output.write_text(str(page), arguments.output, "html")
    if arguments.output != "-":
        note(f"Wrote {arguments.output}.")
