"""Compile on all cores. numba compiles one kernel at a time, so other processes rehearse the steps of a run.

A rehearsal is one step, such as the search for tracks, on next to no input. It leaves its kernels in the cache.
"""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager, suppress
from functools import partial

from trackfit.core.processes import call_in_fresh_process
from trackfit.core.threads import count_workers

Rehearsal = Callable[[], object]  # it must be possible to pickle it
Plan = Callable[[], Sequence[Rehearsal]]  # the slowest to compile first; steps beyond two only take work off those

IN_REHEARSAL = "TRACKFIT_REHEARSAL"  # set for those processes, which must not start more

_planned: list[tuple[Plan, int | None]] = []


@contextmanager
def compiling_on_all_cores(plan: Plan, workers: int | None) -> Iterator[None]:
    """The plan is rehearsed when a kernel is first missed inside this block. With a full cache it costs nothing."""
    _planned.append(entry := (plan, workers))
    try:
        yield
    finally:
        with suppress(ValueError):
            _planned.remove(entry)


def rehearse_planned() -> bool:
    """Whether the cache may have gained anything. After a failure the run compiles for itself, and reports its own."""
    if not _planned or IN_REHEARSAL in os.environ:
        return False
    plan, workers = _planned[0]  # the outermost block knows most of what is to come
    _planned.clear()
    if count_workers(workers) == 1:
        return False
    with suppress(Exception):
        rehearse(plan()[: count_workers(workers)], workers)  # a step that had to wait would only repeat an earlier one
    return True


def rehearse(rehearsals: Sequence[Rehearsal], workers: int | None, environment: Mapping[str, str] = {}) -> None:
    from tqdm import tqdm

    run = partial(call_in_fresh_process, environment={IN_REHEARSAL: "1", **environment})
    pool = ThreadPoolExecutor(count_workers(workers))
    try:
        steps = as_completed([pool.submit(run, partial(_without_result, each)) for each in rehearsals])
        for step in tqdm(steps, "compiling", len(rehearsals), leave=False, disable=None, unit="step"):
            step.result()
    finally:
        pool.shutdown(cancel_futures=True)


def _without_result(rehearsal: Rehearsal) -> None:
    rehearsal()
