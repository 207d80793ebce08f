"""A whole round in one pass: fold the triangle into a smaller one, and find every row's minimum."""

import numpy as np
import torch
import triton
import triton.language as tl

from agglom._gpu.codegen import device_function
from agglom._merge.merges import Merges, Ties, tie_ranks
from agglom._nearest.device_triangle import DeviceTriangle
from agglom._nearest.neighbours import Neighbours
from agglom._rules.rule import Rule
from agglom._runtime.arrays import Array, beside, to_host
from agglom._runtime.layouts import pair_count

TILE = {"SIDE": 64, "num_warps": 8}
_NO_RANK = tl.constexpr(-(2**31) + 1)


@triton.jit
def _row_start(position, count):
    """The entry for (position, j) is at this plus j, counting the spare entry in front."""
    position = position.to(tl.int64)
    return position * (2 * count - 3 - position) // 2


@triton.jit
def _entries(old, count, rows, columns, wanted):
    index = tl.where(rows < columns, _row_start(rows, count) + columns, _row_start(columns, count) + rows)
    return tl.load(old + index, wanted, other=0.0)


@triton.jit
def _sides(numbers, count, positions):
    """d_ab, then the size and height of a, then those of b."""
    at = numbers + positions
    return (
        tl.load(at),
        tl.load(at + count),
        tl.load(at + 2 * count),
        tl.load(at + 3 * count),
        tl.load(at + 4 * count),
    )


@triton.jit
def _best(values, ranks, AXIS: tl.constexpr):
    best = tl.min(values, AXIS, keep_dims=True)
    return best, tl.max(tl.where(values == best, ranks, _NO_RANK), AXIS, keep_dims=True)


@triton.jit(do_not_specialize=["old_count", "count"])
def fold_tiles(
    old, new, integers, numbers, tile_best, tile_rank, old_count, count,
    UPDATE: tl.constexpr, FOLDS: tl.constexpr, SIDE: tl.constexpr,
):  # fmt: skip
    """`integers` has each new position's rank, then its old positions a and b; without FOLDS, its group."""
    across, down = tl.program_id(0), tl.program_id(1)
    if across < down:
        return
    rows, columns = down * SIDE + tl.arange(0, SIDE)[:, None], across * SIDE + tl.arange(0, SIDE)[None, :]
    wanted = (rows < columns) & (columns < count)
    i, j = tl.minimum(rows, count - 1), tl.minimum(columns, count - 1)
    a_i, a_j = tl.load(integers + count + i), tl.load(integers + count + j)
    if FOLDS:
        b_i, b_j = tl.load(integers + 2 * count + i), tl.load(integers + 2 * count + j)
        row, column = _sides(numbers, count, i), _sides(numbers, count, j)
        row_merges, column_merges = a_i != b_i, a_j != b_j
        zero = tl.zeros((SIDE, SIDE), old.dtype.element_ty)
        to_a = _entries(old, old_count, a_i, a_j, wanted)
        to_b = _entries(old, old_count, a_i, b_j, wanted & column_merges)
        b_to_a = _entries(old, old_count, b_i, a_j, wanted & row_merges)
        b_to_b = _entries(old, old_count, b_i, b_j, wanted & row_merges & column_merges)
        to_a = tl.where(row_merges, UPDATE(zero, to_a, b_to_a, *row, column[1], column[2]), to_a)
        to_b = tl.where(row_merges, UPDATE(zero, to_b, b_to_b, *row, column[3], column[4]), to_b)
        values = tl.where(column_merges, UPDATE(zero, to_a, to_b, *column, row[1] + row[3], row[0]), to_a)
        tl.store(new + _row_start(rows, count) + columns, values, wanted)
    else:
        wanted &= a_i != a_j
        values = tl.load(old + _row_start(rows, count) + columns, wanted)
    values = tl.where(wanted, tl.where(values == values, values, -float("inf")), float("inf"))
    # Each cluster gets one partial minimum from every tile in its column, then one from each in its row.
    best, rank = _best(values, tl.load(integers + i), 0)
    at = down.to(tl.int64) * count + columns
    tl.store(tile_best + at, best, columns < count)
    tl.store(tile_rank + at, rank, columns < count)
    best, rank = _best(values, tl.load(integers + j), 1)
    at = (across + 1).to(tl.int64) * count + rows
    tl.store(tile_best + at, best, rows < count)
    tl.store(tile_rank + at, rank, rows < count)


@triton.jit(do_not_specialize=["tiles", "count"])
def combine_tiles(tile_best, tile_rank, out, tiles, count, SIDE: tl.constexpr):
    columns = tl.program_id(0) * SIDE + tl.arange(0, SIDE)[None, :]
    best = tl.full((SIDE, SIDE), float("inf"), tile_best.dtype.element_ty)
    rank = tl.full((SIDE, SIDE), _NO_RANK, tl.int32)
    for first in range(0, tiles, SIDE):
        rows = first + tl.arange(0, SIDE)[:, None]
        at, wanted = rows.to(tl.int64) * count + columns, (rows < tiles) & (columns < count)
        values, ranks = (
            tl.load(tile_best + at, wanted, other=float("inf")),
            tl.load(tile_rank + at, wanted, other=_NO_RANK),
        )
        better = (values < best) | ((values == best) & (ranks > rank))
        best, rank = tl.where(better, values, best), tl.where(better, ranks, rank)
    best, rank = _best(best, rank, 0)
    tl.store(out + columns, best.to(tl.float64), columns < count)
    tl.store(out + count + columns, rank.to(tl.float64), columns < count)


class FusedTriangle(DeviceTriangle):
    """Rounds that merge too few pairs to repay a whole pass are left to the array version."""

    def __init__(self, rule: Rule, values: Array, size: np.ndarray, ties: Ties) -> None:
        super().__init__(rule, values, size, ties)
        # The kernels do not look for ties.
        self.saw_tie = True
        self._spare: Array = None
        self._found: Neighbours | None = None

    def _search(self, names: np.ndarray, group: np.ndarray) -> Neighbours:
        found, self._found = self._found, None
        if found is None and self._repays(len(names) / 4) and self.positions.names.min() >= 0:
            found = self._pass(len(group), self.values, [group], None)
        return found or super()._search(names, group)

    def _repays(self, merges: float) -> bool:
        count = len(self.positions.names)
        return count < 20_000 or merges > count / 100

    def merge(self, merges: Merges) -> None:
        if not self._repays(len(merges.low)):
            super().merge(merges)
            return
        positions, old_count = self.positions, len(self.positions.names)
        unions = positions.unite(merges)
        kept = positions.compact()
        places, sides = np.searchsorted(kept, unions.places), np.stack([kept, kept])
        numbers = np.zeros((5, len(kept)))
        numbers[:3] = positions.height, positions.size, positions.height
        sides[:, places] = unions.a, unions.b
        numbers[1:, places] = unions.size_a, unions.height_a, unions.size_b, unions.height_b
        new = self.values.new_empty(pair_count(len(kept)) + 1) if self._spare is None else self._spare
        self._found = self._pass(old_count, new, list(sides), numbers)
        self.values, self._spare = new, self.values

    def _pass(
        self, old_count: int, new: Array, integers: list[np.ndarray], numbers: np.ndarray | None
    ) -> Neighbours:
        names, old, precision = self.positions.names, self.values, self.values.element_size()
        count, tiles = len(names), triton.cdiv(len(names), TILE["SIDE"])
        tile_best, tile_rank = (
            old.new_empty((tiles + 1, count)),
            old.new_empty((tiles + 1, count), dtype=torch.int32),
        )
        fold_tiles[tiles, tiles](
            old, new, beside(np.array([tie_ranks(names, self._ties), *integers], np.int32), old),
            old if numbers is None else beside(numbers.astype(f"f{precision}"), old),
            tile_best, tile_rank, old_count, count,
            UPDATE=None if numbers is None else device_function(self._rule.update_program, precision),
            FOLDS=numbers is not None, enable_fp_fusion=False, **TILE,
        )  # fmt: skip
        out = old.new_empty((2, count), dtype=torch.float64)
        combine_tiles[(triton.cdiv(count, 32),)](tile_best, tile_rank, out, tiles + 1, count, SIDE=32)
        distance, rank = to_host(out)
        return self._checked(names.copy(), rank.astype(np.int64), distance, False)
