"""The cache serves the right code or none, and mends itself."""

import os
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import pytest
from numba.core.codegen import JITCPUCodegen

from trackfit.core.jit import cache
from trackfit.core.jit.processors import LEVELS

SOURCE = """
from typing import NamedTuple
from trackfit.core.jit.kernel import formula, kernel

FACTOR = 2.0

class Pair(NamedTuple):
    a: float
    b: float

@formula
def inner(x, offset=0.0):
    "Scale it."
    return FACTOR * x + offset  # a comment

def unused():
    return 1

@kernel
def outer(pair):
    return inner(pair.a)
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Load the source afresh, as a new process would. Gives its result, and whether that came from the cache."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))

    def run(old="", new=""):
        assert old in SOURCE
        module = ModuleType("changing")
        monkeypatch.setitem(sys.modules, "changing", module)
        exec(SOURCE.replace(old, new), vars(module))
        return module.outer(module.Pair(1.5, 10.0)), bool(module.outer.stats.cache_hits)

    assert run() == (3.0, False)
    return run


@pytest.mark.parametrize(
    ("old", "new", "result"),
    [
        ("FACTOR = 2.0", "FACTOR = 3.0", 4.5),
        ("FACTOR * x", "FACTOR + x", 3.5),
        ("offset=0.0", "offset=1.0", 4.0),
        ("a: float\n    b: float", "b: float\n    a: float", 20.0),
    ],
)
def test_a_change_that_the_kernel_reaches_compiles_it_again(run, old, new, result):
    assert [run(old, new), run(old, new), run()] == [(result, False), (result, True), (3.0, True)]


@pytest.mark.parametrize(("old", "new"), [("a comment", "two\n# lines"), ("Scale it", "Scale"), ("turn 1", "turn 2")])
def test_any_other_change_compiles_nothing(run, old, new):
    assert run(old, new) == (3.0, True)


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-9], lambda data: data[::-1]])
def test_a_damaged_file_is_replaced(run, tmp_path, damage):
    (path,) = tmp_path.glob("trackfit/*")
    path.write_bytes(damage(path.read_bytes()))
    assert [run(), run()] == [(3.0, False), (3.0, True)]


def test_a_failed_write_leaves_nothing_behind(run, tmp_path, monkeypatch):
    def full_disk(path, data):
        path.touch()
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", full_disk)
    assert [run("FACTOR = 2", "FACTOR = 3") for _ in range(2)] == [(4.5, False)] * 2
    assert len(list(tmp_path.glob("trackfit/*"))) == 1


def test_each_processor_has_its_own_code(run, monkeypatch):
    with monkeypatch.context() as other:
        other.setattr(JITCPUCodegen, "magic_tuple", lambda _: ("another", "processor", ""))
        assert [run(), run()] == [(3.0, False), (3.0, True)]
    assert run() == (3.0, True)


def test_a_folder_that_cannot_be_written_is_read_and_the_next_takes_new_code(run, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr(cache, "folders", lambda: [tmp_path / "file" / "x", tmp_path / "new", tmp_path / "trackfit"])
    assert [run(), run("FACTOR = 2", "FACTOR = 3")] == [(3.0, True), (4.5, False)]
    assert len(list(tmp_path.glob("new/*"))) == 1


def test_old_code_is_removed_when_new_code_is_stored(run, tmp_path):
    (old,) = tmp_path.glob("trackfit/*")
    os.utime(old, (0, 0))
    run("FACTOR = 2", "FACTOR = 3")
    assert not old.exists()


def test_every_kernel_has_the_same_fingerprint_in_every_process():
    program = """
import gc, trackfit as tf
from numba.core.dispatcher import Dispatcher
from trackfit.core.jit import cache, fingerprint
[getattr(tf, name) for name in tf.__all__]
kernels = [each for each in gc.get_objects() if isinstance(each, cache.KernelCache)]
print(fingerprint.of_compiler(), *sorted(fingerprint.of_function(each.function) for each in kernels))
"""
    first, second = (
        subprocess.check_output([sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": seed}).split()
        for seed in "12"
    )
    assert first == second
    assert len(first) > 30


def test_code_for_a_level_serves_the_processors_that_have_it(run, monkeypatch):
    def run_on(name, features):
        monkeypatch.setattr(JITCPUCodegen, "magic_tuple", lambda _: ("system", name, features))
        return run()[1]

    second, third = (",".join(f"+{name}" for name in LEVELS[level]) for level in ("x86-64-v2", "x86-64-v3"))
    assert not run_on("x86-64-v3", "")
    assert run_on("newer", f"{second},{third},-avx512f")
    assert not run_on("older", f"{second},{third.replace('+avx2', '-avx2')}")
    assert not run_on("x86-64-v4", "")
