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
from agglom._plan.parts import most_direct_cases
from agglom._plan.plan import textbook_cases
from agglom._routes import direct
from agglom._routes import direct_scipy_order as in_order
from agglom._routes.batch import Recipe
from agglom._rules.rule import Rule
from agglom._runtime.arrays import read_only
from agglom._tree.tree import Tree, tree_from_fields

_KEPT_RECIPES = 256
_FLOAT = np.dtype(np.float64)
_VECTOR = np.empty(2)

# Takes what the user gave, and answers None if that has to go the usual way.
SmallCall = Callable[[Any], Any]
# Takes C-contiguous float64 values, the number of cases, and their width or 0 for distances.
Grower = Callable[[np.ndarray, int, int], Any]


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


def _filler(recipe: Recipe) -> Callable[..., bool]:
    """Measuring and merging are two kernels, so that a new pair of a rule and a metric needs no third."""
    if recipe.metric:
        leading = (recipe.metric.textbook_formulas, recipe.settings)
        return _bound(direct.measure, leading, read_only(np.eye(2)), _VECTOR)
    return _bound(direct.read, (recipe.settings,), read_only(_VECTOR), _VECTOR, 2)


def _tree_grower(recipe: Recipe) -> Grower:
    fill, description = _filler(recipe), recipe.description
    merge = _bound(direct.merge, (recipe.rule.formulas, recipe.settings), _VECTOR, direct.empty_stages(2))

    def grow(values: np.ndarray, n: int, width: int) -> Tree | None:
        scratch, out = np.empty(direct.scratch_length(n, width)), direct.empty_stages(n - 1)
        ready = fill(values, scratch) if width else fill(values, scratch, n)
        return tree_from_fields(description, *out) if ready and merge(scratch, out) else None

    return grow


def _matrix_grower(recipe: Recipe) -> Grower:
    rule, fill = recipe.rule, _filler(recipe)
    loop = (
        in_order.by_prim
        if rule.without_matrix == "spanning"
        else in_order.by_chain
        if rule.reducible
        else in_order.by_heap
    )
    merge = _bound(loop, (rule.formulas,), _VECTOR, np.eye(4))

    def grow(values: np.ndarray, n: int, width: int) -> np.ndarray | None:
        scratch, out = (
            np.empty(direct.scratch_length(n, width + in_order.spare_width(n))),
            np.empty((n - 1, 4)),
        )
        ready = n > 2 and (fill(values, scratch) if width else fill(values, scratch, n))
        return out if ready and merge(scratch, out) else None

    return grow


def _is_plain(array: Any) -> bool:
    if type(array) is not np.ndarray:
        return False
    dtype = array.dtype
    return (dtype is _FLOAT or (dtype.kind in "biuf" and dtype.itemsize <= 8)) and array.flags.aligned


def _call_on_cases(recipe: Recipe, make_grower: Callable[[Recipe], Grower]) -> SmallCall:
    if not recipe.is_direct:
        return lambda data: None
    # Input that is too large must not wait for a kernel that it will not use.
    grower, prepares = functools.cache(lambda: make_grower(recipe)), recipe.prepares
    most_cases = functools.lru_cache(_KEPT_RECIPES)(functools.partial(most_direct_cases, recipe.metric))

    def call(data: Any) -> Any:
        if not _is_plain(data) or data.ndim != 2:
            return None
        n, width = data.shape
        # A square that starts with a zero may be a matrix of distances, which calls for a warning.
        if not (width and 0 < n <= most_cases(width) and n <= textbook_cases("auto")) or (
            n == width and not data[0, 0]
        ):
            return None
        cases = np.ascontiguousarray(data, _FLOAT)
        if not prepares:
            return grower()(cases, n, width)
        prepared = recipe.prepared(cases)
        return None if prepared is None else grower()(np.ascontiguousarray(prepared), *prepared.shape)

    return call


def _call_on_distances(recipe: Recipe, make_grower: Callable[[Recipe], Grower]) -> SmallCall:
    grower, most_cases = functools.cache(lambda: make_grower(recipe)), most_direct_cases(None, 0)

    def call(distances: Any) -> Any:
        if not _is_plain(distances):
            return None
        if distances.ndim == 1:
            n = cases_within(len(distances))
            fits = n * (n - 1) == 2 * len(distances)
        else:
            fits = distances.ndim == 2 and (n := len(distances)) == distances.shape[1]
        if not (fits and 0 < n <= most_cases and n <= textbook_cases("auto")):
            return None
        return grower()(np.ascontiguousarray(distances.ravel("K"), _FLOAT), n, 0)

    return call


@functools.lru_cache(_KEPT_RECIPES)
def small_call_on_cases(rule: Rule, metric: str | Metric, ties: str) -> SmallCall:
    return _call_on_cases(recipe_for_cases(rule, find_metric(metric), ties), _tree_grower)


@functools.lru_cache(_KEPT_RECIPES)
def small_call_on_distances(rule: Rule, squared: bool, ties: str) -> SmallCall:
    return _call_on_distances(recipe_for_distances(rule, squared, ties), _tree_grower)


@functools.lru_cache(_KEPT_RECIPES)
def small_call_as_scipy(rule: Rule, metric: Metric | None) -> SmallCall:
    """Gives Z. The rule has SciPy's arithmetic, which squares the distances itself if it needs to."""
    settings = direct.Settings(
        unscaled_limit(max(2, metric.power if metric else 0)), False, False, bool(metric and metric.summary)
    )
    return (_call_on_cases if metric else _call_on_distances)(
        Recipe(rule, metric, settings, {}), _matrix_grower
    )
