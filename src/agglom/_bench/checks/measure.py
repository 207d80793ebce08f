"""The distances between cases, in float64, in the units that the linkage works in."""

from typing import Any, NamedTuple

import numpy as np

from agglom._bench.cell import Cell
from agglom._runtime.extras import require

ON_SQUARES = ("ward", "centroid", "median")
# Products cancel, so they are used only where direct sums would be slow.
_WIDE = 48


class Tolerance(NamedTuple):
    relative: float
    absolute: float

    def lowered(self, values: np.ndarray) -> np.ndarray:
        return values - self.relative * np.abs(values) - self.absolute

    def allows(self, found: Any, expected: Any) -> np.ndarray:
        return np.isclose(found, expected, rtol=self.relative, atol=self.absolute)


def _as_points(cases: np.ndarray, metric: str) -> np.ndarray | None:
    """Points whose Euclidean distances, or their squares, are the metric's; None if there are none."""
    if metric not in ("euclidean", "sqeuclidean", "cosine", "correlation", "seuclidean", "mahalanobis"):
        return None
    points = cases.astype(np.float64)
    if metric == "correlation":
        points -= points.mean(axis=1, keepdims=True)
    if metric in ("cosine", "correlation"):
        points /= np.sqrt(2 * np.einsum("ij,ij->i", points, points))[:, None]
    points -= points.mean(axis=0)
    if metric == "seuclidean":
        points /= points.std(axis=0, ddof=1)
    if metric == "mahalanobis":
        points = points @ np.linalg.cholesky(np.linalg.inv(np.atleast_2d(np.cov(points.T))))
    return points


class Measure:
    def __init__(self, cases: np.ndarray, cell: Cell) -> None:
        self._cell, points = cell, _as_points(cases, cell.metric)
        self._euclidean = points is not None
        self.points = cases.astype(np.float64) if points is None else points
        rooted = cell.metric in ("euclidean", "seuclidean", "mahalanobis")
        self._squares_heights = rooted and cell.method in ON_SQUARES
        self.squared = self._euclidean and (self._squares_heights or not rooted)
        self.norms = np.einsum("ij,ij->i", self.points, self.points)
        some = np.arange(0, len(cases), max(1, len(cases) // 50))
        self._typical = float(self.from_cases(some, some).mean())

    @property
    def cost(self) -> float:
        """Rough nanoseconds for one distance."""
        d = self.points.shape[1]
        return 8 + (
            d / 16 if self._euclidean and d >= _WIDE else d * (8 if self._cell.metric_keywords else 1)
        )

    def tolerance(self, float32: bool) -> Tolerance:
        return Tolerance(5e-4, 2e-6 * self._typical) if float32 else Tolerance(1e-8, 1e-11 * self._typical)

    def working(self, heights: np.ndarray) -> np.ndarray:
        return heights * np.abs(heights) if self._squares_heights else heights

    def from_cases(self, rows: Any, columns: Any = slice(None)) -> np.ndarray:
        cdist = require("scipy.spatial.distance", "bench").cdist
        x, y = self.points[rows], self.points[columns]
        if not self._euclidean:
            return cdist(x, y, self._cell.metric, **self._cell.metric_keywords)
        if x.shape[1] < _WIDE:
            squares = cdist(x, y, "sqeuclidean")
        else:
            norms = self.norms[rows][:, None] + self.norms[columns]
            squares = norms - 2 * (x @ y.T)
            close = squares < 1e-5 * norms
            for row in np.flatnonzero(close.any(axis=1)):
                squares[row, close[row]] = cdist(x[row, None], y[close[row]], "sqeuclidean")[0]
        return squares if self.squared else np.sqrt(squares)
