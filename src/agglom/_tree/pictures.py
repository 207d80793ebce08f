"""The Tree's methods that draw."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from agglom._plot.dendrogram import draw_dendrogram
from agglom._plot.text import text_dendrogram
from agglom._tree.arguments import one_of, whole_number
from agglom._tree.layout import outline

if TYPE_CHECKING:
    from agglom._tree.tree import Tree


def plot(
    tree: Tree,
    k: int | None = None,
    *,
    height: float | None = None,
    highlight: Any = None,
    scale: str = "height",
    order: Any = None,
    orientation: str = "horizontal",
    max_leaves: int | None = None,
    ax: Any = None,
) -> Any:
    """Draw the dendrogram onto `ax`, or onto a new figure, and return the axes.

    `k` or `height` colours the clusters of that cut. `highlight` follows a case up to the root.
    `scale` is "height", "sum_of_squares" (Ward's coefficient) or "spss" (0 to 25, in SPSS's leaf order).
    `order` is "scipy", "spss" or a result of `leaves`. `orientation` is "horizontal" or "vertical".
    A tree of more than 150 cases is drawn down to 50 clusters, unless `max_leaves` gives another number.

    >>> agglom.cluster([[0], [1], [5]]).plot(k=2).get_xlabel()
    'Height (ward, euclidean)'
    """
    one_of("orientation", orientation, ("horizontal", "vertical"))
    drawn = outline(
        tree, k, height=height, highlight=highlight, scale=scale, order=order, max_leaves=max_leaves
    )
    return draw_dendrogram(drawn, ax, orientation == "horizontal")


def to_text(
    tree: Tree,
    k: int | None = None,
    *,
    height: float | None = None,
    scale: str = "height",
    order: Any = None,
    max_leaves: int | None = None,
    width: int = 51,
    count_from: int = 0,
) -> str:
    """The dendrogram for a terminal, with branches `width` characters long. See `plot` for the rest.

    With a cut, each label is followed by its cluster, counted from `count_from`.

    >>> print(agglom.cluster([[0], [1], [5]], "single", names=["a", "b", "c"]).to_text(width=13))
      Height (single, euclidean)
      0     2     4
    c ────────────┐
    a ───┬────────┘
    b ───┘
    """
    drawn = outline(
        tree, k, height=height, scale=scale, order=order, max_leaves=max_leaves, most_labels=math.inf
    )
    return text_dendrogram(drawn, whole_number("width", width, 2), whole_number("count_from", count_from, 0))
