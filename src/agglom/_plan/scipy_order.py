"""Plans for the drop-ins, when ties must fall as SciPy's do."""

from agglom._inputs.job import Job
from agglom._plan.choice import room_on_host
from agglom._plan.plan import Plan
from agglom._plan.ways import FEWEST_POOL_ROWS, SCRATCH_ROWS, base_bytes, centres_refusal
from agglom._rules.rule import Rule
from agglom._runtime.layouts import pair_count

# Up to this many cases, SciPy's order of merges costs about what the fastest loop does.
_SCIPY_ORDER_CASES, _DIRECT_SCIPY_ORDER_CASES = 40, 100


def starts_in_scipy_order(job: Job) -> bool:
    """Whether a drop-in should not try the fastest loop first. Prim's is no slower than the textbook's."""
    return job.n <= _SCIPY_ORDER_CASES or (job.textbook and job.rule.without_matrix == "spanning")


def tries_direct_textbook(n: int, rule: Rule) -> bool:
    """Whether a drop-in's small call gains by trying the textbook loop before SciPy's order."""
    return n > _DIRECT_SCIPY_ORDER_CASES and rule.without_matrix != "spanning"


def plan_in_scipy_order(job: Job, *, stores_distances: bool) -> Plan | None:
    """None if the matrix does not fit. `stores_distances` says that a condensed copy is made first."""
    rule, square, triangle = job.rule, 8 * job.n**2, 8 * pair_count(job.n)
    loop = "spanning" if rule.without_matrix == "spanning" else "chain" if rule.reducible else "sequential"
    base, matrix = base_bytes(job) + stores_distances * triangle, square if rule.reducible else triangle
    room = room_on_host(base + matrix) - base
    if matrix <= room:
        return Plan("matrix", loop, "triangle", "float64", base + matrix)
    # Where no route is faster than quadratic, rows made on demand lose little.
    if loop == "chain" and centres_refusal(job) and room >= 8 * job.n * (FEWEST_POOL_ROWS + SCRATCH_ROWS):
        return Plan(
            "matrix", loop, "rows", "float64", base + int(room), pool=int(room) - 8 * job.n * SCRATCH_ROWS
        )
    return None
