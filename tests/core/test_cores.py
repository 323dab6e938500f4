"""The default number of threads, under batch systems and in containers."""

import os

import pytest

from trackfit.core import cores
from trackfit.core.threads import count_workers


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, 64),
        ({"SLURM_CPUS_PER_TASK": "4", "SLURM_CPUS_ON_NODE": "16", "OMP_NUM_THREADS": "1"}, 4),
        ({"SLURM_CPUS_ON_NODE": "16"}, 16),
        ({"NCPUS": "3"}, 3),
        ({"PBS_NUM_PPN": "5"}, 5),
        ({"LSB_DJOB_NUMPROC": "6"}, 6),
        ({"NSLOTS": "128"}, 64),
        ({"_CONDOR_JOB_AD": ".job.ad", "OMP_NUM_THREADS": "2"}, 2),
        ({"OMP_NUM_THREADS": "1"}, 64),
        ({"NSLOTS": "", "NCPUS": "0", "SLURM_CPUS_PER_TASK": "many"}, 64),
    ],
)
def test_batch_grants(monkeypatch, variables, expected):
    monkeypatch.setattr(os, "environ", variables)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(cores, "cgroup_quota", lambda: None)
    assert (count_workers(None), count_workers(7)) == (expected, 7)
    monkeypatch.setattr(cores, "cgroup_quota", lambda: 3)
    assert count_workers(None) == min(expected, 3)


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("0::/pod/job", {"pod/cpu.max": "200000 100000", "pod/job/cpu.max": "800000 100000"}, 2),
        (
            "4:cpu,cpuacct:/job",
            {"cpu,cpuacct/job/cpu.cfs_quota_us": "50000", "cpu,cpuacct/job/cpu.cfs_period_us": "100000"},
            1,
        ),
        ("1:cpu:/docker/host-name", {"cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000"}, 4),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
    ],
)
def test_cgroup_quotas(tmp_path, membership, files, expected):
    texts = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (texts | {"proc/self/cgroup": f"9:name=systemd:/\n{membership}"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cores.cgroup_quota(tmp_path) == expected


def test_a_system_without_cgroups(tmp_path):
    assert cores.cgroup_quota(tmp_path) is None
