"""The cells of a file: as a grid before the table is found, and as named columns after."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from agglom._files.reading import Reading, quoted
from agglom._files.spelling import Numbers, has_currency, read_numbers, tidy

_MONEY_SAMPLE = 200


@dataclass(eq=False)
class Column:
    name: str
    cells: np.ndarray
    numbers: Numbers
    alias: str | None = None  # a second name that options may use
    named: bool = True  # False if the file gave no name
    categorical: bool = False  # whether the file declares its numbers to be codes

    @functools.cached_property
    def texts(self) -> list[str]:
        return [
            "" if empty else tidy(cell) for cell, empty in zip(self.cells, self.numbers.empty, strict=True)
        ]

    @functools.cached_property
    def values(self) -> np.ndarray:
        """The numbers, near enough to judge what the column is for before the decimal mark is settled."""
        return either_reading(self.numbers)

    @functools.cached_property
    def words(self) -> np.ndarray:
        """Which cells hold something other than a number."""
        return np.isnan(self.values) & ~self.numbers.missing

    @functools.cached_property
    def is_money(self) -> bool:
        """Whether its numbers are written with a currency."""
        if self.cells.dtype.kind != "O":
            return False
        return has_currency(self.cells[~np.isnan(self.values)][:_MONEY_SAMPLE])


@dataclass(frozen=True)
class Sheet:
    """A table of cases, with nothing around it."""

    columns: list[Column]
    rows: np.ndarray  # the row of the file that each case is in, counted from 1
    decimal: str | None = None  # the mark to assume when no cell shows it


def either_reading(numbers: Numbers) -> np.ndarray:
    return np.where(np.isnan(numbers.point), numbers.comma, numbers.point)


class Grid:
    """The rows of a text file or worksheet that have something in them."""

    def __init__(self, records: Sequence[list[str]], decimal: str | None, reading: Reading) -> None:
        lengths = np.array([len(record) for record in records], dtype=np.int64)
        cells = np.full((len(records), lengths.max(initial=0)), "", dtype=object)
        for row, record in zip(cells, records, strict=True):
            row[: len(record)] = record
        numbers = read_numbers(cells, reading.na)
        used = np.flatnonzero(~numbers.empty.all(axis=1))
        if not len(used):
            raise ValueError("the file is empty")
        self.rows = used + 1
        self.lengths = lengths[used]
        self.cells = cells[as_slice(used)]
        self.numbers = select(numbers, as_slice(used))
        self.values = either_reading(self.numbers)
        self.is_number = ~np.isnan(self.values)
        self.is_word = ~self.is_number & ~self.numbers.missing
        self.filled = ~self.numbers.empty
        self.decimal = decimal

    def texts(self, row: int) -> list[str]:
        return [tidy(cell) for cell in self.cells[row]]

    def describe(self, row: int) -> str:
        return f"row {self.rows[row]} ({quoted(', '.join(filter(None, self.texts(row))))})"


def as_slice(rows: np.ndarray) -> Any:
    """Rising rows as a slice if they have no gaps, which spares copying a large table."""
    return slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] == len(rows) - 1 else rows


def select(numbers: Numbers, index: Any) -> Numbers:
    return Numbers(*(part[index] for part in numbers))
