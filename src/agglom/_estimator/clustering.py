"""The estimator."""

import warnings
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import array_api_compat as compat
import numpy as np
from scipy.cluster.hierarchy import ClusterWarning
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.metrics import pairwise_distances
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, check_memory, validate_data

from agglom._api.distances import distances
from agglom._api.scipy_order import Built, own_metric, tree_of_cases, tree_of_distances
from agglom._estimator.assignment import PREDICTING_LINKAGES, Assignment
from agglom._estimator.numbering import children_in_prim_order, labels_of
from agglom._inputs.cases import warn_if_distances
from agglom._inputs.numbers import as_floats, is_sparse
from agglom._metrics.metric import Metric
from agglom._metrics.whitened import mahalanobis, seuclidean
from agglom._rules.registry import find_rule
from agglom._runtime.arrays import to_host
from agglom._tree.tree import Tree

_ALIASES = {"l1": "cityblock", "l2": "euclidean"}
# scikit-learn's single linkage has a loop of its own for these, which orders the children in another way.
_PRIM_METRICS = frozenset(
    [
        "euclidean",
        "l2",
        "minkowski",
        "manhattan",
        "cityblock",
        "l1",
        "chebyshev",
        "hamming",
        "canberra",
        "braycurtis",
        "matching",
        "jaccard",
        "dice",
        "rogerstanimoto",
        "russellrao",
        "sokalsneath",
        "haversine",
    ]
)


def _build(X: Any, linkage: Any, metric: Any, connectivity: Any, weights: Any) -> Built:
    options = {"connectivity": connectivity, "weights": weights}
    if isinstance(metric, str) and metric == "precomputed":
        return tree_of_distances(X, linkage, **options)
    if isinstance(metric, str) and metric == "haversine":
        return tree_of_distances(pairwise_distances(X, metric=metric), linkage, **options)
    if not is_sparse(X):
        warn_if_distances(X, ClusterWarning)
    # As in scikit-learn, a function takes all the rows at once, but two rows when there is a connectivity.
    if callable(metric) and connectivity is None:
        return tree_of_distances(metric(X), linkage, **options)
    return tree_of_cases(X, linkage, _ALIASES.get(metric, metric), **options)


def _can_predict(estimator: "AgglomerativeClustering") -> bool:
    try:
        name = find_rule(estimator.linkage).name
    except (TypeError, ValueError):
        return False
    if name not in PREDICTING_LINKAGES:
        raise AttributeError(
            f"predict needs one of the linkages {', '.join(PREDICTING_LINKAGES)}, not {name}"
        )
    return True


class AgglomerativeClustering(ClusterMixin, BaseEstimator):
    """scikit-learn's estimator, with its parameters, attributes and label numbers.

    Beyond it: `linkage` is any of `agglom.linkages()` or a rule, Ward takes precomputed distances, X may be
    sparse or on a GPU, `fit` takes `sample_weight`, and `predict` assigns new rows.

    Args:
        n_clusters: The number of clusters, or None with `distance_threshold`.
        metric: A name, `precomputed`, one of agglom's metric objects, or a function.
        memory: A folder or a `joblib.Memory` that keeps the tree between fits.
        connectivity: A square matrix that marks neighbours, or a function that makes it from X.
        compute_full_tree: With a connectivity, False ends `children_` and `distances_` at `n_clusters`.
        distance_threshold: Every merge inside a cluster is below this.
        compute_distances: For scikit-learn's signature; `distances_` is always set.

    Attributes:
        labels_: Each row's cluster, or -1 for a row of weight zero.
        children_, distances_: The nodes that each merge joins, and its height.
        tree_: The whole `agglom.Tree`.
        n_clusters_, n_leaves_, n_connected_components_: As in scikit-learn.

    >>> model = AgglomerativeClustering(2).fit([[0], [1], [10], [11]])
    >>> model.labels_, model.predict([[0.4], [12]])
    (array([1, 1, 0, 0]), array([1, 0]))
    """

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        metric: Any = "euclidean",
        memory: Any = None,
        connectivity: Any = None,
        compute_full_tree: bool | str = "auto",
        linkage: Any = "ward",
        distance_threshold: float | None = None,
        compute_distances: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.memory = memory
        self.connectivity = connectivity
        self.compute_full_tree = compute_full_tree
        self.linkage = linkage
        self.distance_threshold = distance_threshold
        self.compute_distances = compute_distances

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.sparse = self.metric in ("euclidean", "l2", "sqeuclidean", "cosine")
        return tags

    def _check_parameters(self) -> None:
        count, threshold, full = self.n_clusters, self.distance_threshold, self.compute_full_tree
        if (count is None) == (threshold is None):
            raise ValueError(
                "Exactly one of n_clusters and distance_threshold must be given, with None for the other"
            )
        for name, valid, wanted in (
            (
                "n_clusters",
                count is None or (isinstance(count, Integral) and int(count) >= 1),
                "a whole number from 1",
            ),
            (
                "distance_threshold",
                threshold is None or (isinstance(threshold, Real) and threshold >= 0),
                "at least 0",
            ),
            (
                "compute_full_tree",
                isinstance(full, bool | np.bool_) or full == "auto",
                "True, False or 'auto'",
            ),
            ("compute_distances", isinstance(self.compute_distances, bool | np.bool_), "True or False"),
            (
                "metric",
                isinstance(self.metric, str | Metric) or callable(self.metric),
                "a name or a function",
            ),
        ):
            if not valid:
                raise ValueError(f"{name} must be {wanted}, not {getattr(self, name)!r}")
        if threshold is not None and not full:
            raise ValueError("compute_full_tree must be True if there is a distance_threshold")
        rule = find_rule(self.linkage)
        if rule.squared and self.metric not in ("euclidean", "l2", "precomputed"):
            raise ValueError(
                f"{rule.name} linkage needs the metric euclidean or precomputed, not {self.metric!r}"
            )

    def _checked(self, X: Any, *, reset: bool) -> Any:
        """The rows as floats, on the device where they were."""
        precomputed = self.metric == "precomputed"
        if compat.is_array_api_obj(X) and not isinstance(X, np.ndarray):
            X = as_floats(X, "X")
            if not isinstance(X, np.ndarray):
                if X.ndim != 2:
                    raise ValueError(f"X must be 2-D, rows by features, not of shape {tuple(X.shape)}")
                return validate_data(self, X, reset=reset, skip_check_array=True)
        # Fitting checks precomputed distances itself, and takes inf as a distance.
        finite = not (precomputed and reset)
        formats = False if precomputed else ["csr"]
        dtypes = [np.float64, np.float32]
        return validate_data(
            self, X, reset=reset, accept_sparse=formats, dtype=dtypes, ensure_all_finite=finite
        )

    def _cluster_count(self, tree: Tree) -> int:
        if self.n_clusters is None:
            return 1 + int(np.count_nonzero(tree.peak_heights >= self.distance_threshold))
        if self.n_clusters > tree.n:
            raise ValueError(
                f"n_clusters={self.n_clusters} is more than the n_samples={tree.n} rows to cluster"
            )
        if self.n_clusters < tree.components:
            raise ValueError(
                f"n_clusters={self.n_clusters} is too few: the rows fall into {tree.components} separate "
                "components, which stay apart. Ask for at least that many clusters, or connect the components"
            )
        return self.n_clusters

    def _stops_early(self, n: int) -> bool:
        if self.connectivity is None or self.n_clusters is None:
            return False
        return (
            self.n_clusters >= max(100, 0.02 * n)
            if self.compute_full_tree == "auto"
            else not self.compute_full_tree
        )

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> "AgglomerativeClustering":
        """Cluster the rows of X, or a square matrix of distances if the metric is `precomputed`.

        Whole-number weights act like repeated rows, and zero leaves a row out. `y` is ignored.
        """
        self._check_parameters()
        X = self._checked(X, reset=True)
        if self.metric == "precomputed" and X.shape[0] != X.shape[1]:
            # scikit-learn's sentence, which callers match.
            raise ValueError(f"Distance matrix should be square, got matrix of shape {tuple(X.shape)}")
        connectivity = self.connectivity(X) if callable(self.connectivity) else self.connectivity
        build = _build if self.memory is None else check_memory(self.memory).cache(_build)
        tree, links = build(X, self.linkage, self.metric, connectivity, sample_weight)
        k, stops_early = self._cluster_count(tree), self._stops_early(tree.n)
        if connectivity is not None and tree.components > 1:
            # Users filter this warning by scikit-learn's words.
            warnings.warn(
                f"the number of connected components of the connectivity matrix is {tree.components} > 1. "
                "Completing it to avoid stopping the tree early, with unused merges at height inf",
                stacklevel=2,
            )
        in_prim_order = isinstance(self.metric, str) and self.metric in _PRIM_METRICS
        children = children_in_prim_order(tree, links) if links and in_prim_order else tree.children
        # scikit-learn's single linkage lists every merge even then.
        stages = tree.n - (k if stops_early and tree.method != "single" else 1)
        self.tree_, self.children_, self.distances_ = (
            tree,
            children[:stages].copy(),
            tree.heights[:stages].copy(),
        )
        self.n_clusters_, self.n_leaves_ = k, tree.n
        self.n_connected_components_ = tree.components
        self.labels_ = labels_of(tree, children, k, by_node=stops_early)
        keeps_rows = tree.method in PREDICTING_LINKAGES and self.metric != "precomputed"
        self._rows: Any = (X.copy() if is_sparse(X) else np.array(to_host(X))) if keeps_rows else None
        return self

    def _measure(self, fitted: Any) -> Callable[[Any], np.ndarray]:
        """The distances from new rows to these fitted ones."""
        metric, count = _ALIASES.get(self.metric, self.metric), fitted.shape[0]
        if callable(metric) and self.connectivity is None:
            return lambda new: np.asarray(metric(np.vstack([fitted, new])))[count:, :count]
        if metric == "haversine" or is_sparse(fitted):
            return lambda new: pairwise_distances(new, fitted, metric=metric)
        if (measure := own_metric(metric, fitted)) is None:
            return lambda new: cdist(new, fitted, metric)
        # New rows must not move the scales that were taken from the fitted ones.
        if measure is seuclidean():
            measure = seuclidean(np.diag(self._covariance()))
        elif measure is mahalanobis():
            measure = mahalanobis(np.linalg.inv(self._covariance()))
        return lambda new: distances(
            new.toarray() if is_sparse(new) else new, fitted, metric=measure, dtype=np.float64
        )

    def _covariance(self) -> np.ndarray:
        return np.atleast_2d(np.cov(self._rows[self.tree_.cases].T, aweights=self.tree_.weights))

    @available_if(_can_predict)
    def predict(self, X: Any) -> np.ndarray:
        """The label of the cluster nearest to each new row under the fitted linkage, neighbour or not.

        If the metric is `precomputed`, X holds the distances from the new rows to the fitted ones. A fitted
        row need not get its own label, since the cluster that it joined early may have grown away from it.
        """
        check_is_fitted(self)
        X = self._checked(X, reset=False)
        X, assignment = X if is_sparse(X) else to_host(X), Assignment(self.tree_, self.labels_)
        if self._rows is None:
            return assignment.by_distances(
                len(X), lambda part: X[part][:, assignment.rows].astype(np.float64)
            )
        if find_rule(self.linkage).squared and not (is_sparse(X) or is_sparse(self._rows)):
            return assignment.by_centres(self._rows, X)
        measure = self._measure(self._rows[assignment.rows])
        return assignment.by_distances(X.shape[0], lambda part: measure(X[part]))
