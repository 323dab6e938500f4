import awkward as ak
import numpy as np
import pandas as pd
import pytest
from paper_tracks import cylinders, helix, on_cylinders, random_event

import trackfit as tf

CURVATURE_PER_QOP = 2 * 0.299792458e-3  # in 2 T


def fit_one(hits, **options):
    return tf.fit_tracks(hits, np.zeros(len(hits), int), **({"field": 2.0, "sigma": 0.1} | options))[0, 0]


def test_three_hits_in_a_row_have_no_curvature_and_a_finite_error():
    track = fit_one(np.array([[10.0, 0, 0], [20, 0, 0], [30, 0, 0]]))
    assert track.is_valid
    assert track.qop == pytest.approx(0, abs=1e-9)
    assert track.sigma_qop * CURVATURE_PER_QOP == pytest.approx(0.1 * 6**0.5 / 100, rel=0.01)
    assert np.isfinite([track.px, track.py, track.pz, track.pt]).all()


def test_a_nearly_straight_arc_has_gaussian_pulls_and_glucksterns_error():
    pt, n = 66_000 * CURVATURE_PER_QOP, 10
    points = helix(np.linspace(100, 1300, n), pt=pt, cot=0.0)
    events = points + np.random.default_rng(0).normal(0, 1.0, (3000, n, 3))
    tracks = tf.fit_tracks(events, np.zeros((3000, n), int), field=2.0, sigma=1.0)[:, 0]
    pulls = ak.to_numpy((tracks.qop - 1 / pt) / tracks.sigma_qop)
    assert [pulls.mean(), pulls.std()] == pytest.approx([0, 1], abs=0.05)
    assert ak.any(tracks.qop < 0)
    gluckstern = np.sqrt(720 * (n - 1) ** 3 / ((n - 2) * n * (n + 1) * (n + 2))) / 1200**2
    assert ak.mean(tracks.sigma_qop) * CURVATURE_PER_QOP == pytest.approx(gluckstern, rel=0.01)
    assert ak.mean(tracks.chi2) == pytest.approx(2 * n - 5, rel=0.03)


@pytest.mark.parametrize("turn", [1.0, 3.0, 6.0])
def test_hits_on_a_circle_about_the_origin(turn):
    angles = np.linspace(0, turn, 12)
    track = fit_one(np.column_stack([200 * np.cos(angles), 200 * np.sin(angles), np.zeros(12)]))
    assert track.is_valid
    assert [track.pt, abs(track.d0), track.chi2] == pytest.approx([200 * CURVATURE_PER_QOP, 200, 0], abs=1e-4)
    assert np.isfinite([track.sigma_d0, track.sigma_z0, track.sigma_phi, track.sigma_qop]).all()


def test_a_shuffled_helix_of_three_turns():
    points = np.random.default_rng(0).permutation(helix(np.linspace(20, 1570, 90), pt=0.05, cot=0.3))
    track = fit_one(points)
    assert [track.pt, track.charge, track.phi, track.n_hits] == pytest.approx([0.05, 1, 0.3, 90], abs=1e-5)


def test_identical_hits_are_flagged_without_nan():
    for hits in ([[10.0, 0, 0], [10, 0, 0], [30, 1, 0]], [[10.0, 0, 0]] * 3, [[10.0, 0, 0]]):
        track = fit_one(np.array(hits))
        assert (track.is_valid, track.reason) == (False, "too few hits")
        assert np.isfinite([track.d0, track.z0, track.phi, track.qop, track.sigma_qop, track.px, track.chi2]).all()


def test_a_hit_twenty_sigmas_away_is_noise_and_does_not_pull():
    hits = helix(np.linspace(30, 530, 11)) + np.random.default_rng(1).normal(0, 0.1, (11, 3))
    for place in (0, 5, 10):
        spoilt = hits.copy()
        spoilt[place, 2] += 20 * 0.1 * np.hypot(1, 0.5)
        reco = tf.reconstruct(spoilt, labels=np.zeros(11, int), field=2.0, sigma=0.1)
        clean = fit_one(np.delete(hits, place, axis=0))
        assert reco.labels[0].tolist() == [-1 if k == place else 0 for k in range(11)]
        assert reco.tracks[0, 0].z0 == pytest.approx(clean.z0, abs=0.02 * clean.sigma_z0)


def test_a_refit_changes_nothing():
    hits = tf.simulate("barrel", 5, seed=1).hits
    reco = tf.reconstruct(hits, "barrel")
    again = tf.fit_tracks(hits, reco.labels, "barrel")
    assert ak.ravel(again.sigma_qop).tolist() == pytest.approx(ak.ravel(reco.tracks.sigma_qop).tolist(), rel=1e-3)
    assert ak.max(abs(again.d0 - reco.tracks.d0) / again.sigma_d0) < 0.01


def test_residuals_are_those_of_the_fit_without_the_hit():
    hits = np.column_stack([np.arange(1.0, 7) * 50, np.random.default_rng(2).normal(0, 0.1, (6, 2))])
    residuals = tf.reconstruct(hits, labels=np.zeros(6, int), field=0, sigma=0.1).residuals[0]
    for place in range(6):
        rest = np.delete(hits, place, axis=0)
        line = np.polyfit(rest[:, 0], rest[:, 1], 1)
        assert residuals.residual_y[place] == pytest.approx(hits[place, 1] - np.polyval(line, hits[place, 0]), abs=5e-4)


def test_each_hits_own_error_is_used():
    hits, sigma = on_cylinders(), np.linspace(0.01, 0.3, 8)
    columns = dict(zip("xyz", hits.T, strict=True)) | {"sigma_u": sigma, "sigma_v": sigma}
    track = tf.fit_tracks(columns, np.zeros(8, int), cylinders())[0, 0]
    design = np.column_stack([np.ones(8), hits[:, 2] / 0.5]) / sigma[:, None]
    assert track.sigma_z0 == pytest.approx(np.sqrt(np.linalg.inv(design.T @ design)[0, 0]), rel=0.02)


def test_any_labels_are_kept_also_when_rows_of_events_are_mixed():
    rng = np.random.default_rng(3)
    frames = []
    for event in (4, 9):
        hits, truth = random_event(rng, 5)
        frames.append(pd.DataFrame(hits, columns=list("xyz")).assign(event=event, particle=10**15 + 7 * truth))
    frame = pd.concat(frames).sample(frac=1, random_state=0)
    tracks = tf.fit_tracks(frame, frame.particle, cylinders())
    assert tracks.track_id.tolist() == [[10**15 + 7 * k for k in range(5)]] * 2
    assert ak.all((tracks.n_hits == 8) & tracks.is_valid)


def test_wrong_labels_and_hits_without_errors_are_explained():
    with pytest.raises(tf.TrackfitError, match="7 labels for 8 hits"):
        tf.fit_tracks(on_cylinders(), np.zeros(7, int), cylinders())
    with pytest.raises(tf.TrackfitError, match="no sensitive layer"):
        tf.fit_tracks(helix(np.array([30.0, 50, 70, 120])), np.zeros(4, int), cylinders())
