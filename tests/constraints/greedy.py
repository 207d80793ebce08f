"""Greedy clustering straight from the definitions, for constraints and graphs."""

import itertools

import numpy as np


def greedy_stages(n, linkage, ties="last"):
    """`linkage(a, b)` is the distance between two lists of cases, or None if they may not join."""
    clusters, stages = {case: [case] for case in range(n)}, []
    known = {}
    while True:
        options = []
        for low, high in itertools.combinations(sorted(clusters), 2):
            key = (low, len(clusters[low]), high, len(clusters[high]))
            if key not in known:
                known[key] = linkage(clusters[low], clusters[high])
            if known[key] is not None and known[key] < np.inf:
                options.append((known[key], (-high, -low) if ties == "last" else (low, high), low, high))
        if not options:
            return stages
        height, _, low, high = min(options)
        clusters[low] = clusters[low] + clusters.pop(high)
        stages.append((sorted(clusters[low]), height))


def assert_stages(tree, stages):
    """The tree makes these merges, and joins the rest at infinity."""
    assert [tree.members(stage + 1).tolist() for stage in range(len(stages))] == [
        cases for cases, _ in stages
    ]
    heights = [height for _, height in stages] + [np.inf] * (tree.n - 1 - len(stages))
    np.testing.assert_allclose(tree.heights, heights, rtol=1e-9, atol=1e-12)
