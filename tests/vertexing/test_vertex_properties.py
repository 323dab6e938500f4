"""What holds for the vertices of any number of tracks, made here from school geometry."""

import awkward as ak
import numpy as np
import pytest
from random_detectors import ODD_SIZES

import trackfit as tf

pytestmark = pytest.mark.properties
BEAM = {"center": (0, 0, 0), "sigma": (0.02, 0.02, 100)}
ERRORS = np.array([0.02, 0.02, 0.02, 1e-3, 1e-3, 1e-3])  # of the position and of the momentum
FIELDS = [0.0, 2.0, (0.3, -1.0, 0.5)]


def tracks_from(origins, field, rng, boost=0.0):
    """A track from each origin, given there with smeared values."""
    n = len(origins)
    momenta = rng.normal(0, 1, (n, 3)) + boost
    ahead = momenta / np.linalg.norm(momenta, axis=1, keepdims=True)
    smeared = rng.normal(np.hstack([origins, momenta + 0.5 * ahead]), ERRORS)
    charges = rng.choice([-1, 1], n) * np.any(field)
    ends = {"first_hit": origins + 10 * ahead, "last_hit": origins + 20 * ahead}
    return tf.make_tracks(smeared[:, :3], smeared[:, 3:], charges, np.diag(ERRORS**2), **ends)


def on_beam(heights, counts):
    return np.repeat(np.outer(heights, [0.0, 0.0, 1.0]), counts, axis=0)


def found(tracks, field, beam=BEAM):
    """One event's vertices, once they have passed the checks that any must pass."""
    vertices = tf.find_vertices(tracks, field=field, beam=beam)
    assert vertices.vertex_id.tolist() == list(range(len(vertices)))
    assert np.isfinite([ak.to_numpy(vertices[name]) for name in ("x", "y", "z", "chi2")]).all()
    assert (np.linalg.eigvalsh(ak.to_numpy(vertices.covariance)) > 0).all()
    assert ak.all((vertices.parent_id >= -1) & (vertices.parent_id < ak.sum(vertices.kind == "primary")))
    assert vertices.n_tracks.tolist() == ak.sum(vertices.tracks.membership >= 0.5, axis=1).tolist()
    ids, shares = (ak.to_numpy(ak.flatten(vertices.tracks[name])) for name in ("track_id", "membership"))
    assert ((ids >= 0) & (ids < len(tracks)) & (shares > 0)).all()
    assert (np.bincount(ids, shares) < 1 + 1e-6).all()
    return vertices


@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize("field", FIELDS)
def test_a_vertex_of_any_number_of_tracks_is_fitted_alike_alone_and_among_others(field, robust):
    rng, point = np.random.default_rng(1), np.array([3.0, -2.0, 10.0])
    events = [tracks_from(np.tile(point, (size, 1)), field, rng) for size in ODD_SIZES]
    together = tf.fit_vertex(events, field=field, robust=robust)
    assert together.is_valid.tolist() == [size >= 2 for size in ODD_SIZES]
    assert (abs(together.position - point) < 4.5 * together.errors)[together.is_valid].all()
    for tracks, position in zip(events, together.position, strict=True):
        alone = tf.fit_vertex(tracks, field=field, robust=robust)
        np.testing.assert_array_equal(alone.position, position)
        if alone.is_valid:
            assert ((alone.memberships >= 0) & (alone.memberships <= 1)).all()
            impacts = tf.impact_parameters(tracks, point, field=field)
            assert ak.all((impacts.impact_chi2 >= 0) & (impacts.impact_chi2 < 25))


@pytest.mark.parametrize("field", FIELDS)
@pytest.mark.parametrize("n_vertices", ODD_SIZES)
def test_any_number_of_collisions_is_found_in_any_order_of_tracks(n_vertices, field):
    rng, heights = np.random.default_rng([2, n_vertices]), 5.0 * np.arange(n_vertices) - 40
    tracks = tracks_from(on_beam(heights, rng.choice(ODD_SIZES[4:], n_vertices)), field, rng)
    for shown in (tracks, tracks[rng.permutation(len(tracks))]):
        vertices = found(shown, field)
        np.testing.assert_allclose(ak.to_numpy(vertices.z[vertices.kind == "primary"]), heights, atol=0.06)


@pytest.mark.parametrize("n_tracks", ODD_SIZES[4:])
def test_a_collision_beside_the_beam_is_found_with_and_without_it(n_tracks):
    rng, point = np.random.default_rng([3, n_tracks]), [1.0, -2.0, 5.0]
    tracks = tracks_from(np.tile(point, (n_tracks, 1)), 2.0, rng)
    for beam in (BEAM, None):
        (vertex,) = found(tracks, 2.0, beam)
        assert [vertex.x, vertex.y, vertex.z] == pytest.approx(point, abs=0.06)


@pytest.mark.parametrize("n_daughters", [3, 7, 8, 9, 15, 16, 17, 64, 65, 66, 67, 130])
def test_a_decay_into_any_number_of_tracks_is_found(n_daughters):
    rng, point = np.random.default_rng([4, n_daughters]), np.array([6.0, 8.0, 3.0])
    collision = tracks_from(on_beam([0.0], 20 + 2 * n_daughters), 2.0, rng)
    decay = tracks_from(np.tile(point, (n_daughters, 1)), 2.0, rng, boost=0.2 * point)
    tracks = ak.concatenate([collision, decay])
    vertices = found(ak.with_field(tracks, np.arange(len(tracks)), "track_id"), 2.0)
    is_there = np.linalg.norm(np.column_stack([ak.to_numpy(vertices[axis]) for axis in "xyz"]) - point, axis=1) < 0.3
    assert ak.sum(vertices.n_tracks[is_there]) >= int(0.8 * n_daughters)


@pytest.mark.parametrize("field", FIELDS)
def test_a_crowd_of_strays_and_copies_hides_no_collision(field):
    rng = np.random.default_rng(5)
    origins = np.concatenate([on_beam([7.0], 300), rng.normal(0, 15, (600, 3))])
    tracks = tracks_from(origins, field, rng)[np.r_[:900, [899] * 70]]
    tracks = ak.with_field(tracks, np.arange(len(tracks)), "track_id")
    vertices = found(tracks, field)
    assert vertices.z[ak.argmax(vertices.n_tracks)] == pytest.approx(7, abs=0.02)

    v0s, kinks = (
        tf.find_v0s(tracks, field=field, beam=BEAM, pointing=False),
        tf.find_kinks(tracks, field=field, beam=BEAM),
    )
    assert ak.all((tracks.charge[v0s.positive_id] > 0) & (tracks.charge[v0s.negative_id] < 0))
    assert ak.all(tracks.charge[kinks.mother_id] == tracks.charge[kinks.daughter_id])
    assert ak.all(kinks.mother_id != kinks.daughter_id)
