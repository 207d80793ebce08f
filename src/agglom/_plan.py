"""The one place that picks a route, from the rule's traits, the sizes, the device and the memory.

Each way of running a job states its memory and a rough time. The fastest that fits is taken.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np

from agglom._gpu.available import can_fuse
from agglom._inputs.job import Job, Stored
from agglom._inputs.numbers import MOST_CASES
from agglom._metrics.interval import SQEUCLIDEAN
from agglom._metrics.metric import Metric
from agglom._metrics.points import Points
from agglom._metrics.sparse import SparsePoints
from agglom._metrics.tiles import Tiles, measuring_cost, pair_cost
from agglom._nearest.triangle import buffer_length
from agglom._rules.rule import Centres, Rule
from agglom._runtime.arrays import beside, computes_in_place, is_cuda, namespace, to_host
from agglom._runtime.devices import UNCHECKED_BYTES, free_memory_beside
from agglom._runtime.layouts import pair_count
from agglom._runtime.limits import format_bytes, free_memory
from agglom._runtime.workers import Workers

TEXTBOOK_CASES = 2000
_BYTES_PER_CASE = 200
# The chain's pool, and the rows that it holds while it rebuilds an evicted one.
_FEWEST_POOL_ROWS, _SCRATCH_ROWS = 32, 32
# Nanoseconds of launches in any job on a device, with fused kernels and without; its speed over one core.
_FUSED_OVERHEAD, _ARRAY_OVERHEAD, _DEVICE_SPEED = 1.2e7, 4e8, 500
# Routes round differently, so a choice that followed the real number of threads would change tied trees.
_NOMINAL_THREADS = 2
_PROBED_CASES = 256
_FEWEST_TO_SPAN = 800
# Rounds hand their last few clusters to the sequential loop, which needs a triangle of its own.
_HANDED_OVER_CASES = 1000
# Up to this many cases, SciPy's order of merges costs about what the fastest loop does.
_SCIPY_ORDER_CASES, _DIRECT_SCIPY_ORDER_CASES = 40, 100
_BYTES_PER_NEIGHBOUR, _BYTES_PER_GRAPH_ENTRY = 64, 130
# In nanoseconds. A longer call repays Python and threads. A chunk of a batch keeps its cases in cache, and
# an item of one must leave room for Ctrl-C. A part of a batch, or a round, must repay a task's round trip.
_DIRECT_CALL, _CHUNK, _CHUNKED_ITEM, _PART, _SHARDED_ROUND = 1.5e6, 2e6, 5e7, 2e8, 1e7
_PART_VALUES = 1_000_000


@dataclass(frozen=True)
class Plan:
    """How a job will run: its `route`, `loop`, `search`, `dtype`, `memory` in bytes, and `on_device`."""

    route: str
    loop: str  # sequential, rounds, chain, spanning, greedy or graph
    search: str  # for nearest clusters: triangle, rows, descent, sweep, products, neighbours or pairs
    dtype: str  # of the values that decide
    memory: int  # working bytes, where the merging happens
    on_device: bool = False
    cost: float = field(default=0, repr=False)  # rough nanoseconds, only to compare plans
    pool: int = field(
        default=0, repr=False
    )  # host bytes for the chain's rows, or for taking over stalled rounds
    host_search: str = field(default="", repr=False)  # takes over if a device cannot tell neighbours apart

    def __str__(self) -> str:
        place = "on the array's device" if self.on_device else "on the host"
        memory = format_bytes(self.memory)
        return f"route {self.route} ({self.loop}, {self.search}), {self.dtype}, {memory} {place}"


def textbook_cases(route: str) -> int:
    return TEXTBOOK_CASES if route in ("auto", "matrix") else 0


def is_textbook(n: int, route: str) -> bool:
    return n <= textbook_cases(route)


def direct_costs(metric: Metric | None, n: Any, width: Any) -> Any:
    """Rough nanoseconds of the direct kernels, for one job or for arrays of them."""
    measuring = measuring_cost(metric, width, 8) if metric else 1
    return 500 + n * (100 + 2 * width) + n * (n / 2) * (3 + measuring)


def most_direct_cases(metric: Metric | None, width: int) -> int:
    return int(np.searchsorted(direct_costs(metric, np.arange(1, 4096), width), _DIRECT_CALL))


def fits_in_chunk(cases: np.ndarray, costs: np.ndarray) -> np.ndarray:
    return (cases <= TEXTBOOK_CASES) & (costs <= _CHUNKED_ITEM)


def chunk_numbers(costs: np.ndarray) -> np.ndarray:
    return (np.cumsum(costs) * (1 / _CHUNK)).astype(np.int64)


def batch_parts(costs: np.ndarray, values: np.ndarray, threads: int) -> list[tuple[int, int]]:
    """Spans of items for an executor: at least one, a few for each thread, and none long or heavy."""
    longest = min(_PART, max(_CHUNK, costs.sum() / (4 * threads)))
    numbers = np.cumsum(np.maximum(costs / longest, values / _PART_VALUES)).astype(np.int64)
    return list(pairwise([0, *(np.flatnonzero(np.diff(numbers)) + 1).tolist(), len(costs)]))


def repays_sharding(searches: int, live: int, variables: int) -> bool:
    return searches * min(live * (0.2 + variables / 50), 100 * 2.0 ** min(variables, 40)) > _SHARDED_ROUND


def _base_bytes(job: Job) -> int:
    """Bookkeeping, and a packed copy of the data."""
    if isinstance(job.source, SparsePoints):
        return job.n * _BYTES_PER_CASE + 32 * job.source.values.size
    width = job.source.values.shape[1] if isinstance(job.source, Points) else 0
    return job.n * (_BYTES_PER_CASE + 8 * width)


def _measuring(job: Job) -> float:
    source = job.source
    return (
        0
        if isinstance(source, Stored)
        else pair_cost(source)
        if isinstance(source, Points)
        else source.pair_cost
    )


def _sequential_plan(job: Job, cost: float = 0) -> Plan:
    """Constraints add a byte of flags to each pair."""
    memory = _base_bytes(job) + pair_count(job.n) * (job.precision + bool(job.constraints))
    return Plan("matrix", "sequential", "triangle", f"float{8 * job.precision}", memory, cost=cost)


def _matrix_plans(job: Job) -> Iterator[Plan]:
    source, n, threads = job.source, job.n, _NOMINAL_THREADS
    dtype, base, pairs, row = f"float{8 * job.precision}", _base_bytes(job), pair_count(n), n * job.precision
    measuring = _measuring(job)
    yield _sequential_plan(job, pairs * (measuring / threads + 10))
    if job.constraints or not job.rule.reducible:
        return
    pool, scratch = _FEWEST_POOL_ROWS * row, _SCRATCH_ROWS * row
    yield Plan(
        "matrix", "chain", "rows", dtype, base + pool + scratch, False, n * n * (4 * measuring + 8), pool
    )
    if job.rule.without_matrix == "spanning":
        copies = not isinstance(source, Stored) or source.rows > n
        memory = base + copies * pairs * job.precision
        yield Plan("matrix", "spanning", "triangle", dtype, memory, cost=pairs * (measuring + 3) / threads)
    else:
        pool = pair_count(min(n, _HANDED_OVER_CASES)) * job.precision
        memory = base + buffer_length(n) * job.precision + pool
        cost = 3e6 + pairs * (measuring + 6 + job.precision) / threads
        yield Plan("matrix", "rounds", "triangle", dtype, memory, cost=cost, pool=pool)


def _centres_refusal(job: Job) -> str | None:
    rule, source = job.rule, job.source
    if isinstance(source, Stored):
        return "it needs the cases themselves, not their distances"
    if isinstance(source, SparsePoints):
        return "the centres of sparse rows are dense"
    if job.constraints and not job.constraints.only_neighbours:
        return "cannot_link and apart need the matrix"
    if job.constraints and source.metric.function:
        return "with a connectivity, a metric that is a function needs the matrix"
    if job.constraints and rule.over_pairs:
        return None
    if rule.without_matrix is None:
        return f"{rule.name} linkage does not follow from the clusters' centres"
    if isinstance(rule.without_matrix, Centres) and not source.metric.squared_euclidean:
        return f"{rule.name} linkage needs a matrix, except on whole cases under a squared Euclidean metric"
    return None


def _share_nearby(points: Points) -> float:
    """The share of a sample that lies about as near to a case as its neighbours do: low if well clustered."""
    cases = beside(np.random.default_rng(0).integers(points.count, size=_PROBED_CASES), points.values)
    sample = to_host(namespace(points.values).take(points.values, cases, axis=0))
    square = Tiles(points._replace(values=sample, metric=SQEUCLIDEAN)).square(np.float64, Workers(1))
    third_nearest = np.partition(square, 3, axis=1)[:, 3]
    return float(np.mean(square <= 3 * np.median(third_nearest)))


def _centres_plans(job: Job, on_device: bool) -> Iterator[Plan]:
    points, n, threads = job.source, job.n, _NOMINAL_THREADS
    assert isinstance(points, Points)
    metric, d, spans = points.metric, points.variables, job.rule.without_matrix == "spanning"
    loop = "spanning" if spans else "rounds" if job.rule.reducible else "greedy"
    host = Plan(
        "centres", loop, "rows", "float64", n * (_BYTES_PER_CASE + d * (16 if spans else 24)), cost=math.inf
    )
    if metric.function:
        yield host
        return
    # The k-d tree leaves a number of centres to visit that grows fast with the variables, as on noise.
    # Spanning trees search less, but gain nothing from clusters, since they must search across them.
    visited = min(0.75 * n, 200 * 1.46 ** min(d, 100)) if metric.grows_with_gaps else 0.75 * n
    if visited > n / 8 and not spans and not (on_device and job.rule.reducible and can_fuse(points.values)):
        visited = min(visited, 3 * n * _share_nearby(points))
    searches, scanning = (0.38 if spans else 1) * n, pair_cost(points._replace(precision=8)) * 2.5 - 2.2
    tiling = pair_cost(points._replace(precision=4)) * 1.5 - 0.7 if metric.is_euclidean else scanning
    descent = searches * (900 + 3.5 * (350 + visited * scanning) / threads)
    sweep = searches * ((2200 + 50 * d) * (1 + 2 / threads) + min(n, 2.5 * visited) * tiling / threads)
    on_host = [
        replace(host, search="descent", cost=3e6 + descent),
        replace(host, search="sweep", memory=host.memory + 120 * n, cost=4e6 + sweep),
    ]
    quickest = min(on_host, key=lambda plan: plan.cost)
    if loop == "greedy":
        yield replace(quickest, cost=n * (1500 + 1.4 * visited * scanning))
        return
    yield from on_host
    if on_device:
        fused = metric.is_euclidean and can_fuse(points.values)
        pair = (d + 200) / 3.5e5 if fused else 0.06 + tiling / _DEVICE_SPEED
        yield replace(
            host,
            search="products" if metric.is_euclidean else "rows",
            memory=host.memory + 16 * n * d + min(10 * n * n, 1 << 31),
            on_device=True,
            cost=(_FUSED_OVERHEAD if fused else _ARRAY_OVERHEAD) + searches * (500 + 3.5 * n * pair),
            host_search=quickest.search,
        )


def _neighbours_plan(job: Job, edges: int) -> Plan:
    """Without centres, each pair of cases is measured once, and not in tiles."""
    points = job.source
    assert isinstance(points, Points)
    d = points.variables
    memory, cost = job.n * (_BYTES_PER_CASE + 16 * d) + edges * _BYTES_PER_NEIGHBOUR, edges * (300 + 5 * d)
    if isinstance(job.rule.without_matrix, Centres) and points.metric.squared_euclidean:
        return Plan("centres", "graph", "neighbours", "float64", memory, cost=cost)
    return Plan("centres", "graph", "pairs", "float64", memory, cost=cost + pair_count(job.n) * (3 + d))


def _device_refusal(job: Job) -> str | None:
    if job.constraints or isinstance(job.source, SparsePoints):
        return "constraints and sparse rows are handled on the host"
    if not job.rule.reducible:
        return f"{job.rule.name} linkage is not reducible, so its merges come one at a time"
    if not job.rule.runs_on_arrays:
        return (
            f"the rule {job.rule.name!r} is not just arithmetic, min, max and abs, so it cannot run on arrays"
        )
    if isinstance(job.source, Points) and job.source.metric.function:
        return "a metric that is a function runs only on the host"
    return None


def _device_plans(job: Job) -> Iterator[Plan]:
    spans, pairs = job.rule.without_matrix == "spanning", pair_count(job.n)
    measuring = _measuring(job)
    # A fused round writes its smaller triangle beside the old one; blocks and minima take the rest.
    memory = _base_bytes(job) + int(pairs * job.precision * (1.4 if spans else 2.2))
    overhead, merging = (_FUSED_OVERHEAD, 12) if can_fuse(job.source.values) else (_ARRAY_OVERHEAD, 700)
    cost = overhead + 1000 * job.n + pairs * (measuring / 2 + merging) / _DEVICE_SPEED
    yield Plan(
        "device",
        "spanning" if spans else "rounds",
        "triangle",
        f"float{8 * job.precision}",
        memory,
        True,
        cost,
    )


def _check_shardable(job: Job, route: str) -> None:
    if route not in ("auto", "centres"):
        refusal = f'route="{route}" runs in one process'
    elif job.constraints or not job.rule.reducible:
        refusal = "under constraints, or a rule that is not reducible, merges come one at a time"
    elif isinstance(job.source, Points) and job.source.metric.function:
        refusal = "a metric that is a function runs only in this process"
    else:
        refusal = _centres_refusal(job) or ""
    if refusal:
        raise ValueError(f"executor shares out the centres route, which cannot serve this request: {refusal}")


def candidates(job: Job, route: str) -> list[Plan]:
    if job.executor is not None:
        return list(_centres_plans(job, on_device=False))
    on_device = computes_in_place(job.source.values)
    refusals = {"matrix": None, "centres": _centres_refusal(job), "device": _device_refusal(job)}
    if refusals.get(route):
        raise ValueError(f'route="{route}" cannot serve this request: {refusals[route]}. Use route="auto"')
    plans: list[Plan] = []
    if route in ("auto", "matrix"):
        plans += _matrix_plans(job)
    if route in ("auto", "centres") and not refusals["centres"]:
        neighbours = job.constraints and job.constraints.neighbours
        plans += (
            [_neighbours_plan(job, len(neighbours.low))] if neighbours else _centres_plans(job, on_device)
        )
    if (route == "device" or (route == "auto" and on_device)) and not refusals["device"]:
        plans += _device_plans(job)
    # Asking for a route on a device's array is asking for it there.
    return [plan for plan in plans if plan.on_device or route == "auto"] or plans


def _host_room(needed: float, cap: float = math.inf) -> float:
    return cap if needed < UNCHECKED_BYTES else min(cap, 0.9 * free_memory())


def choose(job: Job, route: str, memory: float) -> Plan:
    if job.executor is not None:
        _check_shardable(job, route)
    if job.textbook and (plan := _sequential_plan(job)).memory <= memory:
        spans = job.rule.without_matrix == "spanning" and job.n >= _FEWEST_TO_SPAN and not job.constraints
        return replace(plan, loop="spanning") if spans else plan
    if job.n > MOST_CASES:
        raise ValueError(f"{job.n:,} cases are more than the limit of {MOST_CASES:,}")
    plans = sorted(candidates(job, route), key=lambda plan: plan.cost)
    host_room = _host_room(job.n**2 * 8, memory)
    device_room = (
        min(memory, free_memory_beside(job.source.values)) if is_cuda(job.source.values) else host_room
    )
    for plan in plans:
        if plan.memory <= (device_room if plan.on_device else host_room):
            return _with_pool(plan, job, host_room)
    least = min(plans, key=lambda plan: plan.memory)
    raise MemoryError(_shortage(job, least, device_room if least.on_device else host_room, memory, route))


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
    base, matrix = _base_bytes(job) + stores_distances * triangle, square if rule.reducible else triangle
    room = _host_room(base + matrix) - base
    if matrix <= room:
        return Plan("matrix", loop, "triangle", "float64", base + matrix)
    # Where no route is faster than quadratic, rows made on demand lose little.
    if loop == "chain" and _centres_refusal(job) and room >= 8 * job.n * (_FEWEST_POOL_ROWS + _SCRATCH_ROWS):
        return Plan(
            "matrix", loop, "rows", "float64", base + int(room), pool=int(room) - 8 * job.n * _SCRATCH_ROWS
        )
    return None


def check_room_for_graph(n: int, entries: int, memory: float) -> None:
    needed = n * _BYTES_PER_CASE + entries * _BYTES_PER_GRAPH_ENTRY
    if needed > (room := _host_room(needed, memory)):
        raise MemoryError(
            f"a graph of {n:,} cases and {entries:,} entries needs {format_bytes(needed)} ({needed} bytes), "
            f"but may use only {format_bytes(room)}; about {int(entries * room / needed):,} entries "
            "would fit, and one triangle is enough"
        )


def _with_pool(plan: Plan, job: Job, host_room: float) -> Plan:
    """Add the spare memory, within one square matrix in all. Only what is needed will be touched."""
    used = 0 if plan.on_device else plan.memory
    spare = int(max(0, min(host_room, job.n**2 * job.precision) - used))
    if plan.loop == "chain":
        return replace(plan, memory=plan.memory + spare, pool=plan.pool + spare)
    return replace(plan, pool=plan.pool + spare)


def _shortage(job: Job, plan: Plan, room: float, cap: float, route: str) -> str:
    power = 0.5 if plan.search == "triangle" else 1
    fitting = int(job.n * (room / plan.memory) ** power)
    while power < 1 and fitting and _scaled_memory(job, plan, fitting) > room:
        fitting = int(fitting * 0.95)
    limit = "memory= allows" if room == cap else "the device has" if plan.on_device else "there is"
    remedies = [f"about {fitting:,} cases would fit"]
    if plan.dtype == "float64" and plan.search == "triangle":
        remedies.append('dtype="float32" halves the matrix')
    if route != "auto":
        remedies.append('route="auto" may need less')
    return (
        f"{job.rule.name} linkage of {job.n:,} cases needs at least {format_bytes(plan.memory)} "
        f"({plan.memory} bytes), but {limit} only {format_bytes(room)}; {'; '.join(remedies)}"
    )


def _scaled_memory(job: Job, plan: Plan, n: int) -> float:
    share, linear = n / job.n, _base_bytes(job)
    return linear * share + (plan.memory - linear) * share**2
