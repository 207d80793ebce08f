"""Two signs that a cut parts real clusters: a jump in the heights, and thin ground between the clusters."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from agglom._tree.cuts import cluster_nodes
from agglom._tree.measured import Measured
from agglom._tree.units import unit_scaled

if TYPE_CHECKING:
    from agglom._tree.tree import Tree

# Tied heights have no trend, and would make the least step look enormous.
_FLATTEST_TREND = 0.02
_SEPARATION_SAMPLE = 1500
_WINDOW = 1 / 6
_FEWEST_FOR_A_PEAK = 3
# Clustering finds slight valleys in any noise, and over many pairs of clusters they add up.
_CHANCE_PER_PAIR = 0.15


def prominences(tree: Tree, counts: np.ndarray) -> np.ndarray:
    """The step up to the next merge over the rise of the five to ten merges before, both on a log scale.

    On that scale it does not matter whether the heights are squared.
    """
    heights = np.maximum(np.sort(tree.peak_heights), 0)
    last = tree.n - counts - 1
    earlier = np.maximum(last - np.clip(tree.n // 4, 5, 10), np.count_nonzero(heights == 0))
    with np.errstate(divide="ignore", invalid="ignore"):
        step = np.log(heights[last + 1] / heights[last])
        trend = np.log(heights[last] / heights[np.minimum(earlier, last)])
        return np.where(step > 0, step / np.fmax(trend, _FLATTEST_TREND), 0)


def _peak_and_valley(along: np.ndarray, in_first: np.ndarray) -> tuple[int, int]:
    """The cases near the sparser of two clusters' medians, and those midway, on the line between them."""
    start, end = np.median(along[in_first]), np.median(along[~in_first])
    if not start < end:
        return 0, 0
    first, middle, second = (
        np.count_nonzero(abs((along - start) / (end - start) - at) <= _WINDOW) for at in (0, 0.5, 1)
    )
    return int(min(first, second)), int(middle)


def _separation(squares: np.ndarray, labels: np.ndarray) -> float:
    membership = np.equal.outer(labels, np.unique(labels)).astype(float)
    membership = membership[:, membership.sum(axis=0) >= _FEWEST_FOR_A_PEAK]
    sizes, sums = membership.sum(axis=0), squares @ membership
    if len(sizes) < 2:
        return 0.0
    # Leaving a case out of its own cluster's mean keeps many variables from faking a gap.
    means = sums / (sizes - membership)
    between = membership.T @ sums / np.outer(sizes, sizes)
    gaps = between - np.diag(between) / 2 - np.diag(between)[:, None] / 2
    np.fill_diagonal(gaps, np.inf)
    peaks = valleys = 0
    pairs = {tuple(sorted(pair)) for pair in enumerate(gaps.argmin(axis=1).tolist())}
    for a, b in pairs:
        either = membership[:, a] + membership[:, b] > 0
        # The difference of two mean squared distances is the position on the line between the two means.
        peak, valley = _peak_and_valley((means[:, a] - means[:, b])[either], membership[either, a] > 0)
        peaks, valleys = peaks + peak, valleys + valley
    return (peaks - valleys) / max(peaks + valleys, 1) ** 0.5 - _CHANCE_PER_PAIR * (len(pairs) - 1)


def separations(measured: Measured, counts: np.ndarray) -> np.ndarray:
    """How many fewer cases lie between neighbouring clusters than at their middles, in standard errors."""
    positions = measured.sample(_SEPARATION_SAMPLE)
    distances = np.concatenate([block.copy() for _, block in measured.blocks(positions, positions)])
    # An infinite distance counts as twice the largest finite one.
    squares = np.minimum(unit_scaled(distances), 2) ** (1 if measured.is_squared else 2)
    children, starts = measured.tree.children, measured.starts
    runs = (starts[cluster_nodes(children, k, starts)] for k in counts.tolist())
    return np.array([_separation(squares, np.searchsorted(edges, positions, side="right")) for edges in runs])
