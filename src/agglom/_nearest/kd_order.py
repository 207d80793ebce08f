"""Orders points as the leaves of a k-d tree, so that each run of `fan`, `fan ** 2`, ... points is a cell."""

import numpy as np

from agglom._nearest.centres import Space
from agglom._runtime.compile import inlined, kernel, signed, unsigned
from agglom._runtime.workers import Workers

_SAMPLE = 16
_SMALLEST_TASK, _LARGEST_TASK = 4096, 1 << 17


@inlined
def coordinate(space: Space, name: int, variable: int) -> float:
    return space.anchors[name, variable] + (space.offsets[name, variable] if space.offsets.shape[1] else 0.0)


@inlined
def _widest_variable(space: Space, names: np.ndarray, moments: np.ndarray) -> int:
    """Judged by the variance of a few anchors."""
    sample, first = min(_SAMPLE + len(names) // 128, 8 * _SAMPLE, len(names)), space.anchors[names[0]]
    sums, squares = moments[0], moments[1]
    for variable in range(space.variables):
        sums[variable] = squares[variable] = 0.0
    for draw in range(1, sample):
        case = space.anchors[names[draw * len(names) // sample]]
        for variable in range(space.variables):
            gap = case[variable] - first[variable]
            sums[variable] += gap
            squares[variable] += gap * gap
    widest, most = 0, -1.0
    for variable in range(space.variables):
        variance = squares[variable] - sums[variable] ** 2 / sample
        if variance > most:
            widest, most = variable, variance
    return widest


@inlined
def _partition(keys: np.ndarray, names: np.ndarray, start: int, stop: int, pivot: float) -> int:
    """Move the keys below `pivot` to the front, without branching on them."""
    front = unsigned(start)
    for place in range(unsigned(start), unsigned(stop)):
        key, name = keys[place], names[place]
        keys[place], names[place] = keys[front], names[front]
        keys[front], names[front] = key, name
        front += unsigned(key < pivot)
    return signed(front)


@inlined
def _select(keys: np.ndarray, names: np.ndarray, rank: int) -> None:
    """Move the `rank` lowest keys to the front."""
    start, stop, seed = 0, len(keys), len(keys)
    while start < rank < stop:
        seed = (seed * 48271) % 2147483647
        a, b, c = keys[start + seed % (stop - start)], keys[(start + stop) >> 1], keys[rank]
        pivot = max(min(a, b), min(max(a, b), c))
        below = _partition(keys, names, start, stop, pivot)
        if below > rank:
            stop = below
        elif below > start:
            start = below
        else:
            start = _partition(keys, names, start, stop, np.nextafter(pivot, np.inf))


@kernel
def _split(space: Space, names: np.ndarray, keys: np.ndarray, moments: np.ndarray, fan: int) -> int:
    """Divide a cell in two, between whole cells of the level below. Returns the first part's size."""
    unit = fan
    while unit * fan < len(names):
        unit *= fan
    middle = unit * (-(-len(names) // unit) // 2)
    variable = _widest_variable(space, names, moments)
    for place in range(len(names)):
        keys[place] = coordinate(space, names[place], variable)
    _select(keys, names, middle)
    return middle


@kernel
def _split_fully(
    space: Space, names: np.ndarray, keys: np.ndarray, moments: np.ndarray, fan: int, stops: np.ndarray
) -> None:
    start, depth, stops[0] = 0, 0, len(names)
    while depth >= 0:
        stop = stops[depth]
        if stop - start <= fan:
            start, depth = stop, depth - 1
        else:
            depth += 1
            stops[depth] = start + _split(space, names[start:stop], keys[start:stop], moments, fan)


def kd_order(space: Space, names: np.ndarray, fan: int, workers: Workers) -> np.ndarray:
    names, keys = names.astype(np.uint32), np.empty(len(names))
    task_size = min(max(len(names) // (2 * workers.threads), _SMALLEST_TASK), _LARGEST_TASK)
    cells = [(0, len(names))]

    def split(thread: int, start: int, stop: int) -> None:
        cell = (space, names[start:stop], keys[start:stop], np.empty((2, space.variables)), fan)
        if stop - start <= task_size:
            _split_fully(*cell, np.empty(64, np.int64))
        else:
            middle = start + _split(*cell)
            cells.extend([(start, middle), (middle, stop)])

    while cells:
        level, cells = cells, []
        workers.run(split, level)
    return names
