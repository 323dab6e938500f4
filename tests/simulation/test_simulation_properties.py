"""What holds for simulated events in any detector."""

import awkward as ak
import numpy as np
import pytest
from random_detectors import FAMILIES, ODD_SIZES, cylinders, drawn, gas, overlaps

import trackfit as tf

pytestmark = pytest.mark.properties


def check(sim):
    assert ak.num(sim.labels).tolist() == ak.num(sim.hits).tolist()
    assert all(ak.all(np.isfinite(sim.hits[axis])) for axis in "xyz")
    for labels, particles in zip(sim.labels.tolist(), sim.particles, strict=True):
        assert particles.particle_id.tolist() == list(range(len(particles)))
        counts = np.bincount(np.array(labels, int) + 1, minlength=len(particles) + 1)
        assert counts[1:].tolist() == particles.nhits.tolist()
        assert ak.all((particles.parent_id >= -1) & (particles.parent_id < len(particles)))
        assert ak.all(particles.nhits[particles.q == 0] == 0)


@pytest.mark.parametrize("family", FAMILIES)
def test_an_event_follows_from_its_seed_and_number_and_its_truth_counts_its_hits(family):
    detector, rng = drawn(family, 20)
    sim = tf.simulate(detector, 9, seed=20, noise=rng.uniform(0, 100))
    check(sim)
    assert ak.sum(sim.particles.nhits) > 100
    assert tf.simulate(detector, [8], seed=20, noise=0).particles.px.tolist() == sim.particles.px[8:].tolist()
    assert tf.simulate(detector, [8], seed=20).hits.tolist() == tf.simulate(detector, 9, seed=20).hits[8:].tolist()


@pytest.mark.parametrize("family", FAMILIES)
def test_any_particles_from_anywhere(family):
    """From those that stop at once to the stiffest, inside the detector and outside it."""
    detector, rng = drawn(family, 21)
    n = sum(ODD_SIZES)
    momenta, origins = (
        rng.normal(size=(3, n)) * 10 ** rng.uniform(-4, 3, n),
        rng.normal(size=(3, n)) * 10 ** rng.uniform(-1, 3, n),
    )
    momenta[:2, ::10] = 0  # along the axis
    particles = dict(zip(("px", "py", "pz", "vx", "vy", "vz"), [*momenta, *origins], strict=True))
    particles |= {"event": np.repeat(np.arange(len(ODD_SIZES)), ODD_SIZES)}
    sim = tf.simulate(detector, particles=particles | {"pdg": rng.choice([11, -13, 211, 2212, 310, 3122], n)})
    check(sim)
    assert ak.sum(sim.particles.parent_id == -1) == n


@pytest.mark.parametrize("family", [cylinders, overlaps, gas])
def test_loopers_leave_far_more_hits_than_the_detector_has_layers(family):
    detector, _ = drawn(family, 22)
    pt = 0.3e-3 * abs(detector["field"]["uniform"]) * 160  # a radius of 160 mm
    detector["source"] = {"max_turns": 200, "gun": {"particle": "electron", "pt": pt, "eta": 0.01, "count": 17}}
    sim = tf.simulate(detector, 2, seed=22)
    check(sim)
    assert ak.mean(sim.particles.nhits) > 30
