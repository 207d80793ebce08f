"""Whatever the cells, a reader gives a well-formed result or a ValueError."""

import contextlib

import numpy as np

from agglom._files.cases import read_cases
from agglom._files.matrix import read_matrix
from agglom._files.reading import Reading

CELLS = [
    "",
    "",
    "0",
    "0",
    "1",
    "2",
    "3",
    "1.5",
    "2,5",
    "1.234",
    "2020",
    "a",
    "b",
    "id",
    "NA",
    "Total",
    "yes",
    "inf",
    "1e308",
]


def test_random_grids(tmp_path):
    rng, path, read = np.random.default_rng(0), tmp_path / "cells.csv", {"cases": 0, "matrices": 0}
    for _ in range(600):
        cells = rng.choice(CELLS, rng.integers(2, 9))
        widths = rng.integers(1, 5, rng.integers(1, 8))
        widths = widths if rng.random() < 0.4 else np.full_like(widths, widths[0])
        path.write_text("\n".join(";".join(rng.choice(cells, width)) for width in widths))
        with contextlib.suppress(ValueError):
            cases = read_cases(str(path), Reading(separator=";", categories=rng.random() < 0.2))
            assert cases.values.shape == (len(cases.names or cases.rows), len(cases.variables))
            read["cases"] += 1
        with contextlib.suppress(ValueError):
            distances, names = read_matrix(str(path), Reading(separator=";"))
            assert names is None or distances.shape == (len(names), len(names))
            read["matrices"] += 1
    assert min(read.values()) > 20
