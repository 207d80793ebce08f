"""Carries out a plan."""

import numpy as np

from agglom._inputs.job import Job
from agglom._merge.merges import Merges, completed, empty_merges
from agglom._plan import Plan
from agglom._routes import matrix


def run(job: Job, plan: Plan) -> tuple[Merges, np.ndarray | None]:
    """All the merges in stage order, and the tied stages if the loop records them."""
    if job.n == 1:
        return empty_merges(0), None
    if plan.loop == "sequential":
        return matrix.sequential(job)
    merges = matrix.spanning(job) if plan.loop == "spanning" else getattr(matrix, plan.loop)(job, plan.memory)
    return completed(merges, job.n, job.ties), None
