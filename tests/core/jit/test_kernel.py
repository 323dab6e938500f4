import os
import subprocess
import sys

import pytest
from numba.core.codegen import JITCodeLibrary

from trackfit.core.errors import TrackfitError
from trackfit.core.jit import internals, kernel
from trackfit.core.jit.linking import KernelCompiler

OUT_OF_RANGE = """
import numpy as np
from trackfit.core.jit.kernel import kernel, routine
from trackfit.core.jit.lanes import DOUBLE_LANES, fetch, keep, lane_numbers, lanes_at, push, put_lanes, recall

@routine
def touch(way, at, flat, rows, queue):
    lanes = lane_numbers(DOUBLE_LANES)
    if way == 0: flat[at] = 1.0
    elif way == 1: flat[lanes + at] = 1.0
    elif way == 2: flat[lanes] = rows[lanes + at].x[0]
    elif way == 3: flat[lanes] = rows[lanes].x[at]
    elif way == 4: flat[lanes] = rows[lanes].x[lanes * 0 + at]
    elif way == 5: flat[lanes] = lanes_at(flat, at)
    elif way == 6: put_lanes(flat, at, 1.0)
    elif way == 7: push(queue, at, lanes < 2, (1.0, 2.0))
    elif way == 8: flat[lanes] = fetch(queue, at, at + 1, (0.0, 0.0))[1]
    elif way == 9: push(queue[at:], 0, lanes < 2, (1.0, 2.0))
    elif way == 10: keep(flat[at:], (1.0, 2.0))
    elif way == 11: flat[lanes] = recall(flat[at:], (1.0, 2.0))[1]

@kernel
def run(way, at, flat, rows, queue):
    touch(way, at, flat, rows, queue)

arrays = np.zeros(16), np.zeros(16, [("x", "f8", 3)]), np.zeros((2, 16))
for way, last in enumerate([15, 8, 8, 2, 2, 8, 8, 8, 8, 0, 0, 0]):
    run(way, last, *arrays)
    try:
        run(way, last + 1, *arrays)
    except IndexError:
        print(way)
"""


def output_of(program, folder, **environment):
    (folder / "program.py").write_text(program)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder), "PYTHONPATH": str(folder)} | environment
    return subprocess.check_output([sys.executable, "-c", "import program"], env=environment, text=True).split()


def test_numba_still_has_what_we_override():
    assert internals.missing() == []


def test_a_numba_that_lacks_it_is_refused(monkeypatch):
    monkeypatch.delattr(JITCodeLibrary.__mro__[1], "_optimize_final_module")
    with pytest.raises(TrackfitError, match="_optimize_final_module"):
        internals.require_internals()


def test_debug_mode_allows_the_last_index_and_refuses_the_next(tmp_path):
    assert output_of(OUT_OF_RANGE, tmp_path, TRACKFIT_DEBUG="1") == [str(way) for way in range(12)]


def test_numbas_switch_applies_to_the_users_functions_alone(tmp_path):
    program = """
import numba, numpy as np, trackfit as tf
from trackfit.core.maths.sorting import sort_by_buckets
tf.reconstruct, tf.fit
order = np.arange(3)
sort_by_buckets(order, np.array([5.0, 1.0, 3.0]))
print(*order, len(sort_by_buckets.signatures), type(numba.njit(lambda: 0)).__name__)
"""
    assert output_of(program, tmp_path, NUMBA_DISABLE_JIT="1") == ["1", "2", "0", "1", "function"]


def test_a_routine_is_not_forced_inline_by_the_formula_that_calls_it_first():
    @kernel.routine
    def square(x):
        return x * x

    @kernel.formula
    def cube(x):
        return x * square(x)

    assert kernel._compile(lambda x: cube(x), pipeline_class=KernelCompiler)(2.0) == 8.0  # a kernel with no cache
    forced = [[done.fndesc.inline for done in function.compiled.overloads.values()] for function in (cube, square)]
    assert forced == [[True], [False]]


INTERRUPTED = """
import signal, time, numpy as np
from trackfit.vertexing.fitting.beam_spot import beam_spot_of
from trackfit.vertexing.fitting.linearised_tracks import LINEARISED
from trackfit.vertexing.primary.primary_finder import find_primaries

no_tracks = np.empty(0, LINEARISED), np.zeros(2, np.int64), beam_spot_of(None).repeat(1)
find_primaries(*no_tracks)
signal.signal(signal.SIGALRM, signal.default_int_handler)
for _ in range(300):
    try:
        signal.setitimer(signal.ITIMER_REAL, 1e-3)
        while signal.getitimer(signal.ITIMER_REAL)[0]:
            find_primaries(*no_tracks)
        time.sleep(0.01)  # for a signal that is still on its way
    except (KeyboardInterrupt, SystemError):
        pass
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_while_a_kernel_returns_records_is_no_crash():
    assert subprocess.run([sys.executable, "-c", INTERRUPTED], timeout=300).returncode == 0
