import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from shape_scenes import prong

import trackfit as tf


def fitted(rng, curves, shapes=("line", "circle"), sigma=0.5, **options):
    points = np.vstack(curves)
    return tf.fit(points + rng.normal(0, sigma, points.shape), shapes, **options)


def line(start, end, count=50):
    return np.linspace(start, end, count)


SCENES = {
    "kink": ([line((-300, 0), (0, 0)), line((5, 3), (250, 150))], [True, True]),
    "T": ([line((-300, 0), (300, 0)), line((2, 5), (100, 250))], [False, True]),
    "a little past": ([line((-300, 0), (8, 0)), line((-3, -6), (150, 300))], [True, True]),
    "around a hole": ([line((50, 0), (400, 0)), line((0, 50), (0, 400)), line((-40, -30), (-320, -240))], [True] * 3),
    "three through": (
        [line((-300, 0), (200, 0)), line((0, -200), (0, 300)), line((-200, -150), (240, 180))],
        [False] * 3,
    ),
    "V in space": ([line((30, 0, 40), (240, 0, 320)), line((0, -30, 40), (0, -240, 320))], [True, True]),
}


@pytest.mark.parametrize("name", SCENES)
def test_a_common_point_is_found_once(name):
    curves, ends = SCENES[name]
    (vertex,) = fitted(np.random.default_rng(1), curves, "line").vertices
    dimensions = curves[0].shape[1]
    assert np.linalg.norm(vertex.position) < 1.5
    assert (sorted(vertex.ends), vertex.members.tolist()) == (ends, list(range(len(curves))))
    assert vertex.ndf == len(curves) * (dimensions - 1) - dimensions


@pytest.mark.parametrize(
    "curves",
    [
        [line((-300, 0), (300, 0)), line((-100, -250), (100, 250))],
        [line((-300, 0, 0), (300, 0, 0)), line((0, -250, -50), (0, 250, 50))],
        [line((-300, 0, 0), (0, 0, 0)), line((0, 0, 20), (0, 300, 20))],
        [line((0, 0), (300, 0)), line((0, 30), (300, 30))],
        [line((0, 0), (300, 0))],
    ],
    ids=["crossing", "crossing in space", "near miss", "parallel", "alone"],
)
def test_chance_makes_no_vertex(curves):
    fit = fitted(np.random.default_rng(2), curves, "line")
    assert (len(fit.prototypes), fit.vertices) == (len(curves), [])


def test_a_track_between_two_vertices_belongs_to_both():
    link = line((0, 0), (300, 0))
    prongs = [line((x, 0), (x + dx, dy))[1:] for x, dx in ((0, -150), (300, 150)) for dy in (200, -120)]
    vertices = sorted(fitted(np.random.default_rng(3), [link, *prongs], "line").vertices, key=lambda v: v.position[0])
    assert np.array(vertices) == pytest.approx(np.array([[0, 0], [300, 0]]), abs=1)
    assert len(set(vertices[0].members) & set(vertices[1].members)) == 1


def test_far_ends_that_only_point_at_each_other_make_no_second_vertex():
    prongs = [line((0, 0), end)[1:] for end in ((300, 0), (-200, 200), (-100, -280))]
    (vertex,) = fitted(np.random.default_rng(3), [*prongs, line((340, 40), (340, 400))], "line").vertices
    assert len(vertex.members) == 3


def test_a_thin_stub_beside_a_thick_track_may_stop_far_short():
    rng = np.random.default_rng(0)
    track = rng.normal(line((20, 0, 20), (200, 0, 200), 600), 2.0)
    stub = rng.normal(line((0, 20, 80), (0, 26, 125), 16), 1.0)
    (vertex,) = tf.fit(np.vstack([track, stub]), ["line", "circle", "spiral"]).vertices
    assert np.linalg.norm(vertex.position) < 15


def test_helices_and_a_spiral_lead_back_to_their_origin():
    angles = np.linspace(0.4, 11, 200)
    coil = np.c_[80 * np.sin(angles), 80 * (1 - np.cos(angles)), 25 * angles]
    radii = 100 - 5 * angles
    spiral = np.c_[radii * np.cos(angles) - 100, radii * np.sin(angles), -20 * angles]
    curves = [coil, spiral, line((20, -20, 0), (250, -250, 0))]
    (vertex,) = fitted(np.random.default_rng(4), curves, ("line", "helix", "spiral")).vertices
    assert len(vertex.members) == 3
    assert np.linalg.norm(vertex.position) < 1


@pytest.mark.parametrize("dimensions", [2, 3])
def test_pulls_and_chi2_are_those_of_the_errors(dimensions):
    rng, pulls, chi2, ndf = np.random.default_rng(5), [], 0.0, 0
    for _ in range(100):
        curves = [prong((0, 0), phi + rng.uniform(-0.4, 0.4), rng.uniform(300, 600), 40, 300) for phi in (0, 2, 4)]
        if dimensions == 3:
            tilts = Rotation.from_rotvec(rng.normal(0, 0.3, (3, 3))).as_matrix()
            curves = [curve @ tilt[:2] for curve, tilt in zip(curves, tilts, strict=True)]
        (vertex,) = fitted(rng, curves, {"circle": 3}).vertices
        pulls.append(vertex.position / vertex.errors)
        chi2, ndf = chi2 + vertex.chi2, ndf + vertex.ndf
    assert np.std(pulls) == pytest.approx(1, abs=0.15)
    assert chi2 / ndf == pytest.approx(1, abs=0.35)
