import numpy as np
import pytest

import trackfit as tf
from trackfit.core.jit.kernel import formula, kernel
from trackfit.core.jit.lanes import DOUBLE_LANES, broadcast, lane_numbers, where
from trackfit.core.maths.vectors import load, store, unit
from trackfit.propagation.material_effects import FORWARD
from trackfit.propagation.navigation import NO_LAYER
from trackfit.propagation.propagator import cross_layer, helix_ahead, start_track, step_to_next_layer
from trackfit.propagation.state import diagonal, state_at, store_matrix5

ROW = np.dtype(
    [("position", "f8", 3), ("direction", "f8", 3), ("qop", "f8"), ("layer", "i8"), ("covariance", "f8", (5, 5))]
)


@formula
def _to_next_layer(geometry, row):
    state = broadcast(state_at(load(row.position), unit(load(row.direction)), row.qop), row.qop)
    track = start_track(geometry, state, broadcast(diagonal(1e-2, 1e-2, 1e-6, 1e-6, 1e-4), row.qop), row.layer)
    step = step_to_next_layer(geometry, track, helix_ahead(track), broadcast(np.inf, row.qop), 0.0)
    track, _ = cross_layer(geometry, step.track, 0.14, 1.0, FORWARD, where(step.meets_layer, 1.0, 0.0))
    store(row.position, track.state.position)
    store(row.direction, track.state.direction)
    store_matrix5(row.covariance, track.covariance)
    row.qop, row.layer = track.state.qop, where(step.meets_layer, track.layer, NO_LAYER)


@kernel
def _step_both_ways(geometry, alone, together):
    for row in alone:
        _to_next_layer(geometry, row)
    for first in range(0, len(together), DOUBLE_LANES):
        _to_next_layer(geometry, together[lane_numbers(DOUBLE_LANES) + first])


@pytest.mark.parametrize("name", ["trackml", "velo", "spectrometer"])
def test_tracks_in_lanes_go_where_each_would_alone(name):
    rng, geometry = np.random.default_rng(0), tf.load_detector(name).geometry
    alone = np.zeros(400, ROW)
    alone["position"], alone["layer"] = geometry.setup.beam_center + 0.01, NO_LAYER
    targets = geometry.layers.center[rng.integers(len(geometry.layers), size=400)] - alone["position"]
    alone["direction"], alone["qop"] = targets + rng.normal(0, 20, (400, 3)), rng.normal(0, 3, 400)
    together = alone.copy()
    for _ in range(3):
        _step_both_ways(geometry, alone, together)
        assert (alone["layer"] == together["layer"]).all()
        for column in ("position", "direction", "qop", "covariance"):
            np.testing.assert_allclose(together[column], alone[column], rtol=1e-7, atol=1e-9)
    assert (alone["layer"] != NO_LAYER).sum() > 40


def test_steps_through_a_barrel_follow_the_circle():
    radii, curvature = [50.0, 120.0, 300.0], 0.299792458e-3 * 2.0 / 0.5
    cylinders = {"radius": radii, "half_length": 500, "resolution": 0.01}
    geometry = tf.load_detector({"field": {"uniform": 2.0}, "cylinders": [cylinders]}).geometry
    alone = np.zeros(DOUBLE_LANES, ROW)
    alone["direction"], alone["qop"], alone["layer"] = (1.0, 0.0, 0.0), 1 / 0.5, NO_LAYER
    together = alone.copy()
    for layer, radius in enumerate(radii):
        _step_both_ways(geometry, alone, together)
        azimuth = -np.arcsin(0.5 * radius * curvature)
        assert (together["layer"] == layer).all()
        assert together["position"][0] == pytest.approx(
            [radius * np.cos(azimuth), radius * np.sin(azimuth), 0], abs=1e-4
        )
    _step_both_ways(geometry, alone, together)
    assert (together["layer"] == NO_LAYER).all()
    assert np.hypot(*together["position"][0, :2]) == pytest.approx(radii[-1])
