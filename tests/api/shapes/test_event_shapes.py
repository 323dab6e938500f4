import pickle
from functools import partial

import awkward as ak
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from shape_scenes import prong

import trackfit as tf

SHAPES = ["line", "circle"]


def star(rng, origin):
    """Four arcs from one point, a fifth that passes by, and noise."""
    azimuths = rng.uniform(0, 7) + 1.3 * np.arange(4) + rng.uniform(-0.25, 0.25, 4)
    arcs = [prong(origin, phi, rng.choice([-1, 1]) * rng.uniform(500, 1800), 10, 400) for phi in azimuths]
    points = np.vstack([*arcs, prong((-420, origin[1] - 160), 0, -2500, 0, 820, 80)])
    return np.vstack([points + rng.normal(0, 1, points.shape), rng.uniform(-500, 500, (40, 2))])


def stars(count, seed=0):
    rng = np.random.default_rng(seed)
    origins = rng.uniform(-100, 100, (count, 2))
    return [star(rng, origin) for origin in origins], origins


def as_frame(events):
    frames = [pd.DataFrame(points, columns=["x", "y"]).assign(event=10 + k) for k, points in enumerate(events)]
    return pd.concat(frames, ignore_index=True)


def assert_same_tables(first, second):
    for name, table in first.tables.items():
        np.testing.assert_array_equal(table.offsets, second.tables[name].offsets)
        for key, column in table.columns.items():
            np.testing.assert_array_equal(column, second.tables[name][key], f"{name}.{key}")


@pytest.mark.parametrize("seed", [1, 2])
def test_each_star_has_one_vertex_with_its_four_arcs(seed):
    events, origins = stars(25, seed)
    vertices = tf.fit(tf.read_hits(events), SHAPES).vertices
    is_near = np.hypot(vertices.x - origins[:, 0], vertices.y - origins[:, 1]) < 3
    assert np.mean(ak.sum(is_near, axis=1) == 1) > 0.9
    assert np.mean(ak.num(vertices)) < 1.2
    assert np.mean(ak.flatten(ak.num(vertices.members[is_near], axis=2)) == 4) > 0.8


def test_tracks_through_six_planes_are_lines():
    rng, planes = np.random.default_rng(3), np.arange(30.0, 181, 30)[:, None, None]
    events = []
    for _ in range(40):
        across = rng.normal(0, 5, (5, 2)) + planes * rng.normal(0, 0.08, (5, 2)) + rng.normal(0, 0.025, (6, 5, 2))
        events.append(np.c_[planes.repeat(5), across.reshape(-1, 2)])
    shapes = tf.fit(tf.read_hits(events), ["line"])
    assert np.mean(ak.num(shapes.prototypes) == 5) >= 0.95
    assert tf.evaluate(shapes, [np.tile(np.arange(5), 6).tolist()] * 40).efficiency > 0.97


def test_a_bundle_of_thin_tracks_is_not_one_thick_track():
    rng, planes = np.random.default_rng(3), np.arange(30.0, 181, 30)[:, None, None]
    across = rng.normal(0, 5, (10, 1, 20, 2)) + planes * rng.normal(0, 0.06, (10, 1, 20, 2))
    events = [np.c_[planes.repeat(20), rng.normal(own, 0.025).reshape(-1, 2)] for own in across]
    assert np.mean(ak.num(tf.fit(events, "line").prototypes)) == pytest.approx(20, abs=1)


@pytest.mark.parametrize("membership", ["hard", "fuzzy"])
@pytest.mark.parametrize("name", ["out.root", "out.parquet", "out"])
def test_a_stored_event_is_the_fit_of_its_points(name, membership, tmp_path):
    events, _ = stars(3)
    shapes = tf.fit(events, SHAPES, membership=membership)
    shapes.write(tmp_path / name)
    stored, alone = tf.read_result(tmp_path / name), tf.fit(events[1], SHAPES, membership=membership)
    assert_same_tables(shapes, stored)
    fit = stored[1]
    assert isinstance(fit, tf.ShapeFit)
    assert (fit.labels.tolist(), fit.objective) == (stored.labels[1].tolist(), alone.objective)
    assert fit.predict(events[1]).tolist() == alone.labels.tolist()
    assert fit.memberships == pytest.approx(alone.memberships, abs=1e-8)
    for row, ours, theirs in zip(stored.prototypes[1].tolist(), fit.prototypes, alone.prototypes, strict=True):
        errors = np.hstack(list(theirs.errors.values()))
        assert [row[name] for name in theirs.names] == pytest.approx(theirs.values) == ours.values
        assert [row[f"sigma_{name}"] for name in theirs.names] == pytest.approx(errors, rel=1e-4)
    assert stored.intersections[1].x.tolist() == pytest.approx(alone.intersections().positions[:, 0])
    assert np.array(fit.vertices) == pytest.approx(np.array(alone.vertices))
    assert stored.vertices[1].members.tolist() == [vertex.members.tolist() for vertex in alone.vertices]
    assert stored.vertices[1].sigma_y.tolist() == pytest.approx([vertex.errors[1] for vertex in alone.vertices])


def test_every_form_of_events_gives_the_same(tmp_path):
    events, _ = stars(2)
    frame, expected = as_frame(events), tf.fit(events, SHAPES).labels.tolist()
    frame.to_parquet(tmp_path / "hits.parquet")
    lists = {"x": [points[:, 0] for points in events], "y": [points[:, 1] for points in events]}
    forms = [frame, frame.to_records(index=False), lists, np.array(events), ak.Array(events), tf.read_hits(frame)]
    forms += [
        tmp_path / "hits.parquet",
        [str(tmp_path / "hits.parquet")],
        [pd.DataFrame(p, columns=["x", "y"]) for p in events],
    ]
    assert all(tf.fit(form, SHAPES).labels.tolist() == expected for form in forms)
    table = pd.DataFrame(events[0], columns=["a", "b"])
    for points in (
        events[0],
        events[0].tolist(),
        table,
        table.to_dict("list"),
        table.to_records(index=False),
        ak.Array(events[0]),
    ):
        assert tf.fit(points, SHAPES).labels.tolist() == expected[0]


def test_neighbours_and_workers_change_nothing():
    events, _ = stars(70)
    shapes = tf.fit(events, SHAPES, workers=2)
    assert_same_tables(shapes[62:66], pickle.loads(pickle.dumps(tf.fit(events[62:66], SHAPES, workers=1))))


ODD = [np.empty((0, 3)), np.ones((1, 3)), np.eye(3)[:2], np.ones((30, 3)), np.arange(30.0)[:, None] * [0, 0, 1]]


@pytest.mark.parametrize(
    "options",
    [
        {"shapes": ["line", "circle", "helix"]},
        {"shapes": {"circle": 1}, "membership": "fuzzy"},
        {"shapes": "line", "noise": False},
    ],
)
def test_odd_events_keep_their_places(options, tmp_path):
    ring = np.c_[np.cos(np.arange(40)), np.sin(np.arange(40)), np.sin(np.arange(40))]
    shapes = tf.fit([*ODD, ring], **options)
    assert ak.num(shapes.labels).tolist() == [*map(len, ODD), 40]
    assert (ak.num(shapes.prototypes) > 0).tolist()[:4] == [False, False, options["shapes"] == "line", False]
    assert ["at least 3" in text for text in shapes.events.problem[1:4].tolist()] == [
        options["shapes"] == {"circle": 1}
    ] * 3
    shapes.write(tmp_path / "odd.root")
    stored = tf.read_result(tmp_path / "odd.root")
    assert [len(fit.prototypes) for fit in stored] == ak.num(shapes.prototypes).tolist()
    assert all(repr(fit) and fit.plot() and len(fit.vertices) <= len(fit.prototypes) for fit in stored)
    plt.close("all")


def test_no_events_and_no_hits(tmp_path):
    for hits, count in (([ODD[0]] * 2, 2), (tf.read_hits(ODD[:2])[:0], 0)):
        shapes = tf.fit(hits, SHAPES, membership="fuzzy")
        shapes.write(tmp_path / "none.root")
        assert tf.read_result(tmp_path / "none.root").vertices.tolist() == shapes.labels.tolist() == [[]] * count
        assert f"{count} events" in repr(shapes)


@pytest.mark.parametrize("axis", range(3))
def test_flat_hits_are_fitted_in_their_plane(axis):
    (points,), (origin,) = stars(1)
    shapes = tf.fit([np.insert(points, axis, 7.0, axis=1)], [*SHAPES, "helix"])
    vertex, name = shapes.vertices[0, 0], "xyz"[axis]
    assert shapes[0].points.shape[1] == 2
    assert [vertex.x, vertex.y, vertex.z] == pytest.approx(np.insert(origin, axis, 7.0), abs=2)
    assert (vertex[f"sigma_{name}"], set(shapes.prototypes[0][f"first_{name}"])) == (0, {7})
    assert name not in shapes.plot().get_xlabel() + shapes.plot().get_ylabel()


@pytest.mark.parametrize("noise", [True, False])
def test_the_hits_own_errors_weigh_them(noise):
    rng, x = np.random.default_rng(4), np.linspace(-100, 100, 40)
    errors = np.where(np.arange(40) % 2, 0.05, 0.5)
    y = rng.normal(0, errors, (30, 40))
    hits = {"x": np.tile(x, (30, 1)), "y": y, "sigma": np.tile(errors, (30, 1))}
    lines = tf.fit(hits, {"line": 1}, noise=noise).prototypes[:, 0]
    slopes, covariance = np.polyfit(x, y.T, 1, w=1 / errors, cov="unscaled")
    assert np.median(np.abs(lines.direction_y / lines.direction_x - slopes[0])) < 1e-6
    assert np.median(lines.sigma_direction_y) == pytest.approx(np.sqrt(covariance[0, 0, 0]), rel=0.01)


def test_weights_follow_their_hits():
    frame = as_frame([np.array([[0.0, 0], [4, 8], [2, 1]])] * 2).assign(w=[1, 3, 0, 3, 1, 0]).iloc[[3, 0, 4, 1, 2, 5]]
    for weights in ("w", frame.w.to_numpy()):
        centres = tf.kmeans(frame, 1, weights=weights)
        assert dict(zip(centres.events.event, centres.prototypes.center_x[:, 0], strict=True)) == {10: 3, 11: 1}
    with pytest.raises(tf.TrackfitError, match="for each hit"):
        tf.kmeans(frame, 1, weights=[1, 2])


@pytest.mark.parametrize("cluster", [partial(tf.kmeans, seed=2), partial(tf.cmeans, seed=2), tf.mountain])
def test_centres_of_events(cluster):
    events = [*stars(2)[0], np.ones((2, 2))]
    centres, alone = cluster(events, 3), cluster(events[1], 3)
    assert centres[1].centers == pytest.approx(alone.centers)
    assert centres[1].memberships == pytest.approx(alone.memberships, abs=1e-8)
    assert centres.prototypes[1].sigma_center_x.tolist() == pytest.approx(
        [p.errors["center"][0] for p in alone.prototypes]
    )
    assert "3 clusters need" in centres.events.problem[2]


def test_strips_are_not_taken_for_points_in_silence():
    frame = as_frame(stars(2)[0]).assign(z=0.0, dx=0.0, dy=0.0, dz=1.0)
    frame["half_length"] = np.where(frame.event == 11, 50.0, 0.0)
    assert ["their centres" in text for text in tf.fit(frame, SHAPES).events.problem.tolist()] == [False, True]


def test_options_reach_every_event():
    events, _ = stars(2)
    first = tf.fit(events, SHAPES, bounds={"n_points": (60, None)}, sigma=1.1)
    assert first.prototypes.sigma.tolist() == [[1.1], [1.1]]
    first = tf.fit(events, SHAPES)
    again = tf.fit(tf.read_hits(events)[::-1], SHAPES, start=first, optimizer="pattern")
    assert again[0].objective == tf.fit(events[1], SHAPES, start=first[1], optimizer="pattern").objective


@pytest.mark.parametrize(
    ("shapes", "options", "message"),
    [
        ("lien", {}, "line"),
        ("helix", {}, "3 dimensions"),
        ("line", {"bounds": {"radius": (1, 2)}}, "radius"),
        ("line", {"start": [1]}, "start"),
    ],
)
def test_settings_that_suit_no_event_are_refused(shapes, options, message):
    with pytest.raises(tf.TrackfitError, match=message):
        tf.fit(stars(2)[0], shapes, **options)
