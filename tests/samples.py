"""Seeded data, and a way to run one loop whatever the plan would pick."""

import dataclasses

import numpy as np

from agglom._api.request import request_for_cases

KINDS = [
    "noise",
    "blobs",
    "likert",
    "duplicates",
    "equal",
    "grid",
    "outliers",
    "geometric",
    "offset",
    "twins",
]


def sample(kind, n, d, seed=0):
    random = np.random.default_rng(seed)
    noise = random.normal(size=(n, d))
    match kind:
        case "noise":
            return noise
        case "blobs":
            return noise + 6 * random.normal(size=(5, d))[random.integers(5, size=n)]
        case "likert":
            return random.integers(1, 5, size=(n, d)).astype(float)
        case "duplicates":
            return np.where(random.random((n, 1)) < 0.9, noise[random.integers(3, size=n)], noise)
        case "equal":
            return np.ones((n, d))
        case "grid":
            return np.pad(np.stack(np.divmod(np.arange(n), int(n**0.5)), axis=1), ((0, 0), (0, d - 2))) * 1.0
        case "outliers":
            return noise * np.where(np.arange(n) % 37 == 5, 1e9, 1.0)[:, None]
        case "geometric":
            return noise[0] * (1e12 ** (np.arange(n) / n))[:, None]
        case "offset":
            return noise + 1e9 * random.integers(1, 3, size=(n, 1))
        case "twins":
            return noise[random.integers(n // 8, size=n)] + 1e-6 * noise


def cluster_by(route, x, method, metric="euclidean", *, loop=None, search=None, pool=None, **options):
    request = request_for_cases(x, method, metric, None, "raise", {"route": route, **options})
    request = request._replace(job=request.job._replace(textbook=False))
    changes = {"loop": loop, "search": search, "pool": pool}
    plan = dataclasses.replace(request.plan(), **{name: value for name, value in changes.items() if value})
    return request.tree(plan)
