"""How many cores this process may use. On a shared machine that is far fewer than it can see."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from math import ceil
from pathlib import Path

# Where batch systems state the cores that a job has on this machine. The first that is set counts.
GRANTS = (
    "SLURM_CPUS_PER_TASK",
    "SLURM_CPUS_ON_NODE",
    "NCPUS",  # PBS Pro and OpenPBS
    "PBS_NUM_PPN",  # Torque
    "LSB_DJOB_NUMPROC",  # LSF
    "NSLOTS",  # Grid Engine
)
HTCONDOR_MARKS = ("_CONDOR_JOB_AD", "_CONDOR_SCRATCH_DIR")


def available_cores() -> int:
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(visible, batch_grant() or visible, cgroup_quota() or visible)


def batch_grant() -> int | None:
    """HTCondor states its grant in OMP_NUM_THREADS. Elsewhere that is set for other libraries, so it is ignored."""
    names = ("OMP_NUM_THREADS", *GRANTS) if any(mark in os.environ for mark in HTCONDOR_MARKS) else GRANTS
    values = (os.environ.get(name, "").strip() for name in names)
    return next((int(value) for value in values if value.isdecimal() and int(value)), None)


@cache
def cgroup_quota(root: Path = Path("/")) -> int | None:
    """The tightest limit on CPU time of this process's control group and those above it, as containers set it."""
    quotas = []
    for folder in _cgroup_folders(root):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):  # versions 2 and 1
            with suppress(OSError, ValueError):  # without a limit there is no file, or the word "max"
                time, period = map(int, " ".join((folder / name).read_text() for name in names).split())
                quotas += [ceil(time / period)] if time > 0 else []
    return min(quotas, default=None)


def _cgroup_folders(root: Path) -> Iterator[Path]:
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, name = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            group = Path(name.lstrip("/"))
            yield from (root / "sys/fs/cgroup" / controllers / each for each in (group, *group.parents))
