"""Steps on one row of distances, shared by the loops that hold a matrix."""

import math
from typing import Any

import numpy as np

from agglom._rules.rule import Cluster
from agglom._runtime.compile import inlined, kernel
from agglom._runtime.formulas import minimum, where
from agglom._runtime.lanes import infinity, lane_count, lanewise, least, load, pop_lane
from agglom._runtime.layouts import Layout


@lanewise
def _lower(best: Any, value: Any, closed: Any) -> Any:
    return minimum(best, where(closed > 0, math.inf, where(value == value, value, -math.inf)))


@lanewise
def _matches(best: Any, value: Any, closed: Any) -> Any:
    return (value == best) & (closed == 0)


@kernel
def nearest_in_row(
    values: np.ndarray, offset: int, count: int, closed: np.ndarray, rank: np.ndarray
) -> tuple[float, int]:
    """The least of `count` values among the open columns, and its column of highest rank.

    The column is -1 if none is open. A NaN is reported as minus infinity.
    """
    lanes, best, nearest = lane_count(values), math.inf, -1
    whole = count - count % lanes
    if whole:
        bests = infinity(load(closed, 0))
        for column in range(0, whole, lanes):
            bests = _lower(bests, load(values, offset + column), load(closed, column))
        best = least(bests)
    for column in range(whole, count):
        best = _lower(best, values[np.uint64(offset + column)], closed[np.uint64(column)])
    for first in range(0, whole, lanes):
        hits = _matches(best, load(values, offset + first), load(closed, first))
        while hits:
            lane, hits = pop_lane(hits)
            if nearest < 0 or rank[first + lane] > rank[nearest]:
                nearest = first + lane
    for column in range(whole, count):
        matches = _matches(best, values[np.uint64(offset + column)], closed[np.uint64(column)])
        if matches and (nearest < 0 or rank[column] > rank[nearest]):
            nearest = column
    return best, nearest


@inlined
def fold_rows(
    rule: Any,
    row_a: np.ndarray,
    row_b: np.ndarray,
    d_ab: float,
    a: Cluster,
    b: Cluster,
    size: np.ndarray,
    height: np.ndarray,
    out: np.ndarray,
) -> None:
    """The distances from the union of a and b to the clusters with these sizes and heights."""
    for c in range(len(out)):
        out[c] = rule.update(
            np.float64(row_a[c]), np.float64(row_b[c]), d_ab, a, b, Cluster(size[c], height[c])
        )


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
