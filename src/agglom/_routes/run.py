"""Carries out a plan."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from agglom._inputs.job import Job
from agglom._merge.spanning import merges_along
from agglom._merges import Merges, completed, empty_merges
from agglom._metrics.points import Points
from agglom._plan.plan import Plan
from agglom._routes import centres, device, matrix
from agglom._routes.constrained import merge_constrained
from agglom._runtime.arrays import computes_in_place
from agglom._runtime.devices import working_beside


class Outcome(NamedTuple):
    merges: Merges  # all of them, in stage order
    tied: np.ndarray | None  # the stages at which a side had an equally close rival, if the loop records them
    saw_tie: bool  # False only if no cluster that was searched for had two equally near neighbours
    links: Merges | None = None  # from a spanning tree: a case on either side of each finite stage


def run(job: Job, plan: Plan) -> Outcome:
    if job.n == 1:
        return Outcome(empty_merges(0), None, False)
    with working_beside(job.source.values):
        if job.constraints:
            return Outcome(completed(merge_constrained(job, plan.search), job.n, job.ties), None, True)
        if plan.loop == "sequential":
            merges, tied = matrix.sequential(job, _downloaded_rows(job))
            return Outcome(merges, tied, bool(tied.any()))
        if plan.route == "centres":
            merges, saw_tie = centres.merge_centres(job, plan)
        else:
            merges, saw_tie = getattr(device if plan.route == "device" else matrix, plan.loop)(job, plan.pool)
    if job.textbook and plan.loop == "spanning":
        # Single linkage does no arithmetic, so with distinct heights there is only one possible tree.
        if len(np.unique(merges.height)) < job.n - 1:
            return run(job, replace(plan, loop="sequential"))
        return Outcome(merges_along(merges, job.n), np.zeros(job.n - 1, np.bool_), False)
    if plan.loop == "spanning":
        return Outcome(completed(merges_along(merges, job.n), job.n, job.ties), None, saw_tie, merges)
    return Outcome(completed(merges, job.n, job.ties), None, saw_tie)


def _downloaded_rows(job: Job) -> device.DownloadedRows | None:
    source = job.source
    if isinstance(source, Points) and computes_in_place(source.values) and not source.metric.function:
        return device.DownloadedRows(source)
    return None
