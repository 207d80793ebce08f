"""The generic algorithm of Müllner (2011) on a binary heap, which is how SciPy orders tied centroid merges.

It finds the merges of `sequential`, but leaves ties to the heap's own arrangement, so every step that touches
the heap matters. A row looks at higher positions only, and a union takes the higher of its two.
"""

from typing import Any, NamedTuple

import numpy as np

from agglom._merge.rows import nearest_in_row
from agglom._merge.sequential import PREFETCH_AHEAD, drop_from_live
from agglom._merges import Merges, empty_merges
from agglom._rules.rule import Cluster, Rule
from agglom._runtime.compile import inlined, kernel
from agglom._runtime.lanes import prefetch
from agglom._runtime.layouts import upper_triangle
from agglom._runtime.workers import Workers


class State(NamedTuple):
    matrix: np.ndarray  # condensed
    offset: np.ndarray
    size: np.ndarray
    closed: np.ndarray
    rank: np.ndarray
    live: np.ndarray
    neighbour: np.ndarray
    bound: np.ndarray
    heap: np.ndarray  # of rows, by their bounds
    place: np.ndarray  # of each row in the heap
    merges: Merges


@inlined
def _sink(state: State, row: int, place: int, length: int) -> None:
    heap, bound = state.heap, state.bound
    while 2 * place + 1 < length:
        child = 2 * place + 1
        child += child + 1 < length and bound[heap[child + 1]] < bound[heap[child]]
        if not bound[heap[child]] < bound[row]:
            break
        heap[place], state.place[heap[child]], place = heap[child], place, child
    heap[place], state.place[row] = row, place


@inlined
def _rebound(state: State, row: int, bound: float, length: int) -> None:
    heap, place, falls = state.heap, state.place[row], bound < state.bound[row]
    state.bound[row] = bound
    if not falls:
        _sink(state, row, place, length)
        return
    while place and state.bound[heap[(place - 1) >> 1]] > bound:
        above = heap[(place - 1) >> 1]
        heap[place], state.place[above], place = above, place, (place - 1) >> 1
    heap[place], state.place[row] = row, place


@inlined
def _scan(state: State, row: int) -> float:
    first, n = row + 1, len(state.size)
    distance, column = nearest_in_row(
        state.matrix, state.offset[row] + first, n - first, state.closed[first:], state.rank[first:]
    )
    state.neighbour[row] = first + column
    return distance


@kernel
def scan_rows(state: State, start: int, stop: int) -> None:
    for row in range(start, stop):
        state.bound[row] = _scan(state, row)


@inlined
def _update(rule: Any, state: State, x: int, y: int, count: int) -> None:
    matrix, offset = state.matrix, state.offset
    d_xy, first, second = matrix[offset[x] + y], Cluster(state.size[x], 0.0), Cluster(state.size[y], 0.0)
    for position in range(count):
        z, ahead = state.live[position], state.live[min(position + PREFETCH_AHEAD, count - 1)]
        if z == y:
            continue
        prefetch(matrix, offset[min(ahead, x)] + max(ahead, x))
        prefetch(matrix, offset[min(ahead, y)] + max(ahead, y))
        at_x, at_y = np.uint64(offset[min(z, x)] + max(z, x)), np.uint64(offset[min(z, y)] + max(z, y))
        distance = rule.update(matrix[at_x], matrix[at_y], d_xy, first, second, Cluster(state.size[z], 0.0))
        matrix[at_y] = distance
        if z < y and (state.neighbour[z] == x or distance < state.bound[z]):
            state.neighbour[z] = y
            if distance < state.bound[z]:
                _rebound(state, z, distance, count - 1)


@kernel
def merge_stages(rule: Any, state: State, start: int, stop: int) -> int:
    """Returns the number of stages made in all, which is below `stop` if the rest are at infinity."""
    n, heap = len(state.size), state.heap
    if start == 0:
        for place in range((n - 1) // 2 - 1, -1, -1):
            _sink(state, heap[place], place, n - 1)
    for stage in range(start, stop):
        count = n - stage - 1
        while state.bound[heap[0]] != state.matrix[state.offset[heap[0]] + state.neighbour[heap[0]]]:
            _rebound(state, heap[0], _scan(state, heap[0]), count)
        x, y = heap[0], state.neighbour[heap[0]]
        if state.bound[x] == np.inf:
            return stage
        state.merges.low[stage], state.merges.high[stage], state.merges.height[stage] = x, y, state.bound[x]
        _sink(state, heap[count - 1], 0, count - 1)
        state.closed[x] = 1
        drop_from_live(state.live, x, count)
        _update(rule, state, x, y, count)
        state.size[y] += state.size[x]
        if y < n - 1:
            _rebound(state, y, _scan(state, y), count - 1)
    return stop


def merge_in_heap_order(rule: Rule, matrix: np.ndarray, size: np.ndarray, workers: Workers) -> Merges:
    """Merge a condensed matrix, overwriting it. Returns a case from either side of each finite merge."""
    n, rows = len(size), np.arange(len(size))
    live, neighbour, heap, place = np.tile(rows, (4, 1))
    offset, merges = upper_triangle(n).offset, empty_merges(n - 1)
    state = State(
        matrix, offset, size.copy(), np.zeros(n), -rows, live, neighbour, np.empty(n), heap, place, merges
    )
    workers.run(lambda _, *span: scan_rows(state, *span), workers.split(n - 1, n / 4))
    for start, stop in workers.split(n - 1, 10 * n):
        if (made := merge_stages(rule.formulas, state, start, stop)) < stop:
            return merges.first(made)
        workers.report("merging", stop, n - 1)
    return merges
