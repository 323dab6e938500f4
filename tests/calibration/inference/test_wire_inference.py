"""Hits on wires need no description but the field."""

import awkward as ak
import numpy as np
import pytest

import trackfit as tf
from tests.wire_detectors import described


@pytest.mark.parametrize(
    "name", ["all stereo", "pixels in a chamber", "cosmic rays in a chamber", "parallel tubes", "crossed tubes"]
)
def test_layers_resolution_and_beam_are_inferred(name):
    true = described(name)
    sim = tf.simulate(true, 40, seed=2)
    found = tf.describe(sim.hits, field=true.field.uniform)
    ours, theirs = found.geometry.layers[found.geometry.layers.is_sensitive], true.geometry.layers
    assert ours.level == pytest.approx(theirs.level, abs=0.5)
    assert ours.sigma_u[-1] == pytest.approx(theirs.sigma_u[-1], rel=0.2)
    assert (found.beam is None) == (true.beam is None)
    assert tf.evaluate(tf.reconstruct(sim.hits, found, vertices=False), sim)["efficiency_all"] > 0.92


@pytest.mark.parametrize("thickness", [0.3, 1.5])
def test_errors_allow_for_unseen_matter_around_the_beam(thickness):
    chamber, silicon = tf.load_detector("chamber"), {"radius": [40, 100], "half_length": 900, "thickness": thickness}
    sim = tf.simulate(chamber.changed(cylinders=[*chamber.stated_keys()["cylinders"], silicon]), 150, seed=2)
    found = tf.describe(sim.hits, field=1.0)
    figures = tf.evaluate(tf.reconstruct(sim.hits, found, vertices=False), sim)
    assert [figures[f"pull_{name}"] for name in ("d0", "phi", "theta")] == pytest.approx([1.0] * 3, abs=0.17)
    assert found.beam.sigma[2] == pytest.approx(chamber.beam.sigma[2], rel=0.25)


def test_what_cannot_be_inferred_is_refused():
    hits = tf.simulate("chamber", 3, seed=1).hits
    with pytest.raises(tf.TrackfitError, match="drift times but no radii"):
        tf.describe(ak.without_field(hits, "drift_radius"), field=1.0)
    with pytest.raises(tf.TrackfitError, match="needs its direction"):
        tf.describe(ak.without_field(hits, "half_length"), field=1.0)
    with pytest.raises(tf.TrackfitError, match="neither on cylinders"):
        tf.describe(ak.with_field(hits, hits.x + 300 * np.sin(hits.y), "x"), field=1.0)
