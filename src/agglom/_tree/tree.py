"""The result of clustering."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False, repr=False)
class Tree:
    """An immutable hierarchy over `n` cases.

    Leaves are the nodes 0 to n - 1, and the merge in row i forms node n + i.
    """

    children: np.ndarray  # (n - 1, 2) int64: the nodes that each stage joins, the smaller node first
    heights: np.ndarray  # (n - 1,) float64, in the metric's units
    sizes: np.ndarray  # (n - 1,) int64: the leaves under each merge
    cases: np.ndarray  # (n,) int64, rising: the input row of each leaf
    rows: int  # input rows, those left out included
    names: tuple[Any, ...] | None = None  # one for each input row
    weights: np.ndarray | None = None  # (n,) float64: the weight of each leaf
    method: str | None = None
    metric: str | None = None  # None for precomputed distances
    route: str | None = None
    standardize: str | None = None
    missing: str = "raise"
    squared: bool = False  # whether heights are on the squared scale already
    similarity_maximum: float | None = None  # for a similarity: height = this - similarity
    tied: np.ndarray | None = None  # (n - 1,) bool: a side had an equally close rival; None if not recorded

    @property
    def n(self) -> int:
        return len(self.cases)
