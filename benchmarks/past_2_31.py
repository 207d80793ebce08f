"""Clusters a matrix of more than 2 ** 31 distances, and checks the trees. It needs about 10 GB.

The cases lie on a line in tight groups of known width, so the heights of the top merges are known too.
"""

import time

import numpy as np

import agglom

CASES, GROUPS = 66_000, 100


def main() -> None:
    random = np.random.default_rng(0)
    group = random.permutation(CASES) % GROUPS
    places = (10 * group + random.random(CASES)).astype(np.float32)
    print(f"{CASES * (CASES - 1) // 2:,} distances")
    for method in ("complete", "median"):
        started = time.perf_counter()
        plan = agglom.plan(places[:, None], method, route="matrix")
        tree = agglom.cluster(places[:, None], method, route="matrix")
        labels = tree.cut(k=GROUPS)
        assert len(set(zip(labels.tolist(), group.tolist(), strict=True))) == GROUPS
        assert tree.heights[-GROUPS] < 1 < 9 < tree.heights[-GROUPS + 1]
        assert method != "complete" or tree.heights[-1] == np.ptp(places)
        print(f"{method}: {plan}, {time.perf_counter() - started:.0f} s")

    condensed = agglom.distances(places[:, None], condensed=True)
    assert len(condensed) > 2**31
    heights = agglom.cluster_distances(condensed, "single").heights
    assert np.array_equal(heights, np.sort(np.diff(np.sort(places))))
    print("single, from the condensed matrix: right")


if __name__ == "__main__":
    main()
