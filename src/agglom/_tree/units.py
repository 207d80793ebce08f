"""Keeps squares in range where only ratios matter."""

import numpy as np


def largest_finite(values: np.ndarray) -> float:
    """The largest finite magnitude, or 1 in place of 0."""
    largest = max(values.max(initial=0), -values.min(initial=0))
    if not np.isfinite(largest):
        largest = np.abs(values).max(where=np.isfinite(values), initial=0)
    return largest or 1


def unit_scaled(values: np.ndarray) -> np.ndarray:
    """Values over their largest finite magnitude, so that they can be squared whatever their units."""
    return values / largest_finite(values)
