"""The textbook loop from input to tree in one kernel, for jobs so small that Python would cost more.

These kernels take only ordinary input: finite, in range and, if stored, plainly a matrix of distances.
They answer False for anything else, which then goes the usual way, to be rescaled or refused there.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from agglom._inputs.precomputed import ASYMMETRY, DIAGONAL, NEGATIVE
from agglom._merge.queue import Queue
from agglom._merge.sequential import NOT_A_NUMBER, State, merge_stages, reset, row_start, scan_rows
from agglom._merges import Merges, number_nodes
from agglom._metrics.stored import Reading, Triangle, copy_rows
from agglom._metrics.tiles import fill_rows, pack
from agglom._runtime.compile import inlined, kernel
from agglom._runtime.extremes import least_marks
from agglom._runtime.lanes import LANE_BYTES
from agglom._runtime.layouts import Layout

_LANES = LANE_BYTES // 8
_CACHE_LINE = 8
_INT, _BOOL = np.dtype(np.int64), np.dtype(np.bool_)
# Scratch holds this many arrays of one value a case, then the matrix, then the packed cases.
COLUMNS = 14
_ASYMMETRY = min(ASYMMETRY.values())


class Settings(NamedTuple):
    limit: float  # magnitudes between this and its inverse need no rescaling
    last: bool  # the tie rule
    takes_root: bool  # the rule works on the squares of the heights
    has_summary: bool  # the cases' last column is the metric's summary


# A tree's children, heights, sizes and tied, or those of many trees end to end.
StageArrays = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


class Items(NamedTuple):
    """One entry for each item of a chunk."""

    cases: np.ndarray  # how many
    start: np.ndarray  # where its input begins; the next item's begins where it ends
    first_stage: np.ndarray
    done: np.ndarray


def empty_stages(count: int) -> StageArrays:
    return np.empty((count, 2), _INT), np.empty(count), np.empty(count, _INT), np.empty(count, _BOOL)


def scratch_length(n: int, width: int) -> int:
    return n * (COLUMNS + n // 2) + _CACHE_LINE + (n + _LANES) * width


@inlined
def zero() -> Any:
    """For a literal 0, numba would compile each callee once more."""
    return np.int64(0)


@inlined
def three_columns(scratch: np.ndarray, n: int, first: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rest = scratch[first * n :]
    return rest[:n], rest[n : 2 * n], rest[2 * n : 3 * n]


@inlined
def _lower_triangle(scratch: np.ndarray, n: int) -> tuple[np.ndarray, Layout]:
    offset, first, stop = three_columns(scratch.view(np.int64), n, zero())
    for row in range(n):
        offset[row], first[row], stop[row] = row_start(row), 0, row
    return scratch[COLUMNS * n : COLUMNS * n + row_start(n)], Layout(offset, first, stop)


@kernel
def merge(rule: Any, settings: Settings, scratch: np.ndarray, out: StageArrays) -> bool:
    """Merge the matrix that `measure` or `read` left in the scratch."""
    children, heights, sizes, tied = out
    n, whole = len(heights) + 1, scratch.view(np.int64)
    matrix = scratch[COLUMNS * n : COLUMNS * n + row_start(n)]
    if n == 1:
        return True
    first = zero()
    size, height, closed = three_columns(scratch, n, first)
    live, rank, neighbour = three_columns(whole, n, first + 3)
    order, low, high = three_columns(whole, n, first + 6)
    to_a, to_b, bounds = three_columns(scratch, n, first + 9)
    queue = Queue(bounds, order, whole[12 * n : COLUMNS * n])
    merges = Merges(low, high, heights)
    state = State(matrix, size, height, to_a, to_b, live, closed, rank, neighbour, queue, merges, tied)
    for case in range(n):
        size[case] = 1
    reset(state, settings.last)
    if not scan_rows(state, settings.last, first, n):
        return False
    if merge_stages(rule, state, settings.last, first, n - 1, first) == NOT_A_NUMBER:
        return False
    number_nodes(merges, live, children, sizes)
    for stage in range(n - 1 if settings.takes_root else 0):
        heights[stage] = math.copysign(math.sqrt(abs(heights[stage])), heights[stage])
    return True


@inlined
def _ordinary_range(values: np.ndarray, limit: float) -> tuple[bool, float, float]:
    """Whether the values are finite and in range, followed by the lowest and by the largest magnitude."""
    lowest, smallest, negated_largest, flaw = least_marks(values, zero(), len(values))
    return (flaw >= 0) & (smallest >= 1 / limit) & (-negated_largest <= limit), lowest, -negated_largest


@kernel
def measure(metric: Any, settings: Settings, cases: np.ndarray, scratch: np.ndarray) -> bool:
    n, width = cases.shape
    if not _ordinary_range(cases.reshape(n * width), settings.limit)[0]:
        return False
    start, count = COLUMNS * n + row_start(n), -(-n // _LANES)
    start += -(np.int64(scratch.ctypes.data) // 8 + start) % _CACHE_LINE
    panels = scratch[start : start + count * width * _LANES].reshape((count, width, _LANES))
    pack(cases, panels)
    matrix, layout = _lower_triangle(scratch, n)
    return not fill_rows(metric, width - settings.has_summary, cases, panels, layout, zero(), n, matrix)


@inlined
def _is_symmetric(square: np.ndarray, n: int, largest: float) -> bool:
    """Also whether the diagonal is zero, both up to rounding."""
    plain = True
    for row in range(np.uint64(n)):
        own = row * np.uint64(n)
        plain &= square[own + row] <= DIAGONAL * largest
        for column in range(row):
            plain &= abs(square[own + column] - square[column * np.uint64(n) + row]) <= _ASYMMETRY * largest
    return plain


@kernel
def read(settings: Settings, values: np.ndarray, scratch: np.ndarray, n: int) -> bool:
    """`values` is a flat square, or condensed."""
    is_square, first = len(values) == n * n, zero()
    ordinary, lowest, largest = _ordinary_range(values, settings.limit)
    if (
        not ordinary
        or lowest < -NEGATIVE * min(largest, 1.0)
        or (is_square and not _is_symmetric(values, n, largest))
    ):
        return False
    matrix, layout = _lower_triangle(scratch, n)
    offset = scratch.view(np.int64)[3 * n : 4 * n]
    for row in range(n):
        offset[row] = row * n if is_square else row * (n - 2) - row_start(row) - 1
    triangle = Triangle(values, offset, Reading(1.0, 1.0 + settings.takes_root))
    copy_rows(triangle, layout.stop, layout, first, first, n, matrix)
    return True


@inlined
def _stages_of(out: StageArrays, items: Items, item: int) -> StageArrays:
    own = slice(items.first_stage[item], items.first_stage[item] + items.cases[item] - 1)
    return out[0][own], out[1][own], out[2][own], out[3][own]


@kernel
def trees_of_cases(
    rule: Any,
    metric: Any,
    settings: Settings,
    cases: np.ndarray,
    scratch: np.ndarray,
    items: Items,
    out: StageArrays,
) -> None:
    for item in range(len(items.done)):
        ready = measure(metric, settings, cases[items.start[item] : items.start[item + 1]], scratch)
        items.done[item] = ready and merge(rule, settings, scratch, _stages_of(out, items, item))


@kernel
def trees_of_distances(
    rule: Any, settings: Settings, values: np.ndarray, scratch: np.ndarray, items: Items, out: StageArrays
) -> None:
    for item in range(len(items.done)):
        ready = read(settings, values[items.start[item] : items.start[item + 1]], scratch, items.cases[item])
        items.done[item] = ready and merge(rule, settings, scratch, _stages_of(out, items, item))


@kernel
def trees_of_triangles(
    rule: Any, settings: Settings, values: np.ndarray, scratch: np.ndarray, items: Items, out: StageArrays
) -> None:
    """From lower triangles of the distances that the rule works on. A NaN leaves its item undone."""
    for item in range(len(items.done)):
        matrix, given = _lower_triangle(scratch, items.cases[item])[0], values[items.start[item] :]
        for place in range(len(matrix)):
            matrix[place] = given[place]
        items.done[item] = merge(rule, settings, scratch, _stages_of(out, items, item))
