"""The textbook loop: merge the closest pair, update the distances, repeat. It serves any rule.

Each row of the lower triangle remembers its nearest column. When a merge spoils that memory, the old
distance stays in the queue as a lower bound, and the row is scanned again only if it reaches the front.
This is the generic algorithm of Müllner (2011), "Modern hierarchical, agglomerative clustering algorithms".

A union may take the row of either side. The later row has the shorter column, which halves the cache misses
when a few clusters grow large, as they do under rules that are not reducible. But rows then leave the order
of names, and under heavy ties that can spoil most of their memories at each merge. The loop notices, and
starts again with unions in the earlier row.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from agglom._merge.queue import REMOVED, Queue, build, empty_queue, front, rekey, remove
from agglom._merge.rows import nearest_in_row
from agglom._merges import Merges, Ties, empty_merges, pair_order
from agglom._rules.rule import Cluster, Rule
from agglom._runtime.compile import inlined, kernel
from agglom._runtime.lanes import prefetch
from agglom._runtime.workers import LONGEST_TASK, Workers

PREFETCH_AHEAD = 24
_CACHED_CLUSTERS = 1000
_RESCANS_PER_CASE = 8
NOT_A_NUMBER = -1
_ONE, _AHEAD = np.uint64(1), np.uint64(2 * PREFETCH_AHEAD)


class State(NamedTuple):
    matrix: np.ndarray  # the lower triangle, row after row
    size: np.ndarray  # `merge_stages` keeps this and the next in the order of `live`
    height: np.ndarray
    to_a: np.ndarray  # scratch, in the order of `live`
    to_b: np.ndarray
    live: np.ndarray  # the live rows, in order, at the front
    closed: np.ndarray  # 1 for a row that is gone, in the matrix's dtype
    rank: np.ndarray  # the name of the cluster in each row, negated if ties go to the first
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
        state.queue.order[row] = pair_order(column, row, last) if row else REMOVED
        valid &= distance > -np.inf
    return valid


@inlined
def _order(state: State, row: int, column: int, last: bool) -> int:
    if column < 0:
        return REMOVED
    one, other = abs(state.rank[row]), abs(state.rank[column])
    return pair_order(min(one, other), max(one, other), last)


@inlined
def _closest_pair(state: State, last: bool) -> tuple[int, int, int]:
    """The earlier row, the later row, and the scans that it took."""
    queue, scans = state.queue, 0
    while True:
        row = front(queue)
        column = state.neighbour[row]
        if not state.closed[column] and state.matrix[row_start(row) + column] == queue.distance[row]:  # noqa: SIM102
            if _order(state, row, column, last) == queue.order[row]:
                return column, row, scans
        distance, column = nearest_in_row(state.matrix, row_start(row), row, state.closed, state.rank)
        state.neighbour[row] = column
        rekey(queue, row, distance, _order(state, row, column, last))
        scans += 1


@inlined
def _shift(state: State, source: Any, target: Any) -> int:
    state.size[target], state.height[target] = state.size[source], state.height[source]
    state.live[target] = state.live[source]
    return state.live[target]


@inlined
def _gather(state: State, p: int, q: int, count: int, keeps_later: bool) -> tuple[Any, Cluster, Cluster]:
    """Line up the live clusters' distances to the rows p < q, in `to_a` and `to_b`, and drop one of the two.

    Returns the place of the other in `live`, and both clusters.
    """
    matrix, live, to_p, to_q = state.matrix, state.live, state.to_a, state.to_b
    row_p, row_q, source = row_start(p), row_start(q), np.uint64(0)
    # Walking down a column of a large matrix misses the cache at every step.
    prefetched = np.uint64(count - 2 * PREFETCH_AHEAD if count > _CACHED_CLUSTERS else 0)
    while live[source] < p:
        c = live[source]
        to_p[source], to_q[source] = matrix[np.uint64(row_p + c)], matrix[np.uint64(row_q + c)]
        source += _ONE
    earlier, place, gap = Cluster(state.size[source], state.height[source]), source, np.uint64(keeps_later)
    source += _ONE
    while live[source] < q:
        if source < prefetched:
            prefetch(matrix, row_start(live[source + _AHEAD]) + p)
        c = _shift(state, source, source - gap)
        to_p[source - gap] = matrix[np.uint64(row_start(c) + p)]
        to_q[source - gap] = matrix[np.uint64(row_q + c)]
        source += _ONE
    later = Cluster(state.size[source], state.height[source])
    if keeps_later:
        place = source - _ONE
        live[place] = q
    for target in range(source, np.uint64(count)):
        if target < prefetched:
            ahead = row_start(live[target + _AHEAD])
            prefetch(matrix, ahead + p)
            prefetch(matrix, ahead + q)
        start = row_start(_shift(state, target + _ONE, target))
        to_p[target], to_q[target] = matrix[np.uint64(start + p)], matrix[np.uint64(start + q)]
    return np.int64(place), earlier, later


@inlined
def _fold(rule: Any, state: State, d_ab: float, p: Cluster, q: Cluster, p_is_lower: bool, count: int) -> bool:
    """Put the union's distances in `to_a`, in vector registers. Tell whether either side had a rival."""
    to_p, to_q, size, height, rivals = state.to_a, state.to_b, state.size, state.height, 0
    a, b = (p, q) if p_is_lower else (q, p)
    for c in range(np.uint64(count)):
        one, other = to_p[c], to_q[c]
        rivals += min(one, other) == d_ab
        d_ac, d_bc = one if p_is_lower else other, other if p_is_lower else one
        to_p[c] = rule.update(d_ac, d_bc, d_ab, a, b, Cluster(size[c], height[c]))
    return rivals > 0


@inlined
def _scatter(state: State, row: int, place: int, count: int, last: bool) -> bool:
    """Write the union's distances, and tell the queue of those that lead a row. False on a NaN."""
    matrix, live, queue, start = state.matrix, state.live, state.queue, row_start(row)
    best, nearest, valid = np.inf, -1, True
    for position in range(np.uint64(place)):
        c = live[position]
        matrix[np.uint64(start + c)] = state.to_a[position]
        distance = matrix[np.uint64(start + c)]
        if not distance > best:
            valid &= distance > -np.inf
            if distance < best or nearest < 0 or state.rank[c] > state.rank[nearest]:
                best, nearest = distance, c
    state.neighbour[row] = nearest
    rekey(queue, row, best, _order(state, row, nearest, last))
    for position in range(np.uint64(place + 1), np.uint64(count)):
        c = live[position]
        matrix[np.uint64(row_start(c) + row)] = state.to_a[position]
        distance, own = matrix[np.uint64(row_start(c) + row)], np.uint64(c)
        if not distance > queue.distance[own]:
            valid &= distance > -np.inf
            order = _order(state, c, row, last)
            if distance < queue.distance[own] or order <= queue.order[own]:
                state.neighbour[own] = row
                rekey(queue, c, distance, order)
    return valid


@kernel
def merge_stages(rule: Any, state: State, last: bool, start: int, stop: int, allowance: int) -> int:
    """Carry out these stages. Returns the rows scanned again, or NOT_A_NUMBER if the rule returned that.

    With an `allowance` of scans, unions take the later row, and the work stops once it is exceeded.
    """
    if start == 0:
        build(state.queue)
    size, rank, rescans = state.size, state.rank, 0
    for stage in range(start, stop):
        p, q, scans = _closest_pair(state, last)
        rescans += scans
        if 0 < allowance < rescans:
            break
        d_ab, count, p_is_lower = state.queue.distance[q], len(size) - stage - 1, abs(rank[p]) < abs(rank[q])
        low, high = (rank[p], rank[q]) if p_is_lower else (rank[q], rank[p])
        state.merges.low[stage], state.merges.high[stage], state.merges.height[stage] = (
            abs(low),
            abs(high),
            d_ab,
        )
        kept, dropped = (q, p) if allowance else (p, q)
        rank[kept], state.closed[dropped] = low, 1
        remove(state.queue, dropped)
        place, earlier, later = _gather(state, p, q, count, allowance > 0)
        # The fold runs over the union's own place too, so that gets a distance that is no rival.
        state.to_a[place] = state.to_b[place] = 2 * abs(d_ab) + 1
        # Once the closest pair is infinitely far apart, so is every other, and no rule is called.
        state.tied[stage] = d_ab < np.inf and _fold(rule, state, d_ab, earlier, later, p_is_lower, count)
        size[place], state.height[place] = earlier.size + later.size, d_ab
        if not _scatter(state, kept, place, count, last):
            return NOT_A_NUMBER
    return rescans


def merge_sequentially(
    rule: Rule,
    fill: Callable[[], np.ndarray],
    size: np.ndarray,
    ties: Ties,
    workers: Workers,
    height: Any = 0.0,
    earlier: int = 0,
) -> tuple[Merges, np.ndarray]:
    """Returns the merges in order, and the tied stages.

    `fill` makes the lower triangle. `earlier` counts the merges that another loop made before this one.
    """
    n, last = len(size), ties == "last"
    batch = max(1, LONGEST_TASK // (10 * n))

    def attempt(allowance: int) -> tuple[Merges, np.ndarray] | None:
        state = empty_state(fill(), size.copy())

        def scan(thread: int, start: int, stop: int) -> None:
            if not scan_rows(state, last, start, stop):
                raise rule.nan_error()

        reset(state, last)
        state.height[:] = height
        workers.run(scan, workers.split(n, n / 4))
        for start in range(0, n - 1, batch):
            stop = min(start + batch, n - 1)
            rescans = merge_stages(rule.formulas, state, last, start, stop, allowance)
            if rescans == NOT_A_NUMBER:
                raise rule.nan_error()
            if allowance and (allowance := allowance - rescans) <= 0:
                return None
            workers.report("merging", earlier + stop, earlier + n - 1)
        return state.merges, state.tied

    merged = (None if rule.reducible else attempt(_RESCANS_PER_CASE * n)) or attempt(0)
    assert merged
    return merged
