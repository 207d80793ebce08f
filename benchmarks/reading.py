"""Times what reads a tree: cuts, tables, pictures, scores and the report.

Run `python benchmarks/reading.py`. With `--cpu` it counts the processor time of all threads instead of
the time on the clock, which is steadier on a busy machine.
"""

import argparse
import io
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn import metrics

import agglom

Clock = Callable[[], float]
COUNTS = range(2, 21)


def best_time(work: Callable[[], object], clock: Clock, repeats: int = 3) -> float:
    """The best of a few runs, which leaves out compilation."""
    times = []
    for _ in range(repeats):
        start = clock()
        work()
        times.append(clock() - start)
    return min(times)


def random_tree(n: int) -> agglom.Tree:
    """Random pairs join in rounds. Reading a tree costs the same however it was made."""
    rng = np.random.default_rng(0)
    live, sizes, rounds, formed = np.arange(n), np.ones(2 * n - 1), [], n
    while len(live) > 1:
        live, count = rng.permutation(live), max(len(live) // 3, 1)
        pairs, unions = live[: 2 * count].reshape(-1, 2), np.arange(formed, formed + count)
        sizes[unions] = sizes[pairs].sum(axis=1)
        rounds.append(np.column_stack([pairs, np.sqrt(n / (2 * n - 1 - unions)), sizes[unions]]))
        live, formed = np.concatenate([live[2 * count :], unions]), formed + count
    return agglom.Tree.from_scipy(np.concatenate(rounds))


def clustered_cases(n: int, variables: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    return 3 * rng.normal(size=(12, variables))[rng.integers(12, size=n)] + rng.normal(size=(n, variables))


def time_a_million_leaves(clock: Clock) -> None:
    tree = random_tree(1_000_000)

    def draw() -> None:
        figure = Figure(figsize=(7, 9))
        tree.plot(5, highlight=0, ax=figure.add_subplot())
        figure.savefig(io.BytesIO(), format="png")

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "saved.tree")
        for name, work in {
            "cut": lambda: tree.cut(k=10),
            "table": tree.table,
            "leaves": tree.leaves,
            "plot, saved as PNG": draw,
            "save": lambda: tree.save(path),
            "load": lambda: agglom.Tree.load(path),
        }.items():
            print(f"1,000,000 leaves, {name}: {best_time(work, clock):.3f} s", flush=True)


def time_scores(variables: int, clock: Clock) -> None:
    cases = clustered_cases(10_000, variables)
    tree = agglom.cluster(cases)
    peers = {
        "silhouette": metrics.silhouette_score,
        "calinski_harabasz": metrics.calinski_harabasz_score,
        "davies_bouldin": metrics.davies_bouldin_score,
    }
    ours = best_time(lambda: tree.scores(cases, COUNTS), clock)
    cuts, start = tree.cut(COUNTS).T, clock()
    expected = {name: [score(cases, labels) for labels in cuts] for name, score in peers.items()}
    theirs = clock() - start
    table = tree.scores(cases, COUNTS)
    for name, values in expected.items():
        np.testing.assert_allclose(table[name], values, rtol=1e-6)
    print(f"scores, 10,000 x {variables}: {ours:.2f} s; scikit-learn {theirs:.1f} s; {theirs / ours:.0f}x")


def time_the_report(clock: Clock) -> None:
    cases, tree = clustered_cases(100_000, 10), random_tree(100_000)
    size = len(agglom.report(tree, cases) or "")
    seconds = best_time(lambda: agglom.report(tree, cases), clock, repeats=1)
    print(f"report, 100,000 x 10: {seconds:.1f} s, {size / 1e6:.1f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu", action="store_true", help="count processor time")
    parser.add_argument("--variables", type=int, nargs="+", default=[28], help="widths to score")
    arguments = parser.parse_args()
    clock = time.process_time if arguments.cpu else time.perf_counter
    time_a_million_leaves(clock)
    for variables in arguments.variables:
        time_scores(variables, clock)
    time_the_report(clock)


if __name__ == "__main__":
    main()
