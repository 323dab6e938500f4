"""A simulated strip must be one that the particle crossed."""

import awkward as ak
import numpy as np
import pytest
from strip_detectors import strips, twice

import trackfit as tf

EXACT = {"resolution": 1e-9, "thickness": 0, "efficiency": 1}
LAYERS = {
    "planes": strips([0, 0.7, -1.2, 1.57], position=twice([200, 300]), half_size=900, **EXACT),
    "discs": strips([0, 0.2, -0.2, 0.1], position=twice([200, 300]), radii=[50, 900], **EXACT),
    "cylinders": strips([0, 0.05, -0.1, 0.02], radius=twice([200, 300]), half_length=900, **EXACT),
}


@pytest.mark.parametrize("shape", LAYERS)
def test_straight_tracks_meet_their_strips_on_both_sides_of_each_sensor(shape):
    sim = tf.simulate(
        {"field": {"uniform": 0}, shape: [LAYERS[shape]]}, 50, gun={"eta": (0.5, 1.2), "position": (0, 0, 0)}
    )
    assert ak.sort(sim.hits.layer_id).tolist() == [[0, 1, 2, 3]] * 50
    hits, particles = ak.flatten(sim.hits), ak.flatten(sim.particles[sim.labels])
    center, along, heading = (
        np.column_stack([rows[name].to_numpy() for name in names])
        for rows, names in ((hits, "xyz"), (hits, ("dx", "dy", "dz")), (particles, ("px", "py", "pz")))
    )
    normal = np.cross(along, heading)
    assert np.abs(np.sum(center * normal, axis=1)).max() < 1e-5
    place = -np.sum(np.cross(center, heading) * normal, axis=1) / np.sum(normal**2, axis=1)
    assert (np.abs(place) < hits.half_length.to_numpy()).all()
