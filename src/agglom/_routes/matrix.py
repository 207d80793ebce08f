"""The matrix route: distances, stored or computed, merged on the host."""

import functools
from typing import Any

import numpy as np

from agglom._inputs.job import Job, Stored
from agglom._merge.chain import Chain
from agglom._merge.rounds import merge_in_rounds
from agglom._merge.rows import weigh_rows
from agglom._merge.sequential import merge_sequentially
from agglom._merge.spanning import merge_by_spanning
from agglom._merges import Merges, concatenated, in_textbook_order
from agglom._metrics.sparse import SparsePoints, SparseRows
from agglom._metrics.stored import StoredRows, Triangle, triangle_of
from agglom._metrics.tiles import Tiles
from agglom._nearest.positions import Positions
from agglom._nearest.triangle import TriangleClusters, TriangleComponents, buffer_length
from agglom._runtime.arrays import read_only, to_host
from agglom._runtime.layouts import Layout, RowSource, lower_triangle, pair_count, rectangle, upper_triangle


def row_source(job: Job) -> RowSource:
    source = job.source
    if isinstance(source, Stored):
        return StoredRows(triangle_of(to_host(source.values), source.rows, source.reading), source.cases)
    if isinstance(source, SparsePoints):
        return SparseRows(source)
    return Tiles(source._replace(values=to_host(source.values)), textbook=job.textbook)


def fill_rows(
    job: Job, source: RowSource, layout: Layout, out: np.ndarray, first_row: int = 0, stage: str = ""
) -> None:
    source.fill(layout, out, job.workers, first_row, stage)
    if job.needs_start:
        job.workers.run(
            lambda _, *span: weigh_rows(job.rule.formulas, out, layout, job.sizes, first_row, *span),
            job.workers.split_uneven(layout.stop - layout.first),
        )


def _upper_triangle(job: Job, length: int) -> tuple[Triangle, np.ndarray | None]:
    """The caller's own matrix where it can be read as it is, or else a copy at the front of a new buffer."""
    source = row_source(job)
    if isinstance(source, StoredRows) and len(source.triangle.offset) == job.n and not job.needs_start:
        return source.triangle, None
    layout, buffer = upper_triangle(job.n), np.empty(length, job.dtype)
    values = buffer[: pair_count(job.n)]
    fill_rows(job, source, layout, values, stage="distances")
    return Triangle(read_only(values), layout.offset), buffer


def filled_triangle(job: Job, source: RowSource, layout: Layout) -> np.ndarray:
    matrix = np.empty(pair_count(job.n), job.dtype)
    fill_rows(job, source, layout, matrix, stage="distances")
    return matrix


def sequential(job: Job, source: RowSource | None = None) -> tuple[Merges, np.ndarray]:
    fill = functools.partial(filled_triangle, job, source or row_source(job), lower_triangle(job.n))
    return merge_sequentially(job.rule, fill, job.sizes, job.ties, job.workers)


def spanning(job: Job, pool_bytes: int) -> tuple[Merges, bool]:
    components = TriangleComponents(_upper_triangle(job, pair_count(job.n))[0], job.workers)
    return merge_by_spanning(components, job.n, job.workers), components.saw_tie


def rounds(job: Job, pool_bytes: int) -> tuple[Merges, bool]:
    triangle, buffer = _upper_triangle(job, buffer_length(job.n))
    buffer = np.empty(buffer_length(job.n), job.dtype) if buffer is None else buffer
    clusters = TriangleClusters(job.rule, triangle, buffer, job.sizes, job.ties, job.workers)
    merges, stalled = merge_in_rounds(clusters, job.n, job.ties, job.workers)
    if not stalled:
        return in_textbook_order(merges, job.n, job.ties), clusters.saw_tie
    length = pair_count(job.n - len(merges.low))
    out = clusters.unused(length)
    if out is not None or length * job.precision <= pool_bytes:
        return finish_sequentially(job, merges, clusters.triangle, clusters.positions, clusters.saw_tie, out)
    # There is no room for a second triangle, so little can have been merged.
    del clusters, triangle, buffer
    merges, tied = sequential(job)
    return in_textbook_order(merges, job.n, job.ties), bool(tied.any())


def finish_sequentially(
    job: Job,
    done: Merges,
    triangle: Triangle,
    positions: Positions,
    saw_tie: bool,
    out: np.ndarray | None = None,
) -> tuple[Merges, bool]:
    """Take over from rounds that have stalled."""
    by_name = positions.occupied[np.argsort(positions.names[positions.occupied])]

    def fill() -> np.ndarray:
        matrix = np.empty(pair_count(len(by_name)), job.dtype) if out is None else out
        StoredRows(triangle, by_name).fill(lower_triangle(len(by_name)), matrix, job.workers)
        return matrix

    size, height = positions.size[by_name], positions.height[by_name]
    rest, tied = merge_sequentially(job.rule, fill, size, job.ties, job.workers, height, len(done.low))
    merges = concatenated(done, rest.renamed(positions.names[by_name]))
    return in_textbook_order(merges, job.n, job.ties), saw_tie or bool(tied.any())


def chain(job: Job, pool_bytes: int) -> tuple[Merges, bool]:
    source, layout, n = row_source(job), rectangle(1, job.n), job.n

    def load(row: int, out: np.ndarray) -> None:
        fill_rows(job, source, layout, out, row)

    pool = np.empty((max(2, min(n, pool_bytes // (n * job.precision))), n), job.dtype)
    clusters: Any = (job.sizes, np.zeros(n))
    merges = Chain(job.rule, pool, load, np.arange(n), clusters, job.ties).run(job.workers)
    return in_textbook_order(merges, n, job.ties), True
