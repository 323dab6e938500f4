"""Small inputs that tracking programs get wrong."""

import awkward as ak
import numpy as np
import pytest
from paper_tracks import same_partition
from scipy.spatial.transform import Rotation
from tracking.gas.clouds import KAPPA, chamber, helix, smeared, spiral

import trackfit as tf
from trackfit.calibration.inference.gas_inference import infer_gas
from trackfit.io.events.memory import as_hit_table


def only_track(hits, detector, share=0.97):
    reco = tf.reconstruct(hits, detector)
    assert len(reco.tracks[0]) == 1 and ak.mean(reco.labels[0] == 0) >= share
    assert reco.tracks[0, 0].is_valid
    return reco.tracks[0, 0]


def inferred(hits, field):
    return {"field": {"uniform": field}, "gas": infer_gas(as_hit_table(hits), None)}


@pytest.mark.parametrize("charge", [1, -1])
@pytest.mark.parametrize("field", [2.0, -2.0])
@pytest.mark.parametrize("phi", [0.3, np.pi])
def test_charge_and_momentum(charge, field, phi):
    track = only_track(smeared(helix(0.3, charge, field, turns=0.2, phi=phi), 0.3), chamber(field))
    assert track.charge == charge
    assert [track.px, track.py, track.pz] == pytest.approx([0.3 * np.cos(phi), 0.3 * np.sin(phi), 0.02], abs=2e-3)


@pytest.mark.parametrize("pz", [0.02, 0.002, 0.0])
@pytest.mark.parametrize("describe", [lambda hits, field: chamber(field), inferred, lambda *_: "tpc"])
def test_a_looper_of_three_turns_is_one_track(pz, describe):
    hits = smeared(helix(0.05, turns=3, pz=pz, start=(0, 0, 5)), 0.3)
    detector = describe(hits, 2.0)
    if detector == "tpc":
        hits, detector = hits[np.hypot(*hits.T[:2]) > 50], tf.load_detector("tpc").changed({"field.uniform": 2.0})
    track = only_track(hits, detector, 0.95)
    assert np.hypot(track.px, track.py) == pytest.approx(0.05, rel=0.02)


def sparse_looper(per_turn, cot, pt=0.05, **keys):
    return helix(pt, turns=3, pz=cot * pt, spacing=2 * np.pi * pt / (2.0 * KAPPA) / per_turn, **keys)


@pytest.mark.parametrize("per_turn", [12, 15.3, 20, 25, 33.3])
@pytest.mark.parametrize("cot", [0.05, 0.3, -1.0, 3.0])
@pytest.mark.parametrize("sigma", [0.1, None])
def test_a_sparse_looper_needs_no_description(per_turn, cot, sigma):
    reco = tf.reconstruct(smeared(sparse_looper(per_turn, cot), 0.1), field=2, sigma=sigma)
    assert ak.all(reco.labels[0] == 0) and reco.tracks[0].pt.tolist() == pytest.approx([0.05], rel=0.01)


@pytest.mark.parametrize(("per_turn", "apart"), [(12.4, 100.0), (20, 0.0)])
@pytest.mark.parametrize("axes", [[0, 1, 2], [2, 0, 1]])
def test_several_sparse_loopers_around_any_axis(per_turn, apart, axes):
    kinds = [(0.05, 0.05, 1, 0.3), (0.3, 0.06, -1, 1.5), (-0.6, 0.045, 1, 2.9), (1.0, 0.055, 1, -1.4)]
    tracks = [sparse_looper(per_turn, cot, pt, charge=charge, phi=phi)[1:] for cot, pt, charge, phi in kinds]
    tracks = [track + np.array([apart * place, 0.0, 0.0]) for place, track in enumerate(tracks)]
    reco = tf.reconstruct(smeared(np.concatenate(tracks), 0.1)[:, axes], field=np.array([0, 0, 2.0])[axes])
    assert same_partition(reco.labels[0], np.repeat(np.arange(4), [len(track) for track in tracks]))
    assert ak.all(reco.labels[0] >= 0)


@pytest.mark.parametrize(("step", "beside"), [([30, 32, 24], [2.4, -1.44, -1.08]), ([0, 0, 50], [3, 0, 0])])
@pytest.mark.parametrize("sigma", [0.0, 0.1])
def test_sparse_lines_side_by_side_stay_apart(step, beside, sigma):
    line = np.outer(np.arange(1.0, 7.0), step)
    reco = tf.reconstruct(smeared(np.r_[line, line + beside], sigma), field=0)
    assert same_partition(reco.labels[0], np.repeat([0, 1], 6)) and ak.all(reco.labels[0] >= 0)


@pytest.mark.parametrize("sigma", [0.0, 0.5, 2.0])
@pytest.mark.parametrize("pitch", [0.25, -0.05])
@pytest.mark.parametrize("is_described", [True, False])
def test_a_spiral_through_a_hole_starts_at_its_wide_end(sigma, pitch, is_described):
    hits = smeared(spiral(pitch=pitch) + np.array([0.0, 25.0, 400.0]), sigma)
    hits = hits[np.hypot(*hits.T[:2]) > 30]
    detector = chamber(sigma=max(sigma, 0.1), spacing=3.0, radii=(30, 400)) if is_described else inferred(hits, 2.0)
    track = only_track(hits[::-1], detector, 0.95)
    assert track.charge == 1 and track.pz * pitch > 0
    assert np.linalg.norm(track.first_hit - hits[0]) < 10
    assert np.hypot(track.px, track.py) == pytest.approx(150 * 2.0 * KAPPA, rel=0.04)


def test_an_alpha_and_a_proton_on_one_radius():
    hits = smeared(helix(0.2, turns=0.3), 0.3)
    proton, alpha = (only_track(hits, chamber(species=name)) for name in ("proton", "alpha"))
    assert (proton.species, proton.charge, alpha.species, alpha.charge) == ("proton", 1, "alpha", 2)
    assert alpha.rigidity == pytest.approx(proton.rigidity, rel=1e-4)
    assert proton.rigidity == pytest.approx(np.hypot(0.2, 0.02), rel=3e-3)
    assert alpha.px / proton.px == pytest.approx(2.0, rel=1e-3)


def test_no_field_leaves_the_momentum_unmeasured():
    line = np.arange(0.0, 300.0, 5.0)[:, None] * [0.6, 0.0, 0.8]
    track = only_track(smeared(line, 0.3), chamber(0.0))
    assert track.charge == 0 and np.isnan([track.px, track.qop, track.kinetic_energy]).all()
    assert track.direction.tolist() == pytest.approx([0.6, 0.0, 0.8], abs=2e-3)


def test_a_track_along_the_field_is_a_line():
    track = only_track(np.arange(10.0, 300.0, 5.0)[:, None] * [0.0, 0.0, 1.0], chamber())
    assert track.charge == 0 and track.direction.tolist() == pytest.approx([0, 0, 1], abs=1e-6)
    assert np.isfinite(track.state_covariance.to_numpy()).all()


def test_turning_the_event_and_the_field_turns_the_result():
    hits, turn = smeared(helix(0.1, turns=1.5, pz=0.05), 0.3), Rotation.from_rotvec([0.9, -0.5, 0.3])
    plain, turned = only_track(hits, chamber()), only_track(turn.apply(hits), chamber(turn.apply([0, 0, 2.0]).tolist()))
    assert turned.qop == pytest.approx(plain.qop, rel=1e-4)
    assert turned.direction.to_numpy() @ turn.apply([0, 0, 1]) == pytest.approx(plain.direction[2], abs=1e-4)


def test_a_far_hit_is_noise_and_does_not_pull():
    hits = smeared(helix(0.5, turns=0.04, spacing=20.0), 0.3)[:11]
    wrong = hits + 6.0 * (np.arange(11) == 5)[:, None] * [0, 0, 1]
    for labels in (None, np.zeros(11, int)):
        reco = tf.reconstruct(wrong, chamber(spacing=20.0), labels=labels)
        assert reco.labels[0].tolist() == [0] * 5 + [-1] + [0] * 5
        clean = only_track(np.delete(hits, 5, axis=0), chamber(spacing=20.0))
        assert reco.tracks[0, 0].theta == pytest.approx(clean.theta, abs=0.2 * clean.sigma_theta)


@pytest.mark.parametrize("detector", ["tpc", "attpc", "alice"])
def test_tiny_events_keep_their_places(detector):
    event = ak.to_numpy(tf.simulate(detector, 1, seed=2).hits[0][["x", "y", "z"]]).view(float).reshape(-1, 3)
    reco = tf.reconstruct([event[:0], event[:1], event, event[:2], event[[0, 0, 0, 0, 0, 0]]], detector)
    assert (ak.num(reco.tracks) > 0).tolist() == [False, False, True, False, False]
    assert tf.reconstruct([event[:0]], detector).tracks.fields == reco.tracks.fields


@pytest.mark.parametrize(
    ("points", "reason"),
    [
        ([[10, 0, 0], [20, 0, 0], [30, 0, 0]], ""),
        ([[10, 0, 0], [10, 0, 0], [30, 5, 0]], None),
        ([[10, 0, 0], [30, 5, 0]], "too few hits"),
        ([[10, 0, 0]], "too few hits"),
    ],
)
def test_given_groups_of_few_hits(points, reason):
    track = tf.fit_tracks(np.array(points, float), np.full(len(points), 7), chamber())[0, 0]
    assert track.track_id == 7 and track.n_hits == len(points) and reason in (None, track.reason)
    assert np.isfinite(track.state_covariance.to_numpy()).all()
    if reason == "":
        assert abs(track.qop) < 1e-3 * track.sigma_qop
