"""The whole chain in each toy."""

import pytest

import trackfit as tf


@pytest.mark.parametrize(
    ("name", "events"),
    [("barrel", 100), ("telescope", 200), ("spectrometer", 400), ("strips", 400), ("tpc", 80)],
)
def test_particles_are_found_with_unit_pulls(name, events):
    sim = tf.simulate(name, events, seed=11)
    result = tf.evaluate(tf.reconstruct(sim.hits, name), sim)
    pulls = {key: value for key, value in result.figures.items() if key.startswith("pull_")}
    assert result.efficiency > 0.97 and result.fakes + result.duplicates < 0.02
    assert len(pulls) == (4 if name == "telescope" else 5)
    assert pulls == pytest.approx(dict.fromkeys(pulls, 1.0), abs=0.1)
