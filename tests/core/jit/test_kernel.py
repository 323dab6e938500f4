import importlib
import pkgutil
import subprocess
import sys

from numba.core.dispatcher import Dispatcher

import trackfit.tracking
import trackfit.vertexing
from trackfit.core.jit import kernel
from trackfit.core.jit.linking import KernelCompiler


def test_every_kernel_of_a_reconstruction_is_cached():
    found = [
        value
        for package in (trackfit.tracking, trackfit.vertexing)
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
        for value in vars(importlib.import_module(module.name)).values()
        if isinstance(value, Dispatcher)
    ]
    assert len(found) > 20
    assert [value for value in found if not isinstance(value._cache, kernel._Cache)] == []


def test_a_change_behind_a_packages_names_outdates_the_cache(tmp_path, monkeypatch):
    package = tmp_path / "trackfit" / "tools"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text("from trackfit.tools.inner import double\n")
    (tmp_path / "user.py").write_text("from trackfit.tools import double\n")
    monkeypatch.setattr(kernel, "_ROOT", tmp_path)
    digests = set()
    for factor in (2, 3):
        (package / "inner.py").write_text(f"def double(x):\n    return {factor} * x\n")
        kernel._source_digest.cache_clear()
        digests.add(kernel._source_digest(tmp_path / "user.py"))
    assert len(digests) == 2


def test_a_cache_that_names_a_vanished_type_is_compiled_again(tmp_path):
    module = """
from typing import NamedTuple
from trackfit.core.jit.kernel import kernel

class {name}(NamedTuple):
    x: float

@kernel
def twice(point):
    return 2 * point.x

print(twice({name}(1.5)))
"""
    for name in ("Before", "Afterwards"):
        (tmp_path / "changing.py").write_text(module.format(name=name))
        assert subprocess.check_output([sys.executable, "-c", "import changing"], cwd=tmp_path).strip() == b"3.0"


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
