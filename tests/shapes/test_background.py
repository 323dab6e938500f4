import numpy as np
import pytest
import shape_scenes as scenes

import trackfit as tf


@pytest.mark.parametrize("far", [2, 10, -9999])
def test_one_stray_point_changes_nothing(far):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        points, _ = scenes.scatter(rng, [scenes.arc(rng, 80, whole=True), scenes.segment(rng, 60)], 0.005, 0.3)
        fit = tf.fit(np.vstack([points, [far, far]]), ["circle", "line"])
        assert ([shape.kind for shape in fit.prototypes], fit.labels[-1]) == (["circle", "line"], -1)


@pytest.mark.parametrize("density", ["normal", "exponential", "laplace"])
def test_uneven_noise_holds_no_shape(density):
    draw = getattr(np.random.default_rng(1), density)
    assert sum(tf.fit(draw(size=(300, 2)), ["circle", "line"]).is_valid for _ in range(20)) <= 1


def test_a_small_ring_with_hits_inside_is_not_taken_for_a_blob():
    rng = np.random.default_rng(42)
    angles = rng.uniform(0, 7, 18)
    ring = 6 * np.c_[np.cos(angles), np.sin(angles)] + rng.normal(0, 0.9, (18, 2))
    points = np.vstack([ring, rng.normal(0, 2.5, (6, 2)), rng.uniform((-12, -12), (20, 60), (4, 2))])
    assert [shape.radius for shape in tf.fit(points, "circle").prototypes] == pytest.approx([6], abs=1.5)


def test_a_line_is_found_across_a_blob_of_noise():
    rng = np.random.default_rng(2)
    line = np.linspace((-3, -1), (3, 2), 100) + rng.normal(0, 0.02, (100, 2))
    fit = tf.fit(np.vstack([line, rng.normal(size=(400, 2))]), ["circle", "line"])
    assert [shape.kind for shape in fit.prototypes] == ["line"]
    assert np.mean(fit.labels[:100] == 0) > 0.85


def test_the_pixels_of_a_picture_give_whole_tracks_and_no_shapes_of_specks():
    rng, vertex = np.random.default_rng(3), (300, 250)
    tracks = [np.linspace((0, y), (end, y), end) for y, end in ((60, 800), (250, 300), (540, 800))]
    tracks += [scenes.prong(vertex, phi, radius, 0, 450, 450) for phi, radius in ((0.4, 700), (-0.2, -1100))]
    angles = np.sqrt(np.linspace(0.02, 1, 800))[::-1] * 17
    tracks.append((130, 410) + 3.5 * angles[:, None] * np.c_[np.cos(angles), np.sin(angles)])
    bubbles = np.vstack([*(track[rng.random(len(track)) < 0.5] for track in tracks), rng.random((100, 2)) * (800, 600)])
    lit = np.rint(bubbles)[:, None] + [(0, 0), (0, 1), (1, 0), (0, -1), (-1, 0)]
    fit = tf.fit(np.unique(lit.reshape(-1, 2), axis=0), ["line", "circle", "spiral"])
    assert len(fit.prototypes) == len(tracks)
    assert all(np.bincount(fit.predict(track) + 1)[1:].max() > 0.85 * len(track) for track in tracks)
    assert fit.vertices[0].position == pytest.approx(vertex, abs=2)


def test_faint_stars_are_labelled_nearly_as_by_their_true_lines():
    excesses = []
    for seed in range(30):
        points, truth, best = scenes.star(seed)
        excesses.append(scenes.mislabelled(tf.fit(points, "line").labels, truth) - scenes.mislabelled(best, truth))
    assert np.mean(excesses) < 0.016
