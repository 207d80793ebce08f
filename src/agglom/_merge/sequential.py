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


@inlined
def _update(
    rule: Any, state: State, a: int, b: int, d_ab: float, count: int, last: bool
) -> tuple[bool, bool]:
    """Write the union's distances over a's. Tell whether they are all numbers, and whether b had a rival."""
    matrix, live, queue = state.matrix, state.live, state.queue
    first, second = Cluster(state.size[a], state.height[a]), Cluster(state.size[b], state.height[b])
    row_a, row_b = row_start(a), row_start(b)
    valid, tied = True, False
    for position in range(count):
        c = live[position]
        if c == a:
            continue
        # Walking down a column misses the cache at every step.
        ahead = row_start(live[np.uint64(min(position + PREFETCH_AHEAD, count - 1))])
        if c > a:
            prefetch(matrix, ahead + a)
        if c > b:
            prefetch(matrix, ahead + b)
        own = np.uint64(c)
        at_a = np.uint64(row_a + c if c < a else row_start(c) + a)
        d_ac = np.float64(matrix[at_a])
        d_bc = np.float64(matrix[np.uint64(row_b + c if c < b else row_start(c) + b)])
        matrix[at_a] = rule.update(
            d_ac, d_bc, d_ab, first, second, Cluster(state.size[own], state.height[own])
        )
        distance = matrix[at_a]
        valid &= distance > -np.inf
        tied |= (d_ac == d_ab) | (d_bc == d_ab)
        if c > a and distance <= queue.distance[own]:  # noqa: SIM102
            if distance < queue.distance[own] or state.rank[a] > state.rank[state.neighbour[own]]:
                state.neighbour[own] = a
                rekey(queue, c, distance, pair_order(a, c, last))
    return valid, tied


@kernel
def merge_stages(rule: Any, state: State, last: bool, start: int, stop: int) -> bool:
    """Carry out these stages. False if the rule returned NaN."""
    if start == 0:
        build(state.queue)
    for stage in range(start, stop):
        a, b = _closest_pair(state, last)
        d_ab = state.queue.distance[b]
        state.merges.low[stage], state.merges.high[stage], state.merges.height[stage] = a, b, d_ab

        count = len(state.size) - stage - 1
        state.closed[b] = 1
        remove(state.queue, b)
        drop_from_live(state.live, b, count)

        # Once the closest pair is infinitely far apart, so is every other, and no rule is called.
        valid, state.tied[stage] = (
            _update(rule, state, a, b, d_ab, count, last) if d_ab < np.inf else (True, False)
        )
        if not valid:
            return False
        state.size[a] += state.size[b]
        state.height[a] = d_ab
        if a:
            distance, column = nearest_in_row(state.matrix, row_start(a), a, state.closed, state.rank)
            state.neighbour[a] = column
            rekey(state.queue, a, distance, pair_order(column, a, last))
    return True


def merge_sequentially(
    rule: Rule, matrix: np.ndarray, size: np.ndarray, ties: Ties, workers: Workers
) -> tuple[Merges, np.ndarray]:
    """Merge a lower triangle, which is overwritten. Returns the merges in order, and the tied stages."""
    n, last, state = len(size), ties == "last", empty_state(matrix, size.copy())

    def scan(thread: int, start: int, stop: int) -> None:
        if not scan_rows(state, last, start, stop):
            raise rule.nan_error()

    reset(state, last)
    workers.run(scan, workers.split(n, n / 4))
    batch = max(1, LONGEST_TASK // (10 * n))
    for start in range(0, n - 1, batch):
        stop = min(start + batch, n - 1)
        if not merge_stages(rule.formulas, state, last, start, stop):
            raise rule.nan_error()
        workers.report("merging", stop, n - 1)
    return state.merges, state.tied
