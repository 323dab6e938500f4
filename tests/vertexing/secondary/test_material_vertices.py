"""Vertices in a detector's material, among the tracks of a collision."""

import awkward as ak
import numpy as np
from vertexing.toys import BEAM, follow, momenta, smeared, with_collision

import trackfit as tf

PIPE, FIRST, SECOND = 22.0, 35.0, 70.0
DETECTOR = {
    "field": {"uniform": 2},
    "beam": BEAM,
    "cylinders": [
        {"radius": PIPE, "half_length": 500, "thickness": 0.8, "material": "beryllium"},
        {"radius": [FIRST, SECOND, 120], "half_length": 500, "thickness": 1, "resolution": 0.02},
    ],
}


def with_a_collision(rng, radius, daughters, charges, first_hit):
    """200 events: two tracks from this radius, with the momenta `daughters(parent)`, and 30 prompt ones."""
    parent = momenta(rng, 200, eta=1.0)
    origin, momentum = np.zeros((200, 32, 3)), np.concatenate([daughters(parent), momenta(rng, (200, 30))], axis=1)
    origin[:, :2] = (radius * parent / np.hypot(*parent.T[:2])[:, None])[:, None]
    charge, paths = np.tile(np.r_[charges, [1, -1] * 15], (200, 1)), np.linspace(0, 200, 101)
    points = np.array([follow(origin, momentum, charge, path, 2.0)[0] for path in paths])
    radii = np.hypot(points[..., 0], points[..., 1])
    path = paths[np.argmax(radii >= np.r_[first_hit, first_hit, [FIRST] * 30], axis=0)]
    hit, there = follow(origin, momentum, charge, path, 2.0)
    position, seen, covariance = smeared(rng, hit, there, sigma=0.1, angle=5e-3)
    return tf.make_tracks(position, seen, charge, covariance, first_hit=hit)


def share_found(tracks, detector=DETECTOR):
    vertices = tf.find_vertices(tracks, detector)
    displaced = vertices[vertices.kind != "primary"]
    is_true = ak.sum(displaced.tracks.track_id < 2, axis=2) == 2
    assert ak.sum(~is_true) <= 4
    return np.mean(ak.any(is_true, axis=1))


def test_products_of_a_nucleus_that_do_not_point_back_make_a_vertex_in_material():
    def products(parent):
        anywhere = momenta(np.random.default_rng(1), (200, 2), eta=1.0)
        return anywhere * np.sign(np.sum(anywhere[..., :2] * parent[:, None, :2], axis=-1, keepdims=True))

    in_pipe, beside = (with_a_collision(np.random.default_rng(0), r, products, [1, 1], FIRST) for r in (PIPE, 28.0))
    assert share_found(in_pipe) > max(0.9, share_found(beside) + 0.1)


def test_a_stiff_conversion_whose_tracks_pass_the_collision_shows_by_its_missing_hits():
    def electrons(photon):
        return 5.0 * photon[:, None] * [[0.45], [0.55]]

    tracks = with_a_collision(np.random.default_rng(2), FIRST, electrons, [1, -1], SECOND)
    assert share_found(tracks) > 0.9
    assert share_found(tracks, {"field": {"uniform": 2}, "beam": BEAM}) < 0.5


def test_the_halves_of_one_particle_make_no_vertex():
    def halves(parent):
        return np.cross(parent, [0, 0, 1])[:, None] * [[1], [-1]] + [[0, 0, 0.1], [0, 0, -0.1]]

    assert share_found(with_a_collision(np.random.default_rng(3), PIPE, halves, [1, -1], FIRST)) < 0.02


def test_many_tracks_that_fly_back_toward_the_collision_make_a_vertex_outside_material_too():
    rng = np.random.default_rng(4)
    backward = rng.normal([1, 0, -1], 0.3, (50, 5, 3))
    vertices = tf.find_vertices(with_collision(rng, [10.0, 0, 60], backward, 1), field=2.0, beam=BEAM)
    assert np.mean(ak.any((vertices.kind == "secondary") & (vertices.n_tracks >= 4), axis=1)) > 0.9
