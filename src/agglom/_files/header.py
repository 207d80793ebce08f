"""Finds the row that names the columns."""

import numpy as np

from agglom._files.grid import Grid
from agglom._files.reading import Reading

# How far down the file a header is looked for.
_PREAMBLE_ROWS = 50


def find_header(grid: Grid, numeric: np.ndarray, reading: Reading) -> int | None:
    """`numeric` says which columns hold mostly numbers."""
    if reading.header_row is None:
        return _likeliest_header(grid, numeric)
    if reading.header_row == 0:
        return None
    if reading.header_row not in grid.rows:
        raise ValueError(f"row {reading.header_row}, given as --header-row, is empty")
    return int(np.flatnonzero(grid.rows == reading.header_row)[0])


def _likeliest_header(grid: Grid, numeric: np.ndarray) -> int | None:
    top = slice(_PREAMBLE_ROWS)
    widths = grid.filled[top].sum(axis=1)
    if not numeric.any():
        return int(np.argmax(widths >= np.median(widths)))
    numbers, words = (kind[top][:, numeric].sum(axis=1) for kind in (grid.is_number, grid.is_word))
    all_words = words == numeric.sum()
    # A number in the export details, such as "Year, 2020", is followed by a wider row of names.
    narrower = np.array(
        [(widths[row + 1 :][all_words[row + 1 :]] > width).any() for row, width in enumerate(widths)]
    )
    first = int(np.argmax((numbers > words) & (2 * numbers >= numeric.sum()) & ~narrower))

    candidates = [
        row for row in range(first) if 2 * words[row] >= numeric.sum() and widths[row] > words[row] // 2
    ]
    # Group names above the header, and units below it, leave gaps or repeat themselves.
    names = {row: len(set(grid.texts(row)) - {""}) for row in candidates}
    if max(names.values(), default=0) < widths[first] - 1 and _is_header_of_numbers(grid, first, numeric):
        return first
    if not names:
        return first if _is_header_of_numbers(grid, first, numeric) else None
    fullest = [row for row in candidates if names[row] == max(names.values())]
    # Of equal rows, take the first of the block nearest to the data: a wrong choice then ends in an error.
    header = fullest.pop()
    while fullest and grid.rows[fullest[-1]] == grid.rows[header] - 1:
        header = fullest.pop()
    return header


def _is_header_of_numbers(grid: Grid, row: int, numeric: np.ndarray) -> bool:
    """Whether a row of numbers names the columns, as years or a data frame's 0, 1, 2 do."""
    columns = numeric & grid.is_number[row]
    values, below = grid.numbers.values[row, columns], grid.numbers.values[row + 1 : row + 4, columns]
    if not len(below) or not len(values):
        return False
    years = _are_years(values) and not _are_years(below[0])
    steps = np.diff(values)
    even = len(values) > 1 and steps[0] > 0 and np.allclose(steps, steps[0]) and (values % 1 == 0).all()
    even = even and not np.allclose(np.diff(below), steps[0])
    blank_corner = not grid.filled[row, 0] and grid.filled[row + 1, 0]
    counts_from_zero = even and values[0] == 0 and steps[0] == 1 and (below % 1 > 0).all()
    if (years and len(values) > 1) or (even and blank_corner) or counts_from_zero:
        return True
    if years or (even and len(values) > 2):
        raise ValueError(
            f"{grid.describe(row)} could be the header or a case. "
            f"Give --header-row {grid.rows[row]}, or --header-row 0 if there is no header"
        )
    return False


def _are_years(values: np.ndarray) -> bool:
    in_order = (np.diff(values) > 0).all() or (np.diff(values) < 0).all()
    return bool(in_order and np.isin(values, np.arange(1800, 2101)).all())
