"""The centres route: no matrix, only a search for each cluster's nearest."""

import contextlib
from typing import Any

import numpy as np

from agglom._gpu import available
from agglom._inputs.job import Job
from agglom._merge.greedy import merge_greedily
from agglom._merge.rounds import merge_in_rounds
from agglom._merge.spanning import merge_by_spanning, merges_along
from agglom._merges import Merges, Outcome, concatenated, in_textbook_order
from agglom._metrics.interval import SQEUCLIDEAN
from agglom._metrics.points import Points
from agglom._metrics.tiles import Tiles
from agglom._nearest.blocks import MeasuredComponents
from agglom._nearest.centres import fits_float32, on_host, starting_space
from agglom._nearest.host import DescentSearch, SweepSearch
from agglom._nearest.products import ProductSearch, TooManyRivals
from agglom._plan.plan import Plan
from agglom._routes.device import blocks_of
from agglom._routes.shards import ShardedSearch
from agglom._rules.rule import Centres
from agglom._runtime.arrays import evaluate, to_host
from agglom._runtime.layouts import rectangle


def _search(job: Job, points: Points, search: str) -> Any:
    if job.executor is not None:
        return ShardedSearch(_search, job, points, search)
    kind = job.rule.without_matrix if isinstance(job.rule.without_matrix, Centres) else None
    metric = SQEUCLIDEAN if points.metric.is_euclidean else points.metric
    if search == "rows":
        return _measured_components(job, points)
    values = points.values if search == "products" else to_host(points.values)
    space = starting_space(values, points.variables, job.sizes if kind else np.ones(job.n), kind)
    if search == "descent":
        return DescentSearch(space, metric, job.ties, job.workers)
    if search == "sweep":
        return SweepSearch(space, metric, job.rule, job.ties, job.workers)
    if available.can_fuse(values) and fits_float32(job.sizes):
        from agglom._gpu.search import FusedSearch

        return FusedSearch(space, job.ties)
    return ProductSearch(space, job.ties)


def _measured_components(job: Job, points: Points) -> MeasuredComponents:
    points = points._replace(precision=8)
    if not points.metric.function:
        blocks = blocks_of(points)
        return MeasuredComponents(lambda cases: blocks.between(cases, slice(0, job.n)), points.values)
    tiles, layout = Tiles(points.on_host()), rectangle(1, job.n)

    def rows_of(cases: np.ndarray) -> np.ndarray:
        rows = np.empty((len(cases), job.n))
        for case, row in zip(cases, rows, strict=True):
            tiles.fill(layout, row, job.workers, case)
        return rows

    return MeasuredComponents(rows_of, np.empty(0))


def _merge_moving(job: Job, points: Points, loop: str, search_name: str) -> tuple[Merges, bool]:
    search, merges, unfinished = _search(job, points, search_name), concatenated(), True
    if loop == "rounds":
        merges, unfinished = merge_in_rounds(search, job.n, job.ties, job.workers)
    found = search.nearest(np.delete(np.arange(job.n), merges.high)) if unfinished else None
    space, saw_tie = search.space, search.saw_tie
    del search
    if found:
        rest, tied = merge_greedily(on_host(space), found, job.ties, job.workers)
        merges, saw_tie = concatenated(merges, rest), saw_tie or tied
    return in_textbook_order(merges, job.n, job.ties) if job.rule.reducible else merges, saw_tie


def merge_centres(job: Job, plan: Plan) -> Outcome:
    with contextlib.suppress(TooManyRivals):
        return _merge(job, plan.loop, plan.search)
    return _merge(job, plan.loop, plan.host_search)


def _merge(job: Job, loop: str, search_name: str) -> Outcome:
    points = job.source
    assert isinstance(points, Points)
    if loop == "spanning":
        search = _search(job, points, search_name)
        merges, saw_tie = merge_by_spanning(search, job.n, job.workers), search.saw_tie
        if len(merges.height) and merges.height[0] == -np.inf:
            raise points.undefined_error(merges.low[0], merges.high[0])
    else:
        merges, saw_tie = _merge_moving(job, points, loop, search_name)
    if points.metric.is_euclidean and search_name != "rows":
        heights = evaluate(points.metric.programs.finish, merges.height, points.variables, 0.0, 0.0)
        merges = merges._replace(height=heights)
    return (
        Outcome(merges_along(merges, job.n), saw_tie, links=merges)
        if loop == "spanning"
        else Outcome(merges, saw_tie)
    )
