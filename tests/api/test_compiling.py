"""Rehearsals call for the very kernels that the real work does."""

import subprocess
import sys

import pytest

import trackfit as tf
from trackfit.cli.main import main

KERNELS_AFTER = """
import gc, trackfit as tf
from numba.core.dispatcher import Dispatcher
from trackfit.api.compiling import toy_steps

def loaded():
    kernels = [each for each in gc.get_objects() if isinstance(each, Dispatcher) and each.targetoptions.get("nogil")]
    return {(each.__name__, signature) for each in kernels for signature in each.signatures}

for step in toy_steps(tf.load_detector("barrel")):
    step()
rehearsed = loaded()
tf.reconstruct(tf.simulate("barrel", 20).hits, "barrel").plot()
print(len(rehearsed), *(name for name, _ in loaded() - rehearsed))
"""


def test_nothing_is_left_to_compile_after_the_steps():
    count, *left = subprocess.check_output([sys.executable, "-c", KERNELS_AFTER], text=True).split()
    assert int(count) > 10
    assert left == []


def test_the_command_names_the_cache(capsys):
    assert main(["compile", "--detector", "telescope"]) == 0
    assert "Compiled for this processor in" in capsys.readouterr().out


def test_a_level_that_cannot_be_run_is_refused(capsys):
    assert main(["compile", "--level", "x86-64-v9"]) == 1
    assert 'cannot run "x86-64-v9"' in capsys.readouterr().err


def test_tracks_alone_are_the_same_tracks(tmp_path):
    sim = tf.simulate("barrel", 3, seed=5)
    whole, alone = tf.reconstruct(sim.hits, "barrel"), tf.reconstruct(sim.hits, "barrel", vertices=False)
    assert alone.tracks.qop.tolist() == whole.tracks.qop.tolist()
    assert tf.evaluate(alone, sim).tracks.shape[0] == sum(alone.events.n_tracks)
    assert alone.plot() is not None
    with pytest.raises(AttributeError, match="vertices=False"):
        _ = alone.v0s
    sim.write(tmp_path / "sim")
    arguments = [f"{tmp_path}/sim/hits.csv", "--detector", "barrel", "--no-vertices", "-o", f"{tmp_path}/out.root"]
    assert main(["reconstruct", *arguments]) == 0
    assert set(tf.read_result(tmp_path / "out.root").tables) == {"events", "labels", "tracks"}
