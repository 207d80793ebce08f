"""Puts arrays where a contender takes them, waits for its device, and measures the memory there."""

import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from agglom._bench.workloads.workload import Skipped
from agglom._gpu.available import torch_has_cuda


class Backend(NamedTuple):
    place: Callable[[np.ndarray], Any] = lambda array: array
    synchronise: Callable[[], object] = lambda: None
    release: Callable[[], object] = lambda: None  # frees cached blocks, and resets the peak
    peak: Callable[[], int] = lambda: 0
    device: str | None = None  # the GPU's name


def _torch_cuda() -> Backend:
    torch = importlib.import_module("torch")
    if not torch.cuda.is_available():
        raise Skipped("PyTorch finds no GPU")

    def release() -> None:
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()

    return Backend(
        lambda array: torch.as_tensor(array, device="cuda"),
        torch.cuda.synchronize,
        release,
        torch.cuda.max_memory_allocated,
        torch.cuda.get_device_name(),
    )


def _cupy() -> Backend:
    cupy = importlib.import_module("cupy")
    if not cupy.cuda.is_available():
        raise Skipped("CuPy finds no GPU")
    # The pool keeps what it has been given, so its size is the peak.
    pool, device = cupy.get_default_memory_pool(), cupy.cuda.Device()
    name = cupy.cuda.runtime.getDeviceProperties(device.id)["name"].decode()
    # The fused kernels allocate through PyTorch.
    lender = _torch_cuda() if torch_has_cuda() else Backend()
    return Backend(
        cupy.asarray,
        device.synchronize,
        lambda: (pool.free_all_blocks(), lender.release()),
        lambda: pool.total_bytes() + lender.peak(),
        name,
    )


OPENERS: dict[str, Callable[[], Backend]] = {
    "numpy": Backend,
    "torch-cpu": lambda: Backend(importlib.import_module("torch").as_tensor),
    "torch-cuda": _torch_cuda,
    "cupy": _cupy,
}
