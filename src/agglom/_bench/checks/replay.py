"""Replays every merge on a full matrix, with Lance and Williams's updates."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from agglom._bench.checks.shape import Neighbours

_FLEXIBLE_BETA = -0.25


def _updated(method: str, to_a: Any, to_b: Any, between: float, a: float, b: float, others: Any) -> Any:
    """The distances to the union of clusters of sizes `a` and `b`."""
    if method in ("single", "complete"):
        return (np.minimum if method == "single" else np.maximum)(to_a, to_b)
    if method == "ward":
        return ((a + others) * to_a + (b + others) * to_b - others * between) / (a + b + others)
    if method == "flexible":
        return (1 - _FLEXIBLE_BETA) * (to_a + to_b) / 2 + _FLEXIBLE_BETA * between
    share = 0.5 if method in ("weighted", "median") else a / (a + b)
    mean = share * to_a + (1 - share) * to_b
    return mean - share * (1 - share) * between if method in ("centroid", "median") else mean


def within_groups(across: Any, inside: Any, size: Any) -> Any:
    """The mean distance in a union, from the sums across and inside its two parts."""
    return (across + inside) / (size * (size - 1) / 2)


def replayed(matrix: np.ndarray, children: np.ndarray, method: str) -> Iterator[Neighbours]:
    n = len(matrix)
    slot_of, node_in = np.arange(2 * n - 1), np.arange(n)
    size, inside, live = np.ones(n), np.zeros(n), np.arange(n)
    for stage, pair in enumerate(children):
        a, b = slot_of[pair]
        rows = matrix[a, live], matrix[b, live]
        for side, (slot, row) in enumerate(zip((a, b), rows, strict=True)):
            if method == "within":  # The matrix then holds the means across clusters.
                row = within_groups(
                    row * size[slot] * size[live], inside[slot] + inside[live], size[slot] + size[live]
                )
            yield Neighbours(stage, side, node_in[live], row)
        inside[a] += inside[b] + matrix[a, b] * size[a] * size[b]
        matrix[a, live] = matrix[live, a] = _updated(
            method, *rows, matrix[a, b], size[a], size[b], size[live]
        )
        size[a] += size[b]
        slot_of[n + stage], node_in[a], live = a, n + stage, live[live != b]
