"""Muons that scatter in an object between two arms of planes, of which the description knows nothing."""

import awkward as ak
import numpy as np
import pytest

import trackfit as tf

SIGMA = 0.2
ARMS = {2: [700, 500, -500, -700], 3: [700, 600, 500, -500, -600, -700]}


def stand(levels, **others):
    planes = {"position": sorted(levels), "half_size": 600, "resolution": SIGMA}
    return {"field": {"uniform": 0}, "particles": {"direction": [0, 0, -1]}, "planes": [planes]} | others


def muons(rng, levels, count, angles=(0.03, 0.1)):
    """Each muon's hits, and the point and the angle of its kink."""
    points, before = rng.uniform(-150, 150, (count, 3)), rng.normal(0, 0.15, (count, 2))
    turn = rng.uniform(*angles, count) * np.exp(2j * np.pi * rng.random(count))
    after, depths = before + np.c_[turn.real, turn.imag], (points[:, 2:] - levels)[..., None]
    across = rng.normal(points[:, None, :2] + np.where(depths > 0, after[:, None], before[:, None]) * depths, SIGMA)
    one, other = (np.c_[slopes, np.ones(count)] for slopes in (before, after))
    angle = np.arctan2(np.linalg.norm(np.cross(one, other), axis=1), np.sum(one * other, axis=1))
    return np.dstack([across, np.tile(levels, (count, 1))]), points, angle


@pytest.mark.parametrize("planes", [2, 3])
@pytest.mark.parametrize("angles", [(0.03, 0.1), (0.017, 0.025), (0.1, 0.3)])
def test_a_kink_has_its_place_and_angle_with_unit_pulls(planes, angles):
    hits, points, angle = muons(np.random.default_rng(0), ARMS[planes], 400, angles)
    reco = tf.reconstruct(list(hits), stand(ARMS[planes]))
    is_found = ak.to_numpy(ak.num(reco.kinks) == 1)
    assert is_found.mean() > 0.97
    assert ak.all(reco.tracks.n_hits[is_found] == planes)
    assert ak.count(reco.vertices.z) == 0
    kinks = reco.kinks[is_found][:, 0]
    for name, true in zip(("x", "y", "z", "angle"), (*points.T, angle), strict=True):
        pulls = ak.to_numpy((kinks[name] - true[is_found]) / kinks[f"sigma_{name}"])
        assert (pulls.mean(), pulls.std()) == pytest.approx((0, 1), abs=0.17)


@pytest.mark.parametrize("planes", [2, 3])
def test_muons_that_go_straight_stay_whole(planes):
    hits, *_ = muons(np.random.default_rng(1), ARMS[planes], 300, (0, 0))
    reco = tf.reconstruct(list(hits), stand(ARMS[planes]))
    assert np.mean(ak.any(reco.tracks.n_hits == 2 * planes, axis=1)) > 0.99
    assert ak.count(reco.kinks.z) == 0


def test_several_muons_among_noise():
    rng = np.random.default_rng(2)
    hits, points, _ = muons(rng, ARMS[2], 300)
    noise = np.dstack([rng.uniform(-600, 600, (100, 4, 2)), np.tile(ARMS[2], (100, 1))])
    kinks = tf.reconstruct(list(np.hstack([hits.reshape(100, 12, 3), noise])), stand(ARMS[2])).kinks
    misses = [
        np.hypot(*(points[3 * event : 3 * event + 3, :2] - [kink["x"], kink["y"]]).T).min()
        for event, own in enumerate(kinks.tolist())
        for kink in own
    ]
    assert np.sum(np.array(misses) < 30) > 0.93 * max(len(misses), 300)


def test_noise_alone_makes_hardly_any_kink():
    noise = np.dstack([np.random.default_rng(3).uniform(-600, 600, (300, 12, 2)), np.tile(ARMS[2], (300, 3))])
    assert ak.count(tf.reconstruct(list(noise), stand(ARMS[2])).kinks.z) <= 3


def test_a_beam_does_not_hide_kinks():
    hits, *_ = muons(np.random.default_rng(4), ARMS[2], 100)
    detector = stand(ARMS[2], beam={"center": [0, 0, 800], "sigma": [150, 150, 1]})
    assert np.mean(ak.num(tf.reconstruct(list(hits), detector).kinks) == 1) > 0.95


@pytest.mark.parametrize(("count", "is_too_many"), [(10, False), (30, True)])
def test_an_event_with_too_many_muons_to_pair_says_so(count, is_too_many):
    hits = muons(np.random.default_rng(1), ARMS[2], count)[0].reshape(-1, 3)
    reco = tf.reconstruct(hits, stand(ARMS[2]), check=False)
    assert (len(reco.kinks[0]) < count / 2) == is_too_many
    assert ("too densely" in reco.events.problem[0]) == is_too_many
