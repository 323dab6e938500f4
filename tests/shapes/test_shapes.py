import pickle

import matplotlib.pyplot as plt
import numpy as np
import pytest
import shape_scenes as scenes
from scipy.optimize import minimize

import trackfit as tf


def circle_and_lines(seed=1, noise_share=0.0):
    rng = np.random.default_rng(seed)
    curves = [scenes.arc(rng, 60, whole=True), *(scenes.segment(rng, 40) for _ in range(3))]
    return scenes.scatter(rng, curves, 0.004, noise_share)


def distances(fit, points):
    """From the named parameters alone."""
    rows = []
    for shape in fit.prototypes:
        if shape.kind == "circle":
            rows.append(np.linalg.norm(points - shape.center, axis=1) - shape.radius)
        else:
            rows.append((points - shape.point) @ [shape.direction[1], -shape.direction[0]])
    return np.abs(rows)


@pytest.mark.parametrize("noise", [True, False])
def test_two_circles_and_six_lines(noise):
    right = 0
    for seed in range(40):
        points, truth, kinds = scenes.circles_and_lines(seed, 0.003)
        right += scenes.is_right(tf.fit(points, {"circle": 2, "line": 6}, noise=noise), points, truth, kinds, 0.003)
    assert right >= 39


def test_wide_shapes_that_overlap_are_told_apart():
    cases = [scenes.circles_and_lines(seed, 0.01) for seed in range(60)]
    assert sum(scenes.is_right(tf.fit(case[0], {"circle": 2, "line": 6}), *case, 0.01) for case in cases) >= 52


def test_a_wrong_choice_that_widens_most_curves_calls_for_a_fresh_search():
    cases = [scenes.circles_and_lines(seed, 0.01) for seed in (1310, 1344, 1350, 1400, 1426, 1562, 1577)]
    assert sum(scenes.is_right(tf.fit(case[0], {"circle": 2, "line": 6}), *case, 0.01) for case in cases) >= 4


@pytest.mark.parametrize(("dimensions", "count"), [(2, 10), (3, 4)])
def test_a_mixture_in_noise_with_counts_found(dimensions, count):
    right = 0
    for seed in range(count):
        points, truth, kinds = scenes.mixed(seed, dimensions)
        right += scenes.is_right(tf.fit(points, sorted(set(kinds))), points, truth, kinds, 0.002)
    assert right >= count - 1


def test_clusters_beside_curves():
    rng = np.random.default_rng(0)
    points, truth = scenes.scatter(rng, [rng.normal(0.2, 0.02, (80, 2)), scenes.segment(rng, 60)], 0.002, 0.2)
    fit = tf.fit(points, ["point", "line", "circle"])
    assert [shape.kind for shape in fit.prototypes] == ["point", "line"]
    assert scenes.mislabelled(fit.labels, truth) < 0.05


def test_two_long_clusters_asked_for_as_two_are_not_taken_for_noise():
    truth = np.repeat([0, 1], [100, 170])
    points = np.array([[2, 54], [4.3, 80]])[truth] + np.random.default_rng(0).normal(0, [0.3, 5], (270, 2))
    assert scenes.mislabelled(tf.fit(points, {"point": 2}).labels, truth) < 0.05


def test_noise_alone_seldom_gives_a_shape():
    fits = [tf.fit(np.random.default_rng(seed).random((200, 2)), ["line", "circle"]) for seed in range(30)]
    assert sum(fit.is_valid for fit in fits) <= 4


def test_noise_that_fills_a_disc_is_still_noise():
    rng = np.random.default_rng(0)
    noise = rng.uniform(-1, 1, (2000, 2))
    points = np.vstack([noise[np.hypot(*noise.T) < 1], scenes.segment(rng, 150) + rng.normal(0, 0.003, (150, 2))])
    assert [shape.kind for shape in tf.fit(points, ["line", "circle"]).prototypes] == ["line"]


def test_a_large_cloud_gives_its_crowded_and_its_faint_shapes():
    rng = np.random.default_rng(0)
    points, truth = scenes.scatter(rng, [scenes.segment(rng, 20_000), scenes.arc(rng, 150)], 0.002, 0.05)
    assert scenes.is_right(tf.fit(points, ["line", "circle"]), points, truth, ["line", "circle"], 0.002)


@pytest.mark.parametrize("m", [None, 1.5, 2.0])
def test_the_objective_without_noise_is_the_papers(m):
    points, _ = circle_and_lines()
    weights = np.random.default_rng(0).uniform(1, 5, len(points))
    options = {"membership": "fuzzy", "m": m} if m else {}
    fit = tf.fit(points, {"circle": 1, "line": 3}, noise=False, weights=weights, **options)
    squares = distances(fit, points) ** 2
    shares = squares ** (1 / (1 - m)) if m else squares == squares.min(axis=0)
    shares = shares / shares.sum(axis=0)
    assert pytest.approx(shares, abs=1e-6) == fit.memberships.T
    assert fit.objective == pytest.approx(np.sum(weights * shares ** (m or 1) * squares))


@pytest.mark.parametrize("noise", [True, False])
@pytest.mark.parametrize("optimizer", ["pattern", "evolution", "annealing", "genetic", "swarm"])
def test_every_optimizer_reaches_the_same_minimum(optimizer, noise):
    points, _ = circle_and_lines()
    shapes = {"circle": 1, "line": 3}
    other = tf.fit(points, shapes, noise=noise, optimizer=optimizer)
    assert other.objective == pytest.approx(tf.fit(points, shapes, noise=noise).objective, rel=1e-5)


def test_a_users_optimizer_decides_the_result():
    points = np.array([[36, 36, 19, 18, 33, 26], [14, 10, 28, 31, 18, 26]]).T
    options = {"noise": False, "start": [tf.Circle((12, 5), 24)]}
    idle = tf.fit(points, {"circle": 1}, optimizer=lambda objective, x0, bounds: x0, **options)
    assert idle.prototypes[0].radius == pytest.approx(24)
    for optimizer in (lambda objective, x0, bounds: minimize(objective, x0), "pattern"):
        assert tf.fit(points, {"circle": 1}, optimizer=optimizer, **options).objective == pytest.approx(
            4.0425, abs=1e-4
        )


@pytest.mark.parametrize("seeding", ["kmeans", "cmeans", "mountain"])
def test_every_seeding_serves_curves_and_clusters(seeding):
    points, truth = circle_and_lines(noise_share=0.2)
    assert scenes.mislabelled(tf.fit(points, ["circle", "line"], seeding=seeding).labels, truth) < 0.1
    blobs = np.repeat(np.eye(3), 20, axis=0) + np.random.default_rng(0).normal(0, 0.05, (60, 3))
    fit = tf.fit(blobs, {"point": 3}, noise=False, seeding=seeding)
    assert fit.objective == pytest.approx(20 * blobs.reshape(3, 20, 3).var(axis=1).sum())


def test_fuzzy_points_at_a_crossing_belong_to_both_lines():
    x = np.linspace(-1, 1, 101)
    points = np.vstack([np.c_[x, x], np.c_[x, -x]]) + np.random.default_rng(0).normal(0, 0.01, (202, 2))
    fit = tf.fit(points, {"line": 2}, membership="fuzzy")
    crossing, away = fit.predict_memberships([[0, 0], [0, 0.9]])
    assert crossing == pytest.approx([0.5, 0.5], abs=0.1)
    assert away.sum() < 1e-6


def test_predict_agrees_with_the_labels_and_knows_the_ends():
    points, _ = circle_and_lines(noise_share=0.3)
    fit = tf.fit(points, ["line", "circle"])
    assert np.array_equal(fit.predict(points), fit.labels)
    assert fit.predict(fit.prototypes[0].at(fit.prototypes[0].extent[1] + 5.0)).tolist() == [-1]
    assert len(fit.predict(np.zeros((0, 2)))) == 0


@pytest.mark.parametrize("noise", [True, False])
def test_a_fit_refitted_has_the_same_errors(noise):
    points, _ = circle_and_lines()
    first = tf.fit(points, {"circle": 1, "line": 3}, noise=noise)
    again = tf.fit(points, {"circle": 1, "line": 3}, noise=noise, start=first)
    assert again.prototypes[0].errors["radius"] == pytest.approx(first.prototypes[0].errors["radius"], rel=0.03)


def test_a_rough_start_finds_its_ring_in_noise():
    rng = np.random.default_rng(0)
    ring = 0.5 + 0.3 * np.exp(1j * rng.uniform(0, 7, 100)).view(float).reshape(-1, 2)
    points, _ = scenes.scatter(rng, [ring], 0.003, 0.3)
    (circle,) = tf.fit(points, {"circle": 1}, start=[tf.Circle((0.53, 0.48), 0.27)]).prototypes
    assert circle.values == pytest.approx([0.5, 0.5, 0.3], abs=0.002)


@pytest.mark.parametrize("noise", [True, False])
@pytest.mark.parametrize("scatter", [0.0, 0.1])
def test_a_second_line_on_one_is_redundant(noise, scatter):
    x = np.linspace(0, 10, 50)
    fit = tf.fit(np.c_[x, 2 * x + np.random.default_rng(1).normal(0, scatter, 50)], {"line": 2}, noise=noise)
    assert [line.redundant for line in fit.prototypes] == [False, True]
    assert "line 1 is redundant" in repr(fit)
    assert np.isfinite([line.values for line in fit.prototypes]).all()


@pytest.mark.parametrize("sigma", [None, 0.1])
def test_a_hit_20_sigma_away_is_noise_and_does_not_pull(sigma):
    good = np.c_[np.arange(10.0) * 3, np.random.default_rng(0).normal(0, 0.1, 10)]
    fit = tf.fit(np.vstack([good, [13.0, 2.0]]), {"line": 1}, sigma=sigma)
    assert fit.labels.tolist() == [0] * 10 + [-1]
    assert fit.prototypes[0].distance(good.mean(axis=0))[0] < 1e-9


def test_shuffled_scaled_and_repeated_points_give_the_same_shapes():
    points, _ = circle_and_lines(noise_share=0.2)
    radius = tf.fit(points, ["circle", "line"]).prototypes[0].radius
    for other, scale in ((points[::-1], 1), (points * 1e-9, 1e-9), (np.repeat(points, 3, axis=0), 1)):
        fit = tf.fit(other, ["circle", "line"])
        assert len(fit.prototypes) == 4
        assert fit.prototypes[0].radius / scale == pytest.approx(radius, rel=2e-3)


def test_a_result_outlives_its_input_and_its_process():
    points, _ = circle_and_lines()
    expected, fit = repr(tf.fit(points, ["circle", "line"])), tf.fit(points, ["circle", "line"])
    points[:] = 0.0
    assert repr(fit) == repr(pickle.loads(pickle.dumps(fit))) == expected


def test_the_summary_and_the_picture_show_each_shape():
    fit = tf.fit(circle_and_lines(noise_share=0.2)[0], ["circle", "line"])
    assert "1 circle, 3 lines in 225 points" in repr(fit)
    assert fit._repr_html_().count("<table>") == 2
    ax = fit.plot(intersections=True)
    assert [line.get_label() for line in ax.lines] == ["circle 0", "line 1", "line 2", "line 3", "intersections"]
    plt.close(ax.figure)


SQUARE = [[0, 0], [1, 0], [0, 1], [1, 1.5]]


@pytest.mark.parametrize(
    ("points", "shapes", "options", "message"),
    [
        (SQUARE, ["cirle"], {}, 'Did you mean "circle"'),
        (SQUARE, [], {}, "name each shape"),
        (SQUARE, {"helix": 1}, {}, "3 dimensions"),
        (SQUARE, {"line": 3}, {}, "at least 6"),
        (SQUARE, {"line": -1}, {}, "whole number"),
        ([[0, 0], [0, 0], [1, 1]], {"circle": 1}, {}, "only 2 differ"),
        (np.ones((20, 2)), ["line"], {}, "only 1 differ"),
        ([*SQUARE, [np.inf, 0]], ["line"], {}, "row 4"),
        (SQUARE, ["line"], {"sigma": 0}, "above 0"),
        (SQUARE, ["line"], {"m": 2}, "Bezdek"),
        (SQUARE, ["line"], {"optimizer": "patern"}, "pattern"),
        (SQUARE, ["line"], {"bounds": {"radius": (1, 2)}}, "no parameter"),
        (SQUARE, ["circle"], {"bounds": {"radius": (2, 1)}}, "in that order"),
        (SQUARE, ["line"], {"bounds": {"length": (2, None)}, "noise": False}, "noise=True"),
        (SQUARE, ["line"], {"start": [tf.Circle((0, 0), 1)]}, "not a shape asked for"),
    ],
)
def test_bad_input_is_explained(points, shapes, options, message):
    with pytest.raises(tf.TrackfitError, match=message):
        tf.fit(points, shapes, **options)
