"""Times each kind of measure against SciPy's `pdist`: python benchmarks/measures.py [cases] [variables]."""

import sys
import time
import timeit
from functools import partial

import numpy as np
from scipy.spatial.distance import pdist

import agglom


def main(cases: int = 3000, variables: int = 30) -> None:
    rng = np.random.default_rng(0)
    real = rng.normal(size=(cases, variables))
    counts, bits = rng.poisson(5, real.shape).astype(float), real > 0.3
    gaps = np.where(rng.random(real.shape) < 0.05, np.nan, real)
    # What SciPy lacks is timed beside its nearest relative, on complete data.
    runs = [
        *((name, real, name, {}) for name in ("seuclidean", "mahalanobis", "canberra", "braycurtis")),
        ("minkowski(p=2.7)", real, "minkowski", {"p": 2.7}),
        ("jensenshannon", counts, "jensenshannon", {}),
        *((name, bits, name, {}) for name in ("jaccard", "dice", "rogerstanimoto", "russellrao", "yule")),
        ("phi_similarity", bits, "yule", {}),
        ("chi_square", counts, "canberra", {}),
        ("gower", real, "cityblock", {}),
        ("euclidean", gaps, "euclidean", {}),
    ]
    rows = []
    for metric, data, relative, options in runs:
        missing = "pairwise" if data is gaps else "raise"
        ours = partial(agglom.distances, data, metric=metric, condensed=True, missing=missing, threads=1)
        theirs = partial(pdist, real if data is gaps else data, relative, **options)
        found = ours()
        if metric.startswith(relative) and data is not gaps:
            np.testing.assert_allclose(found, theirs(), rtol=1e-9)
        seconds = [
            min(timeit.repeat(run, timer=time.process_time, number=1, repeat=3)) for run in (ours, theirs)
        ]
        rows.append((metric + ", pairwise" * (data is gaps), relative, *seconds, seconds[1] / seconds[0]))
    names = ("metric", "scipy_metric", "seconds", "scipy_seconds", "ratio")
    print(agglom.Table(dict(zip(names, zip(*rows, strict=True), strict=True))))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
