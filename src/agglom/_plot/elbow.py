"""A score against the number of clusters."""

from typing import Any

import numpy as np

from agglom._plot.style import CLUSTER_COLOURS, PLAIN_TEXT, new_figure


def draw_elbow(counts: np.ndarray, values: np.ndarray, label: str, mark: int | None, ax: Any) -> Any:
    ax = new_figure(6.5, 3.6).add_subplot() if ax is None else ax
    ax.plot(counts, values, marker="o" if len(counts) <= 60 else "", markersize=4, color=CLUSTER_COLOURS[0])
    if mark is not None:
        point = mark, values[counts == mark][0]
        ax.plot(*point, "o", markersize=11, fillstyle="none", color=CLUSTER_COLOURS[1], markeredgewidth=1.5)
        ax.annotate(f"k = {mark}", point, (9, 7), textcoords="offset points", color=CLUSTER_COLOURS[1])
    if len(counts) <= 25:
        ax.set_xticks(counts)
    ax.set_xlabel("Number of clusters")
    ax.set_ylabel(label, **PLAIN_TEXT)
    ax.margins(y=0.1)
    ax.grid(axis="y", linewidth=0.4, alpha=0.6)
    ax.spines[["top", "right"]].set_visible(False)
    return ax
