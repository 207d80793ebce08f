"""Distances on any array-API backend, in blocks, straight from the metric's record."""

from typing import Any

from agglom._metrics.points import Points
from agglom._runtime.arrays import (
    Array,
    arange,
    as_float,
    block_elements,
    constant,
    empty,
    evaluate,
    itemsize,
    namespace,
    row_blocks,
)
from agglom._runtime.workers import Workers

# Below this many variables, direct sums make fewer passes over a block than a product and its repair.
_FEWEST_FOR_PRODUCT = 6


def direct_sums(points: Points, x: Array, y: Array) -> Array:
    """Distances between cases whose leading axes broadcast together. The variables are the last axis."""
    programs = points.metric.programs
    pair = (points.variables, x[..., -1], y[..., -1])
    sums = evaluate(programs.start, x)
    for variable in range(points.variables):
        sums = evaluate(programs.step, *sums, x[..., variable], y[..., variable], *pair)
    return evaluate(programs.finish, *sums, *pair)


class Blocks:
    """Blocks of the distances among some points."""

    def __init__(self, points: Points) -> None:
        self.points = points
        self._xp = xp = namespace(points.values)
        metric = points.metric
        self._by_product = (
            bool((metric.square or metric).squared_euclidean) and points.variables >= _FEWEST_FOR_PRODUCT
        )
        if self._by_product:
            # Float64 is untouched by TF32 and autocast, and shifting by a case keeps whole numbers whole.
            self._shifted = as_float(points.values, 8) - as_float(points.values[:1, :], 8)
            self._norms = xp.sum(self._shifted * self._shifted, axis=1)

    def between(self, rows: slice, columns: slice) -> Array:
        values, xp = self.points.values, self._xp
        if self._by_product:
            squares = self._squares(rows, columns)
            return evaluate(self.points.metric.programs.finish, squares, self.points.variables, 0.0, 0.0)
        block = direct_sums(self.points, values[rows, None, :], values[None, columns, :])
        if xp.any(undefined := xp.isnan(block)):
            row, column = (int(index[0]) for index in xp.nonzero(undefined))
            raise self.points.undefined_error(rows.start + row, columns.start + column)
        return block

    def _squares(self, rows: slice, columns: slice) -> Array:
        """|x|^2 + |y|^2 - 2xy, with a direct sum wherever cancellation could have spoilt it."""
        values, xp = self.points.values, self._xp
        norms = self._norms[rows, None] + self._norms[None, columns]
        squares = norms - 2 * (self._shifted[rows, :] @ self._shifted[columns, :].T)
        wanted_error = 1e-6 if itemsize(values) == 4 else 5e-11
        spoilt = squares <= norms * ((self.points.variables + 4) * 2.0**-52 / wanted_error)
        row, column = xp.nonzero(spoilt)
        repaired = empty(row.shape, squares)
        for part in row_blocks(row.shape[0], self.points.variables, block_elements(values)):
            x = as_float(xp.take(values[rows, :], row[part], axis=0), 8)
            differences = x - as_float(xp.take(values[columns, :], column[part], axis=0), 8)
            repaired[part] = xp.sum(differences * differences, axis=1)
        squares[spoilt] = repaired
        return squares

    def _rows(self, count: int, width: int, workers: Workers) -> Any:
        # Blocks stay a small share of the result, which bounds the peak memory.
        elements = min(block_elements(self.points.values), max(count * width // 128, 1 << 16))
        for rows in row_blocks(count, width, elements):
            yield rows
            workers.report("distances", rows.stop, count)

    def rectangle(self, first_column: int, dtype: Any, workers: Workers) -> Array:
        """From the points before `first_column` to the rest."""
        columns = slice(first_column, self.points.count)
        out = empty((first_column, columns.stop - first_column), self.points.values, dtype)
        for rows in self._rows(*out.shape, workers):
            out[rows, :] = self._xp.astype(self.between(rows, columns), dtype)
        return out

    def square(self, dtype: Any, workers: Workers, out: Array = None) -> Array:
        """All distances. Each is computed once and mirrored, so that the result is symmetric to the bit."""
        n, xp = self.points.count, self._xp
        out = empty((n, n), self.points.values, dtype) if out is None else out
        for rows in self._rows(n, n, workers):
            write_mirrored(out, rows, xp.astype(self.between(rows, slice(rows.start, n)), dtype))
        return out

    def condensed(self, dtype: Any, workers: Workers) -> Array:
        n, xp = self.points.count, self._xp
        out = empty((n * (n - 1) // 2,), self.points.values, dtype)
        for rows in self._rows(n, n, workers):
            block = xp.astype(self.between(rows, slice(rows.start, n)), dtype)
            start, stop = (row * (2 * n - row - 1) // 2 for row in (rows.start, rows.stop))
            out[start:stop] = block[above_diagonal(block)]
        return out


def above_diagonal(block: Array) -> Array:
    return arange(0, block.shape[0], block)[:, None] < arange(0, block.shape[1], block)[None, :]


def write_mirrored(square: Array, rows: slice, block: Array) -> None:
    """Write rows from the diagonal rightwards, and as columns too. Only entries above the diagonal count."""
    xp, height = namespace(block), block.shape[0]
    corner = xp.where(above_diagonal(block[:, :height]), block[:, :height], constant(0.0, block))
    square[rows, rows] = corner + corner.T
    if rows.stop < square.shape[0]:
        square[rows, rows.stop :] = block[:, height:]
        square[rows.stop :, rows] = block[:, height:].T
