"""Counts the cores that this process can keep busy."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def usable_cores() -> int:
    """Returns the cores that this process may run on, or its CPU quota if that is lower.

    A container sees all of its host's cores. With a thread on each, it would spend its quota early
    in each period, and the kernel would then pause the node's main thread too.
    """
    if sys.platform == "linux":
        return min([len(os.sched_getaffinity(0)), *cpu_quotas(Path("/"))])
    return os.cpu_count() or 1


def cpu_quotas(root: Path) -> Iterator[int]:
    """Yields each CPU quota on this process's cgroups and their parents, in cores, rounded up."""
    try:
        memberships = (root / "proc/self/cgroup").read_text(errors="surrogateescape").splitlines()
    except OSError:
        return
    for membership in memberships:
        _, controllers, path = membership.split(":", 2)
        if not controllers:  # Version 2 of cgroups.
            mount, names = root / "sys/fs/cgroup", ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, names = root / "sys/fs/cgroup/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        group = Path(path.lstrip("/"))
        for each in (group, *group.parents):
            # A group with no quota has no such file, or one that says "max" or -1.
            with suppress(OSError, ValueError):
                text = " ".join((mount / each / name).read_text() for name in names)
                quota, period = map(int, text.split())
                if quota > 0:
                    yield math.ceil(quota / period)
