"""The one place that picks a route, from the rule's traits, the sizes, the device and the memory."""

from collections.abc import Iterator
from dataclasses import dataclass

from agglom._inputs.job import Job
from agglom._nearest.triangle import buffer_length
from agglom._runtime.layouts import pair_count
from agglom._runtime.limits import format_bytes, free_memory

TEXTBOOK_CASES = 2000
_BYTES_PER_CASE = 256


@dataclass(frozen=True)
class Plan:
    """How a job will run."""

    route: str
    loop: str
    dtype: str
    memory: int
    seconds: float


def is_textbook(n: int, route: str) -> bool:
    return n <= TEXTBOOK_CASES and route in ("auto", "matrix")


def _candidates(job: Job, budget: float) -> Iterator[Plan]:
    dtype, base = f"float{8 * job.precision}", _BYTES_PER_CASE * job.n
    if job.rule.without_matrix == "spanning" and not job.textbook:
        yield Plan("matrix", "spanning", dtype, base + pair_count(job.n) * job.precision, 0)
    if job.rule.reducible and not job.textbook:
        yield Plan("matrix", "rounds", dtype, base + buffer_length(job.n) * job.precision, 1)
    yield Plan("matrix", "sequential", dtype, base + pair_count(job.n) * job.precision, 2)
    if job.rule.reducible:
        yield Plan("matrix", "chain", dtype, int(min(budget, base + job.n**2 * job.precision)), 3)


def choose(job: Job, route: str, memory: float) -> Plan:
    budget = memory if job.textbook else min(memory, free_memory())
    plans = [plan for plan in _candidates(job, budget) if plan.memory <= budget]
    if not plans:
        raise MemoryError(format_bytes(budget))
    return plans[0]
