"""Measures the most memory that a process holds, beyond what it held at the start."""

import contextlib
import ctypes
import gc
import re
from pathlib import Path

_PROCESS = Path("/proc/self")


def _resident(field: str) -> int | None:
    found = re.search(rf"{field}:\s+(\d+) kB", (_PROCESS / "status").read_text())
    return 1024 * int(found[1]) if found else None


def release_freed_memory() -> None:
    """Memory that the allocator kept would be reused unseen, and is denied to the other contenders."""
    gc.collect()
    with contextlib.suppress(AttributeError, OSError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)


def start_watching() -> int | None:
    """The bytes held now; None where the system cannot reset its record of the peak."""
    try:
        (_PROCESS / "clear_refs").write_text("5")
        return _resident("VmHWM")
    except OSError:
        return None


def peak_since(start: int | None) -> int | None:
    return None if start is None else max(0, (_resident("VmHWM") or 0) - start)
