"""Tells the columns of numbers that name the cases from those that measure them."""

import re

import numpy as np

from agglom._files.sheet import SAMPLE, Column

_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|ids|uid|identifier|zip|zipcode|postcode|fips|geoid)|"
    r"id[\W_].*|unnamed: ?0.*)|.*[a-z]I[Dd]"
)
# These names can also belong to a measurement, so their values must all differ as well.
_LIKELY_ID_NAME = re.compile(
    r"(?i)(.*[\W_])?(no|nr|num|number|code|key)\.?|(user|case|customer|row)(id|no|num)|"
    r"#|n°|case|row|index|idx|obs|record|serial|label|name|subject|participant|respondent|patient|sample"
)
_LEADING_ZERO = re.compile(r"0\d+")
# With fewer cases than this, a variable may well count up by chance.
_FEWEST_TO_JUDGE = 5


def identifies(column: Column) -> str | None:
    """Why a column is taken to number or name the cases, if it is."""
    if not _may_be_codes(column):
        return None
    names = (column.name, column.alias or "")
    if any(map(_ID_NAME.fullmatch, names)):
        return "an identifier"
    if any(map(_LIKELY_ID_NAME.fullmatch, names)) and column.distinct_share > 0.9:
        return "an identifier"
    values = _present(column)
    steps = np.diff(values)
    fewest = _FEWEST_TO_JUDGE if column.named else 3
    counts_by_one = len(values) >= fewest and ((steps == 1).all() or (steps == -1).all())
    if counts_by_one and not column.numbers.is_word.any():
        return "row numbers"
    if any(_LEADING_ZERO.fullmatch(str(cell)) for cell in column.cells[:SAMPLE].tolist()):
        return "codes with leading zeros"
    return None


def query_possible_identifiers(variables: list[Column], leading: Column | None, labelled: bool) -> None:
    """Stop at a column of distinct whole numbers that could as well be an identifier as a variable."""
    suspects = [column for column in variables if _may_identify(column, column is leading, labelled)]
    # Several such columns are rankings, and a lone variable is meant to be used.
    if len(suspects) == 1 and len(variables) > 1:
        raise _query(suspects[0].name)


def query_codes_before_names(variables: list[Column], before: list[Column]) -> None:
    """Where the variables follow the names, distinct whole numbers ahead of the names are likely codes."""
    ahead = [column for column in variables if column in before]
    for column in ahead if len(ahead) < len(variables) else ():
        values = _present(column)
        whole = _may_be_codes(column) and (values >= 0).all()
        telling = len(values) >= _FEWEST_TO_JUDGE or (values >= 1000).all()
        if whole and telling and len(np.unique(values)) > 0.9 * len(values):
            raise _query(column.name)


def _query(name: str) -> ValueError:
    return ValueError(
        f"the column {name} holds distinct whole numbers, and may be an identifier. If it is, give "
        f'--exclude "{name}" or --label "{name}"; if not, name it with the others in --variables'
    )


def _may_identify(column: Column, is_leading: bool, labelled: bool) -> bool:
    values = column.numbers.values
    if len(values) < 2 * _FEWEST_TO_JUDGE or not (_may_be_codes(column) and column.numbers.is_number.all()):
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


def _may_be_codes(column: Column) -> bool:
    return column.is_whole and not column.is_money


def _present(column: Column) -> np.ndarray:
    return column.numbers.values[column.numbers.is_number]
