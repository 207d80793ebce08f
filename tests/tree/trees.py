"""Trees made without the package's merge loops, and a naive reading of them."""

import numpy as np
from scipy.cluster.hierarchy import linkage

from agglom import Tree


def scipy_tree(points, method="ward", **options):
    points = np.asarray(points, float).reshape(len(points), -1)
    return Tree.from_scipy(linkage(points, method), method=method, metric="euclidean", **options)


def random_tree(seed, n=25):
    """Any shape, with tied heights and inversions."""
    rng = np.random.default_rng(seed)
    live, sizes, rows = list(range(n)), [1] * n, []
    for stage in range(n - 1):
        a, b = (live.pop(rng.integers(len(live))) for _ in range(2))
        live.append(n + stage)
        sizes.append(sizes[a] + sizes[b])
        rows.append([a, b, stage // 3 + rng.integers(4), sizes[-1]])
    return Tree.from_scipy(rows)


def chain_tree(n):
    """The deepest tree: every stage adds one case."""
    stages = np.arange(n - 1)
    grown = np.where(stages == 0, 0, n + stages - 1)
    return Tree.from_scipy(np.column_stack([stages + 1, grown, stages + 1.0, stages + 2]))


def leaf_sets(tree):
    sets = [{leaf} for leaf in range(tree.n)]
    for a, b in tree.children:
        sets.append(sets[a] | sets[b])
    return sets


def blobs(seed=0, clusters=4, each=15, variables=3):
    rng = np.random.default_rng(seed)
    centres = 12 * np.eye(clusters, variables)
    return rng.permutation(np.repeat(centres, each, axis=0) + rng.normal(size=(clusters * each, variables)))
