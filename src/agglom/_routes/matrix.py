"""The matrix route: distances, stored or computed, merged on the host."""

from collections.abc import Callable
from typing import Any

import numpy as np

from agglom._inputs.job import Job, Stored
from agglom._merge.chain import Chain
from agglom._merge.merges import Merges, concatenated, in_textbook_order
from agglom._merge.rounds import merge_in_rounds
from agglom._merge.rows import weigh_rows
from agglom._merge.sequential import merge_sequentially
from agglom._merge.spanning import merge_by_spanning
from agglom._metrics.stored import StoredRows, Triangle, triangle_of
from agglom._metrics.tiles import Tiles
from agglom._nearest.triangle import TriangleClusters, TriangleComponents, buffer_length
from agglom._rules.rule import Cluster
from agglom._runtime.arrays import read_only, to_host
from agglom._runtime.layouts import Layout, RowSource, lower_triangle, pair_count, rectangle, upper_triangle


def row_source(job: Job) -> RowSource:
    source = job.source
    if isinstance(source, Stored):
        return StoredRows(triangle_of(to_host(source.values), source.rows, source.reading), source.cases)
    return Tiles(source._replace(values=to_host(source.values)), textbook=job.textbook)


def _fill(
    job: Job, source: RowSource, layout: Layout, out: np.ndarray, first_row: int = 0, stage: str = ""
) -> None:
    source.fill(layout, out, job.workers, first_row, stage)
    if job.needs_start:
        job.workers.run(
            lambda _, *span: weigh_rows(job.rule.formulas, out, layout, job.sizes, first_row, *span),
            job.workers.split_uneven(layout.stop - layout.first),
        )


def _upper_triangle(job: Job, buffer: np.ndarray) -> Triangle:
    """The caller's own matrix where it can be read as it is, or else a new one at the front of `buffer`."""
    source = row_source(job)
    if isinstance(source, StoredRows) and len(source.triangle.offset) == job.n and not job.needs_start:
        return source.triangle
    layout, values = upper_triangle(job.n), buffer[: pair_count(job.n)]
    _fill(job, source, layout, values, stage="distances")
    return Triangle(read_only(values), layout.offset)


def sequential(job: Job, source: RowSource | None = None) -> tuple[Merges, np.ndarray]:
    matrix = np.empty(pair_count(job.n), job.dtype)
    _fill(job, source or row_source(job), lower_triangle(job.n), matrix, stage="distances")
    return merge_sequentially(job.rule, matrix, job.sizes, job.ties, job.workers)


def spanning(job: Job) -> Merges:
    triangle = _upper_triangle(job, np.empty(pair_count(job.n), job.dtype))
    return merge_by_spanning(TriangleComponents(triangle, job.workers), job.n, job.workers)


def rounds(job: Job, spare_bytes: float) -> Merges:
    """`spare_bytes` is for the chain, which takes over if the rounds stall."""
    buffer = np.empty(buffer_length(job.n), job.dtype)
    clusters = TriangleClusters(
        job.rule, _upper_triangle(job, buffer), buffer, job.sizes, job.ties, job.workers
    )
    merges, stalled = merge_in_rounds(clusters, job.n, job.ties, job.workers)
    if stalled:
        rest = finish_by_chain(
            job, clusters.triangle, clusters.names, Cluster(clusters.size, clusters.height), spare_bytes
        )
        merges = concatenated(merges, rest)
    return in_textbook_order(merges, job.n, job.ties)


def finish_by_chain(
    job: Job, triangle: Triangle, names: np.ndarray, clusters: Any, pool_bytes: float
) -> Merges:
    rows, layout = StoredRows(triangle), rectangle(1, len(names))
    return _run_chain(
        job, lambda row, out: rows.fill(layout, out, job.workers, row), names, clusters, pool_bytes
    )


def chain(job: Job, pool_bytes: float) -> Merges:
    source, layout = row_source(job), rectangle(1, job.n)
    clusters: Any = (job.sizes, np.zeros(job.n))
    merges = _run_chain(
        job, lambda row, out: _fill(job, source, layout, out, row), np.arange(job.n), clusters, pool_bytes
    )
    return in_textbook_order(merges, job.n, job.ties)


def _run_chain(
    job: Job, load: Callable[[int, np.ndarray], None], names: np.ndarray, clusters: Any, pool_bytes: float
) -> Merges:
    n = len(names)
    pool = np.empty((int(max(2, min(n, pool_bytes / (n * job.precision)))), n), job.dtype)
    return Chain(job.rule, pool, load, names, clusters, job.ties).run(job.workers)
