"""Other processes compile what a run is going to need."""

import os
import subprocess
import sys
from functools import partial

import pytest

from trackfit.core.processes import call_in_fresh_process

STEPS = """
from trackfit.core.jit.kernel import kernel

@kernel
def double(x):
    return 2 * x

@kernel
def square(x):
    return x * x

def first():
    return double(1.0)

def second():
    return square(1.0)

def failing():
    raise ValueError
"""
RUN = """
import sys, steps
from trackfit.core.rehearsals import compiling_on_all_cores

with compiling_on_all_cores(lambda: [getattr(steps, name) for name in sys.argv[2:]], int(sys.argv[1])):
    print(steps.double(3.0), steps.square(3.0), len(steps.double.stats.cache_hits), len(steps.square.stats.cache_hits))
"""


@pytest.mark.parametrize(
    ("arguments", "from_cache"), [("2 first second", "1 1"), ("1 first second", "0 0"), ("2 failing", "0 0")]
)
def test_rehearsals_fill_the_cache_and_the_run_does_without_them(tmp_path, arguments, from_cache):
    (tmp_path / "steps.py").write_text(STEPS)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", RUN, *arguments.split()], cwd=tmp_path, env=environment)
    assert printed.decode().strip() == f"6.0 9.0 {from_cache}"


def test_a_fresh_process_returns_results_and_errors():
    assert call_in_fresh_process(partial(os.getenv, "GREETING"), {"GREETING": "hello"}) == "hello"
    with pytest.raises(ValueError, match="invalid literal"):
        call_in_fresh_process(partial(int, "x"))
    with pytest.raises(ChildProcessError, match="status 3"):
        call_in_fresh_process(partial(os._exit, 3))
