"""The nearest-neighbour chain as SciPy runs it, which decides how its ties fall under a reducible rule.

Follow nearest neighbours until two clusters point at each other, merge them, and go on from what is left of
the chain (Murtagh, 1983). A chain starts at the lowest name. Among equally near neighbours the previous link
comes first, and then the lowest name. A union takes the higher of its two names.
"""

from typing import Any

import numpy as np

from agglom._nearest.row_minimum import GONE, nearest_in_row
from agglom._nearest.rows import Rows, drop, entry_of, needs_packing, pack, read_row, rows_in, unite
from agglom._nearest.table import (
    CHAIN_LENGTH,
    FINISHED,
    LIVE_ROWS,
    NOT_A_NUMBER,
    PAUSED,
    SPARE,
    WIDTH,
    record,
)
from agglom._runtime.compile import inlined, kernel, signed


@inlined
def _holds(chain: np.ndarray, place_of: np.ndarray, length: int, name: int) -> bool:
    """`place_of` may hold anything for a name that is not in the chain."""
    return 0 <= place_of[name] < length and chain[place_of[name]] == name


@inlined
def _swapped(rows: Rows) -> Rows:
    return Rows(*rows[:5], rows.other, rows.one, *rows[7:])


@kernel
def advance(rule: Any, matrix: np.ndarray, table: np.ndarray, budget: int) -> int:
    """Merge until about `budget` distances have been read. The merges are recorded unsorted."""
    rows, whole = rows_in(matrix, table), table.view(np.int64)
    chain, place_of = whole[SPARE], whole[SPARE + 1]
    length, lowest, in_one = rows.counts[CHAIN_LENGTH], 0, -1
    while budget > 0 and rows.counts[LIVE_ROWS] > 1:
        if needs_packing(rows):
            budget, in_one = budget - pack(matrix, table, budget), -1
            continue
        if not length:
            while rows.row_of[lowest] < 0:
                lowest += 1
            chain[0], place_of[lowest], length = lowest, 0, 1
        tip, previous = chain[length - 1], chain[max(length - 2, 0)]
        row, previous_row = rows.row_of[tip], rows.row_of[previous]
        # The row that was read last is usually the previous link's, which a merge needs again.
        rows, in_other, in_one = _swapped(rows), in_one, tip
        read_row(rows, row, rows.one)
        rows.rank[row] = GONE
        distance, rank = nearest_in_row(rows.one, signed(0), rows.counts[WIDTH], rows.rank)
        rows.rank[row], budget = tip, budget - rows.counts[WIDTH]
        if distance == -np.inf:
            return NOT_A_NUMBER
        if distance == np.inf:
            drop(rows, tip)
            length -= 1
            continue
        # Only rounding can lead further back than the previous link, which is then just as near.
        if length < 2 or not (
            rows.one[previous_row] == distance or _holds(chain, place_of, length, signed(rank))
        ):
            chain[length], place_of[signed(rank)] = rank, length
            length += 1
            continue
        if in_other != previous:
            read_row(rows, previous_row, rows.other)
        rows = rows if tip > previous else _swapped(rows)
        low, high, d_ab = min(tip, previous), max(tip, previous), matrix[entry_of(row, previous_row)]
        unite(rule, rows, rows.row_of[high], rows.row_of[low], d_ab, max(row, previous_row))
        record(table, low, high, d_ab, False)
        drop(rows, low)
        length, in_one = length - 2, -1
    rows.counts[CHAIN_LENGTH] = length
    return PAUSED if rows.counts[LIVE_ROWS] > 1 else FINISHED
