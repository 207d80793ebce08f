"""Splits a text file into cells."""

import csv
import io
import itertools
import re
import statistics
from typing import Any, BinaryIO

import numpy as np

from agglom._files import numbers, strings
from agglom._files.grid import Grid
from agglom._files.reading import Reading
from agglom._runtime.extras import require

# The first that fits is taken. Tables have too few words for the library to judge which looks most natural.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_SEPARATORS = [",", ";", "\t", "|", " "]
_SAMPLE_CHARACTERS = 20_000
_SAMPLE_ROWS = 40
_BLOCK_BYTES = 1 << 22  # No row may be longer.


def read_text(file: BinaryIO, reading: Reading) -> Grid:
    text = _decode(file.read(), reading)
    if declared := re.match(r"sep=(.)(?=\s)[^\r\n]*", text):  # Excel's own hint
        text = text[declared.end() :]
    if not text or text.isspace():
        raise ValueError("the file is empty")
    separator = reading.separator or (declared[1] if declared else _find_separator(text))
    cells, lengths = _split(text, separator)
    shape = len(lengths), lengths.max()
    return Grid(
        strings.Strings(cells, np.arange(len(cells)).reshape(shape, order="F")),
        numbers.from_strings(cells, shape, reading.na),
        lengths,
        # Semicolons are what spreadsheets write where the decimal mark is a comma.
        decimal=None if separator == ";" else ".",
    )


def _decode(data: bytes, reading: Reading) -> str:
    if reading.encoding:
        return data.decode(reading.encoding).removeprefix("\ufeff")
    matches = require("charset_normalizer", "files").from_bytes(
        data, cp_isolation=_ENCODINGS, threshold=np.inf
    )
    match = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if match is None:
        raise ValueError("it is not text in a usual encoding; if it is text, give --encoding")
    if match.encoding == "cp1252":
        reading.notes.append("Read the text as cp1252. If labels look wrong, give --encoding.")
    return str(match)


def _find_separator(text: str) -> str:
    sample = text[:_SAMPLE_CHARACTERS]
    if len(text) > len(sample):
        sample = sample.rpartition("\n")[0] or sample
    # Loading the detector takes longer than reading most files, and most leave it nothing to decide.
    present = [mark for mark in ",;\t|" if mark in sample]
    counts = {line.count(mark) for line in sample.splitlines() for mark in present}
    if len(present) == len(counts) == 1 and not re.search(r"\d +[-+.\d]", sample):
        return present[0]
    dialect = require("clevercsv", "files").Detector().detect(sample, delimiters=_SEPARATORS)
    if dialect is None:
        raise ValueError("the separator between its columns is unclear; give --separator")
    # A file of one column has no separator.
    return dialect.delimiter or "\t"


def _split(text: str, separator: str) -> tuple[Any, np.ndarray]:
    """The cells, column after column and with short rows filled up; and how many each row had."""
    if _suits_arrow(text, separator):
        columns, loose = _split_with_arrow(text, separator)
    else:
        columns, loose = [], dict(enumerate(_records(text, separator)))
    lengths = np.full(len(loose) + sum(map(len, columns[:1])), len(columns))
    lengths[list(loose)] = list(map(len, loose.values()))
    parts = [chunk for column in columns for chunk in column.chunks]
    if loose:
        parts.append(strings.from_list([*itertools.chain(*loose.values()), ""]))
    cells = require("pyarrow", "files").concat_arrays(parts)
    if loose:
        cells = strings.take(cells, _order(lengths, list(loose), len(columns)))
    if " " in text:
        cells = require("pyarrow.compute", "files").ascii_trim_whitespace(cells)
    return cells, lengths


def _suits_arrow(text: str, separator: str) -> bool:
    """Arrow does not know runs of spaces, and passes over a quote that does not enclose a whole cell."""
    inside = rf"[^{re.escape(separator)}\r\n]"
    well_quoted = rf'(?:[^"]*+(?<!{inside})(?:"[^"]*+")++(?!{inside}))*+[^"]*+'
    return (
        separator.isascii() and separator != " " and bool('"' not in text or re.fullmatch(well_quoted, text))
    )


def _split_with_arrow(text: str, separator: str) -> tuple[list[Any], dict[int, list[str]]]:
    """The columns of the rows that have the usual number of cells; and the other rows, by position."""
    arrow, arrow_csv = require("pyarrow", "files"), require("pyarrow.csv", "files")
    lines = (line[0] for line in itertools.islice(re.finditer(r"[^\r\n]+", text), _SAMPLE_ROWS))
    width = statistics.mode(map(len, csv.reader(lines, delimiter=separator)))
    names, odd_rows = list(map(str, range(width))), {}

    def set_aside(row: Any) -> str:
        odd_rows[row.number - 1] = row.text
        return "skip"

    table = arrow_csv.read_csv(
        arrow.py_buffer(text.encode()),
        # With threads, Arrow does not know the number of a row.
        arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=_BLOCK_BYTES),
        arrow_csv.ParseOptions(
            delimiter=separator,
            newlines_in_values='"' in text,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, arrow.large_string()), check_utf8=False),
    )
    return table.columns, dict(zip(odd_rows, _records("\n".join(odd_rows.values()), separator), strict=True))


def _records(text: str, separator: str) -> list[list[str]]:
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True
    )
    records: list[list[str]] = []
    try:
        records.extend(reader)
    except csv.Error as error:
        raise ValueError(f"row {len(records) + 1} has a misplaced or unclosed quote ({error})") from error
    return records


def _order(lengths: np.ndarray, loose_rows: list[int], regular_width: int) -> np.ndarray:
    """Where each column's cells are, among the regular columns, then the loose rows, then one empty cell."""
    order = np.full((lengths.max(), len(lengths)), lengths.sum())
    regular_rows = np.delete(np.arange(len(lengths)), loose_rows)
    start = regular_width * len(regular_rows)
    order[:regular_width, regular_rows] = np.arange(start).reshape(regular_width, len(regular_rows))
    for row in loose_rows:
        order[: lengths[row], row] = np.arange(start, start + lengths[row])
        start += lengths[row]
    return order
