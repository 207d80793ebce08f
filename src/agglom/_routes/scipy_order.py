"""Merging in the order of SciPy's three loops, and with its roundings, so that ties fall as they do there."""

from typing import Any

import numpy as np

from agglom._inputs.job import Job
from agglom._merge.chain import Chain
from agglom._merge.heap_order import merge_in_heap_order
from agglom._merge.prim import prim_steps
from agglom._merge.spanning import merges_along
from agglom._merge.sums import merge_connected_sums
from agglom._merges import Merges, completed
from agglom._plan.plan import Plan
from agglom._routes.matrix import fill_rows, filled_triangle, row_source
from agglom._routes.run import Outcome
from agglom._rules.unsquared import SCIPY_RULES
from agglom._runtime.arrays import to_host
from agglom._runtime.compile import kernel
from agglom._runtime.layouts import rectangle, upper_triangle


def _unsquared(job: Job, values: np.ndarray) -> np.ndarray:
    if job.rule.squared:
        spans = job.workers.split(len(values), 1)
        job.workers.run(lambda _, start, stop: np.sqrt(values[start:stop], out=values[start:stop]), spans)
    return values


def _square(job: Job) -> np.ndarray:
    values = np.empty(job.n * job.n)
    fill_rows(job, row_source(job), rectangle(job.n, job.n), values, stage="distances")
    return _unsquared(job, values).reshape(job.n, job.n)


@kernel
def name_by_highest_case(merges: Merges, highest: np.ndarray) -> None:
    for merge in range(len(merges.low)):
        low = merges.low[merge]
        merges.low[merge], merges.high[merge] = highest[low], highest[merges.high[merge]]
        highest[low] = max(merges.low[merge], merges.high[merge])


def _rows_on_demand(job: Job, pool_bytes: int) -> tuple[np.ndarray, Any]:
    source, layout = row_source(job), rectangle(1, job.n)

    def load(row: int, out: np.ndarray) -> None:
        fill_rows(job, source, layout, out, row)
        _unsquared(job, out)

    return np.empty((min(job.n, pool_bytes // (8 * job.n)), job.n)), load


def _chain(job: Job, plan: Plan) -> Merges:
    pool, load = _rows_on_demand(job, plan.pool) if plan.search == "rows" else (_square(job), None)
    clusters: Any = (job.sizes, np.zeros(job.n))
    merges = Chain(SCIPY_RULES[job.rule], pool, load, np.arange(job.n), clusters, None).run(job.workers)
    # Where rounding puts a merge just below one inside it, the case that stands for each side decides.
    name_by_highest_case(merges, np.arange(job.n))
    return merges


def run_as_sklearn(job: Job) -> Merges:
    """For Ward's rule on cases with a connectivity."""
    assert job.constraints
    assert job.constraints.neighbours
    merges = merge_connected_sums(
        to_host(job.source.values), job.constraints.neighbours, job.sizes, job.workers
    )
    return completed(merges, job.n, "first")


def run_in_scipy_order(job: Job, plan: Plan) -> Outcome:
    """The heights are distances, also under a rule that works on their squares."""
    job = job._replace(textbook=True)
    if plan.loop == "sequential":
        matrix = _unsquared(job, filled_triangle(job, row_source(job), upper_triangle(job.n)))
        links = merge_in_heap_order(SCIPY_RULES[job.rule], matrix, job.sizes, job.workers)
    else:
        found = prim_steps(_square(job), job.workers) if plan.loop == "spanning" else _chain(job, plan)
        stages = np.argsort(found.height, kind="stable")
        links = Merges(*(column[stages] for column in found))
    merges = completed(merges_along(links, job.n), job.n, "first")
    return Outcome(merges, None, True, links if plan.loop == "spanning" else None)
