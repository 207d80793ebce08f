"""What sets each cluster apart."""

from __future__ import annotations

from collections import Counter
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from agglom._inputs.numbers import as_floats, is_frame, is_missing
from agglom._inputs.standardize import standardized
from agglom._runtime.arrays import to_host
from agglom._tree.arguments import check_rows, in_input_order, names_of
from agglom._tree.cuts import kept_merges, labels_keeping
from agglom._tree.measured import is_from_distances, tree_metric
from agglom._tree.table import Table
from agglom._tree.units import unit_scaled

if TYPE_CHECKING:
    from agglom._tree.tree import Tree


def _distinct(names: list[str]) -> list[str]:
    seen: Counter[str] = Counter()
    distinct = []
    for name in names:
        seen[name] += 1
        distinct.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return distinct


def _is_category(column: Any) -> bool:
    if column.dtype.kind in "biuf":
        return False
    # One stray word in a column of numbers is an error, not a category.
    return column.dtype.name == "category" or all(
        isinstance(cell, str) or is_missing(cell) for cell in column
    )


def _numbers_and_categories(data: Any) -> tuple[Any, dict[int, np.ndarray]]:
    """The numeric columns of a table, and the others by position, with None for a missing value."""
    if hasattr(data, "iloc") and is_frame(data):
        cells = data.iloc
    elif is_frame(data) or isinstance(data, list | tuple | np.ndarray):
        data = data.to_numpy() if is_frame(data) else data
        cells = data if isinstance(data, np.ndarray) else np.asarray(data, object)
        if cells.ndim != 2:
            return data, {}
    else:
        return data, {}
    width = cells[:1].shape[1]
    categories = {
        position: np.array([None if is_missing(cell) else cell for cell in column], object)
        for position in range(width)
        if _is_category(column := cells[:, position])
    }
    return (
        cells[:, [position not in categories for position in range(width)]] if categories else data
    ), categories


class Variables:
    """Any variables measured on a tree's cases: numbers, and columns of categories."""

    def __init__(self, tree: Tree, data: Any) -> None:
        self._tree, data = tree, in_input_order(tree, data)
        numbers, categories = _numbers_and_categories(data)
        values = to_host(as_floats(numbers, "data"))
        if values.ndim != 2:
            raise ValueError(f"data must be 2-D, cases by variables, not of shape {values.shape}")
        check_rows(tree, len(values))
        numbered = [f"x{position}" for position in range(values.shape[1] + len(categories))]
        names = _distinct(list(map(str, data.columns))) if is_frame(data) else numbered
        self.names = [name for position, name in enumerate(names) if position not in categories]
        self.categories = {names[position]: cells[tree.cases] for position, cells in categories.items()}
        self.values = values[tree.cases].astype(np.float64, copy=False)
        if np.isinf(self.values).any():
            leaf, column = np.argwhere(np.isinf(self.values))[0]
            raise ValueError(f"the value at row {tree.cases[leaf]}, column {self.names[column]} is infinite")
        self.weights = np.ones(tree.n) if tree.weights is None else tree.weights
        # Weights that sum to 1 or less are shares rather than counts, and leave no degree of freedom.
        counts = self.weights if self.weights.sum() > 1.5 else self.weights / self.weights.mean()
        self.z_scores = standardized(self.values, "z", counts)

    @cached_property
    def _coordinates(self) -> np.ndarray:
        """The cases as the tree saw them, where that is a space with means; else their z-scores."""
        tree, metric = self._tree, tree_metric(self._tree)
        if is_from_distances(tree) or self.categories or metric is None or metric.mixed or metric.whiten:
            return self.z_scores
        values = (
            self.values
            if tree.standardize is None
            else standardized(self.values, tree.standardize, tree.weights)
        )
        if metric.prepare and metric.squared_euclidean and np.ptp(values, axis=1).min() > 0:
            values = metric.prepare(values)
        return unit_scaled(values)

    def mean(self, values: np.ndarray, leaves: np.ndarray) -> np.ndarray:
        """The weighted mean of some leaves, over the values that are not missing."""
        chosen, weights = values[leaves], self.weights[leaves]
        missing = np.isnan(chosen)
        if not missing.any():
            return weights @ chosen / weights.sum()
        with np.errstate(invalid="ignore"):
            return weights @ np.where(missing, 0, chosen) / (weights @ ~missing)

    def _commonest(self, values: np.ndarray, leaves: np.ndarray) -> Any:
        totals: Counter[Any] = Counter()
        for value, weight in zip(values[leaves], self.weights[leaves].tolist(), strict=True):
            totals[value] += 0 if value is None else weight
        return totals.most_common(1)[0][0]

    def _typical(self, leaves: np.ndarray, commonest: dict[str, Any]) -> int:
        squares = (self._coordinates[leaves] - self.mean(self._coordinates, leaves)) ** 2
        # A missing value counts as the worst there is, so that a case with few values is not chosen for that.
        squares = np.where(np.isnan(squares), np.fmax.reduce(squares, axis=0, initial=0), squares)
        mismatches = sum(self.categories[name][leaves] != value for name, value in commonest.items())
        offsets = squares.sum(axis=1) + mismatches
        # Both cases of a pair are equally near their mean: take the first, whatever the rounding.
        return int(leaves[np.argmax(offsets <= offsets.min() * (1 + 1e-9))])

    def profile(self, labels: np.ndarray) -> Table:
        tree, labels = self._tree, labels[self._tree.cases]
        sizes = np.bincount(labels)
        clusters = np.split(np.argsort(labels, kind="stable"), np.cumsum(sizes)[:-1])
        modes = [
            {name: self._commonest(v, leaves) for name, v in self.categories.items()} for leaves in clusters
        ]
        typical = tree.cases[list(map(self._typical, clusters, modes))]
        columns = {"cluster": np.arange(len(sizes)), "size": sizes}
        if tree.weights is not None:
            columns["weight"] = np.bincount(labels, tree.weights)
        columns["typical"] = names_of(tree, typical)
        for prefix, values in (("mean", self.values), ("z", self.z_scores)):
            means = np.array([self.mean(values, leaves) for leaves in clusters])
            columns |= {f"{prefix}_{name}": column for name, column in zip(self.names, means.T, strict=True)}
        columns |= {
            f"mode_{name}": np.array([mode[name] for mode in modes], object) for name in self.categories
        }
        return Table(columns)


def profile(tree: Tree, data: Any, k: int | None = None, *, height: float | None = None) -> Table:
    """A row for each cluster of a cut: its `size`, its most `typical` case, and its variables.

    Each variable has its mean in original units (`mean_...`) and in z-scores (`z_...`); a column of
    categories has its commonest value (`mode_...`). `data` has a row for each input row, and may hold
    variables that the tree never saw. The typical case is the one nearest to the cluster's mean.

    >>> import agglom
    >>> data = [[0], [1], [2], [9]]
    >>> print(agglom.cluster(data, names=["a", "b", "c", "d"]).profile(data, k=2))
    cluster  size  typical  mean_x0    z_x0
          0     3  b          1.000  -0.490
          1     1  d          9.000   1.470
    """
    return Variables(tree, data).profile(labels_keeping(tree, kept_merges(tree, k, height)))
