"""A tree as the checks take it, and what can be told from its shape alone."""

from typing import NamedTuple

import numpy as np

from agglom._runtime.compile import kernel


class Wrong(Exception):
    """What is wrong with an answer."""


class Merges(NamedTuple):
    children: np.ndarray  # numbered as in SciPy
    heights: np.ndarray
    route: str | None = None


class Neighbours(NamedTuple):
    """The true distances from one side of a merge to every cluster alive then, itself included."""

    stage: int
    side: int
    nodes: np.ndarray
    distances: np.ndarray


class Shape(NamedTuple):
    """For each node. With the leaves in drawing order, those of a node lie side by side."""

    size: np.ndarray
    start: np.ndarray
    depth: np.ndarray


def check_well_formed(merges: Merges, n: int) -> None:
    children, heights = merges.children, merges.heights
    if children.shape != (n - 1, 2) or heights.shape != (n - 1,):
        raise Wrong(f"it has {len(children):,} merges, not {n - 1:,}")
    if (children < 0).any() or (children >= np.arange(n, 2 * n - 1)[:, None]).any():
        raise Wrong("a cluster merges before it is formed")
    if np.bincount(children.ravel()).max() > 1:
        raise Wrong("a cluster merges twice")
    if np.isnan(heights).any():
        raise Wrong("a height is NaN")


@kernel
def _lay_out(children: np.ndarray, size: np.ndarray, start: np.ndarray, depth: np.ndarray) -> None:
    n = len(children) + 1
    for stage in range(n - 1):
        size[n + stage] = size[children[stage, 0]] + size[children[stage, 1]]
    for stage in range(n - 2, -1, -1):
        left, right = children[stage, 0], children[stage, 1]
        start[left], start[right] = start[n + stage], start[n + stage] + size[left]
        depth[left] = depth[right] = depth[n + stage] + 1


def shape_of(children: np.ndarray) -> Shape:
    nodes = 2 * len(children) + 1
    shape = Shape(np.ones(nodes, np.int64), np.zeros(nodes, np.int64), np.zeros(nodes, np.int64))
    _lay_out(children, *shape)
    return shape
