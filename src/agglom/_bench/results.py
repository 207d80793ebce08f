"""What a run found."""

import statistics
from typing import NamedTuple

from agglom._bench.cell import Cell
from agglom._bench.contenders import CONTENDERS
from agglom._bench.timing import Timing


class Result(NamedTuple):
    contender: str
    status: str  # "ok", "skipped", "failed", "timeout" or "wrong"
    note: str | None  # how the answer was checked, or why there is no time
    timing: Timing | None = None  # only for an answer that passed its check
    route: str | None = None

    @property
    def role(self) -> str:
        return CONTENDERS[self.contender].role

    @property
    def seconds(self) -> float:
        assert self.timing is not None
        return statistics.median(self.timing.runs)


class Verdict(NamedTuple):
    contender: str
    target: str
    found: str
    status: str  # "met", "missed" or "not measured"

    def __str__(self) -> str:
        return f"{self.status.upper()}: {self.contender}, {self.target}: {self.found}"


class Outcome(NamedTuple):
    """The results for one cell."""

    name: str
    cell: Cell
    results: list[Result]
    headline: bool = False
    floor: float | None = None  # the seconds that the direct algorithm would take at the machine's best
    verdicts: tuple[Verdict, ...] = ()

    def timed(self, role: str | None = None) -> list[Result]:
        return [result for result in self.results if result.timing and role in (None, result.role)]

    @property
    def fastest_peer(self) -> Result | None:
        return fastest(self.timed("peer"))

    def speedup(self, result: Result) -> float | None:
        peer = self.fastest_peer
        return peer.seconds / result.seconds if peer and result.timing else None


def fastest(results: list[Result]) -> Result | None:
    return min(results, key=lambda result: result.seconds, default=None)


def format_seconds(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3)):
        if seconds >= size:
            return f"{seconds / size:.{2 if seconds < 10 * size else 1}f} {unit}"
    return f"{seconds * 1e6:.1f} us"


def format_ratio(ratio: float) -> str:
    return f"{ratio:.{2 if ratio < 10 else 1 if ratio < 100 else 0}f}x"
