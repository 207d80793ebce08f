"""Single linkage by Prim's algorithm from the first case, which is how SciPy orders tied merges."""

import numpy as np

from agglom._merge.rows import nearest_in_row
from agglom._merges import Merges, empty_merges
from agglom._runtime.compile import kernel
from agglom._runtime.workers import Workers


@kernel
def grow(
    square: np.ndarray,
    reach: np.ndarray,
    joined: np.ndarray,
    rank: np.ndarray,
    steps: Merges,
    start: int,
    stop: int,
) -> None:
    n = len(square)
    for step in range(start, stop):
        latest = steps.high[step - 1] if step else 0
        joined[latest], row = 1, square[latest]
        for case in range(n):
            reach[case] = row[case] if row[case] < reach[case] else reach[case]
        steps.low[step] = latest
        steps.height[step], steps.high[step] = nearest_in_row(reach, 0, n, joined, rank)


def prim_steps(square: np.ndarray, workers: Workers) -> Merges:
    """Each step links the case that it reaches to the one before, which is in its cluster by that height."""
    n = len(square)
    steps, reach, joined, rank = empty_merges(n - 1), np.full(n, np.inf), np.zeros(n), -np.arange(n)
    for start, stop in workers.split(n - 1, n):
        grow(square, reach, joined, rank, steps, start, stop)
        workers.report("merging", stop, n - 1)
    return steps
