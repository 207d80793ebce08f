"""Decides what each column is for: the labels, a variable, or nothing."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from agglom._files.grid import Column
from agglom._files.reading import Reading, listed

TRUTH = {"yes": 1.0, "true": 1.0, "y": 1.0, "no": 0.0, "false": 0.0, "n": 0.0}

_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|ids|uid|identifier|zip|zipcode|postcode|fips|geoid)|"
    r"id[\W_].*|unnamed: ?0.*)|.*[a-z]I[Dd]"
)
# These names can also belong to a measurement, so their values must all differ as well.
_LIKELY_ID_NAME = re.compile(
    r"(?i)(.*[\W_])?(no|nr|num|number|code|key)\.?|(user|case|customer|row)(id|no|num)|"
    r"#|n°|case|row|index|idx|obs|record|serial|label|name|subject|participant|respondent|patient|sample"
)
_NUMBER_WITH_UNIT = re.compile(r"[<>~≈≤≥]?\s*[-+]?\d+(?:[.,]\d+)?\s*(?P<unit>\D{0,8})")
# With fewer cases than this, a variable may well count up by chance.
_FEWEST_TO_JUDGE = 5


class Roles(NamedTuple):
    label: Column | None
    variables: list[Column]


def assign_roles(columns: list[Column], reading: Reading) -> Roles:
    excluded = _find_all(columns, reading.exclude)
    chosen = _find_all(columns, reading.variables)
    for column in _find_all(columns, reading.nominal):
        column.categorical = True
    free = [column for column in columns if column not in excluded and column not in chosen]
    if reading.label is None:
        label = _find_label(free)
    else:
        label = None if reading.label.lower() == "none" else _find(columns, reading.label)
    if chosen:
        return Roles(label, [column for column in chosen if column not in excluded])

    free = [column for column in free if column is not label]
    reasons = {column: _reason_to_leave_out(column, len(free) == 1, reading) for column in free}
    variables = [column for column in free if not reasons[column]]
    if not variables:
        variables = [column for column in free if is_yes_or_no(column)]
    leading = next(
        (column for column in columns if not (column.numbers.missing.all() or is_text(column))), None
    )
    if label is not None and (label.categorical or is_text(label)):
        _query_codes_before_names(variables, columns[: columns.index(label)])
    _query_possible_identifiers(variables, leading, labelled=label is not None)
    if left_out := [f"{column.name} ({reasons[column]})" for column in free if column not in variables]:
        reading.notes.append(f"Columns left out: {listed(left_out)}. --variables can name them.")
    return Roles(label, variables)


def is_text(column: Column) -> bool:
    """Whether a column holds words, as opposed to numbers of which some are spoilt."""
    present = np.count_nonzero(~column.numbers.missing)
    if 5 * np.count_nonzero(column.words) <= 4 * present:
        return False
    sample = [_NUMBER_WITH_UNIT.fullmatch(column.texts[row]) for row in np.flatnonzero(column.words)[:200]]
    units = Counter(match["unit"] for match in sample if match)
    return 2 * max(units.values(), default=0) <= max(len(sample), 2)


def is_yes_or_no(column: Column) -> bool:
    words = np.flatnonzero(column.words)
    return len(words) > 0 and all(column.texts[row].lower() in TRUTH for row in words)


def _reason_to_leave_out(column: Column, alone: bool, reading: Reading) -> str | None:
    if column.numbers.missing.all():
        return "empty"
    if reason := None if alone else _identifies(column):
        return reason
    if column.categorical or is_text(column):
        if reading.categories and not _distinct_share(column) > 0.9:
            return None
        return "codes for categories" if column.categorical else "text"
    return None


def _find_label(columns: list[Column]) -> Column | None:
    """The first column of words that tells most cases apart; failing that, an identifier."""
    texts = [column for column in columns if column.categorical or is_text(column)]
    texts = [column for column in texts if not is_yes_or_no(column)]
    for least_share in (0.9, 0.5):
        if found := [column for column in texts if _distinct_share(column) > least_share]:
            # Dates and serial codes tell cases apart too, but a name does it better.
            return min(found, key=lambda column: sum(map(str.isdigit, column.texts[0])) > 3)
    others = [column for column in columns if not column.numbers.missing.all()]
    return next(filter(_identifies, others), None) if len(others) > 1 else None


def _distinct_share(column: Column) -> float:
    return len(set(column.texts) - {""}) / len(column.texts)


def _identifies(column: Column) -> str | None:
    """Why a column is taken to number or name the cases, if it is."""
    values = column.values[~np.isnan(column.values)]
    if (np.trunc(values) != values).any() or column.is_money:
        return None
    names = (column.name, column.alias or "")
    if any(map(_ID_NAME.fullmatch, names)):
        return "an identifier"
    if any(map(_LIKELY_ID_NAME.fullmatch, names)) and _distinct_share(column) > 0.9:
        return "an identifier"
    steps = np.diff(values)
    fewest = _FEWEST_TO_JUDGE if column.named else 3
    if len(values) >= fewest and ((steps == 1).all() or (steps == -1).all()) and not column.words.any():
        return "row numbers"
    if any(re.fullmatch(r"0\d+", str(cell)) for cell in column.cells[:200]):
        return "codes with leading zeros"
    return None


def _query_possible_identifiers(variables: list[Column], leading: Column | None, labelled: bool) -> None:
    """Stop at a column of distinct whole numbers that could as well be an identifier as a variable."""
    suspects = [column for column in variables if _may_identify(column, column is leading, labelled)]
    # Several such columns are rankings, and a lone variable is meant to be used.
    if len(suspects) == 1 and len(variables) > 1:
        raise _query(suspects[0].name)


def _query_codes_before_names(variables: list[Column], before: list[Column]) -> None:
    """Where the variables follow the names, distinct whole numbers ahead of the names are likely codes."""
    ahead = [column for column in variables if column in before]
    for column in ahead if len(ahead) < len(variables) else ():
        values = column.values[~np.isnan(column.values)]
        whole = (np.trunc(values) == values).all() and (values >= 0).all() and not column.is_money
        telling = len(values) >= _FEWEST_TO_JUDGE or (values >= 1000).all()
        if whole and telling and len(np.unique(values)) > 0.9 * len(values):
            raise _query(column.name)


def _query(name: str) -> ValueError:
    return ValueError(
        f"the column {name} holds distinct whole numbers, and may be an identifier. If it is, give "
        f'--exclude "{name}" or --label "{name}"; if not, name it with the others in --variables'
    )


def _may_identify(column: Column, is_leading: bool, labelled: bool) -> bool:
    values = column.values
    if len(values) < 2 * _FEWEST_TO_JUDGE or (np.trunc(values) != values).any() or column.is_money:
        return False
    ordered = np.sort(values)
    span, rising = ordered[-1] - ordered[0] + 1, (values == ordered).all()
    if (np.diff(ordered) == 0).any():
        return False
    if span == len(values) or not is_leading:
        return bool(span == len(values))
    same_length = ordered[0] >= 1000 and len(f"{ordered[0]:.0f}") == len(f"{ordered[-1]:.0f}")
    # Where the cases have names already, the evidence must be stronger.
    if labelled:
        return bool(rising and (same_length or span < 10 * len(values)))
    return bool(same_length or rising or span < 2 * len(values))


def _key(name: str) -> str:
    return re.sub(r"[\s_]+", "", name).casefold()


def _matches(columns: list[Column], name: str) -> list[Column]:
    """By exact name, then by name in any case and spacing, then by position."""
    return (
        [column for column in columns if name in (column.name, column.alias)]
        or [
            column
            for column in columns
            if _key(name) in (_key(column.name), _key(column.alias or column.name))
        ]
        or (columns[int(name) - 1 : int(name)] if name.isdecimal() and int(name) else [])
    )


def _find(columns: list[Column], name: str) -> Column:
    found = _matches(columns, name.strip())
    if len(found) > 1:
        raise ValueError(f"{len(found)} columns are called {name}; give its position instead")
    if not found:
        names = [column.alias or column.name for column in columns]
        raise ValueError(f"there is no column {name}; the columns are {listed(names, 40)}")
    return found[0]


def _find_all(columns: list[Column], specifications: Sequence[str]) -> list[Column]:
    """Columns given as "a,b" or "a:d". A name that itself has such a mark is tried whole first."""
    found = []
    for specification in specifications:
        for part in [specification] if _matches(columns, specification) else specification.split(","):
            ends = [part] if _matches(columns, part) else part.split(":", 1)
            positions = [columns.index(_find(columns, end)) for end in ends]
            found += columns[min(positions) : max(positions) + 1]
    return list(dict.fromkeys(found))
