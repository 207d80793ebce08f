"""Finds the rows that sum up the others."""

import re

import numpy as np

from agglom._files.grid import Grid, as_slice

_SUMMARY = re.compile(
    r"((grand|sub)[ -]?)?(totals?|sum|mean|average|avg|median|"
    r"gesamt|summe|insgesamt|totale|totaal|合計|合计|итого)"
    r"\s*(:|\(.*\))?",
    re.IGNORECASE,
)


def without_totals(grid: Grid, body: np.ndarray, numeric: np.ndarray) -> np.ndarray:
    """A row that only claims to be a summary might be a case, so it is queried."""
    named = _named_as_summaries(grid, body)
    if named.all() or (named.sum() > len(body) / 3 and len(body) > 3):
        return body  # A category such as "average", not a summary.
    if not named.any():
        last = body == body[-1]
        enough = len(body) > 4 and numeric.sum() > 1
        return body[:-1] if enough and _sum_up(grid, body, last, numeric, exactly=True).all() else body
    if len(doubtful := body[named][~_sum_up(grid, body, named, numeric, exactly=False)]):
        raise ValueError(
            f"{grid.describe(doubtful[0])} looks like a summary, but does not match the other rows. "
            f"Say which rows are cases, as in --rows {grid.rows[body[0]]}-{grid.rows[body[~named][-1]]}"
        )
    return body[~named]


def _named_as_summaries(grid: Grid, body: np.ndarray) -> np.ndarray:
    """Goes by the first column that has words."""
    with_words = grid.is_word[as_slice(body)].any(axis=0)
    if not with_words.any():
        return np.zeros(len(body), bool)
    cells = grid.cells[body, with_words.argmax()].tolist()
    return np.array([bool(_SUMMARY.fullmatch(str(cell).strip())) for cell in cells])


def _sum_up(
    grid: Grid, body: np.ndarray, suspects: np.ndarray, numeric: np.ndarray, exactly: bool
) -> np.ndarray:
    """For each suspect, whether it is exactly the sum of the others; or else, near their sum or mean."""
    numbers = grid.numbers[as_slice(body)]
    others = numbers.is_number
    others[suspects] = False
    found = np.zeros(suspects.sum(), bool)
    for mark in ".," if numbers.ambiguous.any() else ".":
        values = numbers.under(mark)
        rows, sums = values[suspects], values.sum(axis=0, where=others)
        matches = np.isclose(rows, sums, 1e-9 if exactly else 0.01, 0)
        if not exactly:
            matches |= np.isclose(rows, sums / np.maximum(others.sum(axis=0), 1), 0.01, 0)
        # A row would match a column's one other value, or its zeros, without being a summary.
        telling = numeric & np.isfinite(rows) & (rows != 0) & (((values != 0) & others).sum(axis=0) > 1)
        # Rates and row numbers have no total, so most columns are enough.
        found |= 2 * (matches & telling).sum(axis=1) > np.maximum(telling.sum(axis=1), numeric.sum() // 2)
    return found
