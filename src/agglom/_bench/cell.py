"""One piece of work to time."""

from collections.abc import Mapping
from typing import Any, NamedTuple


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return "-".join(map(_shown, value))
    return f"{value:g}" if isinstance(value, float) else str(value)


class Cell(NamedTuple):
    work: str = "cluster"
    data: str = "clustered"
    n: int = 5000  # cases; for a batch, sets
    d: int = 30
    method: str = "ward"
    metric: str = "euclidean"
    dtype: str = "float64"
    options: Mapping[str, Any] = {}  # what only some workloads take

    @property
    def label(self) -> str:
        options = (f"{name}={_shown(value)}" for name, value in self.options.items())
        words = (
            self.work * (self.work != "cluster"),
            self.method * (self.work not in ("distances", "divide", "read")),
            self.metric * (self.metric != "euclidean"),
            self.data,
            f"{self.n:,}x{self.d}",
            self.dtype * (self.dtype != "float64"),
            *options,
        )
        return " ".join(filter(None, words))

    @property
    def metric_keywords(self) -> dict[str, Any]:
        """The metric's parameters, as SciPy takes them."""
        return {"p": self.options["p"]} if "p" in self.options else {}
