"""The result of clustering. Its methods live in the files beside this one."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from agglom._tree import (
    cophenetic,
    cuts,
    linkage_matrix,
    newick,
    order,
    pictures,
    profile,
    schedule,
    scores,
    standing,
    storage,
    suggestion,
    walks,
)


@dataclass(frozen=True, eq=False, repr=False)
class Tree:
    """An immutable hierarchy over `n` cases.

    Leaves are the nodes 0 to n - 1, and the merge in row i forms node n + i. The constructor trusts its
    arguments and takes over their arrays; `from_scipy` checks merges that come from elsewhere.
    """

    children: np.ndarray  # (n - 1, 2) int64: the nodes that each stage joins, the smaller node first
    heights: np.ndarray  # (n - 1,) float64, in the metric's units
    sizes: np.ndarray  # (n - 1,) int64: the leaves under each merge
    cases: np.ndarray  # (n,) int64, rising: the input row of each leaf
    rows: int  # input rows, those left out included
    names: tuple[Any, ...] | None = None  # one for each input row
    weights: np.ndarray | None = None  # (n,) float64: the weight of each leaf
    method: str | None = None
    metric: str | None = None  # None for precomputed distances
    route: str | None = None
    standardize: str | None = None
    missing: str = "raise"
    squared: bool = False  # whether heights are on the squared scale already
    similarity_maximum: float | None = None  # for a similarity: height = this - similarity
    tied: np.ndarray | None = None  # (n - 1,) bool: a side had an equally close rival; None if not recorded

    def __post_init__(self) -> None:
        for array in (self.children, self.heights, self.sizes, self.cases, self.weights, self.tied):
            if array is not None:
                array.setflags(False)  # type: ignore[call-arg]  # slower as the keyword `write`

    def __reduce__(self) -> tuple[type["Tree"], tuple[Any, ...]]:
        # Through the constructor, since unpickled arrays are writable.
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    def __repr__(self) -> str:
        left_out = f", {self.rows - self.n} left out" if self.rows > self.n else ""
        settings = "".join(f", {setting}" for setting in (self.method, self.metric) if setting)
        return f"<Tree of {self.n} case{'s' * (self.n > 1)}{left_out}{settings}>"

    @property
    def n(self) -> int:
        """The number of cases in the tree."""
        return len(self.cases)

    @cached_property
    def components(self) -> int:
        """The number of groups that are joined only at height inf: the fewest clusters of any cut."""
        unjoined = self.heights == np.inf
        return self.n - int(unjoined.argmax()) if unjoined.any() else 1

    @cached_property
    def peak_heights(self) -> np.ndarray:
        """For each merge, the greatest height inside it: its own, unless there is an inversion."""
        peaks = walks.peak_heights(self.children, self.heights)
        peaks.setflags(write=False)
        return peaks

    @classmethod
    def from_scipy(
        cls,
        Z: ArrayLike,
        *,
        names: Iterable[Any] | None = None,
        method: str | None = None,
        metric: str | None = None,
    ) -> "Tree":
        """Check and copy a SciPy linkage matrix. Inversions and infinite heights are allowed.

        Z does not say how it was made: give `method` for Ward's coefficients, and `metric` for scores.

        >>> Tree.from_scipy([[0, 2, 1.0, 2], [1, 3, 4.0, 3]]).cut(k=2)
        array([0, 1, 0])
        """
        settings = linkage_matrix.settings_from_names(method, metric)
        return cls(**linkage_matrix.fields_from_scipy(Z, names), **settings)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Tree":
        """Read a file that `save` wrote. Nothing in it is run; a damaged or newer file raises ValueError."""
        return cls(**storage.fields_from_file(path))

    table = schedule.table
    cut = cuts.cut
    leaves = order.leaves
    members = order.members

    memberships = standing.memberships
    path = standing.path
    last_joined = standing.last_joined
    profile = profile.profile

    scores = scores.scores
    suggest_k = suggestion.suggest_k
    agglomerative_coefficient = divisive_coefficient = standing.agglomerative_coefficient
    cophenetic_correlation = cophenetic.cophenetic_correlation
    cophenetic = cophenetic.cophenetic

    plot = pictures.plot
    plot_heatmap = pictures.plot_heatmap
    plot_elbow = pictures.plot_elbow
    to_text = pictures.to_text

    to_scipy = linkage_matrix.to_scipy
    to_newick = newick.to_newick
    save = storage.save


@lru_cache(maxsize=512)
def _every_row(n: int) -> np.ndarray:
    rows = np.arange(n)
    rows.setflags(write=False)
    return rows


def tree_from_fields(description: dict[str, Any], children: Any, heights: Any, sizes: Any, tied: Any) -> Tree:
    """A small tree of all its input's rows. The constructor would take as long as clustering it did."""
    children.setflags(False)
    heights.setflags(False)
    sizes.setflags(False)
    tied.setflags(False)
    tree, n = object.__new__(Tree), len(heights) + 1
    own = tree.__dict__
    own.update(description)
    own["children"], own["heights"], own["sizes"] = children, heights, sizes
    own["cases"], own["rows"], own["tied"] = _every_row(n), n, tied if n > 1 else None
    return tree
