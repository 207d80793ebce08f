"""Settles whether "1.234" and "1,234" are near one or near a thousand."""

from collections.abc import Callable, Sequence

import numpy as np

from agglom._files.grid import Column
from agglom._files.reading import Reading, quoted


def settle(
    columns: Sequence[Column], usual: str | None, reading: Reading, place: Callable[[int, Column], str]
) -> list[np.ndarray]:
    """Each column's numbers, with NaN only where a value is missing. `place` names a cell in an error."""
    marks = [reading.decimal or _evident_mark(column) for column in columns]
    shown = set(marks) - {None}
    marks = [
        mark or _mark_of_money(column, shown, reading) for column, mark in zip(columns, marks, strict=True)
    ]
    evident = set(marks) - {None}
    settled = []
    for column, mark in zip(columns, marks, strict=True):
        point, comma = column.numbers[:2]
        if mark is None and len(rows := _ambiguous_rows(column)):
            row = int(rows[0])
            with_comma = "," in column.texts[row]
            mark = next(iter(evident)) if len(evident) == 1 else None if with_comma or evident else usual
            if mark is None or column.is_money:
                raise ValueError(
                    f"{place(row, column)}: {quoted(column.texts[row])} could be {point[row]:.15g} or "
                    f"{comma[row]:.15g}. Give --decimal . or --decimal , for the file's decimal mark"
                )
        values = comma if mark == "," else point
        if (spoilt := np.isnan(values) & ~column.numbers.missing).any():
            row = int(np.argmax(spoilt))
            raise ValueError(f"{place(row, column)}: {_complaint(column, row, mark, int(spoilt.sum()))}")
        settled.append(values)
    return settled


def _evident_mark(column: Column) -> str | None:
    no_point, no_comma = (np.isnan(values) for values in column.numbers[:2])
    points, commas = np.count_nonzero(no_comma & ~no_point), np.count_nonzero(no_point & ~no_comma)
    return None if not points + commas else "." if points >= commas else ","


def _ambiguous_rows(column: Column) -> np.ndarray:
    point, comma = column.numbers[:2]
    return np.flatnonzero(point is not comma and (point < comma) | (point > comma))


def _mark_of_money(column: Column, shown: set[str | None], reading: Reading) -> str | None:
    """Three digits after a mark are thousands. Unit prices are the exception, so nothing may disagree."""
    rows = _ambiguous_rows(column)
    if not len(rows) or not column.is_money:
        return None
    marks = {"." if "," in column.texts[row] else "," for row in rows}
    if len(marks) > 1 or (shown and not marks <= shown):
        return None
    mark = marks.pop()
    if not shown:
        value = (column.numbers.comma if mark == "," else column.numbers.point)[rows[0]]
        note = f"Read {quoted(column.texts[rows[0]])} as {value:.15g}. If that is wrong, give --decimal."
        if not any(earlier.endswith("give --decimal.") for earlier in reading.notes):
            reading.notes.append(note)
    return mark


def _complaint(column: Column, row: int, mark: str | None, count: int) -> str:
    cell = quoted(column.texts[row])
    others = f" (nor are {count - 1:,} more in the column)" if count > 1 else ""
    if not column.words[row]:
        return f'{cell} is not a number with the decimal mark "{mark}"{others}'
    advice = "Correct it or give it as --na; or name the column in --exclude or --label"
    return f"{cell} is not a number{others}. {advice}"
