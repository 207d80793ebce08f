"""Slow, obvious versions of clustering. They share no code with the product."""

import itertools

import numpy as np
from scipy.spatial.distance import pdist, squareform

REDUCIBLE = ["single", "complete", "average", "weighted", "ward"]
METHODS = [*REDUCIBLE, "within", "centroid", "median", "flexible"]
SQUARED = {"ward", "centroid", "median"}


def _pairs(size):
    return size * (size - 1) / 2


def _update(method, ac, bc, ab, na, nb, nc, ha, hb, hc):
    """Lance and Williams's updates, grouped as R and SPSS group them."""
    n = na + nb
    with np.errstate(invalid="ignore"):
        match method:
            case "single":
                return np.minimum(ac, bc)
            case "complete":
                return np.maximum(ac, bc)
            case "average":
                return (na * ac + nb * bc) / n
            case "weighted":
                return (ac + bc) / 2
            case "ward":
                return ((na + nc) * ac + (nb + nc) * bc - nc * ab) / (n + nc)
            case "centroid":
                return (na / n) * ac + ((nb / n) * bc - (nb * na / (n * n)) * ab)
            case "median":
                return ((ac + bc) - ab / 2) / 2
            case "flexible":
                return 0.625 * ac + 0.625 * bc - 0.25 * ab
            case "within":
                unions = _pairs(na + nc) * ac + _pairs(nb + nc) * bc + _pairs(n) * ab
                return (unions - (_pairs(na) * ha + _pairs(nb) * hb + _pairs(nc) * hc)) / _pairs(n + nc)


class _Matrix:
    def __init__(self, condensed, method):
        self.method, self.d = method, squareform(np.asarray(condensed, float))
        np.fill_diagonal(self.d, np.inf)
        self.size, self.height = np.ones(len(self.d)), np.zeros(len(self.d))
        self.alive = np.ones(len(self.d), bool)

    def merge(self, a, b):
        d, size, height = self.d, self.size, self.height
        row = _update(self.method, d[a], d[b], d[a, b], size[a], size[b], size, height[a], height[b], height)
        size[a], height[a], self.alive[b] = size[a] + size[b], d[a, b], False
        d[a] = d[:, a] = np.where(self.alive, row, np.inf)
        d[b] = d[:, b] = d[a, a] = np.inf


def textbook(condensed, method, ties="last"):
    """The stages (low, high, height) of the naive loop, on the values as given."""
    matrix, stages = _Matrix(condensed, method), []
    for _ in range(len(matrix.d) - 1):
        low, high = np.nonzero(np.triu(matrix.d == matrix.d.min(), 1))
        chosen = 0 if ties == "first" else np.argmax(high * len(matrix.d) + low)
        a, b = int(low[chosen]), int(high[chosen])
        stages.append((a, b, matrix.d[a, b]))
        matrix.merge(a, b)
    return stages


def stages(tree):
    """A tree's stages, with each cluster named by its lowest leaf."""
    names, found = list(range(tree.n)), []
    for (left, right), height in zip(tree.children.tolist(), tree.heights.tolist(), strict=True):
        low, high = sorted((names[left], names[right]))
        names.append(low)
        found.append((low, high, height))
    return found


def assert_replays(tree, condensed, method, rtol=1e-9, atol=0.0):
    """Every merge was a closest pair, at its stated height. Any way of breaking ties passes."""
    power = 2 if method in SQUARED and not tree.squared else 1
    matrix = _Matrix(np.asarray(condensed, float) ** power, method)
    assert tree.n == len(matrix.d)
    for stage, (a, b, height) in enumerate(stages(tree)):
        assert matrix.alive[[a, b]].all()
        assert matrix.d[a, b] <= matrix.d.min() * (1 + rtol) + atol, (
            f"stage {stage + 1} is not a closest pair"
        )
        assert np.isclose(height**power, matrix.d[a, b], rtol=rtol, atol=atol), f"stage {stage + 1}'s height"
        matrix.merge(a, b)


def _defined_distance(method, x, d, one, other):
    """`one` and `other` map a cluster's cases to their shares, which halve with each merge above them."""
    a, b = list(one), list(other)
    share_a, share_b = np.array(list(one.values())), np.array(list(other.values()))
    across, both = d[np.ix_(a, b)], a + b

    def scatter(cases):
        return ((x[cases] - x[cases].mean(axis=0)) ** 2).sum()

    return {
        "single": across.min,
        "complete": across.max,
        "average": across.mean,
        "weighted": lambda: share_a @ across @ share_b,
        "within": lambda: d[np.ix_(both, both)].sum() / 2 / _pairs(len(both)),
        "centroid": lambda: np.linalg.norm(x[a].mean(axis=0) - x[b].mean(axis=0)),
        "median": lambda: np.linalg.norm(share_a @ x[a] - share_b @ x[b]),
        "ward": lambda: np.sqrt(max(0, 2 * (scatter(both) - scatter(a) - scatter(b)))),
    }[method]()


def assert_follows_definition(tree, x, method, metric="euclidean"):
    """Every merge was a closest pair under the linkage's definition on the raw points, with no update."""
    d, clusters = squareform(pdist(x, metric)), {case: {case: 1.0} for case in range(len(x))}
    for a, b, height in stages(tree):
        known = {
            (p, q): _defined_distance(method, x, d, clusters[p], clusters[q])
            for p, q in itertools.combinations(sorted(clusters), 2)
        }
        assert np.allclose([known[a, b], min(known.values())], height, rtol=1e-9, atol=1e-7)
        clusters[a] = {case: share / 2 for case, share in (clusters[a] | clusters.pop(b)).items()}
