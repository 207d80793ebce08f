"""Tells when float32 sums are exact. They then give the bits of float64 sums, at up to four times the speed.

Scales, counts, presences and pixels are all small whole numbers.
"""

import numpy as np

from agglom._metrics.metric import Metric
from agglom._runtime.arrays import read_only
from agglom._runtime.compile import kernel
from agglom._runtime.formulas import maximum, minimum
from agglom._runtime.lanes import infinity, lane_count, lanewise, least, load, negated

# Half of what float32 counts to, since a term may add two values.
_LARGEST_SUM = 2.0**23
_FEWEST_VARIABLES, _FEWEST_CASES = 8, 64
# Adding this to a small number rounds it to a whole one.
_ROUNDER = 1.5 * 2.0**52


@lanewise
def _is_fractional(value: float) -> bool:
    return (value + _ROUNDER) - _ROUNDER != value


@lanewise
def _widen(value: float, lowest: float, highest: float) -> tuple[float, float]:
    return minimum(lowest, value), maximum(highest, value)


@kernel
def _span(values: np.ndarray) -> float:
    """The length of a range that holds the values and 0; infinite as soon as a value is not whole."""
    lanes = lane_count(values)
    lowest = infinity(load(values, 0))
    highest = negated(lowest)
    for first in range(0, len(values), lanes):
        some = load(values, min(first, len(values) - lanes))
        if _is_fractional(some):
            return np.inf
        lowest, highest = _widen(some, lowest, highest)
    return max(-least(negated(highest)), 0.0) - min(least(lowest), 0.0)


def sums_exactly_in_float32(metric: Metric, cases: np.ndarray) -> bool:
    """`cases` are prepared, float64 and C-contiguous. False also where they are too few to gain by it."""
    n, width = cases.shape
    if not metric.whole_terms or width < _FEWEST_VARIABLES or n < _FEWEST_CASES or cases.item(-1) % 1:
        return False
    span = _span(read_only(cases.reshape(-1)))
    return span < _LARGEST_SUM and width * span**metric.power < _LARGEST_SUM
