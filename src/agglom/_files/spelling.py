"""How numbers and missing values are spelled in a cell."""

import math
import re
import unicodedata

# The kinds of cell. The order matters: those up to MISSING have no value, and those from NUMBER on have one.
EMPTY = 0
MISSING = 1
WORD = 2
NUMBER = 3  # the same under either decimal mark
POINT = 4  # a number only if the decimal mark is a point: 1,234.5
COMMA = 5  # only if it is a comma: 1.234,5
POINT_OR_THOUSANDS = 6  # 1.234
COMMA_OR_THOUSANDS = 7  # 1,234

_MISSING = {
    *("na", "n/a", "n.a.", "nan", "<na>", "null", "none", "missing", "\\n"),
    *(".", "..", "...", ":", "?", "-", "--", "\N{EM DASH}"),
    *("#n/a", "#null!", "#div/0!", "#value!", "#ref!", "#num!", "#name?"),
}

_SYMBOL = r"(?:(?:us|hk|nz|[acrs])?[$¢£¤¥֏؋৳฿៛\u20a0-\u20cf]|usd|eur|gbp|chf)"
# None of these is also a unit of measure, as Ft and R are.
_ABBREVIATION = (
    r"(?:[dns]?kr|zł|kč|lei|s?fr|rs|rp|円|元|"
    r"aed|aud|brl|cad|cny|czk|dkk|hkd|huf|idr|ils|inr|isk|jpy|krw|mxn|nok|nzd|pln|ron|rub|sek|sgd|thb|zar)"
)
# The display formats that a spreadsheet puts around a number.
_FORMATTED = re.compile(
    rf"""
    (?P<sign>[-+(]?)
    (?P<currency>(?:{_SYMBOL}|{_ABBREVIATION}[.\s])\s*)?  # An abbreviation is set apart: KR001 is a code.
    (?P<inner_sign>[-+(]?)
    (?P<amount>[\d.,]+(?:e[-+]?\d+)?|\d{{1,3}}(?:[ '\u2019]\d{{3}})+(?:[.,]\d*)?|inf|infinity)
    (?:(?<=\d[.,])-+)?  # "12,-" is a round amount, not a negative one.
    (?P<percent>\s*%)?
    (?P<closing>[-)]?)
    (?P<currency_after>\s*(?:{_SYMBOL}|{_ABBREVIATION}\.?))?
    (?P<outer_closing>\)?)
    """,
    re.VERBOSE | re.ASCII,
)
# By what stands before and after the amount.
_SIGNS = {("", ""): 1, ("+", ""): 1, ("-", ""): -1, ("", "-"): -1, ("(", ")"): -1}


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    plain = rf"(\d+\{decimal}?\d*|\{decimal}\d+)(e[-+]?\d+)?|inf|infinity"
    # The groups may be of two digits, as in India, but the last has three.
    grouped = rf"[1-9]\d{{0,2}}(\{thousands}\d{{2,3}})*\{thousands}\d{{3}}(\{decimal}\d*)?"
    return re.compile(f"{plain}|{grouped}")


_WITH_POINT, _WITH_COMMA = _number_pattern(".", ","), _number_pattern(",", ".")


def tidy(cell: object) -> str:
    """A cell's text, without padding, and with accents in one form."""
    if isinstance(cell, float):
        return str(cell).removesuffix(".0")
    return unicodedata.normalize("NFC", str(cell).replace("\N{NO-BREAK SPACE}", " ").strip())


def has_currency(cell: str) -> bool:
    parts = _FORMATTED.fullmatch(_folded(cell))
    return bool(parts and (parts["currency"] or parts["currency_after"]))


def read_cell(cell: str) -> tuple[float, int]:
    """A cell's value and kind. Of two readings, the value is the one with a decimal point."""
    text = _folded(cell)
    if not text or text in _MISSING:
        return math.nan, MISSING if text else EMPTY
    parts = _FORMATTED.fullmatch(text)
    if parts is None:
        return math.nan, WORD
    sign = _SIGNS.get((parts["sign"] + parts["inner_sign"], parts["closing"] + parts["outer_closing"]))
    if sign is None:
        return math.nan, WORD
    amount = parts["amount"].replace(" ", "").replace("'", "").replace("\u2019", "")
    value, kind = _read_amount(amount + "e-2" if parts["percent"] else amount)
    return sign * value, kind


def _read_amount(text: str) -> tuple[float, int]:
    with_point, with_comma = _WITH_POINT.fullmatch(text), _WITH_COMMA.fullmatch(text)
    if with_point and with_comma:
        kind = POINT_OR_THOUSANDS if "." in text else COMMA_OR_THOUSANDS if "," in text else NUMBER
        return float(text.replace(",", "")), kind
    if with_point:
        return float(text.replace(",", "")), POINT
    if with_comma:
        return float(text.replace(".", "").replace(",", ".")), COMMA
    return math.nan, WORD


def _folded(cell: str) -> str:
    text = unicodedata.normalize("NFKC", cell).strip().lower()
    return text.replace("\N{MINUS SIGN}", "-").replace("\N{EN DASH}", "-")
