import numpy as np
import pytest

import trackfit as tf
from trackfit.core.jit.kernel import formula, kernel
from trackfit.core.jit.lanes import DOUBLE_LANES, broadcast, lane_numbers, where
from trackfit.core.maths.vectors import load, store, unit
from trackfit.propagation.navigation import NO_LAYER, next_layer
from trackfit.propagation.state import diagonal, state_at, store_matrix5, transformed
from trackfit.propagation.transport import FORWARD, cross_material, transport

ROW = np.dtype(
    [("position", "f8", 3), ("direction", "f8", 3), ("qop", "f8"), ("layer", "i8"), ("covariance", "f8", (5, 5))]
)


@formula
def _to_next_layer(geometry, row):
    state = broadcast(state_at(load(row.position), unit(load(row.direction)), row.qop), row.qop)
    index, path = next_layer(geometry, state, row.layer, np.inf, 0.0)
    state, jacobian = transport(geometry.field, state, where(index == NO_LAYER, 0.0, path))
    covariance = transformed(jacobian, diagonal(1e-2, 1e-2, 1e-6, 1e-6, 1e-4))
    state, covariance = cross_material(geometry.layers[max(index, 0)], state, covariance, 0.14, 1.0, FORWARD, 1.0)
    store(row.position, state.position)
    store(row.direction, state.direction)
    store_matrix5(row.covariance, covariance)
    row.qop, row.layer = state.qop, index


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
