"""Whether the fused kernels can serve an array. Importing this loads neither PyTorch nor Triton."""

import functools
import importlib.metadata
import os

import array_api_compat as compat

from agglom._runtime.arrays import Array

_OLDEST_TRITON = (3, 6)
_OLDEST_ARCHITECTURE = 8


@functools.cache
def _has_triton() -> bool:
    try:
        version = importlib.metadata.version("triton")
    except importlib.metadata.PackageNotFoundError:
        return False
    return tuple(map(int, version.split(".")[:2])) >= _OLDEST_TRITON


def can_fuse(array: Array) -> bool:
    if os.environ.get("AGGLOM_FUSED") == "0" or not (compat.is_torch_array(array) and array.is_cuda):
        return False
    import torch

    is_nvidia = torch.version.hip is None
    return (
        is_nvidia
        and torch.cuda.get_device_capability(array.device)[0] >= _OLDEST_ARCHITECTURE
        and _has_triton()
    )
