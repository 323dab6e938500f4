"""A medium and a target, in the simulation against closed forms, and in the fit by its pulls."""

import awkward as ak
import numpy as np
import pytest

import trackfit as tf

PLANES = {"position": [100, 200, 300, 400, 500], "half_size": 400, "resolution": 0.005, "efficiency": 1}


def width(values):
    return np.diff(np.percentile(values, [15.865, 84.135]))[0] / 2


def beam_line(momentum, field=0.0, particle="mu-", **keys):
    gun = {"particle": particle, "momentum": momentum, "direction": [0.3, 0, 1], "divergence": 0.02}
    particles = {"species": "muon", "typical_momentum": momentum}
    common = {"field": {"uniform": [0, field, 0]}, "beam": {"sigma": [1, 1, 0.3]}, "planes": [PLANES]}
    return tf.load_detector(common | {"particles": particles, "source": {"gun": gun}} | keys)


def found(detector):
    sim = tf.simulate(detector, events=600, seed=0)
    tracks = tf.reconstruct(sim.hits, detector, vertices=False).tracks
    is_whole = (ak.num(tracks) == 1) & (ak.sum(tracks.n_hits, axis=1) == 5)
    assert ak.mean(is_whole) > 0.95
    return tracks[is_whole, 0], sim.particles[is_whole, 0]


def test_a_medium_moves_a_particle_aside_as_the_particle_data_group_says():
    gun = {"particle": "mu-", "momentum": 5, "direction": [0, 0, 1], "spread": [0, 0, 0]}
    sim = tf.simulate(beam_line(5, medium="water", source={"gun": gun}), events=3000, seed=0)
    thickness = 100 / 360.8
    angle = 0.0136 / 5 * np.sqrt(thickness) * (1 + 0.038 * np.log(thickness))
    assert ak.std(sim.hits.x[sim.hits.z < 150]) == pytest.approx(100 * angle / np.sqrt(3), rel=0.04)


@pytest.mark.parametrize(("medium", "field"), [("air", 0.0), ("helium", 0.5), ("water", 0.0), ("water", 1.0)])
def test_pulls_in_a_medium(medium, field):
    tracks, truth = found(beam_line(2 if not field else 0.8, field, medium=medium))
    for name in ("phi", "theta", "qop")[: 3 if field else 2]:
        pulls = (tracks[name] - truth[f"true_{name}"]) / tracks[f"sigma_{name}"]
        assert width(pulls) == pytest.approx(1, abs=0.13)
        assert abs(np.median(pulls)) < 0.2


@pytest.mark.parametrize("thickness", [0.05, 2.0])
def test_a_target_counts_for_the_part_after_the_origin(thickness):
    target = {"position": 0, "half_size": 20, "material": "lead", "thickness": thickness}
    beam = {"sigma": [1, 1, 0.15 * thickness]}
    tracks, truth = found(beam_line(2, planes=[PLANES, target], beam=beam))
    residuals = tracks.theta - truth.true_theta
    half = 0.5 * thickness * np.hypot(1, 0.3) / 5.612
    assert width(residuals) == pytest.approx(0.0136 / 2 * np.sqrt(half) * (1 + 0.038 * np.log(half)), rel=0.12)
    assert width(residuals / tracks.sigma_theta) == pytest.approx(1, abs=0.12)
    assert ak.max(abs(residuals / tracks.sigma_theta)) < 5


@pytest.mark.parametrize("radiation_lengths", [0.05, 0.6])
def test_electrons_radiate_by_bethe_and_heitler(radiation_lengths):
    """On average an electron keeps exp(-X / X0) of its energy."""
    foil = {"position": 50, "half_size": 20, "material": "tungsten", "thickness": 3.504 * radiation_lengths}
    gun = {"particle": "e-", "momentum": 20, "direction": [0, 0, 1]}
    detector = beam_line(20, 1.0, planes=[PLANES, foil], source={"gun": gun})
    sim = tf.simulate(detector, events=3000, seed=0)
    tracks = ak.flatten(tf.fit_tracks(sim.hits, sim.labels, detector.changed(planes=[PLANES])))
    assert ak.sum(tracks.p[tracks.is_valid]) / 3000 == pytest.approx(20 * np.exp(-radiation_lengths), rel=0.03)


def test_an_unknown_medium_is_refused():
    with pytest.raises(tf.TrackfitError, match=r'medium: "aire" is not known.*air'):
        beam_line(1, medium="aire")
