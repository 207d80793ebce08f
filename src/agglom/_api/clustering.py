"""Building a tree."""

from typing import Any, Unpack

from agglom._api.request import request_for_cases, request_for_distances
from agglom._api.small import small_call_on_cases, small_call_on_distances
from agglom._inputs.options import TIE_RULES, Common
from agglom._metrics.catalogue import MetricLike
from agglom._metrics.metric import Metric
from agglom._plan.plan import Plan
from agglom._rules.registry import find_rule
from agglom._rules.rule import Rule
from agglom._tree.tree import Tree

_COMPILED, _SIMPLE = (str, Metric), (str, bool, type(None))
_PLAIN_OPTIONS = {
    *(("ties", ties) for ties in TIE_RULES),
    ("route", "auto"),
    ("route", "matrix"),
    ("progress", False),
    *((name, None) for name in Common.__optional_keys__ - {"ties", "route", "progress"}),
}


def _ties_of_plain_call(common: Common) -> str | None:
    """The tie rule, unless another option needs more than the direct kernels offer, or is faulty."""
    for name, value in common.items():
        if name == "threads" and type(value) is int and value > 0:
            continue
        if type(value) not in _SIMPLE or (name, value) not in _PLAIN_OPTIONS:
            return None
    return common.get("ties", "last")


def cluster(
    data: Any,
    method: str | Rule = "ward",
    metric: MetricLike = "euclidean",
    *,
    standardize: str | None = None,
    missing: str = "raise",
    **common: Unpack[Common],
) -> Tree:
    """Cluster the rows of `data`: an array of any backend, nested lists, a data frame or sparse rows.

    Args:
        method: A name from `linkages()`, in any letter case, or a rule such as `flexible(beta=-0.25)`.
        metric: A name, a metric such as `minkowski(p=3)`, or a function of two rows.
        standardize: `z`, `rescale`, `range`, `max`, `mean` or `sd`; add `_by_case` to standardise rows.
        missing: `raise`, `drop` or `pairwise`.
        names: One name for each row. A data frame's index is the default.
        weights: One weight for each row. Whole numbers act like repeated rows, and zero leaves a row out.
        ties: `last` is SPSS's rule and `first` is R's.
        connectivity: A square matrix, dense or sparse. Two clusters join only if it links two of their rows.
        cannot_link: Pairs of rows, by position or name, that never share a cluster.
        apart: An id for each row. Rows with equal ids never share a cluster.
        dtype: float32 or float64, for a stored matrix.
        device: Where to move the data, such as `cuda`.
        route: `auto`, `matrix`, `centres` or `device`.
        memory: A cap on working memory, in bytes.
        threads: A cap on threads.
        executor: A `dask.distributed.Client`, whose workers share the searches of the centres route.
        progress: True for a line on standard error, or a function `(stage, done, total)`.

    >>> cluster([[0], [2], [8], [12]], "ward").heights.round(4)
    array([ 2.    ,  4.    , 12.7279])
    """
    if standardize is None and missing == "raise" and isinstance(metric, _COMPILED):
        ties = _ties_of_plain_call(common) if common else "last"
        if ties and (tree := small_call_on_cases(find_rule(method), metric, ties)(data)):
            return tree
    return request_for_cases(data, method, metric, standardize, missing, common).tree()


def cluster_distances(
    distances: Any, method: str | Rule = "average", *, squared: bool = False, **common: Unpack[Common]
) -> Tree:
    """Cluster from a square or condensed matrix of distances, with the options of `cluster`.

    Ward, centroid and median square the distances, merge, and take roots, as SciPy does. With
    `squared=True` they run on the values as given.

    >>> cluster_distances([1.0, 5.0, 4.0], "complete").heights
    array([1., 5.])
    """
    ties = _ties_of_plain_call(common) if common else "last"
    if ties and (tree := small_call_on_distances(find_rule(method), bool(squared), ties)(distances)):
        return tree
    return request_for_distances(distances, method, squared, common).tree()


def plan(
    data: Any,
    method: str | Rule = "ward",
    metric: MetricLike = "euclidean",
    *,
    standardize: str | None = None,
    missing: str = "raise",
    **common: Unpack[Common],
) -> Plan:
    """Tell how `cluster` would run with these arguments, and in how much memory, without running it.

    >>> plan([[0], [2], [8], [12]]).route
    'matrix'
    """
    return request_for_cases(data, method, metric, standardize, missing, common).plan()
