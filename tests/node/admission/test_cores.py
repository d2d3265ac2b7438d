import os
import sys

import pytest

from node.admission import cores

V1 = {"cpu/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("membership", "files", "quotas"),
    [
        ("0::/", {"cpu.max": "200000 100000\n"}, [2]),
        ("0::/", {"cpu.max": "150000 100000\n"}, [2]),
        ("0::/", {"cpu.max": "10000 100000\n"}, [1]),
        ("0::/", {"cpu.max": "max 100000\n"}, []),
        ("0::/", {}, []),
        ("0::/a/b:c", {"a/b:c/cpu.max": "400000 100000", "a/cpu.max": "300000 100000"}, [4, 3]),
        ("2:cpuset:/\n1:cpu,cpuacct:/docker/1", V1 | {"cpu/cpu.cfs_quota_us": "300000\n"}, [3]),
        ("1:cpu:/\n0::/", V1 | {"cpu/cpu.cfs_quota_us": "-1\n"}, []),
    ],
)
def test_quotas_are_read_from_both_versions_of_cgroups(tmp_path, membership, files, quotas):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(cores.cpu_quotas(tmp_path)) == quotas


def test_a_system_without_cgroups_has_no_quota(tmp_path):
    assert not list(cores.cpu_quotas(tmp_path))


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has cgroups.")
@pytest.mark.parametrize(("quotas", "usable"), [([], 64), ([4, 3], 3), ([100], 64)])
def test_the_lowest_limit_counts(monkeypatch, quotas, usable):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(64)))
    monkeypatch.setattr(cores, "cpu_quotas", lambda root: quotas)
    assert cores.usable_cores() == usable
