"""Finds the header and the cases among titles, units, totals and footnotes."""

import re

import numpy as np

from agglom._files.grid import Column, Grid, Sheet, as_slice, select
from agglom._files.reading import Reading, listed

# How far down the file a header is looked for.
_PREAMBLE_ROWS = 50
_SUMMARY = re.compile(
    r"((grand|sub)[ -]?)?(totals?|sum|mean|average|avg|median|"
    r"gesamt|summe|insgesamt|totale|totaal|合計|合计|итого)"
    r"\s*(:|\(.*\))?",
    re.IGNORECASE,
)
_FOOTNOTE = re.compile(r"(sources?|notes?|quelle|fuente)\b|[*#`©]", re.IGNORECASE)
_UNITS = re.compile(r"|units?|-+|[(\[].*[)\]]", re.IGNORECASE)


def find_table(grid: Grid, reading: Reading) -> Sheet:
    numeric = (grid.is_number.sum(axis=0) >= np.maximum(grid.is_word[1:].sum(axis=0), 1)) & _well_filled(grid)
    header = _find_header(grid, numeric) if reading.header_row is None else _chosen_header(grid, reading)
    body = np.arange(0 if header is None else header + 1, len(grid.rows))
    if reading.rows:
        body = body[
            np.any([(grid.rows[body] >= r.start) & (grid.rows[body] < r.stop) for r in reading.rows], 0)
        ]
    elif numeric.any():
        body = _without_totals(grid, _without_margins(grid, body, header, numeric), numeric)
    if not len(body):
        raise ValueError("there are no cases below the header")

    if header is None and reading.header_row is None:
        reading.notes.append(f"Found no header: row {grid.rows[body[0]]} is a case. --header-row names one.")
    skipped = np.setdiff1d(np.arange(len(grid.rows)), [*body, -1 if header is None else header])
    if len(skipped) and not reading.rows:
        reading.notes.append(f"Not cases: {listed([grid.describe(row) for row in skipped], 6)}.")
    return Sheet(_columns(grid, header, body), grid.rows[body], grid.decimal)


def _well_filled(grid: Grid) -> np.ndarray:
    """Columns that belong to the table, rather than to a title or a stray cell."""
    counts = grid.filled.sum(axis=0)
    return 4 * counts > counts.max()


def _chosen_header(grid: Grid, reading: Reading) -> int | None:
    if reading.header_row == 0:
        return None
    if reading.header_row not in grid.rows:
        raise ValueError(f"row {reading.header_row}, given as --header-row, is empty")
    return int(np.flatnonzero(grid.rows == reading.header_row)[0])


def _find_header(grid: Grid, numeric: np.ndarray) -> int | None:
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
    values, below = grid.values[row, columns], grid.values[row + 1 : row + 4, columns]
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


def _without_margins(grid: Grid, body: np.ndarray, header: int | None, numeric: np.ndarray) -> np.ndarray:
    """Leave out titles and units above the cases, notes below them, and repeats of the header."""
    has_numbers = grid.is_number[body][:, numeric].any(axis=1)
    if not has_numbers.any():
        return body
    first, last = body[np.flatnonzero(has_numbers)[[0, -1]]]
    keep = has_numbers.copy()
    for position in np.flatnonzero(~has_numbers):
        row = body[position]
        texts = grid.texts(row)
        if row < first and header is None:
            aside = grid.filled[row].sum() < grid.filled[first].sum()
        elif row < first:
            labels = [text for text, is_numeric in zip(texts, numeric, strict=True) if not is_numeric]
            spelled_out = grid.is_word[row, numeric].any() or all(set(text) <= {"-"} for text in texts)
            aside = len(texts) > 1 and spelled_out and all(map(_UNITS.fullmatch, labels))
        elif row > last:
            set_apart = (
                grid.rows[row] - grid.rows[last] > row - last or grid.lengths[row] < grid.lengths[last]
            )
            aside = (set_apart and len(texts) > 1) or bool(_FOOTNOTE.match("".join(texts)))
        else:
            aside = False
        keep[position] = not aside and (header is None or texts != grid.texts(header))
    return body[keep]


def _without_totals(grid: Grid, body: np.ndarray, numeric: np.ndarray) -> np.ndarray:
    """Leave out rows that sum up the others. One that only claims to might be a case, so it is queried."""
    named = np.zeros(len(body), dtype=bool)
    for column in np.flatnonzero(grid.is_word[body].any(axis=0))[:1]:
        named = np.array([bool(_SUMMARY.fullmatch(cell.strip())) for cell in grid.cells[body, column]])
    if named.all() or (named.sum() > len(body) / 3 and len(body) > 3):
        return body  # A category such as "average", not a summary.
    readings = [part[body][:, numeric] for part in (grid.numbers.point, grid.numbers.comma)]
    for position in np.flatnonzero(named):
        if not any(_sums_up(values[position], values[~named], (np.nansum, _mean)) for values in readings):
            raise ValueError(
                f"{grid.describe(body[position])} looks like a summary, but does not match the other rows. "
                f"Say which rows are cases, as in --rows {grid.rows[body[0]]}-{grid.rows[body[~named][-1]]}"
            )
    if not named.any() and len(body) > 4 and numeric.sum() > 1:
        named[-1] = any(_sums_up(values[-1], values[:-1], (np.nansum,), 1e-9) for values in readings)
    return body[~named]


def _mean(values: np.ndarray, axis: int) -> np.ndarray:
    return np.nansum(values, axis) / np.maximum((~np.isnan(values)).sum(axis), 1)


def _sums_up(row: np.ndarray, others: np.ndarray, summaries: tuple, tolerance: float = 0.01) -> bool:
    # Rates and row numbers have no total, so most columns are enough.
    telling = np.isfinite(row) & (row != 0) & ((others != 0).sum(axis=0) > 1)
    matches = [
        np.isclose(row[telling], summary(others[:, telling], axis=0), tolerance, 0) for summary in summaries
    ]
    return 2 * np.any(matches, axis=0).sum() > max(telling.sum(), len(row) // 2)


def _columns(grid: Grid, header: int | None, body: np.ndarray) -> list[Column]:
    names = [""] * grid.cells.shape[1] if header is None else _names(grid, header, body)
    cells, numbers = grid.cells[as_slice(body)], select(grid.numbers, as_slice(body))
    return [
        Column(
            name or f"column {index + 1}", cells[:, index], select(numbers, np.s_[:, index]), named=bool(name)
        )
        for index, name in enumerate(names)
        if name or not numbers.empty[:, index].all()
    ]


def _names(grid: Grid, header: int, body: np.ndarray) -> list[str]:
    names = [" ".join(text.split()) for text in grid.texts(header)]
    width = grid.lengths[header]
    overflowing = grid.filled[body, width:].any(axis=1)
    if not overflowing.any():
        return names
    # R's write.table gives the row names no header.
    first_cells = grid.cells[body, 0]
    row_names = grid.is_word[body, 0].all() or list(first_cells) == [str(n + 1) for n in range(len(body))]
    if row_names and (grid.lengths[body] == width + 1).all() and not grid.is_word[body, 1:].all(axis=1).any():
        return ["", *names[:-1]]
    raise ValueError(
        f"{grid.describe(body[overflowing][0])} has more cells than the {width} of the header in row "
        f"{grid.rows[header]}. Put quotes around a value that contains the separator, or give --separator"
    )
