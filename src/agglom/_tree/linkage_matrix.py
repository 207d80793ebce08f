"""To and from SciPy's linkage matrix, and the checks on any merges that come from outside."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from agglom._metrics.catalogue import find_metric
from agglom._rules.registry import find_rule
from agglom._tree.walks import totals_below

if TYPE_CHECKING:
    from agglom._tree.tree import Tree


def _refuse_rows(faulty: np.ndarray, source: str, fault: str) -> None:
    if faulty.any():
        raise ValueError(f"row {np.argwhere(faulty)[0, 0]} of {source} {fault}")


def checked_merges(joined: np.ndarray, heights: np.ndarray, source: str) -> tuple[np.ndarray, np.ndarray]:
    """A tree's `children` and `sizes`, from (n - 1, 2) node numbers that may not form a tree."""
    n = len(joined) + 1
    _refuse_rows(np.isnan(heights) | (heights == -np.inf), source, "has a height of NaN or -inf")
    _refuse_rows(
        (joined != np.floor(joined)) | (joined < 0), source, "joins something that is no node number"
    )
    _refuse_rows(joined >= np.arange(n, 2 * n - 1)[:, None], source, "uses a cluster before it is formed")
    joined = joined.astype(np.int64)
    children = np.column_stack([np.minimum(*joined.T), np.maximum(*joined.T)])
    _refuse_rows(np.bincount(children.ravel())[children] > 1, source, "joins a node that is joined twice")
    # Kernels are compiled once, for the read-only arrays that trees hold.
    children.setflags(write=False)
    return children, totals_below(children, 1)[n:].astype(np.int64)


def to_scipy(tree: Tree) -> np.ndarray:
    """A new, writable linkage matrix Z for `scipy.cluster.hierarchy`. Its leaf i is row `cases[i]`."""
    matrix = np.empty((len(tree.heights), 4))
    matrix[:, :2], matrix[:, 2], matrix[:, 3] = tree.children, tree.heights, tree.sizes
    return matrix


def settings_from_names(method: str | None, metric: str | None) -> dict[str, Any]:
    """What a tree built here with this method and metric would record."""
    settings: dict[str, Any] = {}
    if isinstance(method, str) and re.fullmatch(r"divisive|flexible\(beta=[\d.e+-]+\)", method.lower()):
        settings["method"] = method.lower()
    elif method is not None:
        settings["method"] = find_rule(method, also=["divisive"]).name
    if metric is not None:
        measure = find_metric(metric)
        settings |= {
            "metric": measure.name,
            "squared": bool(measure.squared_euclidean),
            "similarity_maximum": measure.similarity_maximum,
        }
    return settings


def fields_from_scipy(linkage_matrix: ArrayLike, names: Iterable[Any] | None) -> dict[str, Any]:
    try:
        matrix = np.asarray(linkage_matrix)
    except ValueError as error:
        raise ValueError("Z must be an array of shape (n - 1, 4), but its rows differ in length") from error
    if matrix.dtype.kind not in "iuf":
        raise TypeError(f"Z must hold real numbers, not {matrix.dtype}")
    if matrix.ndim != 2 or matrix.shape[1] != 4:
        raise ValueError(f"Z must have shape (n - 1, 4), not {matrix.shape}")
    n, heights = len(matrix) + 1, matrix[:, 2].astype(np.float64)
    children, sizes = checked_merges(matrix[:, :2], heights, "Z")
    _refuse_rows(heights < 0, "Z", "has a negative height")
    _refuse_rows(matrix[:, 3] != sizes, "Z", "gives a size that is not the sum of its two sides")
    names = None if names is None else tuple(names)
    if names is not None and len(names) != n:
        raise ValueError(f"Z joins {n} cases, but there are {len(names)} names")
    return {
        "children": children,
        "heights": heights,
        "sizes": sizes,
        "cases": np.arange(n),
        "rows": n,
        "names": names,
    }
