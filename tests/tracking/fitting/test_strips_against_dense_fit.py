"""The fit of strips at any angle, alone and beside pixels, must give the least-squares answer."""

from functools import cache

import awkward as ak
import numpy as np
import pytest
from dense_fit import DenseFit, Matter, Plane, Setup, Station, from_perigee, simulated_hits, unit

import trackfit as tf

SILICON = Matter(radiation_length=93.7, density=2.329, z_over_a=0.49848, excitation=173.0)
RESOLUTION, MOMENTUM, HALF_LENGTH = 0.03, 1.0, 120.0
PERIGEE = ("d0", "z0", "phi", "theta", "qop")
CASES = {  # the planes that have pixels, the thickness of all, and the field
    "line": ((), 0.3, (0, 0, 0)),
    "helix, no material": ((), 0.0, (0, 0, 1)),
    "helix about a slanted field": ((), 0.3, (0.5, 0.6, -0.4)),
    "helix, with pixels": ((0, 4), 0.3, (0, 0, 1)),
}
pytestmark = [pytest.mark.parametrize("seed", range(3)), pytest.mark.parametrize("case", CASES)]


@cache
def fitted(case, seed):
    """Ten planes along x, each tilted and turned in its own way. The hits say nothing of their place along a strip."""
    (with_pixels, thickness, field), rng = CASES[case], np.random.default_rng(seed)
    stations, groups, spans = [], [], []
    for place, x in enumerate(np.arange(1, 11) * 60.0):
        center, normal = np.array([x, 0, 0]), unit(np.r_[1, rng.uniform(-0.2, 0.2, 2)])
        u = unit(np.cross(normal, [0, np.cos(2.0 * place), np.sin(2.0 * place)]))
        is_pixel, v = place in with_pixels, np.cross(normal, u)
        matrix = np.array([u, is_pixel * v]) / RESOLUTION
        stations.append(Station(Plane(center, normal), lambda _, m=matrix: m, thickness))
        plane = {"position": 0, "center": center.tolist(), "normal": normal.tolist(), "axis_u": u.tolist()}
        groups.append(plane | {"half_size": 200, "thickness": thickness, "resolution": RESOLUTION, "layer_ids": place})
        spans.append((not is_pixel) * v)
    setup, spans = Setup(stations, np.array(field), SILICON, 0.2), np.array(spans)
    truth = [
        *rng.normal(0, [0.1, 3]),
        *(rng.uniform(-0.05, 0.05, 2) + np.array([0, np.pi / 2])),
        (-1) ** seed / MOMENTUM,
    ]
    points = simulated_hits(setup, from_perigee, truth, rng)
    centers = points + rng.uniform(-100, 100, (10, 1)) * spans
    hits = dict(zip(("x", "y", "z", "dx", "dy", "dz"), np.hstack([centers, spans]).T, strict=True))
    hits |= {"half_length": HALF_LENGTH * spans.any(axis=1), "layer_id": np.arange(10)}
    detector = {"planes": groups, "beam": {"sigma": [1, 5, 5]}, "field": {"uniform": field}}
    reco = tf.reconstruct(hits, detector, labels=np.zeros(10, int), vertices=False)
    return reco, DenseFit(setup, from_perigee, truth, points), 10 - len(with_pixels)


def test_parameters_covariance_and_chi2(case, seed):
    reco, dense, n_strips = fitted(case, seed)
    track = reco.tracks[0, 0]
    assert max(dense.differences(np.array([track[name] for name in PERIGEE]), ak.to_numpy(track.covariance))) < 0.05
    assert (track.ndf, track.chi2) == (dense.ndf - n_strips, pytest.approx(dense.chi2, rel=0.05, abs=0.02))
    assert not ak.any(track.unmeasured != 0)


def test_unbiased_residuals_and_their_errors(case, seed):
    reco, dense, _ = fitted(case, seed)
    for place, hit in enumerate(reco.residuals[0]):
        expected, covariance = dense.without_hit(place)
        difference = dense.matrices[place] @ [hit.residual_x, hit.residual_y, hit.residual_z] - expected
        weight = np.linalg.inv(covariance)
        assert np.sqrt(difference @ weight @ difference) < 0.05
        assert np.sqrt(hit.chi2) == pytest.approx(np.sqrt(expected @ weight @ expected), abs=0.05)
