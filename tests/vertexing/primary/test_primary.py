"""Many collisions in one event."""

import awkward as ak
import numpy as np
import pytest
from scipy.stats import multivariate_t
from vertexing.toys import BEAM, assert_unit_pulls, follow, measured, momenta, smeared

import trackfit as tf
from trackfit.engine.objective import TAIL_FREEDOM
from trackfit.vertexing.primary.multi_vertex_fit import odds_of


def collisions(rng, vertices, n_tracks, field=2.0, direction=None):
    """Events x vertices x 3 positions, each with so many tracks."""
    origin = np.repeat(vertices, n_tracks, axis=1)
    shape = origin.shape[:2]
    momentum = momenta(rng, shape) if direction is None else 5 * (direction + rng.normal(0, 0.1, origin.shape))
    return measured(rng, origin, momentum, rng.choice([-1, 1], shape) * (field != 0), field)


def primaries(*arguments, **options):
    found = tf.find_vertices(*arguments, **options)
    return found[found.kind == "primary"]


def places(vertices, prefix=""):
    return np.stack([ak.to_numpy(vertices[prefix + axis]) for axis in "xyz"], axis=-1)


def test_odds_follow_students_t():
    density = multivariate_t([0, 0], df=TAIL_FREEDOM).pdf
    assert odds_of(7.0, 3.0**2 + 2.0**2) == pytest.approx(7.0 * density([3, 2]) / density([0, 0]))


def test_pile_up_with_memberships_and_unit_pulls():
    rng = np.random.default_rng(1)
    true = rng.normal(0, (0.02, 0.02, 0.5), (50, 20, 3)) + np.outer(np.arange(-10, 10), [0, 0, 6])
    found = primaries(collisions(rng, true, 10), field=2.0, beam=BEAM)
    whole = ak.to_numpy(ak.num(found) == 20)
    found, true = found[whole], true[whole]
    assert whole.mean() > 0.9  # of 1,000 vertices
    assert_unit_pulls((places(found) - true) / places(found, "sigma_"))
    assert ak.all(found.tracks.track_id // 10 == found.vertex_id)
    assert ak.mean(found.tracks.membership) > 0.99 and ak.mean(found.n_tracks) > 9.95


@pytest.mark.parametrize(("distance", "count"), [(0.0, 1), (0.02, 1), (0.3, 2)])
def test_close_vertices_split_only_when_the_tracks_say_so(distance, count):
    rng = np.random.default_rng(2)
    found = primaries(collisions(rng, np.tile([[0, 0, 0], [0, 0, distance]], (200, 1, 1)), 25), field=2.0, beam=BEAM)
    assert ak.mean(ak.num(found) == count) > 0.95


def test_a_track_between_two_vertices_belongs_to_both():
    rng = np.random.default_rng(3)
    vague = tf.make_tracks([[0, 0, 0.5]], [[1, 0, 0]], 1, np.eye(3))
    tracks = ak.concatenate(
        [collisions(rng, np.array([[[0, 0, 0], [0, 0, 1.0]]]), 10)[0], ak.with_field(vague, 99, "track_id")]
    )
    links = primaries(tracks, field=2.0, beam=BEAM).tracks
    np.testing.assert_allclose(ak.flatten(links.membership[links.track_id == 99]), [0.5, 0.5], atol=0.05)


def test_fixed_target_with_a_wide_beam_and_no_field():
    rng = np.random.default_rng(4)
    true = np.tile([[0, -6, 2], [0.5, 0, -4], [-1, 0.1, 5], [0, 7, 0]], (50, 1, 1))
    found = primaries(collisions(rng, true, 5, 0.0, np.array([1, 0, 0])), beam={"sigma": (1, 5, 5)})
    assert ak.all(ak.num(found) == 4)
    assert np.linalg.norm(places(found)[:, :, None] - true[:, None], axis=-1).min(axis=1).max() < 2.0


def test_active_target_with_tightly_curved_tracks():
    rng, beam = np.random.default_rng(5), {"center": (0, 0, 500), "sigma": (5, 5, 300)}
    true, charge = rng.normal(beam["center"], beam["sigma"], (300, 1, 3)), np.tile([1, 2, 2], (300, 1))
    tracks = measured(rng, true, 0.2 * momenta(rng, (300, 3)), charge, -2.85, 40.0, sigma=0.3, angle=5e-3)
    found = primaries(tracks, field=-2.85, beam=beam)
    single = ak.to_numpy(ak.num(found) == 1)
    assert single.mean() > 0.98
    assert_unit_pulls((places(found[single]) - true[single]) / places(found[single], "sigma_"), 0.15)


@pytest.mark.parametrize("beam", [None, BEAM])
def test_a_beam_that_is_not_described_or_is_elsewhere(beam):
    rng = np.random.default_rng(6)
    true = np.tile([[1, 0.5, z] for z in (-40, -5, 12, 60)], (20, 1, 1))
    found = primaries(collisions(rng, true, 12), field=2.0, beam=beam)
    np.testing.assert_allclose(places(found), true, atol=0.1)


@pytest.mark.parametrize("pileup", [1, 20])
@pytest.mark.parametrize("offset", [(0.2, 0, 0), (0, -0.5, 0), (-0.7, 0.7, 2), (3, 4, 0), (-30, 10, 0)])
def test_a_misplaced_beam_gives_way_to_precise_and_imprecise_tracks(offset, pileup):
    rng = np.random.default_rng(10)
    true = rng.normal(offset, (0.02, 0.02, 0.5), (300 // pileup, pileup, 3)) + np.outer(range(pileup), [0, 0, 6])
    sharp = collisions(rng, true, 10)
    origin = true.repeat(5, axis=1)  # these fit the described beam too
    vague = measured(rng, origin, momenta(rng, origin.shape[:2]), np.ones(origin.shape[:2], int), 2.0, sigma=1.0)
    vague = ak.with_field(vague, vague.track_id + 10 * pileup, "track_id")
    found = primaries(ak.concatenate([sharp, vague], axis=1), field=2.0, beam=BEAM)
    whole = ak.to_numpy(ak.num(found) == pileup)
    assert whole.mean() > 0.9
    assert_unit_pulls((places(found[whole]) - true[whole]) / places(found[whole], "sigma_"), 0.15)


def test_each_event_judges_the_beam_alone_and_a_right_beam_still_constrains():
    rng = np.random.default_rng(11)
    tracks = collisions(rng, np.tile([[[0, 0, 5.0]], [[1, 0, 5.0]]], (10, 1, 1)), 10)
    found = primaries(tracks, field=2.0, beam=BEAM)
    np.testing.assert_array_equal(places(found), [places(primaries(each, field=2.0, beam=BEAM)) for each in tracks])
    free = tf.fit_vertex(tracks, field=2.0).covariance[:, 0, 0]
    assert ((places(found, "sigma_")[:, 0, 0] ** 2 < 0.95 * free) == np.tile([True, False], 10)).all()


def test_a_decay_of_many_tracks_does_not_move_the_beam():
    tracks = collisions(np.random.default_rng(12), np.tile([2.0, 0, 0], (50, 1, 1)), 6, direction=np.array([1, 0, 0]))
    found = tf.find_vertices(tracks, field=2.0, beam=BEAM)
    assert ak.all(abs(found[found.kind == "primary"].x) < 0.2) and ak.sum(found.kind == "secondary") > 45


@pytest.mark.parametrize("count", [3, 6])
def test_k0s_alone_do_not_move_the_beam(count):
    sim = tf.simulate("barrel", 400, seed=2, gun={"particle": "K0S", "pt": (0.3, 2), "count": count})
    found = tf.reconstruct(sim.hits, "barrel").vertices
    collisions = found[found.kind == "primary"]
    assert ak.all(np.hypot(collisions.x, collisions.y) < 0.2) and ak.sum(found.kind == "v0") > 0.8 * 400 * count


def test_tracks_without_covariances():
    rng, true = np.random.default_rng(7), np.array([[0, 0, -20.0], [0, 0, 3.0]])
    position, momentum, _ = smeared(rng, *follow(true.repeat(15, 0), momenta(rng, 30), 1, 30.0, 2.0))
    np.testing.assert_allclose(places(primaries(tf.make_tracks(position, momentum, 1), "generic")), true, atol=0.1)


def test_the_order_of_tracks_does_not_matter():
    rng = np.random.default_rng(8)
    tracks = collisions(rng, rng.normal(0, (0.02, 0.02, 5), (1, 20, 3)), 10)[0]
    found, again = (primaries(each, field=2.0, beam=BEAM) for each in (tracks, tracks[rng.permutation(200)]))
    np.testing.assert_allclose(places(found), places(again), atol=1e-9)


def test_identical_tracks_give_finite_vertices():
    tracks = tf.make_tracks(np.zeros((2000, 3)), [1, 0, 0.3], 1, 1e-3 * np.eye(6))
    assert np.isfinite(places(tf.find_vertices(tracks, "generic"))).all()


def test_a_beam_too_crowded_to_resolve_still_has_its_tracks_prompt():
    rng = np.random.default_rng(9)
    tracks = collisions(rng, rng.normal(0, (0.02, 0.02, 2.0), (1, 200, 3)), 50)[0]
    found = primaries(tracks, field=2.0, beam={"sigma": (0.02, 0.02, 2.0)})
    assert len(found) > 30 and len(np.unique(ak.flatten(found.tracks.track_id))) > 0.98 * len(tracks)


def test_parallel_tracks_make_no_vertex_in_an_inferred_beam_spot():
    position = [[0, 0, 0]] * 4 + [[0.2, 0.4, 0]] * 3
    tracks = tf.make_tracks(
        position, [[1, 0, 0], [0, 1, 0], [1, 1, 1], [1, -1, 1]] + [[0, 0, 1]] * 3, 0, 1e-3 * np.eye(3)
    )
    assert ak.sort(tf.find_vertices(tracks).tracks.track_id).tolist() == [[0, 1, 2, 3]]


def test_tracks_along_a_very_long_beam_give_a_vertex_with_the_length_of_the_beam():
    tracks = tf.make_tracks([[0.01, 0, 0], [-0.01, 0, 0], [0, 0.01, 0], [0, -0.01, 0]], [0, 0, 1], 0, 1e-4 * np.eye(3))
    (vertex,) = tf.find_vertices(tracks, beam={"sigma": (50, 50, 1e6)})
    assert (vertex.sigma_z, vertex.chi2, vertex.ndf) == pytest.approx((1e6, 4, 8), rel=0.01)
    assert vertex.sigma_x == pytest.approx(0.005, rel=0.1)


@pytest.mark.parametrize(("n_beside", "count"), [(2, 1), (6, 2)])
def test_two_tracks_just_beside_a_collision_are_strays_and_six_are_another_collision(n_beside, count):
    origin = np.zeros((300, n_beside + 8, 3))
    origin[:, :n_beside, 2] = 0.25
    found = primaries(collisions(np.random.default_rng(20), origin, 1), field=2.0, beam=BEAM)
    assert ak.mean(ak.num(found) == count) > 0.92
