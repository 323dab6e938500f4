"""The Kalman filter and its smoother must give the least-squares answer."""

from functools import cache

import awkward as ak
import numpy as np
import pytest
from dense_fit import (
    Cylinder,
    DenseFit,
    Matter,
    Plane,
    Setup,
    Station,
    Z,
    from_perigee,
    from_state,
    simulated_hits,
    unit,
)

import trackfit as tf

SILICON = Matter(radiation_length=93.7, density=2.329, z_over_a=0.49848, excitation=173.0)
STRAGGLING, MOMENTUM = 0.2, 0.8
RESOLUTION = np.array([0.02, 0.08])
PERIGEE = ("d0", "z0", "phi", "theta", "qop")


def barrel(thickness):
    """A beam pipe, sensors, and a tube that is only material among them."""
    radii, passive = [35.0, 70, 120, 190, 270, 360, 450], [20.0, 150]

    def measures(hit):
        return np.array([unit(np.cross(Z, hit)), Z]) / RESOLUTION[:, None]

    stations = [Station(Cylinder(r), measures if r in radii else None, thickness) for r in sorted(radii + passive)]
    tubes = {"half_length": 2000, "thickness": thickness}
    groups = [tubes | {"radius": radii, "resolution": RESOLUTION.tolist()}, tubes | {"radius": passive}]
    return stations, {"cylinders": groups, "beam": {"sigma": [0.1, 0.1, 50]}}


def tilted_planes(thickness):
    """Along x at uneven distances, each tilted and turned in its own way. The third is only material."""
    rng, stations, groups = np.random.default_rng(0), [], []
    for place, x in enumerate([60.0, 130, 200, 260, 380, 450, 540]):
        center, normal = np.array([x, 0, 0]), unit(np.r_[1, rng.uniform(-0.3, 0.3, 2)])
        u = unit(np.cross(normal, rng.normal(size=3)))
        matrix = np.array([u, np.cross(normal, u)]) / RESOLUTION[:, None]
        stations.append(Station(Plane(center, normal), None if place == 2 else lambda _, m=matrix: m, thickness))
        groups.append(
            {"position": 0, "center": center.tolist(), "normal": normal.tolist(), "axis_u": u.tolist()}
            | {"half_size": [150, 150], "thickness": thickness}
            | ({} if place == 2 else {"resolution": RESOLUTION.tolist()})
        )
    return stations, {"planes": groups, "beam": {"sigma": [1, 5, 5]}}


CASES = {  # layers, their thickness, the field
    "helix, no material": (barrel, 0.0, (0, 0, 2)),
    "helix, thin cylinders": (barrel, 0.1, (0, 0, 2)),
    "helix, thick cylinders": (barrel, 2.0, (0, 0, -2)),
    "line, cylinders": (barrel, 0.5, (0, 0, 0)),
    "line, planes": (tilted_planes, 0.3, (0, 0, 0)),
    "helix, planes": (tilted_planes, 0.3, (0, 0, 0.8)),
    "helix about a slanted field, planes": (tilted_planes, 0.3, (0.5, 0.6, -0.4)),
}
pytestmark = [pytest.mark.parametrize("seed", range(4)), pytest.mark.parametrize("case", CASES)]


@cache
def fitted(case, seed):
    """The set-up, the hits of one track, trackfit's result, and the dense fit of the perigee parameters."""
    (layers, thickness, field), rng = CASES[case], np.random.default_rng(seed)
    stations, detector = layers(thickness)
    setup = Setup(stations, np.array(field), SILICON, STRAGGLING)
    phi, tilt = rng.uniform(-1, 1, 2) * ((3, 0.8) if layers is barrel else (0.05, 0.05))
    truth = [*rng.normal(0, [0.1, 3]), phi, np.pi / 2 + tilt, (-1) ** seed / MOMENTUM]
    hits = simulated_hits(setup, from_perigee, truth, rng)
    detector |= {"field": {"uniform": field}, "particles": {"species": "pion", "typical_momentum": MOMENTUM}}
    reco = tf.reconstruct(hits, detector, labels=np.zeros(len(hits), int))
    return setup, hits, reco, DenseFit(setup, from_perigee, truth, hits)


def tolerance(case):
    """In units of the errors. The filter takes the material's effect at the momentum that it has so far, and the dense
    fit at the final one, so they agree less closely where a fitted momentum sets the scattering."""
    _, thickness, field = CASES[case]
    return 0.05 if thickness and any(field) else 0.005


def test_perigee_parameters_covariance_and_chi2(case, seed):
    _, _, reco, dense = fitted(case, seed)
    track = reco.tracks[0, 0]
    parameters = np.array([track[name] for name in PERIGEE])
    assert max(dense.differences(parameters, ak.to_numpy(track.covariance))) < tolerance(case)
    assert (track.ndf, track.chi2) == (dense.ndf, pytest.approx(dense.chi2, rel=tolerance(case)))


def test_state_and_its_covariance(case, seed):
    setup, hits, reco, _ = fitted(case, seed)
    track = reco.tracks[0, 0]
    parameters = np.array([0, 0, 0, 0, track.qop if track.charge else 1 / MOMENTUM])
    dense = DenseFit(setup, from_state(ak.to_numpy(track.position), ak.to_numpy(track.direction)), parameters, hits)
    assert max(dense.differences(parameters, ak.to_numpy(track.state_covariance))) < tolerance(case)


def test_unbiased_residuals_and_their_errors(case, seed):
    """A residual's errors show in its chi2."""
    _, _, reco, dense = fitted(case, seed)
    for place, hit in enumerate(reco.residuals[0]):
        expected, covariance = dense.without_hit(place)
        difference = dense.matrices[place] @ [hit.residual_x, hit.residual_y, hit.residual_z] - expected
        weight = np.linalg.inv(covariance)
        assert np.sqrt(difference @ weight @ difference) < max(tolerance(case), 0.02)
        assert np.sqrt(hit.chi2) == pytest.approx(np.sqrt(expected @ weight @ expected), abs=max(tolerance(case), 0.02))
