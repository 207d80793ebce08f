"""What a method and a metric decide about a small job, worked out once for all the calls that share them."""

import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from agglom._api.request import description_of, working_metric
from agglom._inputs.precomputed import cases_within
from agglom._metrics.catalogue import find_metric
from agglom._metrics.metric import Metric
from agglom._metrics.points import unscaled_limit
from agglom._plan import most_direct_cases
from agglom._routes import direct
from agglom._routes.batch import Recipe
from agglom._rules.rule import Rule
from agglom._runtime.arrays import read_only
from agglom._tree.tree import Tree, tree_from_fields

_KEPT_RECIPES = 256
_FLOAT = np.dtype(np.float64)

SmallCall = Callable[[Any], Tree | None]


def recipe_for_cases(rule: Rule, measure: Metric, ties: str, missing: str = "raise") -> Recipe:
    working = working_metric(rule, measure)
    settings = direct.Settings(
        unscaled_limit(working.power), ties == "last", working is not measure, working.summary is not None
    )
    description = {"method": rule.name, "route": "matrix", **description_of(measure, None, missing)}
    return Recipe(rule, working, settings, description)


def recipe_for_distances(rule: Rule, squared: bool, ties: str) -> Recipe:
    takes_root = rule.squared and not squared
    settings = direct.Settings(unscaled_limit(1 + takes_root), ties == "last", takes_root, False)
    return Recipe(rule, None, settings, {"method": rule.name, "route": "matrix", "squared": bool(squared)})


def _bound(kernel: Any, leading: tuple[Any, ...], *examples: Any) -> Callable[..., bool]:
    """The compiled kernel itself, since numba takes longer to choose among its versions than it takes to run.

    Nothing then checks that the later arguments have the types of the examples.
    """
    return functools.partial(kernel.compile(tuple(map(numba.typeof, (*leading, *examples)))), *leading)


def _grower(recipe: Recipe) -> Callable[[np.ndarray, int, int], Tree | None]:
    """Two kernels, so that no pair of a rule and a metric needs a compilation of its own."""
    (rule, metric, settings, description), example = recipe, np.empty(2)
    merge = _bound(direct.merge, (rule.formulas, settings), example, direct.empty_stages(2))
    if metric:
        fill = _bound(direct.measure, (metric.textbook_formulas, settings), read_only(np.eye(2)), example)
    else:
        fill = _bound(direct.read, (settings,), read_only(example), example, 2)

    def grow(values: np.ndarray, n: int, width: int) -> Tree | None:
        values, scratch = np.ascontiguousarray(values, _FLOAT), np.empty(direct.scratch_length(n, width))
        if (fill(values, scratch) if width else fill(values, scratch, n)) and merge(
            scratch, out := direct.empty_stages(n - 1)
        ):
            return tree_from_fields(description, *out)
        return None

    return grow


def _is_plain(array: Any) -> bool:
    if type(array) is not np.ndarray:
        return False
    dtype = array.dtype
    return (dtype is _FLOAT or (dtype.kind in "biuf" and dtype.itemsize <= 8)) and array.flags.aligned


@functools.lru_cache(_KEPT_RECIPES)
def small_call_on_cases(rule: Rule, metric: str | Metric, ties: str) -> SmallCall:
    """A function of a NumPy array that gives its tree, or None if it has to go the usual way."""
    recipe = recipe_for_cases(rule, find_metric(metric), ties)
    if not recipe.is_direct:
        return lambda data: None
    # Input that is too large must not wait for a kernel that it will not use.
    grower, prepares = functools.cache(lambda: _grower(recipe)), recipe.prepares
    most_cases = functools.lru_cache(_KEPT_RECIPES)(functools.partial(most_direct_cases, recipe.metric))

    def call(data: np.ndarray) -> Tree | None:
        if not _is_plain(data) or data.ndim != 2:
            return None
        n, width = data.shape
        # A square that starts with a zero may be a matrix of distances, which calls for a warning.
        if not (width and 0 < n <= most_cases(width)) or (n == width and not data[0, 0]):
            return None
        if not prepares:
            return grower()(data, n, width)
        cases = recipe.prepared(np.ascontiguousarray(data, _FLOAT))
        return None if cases is None else grower()(cases, *cases.shape)

    return call


@functools.lru_cache(_KEPT_RECIPES)
def small_call_on_distances(rule: Rule, squared: bool, ties: str) -> SmallCall:
    recipe, most_cases = recipe_for_distances(rule, squared, ties), most_direct_cases(None, 0)
    grower = functools.cache(lambda: _grower(recipe))

    def call(distances: np.ndarray) -> Tree | None:
        if not _is_plain(distances):
            return None
        if distances.ndim == 1:
            n = cases_within(len(distances))
            n *= n * (n - 1) == 2 * len(distances)
        else:
            n = len(distances) if distances.ndim == 2 and len(distances) == distances.shape[1] else 0
        if not 0 < n <= most_cases:
            return None
        return grower()(distances if distances.ndim == 1 else distances.ravel(order="K"), n, 0)

    return call
