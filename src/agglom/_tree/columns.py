"""Tells a table's columns of numbers from its columns of categories, and names them."""

from collections import Counter
from typing import Any

import numpy as np

from agglom._inputs.numbers import is_frame, is_missing


def column_names(data: Any, count: int) -> list[str]:
    """A data frame's headings, made distinct; else `x0`, `x1` and so on."""
    if not is_frame(data):
        return [f"x{position}" for position in range(count)]
    seen: Counter[str] = Counter()
    distinct = []
    for name in map(str, data.columns):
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


def numbers_and_categories(data: Any) -> tuple[Any, dict[int, np.ndarray]]:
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
    is_numeric = [position not in categories for position in range(width)]
    return cells[:, is_numeric] if categories else data, categories
