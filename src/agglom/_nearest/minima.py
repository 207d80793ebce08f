"""Every cluster's nearest neighbour, found while the rows of a triangle stream past."""

from typing import Any, NamedTuple

import numpy as np

from agglom._metrics.stored import Triangle
from agglom._runtime.compile import inlined, kernel
from agglom._runtime.lanes import LANE_BYTES, lane_count, lanewise, load, pop_lane, prefetch
from agglom._runtime.workers import Workers


class Minima(NamedTuple):
    """What one thread has seen so far."""

    distance: np.ndarray  # in the triangle's dtype; minus infinity reports a NaN
    nearest: np.ndarray
    tied: np.ndarray  # another cluster is just as near
    rank: np.ndarray
    group: np.ndarray  # in the triangle's dtype; clusters of one group are not neighbours


@lanewise
def _beats_neither(value: Any, row_best: Any, column_best: Any) -> Any:
    return value > max(row_best, column_best)


@lanewise
def _differ(row_group: Any, column_group: Any) -> Any:
    return row_group != column_group


@inlined
def _offer(minima: Minima, cluster: Any, other: Any, value: float) -> None:
    best = minima.distance[cluster]
    if value < best:
        minima.distance[cluster], minima.nearest[cluster], minima.tied[cluster] = value, other, False
    elif value == best and value < np.inf:
        minima.tied[cluster] = True
        if minima.rank[other] > minima.rank[np.uint32(minima.nearest[cluster])]:
            minima.nearest[cluster] = other


@inlined
def _offer_pair(minima: Minima, row: int, column: int, value: float) -> None:
    if value != value:
        minima.distance[row] = -np.inf
    _offer(minima, np.uint64(row), np.uint64(column), value)
    _offer(minima, np.uint64(column), np.uint64(row), value)


@kernel
def scan_row(
    values: np.ndarray, offset: int, row: int, minima: Minima, next_values: np.ndarray, next_offset: int
) -> None:
    """Offer each pair of this row to both its clusters. Few pairs get past the vector test.

    Meanwhile the row that the caller will read next is fetched, so that arithmetic and memory overlap.
    """
    lanes, count, group = lane_count(values), len(minima.rank), minima.group[row]
    whole, every_lane = count - (count - row - 1) % lanes, (1 << lanes - 1 << 1) - 1
    for first in range(row + 1, whole, lanes):
        for line in range(0, LANE_BYTES, 64):
            prefetch(next_values, next_offset + first + line // values.itemsize)
        hits = every_lane ^ _beats_neither(
            load(values, offset + first), minima.distance[row], load(minima.distance, first)
        )
        if hits:
            hits &= _differ(group, load(minima.group, first))
        while hits:
            lane, hits = pop_lane(hits)
            _offer_pair(minima, row, first + lane, values[np.uint64(offset + first + lane)])
    for column in range(whole, count):
        if minima.group[column] != group:
            _offer_pair(minima, row, column, values[np.uint64(offset + column)])


@kernel
def _scan_rows(triangle: Triangle, start: int, stop: int, minima: Minima) -> None:
    for row in range(start, stop):
        scan_row(
            triangle.values, triangle.offset[row], row, minima, triangle.values, triangle.offset[row] + 512
        )


@kernel
def _absorb(minima: Minima, other: Minima) -> None:
    for cluster in range(len(minima.rank)):
        _offer(minima, cluster, other.nearest[cluster], other.distance[cluster])
        minima.tied[cluster] |= other.tied[cluster] and other.distance[cluster] == minima.distance[cluster]


class Scan:
    """One set of minima for each thread that takes part."""

    def __init__(self, rank: np.ndarray, group: np.ndarray, dtype: Any) -> None:
        self._rank, self._group = rank, group.astype(dtype)
        self._by_thread: dict[int, Minima] = {}

    def of_thread(self, thread: int) -> Minima:
        if thread not in self._by_thread:
            n = len(self._rank)
            distance, nearest = np.full(n, np.inf, self._group.dtype), np.arange(n, dtype=np.int32)
            self._by_thread[thread] = Minima(
                distance, nearest, np.zeros(n, np.bool_), self._rank, self._group
            )
        return self._by_thread[thread]

    def combined(self) -> Minima:
        first, *others = self._by_thread.values()
        for other in others:
            _absorb(first, other)
        return first


def scan_triangle(triangle: Triangle, rank: np.ndarray, group: np.ndarray, workers: Workers) -> Minima:
    """The minima of the values as they are stored, before `triangle.reading`."""
    scan = Scan(rank, group, triangle.values.dtype)
    spans = workers.split_uneven(np.arange(len(rank), 0, -1) * 0.3)
    workers.run(lambda thread, start, stop: _scan_rows(triangle, start, stop, scan.of_thread(thread)), spans)
    return scan.combined()
