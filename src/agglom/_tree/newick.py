"""Export in the Newick format."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import numpy as np

from agglom._runtime.text import printable
from agglom._tree.arguments import names_of
from agglom._tree.walks import next_stages, node_sizes, node_starts

if TYPE_CHECKING:
    from agglom._tree.tree import Tree

# An underscore is not among them: unquoted, it stands for a space.
_NEEDS_NO_QUOTES = re.compile(r"[A-Za-z0-9.\-]+")


def _quoted(name: object) -> str:
    text = printable(name)
    return text if _NEEDS_NO_QUOTES.fullmatch(text) else "'" + text.replace("'", "''") + "'"


def to_newick(tree: Tree) -> str:
    """The tree in the Newick format. A branch is as long as the difference in height between its ends.

    >>> import agglom
    >>> agglom.cluster([[0], [1], [5]], "single", names=["a", "b", "St. Paul"]).to_newick()
    "('St. Paul':4.0,(a:1.0,b:1.0):3.0);"
    """
    n, starts = tree.n, node_starts(tree.children, tree.sizes)
    heights = np.concatenate([np.zeros(n), tree.heights])
    below, above = heights[:-1], tree.heights[next_stages(tree.children)[:-1] - 1]
    lengths = np.subtract(above, below, out=np.zeros(2 * n - 2), where=above != below)
    endings = [*(f":{length!r}" for length in lengths.tolist()), ";"]

    # A merge opens its bracket before its first leaf, and closes it after its last.
    opened = np.bincount(starts[n:], minlength=n)[starts[:n]].tolist()
    leaves = zip(starts[:n].tolist(), opened, names_of(tree, tree.cases), strict=True)
    words = ["," * (start > 0) + "(" * count + _quoted(name) for start, count, name in leaves] + [")"] * (
        n - 1
    )
    written = np.argsort(starts + node_sizes(tree.sizes), kind="stable")
    return "".join(words[node] + endings[node] for node in written.tolist())
