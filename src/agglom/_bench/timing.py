"""Times one contender's call, inside its own process."""

import contextlib
import statistics
import time
from typing import Any, NamedTuple

from agglom._bench import memory
from agglom._bench.backends import Backend
from agglom._bench.cell import Cell
from agglom._bench.contenders import Contender
from agglom._bench.workloads.catalogue import WORKLOADS
from agglom._bench.workloads.workload import Call, Entry

# A first run counts when it is so long that warming up would hardly show. Ours may have had to compile.
_LONG_RUN = {"ours": 15.0, "peer": 0.5, "yardstick": 0.5}
_SHORT_RUN = 0.5
_SHORTEST_SAMPLE = 0.02


class Effort(NamedTuple):
    repeats: int = 5  # the most timed runs
    seconds: float = 2.0  # no further run starts once so much time is spent
    limit: float = 120.0  # a contender is stopped after so long on one cell


class Timing(NamedTuple):
    runs: list[float]
    distance_seconds: float | None
    host_bytes: int | None
    device_bytes: int | None


class _Stopwatch:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._distances_done: float | None = None

    def progress(self, stage: str, done: int, total: int) -> None:
        if stage == "distances" and done == total:
            self._backend.synchronise()
            self._distances_done = time.perf_counter()

    def time(self, call: Call) -> tuple[float, float | None, Any]:
        """The seconds of one run, those of its distances, and its result."""
        call.refresh()
        self._backend.synchronise()
        self._distances_done, start = None, time.perf_counter()
        result = call.run()
        self._backend.synchronise()
        return time.perf_counter() - start, self._distances_done and self._distances_done - start, result


def _watched_run(watch: _Stopwatch, call: Call, backend: Backend) -> tuple[Timing, Any]:
    call.refresh()
    memory.release_freed_memory()
    backend.release()
    host, device = memory.start_watching(), backend.peak()
    seconds, distances, result = watch.time(call)
    device_bytes = backend.peak() - device if backend.device else None
    host_bytes = memory.peak_since(host) if call.in_process else None
    return Timing([seconds], distances, host_bytes, device_bytes), result


def _sample(watch: _Stopwatch, call: Call) -> tuple[float, float | None, Any]:
    """The mean of as many runs as the clock needs."""
    total, distances, count = 0.0, 0.0, 0
    while total < _SHORTEST_SAMPLE:
        result = None  # It may be a whole matrix.
        seconds, split, result = watch.time(call)
        total, distances, count = total + seconds, distances + (split or 0), count + 1
    return total / count, distances / count or None, call.answer(result)


def measure(
    contender: Contender, backend: Backend, cell: Cell, given: Any, effort: Effort
) -> tuple[Timing, Any]:
    """The timing, and the answer of the last timed run."""
    workload, watch = WORKLOADS[cell.work], _Stopwatch(backend)
    prepare = workload.calls[contender.call]
    with contextlib.ExitStack() as closing:
        entry = Entry(cell, given, backend.place, contender.route, watch.progress, closing)
        call = prepare(entry)
        if contender.role == "peer":
            # Its first run may count, so that must not be the one that loads its code or opens its GPU.
            small = cell._replace(n=min(cell.n, 64), d=min(cell.d, 8), data="uniform")
            watch.time(prepare(entry._replace(cell=small, given=workload.make(small, {}))))
        timing, result = _watched_run(watch, call, backend)
        if timing.runs[0] < _LONG_RUN[contender.role]:
            del result
            timing, result = _watched_run(watch, call, backend)
        answer, runs, splits = call.answer(result), timing.runs, [timing.distance_seconds]
        del result
        if runs[0] < _SHORT_RUN:
            # That run had to ask the system for its memory again, which shows in a short one.
            runs, splits = [], []
        while not runs or (len(runs) < effort.repeats and sum(runs) + runs[-1] < effort.seconds):
            seconds, split, answer = _sample(watch, call)
            runs.append(seconds)
            splits.append(split)
        distances = None if None in splits else statistics.median(filter(None, splits))
        return timing._replace(runs=runs, distance_seconds=distances), answer
