"""Keeps squares in range where only ratios matter."""

import numpy as np


def unit_scaled(values: np.ndarray) -> np.ndarray:
    """Values over their largest finite magnitude, so that they can be squared whatever their units."""
    return values / (np.abs(values).max(where=np.isfinite(values), initial=0) or 1)
