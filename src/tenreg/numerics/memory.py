"""How much memory this process may use, and refusing work that needs more."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

PROCESS_GROUPS, GROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By controller: its folder, the file of the limit, and the use that cannot be reclaimed.
_GROUP_FILES = {
    "": ("", "memory.max", "anon"),
    "memory": ("memory", "memory.limit_in_bytes", "total_rss"),
}
# Looking up what is free takes longer than allocating so many bytes.
_TRIFLE = 1 << 24


def _container_limits() -> Iterator[tuple[int, int]]:
    """Yield the limit and the use of each Linux control group that holds this process."""
    lines = PROCESS_GROUPS.read_text().splitlines() if PROCESS_GROUPS.exists() else []
    for _, controller, group in (line.split(":", 2) for line in lines):
        if controller not in _GROUP_FILES:
            continue
        home, limit, used = _GROUP_FILES[controller]
        for part in (Path(group), *Path(group).parents):
            folder = GROUP_ROOT / home / part.relative_to("/")
            # A container sees only some of its groups, and an absent limit reads "max".
            with suppress(OSError, ValueError, KeyError):
                counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                yield int((folder / limit).read_text()), int(counts[used])


def free_memory() -> float:
    """Return the bytes that the machine, a container and ``ulimit -v`` all leave."""
    limits = list(_container_limits())
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        if (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            limits.append((limit, process.memory_info().vms))
    left = (max(limit - used, 0) for limit, used in limits)
    return min([psutil.virtual_memory().available, *left])


_free_at_first = cache(free_memory)


def affordable(wanted: float) -> float:
    """Return a budget in bytes, cut to half of what is free."""
    return wanted if wanted < _free_at_first() / 4 else min(wanted, free_memory() / 2)


def check_memory(
    shape: Sequence[int], itemsize: int, advice: str = "", work: str = "loading"
) -> None:
    """Refuse to allocate more than the memory that is free."""
    needed = math.prod(int(length) for length in shape) * itemsize
    if needed > _TRIFLE and needed > (available := free_memory()):
        raise ValueError(
            f"{work} needs about {min(needed, 10**30) / 1e9:,.2f} GB of memory, "
            f"but only {available / 1e9:,.2f} GB is free{advice}"
        )
