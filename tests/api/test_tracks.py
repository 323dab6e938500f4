"""Tracks from other programs."""

import awkward as ak
import numpy as np
import pandas as pd
import pytest
from paper_tracks import perigee_state

import trackfit as tf
from trackfit.core.maths.vectors import Vec
from trackfit.propagation.perigee import perigee_jacobian
from trackfit.propagation.state import Vector5

POSITION, MOMENTUM = np.arange(9.0).reshape(3, 3), np.array([[3.0, 4, 0], [0, 1, 1], [0, 0, -2]])
NAMES = ["d0", "z0", "phi", "theta", "qop"]


def test_tracks_are_momentum_vectors():
    tracks = tf.make_tracks(POSITION, MOMENTUM, [1, -2, 0])
    assert tracks.pt.tolist() == [5, 1, 0] and tracks.track_id.tolist() == [0, 1, 2]
    np.testing.assert_allclose(tracks.qop, [0.2, -np.sqrt(2), 0])


def test_events_by_number_or_by_nesting():
    numbered = tf.make_tracks(POSITION, MOMENTUM, [1, -1, 1], event=[7, 3, 7])
    assert numbered.event.tolist() == [[3], [7, 7]] and numbered.track_id.tolist() == [[0], [0, 1]]
    nested = [[POSITION[[1]], POSITION[[0, 2]]], [MOMENTUM[[1]], MOMENTUM[[0, 2]]], [[-1], [1, 1]]]
    for arguments in (nested, map(ak.Array, nested)):
        tracks = tf.make_tracks(*arguments, [np.eye(6)[None], np.tile(np.eye(6), (2, 1, 1))])
        assert tracks.position.tolist() == numbered.position.tolist() and tracks.qop.tolist() == numbered.qop.tolist()


def test_perigee_covariance_comes_back_from_the_working_state():
    parameters, root = [4.0, -20.0, 2.5, 0.6, -3.0], np.random.default_rng(1).normal(size=(5, 5))
    (track,) = tf.make_perigee_tracks([parameters], [root @ root.T], field=2.0)
    state = perigee_state(Vector5(*parameters))
    jacobian = np.array(perigee_jacobian(state, Vec(0.0, 0.0, 2.0)))
    np.testing.assert_allclose(track.position, state.position)
    np.testing.assert_allclose(jacobian @ ak.to_numpy(track.state_covariance) @ jacobian.T, root @ root.T, atol=1e-9)


def test_perigee_table_with_errors_and_a_reference_point():
    table = pd.DataFrame([[2.0, 3.0, 0.0, np.pi / 2, -0.5] + [0.1] * 5], columns=NAMES + [f"sigma_{n}" for n in NAMES])
    (track,) = tf.make_perigee_tracks(table, field=0.0, reference=(1, 1, 1))
    np.testing.assert_allclose([*track.position, track.px, track.charge], [1, 3, 4, 2, -1])
    np.testing.assert_allclose(track.state_covariance, 0.01 * np.eye(5), atol=1e-15)


def test_a_correlation_above_one_is_a_bad_covariance():
    covariance = np.tile(np.eye(6), (3, 1, 1))
    covariance[1, 0, 3] = covariance[1, 3, 0] = 1.5
    assert tf.make_tracks(POSITION, MOMENTUM, 1, covariance).reason.tolist() == ["", "bad covariance", ""]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((POSITION[:, :2], MOMENTUM, 1), "position must be n x 3"),
        ((POSITION, MOMENTUM[:2], 1), "momentum has 2 rows for 3 tracks"),
        ((POSITION, MOMENTUM * [[1], [0], [1]], 1), "Track 1 .* momentum is zero"),
        ((POSITION * [[1], [1], [np.nan]], MOMENTUM, 1), "Track 2 .* position is not finite"),
        ((POSITION, MOMENTUM, 0.5), "whole number"),
        ((POSITION, MOMENTUM, "plus"), "charge must hold numbers"),
        ((POSITION, MOMENTUM, 1, np.ones((3, 5, 5))), "make_perigee_tracks"),
    ],
)
def test_bad_input_is_explained(arguments, message):
    with pytest.raises(tf.TrackfitError, match=message):
        tf.make_tracks(*arguments)
