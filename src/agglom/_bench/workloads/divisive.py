"""Top-down trees. No peer in Python builds one."""

import numpy as np

import agglom
from agglom._bench.cell import Cell
from agglom._bench.checks.measure import Measure
from agglom._bench.checks.shape import Merges, Shape, Wrong, check_well_formed
from agglom._bench.checks.tree import sampled_stages
from agglom._bench.workloads import trees
from agglom._bench.workloads.workload import Call, Check, Entry, Workload

_LARGEST_CHECKED = 3000


def _splinter_group(square: np.ndarray) -> np.ndarray:
    totals, moved = square.sum(axis=1), np.zeros(len(square), bool)
    case, to_group = totals.argmax(), np.zeros(len(square))
    for count in range(1, len(square) - 1):
        moved[case] = True
        to_group += square[case]
        gains = np.where(moved, 0, (totals - to_group) / (len(square) - count - 1) - to_group / count)
        if gains[case := gains.argmax()] <= 0:
            return moved
    moved[case] = True
    return moved


def _checker(cell: Cell, cases: np.ndarray) -> Check:
    """It repeats some splits, and so suits data without ties."""
    measure = Measure(cases, cell._replace(method="complete"))

    def check(merges: Merges, contender: str, float32: bool) -> str:
        check_well_formed(merges, cell.n)
        shape = Shape(merges.children)
        stages = [
            stage for stage in sampled_stages(cell.n, 30) if shape.size[cell.n + stage] <= _LARGEST_CHECKED
        ]
        for stage in stages:
            members = shape.members(cell.n + stage)
            square = measure.from_cases(members, members)
            if not measure.tolerance(float32).allows(merges.heights[stage], square.max()):
                raise Wrong(f"the height of stage {stage + 1:,} is not its cluster's diameter")
            on_left = np.arange(len(members)) < shape.size[merges.children[stage, 0]]
            if np.ptp(1 * (_splinter_group(square) == on_left)):
                raise Wrong(f"stage {stage + 1:,} does not split off the splinter group")
        return f"{len(stages)} splits repeated"

    return check


def _ours(entry: Entry) -> Call:
    cases, metric = entry.place(entry.given), trees.our_metric(entry.cell)
    return Call(lambda: agglom.divide(cases, metric), trees.from_tree)


DIVIDE = Workload({"agglom": _ours}, _checker, least_work=lambda cell: trees.pair_work(cell, 2))
