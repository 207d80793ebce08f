"""Single linkage by Prim's algorithm from the first case, which is also how SciPy orders tied merges.

It needs each distance once, so it measures the cases as it goes, or reads a matrix that it never writes. Each
step links the case that it reaches to the one before, which is in its cluster by that height.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from agglom._merge.driver import drive
from agglom._merges import Merges
from agglom._metrics.metric import Metric
from agglom._metrics.points import Points
from agglom._metrics.stored import Triangle, read
from agglom._metrics.tiles import packed, panel_distances
from agglom._nearest.row_minimum import GONE
from agglom._nearest.table import (
    BOUND,
    COUNTS,
    FINISHED,
    HIGH,
    LIVE_ROWS,
    NOT_A_NUMBER,
    PAUSED,
    RANK,
    ROW_OF,
    STAGES,
    empty_table,
    record,
    recorded,
    recorded_copy,
    start_counting,
)
from agglom._runtime.arrays import read_only
from agglom._runtime.compile import inlined, kernel, signed, unsigned
from agglom._runtime.formulas import minimum, where
from agglom._runtime.lanes import infinity, lane_count, lanewise, least, load, prefetch, store
from agglom._runtime.views import row_as
from agglom._runtime.workers import Workers

_PREFETCH_AHEAD = 24


@lanewise
def _nearer(reach: Any, distance: Any, case: Any) -> Any:
    return where(case < GONE, minimum(reach, where(distance == distance, distance, -math.inf)), reach)


@lanewise
def _equals(reach: Any, distance: Any) -> Any:
    return reach == distance


@lanewise
def _where_equal(reach: Any, distance: Any, case: Any) -> Any:
    return where(reach == distance, case, GONE)


_lower = lanewise(lambda one, other: minimum(one, other))


@kernel
def open_cases(table: np.ndarray, n: int) -> None:
    """The cases outside the tree lie at the front of RANK, each with its distance from the tree in BOUND."""
    start_counting(table, n)
    for case in range(unsigned(table.shape[1])):
        table[RANK, case], table[BOUND, case] = case if case < n else GONE, np.inf
        row_as(table, ROW_OF, np.int64)[case] = case


@inlined
def _take_latest(table: np.ndarray) -> tuple[int, int, int]:
    """Fill the place of the case last reached with the last one outside. Returns it, its place and theirs."""
    counts, place_of = row_as(table, COUNTS, np.int64), row_as(table, ROW_OF, np.int64)
    latest = row_as(table, HIGH, np.int64)[counts[STAGES] - 1] if counts[STAGES] else 0
    place, count = place_of[latest], counts[LIVE_ROWS] - 1
    table[RANK, place], table[BOUND, place] = table[RANK, count], table[BOUND, count]
    place_of[signed(table[RANK, place])], counts[LIVE_ROWS] = place, count
    table[RANK, count], table[BOUND, count] = GONE, np.inf
    return latest, place, count


@inlined
def _reach(table: np.ndarray, latest: int, count: int, distance: float) -> int:
    """Take the lowest case at this distance, which is the least."""
    reach, outside, case = table[BOUND], table[RANK], np.inf
    for first in range(0, count, lane_count(reach)):
        if _equals(load(reach, first), distance):
            case = min(case, least(_where_equal(load(reach, first), distance, load(outside, first))))
    record(table, latest, signed(case), distance, False)
    return NOT_A_NUMBER if distance == -np.inf else PAUSED if count > 1 else FINISHED


@kernel
def advance_on_cases(
    metric: Any, variables: int, cases: np.ndarray, panels: np.ndarray, table: np.ndarray, budget: int
) -> int:
    """`panels` has the cases packed, and is rearranged."""
    lanes, reach, status = lane_count(panels), table[BOUND], PAUSED
    while budget > 0 and status == PAUSED:
        latest, place, count = _take_latest(table)
        for variable in range(cases.shape[1]):
            panels[place // lanes, variable, place % lanes] = panels[count // lanes, variable, count % lanes]
        lowest = infinity(load(reach, 0))
        for panel in range(-(-count // lanes)):
            distances, first = panel_distances(metric, variables, cases[latest], panels, panel), panel * lanes
            nearer = _nearer(load(reach, first), distances, load(table[RANK], first))
            store(reach, first, nearer)
            lowest = _lower(lowest, nearer)
        status, budget = _reach(table, latest, count, least(lowest)), budget - count * (1 + variables // 16)
    return status


@kernel
def advance_on_triangle(triangle: Triangle, table: np.ndarray, budget: int) -> int:
    outside, reach, status = table[RANK], table[BOUND], PAUSED
    while budget > 0 and status == PAUSED:
        (latest, _, count), lowest = _take_latest(table), np.inf
        for place in range(count):
            ahead = signed(outside[unsigned(min(place + _PREFETCH_AHEAD, count - 1))])
            prefetch(triangle.values, triangle.offset[unsigned(min(ahead, latest))] + max(ahead, latest))
            distance = read(triangle, latest, signed(outside[unsigned(place)]))
            reach[unsigned(place)] = min(reach[unsigned(place)], distance)
            lowest = min(lowest, reach[unsigned(place)])
        status, budget = _reach(table, latest, count, lowest), budget - count
    return status


def on_squares(metric: Metric) -> Metric:
    """Roots keep the order of distances, so the tree needs only those of its own edges."""
    return metric.square or metric


def _steps(
    advance: Any, arguments: tuple[Any, ...], n: int, error: Callable[[int, int], Exception], workers: Workers
) -> Merges:
    table = empty_table(n)
    open_cases(table, n)
    drive(
        advance,
        (*arguments, table),
        table,
        lambda: error(*(side[-1] for side in recorded(table)[:2])),
        workers,
    )
    return recorded_copy(table)


def steps_on_cases(points: Points, workers: Workers, *, textbook: bool) -> Merges:
    cases, metric = read_only(np.ascontiguousarray(points.values, np.float64)), points.metric
    formulas = metric.textbook_formulas if textbook else metric.fused_formulas
    arguments = (formulas, points.variables, cases, packed(cases, workers))
    return _steps(advance_on_cases, arguments, len(cases), points.undefined_error, workers)


def steps_on_triangle(triangle: Triangle, workers: Workers) -> Merges:
    """The triangle has no NaN."""
    return _steps(advance_on_triangle, (triangle,), len(triangle.offset), AssertionError, workers)
