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
_CACHED_CLUSTERS = 400


class State(NamedTuple):
    matrix: np.ndarray  # the lower triangle, row after row
    size: np.ndarray
    height: np.ndarray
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
    return State(
        matrix, size, np.empty(n), live, closed, rank, neighbour, empty_queue(n), empty_merges(n - 1), tied
    )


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


class _Union(NamedTuple):
    a: int
    b: int
    d_ab: float
    first: Cluster
    second: Cluster


@inlined
def _fold(rule: Any, state: State, union: _Union, c: int, at_a: int, at_b: int) -> tuple[float, bool]:
    """Write the union's distance to c over a's. Returns it, and whether c was as near as a and b are."""
    matrix, d_ab = state.matrix, union.d_ab
    d_ac, d_bc = np.float64(matrix[np.uint64(at_a)]), np.float64(matrix[np.uint64(at_b)])
    third = Cluster(state.size[np.uint64(c)], state.height[np.uint64(c)])
    matrix[np.uint64(at_a)] = rule.update(d_ac, d_bc, d_ab, union.first, union.second, third)
    return np.float64(matrix[np.uint64(at_a)]), min(d_ac, d_bc) == d_ab


@inlined
def _update_row(rule: Any, state: State, union: _Union, last: bool) -> tuple[int, bool, bool]:
    """The clusters before a lie in its own row, whose nearest is found on the way. Returns a's position."""
    a, row_a, row_b = union.a, row_start(union.a), row_start(union.b)
    position, best, nearest, valid, tied = 0, np.inf, 0, True, False
    c = state.live[0]
    while c < a:
        distance, is_rival = _fold(rule, state, union, c, row_a + c, row_b + c)
        valid, tied = valid & (distance > -np.inf), tied | is_rival
        nearest = c if (distance <= best if last else distance < best) else nearest
        best, position = min(best, distance), position + 1
        c = state.live[np.uint64(position)]
    if a:
        state.neighbour[a] = nearest
        rekey(state.queue, a, best, pair_order(nearest, a, last))
    return position, valid, tied


@inlined
def _update_column(
    rule: Any, state: State, union: _Union, start: int, count: int, last: bool
) -> tuple[bool, bool]:
    """The clusters after a each hold one distance to it. Takes b out of the live names on the way."""
    a, b, matrix, live, queue = union.a, union.b, state.matrix, state.live, state.queue
    valid, tied, row_b, is_cached = True, False, row_start(b), count < _CACHED_CLUSTERS
    for position in range(np.uint64(start), np.uint64(count)):
        c = live[position]
        if c >= b:
            c = live[position] = live[position + np.uint64(1)]
        if not is_cached:
            # Walking down a column misses the cache at every step.
            ahead = live[min(position + np.uint64(PREFETCH_AHEAD), np.uint64(count))]
            prefetch(matrix, row_start(ahead) + a)
            if ahead > b:
                prefetch(matrix, row_start(ahead) + b)
        row_c, own = row_start(c), np.uint64(c)
        distance, is_rival = _fold(rule, state, union, c, row_c + a, row_b + c if c < b else row_c + b)
        tied |= is_rival
        if not distance > queue.distance[own]:
            valid &= distance > -np.inf
            if distance < queue.distance[own] or state.rank[a] > state.rank[state.neighbour[own]]:
                state.neighbour[own] = a
                rekey(queue, c, distance, pair_order(a, c, last))
    return valid, tied


@kernel
def merge_stages(rule: Any, state: State, last: bool, start: int, stop: int) -> bool:
    """Carry out these stages. False if the rule returned NaN."""
    if start == 0:
        build(state.queue)
    size, height = state.size, state.height
    for stage in range(start, stop):
        a, b = _closest_pair(state, last)
        d_ab = state.queue.distance[b]
        state.merges.low[stage], state.merges.high[stage], state.merges.height[stage] = a, b, d_ab
        state.closed[b], state.tied[stage] = 1, False
        remove(state.queue, b)
        # Once the closest pair is infinitely far apart, so is every other, and no rule is called.
        if d_ab < np.inf:
            union = _Union(a, b, d_ab, Cluster(size[a], height[a]), Cluster(size[b], height[b]))
            position, row_valid, row_tied = _update_row(rule, state, union, last)
            valid, tied = _update_column(rule, state, union, position + 1, len(size) - stage - 1, last)
            if not (row_valid and valid):
                return False
            state.tied[stage] = row_tied | tied
        size[a] += size[b]
        height[a] = d_ab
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
