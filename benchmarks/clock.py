"""The two ways in which the benchmarks measure."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple


class Usage(NamedTuple):
    wall: float  # s
    cpu: float
    memory: float  # the peak, in MB


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    """The result of one run, and its CPU time."""
    start = time.process_time()
    return work(), time.process_time() - start


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """CPU time: the best of a few runs, so that compilation does not count."""
    return min(timed(work)[1] for _ in range(repeats))


def command(*arguments: object, **environment: str) -> Usage:
    """What one run of the trackfit command takes, from start to end."""
    start, line = time.perf_counter(), [sys.executable, "-m", "trackfit", *map(str, arguments)]
    # A small process starts it, since a child's peak memory begins at its parent's.
    measure = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
    measure += "use = resource.getrusage(resource.RUSAGE_CHILDREN); print(use.ru_utime + use.ru_stime, use.ru_maxrss)"
    cpu, kilobytes = subprocess.check_output(
        [sys.executable, "-Sc", measure, *line], env=os.environ | environment
    ).split()
    return Usage(time.perf_counter() - start, float(cpu), int(kilobytes) / 1024)
