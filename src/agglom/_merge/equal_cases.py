"""The textbook's first merges, of equal cases at height 0, on a matrix of the distinct cases only.

Giving a case the weight of its copies would round differently, and ties would then fall differently. So each
case with copies gets two rows. One grows by the textbook's own updates, in the textbook's order; the other
stands for every copy that is still alone. Under a rule that copies do not move, the first row is enough.
"""

from typing import Any, NamedTuple

import numpy as np

from agglom._inputs.duplicates import first_equal_case
from agglom._metrics.metric import Metric
from agglom._nearest.rows import drop, entry_of, open_rows, read_pair, rows_in, unite
from agglom._nearest.table import CASES, HIGH, SPARE, STAGES, TIED, record
from agglom._rules.rule import Rule
from agglom._runtime.compile import inlined, kernel, signed, unsigned

# The most rows that repay the trouble, as a share of the cases: without the updates, and with them.
_MOST_ROWS, _MOST_ROWS_TO_REPLAY = 0.85, 0.55


class Copies(NamedTuple):
    first_equal: np.ndarray  # by case, as is the next
    following: np.ndarray  # the next equal case, or -1
    chosen: np.ndarray  # the case of each row
    replays: bool  # whether a case with copies has its second row


@kernel
def _choose_rows(first_equal: np.ndarray, following: np.ndarray, chosen: np.ndarray, replays: bool) -> int:
    latest, count = chosen, 0
    for case in range(len(first_equal)):
        following[case] = -1
        if first_equal[case] != case:
            following[latest[first_equal[case]]] = case
        latest[first_equal[case]] = case
    for case in range(len(first_equal)):
        if first_equal[case] == case:
            chosen[count] = case
            count += 1
            if replays and following[case] >= 0:
                chosen[count] = following[case]
                count += 1
    return count


def find_copies(rule: Rule, metric: Metric, cases: np.ndarray) -> Copies | None:
    """None if there is little to gain."""
    if not rule.pools_equal_cases or metric.function or (first_equal := first_equal_case(cases)) is None:
        return None
    # Under some metrics only the second row would show that a case is not at 0 from its copies.
    replays = not (rule.unmoved_by_copies and metric.grows_with_gaps)
    following, chosen = np.empty((2, len(cases)), np.int64)
    count = _choose_rows(first_equal, following, chosen, replays)
    most = len(cases) * (_MOST_ROWS_TO_REPLAY if replays else _MOST_ROWS)
    return Copies(first_equal, following, chosen[:count], replays) if count <= most else None


@inlined
def _only_copies_are_at_zero(matrix: np.ndarray, first_equal: np.ndarray, chosen: np.ndarray) -> bool:
    unexpected = 0
    for entry in range(unsigned(len(chosen) * (len(chosen) - 1) // 2)):
        unexpected += not matrix[entry] > 0
    for row in range(1, len(chosen)):
        if first_equal[chosen[row]] != chosen[row]:
            if matrix[entry_of(row, row - 1)] != 0:
                return False
            unexpected -= 1
    return not unexpected


@inlined
def _record_stages(table: np.ndarray, first_equal: np.ndarray, following: np.ndarray, last: bool) -> None:
    """Each but the last merge of a set of copies is tied."""
    n, previous = len(first_equal), table.view(np.int64)[SPARE]
    for case in range(n):
        if following[case] >= 0:
            previous[following[case]] = case
    for step in range(n):
        case = n - 1 - step if last else step
        if last and first_equal[case] != case:
            record(table, previous[case], case, 0.0, previous[case] != first_equal[case])
        copy = following[case] if not last and first_equal[case] == case else -1
        while copy >= 0:
            record(table, case, copy, 0.0, following[copy] >= 0)
            copy = following[copy]


@kernel
def merge_copies(rule: Any, matrix: np.ndarray, table: np.ndarray, copies: Copies, last: bool) -> bool:
    """Open a matrix of the chosen cases, and merge. False if the metric does not tell cases from copies."""
    first_equal, following, chosen, replays = copies
    if not _only_copies_are_at_zero(matrix, first_equal, chosen):
        return False
    rows = rows_in(matrix, table)
    open_rows(matrix, table, len(chosen), signed(0), signed(1))
    rows.counts[CASES] = len(first_equal)
    for case in range(len(first_equal)):
        rows.row_of[case] = -1
    for row in range(len(chosen)):
        rows.rank[row], rows.row_of[chosen[row]] = -chosen[row] if last else chosen[row], row
    _record_stages(table, first_equal, following, last)
    for stage in range(rows.counts[STAGES]):
        first = first_equal[table.view(np.int64)[HIGH, stage]]
        grown = rows.row_of[first]
        if not replays:
            rows.size[grown] += 1
            continue
        # The side with the lower name is the lone copy if ties go to the last.
        a, b = (grown + 1, grown) if last else (grown, grown + 1)
        if last:
            rows.rank[a], rows.rank[b] = rows.rank[b], rows.rank[a]
        read_pair(rows, a, b)
        unite(rule, rows, a, b, 0.0, grown)
        if not table[TIED, stage]:
            drop(rows, following[first])
    return True
