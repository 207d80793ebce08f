"""The mean silhouette (Rousseeuw, 1987) of many cuts, from one pass over the distances."""

import numpy as np

from agglom._tree.measured import Measured


def _widths(sums: np.ndarray, sizes: np.ndarray, own: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each case's silhouette, from its summed distances to each cluster."""
    cases = np.arange(len(own))
    # A weight of 3 is three equal cases, two of which are the first one's neighbours.
    neighbours = sizes[own] - np.minimum(weights, 1)
    means = sums / sizes
    means[cases, own] = np.inf
    with np.errstate(divide="ignore", invalid="ignore"):
        inside, outside = sums[cases, own] / neighbours, means.min(axis=1)
        widths = np.where(inside < outside, 1 - inside / outside, outside / inside - 1)
    return np.where((neighbours > 0) & (inside != outside), widths, 0)


def silhouettes(measured: Measured, counts: np.ndarray, sample: int | None) -> np.ndarray:
    """Distances are summed once, by the clusters of the finest cut; coarser cuts add those sums up."""
    weights = measured.weights
    edges = {k: measured.edges(k) for k in counts.tolist() if k > 1}
    if not edges:
        return np.full(len(counts), np.nan)
    finest = edges[max(edges)]
    sizes = {k: np.add.reduceat(weights, edges[k]) for k in edges}
    positions, totals = measured.sample(sample), dict.fromkeys(edges, 0.0)
    for part, block in measured.blocks(positions, stage="silhouette"):
        if measured.tree.weights is not None:
            block *= weights
        finest_sums, cases = np.add.reduceat(block, finest, axis=1), positions[part]
        for k, runs in edges.items():
            sums = np.add.reduceat(finest_sums, np.searchsorted(finest, runs), axis=1)
            own = np.searchsorted(runs, cases, side="right") - 1
            totals[k] += weights[cases] @ _widths(sums, sizes[k], own, weights[cases])
    return np.array([totals.get(k, np.nan) for k in counts.tolist()]) / weights[positions].sum()
