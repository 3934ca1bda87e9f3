"""How much memory is left, within any cap that a container, a cluster or a shell has set."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil

OWN_GROUPS, GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def _group_caps() -> Iterator[int]:
    """Those of this process's Linux control groups, and of the groups above them."""
    for line in OWN_GROUPS.read_text().splitlines() if OWN_GROUPS.exists() else ():
        _, controller, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        for folder in (GROUPS / controller / part for part in (group, *group.parents)):
            for file in (folder / "memory.max", folder / "memory.limit_in_bytes"):
                if file.exists() and (text := file.read_text().strip()).isdecimal():
                    yield int(text)


def free_memory() -> int:
    """The bytes that this process can still take: the least that any cap leaves it."""
    process = psutil.Process()
    used = process.memory_info()
    room = [psutil.virtual_memory().available, *(cap - used.rss for cap in _group_caps())]
    if psutil.LINUX and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        room.append(cap - used.vms)
    return min(room)


def fits_in_memory(shape: tuple[int, ...], dtype: np.dtype, share: float = 0.9) -> bool:
    """Whether such an array takes less than `share` of the free memory."""
    size = math.prod(shape) * dtype.itemsize
    return size < 2**26 or size < share * free_memory()
