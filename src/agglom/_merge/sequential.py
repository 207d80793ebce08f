"""The textbook loop: merge the closest pair, update the distances, repeat. It serves any rule.

Each row of the lower triangle remembers its nearest column. When a merge spoils that memory, the old
distance stays in the queue as a lower bound, and the row is scanned again only if it reaches the front.
This is the generic algorithm of Müllner (2011), "Modern hierarchical, agglomerative clustering algorithms".
"""

from typing import Any, NamedTuple

import numpy as np

from agglom._merge.merges import Merges, Ties, empty_merges, pair_order
from agglom._merge.queue import Queue, build, empty_queue, front, rekey, remove
from agglom._merge.rows import nearest_in_row
from agglom._rules.rule import Cluster, Rule
from agglom._runtime.compile import inlined, kernel
from agglom._runtime.lanes import prefetch
from agglom._runtime.workers import LONGEST_TASK, Workers

PREFETCH_AHEAD = 24
_CACHED_CLUSTERS = 1000
_ONE, _AHEAD = np.uint64(1), np.uint64(2 * PREFETCH_AHEAD)


class State(NamedTuple):
    matrix: np.ndarray  # the lower triangle, row after row
    size: np.ndarray  # `merge_stages` keeps this and the next in the order of `live`
    height: np.ndarray
    to_a: np.ndarray  # scratch, in the order of `live`
    to_b: np.ndarray
    live: np.ndarray  # the live names, in order, at the front
    closed: np.ndarray  # 1 for a name that is gone, in the matrix's dtype
    rank: np.ndarray
    neighbour: np.ndarray
    queue: Queue
    merges: Merges
    tied: np.ndarray  # whether either side of a stage had another neighbour just as near


def empty_state(matrix: np.ndarray, size: np.ndarray) -> State:
    n = len(size)
    live, rank, neighbour = np.empty((3, n), np.int64)
    closed, tied = np.empty(n, matrix.dtype), np.empty(n - 1, np.bool_)
    height, to_a, to_b = np.empty((3, n))
    queue, merges = empty_queue(n), empty_merges(n - 1)
    return State(matrix, size, height, to_a, to_b, live, closed, rank, neighbour, queue, merges, tied)


@inlined
def row_start(row: int) -> int:
    return (row * (row - 1)) >> 1


@inlined
def drop_from_live(live: np.ndarray, name: int, count: int) -> None:
    """Take a name out of the live ones, which leaves `count`."""
    position = count
    while live[position] != name:
        position -= 1
    for later in range(position, count):
        live[np.uint64(later)] = live[np.uint64(later + 1)]


@kernel
def reset(state: State, last: bool) -> None:
    for case in range(len(state.size)):
        state.live[case], state.rank[case] = case, case if last else -case
        state.closed[case] = state.height[case] = 0


@kernel
def scan_rows(state: State, last: bool, start: int, stop: int) -> bool:
    """Find these rows' nearest columns, before the first merge. False if a distance is NaN."""
    valid = True
    for row in range(start, stop):
        distance, column = nearest_in_row(state.matrix, row_start(row), row, state.closed, state.rank)
        state.neighbour[row], state.queue.distance[row] = column, distance
        state.queue.order[row] = pair_order(column, row, last) if row else np.iinfo(np.int64).max
        valid &= distance > -np.inf
    return valid


@inlined
def _closest_pair(state: State, last: bool) -> tuple[int, int]:
    while True:
        row = front(state.queue)
        column = state.neighbour[row]
        if not state.closed[column] and state.matrix[row_start(row) + column] == state.queue.distance[row]:
            return column, row
        distance, column = nearest_in_row(state.matrix, row_start(row), row, state.closed, state.rank)
        state.neighbour[row] = column
        rekey(state.queue, row, distance, pair_order(column, row, last))


@inlined
def _gather(state: State, a: int, b: int, count: int) -> tuple[Any, Cluster]:
    """Line up the live clusters' distances to a and to b, and take b out. Returns a's position, and b."""
    matrix, live, to_a, to_b = state.matrix, state.live, state.to_a, state.to_b
    row_a, row_b, position = row_start(a), row_start(b), np.uint64(0)
    # Walking down a column of a large matrix misses the cache at every step.
    prefetched = np.uint64(count - 2 * PREFETCH_AHEAD if count > _CACHED_CLUSTERS else 0)
    while live[position] < a:
        c = live[position]
        to_a[position], to_b[position] = matrix[np.uint64(row_a + c)], matrix[np.uint64(row_b + c)]
        position += _ONE
    place_a, position = position, position + _ONE
    while live[position] < b:
        if position < prefetched:
            prefetch(matrix, row_start(live[position + _AHEAD]) + a)
        c = live[position]
        to_a[position], to_b[position] = matrix[np.uint64(row_start(c) + a)], matrix[np.uint64(row_b + c)]
        position += _ONE
    second = Cluster(state.size[position], state.height[position])
    for later in range(position, np.uint64(count)):
        if later < prefetched:
            ahead = row_start(live[later + _AHEAD])
            prefetch(matrix, ahead + a)
            prefetch(matrix, ahead + b)
        c = live[later] = live[later + _ONE]
        state.size[later], state.height[later] = state.size[later + _ONE], state.height[later + _ONE]
        to_a[later], to_b[later] = matrix[np.uint64(row_start(c) + a)], matrix[np.uint64(row_start(c) + b)]
    return np.int64(place_a), second


@inlined
def _fold(rule: Any, state: State, d_ab: float, a: Cluster, b: Cluster, count: int) -> bool:
    """Turn the distances to a into the union's, in vector registers. Tell whether a or b had a rival."""
    to_a, to_b, size, height, rivals = state.to_a, state.to_b, state.size, state.height, 0
    for c in range(np.uint64(count)):
        rivals += min(to_a[c], to_b[c]) == d_ab
        to_a[c] = rule.update(to_a[c], to_b[c], d_ab, a, b, Cluster(size[c], height[c]))
    return rivals > 0


@inlined
def _scatter(state: State, a: int, place_a: int, count: int, last: bool) -> bool:
    """Write the union's distances over a's, and tell the queue of those that lead a row. False on a NaN."""
    matrix, live, queue, row_a = state.matrix, state.live, state.queue, row_start(a)
    best, nearest, valid = np.inf, 0, True
    for position in range(np.uint64(place_a)):
        c = live[position]
        matrix[np.uint64(row_a + c)] = state.to_a[position]
        distance = matrix[np.uint64(row_a + c)]
        valid &= distance > -np.inf
        nearest = c if (distance < best) | (last & (distance == best)) else nearest
        best = min(best, distance)
    if a:
        state.neighbour[a] = nearest
        rekey(queue, a, best, pair_order(nearest, a, last))
    for position in range(np.uint64(place_a + 1), np.uint64(count)):
        c = live[position]
        matrix[np.uint64(row_start(c) + a)] = state.to_a[position]
        distance, own = matrix[np.uint64(row_start(c) + a)], np.uint64(c)
        if not distance > queue.distance[own]:
            valid &= distance > -np.inf
            if distance < queue.distance[own] or state.rank[a] > state.rank[state.neighbour[own]]:
                state.neighbour[own] = a
                rekey(queue, c, distance, pair_order(a, c, last))
    return valid


@kernel
def merge_stages(rule: Any, state: State, last: bool, start: int, stop: int) -> bool:
    """Carry out these stages. False if the rule returned NaN."""
    if start == 0:
        build(state.queue)
    size, height = state.size, state.height
    for stage in range(start, stop):
        a, b = _closest_pair(state, last)
        d_ab, count = state.queue.distance[b], len(size) - stage - 1
        state.merges.low[stage], state.merges.high[stage], state.merges.height[stage] = a, b, d_ab
        state.closed[b], state.tied[stage] = 1, False
        remove(state.queue, b)
        # Once the closest pair is infinitely far apart, so is every other, and no rule is called.
        if d_ab == np.inf:
            continue
        place_a, second = _gather(state, a, b, count)
        first = Cluster(size[place_a], height[place_a])
        # The fold runs over a's own place too, so that gets a distance that is no rival.
        state.to_a[place_a] = state.to_b[place_a] = 2 * abs(d_ab) + 1
        state.tied[stage] = _fold(rule, state, d_ab, first, second, count)
        size[place_a], height[place_a] = first.size + second.size, d_ab
        if not _scatter(state, a, place_a, count, last):
            return False
    return True


def merge_sequentially(
    rule: Rule, matrix: np.ndarray, size: np.ndarray, ties: Ties, workers: Workers, height: Any = 0.0
) -> tuple[Merges, np.ndarray]:
    """Merge a lower triangle, which is overwritten. Returns the merges in order, and the tied stages."""
    n, last, state = len(size), ties == "last", empty_state(matrix, size.copy())

    def scan(thread: int, start: int, stop: int) -> None:
        if not scan_rows(state, last, start, stop):
            raise rule.nan_error()

    reset(state, last)
    state.height[:] = height
    workers.run(scan, workers.split(n, n / 4))
    batch = max(1, LONGEST_TASK // (10 * n))
    for start in range(0, n - 1, batch):
        stop = min(start + batch, n - 1)
        if not merge_stages(rule.formulas, state, last, start, stop):
            raise rule.nan_error()
        workers.report("merging", stop, n - 1)
    return state.merges, state.tied
