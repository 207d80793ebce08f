"""Steps on one row of distances, shared by the loops that hold a matrix."""

import math
from typing import Any

import numpy as np

from agglom._rules.rule import Cluster
from agglom._runtime.compile import inlined, kernel
from agglom._runtime.formulas import minimum, where
from agglom._runtime.lanes import lane_count, lanewise, least, load, pop_lane
from agglom._runtime.layouts import Layout
from agglom._runtime.partial_lanes import lanes_between, load_some


@lanewise
def _lower(best: Any, value: Any, closed: Any) -> Any:
    return minimum(best, where(closed > 0, math.inf, where(value == value, value, -math.inf)))


@lanewise
def _matches(best: Any, value: Any, closed: Any) -> Any:
    return (value == best) & (closed == 0)


@inlined
def _highest_ranked(column: int, first: int, hits: int, rank: np.ndarray) -> int:
    while hits:
        lane, hits = pop_lane(hits)
        if column < 0 or rank[first + lane] > rank[column]:
            column = first + lane
    return column


@kernel
def nearest_in_row(
    values: np.ndarray, offset: int, count: int, closed: np.ndarray, rank: np.ndarray
) -> tuple[float, int]:
    """The least of `count` values among the open columns, and its column of highest rank.

    The column is -1 if none is open. A NaN is reported as minus infinity.
    """
    lanes, nearest = lane_count(values), -1
    whole = count - count % lanes
    rest = lanes_between(0, count - whole)
    end, end_closed = load_some(values, offset + whole, rest), load_some(closed, whole, rest)
    bests = _lower(math.inf, end, end_closed)
    for column in range(0, whole, lanes):
        bests = _lower(bests, load(values, offset + column), load(closed, column))
    best = least(bests)
    for first in range(0, whole, lanes):
        hits = _matches(best, load(values, offset + first), load(closed, first))
        nearest = _highest_ranked(nearest, first, hits, rank)
    return best, _highest_ranked(nearest, whole, _matches(best, end, end_closed), rank)


@kernel
def weigh_rows(
    rule: Any, values: np.ndarray, layout: Layout, weights: np.ndarray, first_row: int, start: int, stop: int
) -> None:
    """Turn distances between cases into the rule's distances between weighted cases."""
    for row in range(start, stop):
        own = first_row + row
        for column in range(layout.first[row], layout.stop[row]):
            place = np.uint64(layout.offset[row] + column)
            a, b = Cluster(weights[min(own, column)], 0.0), Cluster(weights[max(own, column)], 0.0)
            values[place] = rule.start(np.float64(values[place]), a, b)
