"""Times `agglom.divide` against R's `diana`: python benchmarks/divisive.py [cases] [variables].

Needs Rscript with the package cluster. Both times are CPU seconds, from the cases to the tree.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import agglom

R_PROGRAM = """
x <- as.matrix(read.table(commandArgs(TRUE)[1]))
seconds <- system.time(tree <- cluster::diana(x, keep.diss = FALSE, keep.data = FALSE))
cat(sprintf("%.17g", c(seconds[[1]] + seconds[[2]], sort(tree$height))))
"""


def main(cases: int = 3000, variables: int = 10) -> None:
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(cases, variables))
    centres = 4 * rng.normal(size=(12, variables))
    for name, data in {"clustered": noise + centres[rng.integers(12, size=cases)], "noise": noise}.items():
        agglom.divide(data)
        start = time.process_time()
        tree = agglom.divide(data)
        seconds = time.process_time() - start
        with tempfile.TemporaryDirectory() as folder:
            np.savetxt(path := Path(folder, "cases.txt"), data)
            printed = subprocess.check_output(["Rscript", "-e", R_PROGRAM, path])
        r_seconds, *heights = map(float, printed.split())
        np.testing.assert_allclose(tree.heights, heights, rtol=1e-12)
        print(f"{name}: agglom {seconds:.2f} s, R {r_seconds:.2f} s, ratio {r_seconds / seconds:.0f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
