"""The broken-line fit must give the least-squares answer for a track that scatters all along its way.

It gathers the scattering at knots of its own choice, and the dense fit half-way between every two hits, so the two
agree less closely than they do in layers.
"""

import awkward as ak
import numpy as np
import pytest
from dense_fit import (
    KAPPA,
    DenseFit,
    Matter,
    Plane,
    Setup,
    Station,
    along_helix,
    axes_across,
    from_state,
    simulated_hits,
    unit,
)

import trackfit as tf

N_HITS, SPACING, MOMENTUM = 51, 10.0, 0.25
ERRORS = np.array([0.2, 0.2, 0.4])
START, DIRECTION = np.array([100.0, 50.0, 20.0]), unit(np.array([2.0, 1.0, 0.8]))


def argon(bars):
    return Matter(radiation_length=117_600 / bars, density=1.662e-3 * bars, z_over_a=0.45059, excitation=188.0)


def stations_along(qop, field):
    """Planes across the unscattered track, which by turns hold a hit and the gas between two hits."""
    paths = 0.5 * SPACING * np.arange(2 * N_HITS - 1)[:, None]
    points, directions = along_helix(START, DIRECTION, -KAPPA * qop * field[None], paths)
    for place, (point, direction) in enumerate(zip(points, directions, strict=True)):
        matrix = axes_across(unit(direction / ERRORS)) / ERRORS  # blind along the track, as a hit in gas is
        plane = Plane(point, direction)
        yield Station(plane, thickness=SPACING) if place % 2 else Station(plane, lambda _, matrix=matrix: matrix)


CASES = {  # the pressure in bar, the field, and the tolerance in units of the errors
    "helix, hardly scattered": (0.02, (0, 0, 1), 0.01),
    "helix, scattered": (1, (0, 0, 1), 0.04),
    "helix, scattered and slowed": (20, (0, 0, -1.5), 0.1),
    "helix about a slanted field": (5, (0.3, -0.8, 0.5), 0.07),
    "line, hardly scattered": (0.02, (0, 0, 0), 0.02),
    "line, scattered": (5, (0, 0, 0), 0.1),
}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("case", CASES)
def test_state_covariance_chi2_and_residuals(case, seed):
    (bars, field, tolerance), qop = CASES[case], (-1) ** seed / MOMENTUM
    setup = Setup(list(stations_along(qop, np.array(field))), np.array(field), argon(bars), slices=N_HITS - 1)
    hits = simulated_hits(setup, from_state(START, DIRECTION), [0, 0, 0, 0, qop], np.random.default_rng(seed))
    detector = {
        "field": {"uniform": field},
        "beam": {"sigma": [1, 1, 1]},
        "particles": {"typical_momentum": MOMENTUM},
        "materials": {"filling": setup.matter._asdict()},
        "gas": {"resolution": ERRORS[1:].tolist(), "spacing": SPACING, "material": "filling", "species": ["pion"]},
    }
    reco = tf.reconstruct(hits, detector, labels=np.zeros(N_HITS, int))
    track, residuals = reco.tracks[0, 0], reco.residuals[0]

    parameters = np.array([0, 0, 0, 0, track.qop if track.charge else qop])
    dense = DenseFit(setup, from_state(ak.to_numpy(track.position), ak.to_numpy(track.direction)), parameters, hits)
    shift, covariance = dense.differences(parameters, ak.to_numpy(track.state_covariance))
    offsets = np.column_stack([ak.to_numpy(residuals[f"residual_{axis}"]) for axis in "xyz"])
    unbiased, covariances = map(np.array, zip(*map(dense.without_hit, range(N_HITS)), strict=True))
    misses = np.einsum("hij,hj->hi", dense.matrices, offsets) - unbiased
    chi2 = np.einsum("hi,hij,hj->h", unbiased, np.linalg.inv(covariances), unbiased)
    assert covariance < tolerance
    assert max(shift, abs(misses).max()) < 2 * tolerance
    assert np.sqrt(ak.to_numpy(residuals.chi2)) == pytest.approx(np.sqrt(chi2), abs=2 * tolerance)
    assert (track.ndf, track.chi2) == (dense.ndf, pytest.approx(dense.chi2, rel=0.3 * tolerance))
