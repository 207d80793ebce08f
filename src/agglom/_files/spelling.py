"""How numbers and missing values are spelled in cells. Whole tables go through Arrow's kernels at once."""

import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from agglom._runtime.extras import require

MISSING = (
    *("", "na", "n/a", "n.a.", "nan", "<na>", "null", "none", "missing", "\\n"),
    *(".", "..", "...", ":", "?", "-", "--", "\N{EN DASH}", "\N{EM DASH}"),
    *("#n/a", "#null!", "#div/0!", "#value!", "#ref!", "#num!", "#name?"),
)

_SIGN = r"(?:(?:us|hk|nz|[acrs])?\p{Sc}|usd|eur|gbp|chf)"
# None of these is also a unit of measure, as Ft and R are.
_ABBREVIATION = (
    r"(?:[dns]?kr|zł|kč|lei|s?fr|rs|rp|円|元|"
    r"aed|aud|brl|cad|cny|czk|dkk|hkd|huf|idr|ils|inr|isk|jpy|krw|mxn|nok|nzd|pln|ron|rub|sek|sgd|thb|zar)"
)
# An abbreviation in front is set apart from its amount: KR001 is a code.
_CURRENCY = rf"^([-+(]?)(?:{_SIGN}|{_ABBREVIATION}[.\s])\s*|\s*(?:{_SIGN}|{_ABBREVIATION}\.?)(\)?)$"
# Each rewrite takes a display format back to the number that a spreadsheet holds beneath it.
_FORMATS = (
    (r"\x{2212}|\x{2013}", "-"),
    (_CURRENCY, r"\1\2"),
    (r"(\d[.,])-+$", r"\1"),  # "12,-" is a round amount, not a negative one
    (r"^\((.*)\)$|^([^-]*)-$", r"-\1\2"),
    (r"^([-+]?[\d.,]+)\s*%$", r"\1e-2"),
)
_SPACED_THOUSANDS = r"^[-+]?\d{1,3}([ '\x{2019}]\d{3})+([.,]\d*)?$"


class Numbers(NamedTuple):
    """Cells read under both conventions: NaN where a cell is no number under that one."""

    point: np.ndarray  # 1,234.5
    comma: np.ndarray  # 1.234,5
    empty: np.ndarray
    missing: np.ndarray  # empty, or a spelling of "missing"


def tidy(cell: object) -> str:
    """A cell's text, without padding, and with accents in one form."""
    return unicodedata.normalize("NFC", str(cell).replace("\N{NO-BREAK SPACE}", " ").strip())


def read_numbers(cells: np.ndarray, also_missing: Sequence[str] = ()) -> Numbers:
    """Read an array of strings, of any shape."""
    arrow, compute = require("pyarrow", "files"), require("pyarrow.compute", "files")
    text = compute.utf8_trim_whitespace(arrow.array(cells.ravel(), arrow.large_string()))
    empty = np.array(compute.equal(text, ""))
    point = _read_plain(text, compute)
    comma = np.where(np.array(compute.match_substring(text, ".")), np.nan, point)
    missing = empty.copy()

    # In most files few cells are left for the slower spellings.
    rest = np.flatnonzero(np.isnan(point) & ~empty)
    words = compute.utf8_lower(compute.utf8_normalize(text.take(rest), "NFKC"))
    missing[rest] = compute.is_in(words, arrow.array(MISSING))
    words = _without_format(words, compute)
    point[rest] = _read_grouped(words, ".", ",", compute)
    comma[rest] = _read_grouped(words, ",", ".", compute)
    # "1.234" is also a whole number with a thousands separator.
    grouped = np.flatnonzero(np.array(compute.match_substring_regex(text, r"^[-+]?[1-9]\d{0,2}\.\d{3}$")))
    comma[grouped] = np.rint(point[grouped] * 1000)

    if also_missing:
        codes = read_numbers(np.array(also_missing, dtype=object)).point
        missing |= np.array(compute.is_in(text, arrow.array(also_missing)))
        missing |= np.isin(point, codes) | np.isin(comma, codes)
        point[missing] = comma[missing] = np.nan
    return Numbers(*(flat.reshape(cells.shape) for flat in (point, comma, empty, missing)))


def has_currency(cells: np.ndarray) -> bool:
    """Whether any of these strings begins or ends with a currency."""
    arrow, compute = require("pyarrow", "files"), require("pyarrow.compute", "files")
    text = arrow.array(
        [unicodedata.normalize("NFKC", cell).strip().lower() for cell in cells], arrow.string()
    )
    return bool(compute.any(compute.match_substring_regex(text, _CURRENCY)).as_py())


def _read_plain(text: Any, compute: Any) -> np.ndarray:
    valid = compute.match_substring_regex(text, r"^[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|inf|infinity)$")
    return np.array(compute.cast(compute.if_else(valid, text, "nan"), "float64"))


def _read_grouped(text: Any, decimal: str, thousands: str, compute: Any) -> np.ndarray:
    # The groups may be of two digits, as in India, but the last has three.
    pattern = (
        rf"^[-+]?([1-9]\d{{0,2}}(\{thousands}\d{{2,3}})*\{thousands}\d{{3}}(\{decimal}\d*)?|[^{thousands}]*)$"
    )
    valid = np.array(compute.match_substring_regex(text, pattern))
    plain = compute.replace_substring(compute.replace_substring(text, thousands, ""), decimal, ".")
    return np.where(valid, _read_plain(plain, compute), np.nan)


def _without_format(text: Any, compute: Any) -> Any:
    formatted = compute.match_substring_regex(text, r"[^-\d.,]|-$")
    rewritten = text.filter(formatted)
    for pattern, replacement in _FORMATS:
        rewritten = compute.replace_substring_regex(rewritten, pattern, replacement)
    spaced = compute.match_substring_regex(rewritten, _SPACED_THOUSANDS)
    joined = compute.replace_substring_regex(rewritten, r"[ '\x{2019}]", "")
    return compute.replace_with_mask(text, formatted, compute.if_else(spaced, joined, rewritten))
