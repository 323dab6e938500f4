"""Simulated drift radii and sides, against helices that are worked out here."""

import awkward as ak
import numpy as np
import pytest

import trackfit as tf
from tests.wire_detectors import described

EXACT = {"cylinders[0].thickness": 0, "cylinders[1].thickness": 0, "cylinders[1].efficiency": 1}
GUN = {"gun": {"particle": "pi+", "pt": 0.2, "eta": 0.5, "phi": 0, "spread": [0, 0, 0]}, "max_turns": 0.5}


def columns(hits, *names):
    return np.column_stack([ak.to_numpy(ak.flatten(hits[name])) for name in names])


def test_radii_and_sides_are_those_of_the_closest_approach():
    sim = tf.simulate(tf.load_detector("chamber").changed(EXACT | {"cylinders[1].resolution": 1e-6}, source=GUN), 1)
    radius, turn = 0.2 / 0.299792458e-3, np.linspace(0.2, 1.2, 40_001)
    path = radius * np.column_stack([np.sin(turn), np.cos(turn) - 1.0, np.sinh(0.5) * turn])
    wires = zip(
        columns(sim.hits, *"xyz"), columns(sim.hits, "dx", "dy", "dz"), sim.hits[0], sim.truth.side[0], strict=True
    )
    assert len(sim.hits[0]) >= 28
    for center, direction, hit, side in wires:
        distances = np.linalg.norm(np.cross(center - path, direction), axis=1)
        nearest = distances.argmin()
        left = np.cross(direction, path[nearest + 1] - path[nearest])
        assert hit.drift_radius == pytest.approx(distances[nearest], abs=2e-3)
        assert hit.drift_time == pytest.approx(hit.drift_radius / 0.025)
        assert side == np.sign((center - path[nearest]) @ left)


def test_resolution_and_efficiency():
    detector = described("parallel tubes").changed({"planes[0].thickness": 0, "planes[0].efficiency": 0.8})
    gun = {"direction": [0, 0, 1], "position": [6, 0, -50]}
    hits = tf.simulate(detector.changed(source={"gun": gun}), 500, seed=2).hits
    x, radii = columns(hits, "x", "drift_radius").T
    assert set(np.round(x, 6)) == {0.0, 15.0}
    assert len(x) / (8 * 500) == pytest.approx(0.8, abs=0.02)
    assert np.std(radii - np.abs(x - 6.0)) == pytest.approx(0.1, rel=0.05)


def test_a_wire_keeps_only_its_shortest_drift():
    gun = {"direction": [0, 0, 1], "position": [0, 0, -50], "spread": [3, 0, 0], "vertices": 3}
    exact = {"planes[0].thickness": 0, "planes[0].efficiency": 1, "planes[0].resolution": 1e-6}
    sim = tf.simulate(described("parallel tubes").changed(exact, source={"gun": gun}), 20, seed=3)
    first = sim.hits[(sim.hits.z == 0) & (sim.hits.x == 0)]
    assert ak.flatten(first.drift_radius).tolist() == pytest.approx(
        ak.min(abs(sim.particles.vx), axis=1).tolist(), abs=1e-4
    )
    assert ak.sum(sim.particles.nhits) == ak.sum(ak.num(sim.hits))


def test_wires_need_a_pitch():
    with pytest.raises(tf.TrackfitError, match="give their pitch"):
        tf.simulate(described("parallel tubes").changed({"planes[0].wires.pitch": None}), 1)
