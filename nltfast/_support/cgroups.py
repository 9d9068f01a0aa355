"""The limits that a container or a job scheduler puts on this process, on Linux."""

import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_PROCESS = Path("/proc/self")


@functools.cache
def cpu_quota() -> int | None:
    """The cores' worth of time that the process may use, rounded up."""
    shares = []
    for group in _groups("cpu"):
        quota = _read(group / "cpu.max", group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us")
        match quota.split():
            case [time, period] if time.isdigit():
                shares.append(math.ceil(int(time) / int(period)))
    return min(shares, default=None)


def memory_quota() -> int | None:
    """In bytes."""
    names = ("memory.max", "memory.limit_in_bytes")
    limits = [_read(group / name).strip() for group in _groups("memory") for name in names]
    return min((int(limit) for limit in limits if limit.isdigit()), default=None)


def _groups(controller: str) -> Iterator[Path]:
    """The folders of the process's group and of those above it, whose limits all bind."""
    own = {}
    for line in _read(_PROCESS / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    for line in _read(_PROCESS / "mountinfo").splitlines():
        mount, _, system = (half.split(" ") for half in line.partition(" - "))
        kind, options = system[0], system[-1].split(",")
        if kind in own and (kind == "cgroup2" or controller in options):
            # A container may see only its own branch, mounted as if it were the whole tree.
            root, folder = mount[3:5]
            steps = own[kind].relative_to(root).parts if own[kind].is_relative_to(root) else ()
            yield from (Path(folder, *steps[:depth]) for depth in range(len(steps) + 1))


def _read(*paths: Path) -> str:
    return "".join(os.fsdecode(path.read_bytes()) for path in paths if os.access(path, os.R_OK))
