import awkward as ak
import numpy as np
import pytest
from vertexing.toys import BEAM, decay, follow, momenta, smeared

import trackfit as tf


def events_with_a_mother(rng, turned):
    """Track 0 ends before 300 mm, where track 1 sets out with the momentum `turned(p)`. Ten more are prompt."""
    momentum = momenta(rng, (100, 12))
    origin, starts, ends = np.zeros((100, 12, 3)), np.full(12, 35.0), np.full(12, 700.0)
    origin[:, 1], before = follow(origin[:, 0], momentum[:, 0], 1, 300.0, 2.0)
    momentum[:, 1], starts[1], ends[0], ends[1] = turned(before), 40.0, 260.0, 250.0
    first, last = (follow(origin, momentum, 1, path, 2.0)[0] for path in (starts, ends))
    position, seen, covariance = smeared(rng, *follow(origin, momentum, 1, starts, 2.0))
    return tf.make_tracks(position, seen, 1, covariance, first_hit=first, last_hit=last), origin[:, 1]


def test_kaon_decays_to_a_muon():
    rng = np.random.default_rng(1)
    tracks, true = events_with_a_mother(rng, lambda kaon: decay(rng, kaon, 0.493677, (0.105658, 0.0))[:, 0])
    found = tf.find_kinks(tracks, field=2.0, beam=BEAM)
    single = ak.to_numpy(ak.num(found) == 1)
    kinks = found[single][:, 0]
    assert single.mean() > 0.85 and ak.all((kinks.mother_id == 0) & (kinks.daughter_id == 1))
    assert np.median(np.linalg.norm(np.transpose([kinks.x, kinks.y, kinks.z]) - true[single], axis=1)) < 1.0
    assert 0.225 < ak.max(kinks.qt) < 0.245  # the decay's momentum is 236 MeV


def test_a_track_in_two_pieces_is_no_kink():
    tracks, _ = events_with_a_mother(np.random.default_rng(2), lambda momentum: momentum)
    assert ak.sum(ak.num(tf.find_kinks(tracks, field=2.0, beam=BEAM))) <= 1


def test_kinks_need_the_ends_of_tracks():
    with pytest.raises(tf.TrackfitError, match="last_hit"):
        tf.find_kinks(tf.make_tracks(np.zeros((2, 3)), np.eye(3)[:2], 0))
