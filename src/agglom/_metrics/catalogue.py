"""The named metrics."""

import functools
import math
from collections.abc import Callable
from typing import Any

from agglom._metrics.metric import Metric, UnusableCase
from agglom._runtime.arrays import Array, namespace
from agglom._runtime.formulas import maximum, sqrt, where

MetricLike = str | Metric | Callable[[Any, Any], float]


def _squared_difference(x: Any, y: Any) -> Any:
    return (x - y) ** 2


def _absolute_difference(x: Any, y: Any) -> Any:
    return abs(x - y)


def _ratio(numerator: Any, denominator: Any) -> Any:
    """A quotient in which 0 / 0 is 0, so that equal cases are at distance 0."""
    return where(numerator == 0, 0.0, numerator / denominator)


def _refuse_first(unusable: Array, reason: str) -> None:
    xp = namespace(unusable)
    if xp.any(unusable):
        raise UnusableCase(int(xp.nonzero(unusable)[0][0]), reason)


def _unit_length(cases: Array) -> Array:
    xp = namespace(cases)
    largest = xp.maximum(xp.max(cases, axis=1), -xp.min(cases, axis=1))
    _refuse_first(largest == 0, "is all zeros, so it has no direction")
    # Dividing by the largest value first keeps the squares in range.
    cases = cases / largest[:, None]
    cases /= xp.sqrt(xp.sum(cases * cases, axis=1, keepdims=True))
    return cases


def _centred_unit_length(cases: Array) -> Array:
    xp = namespace(cases)
    # Taking away one of the case's own values first is exact on offset data.
    cases = cases - cases[:, :1]
    _refuse_first(xp.all(cases == 0, axis=1), "is constant, so it has no correlation")
    return _unit_length(cases - xp.mean(cases, axis=1, keepdims=True))


def _presence(cases: Array) -> Array:
    return namespace(cases).astype(cases != 0, cases.dtype)


def _half_squared_chord(name: str, prepare: Callable[[Array], Array]) -> Metric:
    """1 - cos, without the cancellation of subtracting a dot product from 1."""
    return Metric(
        name, _squared_difference, lambda total: total * 0.5, prepare=prepare, squared_euclidean=0.5
    )


SQEUCLIDEAN = Metric("sqeuclidean", _squared_difference, power=2, degree=2, squared_euclidean=1)
EUCLIDEAN = Metric("euclidean", _squared_difference, sqrt, power=2, square=SQEUCLIDEAN)
CITYBLOCK = Metric("cityblock", _absolute_difference, power=1)
CHEBYSHEV = Metric("chebyshev", _absolute_difference, fold=maximum, power=1)

_RECORDS = [
    EUCLIDEAN,
    SQEUCLIDEAN,
    CITYBLOCK,
    CHEBYSHEV,
    _half_squared_chord("cosine", _unit_length),
    _half_squared_chord("correlation", _centred_unit_length),
    Metric("canberra", lambda x, y: _ratio(abs(x - y), abs(x) + abs(y)), power=1, degree=0),
    Metric("braycurtis", lambda x, y: (abs(x - y), abs(x + y)), _ratio, power=1, degree=0),
    Metric("hamming", lambda x, y: x != y, lambda unequal, pair: unequal / pair.variables),
    Metric("jaccard", lambda x, y: (abs(x - y), max(x, y)), _ratio, prepare=_presence),
]
_BY_NAME = {metric.name: metric for metric in _RECORDS}
_BY_NAME |= {"minkowski": EUCLIDEAN, "manhattan": CITYBLOCK}


@functools.lru_cache(maxsize=64)
def minkowski(p: float = 2) -> Metric:
    """The metric `(sum |x - y| ** p) ** (1 / p)`, for any positive `p`.

    >>> import agglom
    >>> agglom.distances([[0, 0, 0], [3, 4, 5]], metric=agglom.minkowski(p=3), condensed=True).round(9)
    array([6.])
    """
    if not p > 0:
        raise ValueError(f"minkowski needs p above 0, not {p!r}")
    return {1: CITYBLOCK, 2: EUCLIDEAN, math.inf: CHEBYSHEV}.get(p) or Metric(
        f"minkowski(p={p:g})",
        lambda x, y: abs(x - y) ** p,
        lambda total: total ** (1 / p),
        power=max(p, 1),
        needs_float64=True,
    )


def find_metric(metric: MetricLike) -> Metric:
    if isinstance(metric, Metric):
        return metric
    if callable(metric):
        name = getattr(metric, "__name__", type(metric).__name__)
        return Metric(name, function=metric, needs_float64=True, undefined="is NaN")
    if not isinstance(metric, str):
        raise TypeError(f"metric must be a name, a metric object or a function of two cases, not {metric!r}")
    if metric.lower() == "precomputed":
        raise ValueError("for precomputed distances, call cluster_distances")
    if metric.lower() not in _BY_NAME:
        raise ValueError(f"unknown metric {metric!r}; choose from {', '.join(_BY_NAME)}")
    return _BY_NAME[metric.lower()]
