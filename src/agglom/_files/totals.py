"""Finds the rows that sum up the others."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from agglom._files.grid import Grid, as_slice

# From the values of the table, and a mask of the cases' numbers, one value for each column.
Statistic = Callable[[np.ndarray, np.ndarray], np.ndarray]


def _sums(values: np.ndarray, used: np.ndarray) -> np.ndarray:
    return values.sum(axis=0, where=used)


def _means(values: np.ndarray, used: np.ndarray) -> np.ndarray:
    return _sums(values, used) / np.maximum(used.sum(axis=0), 1)


def _by_column(function: Callable[[np.ndarray], float]) -> Statistic:
    def statistic(values: np.ndarray, used: np.ndarray) -> np.ndarray:
        columns = (column[mask] for column, mask in zip(values.T, used.T, strict=True))
        with np.errstate(over="ignore", invalid="ignore"):
            return np.array([function(column) if len(column) > 1 else np.nan for column in columns])

    return statistic


def _title(words: str) -> re.Pattern[str]:
    return re.compile(rf"({words})\s*(:|\(.*\))?", re.IGNORECASE)


_SUMMARY = _title(
    r"((grand|sub)[ -]?)?(totals?|sum|mean|average|avg|median|"
    r"gesamt|summe|insgesamt|mittelwert|durchschnitt|moyenne|promedio|gemiddelde|totale|totaal|合計|合计|итого)"
)
# These are also states and people, so they count only in the last rows.
_COUNT = _title("n|count|anzahl")
_SPREAD = _title(r"s\.?d\.?|st(d|andard)?[. -]*(dev(iation)?|abw(eichung)?)\.?|std\.?")
_EXTREME = _title(r"(min|max)(imum|\.)?")
_STATISTICS: dict[re.Pattern[str], Sequence[Statistic]] = {
    _SUMMARY: [_sums, _means, _by_column(np.median)],
    _COUNT: [_by_column(len)],
    _SPREAD: [_by_column(np.std), _by_column(lambda column: column.std(ddof=1))],
    _EXTREME: [_by_column(np.min), _by_column(np.max)],
}
_MOST_RUNS = 12


def without_totals(grid: Grid, body: np.ndarray, numeric: np.ndarray) -> np.ndarray:
    """A row that only claims to be a summary might be a case, so it is queried."""
    titles = _titles(grid, body)
    named = np.zeros(len(body), bool)
    if any(titles):
        named[:] = [bool(_SUMMARY.fullmatch(title)) for title in titles]
    if named.all() or (named.sum() > len(body) / 3 and len(body) > 3):
        return body  # A category such as "average", not a summary.

    def matches(position: int, cases: np.ndarray) -> bool:
        statistics = next(found for title, found in _STATISTICS.items() if title.fullmatch(titles[position]))
        return _sums_up(grid, body, position, cases, numeric, statistics, 0.01)

    foot = len(body)
    while foot > 2 and any(title.fullmatch(titles[foot - 1]) for title in _STATISTICS):
        foot -= 1
    for position in range(foot, len(body)):
        if named[foot:position].any():
            named[position] = True
        elif not named[position] and not _EXTREME.fullmatch(titles[position]):
            # A case may well hold the greatest values, but hardly the others' count or spread.
            named[position] = matches(position, ~named & (np.arange(len(body)) < position))

    if not named.any():
        enough = len(body) > 4 and numeric.sum() > 1
        is_sum = enough and _sums_up(grid, body, -1, body != body[-1], numeric, [_sums], 1e-9)
        return body[:-1] if is_sum else body
    for position in np.flatnonzero(named).tolist():
        # A workbook that a program wrote holds no values for its formulas.
        is_blank = position >= foot and not grid.is_number[body[position], numeric].any()
        if not is_blank and not matches(position, ~named):
            raise ValueError(
                f"{grid.describe(body[position])} looks like a summary, but does not match the other rows. "
                f"Say which rows are cases, as in --rows {_as_runs(grid, body[~named])}"
            )
    return body[~named]


def _titles(grid: Grid, body: np.ndarray) -> list[str]:
    """The cells of the first column that has words."""
    with_words = grid.is_word[as_slice(body)].any(axis=0)
    if not with_words.any():
        return [""] * len(body)
    return [str(cell).strip() for cell in grid.cells[body, with_words.argmax()].tolist()]


def _as_runs(grid: Grid, rows: np.ndarray) -> str:
    runs = np.split(grid.rows[rows], np.flatnonzero(np.diff(rows) > 1) + 1)
    return ",".join(f"{run[0]}-{run[-1]}" for run in runs[:_MOST_RUNS]) + ",..." * (len(runs) > _MOST_RUNS)


def _sums_up(
    grid: Grid,
    body: np.ndarray,
    position: int,
    cases: np.ndarray,
    numeric: np.ndarray,
    statistics: Sequence[Statistic],
    tolerance: float,
) -> bool:
    """Whether a row holds one of the statistics of the cases, in most columns."""
    numbers = grid.numbers[as_slice(body)]
    used = numbers.is_number
    used[~cases] = False
    for mark in ".," if numbers.ambiguous.any() else ".":
        values = numbers.under(mark)
        row = values[position]
        # A row would match a column's one other value, or its zeros, without being a summary.
        telling = numeric & np.isfinite(row) & (row != 0) & (((values != 0) & used).sum(axis=0) > 1)
        matches = np.zeros(len(row), bool)
        for statistic in statistics:
            matches |= np.isclose(row, statistic(values, used), tolerance, 0)
            # Rates and row numbers have no total, so most columns are enough.
            if 2 * (matches & telling).sum() > max(telling.sum(), numeric.sum() // 2):
                return True
    return False
