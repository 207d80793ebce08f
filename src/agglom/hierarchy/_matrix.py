"""Reads a linkage matrix in one pass, since callers cut the same small tree thousands of times."""

from typing import Any

import numpy as np

from agglom._inputs.numbers import as_floats
from agglom._runtime.arrays import read_only, to_host
from agglom._runtime.compile import kernel
from agglom._tree.tree import Tree

_FAULTS = (
    "has a node number that is negative or not whole",
    "uses a cluster before it is formed",
    "uses the same cluster more than once",
    "has a height that is negative or NaN",
    "has a negative count",
    "counts excessive observations: more than the tree holds",
)


def host_doubles(values: Any, what: str) -> np.ndarray:
    if type(values) is np.ndarray and values.dtype == np.float64 and values.flags.aligned:
        return values
    return to_host(as_floats(values, what)).astype(np.float64, copy=False)


@kernel
def _unpack(
    matrix: np.ndarray, children: np.ndarray, heights: np.ndarray, sizes: np.ndarray
) -> tuple[int, int]:
    """Returns the first faulty row, or -1, and its fault. A node's size is negated once it is used."""
    n = len(matrix) + 1
    for leaf in range(n):
        sizes[leaf] = 1
    for row in range(n - 1):
        sizes[n + row] = 0
        for side in range(2):
            number = matrix[row, side]
            if not (number >= 0 and number == np.floor(number)):
                return row, 0
            if number >= n + row:
                return row, 1
            children[row, side] = node = int(number)
            if sizes[node] < 0:
                return row, 2
            sizes[n + row] += sizes[node]
            sizes[node] = -sizes[node]
        heights[row] = matrix[row, 2]
        if not heights[row] >= 0:
            return row, 3
        # Like SciPy, take any count in range, and any at all for a single merge.
        if n > 2 and not 0 <= matrix[row, 3] <= n:
            return row, 4 if matrix[row, 3] < 0 else 5
    for node in range(n, 2 * n - 1):
        sizes[node] = abs(sizes[node])
    return -1, 0


def read_linkage(Z: Any, *, one_case: bool = False) -> Tree:
    """A tree whose children are in the order of Z's columns. `one_case` allows a Z without rows."""
    matrix = host_doubles(Z, "Z")
    if matrix.ndim != 2 or matrix.shape[1] != 4:
        raise ValueError(f"the linkage matrix Z must have shape (n - 1, 4), not {matrix.shape}")
    n = len(matrix) + 1
    if n == 1 and not one_case:
        raise ValueError("the linkage matrix Z has no merges; this needs at least two observations")
    children, heights, sizes = np.empty((n - 1, 2), np.int64), np.empty(n - 1), np.empty(2 * n - 1, np.int64)
    row, fault = _unpack(read_only(np.ascontiguousarray(matrix)), children, heights, sizes)
    if row >= 0:
        raise ValueError(f"row {row} of the linkage matrix Z {_FAULTS[fault]}")
    return Tree(children, heights, sizes[n:], np.arange(n), n)
