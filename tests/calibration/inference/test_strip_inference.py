"""Hits on strips that carry their directions and lengths need no description."""

import awkward as ak
import numpy as np
import pytest
from strip_detectors import DESCRIPTIONS

import trackfit as tf


@pytest.mark.parametrize("name", ["stereo barrel", "pixels, then strips", "discs", "x and y, no beam"])
def test_the_field_is_enough(name):
    sim = tf.simulate(DESCRIPTIONS[name], 100, seed=2)
    result = tf.evaluate(tf.reconstruct(sim.hits, field=DESCRIPTIONS[name]["field"]["uniform"], vertices=False), sim)
    assert result.efficiency > 0.97 and result.fakes < 0.06
    assert result["pull_d0"] == pytest.approx(1.0, abs=0.25)


def test_wide_bars_are_planes_with_the_resolution_of_their_width():
    sim = tf.simulate(DESCRIPTIONS["x and y, no beam"], 400, seed=2, noise=0)
    bars = sim.hits
    for axis, across in (("x", "dy"), ("y", "dx")):
        middles = 50 * np.floor(bars[axis] / 50) + 25
        bars = ak.with_field(bars, ak.where(abs(bars[across]) > 0.5, middles, 0.0), axis)
    detector = tf.describe(bars, field=0)
    assert [group.resolution[0] for group in detector.planes] == pytest.approx([50 / np.sqrt(12)] * 4, rel=0.3)


def test_channels_need_a_description():
    with pytest.raises(tf.TrackfitError, match="only a channel or a coordinate need a detector file"):
        tf.reconstruct({"layer_id": [0, 1, 2], "channel": [3, 4, 5]}, field=0)
