"""Tables from links that are written out by hand."""

import numpy as np

from trackfit.core.table import Table
from trackfit.tracking.gas.links import LINK
from trackfit.tracking.result_tables import Tracked, result_tables
from trackfit.tracking.track_records import TRACK


def test_a_hit_goes_to_its_largest_membership_unless_noise_has_more():
    hits = Table(np.array([7, 8, 9]), np.array([0, 2, 2, 6]), {"hit_id": np.arange(10, 16)})
    offers = [(3, 2, 0.5), (0, 0, 1.0), (3, 1, 0.3), (4, 1, 0.3), (4, 2, 0.3), (5, 1, 0.4), (5, 2, 0.3), (2, 1, 1e-4)]
    links = np.zeros(len(offers), LINK)
    links["hit"], links["track"], links["weight"] = np.transpose(offers)
    links["chi2"], links["residual"] = np.arange(8), np.arange(24).reshape(8, 3)
    more, outside = {"length": np.array([1.0, 2.0, 3.0])}, {"n_outside": np.array([1, 0, 0])}
    tables = result_tables(hits, Tracked(np.zeros(3, TRACK), np.array([0, 1, 1, 3]), links, more, outside), True)

    labels, tracks, memberships = tables["labels"], tables["tracks"], tables["memberships"]
    assert labels["track_id"].tolist() == [0, -1, -1, 1, -1, 0]
    np.testing.assert_array_equal(labels["chi2"], [1, np.nan, np.nan, 0, np.nan, 5])
    np.testing.assert_array_equal(labels["residual_y"], [4, np.nan, np.nan, 1, np.nan, 16])
    assert [tracks[name].tolist() for name in ("track_id", "n_hits", "length")] == [[0, 0, 1], [1, 1, 1], [1, 2, 3]]
    assert memberships.counts.tolist() == [1, 0, 6]
    assert memberships["hit_id"].tolist() == [10, 13, 13, 14, 14, 15, 15]
    assert memberships["track_id"].tolist() == [0, 0, 1, 0, 1, 0, 1]
    assert memberships["weight"].tolist() == [1.0, 0.3, 0.5, 0.3, 0.3, 0.4, 0.3]
    assert [tables["events"][name].tolist() for name in ("n_hits", "n_outside")] == [[2, 0, 4], [1, 0, 0]]
    assert tables["events"]["n_tracks"].tolist() == [1, 0, 2]
