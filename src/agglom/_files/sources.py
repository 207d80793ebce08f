"""Hands each kind of file to the library that decodes it."""

import contextlib
import csv
import io
import re
import sys
from pathlib import Path
from typing import Any

import numpy as np

from agglom._files.grid import Column, Grid, Sheet
from agglom._files.reading import Reading, listed
from agglom._files.spelling import Numbers, read_numbers
from agglom._runtime.extras import require

STANDARD_INPUT = "-"

# Left to choose among all code pages, the detector takes a few Western accents for Baltic or Asian letters.
# In order of preference, as almost any bytes are valid Windows-1252.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_32", "cp1252"]
_SEPARATORS = [",", ";", "\t", "|", " "]
_SAMPLE_CHARACTERS = 20_000

_TEXT_OPTIONS = ("separator", "decimal", "encoding")
_LAYOUT_OPTIONS = ("header_row", "rows")


def open_source(path: str, reading: Reading) -> Grid | Sheet | np.ndarray:
    """A grid for files that may have anything around their table; a sheet or array for the rest."""
    data = sys.stdin.buffer.read() if path == STANDARD_INPUT else Path(path).read_bytes()
    if not data:
        raise ValueError("the file is empty")
    kind, read, refused = _FORMATS.get(Path(path).suffix.lower(), ("a text file", _read_text, ("sheet",)))
    reading.refuse(refused, kind)
    try:
        return read(data, reading)
    except (ValueError, ImportError, MemoryError):
        raise
    except Exception as error:  # Each library has its own exceptions for a damaged file.
        raise ValueError(f"it cannot be read as {kind}: {error}") from error


def _read_text(data: bytes, reading: Reading) -> Grid:
    text = _decode(data, reading).replace("\0", "")
    declared = re.match(r"sep=(.)\s", text)  # Excel's own hint
    separator = reading.separator or (declared[1] if declared else _find_separator(text))
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True
    )
    records: list[list[str]] = []
    try:
        records.extend(reader)
    except csv.Error as error:
        raise ValueError(f"row {len(records) + 1} has a misplaced or unclosed quote ({error})") from error
    if declared:
        records[0] = []
    # Semicolons are what spreadsheets write where the decimal mark is a comma.
    return Grid(records, None if separator == ";" else ".", reading)


def _decode(data: bytes, reading: Reading) -> str:
    if reading.encoding:
        return data.decode(reading.encoding).removeprefix("\ufeff")
    # Text that is valid UTF-8 is almost never anything else, though a guess on a few bytes may say so.
    with contextlib.suppress(UnicodeDecodeError):
        if b"\0" not in data and not data.isascii():
            return data.decode("utf-8-sig")
    matches = require("charset_normalizer", "files").from_bytes(data, cp_isolation=_ENCODINGS)
    match = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if match is None:
        raise ValueError("it is not text in a usual encoding; if it is text, give --encoding")
    if not match.encoding.startswith(("utf", "ascii")):
        reading.notes.append(f"Read the text as {match.encoding}. If labels look wrong, give --encoding.")
    return str(match)


def _find_separator(text: str) -> str:
    sample = text[:_SAMPLE_CHARACTERS]
    if len(text) > len(sample):
        sample = sample.rpartition("\n")[0] or sample
    dialect = require("clevercsv", "files").Detector().detect(sample, delimiters=_SEPARATORS)
    if dialect is None:
        raise ValueError("the separator between its columns is unclear; give --separator")
    # A file of one column has no separator.
    return dialect.delimiter or "\t"


def _read_workbook(data: bytes, reading: Reading) -> Grid:
    book = require("python_calamine", "files").CalamineWorkbook.from_filelike(io.BytesIO(data))
    names = book.sheet_names
    if reading.sheet is not None and reading.sheet not in names:
        raise ValueError(f"there is no sheet {reading.sheet}; the sheets are {listed(names)}")
    sheets = {
        name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
        for name in ([reading.sheet] if reading.sheet else names)
    }
    # A cover sheet has far fewer cells than the sheets of data.
    sizes = {name: sum(len(row) - row.count("") for row in rows) for name, rows in sheets.items()}
    name = next(name for name in sheets if 10 * sizes[name] >= max(sizes.values()))
    if len(sheets) > 1:
        reading.notes.append(f"Read the sheet {name}. --sheet chooses among {listed(names)}.")
    return Grid([[_as_text(cell) for cell in row] for row in sheets[name]], ".", reading)


def _as_text(cell: object) -> str:
    if not isinstance(cell, float):
        return str(cell)
    # The fourth decimal keeps a stored 1.234 from passing for a thousand.
    text = repr(cell).removesuffix(".0")
    return f"{text}0" if text[-4:-3] == "." and "e" not in text else text


def _read_spss(data: bytes, reading: Reading) -> Sheet:
    # pyreadstat turns the file's own missing codes into NaN.
    frame, meta = require("pyreadstat", "files").read_sav(io.BytesIO(data))
    titles = list(meta.column_names_to_labels.values())
    columns = []
    for name, series in frame.items():
        column = _typed_column(name, series.to_numpy(), series.isna().to_numpy(), reading)
        if (title := meta.column_names_to_labels.get(name)) and titles.count(title) == 1:
            column.name, column.alias = title, name
        if value_labels := meta.variable_value_labels.get(name):
            column.cells = np.array([value_labels.get(cell, _as_text(cell)) for cell in series], dtype=object)
            # Labels on only some values, such as "refused", do not make a variable nominal.
            complete = series.dropna().isin(list(value_labels)).all()
            column.categorical = complete and meta.variable_measure.get(name) not in ("scale", "ordinal")
        columns.append(column)
    return Sheet(columns, np.arange(1, len(frame) + 1), ".")


def _read_parquet(data: bytes, reading: Reading) -> Sheet:
    frame = require("pandas", "files").read_parquet(io.BytesIO(data))
    if frame.index.name is not None or frame.index.dtype.kind not in "iu":
        frame = frame.reset_index()
    columns = []
    for name, series in frame.items():
        if len(series) and isinstance(series.iloc[0], np.ndarray) and series.iloc[0].dtype.kind in "fiu":
            columns += _vector_columns(name, series, reading)
        else:
            numeric = series.dtype.kind in "fiu" and series.hasnans
            cells = series.to_numpy(float, na_value=np.nan) if numeric else series.to_numpy()
            columns.append(_typed_column(str(name), cells, series.isna().to_numpy(), reading))
    return Sheet(columns, np.arange(1, len(frame) + 1), ".")


def _vector_columns(name: str, series: Any, reading: Reading) -> list[Column]:
    """A column of embeddings, as one variable for each position."""
    for row, vector in enumerate(series, 1):
        if np.shape(vector) != series.iloc[0].shape:
            raise ValueError(f"row {row}, column {name}: expected {len(series.iloc[0])} numbers, as in row 1")
    parts = enumerate(np.stack(series.to_list(), axis=1), 1)
    return [_typed_column(f"{name}[{position}]", part, np.isnan(part), reading) for position, part in parts]


def _typed_column(name: str, cells: np.ndarray, absent: np.ndarray, reading: Reading) -> Column:
    if cells.dtype.kind not in "fiu":
        cells = np.array(
            ["" if gone else str(cell) for cell, gone in zip(cells, absent, strict=True)], object
        )
        return Column(name, cells, read_numbers(cells, reading.na))
    values = cells if cells.dtype.kind == "f" else cells.astype(float)
    if reading.na:
        absent = absent | np.isin(values, read_numbers(np.array(reading.na, dtype=object)).point)
        values = np.where(absent, np.nan, values)
    return Column(name, cells, Numbers(values, values, absent, absent))


def _read_array(data: bytes, reading: Reading) -> np.ndarray:
    array = np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"the array holds {array.dtype}, not real numbers")
    return array


_WORKBOOK = ("a spreadsheet", _read_workbook, _TEXT_OPTIONS)
_TYPED_REFUSES = ("sheet", *_TEXT_OPTIONS, *_LAYOUT_OPTIONS)
_FORMATS: dict[str, tuple[str, Any, tuple[str, ...]]] = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), _WORKBOOK),
    **dict.fromkeys((".sav", ".zsav"), ("an SPSS file", _read_spss, _TYPED_REFUSES)),
    **dict.fromkeys((".parquet", ".pq"), ("a Parquet file", _read_parquet, _TYPED_REFUSES)),
    ".npy": (
        "a NumPy file",
        _read_array,
        (*_TYPED_REFUSES, "label", "variables", "exclude", "nominal", "na"),
    ),
}
