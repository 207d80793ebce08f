"""The routes for a job with constraints: a flagged matrix, or the graph of neighbours."""

import numpy as np

from agglom._inputs.job import Job
from agglom._merge.connected import merge_connected_cases, merge_connected_centres
from agglom._merge.constrained import merge_under_constraints
from agglom._merges import Merges
from agglom._metrics.points import Points
from agglom._routes.matrix import filled_triangle, row_source
from agglom._rules.rule import Centres
from agglom._runtime.arrays import to_host
from agglom._runtime.layouts import lower_triangle


def merge_constrained(job: Job, search: str) -> Merges:
    """Returns the finite merges, in order."""
    rule, constraints, points = job.rule, job.constraints, job.source
    assert constraints
    if search == "triangle":
        matrix = filled_triangle(job, row_source(job), lower_triangle(job.n))
        merges = merge_under_constraints(rule, matrix, job.sizes, constraints, job.ties, job.workers)
        # Neighbours need not be the closest pair, so two centres can coincide, and rounding goes either way.
        return merges._replace(height=np.maximum(merges.height, 0)) if rule.squared else merges
    assert isinstance(points, Points)
    assert constraints.neighbours
    arguments = (
        points._replace(values=to_host(points.values)),
        constraints.neighbours,
        job.sizes,
        job.ties,
        job.workers,
    )
    if search == "neighbours":
        assert isinstance(rule.without_matrix, Centres)
        return merge_connected_centres(rule.without_matrix, *arguments)
    return merge_connected_cases(rule, *arguments)
