"""The finder's settings reach its kernels at run time."""

import numpy as np
import pytest
from tracking.gas.clouds import chamber

import trackfit as tf
from trackfit.following.follow_settings import FollowSettings, as_record
from trackfit.tracking.gas.cloud import make_cloud
from trackfit.tracking.gas.finding import gas_following
from trackfit.tracking.gas.gas_settings import THICK, THIN


@pytest.mark.parametrize("settings", [THIN, THICK, FollowSettings()])
def test_a_record_keeps_every_value_and_its_type(settings):
    record = as_record(settings)
    for name, value in settings._asdict().items():
        assert getattr(record, name).item() == value
        assert type(getattr(record, name).item()) is type(value)


@pytest.mark.parametrize(("min_new_hits", "n_candidates"), [(4, 2), (20, 1), (40, 0)])
def test_a_candidate_needs_as_many_hits_as_the_settings_ask(min_new_hits, n_candidates, monkeypatch):
    volume = tf.load_detector(chamber()).volume
    along = volume.medium.spacing * np.concatenate([np.arange(30), np.arange(12)])
    points = np.column_stack([along, np.repeat([0.0, 300.0], [30, 12]), 0.2 * along])
    variances = np.full(points.shape, volume.medium.width**2)
    cloud, _ = make_cloud(volume, np.zeros(42, np.int64), 1, points, variances, np.zeros(42))
    monkeypatch.setattr(gas_following, "THIN_RECORD", as_record(FollowSettings(min_new_hits=min_new_hits)))
    assert len(gas_following.propose(volume, cloud).tracks) == n_candidates
