"""The limits of containers and job schedulers, as Linux shows them."""

import os

import pytest

from nltfast._passes.threads import thread_count
from nltfast._support import cgroups, memory

V2 = "30 20 0:26 / {}/fs rw shared:4 - cgroup2 cgroup2 rw\n"
V1 = (
    "31 20 0:27 /docker/abc {0}/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
    "32 20 0:28 /docker/abc {0}/memory rw - cgroup cgroup rw,memory\n"
)
MACHINES = {
    "v2, limited above": (
        {
            "cgroup": "0::/jobs/7/step\n",
            "mountinfo": V2,
            "fs/jobs/7/cpu.max": "250000 100000\n",
            "fs/jobs/7/memory.max": "3000000\n",
            "fs/jobs/7/step/cpu.max": "max 100000\n",
            "fs/jobs/7/step/memory.max": "max\n",
            "fs/jobs/8/memory.max": "5\n",
        },
        3,
    ),
    "v2, in a namespace": (
        {
            "cgroup": "0::/\n",
            "mountinfo": V2,
            "fs/cpu.max": "50000 100000\n",
            "fs/memory.max": "3000000\n",
        },
        1,
    ),
    "v1, nested in a container": (
        {
            "cgroup": "4:memory:/docker/abc/job\n2:cpu,cpuacct:/docker/abc/job\n1:cpuset:/\n",
            "mountinfo": V1,
            "cpu,cpuacct/cpu.cfs_quota_us": "200000\n",
            "cpu,cpuacct/cpu.cfs_period_us": "100000\n",
            "cpu,cpuacct/job/cpu.cfs_quota_us": "-1\n",
            "cpu,cpuacct/job/cpu.cfs_period_us": "100000\n",
            "memory/memory.limit_in_bytes": "9223372036854771712\n",
            "memory/job/memory.limit_in_bytes": "3000000\n",
        },
        2,
    ),
    "not Linux": ({}, 64),
}


@pytest.fixture(autouse=True)
def forgotten_limits():
    caches = (cgroups.cpu_quota, memory._installed_memory)
    for cached in caches:
        cached.cache_clear()
    yield
    for cached in caches:
        cached.cache_clear()


@pytest.mark.parametrize(("files", "threads"), MACHINES.values(), ids=MACHINES)
def test_the_tightest_limit_binds(files, threads, tmp_path, monkeypatch):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text.format(tmp_path))
    monkeypatch.setattr(cgroups, "_PROCESS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert (thread_count(None), thread_count(8)) == (threads, 8)
    assert (memory.memory_limit() == 3_000_000) == bool(files)
