"""SciPy's three loops from a small matrix to Z in one kernel each, as `direct` does for the textbook loop.

They take the triangle that `direct.measure` or `direct.read` left in the scratch, and answer False on a NaN.
"""

from typing import Any

import numpy as np

from agglom._merge import chain, heap_order, prim
from agglom._merge.sequential import row_start
from agglom._merge.spanning import name_by_lowest_case
from agglom._merges import Merges, number_nodes
from agglom._routes.direct import COLUMNS, three_columns, zero
from agglom._routes.scipy_order import name_by_highest_case
from agglom._runtime.compile import inlined, kernel

_WORDS_PER_MERGE, _WORDS_OF_PROGRESS = chain.MERGE.itemsize // 8, chain.PROGRESS.itemsize // 8
# For a literal, numba would compile each callee once more.
_flag: Any = np.bool_


def spare_width(n: int) -> int:
    """Scratch for cases this wide has room for a square and for the chain's log."""
    return n + _WORDS_PER_MERGE


@inlined
def _square_and_rest(scratch: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    triangle, spare = scratch[COLUMNS * n :], scratch[COLUMNS * n + row_start(n) :]
    square = spare[: n * n].reshape((n, n))
    for row in range(n):
        own, given = square[row], triangle[row_start(row) :]
        for column in range(np.uint64(row)):
            own[column] = square[column, np.uint64(row)] = given[column]
        own[row] = 0
    return square, spare[n * n :]


@inlined
def _links(scratch: np.ndarray, n: int) -> Merges:
    low, high, _ = three_columns(scratch.view(np.int64), n, zero())
    return Merges(low[: n - 1], high[: n - 1], scratch[2 * n : 3 * n - 1])


@kernel
def _write_matrix(scratch: np.ndarray, sorts: bool, out: np.ndarray) -> None:
    n, whole = len(out) + 1, scratch.view(np.int64)
    low, high, height = links = _links(scratch, n)
    for link in range(1, n - 1 if sorts else 0):
        moved, place = (low[link], high[link], height[link]), link
        while place and height[place - 1] > moved[2]:
            low[place], high[place], height[place] = low[place - 1], high[place - 1], height[place - 1]
            place -= 1
        low[place], high[place], height[place] = moved
    parent, node, sizes = three_columns(whole, n, zero() + 3)
    children = whole[6 * n : 8 * n].reshape((n, 2))
    for case in range(n):
        parent[case] = case
    name_by_lowest_case(links, parent)
    number_nodes(links, node, children, sizes)
    for stage in range(n - 1):
        out[stage, 0], out[stage, 1] = children[stage, 0], children[stage, 1]
        out[stage, 2], out[stage, 3] = height[stage], sizes[stage]


@kernel
def by_prim(rule: Any, scratch: np.ndarray, out: np.ndarray) -> bool:
    n = len(out) + 1
    reach, joined, _ = three_columns(scratch, n, zero() + 3)
    rank = scratch.view(np.int64)[6 * n : 7 * n]
    for case in range(n):
        reach[case], joined[case], rank[case] = np.inf, 0, -case
    prim.grow(_square_and_rest(scratch, n)[0], reach, joined, rank, _links(scratch, n), zero(), n - 1)
    _write_matrix(scratch, _flag(True), out)
    return True


@kernel
def by_chain(rule: Any, scratch: np.ndarray, out: np.ndarray) -> bool:
    n, whole = len(out) + 1, scratch.view(np.int64)
    square, rest = _square_and_rest(scratch, n)
    slot, free, replayed = three_columns(whole, n, zero())
    name, rank, formed = three_columns(whole, n, zero() + 3)
    size, height, closed = three_columns(scratch, n, zero() + 6)
    steps, flags, progress = whole[9 * n : 10 * n], whole[10 * n : 11 * n].view(np.bool_), whole[11 * n :]
    for case in range(n):
        slot[case], name[case], rank[case], formed[case], flags[case] = case, case, -case, -1, False
        size[case], height[case], closed[case], replayed[case] = 1, 0, 0, 0
    for word in range(_WORDS_OF_PROGRESS):
        progress[word] = 0
    log, counts = (
        rest[: _WORDS_PER_MERGE * n].view(chain.MERGE),
        progress[:_WORDS_OF_PROGRESS].view(chain.PROGRESS),
    )
    state = chain.State(
        square, slot, free, replayed, name, rank, size, height, closed, formed, steps, flags, log, counts
    )
    if (
        chain.advance(rule, state, _flag(False), _flag(True), n * n + 3) != chain.FINISHED
        or counts[0].merges < n - 1
    ):
        return False
    links = _links(scratch, n)
    for link in range(n - 1):
        links.low[link], links.high[link], links.height[link] = log[link].a, log[link].b, log[link].d_ab
    name_by_highest_case(links, name)
    _write_matrix(scratch, _flag(True), out)
    return True


@kernel
def by_heap(rule: Any, scratch: np.ndarray, out: np.ndarray) -> bool:
    n, whole = len(out) + 1, scratch.view(np.int64)
    offset, rank, live = three_columns(whole, n, zero() + 3)
    neighbour, heap, place = three_columns(whole, n, zero() + 6)
    size, closed, bound = three_columns(scratch, n, zero() + 9)
    lower, upper = scratch[COLUMNS * n :], scratch[COLUMNS * n + row_start(n) :]
    for row in range(n):
        offset[row], rank[row], size[row], closed[row] = row * (n - 2) - row_start(row) - 1, -row, 1, 0
        live[row] = neighbour[row] = heap[row] = place[row] = row
        for column in range(row):
            upper[np.uint64(offset[column] + row)] = lower[np.uint64(row_start(row) + column)]
    state = heap_order.State(
        upper, offset, size, closed, rank, live, neighbour, bound, heap, place, _links(scratch, n)
    )
    heap_order.scan_rows(state, zero(), n - 1)
    if heap_order.merge_stages(rule, state, zero(), n - 1) < n - 1:
        return False
    _write_matrix(scratch, _flag(False), out)
    return True
