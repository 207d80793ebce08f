"""The order of the leaves."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from agglom._tree.arguments import one_of, whole_number
from agglom._tree.walks import first_leaves, leaf_order, node_starts, totals_below

if TYPE_CHECKING:
    from agglom._tree.tree import Tree


def _swapped(children: np.ndarray, which: np.ndarray) -> np.ndarray:
    swapped = np.where(which[:, None], children[:, ::-1], children)
    swapped.setflags(write=False)  # like a tree's own, so that no kernel is compiled twice
    return swapped


def _spss_children(tree: Tree) -> np.ndarray:
    """The side that holds the first stage goes first; else a cluster before a case; else the older side."""
    older, newer = tree.children.T
    holds_first_stage = totals_below(tree.children, 0, np.arange(tree.n - 1) == 0) > 0
    swapped = holds_first_stage[newer] | ((older < tree.n) & (newer >= tree.n))
    return _swapped(tree.children, swapped)


def _children_giving(tree: Tree, rows: np.ndarray) -> np.ndarray:
    if rows.shape != (tree.n,) or not np.array_equal(np.sort(rows), tree.cases):
        raise ValueError("order must be 'scipy', 'spss', or each of the tree's input rows once")
    places = np.argsort(rows)[first_leaves(tree.children)][tree.children]
    children = _swapped(tree.children, places[:, 0] > places[:, 1])
    if not np.array_equal(tree.cases[leaf_order(node_starts(children, tree.sizes))], rows):
        raise ValueError("this order cannot be drawn, since it parts the cases of a cluster")
    return children


def ordered_children(tree: Tree, order: str | ArrayLike) -> np.ndarray:
    """The tree's children, with the side that is drawn first in the first column."""
    if not isinstance(order, str):
        return _children_giving(tree, np.asarray(order))
    one_of("order", order, ("scipy", "spss"))
    return _spss_children(tree) if order == "spss" else tree.children


def leaves(tree: Tree, order: str = "scipy") -> np.ndarray:
    """The input rows in the order of a dendrogram: SciPy's, or with `order="spss"` SPSS's.

    >>> import agglom
    >>> agglom.cluster([[0], [9], [1]]).leaves()
    array([1, 0, 2])
    """
    return tree.cases[leaf_order(node_starts(ordered_children(tree, order), tree.sizes))]


def members(tree: Tree, stage: int) -> np.ndarray:
    """The input rows, rising, of the cluster that a stage forms. Stages count from 1.

    >>> import agglom
    >>> agglom.cluster([[0], [9], [1]]).members(1)
    array([0, 2])
    """
    if tree.n == 1:
        raise ValueError("a tree of one case has no stages")
    merge = whole_number("stage", stage, 1, tree.n - 1) - 1
    starts = node_starts(tree.children, tree.sizes)
    offsets = starts[: tree.n] - starts[tree.n + merge]
    return tree.cases[(offsets >= 0) & (offsets < tree.sizes[merge])]
