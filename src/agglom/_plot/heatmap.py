"""A heat map of the cases, beside their dendrogram."""

from typing import Any

import numpy as np

from agglom._plot.dendrogram import draw_branches, label_tips
from agglom._plot.outline import Outline
from agglom._plot.style import PLAIN_TEXT, fitting_font_size, new_figure, points_across

_MOST_BANDS = 1000
_COLOUR_LIMIT = 3


def _bands(z_scores: np.ndarray) -> np.ndarray:
    """Neighbouring rows averaged, since an image with more rows than pixels would only show some."""
    if len(z_scores) <= _MOST_BANDS:
        return z_scores
    starts = np.linspace(0, len(z_scores), _MOST_BANDS, endpoint=False).astype(int)
    with np.errstate(invalid="ignore"):
        present = np.add.reduceat(~np.isnan(z_scores), starts, dtype=float)
        return np.add.reduceat(np.nan_to_num(z_scores), starts) / present


def draw_heatmap(
    outline: Outline, z_scores: np.ndarray, variables: list[str], figure: Any, count_from: int
) -> Any:
    """`z_scores` has a row for each case, in the order of the tips."""
    cases, count = z_scores.shape
    every_case = outline.tips == cases
    map_width = float(np.clip(0.3 * count, 2, 9))
    if figure is None:
        label_room = 0.07 * max(map(len, outline.labels), default=0) if every_case else 0
        body = max(1.8, 0.16 * len(outline.labels)) if every_case and outline.labels else 7
        figure = new_figure(3.6 + map_width + label_room, 0.7 + body + 0.07 * max(map(len, variables)))
    tree_ax, map_ax = figure.subplots(1, 2, width_ratios=[2.4, map_width])
    draw_branches(outline, tree_ax, horizontal=True, count_from=count_from)
    tree_ax.invert_xaxis()
    tree_ax.set_yticks([])
    tree_ax.xaxis.label.set(fontsize=9, wrap=True)

    extent = (-0.5, count - 0.5, cases - 0.5, -0.5)
    colours = {"cmap": "RdBu_r", "vmin": -_COLOUR_LIMIT, "vmax": _COLOUR_LIMIT}
    image = map_ax.imshow(_bands(z_scores), aspect="auto", extent=extent, interpolation="nearest", **colours)
    map_ax.set_facecolor("#999999")  # shows through missing values
    tops = outline.cluster_tops
    for end in np.cumsum(outline.sizes[tops][np.argsort(outline.positions[tops])])[:-1]:
        map_ax.axhline(end - 0.5, color="black", linewidth=0.8)

    width, height = points_across(map_ax)
    map_ax.yaxis.tick_right()
    if every_case:
        label_tips(outline, map_ax.yaxis, height)
    else:
        map_ax.set_yticks([])
    step = int(np.ceil(6 / fitting_font_size(width, count)))
    size = fitting_font_size(width * step, count)
    map_ax.set_xticks(range(0, count, step), variables[::step], rotation=90, fontsize=size, **PLAIN_TEXT)
    shrink = min(1, 160 / height)
    figure.colorbar(image, ax=map_ax, label="z-score", shrink=shrink, aspect=14, extend="both")
    return figure
