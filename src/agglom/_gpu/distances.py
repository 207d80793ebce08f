"""Tiles of distances, summed directly from the metric's record."""

from typing import Any

import torch
import triton
import triton.language as tl

from agglom._gpu.codegen import device_function
from agglom._metrics.builder import Blocks, Rows
from agglom._metrics.metric import Metric
from agglom._metrics.points import Points
from agglom._runtime.arrays import Array
from agglom._runtime.layouts import pair_count
from agglom._runtime.workers import Workers

TILE = {"ROWS": 64, "COLUMNS": 128, "num_warps": 4}
_PADDING = 128


@triton.jit
def measure_tile(
    x,
    y,
    x_stride,
    y_stride,
    variables,
    width,
    zero,
    START: tl.constexpr,
    STEP: tl.constexpr,
    FINISH: tl.constexpr,
):
    """`x` and `y` point at the first variable of a column and of a row of cases."""
    count = (variables + tl.zeros((1, 1), tl.int32)).to(zero.dtype)
    x_summary = tl.load(x + (width - 1).to(tl.int64) * x_stride)
    y_summary = tl.load(y + (width - 1).to(tl.int64) * y_stride)
    sums = START(zero, zero)
    for _ in range(variables):
        sums = STEP(zero, *sums, tl.load(x), tl.load(y), count, x_summary, y_summary)
        x += x_stride
        y += y_stride
    return FINISH(zero, *sums, count, x_summary, y_summary)


@triton.jit(do_not_specialize=["first_row", "row_count", "column_count", "variables", "width"])
def distance_tiles(
    x, y, out, undefined, x_stride, y_stride, first_row, row_count, column_count, variables, width,
    START: tl.constexpr, STEP: tl.constexpr, FINISH: tl.constexpr,
    CONDENSED: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    top, left = first_row + tl.program_id(1) * ROWS, tl.program_id(0) * COLUMNS
    if CONDENSED and left + COLUMNS <= top:
        return
    rows, columns = top + tl.arange(0, ROWS)[:, None], left + tl.arange(0, COLUMNS)[None, :]
    zero = tl.zeros((ROWS, COLUMNS), x.dtype.element_ty)
    distances = measure_tile(
        x + rows, y + columns, x_stride, y_stride, variables, width, zero, START, STEP, FINISH
    )
    wanted, rows = (rows < row_count) & (columns < column_count), rows.to(tl.int64)
    if CONDENSED:
        wanted &= rows < columns
        starts = rows * (2 * column_count - 3 - rows) // 2 - 1
    else:
        starts = rows * column_count
    tl.store(out + starts + columns, distances, wanted)
    if tl.max((wanted & (distances != distances)).to(tl.int32)):
        tl.store(undefined, 1)


def metric_functions(metric: Metric, precision: int) -> dict[str, Any]:
    return {
        name.upper(): device_function(program, precision)
        for name, program in metric.programs._asdict().items()
    }


def by_variable(cases: Array) -> Array:
    """Transposed, and padded so that tiles load whole vectors without masks."""
    padded = cases.new_zeros((cases.shape[1], triton.cdiv(len(cases), _PADDING) * _PADDING))
    padded[:, : len(cases)] = cases.T
    return padded


class FusedBlocks(Blocks):
    def __init__(self, points: Points) -> None:
        super().__init__(points)
        self._transposed = by_variable(self.values)

    def _cases(self, chosen: Rows) -> tuple[Array, int]:
        cases = self.values[chosen]
        return self._transposed if isinstance(chosen, slice) and not chosen.start else by_variable(
            cases
        ), len(cases)

    def _fill(self, rows: Rows, columns: Rows, out: Array, workers: Workers) -> bool:
        """False if a distance is NaN."""
        (x, height), (y, width) = self._cases(rows), self._cases(columns)
        undefined = torch.zeros(1, dtype=torch.int32, device=x.device)
        # Bands of about ten milliseconds leave room for Ctrl-C and progress.
        band = _PADDING * min(2048, max(1, int(1e11 / (width * (30 + len(x)) * _PADDING))))
        for top in range(0, height, band):
            grid = (triton.cdiv(width, TILE["COLUMNS"]), triton.cdiv(min(band, height - top), TILE["ROWS"]))
            distance_tiles[grid](
                x, y, out, undefined, x.stride(0), y.stride(0), top, height, width, self.points.variables, len(x),
                CONDENSED=out.ndim == 1, **metric_functions(self.points.metric, x.element_size()), **TILE,
            )  # fmt: skip
            if undefined.item():
                return False
            workers.report("distances", min(top + band, height), height)
        return True

    # Where a distance is NaN, the array version finds the pair and names it.

    def between(self, rows: Rows, columns: slice) -> Array:
        out = self.values.new_empty((len(self.values[rows, :0]), columns.stop - columns.start))
        return out if self._fill(rows, columns, out, Workers()) else super().between(rows, columns)

    def write_square(self, out: Array, workers: Workers) -> None:
        everyone = slice(0, len(self.values))
        if not self._fill(everyone, everyone, out, workers):
            super().write_square(out, workers)
        out.fill_diagonal_(0)

    def write_condensed(self, out: Array, workers: Workers) -> None:
        everyone = slice(0, len(self.values))
        if pair_count(len(self.values)) and not self._fill(everyone, everyone, out, workers):
            super().write_condensed(out, workers)
