"""How much more memory this process can take."""

import contextlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

_OWN_CGROUPS = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")


class Limit(NamedTuple):
    """A bound in bytes, and what this process already holds of it."""

    source: str
    size: int
    held: int


def tightest_limit() -> Limit:
    """Of the machine's memory, the cgroup's limit and the rlimits, the one with least room left."""
    import psutil

    process = psutil.Process()
    use = process.memory_info()
    held = use.rss - getattr(use, "shared", 0)  # pages of mapped files give way when needed
    limits = [Limit("this machine's memory", psutil.virtual_memory().total, held)]
    limits += [Limit("the cgroup's memory limit", size, held) for size in _cgroup_limits()]
    if hasattr(process, "rlimit"):  # on the systems that enforce them
        for name, used in [("RLIMIT_AS", use.vms), ("RLIMIT_DATA", use.data)]:
            size, _ = process.rlimit(getattr(psutil, name))
            if size != psutil.RLIM_INFINITY:
                limits.append(Limit(f"the process's {name}", size, used))
    return min(limits, key=lambda limit: limit.size - limit.held)


def _cgroup_limits() -> Iterator[int]:
    """The limits of this process's group and of every group above it, in cgroup v1 and v2."""
    try:
        memberships = _OWN_CGROUPS.read_text().splitlines()
    except OSError:
        return
    for line in memberships:
        _, controllers, path = line.split(":", 2)
        if not controllers:
            root, file = _CGROUP_ROOT, "memory.max"
        elif "memory" in controllers.split(","):
            root, file = _CGROUP_ROOT / "memory", "memory.limit_in_bytes"
        else:
            continue
        group = PurePosixPath(path.lstrip("/"))
        for folder in (group, *group.parents):
            with contextlib.suppress(OSError, ValueError):  # not mounted here, or "max"
                yield int((root / folder / file).read_text())
