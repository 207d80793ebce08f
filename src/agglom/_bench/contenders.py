"""The one table of contenders."""

from collections.abc import Mapping
from typing import NamedTuple


class Contender(NamedTuple):
    name: str
    role: str  # "ours", "peer", or "yardstick" for what only sets a scale
    call: str  # which of a workload's calls it makes
    modules: tuple[str, ...] = ()  # it is skipped without these
    backend: str = "numpy"  # where its input lives
    route: str = "auto"
    environment: Mapping[str, str] = {}
    float32: bool = False  # it computes in float32, whatever the input


def _peer(name: str, *modules: str) -> Contender:
    return Contender(name, "peer", name, modules)


_UNFUSED = {"AGGLOM_FUSED": "0"}
BACKENDS = (
    Contender("numpy", "ours", "agglom"),
    Contender("torch-cpu", "ours", "agglom", ("torch",), "torch-cpu"),
    Contender("torch-cuda", "ours", "agglom", ("torch",), "torch-cuda"),
    Contender("torch-cuda-unfused", "ours", "agglom", ("torch",), "torch-cuda", environment=_UNFUSED),
    Contender("cupy", "ours", "agglom", ("cupy",), "cupy"),
    Contender("cupy-unfused", "ours", "agglom", ("cupy",), "cupy", environment=_UNFUSED),
)
_FORCED_ROUTES = tuple(
    backend._replace(name=f"{backend.name}:{route}", route=route)
    for backend in BACKENDS
    for route in ("matrix", "centres", "device")
)
_OTHERS = (
    Contender("hierarchy", "ours", "hierarchy", ("scipy",)),
    Contender("estimator", "ours", "estimator", ("sklearn",)),
    Contender("command", "ours", "command", ("pandas",)),
    Contender("dask-1", "ours", "dask-1", ("distributed",)),
    Contender("dask-2", "ours", "dask-2", ("distributed",)),
    _peer("scipy", "scipy"),
    _peer("fastcluster", "fastcluster", "scipy"),
    _peer("fastcluster-vector", "fastcluster"),
    _peer("fastcluster-blas", "fastcluster", "scipy"),
    _peer("sklearn", "sklearn"),
    _peer("quitefastmst", "quitefastmst"),
    _peer("pandas", "pandas"),
    _peer("cuhc", "cuhc")._replace(float32=True),
    Contender("product", "yardstick", "product"),
)
CONTENDERS = {contender.name: contender for contender in (*BACKENDS, *_FORCED_ROUTES, *_OTHERS)}


def find_contender(name: str) -> Contender:
    if name not in CONTENDERS:
        names = ", ".join(contender.name for contender in (*BACKENDS, *_OTHERS))
        raise ValueError(
            f"unknown contender {name!r}; choose from {names}, or a backend with a route, as in numpy:centres"
        )
    return CONTENDERS[name]
