"""The textbook loop when only some pairs of clusters may join. It serves any rule.

A second triangle holds two flags for each pair, which a union inherits from both its sides. The rule never
sees them, so every distance stays the true linkage over all pairs of cases. The search is that of
`sequential`, over the pairs that may join.
"""

from typing import Any

import numpy as np

from agglom._inputs.constraints import Constraints
from agglom._merge.queue import build, front, rekey, remove
from agglom._merge.rows import nearest_in_row
from agglom._merge.sequential import PREFETCH_AHEAD, State, drop_from_live, empty_state, reset, row_start
from agglom._merges import Merges, Ties, pair_order
from agglom._rules.rule import Cluster, Rule
from agglom._runtime.compile import inlined, kernel
from agglom._runtime.lanes import prefetch
from agglom._runtime.layouts import lower_triangle, pair_count
from agglom._runtime.workers import Workers

# A pair may join when it has the first flag and not the second.
_TOUCHING, _FORBIDDEN = 1, 2
_NOT_A_NUMBER = -1


def _flags(constraints: Constraints, n: int) -> np.ndarray:
    neighbours, forbidden, group = constraints
    offset = lower_triangle(n).offset
    flags = np.full(pair_count(n), _TOUCHING * (neighbours is None), np.uint8)
    for edges, flag in ((neighbours, _TOUCHING), (forbidden, _FORBIDDEN)):
        if edges is not None:
            flags[offset[edges.high] + edges.low] |= flag
    if group is not None:
        for row in range(1, n):
            flags[offset[row] + np.flatnonzero(group[:row] == group[row])] |= _FORBIDDEN
    return flags


@inlined
def _scan(state: State, flags: np.ndarray, barred: np.ndarray, row: int, last: bool) -> tuple[float, int]:
    """Note the row's nearest column that it may join, and return the row's key. `barred` is scratch."""
    own = flags[row_start(row) :]
    for column in range(row):
        barred[column] = state.closed[column] + (own[column] != _TOUCHING)
    distance, state.neighbour[row] = nearest_in_row(state.matrix, row_start(row), row, barred, state.rank)
    return distance, pair_order(state.neighbour[row], row, last)


@kernel
def _scan_rows(
    state: State, flags: np.ndarray, barred: np.ndarray, last: bool, start: int, stop: int
) -> None:
    for row in range(start, stop):
        state.queue.distance[row], state.queue.order[row] = _scan(state, flags, barred, row, last)


@inlined
def _closest_pair(state: State, flags: np.ndarray, barred: np.ndarray, last: bool) -> tuple[int, int]:
    while True:
        row = front(state.queue)
        column, bound = state.neighbour[row], state.queue.distance[row]
        if not np.isfinite(bound):
            return column, row
        place = row_start(row) + column
        if not state.closed[column] and state.matrix[place] == bound and flags[place] == _TOUCHING:
            return column, row
        rekey(state.queue, row, *_scan(state, flags, barred, row, last))


@inlined
def _update(rule: Any, state: State, flags: np.ndarray, a: int, b: int, count: int, last: bool) -> bool:
    """Write the union's distances and flags over a's, and tell whether the distances are all numbers."""
    matrix, queue, d_ab, valid = state.matrix, state.queue, np.float64(state.matrix[row_start(b) + a]), True
    first, second = Cluster(state.size[a], state.height[a]), Cluster(state.size[b], state.height[b])
    for position in range(count):
        c, ahead = state.live[position], state.live[min(position + PREFETCH_AHEAD, count - 1)]
        for side in (a, b):
            if ahead > side:
                prefetch(matrix, row_start(ahead) + side)
                prefetch(flags, row_start(ahead) + side)
        at_a, at_b = np.uint64(row_start(max(a, c)) + min(a, c)), np.uint64(row_start(max(b, c)) + min(b, c))
        if c == a:
            continue
        other = Cluster(state.size[c], state.height[c])
        matrix[at_a] = rule.update(
            np.float64(matrix[at_a]), np.float64(matrix[at_b]), d_ab, first, second, other
        )
        flags[at_a] |= flags[at_b]
        valid &= matrix[at_a] > -np.inf
        if c > a and flags[at_a] == _TOUCHING:
            key = (np.float64(matrix[at_a]), pair_order(a, c, last))
            if key < (queue.distance[c], queue.order[c]):
                state.neighbour[c] = a
                rekey(queue, c, *key)
    return valid


@kernel
def _merge_stages(
    rule: Any, state: State, flags: np.ndarray, barred: np.ndarray, last: bool, start: int, stop: int
) -> int:
    """Returns the number of stages made in all, which is below `stop` if no more can be."""
    if start == 0:
        build(state.queue)
    for stage in range(start, stop):
        a, b = _closest_pair(state, flags, barred, last)
        d_ab, count = state.queue.distance[b], len(state.size) - stage - 1
        if not np.isfinite(d_ab):
            return stage if d_ab > 0 else _NOT_A_NUMBER
        state.merges.low[stage], state.merges.high[stage], state.merges.height[stage] = a, b, d_ab
        state.closed[b] = 1
        remove(state.queue, b)
        drop_from_live(state.live, b, count)
        if not _update(rule, state, flags, a, b, count, last):
            return _NOT_A_NUMBER
        state.size[a] += state.size[b]
        state.height[a] = d_ab
        rekey(state.queue, a, *_scan(state, flags, barred, a, last))
    return stop


def merge_under_constraints(
    rule: Rule, matrix: np.ndarray, size: np.ndarray, constraints: Constraints, ties: Ties, workers: Workers
) -> Merges:
    """Merge a lower triangle, which is overwritten. Returns the finite merges, in order."""
    n, last, state = len(size), ties == "last", empty_state(matrix, size.copy())
    flags, barred, made = _flags(constraints, n), np.empty(n, matrix.dtype), 0
    reset(state, last)
    for span in workers.split(n, n / 2):
        _scan_rows(state, flags, barred, last, *span)
    for start, stop in workers.split(n - 1, 15 * n):
        made = _merge_stages(rule.formulas, state, flags, barred, last, start, stop)
        if made == _NOT_A_NUMBER:
            raise rule.nan_error()
        workers.report("merging", stop if made == stop else n - 1, n - 1)
        if made < stop:
            break
    return state.merges.first(made)
