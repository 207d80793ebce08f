"""The agglomeration table."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from agglom._tree.arguments import names_of
from agglom._tree.table import Table
from agglom._tree.walks import first_leaves, next_stages

if TYPE_CHECKING:
    from agglom._tree.tree import Tree


def coefficients(tree: Tree) -> np.ndarray:
    if tree.method == "ward":
        with np.errstate(over="ignore"):
            return np.cumsum((tree.heights if tree.squared else tree.heights**2) / 2)
    if tree.similarity_maximum is not None:
        return tree.similarity_maximum - tree.heights
    return tree.heights


def inversions(tree: Tree) -> np.ndarray:
    """Which merges are lower than one of their sides, by more than rounding."""
    sides = np.concatenate([np.full(tree.n, -np.inf), tree.heights])[tree.children].max(axis=1)
    return (tree.heights < sides) & ~np.isclose(tree.heights, sides, rtol=1e-12, atol=0)


def table(tree: Tree, *, labels: bool = False, marks: bool = False) -> Table:
    """The agglomeration table, laid out as in SPSS: cases and stages count from 1.

    A cluster is known by its lowest case. `first_1` and `first_2` are the stages that formed the two
    sides (0 for a lone case), and `next_stage` is the next to use their union. `coefficient` is the
    height; for Ward the total within-cluster sum of squares, and for a similarity the similarity.

    `labels` adds the names of those two cases. `marks` adds the column `inversion`, and the column
    `tie` if the tree recorded which stages had an equally close rival.

    >>> import agglom
    >>> agglom.cluster([[0], [2], [8], [12]]).table()["coefficient"].round(6)
    array([ 2., 10., 91.])
    """
    lowest = first_leaves(tree.children)
    swapped = lowest[tree.children[:, 0]] > lowest[tree.children[:, 1]]
    sides = np.where(swapped, tree.children.T[::-1], tree.children.T)
    rows, formed_at = tree.cases[lowest[sides]], np.maximum(sides - tree.n + 1, 0)
    columns = {
        "stage": np.arange(1, tree.n),
        "cluster_1": rows[0] + 1,
        "cluster_2": rows[1] + 1,
        "coefficient": coefficients(tree),
        "first_1": formed_at[0],
        "first_2": formed_at[1],
        "next_stage": next_stages(tree.children)[tree.n :],
        "height": tree.heights,
        "size": tree.sizes,
    }
    if labels:
        if tree.names is None:
            raise ValueError("labels=True needs names: pass names= or a data frame when clustering")
        columns |= {"label_1": names_of(tree, rows[0]), "label_2": names_of(tree, rows[1])}
    if marks:
        columns["inversion"] = inversions(tree)
        if tree.tied is not None:
            columns["tie"] = tree.tied
    return Table(columns)
