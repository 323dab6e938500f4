"""Thick, wandering and tapering tracks are found whole, told only which shapes to seek."""

import numpy as np
import pytest
import shape_scenes as scenes
from scipy.spatial.transform import Rotation

import trackfit as tf

SHAPES = ["line", "circle", "spiral"]


def thick(rng, path, width=2.0, count=1500):
    return path[rng.integers(len(path), size=count)] + rng.normal(0, width, (count, path.shape[1]))


@pytest.mark.parametrize("dimensions", [2, 3])
def test_wandering_clouds_in_noise_are_whole(dimensions):
    whole, extra = [], 0
    for seed in range(6):
        points, truth = scenes.reaction(seed, dimensions)
        fit = tf.fit(points, SHAPES)
        whole += list(scenes.found_whole(fit.labels, truth))
        extra += len(fit.prototypes) - 4
    assert np.mean(whole) > 0.9 and extra <= 3


def test_units_orientation_order_and_a_stray_point_do_not_matter():
    points, truth = scenes.reaction(1)
    moved = 1e-3 * Rotation.random(random_state=1).apply(points[::-1]) + 50.0
    labels = tf.fit(np.vstack([moved, [-9999.0] * 3]), SHAPES).labels
    assert labels[-1] == -1 and scenes.found_whole(labels[:-1], truth[::-1]).all()
    assert scenes.mislabelled(labels[:-1], tf.fit(points, SHAPES).labels[::-1]) < 0.02


@pytest.mark.parametrize("options", [{"membership": "fuzzy"}, {"sigma": 3.0}, {"bounds": {"n_points": (50, None)}}])
def test_options_keep_tracks_whole(options):
    points, truth = scenes.reaction(1)
    fit = tf.fit(points, SHAPES, **options)
    assert scenes.found_whole(fit.labels, truth).all() and np.array_equal(fit.predict(points), fit.labels)
    is_shared = (fit.memberships > 0.1).sum(axis=1) > 1
    assert is_shared.any() == ("membership" in options) and np.all(np.linalg.norm(points[is_shared], axis=1) < 40)


@pytest.mark.parametrize("seed", range(3))
def test_a_picture_gives_a_shape_for_each_track(seed):
    pixels, paths = scenes.bubble_picture(seed)
    fit = tf.fit(pixels, SHAPES)
    counts = [np.bincount(fit.predict(path) + 1)[1:] for path in paths]
    assert all(own.max() > 0.85 * len(path) for own, path in zip(counts, paths, strict=True))
    assert len({own.argmax() for own in counts}) == 8 and len(fit.prototypes) <= 9


def test_a_kink_is_cut_though_scattering_may_stray_as_far():
    rng = np.random.default_rng(0)
    kinked = np.vstack([np.linspace((-400, 0, 0), (0, 0, 0), 500), np.linspace((0, 0, 0), (400, 90, 0), 500)])
    scattered = scenes.wandering(rng, (0, 0, 0), (1, 0, 0), 800, np.inf, scattering=0.2)
    assert [shape.kind for shape in tf.fit(thick(rng, kinked), SHAPES).prototypes] == ["line", "line"]
    assert len(tf.fit(thick(rng, scattered), SHAPES).prototypes) == 1


def test_a_spiral_is_joined_across_a_hole():
    rng = np.random.default_rng(0)
    points = thick(rng, scenes.wandering(rng, (0, 0, 0), (1, 0, 0.3), 1800, 120, 0.03, 0.5), count=4000)
    fit = tf.fit(points[np.hypot(points[:, 0], points[:, 1]) > 60], SHAPES)
    assert [shape.kind for shape in fit.prototypes] == ["spiral"] and np.mean(fit.labels == 0) > 0.99


def test_a_thick_ring_has_honest_parameters_and_hides_no_faint_line():
    rng, pulls = np.random.default_rng(0), []
    for _ in range(12):
        ring = 100 * np.exp(2j * np.pi * rng.random(2000))
        curves = [np.column_stack([ring.real, ring.imag]), np.linspace((-150, -140), (150, -110), 60)]
        circle, line = tf.fit(scenes.scatter(rng, curves, 1.0, 0.05)[0], ["circle", "line"]).prototypes
        assert line.n_points > 50 and circle.sigma == pytest.approx(1.0, rel=0.08)
        pulls += list((circle.values - (0, 0, 100)) / np.sqrt(np.diag(circle.covariance)))
    assert 0.6 < np.sqrt(np.mean(np.square(pulls))) < 1.4


@pytest.mark.parametrize("seed", range(4))
def test_given_counts_are_met_among_thick_curves_that_cross(seed):
    rng = np.random.default_rng(seed)
    curves = [scenes.arc(rng, 720, whole=True) for _ in range(2)] + [scenes.segment(rng, 480) for _ in range(6)]
    points, truth = scenes.scatter(rng, curves, 0.004, 0.1)
    fit = tf.fit(points, {"circle": 2, "line": 6})
    assert scenes.is_right(fit, points, truth, ["circle"] * 2 + ["line"] * 6, 0.004)


def test_the_tracks_of_a_time_projection_chamber_are_helices():
    events = tf.simulate("tpc", 4, seed=1)
    labels = tf.fit(events.hits, ["helix"], workers=1).labels
    whole = [scenes.found_whole(labels[k].to_numpy(), events.labels[k].to_numpy()) for k in range(4)]
    assert np.concatenate(whole).mean() > 0.97


def test_thick_tracks_lead_back_through_a_hole_to_one_vertex():
    misses = []
    for seed in range(10):
        vertices = tf.fit(scenes.reaction(seed, hole=60.0)[0], SHAPES).vertices
        misses.append(np.linalg.norm(vertices[0].position) if len(vertices) == 1 else np.inf)
    assert np.mean(np.array(misses) < 10) >= 0.8
