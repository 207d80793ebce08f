"""A dendrogram's geometry, shared by the picture, the text form and the report."""

import math
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Outline:
    """The drawn nodes: first the tips in drawing order, then the merges in stage order.

    A tip is a case, or a cluster whose inside is not drawn.
    """

    nodes: np.ndarray  # each drawn node's number in the tree
    parents: np.ndarray  # the drawn node above each; the root is its own parent
    positions: np.ndarray  # along the tips, which lie between -0.5 and `extent` - 0.5
    levels: np.ndarray  # along the axis; 0 for a tip
    unjoined: np.ndarray  # merges at height inf, which are given a level above all others
    sizes: np.ndarray
    clusters: np.ndarray  # the cluster of the cut that holds all of a node, or -1
    highlighted: np.ndarray  # the nodes that hold the highlighted case
    labels: list[str]  # one for each tip; empty when there are too many to read
    extent: int
    axis_label: str
    ticks: tuple[int, ...] = ()  # for a scale that has its own
    cut_level: float | None = None  # None without a cut, or when no straight line gives it

    @property
    def tips(self) -> int:
        return (len(self.nodes) + 1) // 2

    @property
    def cluster_tops(self) -> np.ndarray:
        """The nodes that are whole clusters of the cut; none if there is only one."""
        return np.flatnonzero((self.clusters >= 0) & (self.clusters[self.parents] < 0))

    @property
    def caption(self) -> str:
        return self.axis_label + "; dotted parts never join" * bool(self.unjoined.any())

    @property
    def limits(self) -> tuple[float, float]:
        """The range of levels to show."""
        lowest, highest = float(self.levels.min()), float(self.levels.max())
        highest = max(highest, *self.ticks, self.cut_level or 0)
        return lowest, highest if highest > lowest else lowest + 1

    def round_ticks(self, most: int) -> list[float]:
        """Round levels within the limits, with at most `most` steps between them."""
        if self.ticks:
            return list(self.ticks)
        lowest, highest = self.limits
        least = (highest - lowest) / most
        power = 10.0 ** math.floor(math.log10(least))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
        return [step * i for i in range(math.ceil(lowest / step), math.floor(highest / step) + 1)]
