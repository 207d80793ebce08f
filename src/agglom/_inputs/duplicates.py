"""Finds equal cases, so that each set of them can be clustered as one weighted case."""

import numpy as np

from agglom._runtime.arrays import Array, as_float, beside, block_elements, namespace, row_blocks, to_host


def first_equal_case(values: Array) -> np.ndarray | None:
    """For each case, the first one equal to it. None if they all differ.

    Sorting by a random projection brings equal cases together, far faster than sorting whole rows.
    """
    xp, (n, width) = namespace(values), values.shape
    direction = beside(np.random.default_rng(0).random(width) / width + 1 / width, values) / 2
    blocks = list(row_blocks(n, width, block_elements(values)))
    keys = xp.concat([_project(as_float(values[rows, :], 8), direction) for rows in blocks])
    ordered = xp.sort(keys, stable=False)
    if not xp.any(ordered[1:] == ordered[:-1]):
        return None
    order = xp.argsort(keys, stable=False)
    repeats = [np.zeros(1, np.bool_)]
    for rows in row_blocks(n - 1, width, block_elements(values)):
        run = xp.take(values, order[rows.start : rows.stop + 1], axis=0)
        repeats.append(to_host(xp.all(run[1:, :] == run[:-1, :], axis=1)))
    is_new, cases = ~np.concatenate(repeats), to_host(order)
    if is_new.all():
        return None
    first = np.empty(n, np.int64)
    first[cases] = np.minimum.reduceat(cases, np.flatnonzero(is_new))[np.cumsum(is_new) - 1]
    return first


def _project(block: Array, direction: Array) -> Array:
    # A matrix product may round equal rows differently, by where they lie in its tiles.
    if isinstance(block, np.ndarray):
        return np.einsum("ij,j->i", block, direction)
    return namespace(block).sum(block * direction, axis=1)
