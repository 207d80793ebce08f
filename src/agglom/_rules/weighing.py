"""Turns distances between cases into a rule's distances between weighted cases."""

from typing import Any

import numpy as np

from agglom._rules.rule import Cluster
from agglom._runtime.compile import kernel, unsigned
from agglom._runtime.layouts import Layout


@kernel
def weigh_rows(
    rule: Any, values: np.ndarray, layout: Layout, weights: np.ndarray, first_row: int, start: int, stop: int
) -> None:
    for row in range(start, stop):
        own = first_row + row
        for column in range(layout.first[row], layout.stop[row]):
            place = unsigned(layout.offset[row] + column)
            a, b = Cluster(weights[min(own, column)], 0.0), Cluster(weights[max(own, column)], 0.0)
            values[place] = rule.start(np.float64(values[place]), a, b)
