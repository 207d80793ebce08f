"""Where each case stands: its clusters, its merges, and how late it joins."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from agglom._tree.arguments import cluster_counts, leaf_of, names_of, whole_number
from agglom._tree.table import Table
from agglom._tree.walks import leaf_order, next_stages, node_sizes, node_starts, nodes_holding

if TYPE_CHECKING:
    from agglom._tree.tree import Tree


def memberships(tree: Tree, k: int | Iterable[int] = range(2, 8), *, count_from: int = 0) -> Table:
    """Each input row's name, then its cluster in the columns `k2`, `k3` and so on.

    A case that was left out has -1, as in `cut`; or a blank, with `count_from=1` for SPSS's numbers.

    >>> import agglom
    >>> print(agglom.cluster([[0], [1], [5]], names=["a", "b", "c"]).memberships([2, 3]))
    case  k2  k3
    a      0   0
    b      0   1
    c      1   2
    """
    counts = cluster_counts(tree, k)
    labels = tree.cut(counts)
    if whole_number("count_from", count_from, 0, 1):
        labels = labels + 1 if tree.n == tree.rows else np.where(labels < 0, np.array(None), labels + 1)
    cases = np.arange(tree.rows) + count_from if tree.names is None else names_of(tree, np.arange(tree.rows))
    return Table({"case": cases} | {f"k{count}": labels[:, i] for i, count in enumerate(counts)})


def path(tree: Tree, case: Any, *, max_names: int = 3) -> Table:
    """Every stage that a case takes part in. `case` is a row position or a name.

    `joins` names up to `max_names` of the `joined_size` cases on the other side. `size` is the size of
    the union, and `k` the number of clusters after the stage.

    >>> import agglom
    >>> print(agglom.cluster([[0], [1], [5]], "single", names=["a", "b", "c"]).path("c"))
    stage  k  height  size  joined_size  joins
        2  1   4.000     3            2  a, b
    """
    max_names = whole_number("max_names", max_names)
    starts, sizes = node_starts(tree.children, tree.sizes), node_sizes(tree.sizes)
    holding = nodes_holding(leaf_of(tree, case), starts, sizes)
    merges = np.flatnonzero(holding[tree.n :])
    sides = tree.children[merges]
    others = sides[~holding[sides]]
    rows = tree.cases[leaf_order(starts)]

    def described(start: int, size: int) -> str:
        names = ", ".join(map(str, names_of(tree, rows[start : start + min(size, max_names)])))
        return names if size <= max_names else f"{names} and {size - max_names:,} more"

    return Table(
        {
            "stage": merges + 1,
            "k": tree.n - 1 - merges,
            "height": tree.heights[merges],
            "size": tree.sizes[merges],
            "joined_size": sizes[others],
            "joins": np.array(list(map(described, starts[others].tolist(), sizes[others].tolist())), object),
        }
    )


def last_joined(tree: Tree) -> Table:
    """The cases ranked by how late they first join anything, the most unusual first.

    `joined_size` is the size of the cluster that the case then joins.

    >>> import agglom
    >>> agglom.cluster([[0], [1], [5]], names=["a", "b", "c"]).last_joined()["case"]
    array(['c', 'a', 'b'], dtype=object)
    """
    nodes = tree.children[::-1].ravel()
    places = np.flatnonzero(nodes < tree.n)
    rows, merges = tree.cases[nodes[places]], tree.n - 2 - places // 2
    return Table(
        {
            "case": names_of(tree, rows),
            "row": rows,
            "stage": merges + 1,
            "height": tree.heights[merges],
            "joined_size": tree.sizes[merges] - 1,
        }
    )


def agglomerative_coefficient(tree: Tree) -> float:
    """The mean over the cases of 1 - (height of its first merge) / (greatest height).

    Near 1, cases find company long before the last merge. On a top-down tree this is the divisive
    coefficient. A case that joins only at inf counts 0. NaN if no finite height is above 0.

    >>> import agglom
    >>> agglom.cluster([[0], [1], [5]], "single").agglomerative_coefficient()
    0.5
    """
    greatest = tree.heights[np.isfinite(tree.heights)].max(initial=0)
    if greatest == 0:
        return float("nan")
    first_heights = tree.heights[next_stages(tree.children)[: tree.n] - 1]
    return float(np.mean(1 - np.minimum(first_heights, greatest) / greatest))
