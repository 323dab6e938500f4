import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy.spatial import KDTree

import trackfit as tf
from trackfit.display.scene import NOISE_COLOUR
from trackfit.display.track_lines import trace


@pytest.fixture(autouse=True)
def no_window():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def reco():
    return tf.reconstruct(tf.simulate("barrel", [3, 8], seed=1).hits, "barrel")


def dots(ax):
    """Each drawn hit's colour, by its position."""
    return {tuple(xy): line.get_color() for line in ax.lines if line.get_marker() == "o" for xy in line.get_xydata()}


def test_every_hit_is_drawn_in_its_tracks_colour(reco):
    _, given = plt.subplots()
    assert reco.plot(8, "zy", given) is given
    assert (given.get_xlabel(), given.get_ylabel()) == ("z [mm]", "y [mm]")
    drawn, hits, labels = dots(given), reco.hits[1], np.asarray(reco.labels[1])
    colours = np.array([drawn[z, y] for z, y in zip(hits.z, hits.y, strict=True)])
    assert np.array_equal(colours == NOISE_COLOUR, labels == -1) and (labels == -1).any()
    assert all(len(set(colours[labels == label])) == 1 for label in labels) and len(set(colours)) > 10


@pytest.mark.parametrize("name", ["barrel", "telescope", "spectrometer"])
def test_fitted_tracks_run_through_their_hits(name):
    gun = {"gun": {"pt": (1, 3), "count": 10}} if name == "barrel" else {}
    result = tf.reconstruct(tf.simulate(name, 1, seed=2, **gun).hits, name)
    scene = result._scene(None)
    assert len(scene.lines) >= 5
    for line in scene.lines:
        dense = np.concatenate([np.linspace(a, b, 100) for a, b in zip(line.points, line.points[1:], strict=False)])
        assert KDTree(dense).query(scene.hits[scene.labels == line.label])[0].max() < 5
    assert [ax.name for ax in result.plot(view="all")] == ["rectilinear", "rectilinear", "3d"]


def test_the_gas_is_outlined():
    ax = tf.simulate("tpc", 1).plot(view="zr")
    corners = {tuple(point) for line in ax.collections[0].get_segments() for point in line[[0, -1]].round(6)}
    assert corners == {(-1000, 50), (1000, 50), (-1000, 800), (1000, 800)}


def test_a_looper_is_followed_for_all_its_turns():
    radius, turn, climb = 80.0, 6.5 * np.pi, 0.1
    end = [radius * np.sin(turn), radius * (np.cos(turn) - 1), climb * radius * turn]
    qop = 1 / (0.299792458e-3 * 2 * radius * np.hypot(1, climb))
    direction = np.array([1, 0, climb]) / np.hypot(1, climb)
    (points,) = trace(
        tf.load_detector("barrel").geometry.field, np.zeros((1, 3)), direction[None], np.array([qop]), np.array([end])
    )
    assert points[-1] == pytest.approx(end, abs=0.1)
    assert np.hypot(points[:, 0], points[:, 1] + radius) == pytest.approx(radius)


def test_an_event_with_no_hits():
    sim = tf.simulate("barrel", 1, collisions={"multiplicity": 0, "k0s": 0, "lambdas": 0}, noise=0)
    for result in (sim, tf.reconstruct(sim.hits, "barrel")):
        figure = result.plot(view="all")[0].figure
        figure.canvas.draw()
        assert "0 hits" in figure.get_suptitle() and "hits" in repr(result)


def test_mistakes_are_named(reco):
    with pytest.raises(tf.TrackfitError, match="no event 0. Choose from 3 to 8"):  # noqa: RUF043
        reco.plot(0)
    with pytest.raises(tf.TrackfitError, match="not a view"):
        reco.plot(view="xx")
    with pytest.raises(tf.TrackfitError, match="projection"):
        reco.plot(view="3d", ax=plt.subplots()[1])


def test_the_interactive_figure_holds_every_hit(reco):
    traces = reco.plot_interactive().data
    assert sum(len(trace.x) for trace in traces if trace.name in ("hits", "noise")) == len(reco.hits[0])
    assert {"detector", "tracks"} <= {trace.name for trace in traces}


def test_reprs_count_and_keep_names_as_text():
    detector = tf.load_detector("barrel").changed(name="<script>")
    sim = tf.simulate(detector, 2, gun={"count": 3}, noise=0)
    result = tf.reconstruct(sim.hits, detector)
    assert ["tracks", "6", "3.0"] in [line.split() for line in repr(result).splitlines()]
    for html in (sim._repr_html_(), result._repr_html_()):
        assert "&lt;script&gt;" in html and "<script>" not in html


def test_strips_are_lines_unless_they_are_seen_end_on():
    planes = {"position": [0, 100, 200], "layer_ids": [0, 1, 2], "half_size": 50, "resolution": 0.1, "strips": {}}
    hits = {"layer_id": [0, 1, 2], "coordinate": [1.0, 2.0, 3.0]}
    result = tf.reconstruct(hits, {"field": {"uniform": 0}, "planes": [planes]}, vertices=False)
    assert set(dots(result.plot(view="zx"))) == {(0, 1), (100, 2), (200, 3)}
    along = result.plot(view="xy")
    (strips,) = (lines for lines in along.collections if lines.get_alpha() == 0.45)
    ends = [line[[0, -1]].tolist() for line in strips.get_segments()]
    assert ends == [[[x, -50], [x, 50]] for x in (1, 2, 3)] and not dots(along)
    (track,) = result._scene(None).lines  # its y is not measured
    assert track.points[-1] == pytest.approx([3, np.nan, 200], abs=0.01, nan_ok=True)


def test_drift_circles_are_drawn_where_their_tracks_touch_them():
    sim = tf.simulate(tf.load_detector("chamber").changed(source={"gun": {"pt": 0.5, "eta": 0.8}}), 1, seed=1)
    ax = tf.reconstruct(sim.hits, "chamber").plot(view="xy")
    curves = [curve for collection in ax.collections for curve in collection.get_segments()]
    circles = [curve for curve in curves if len(curve) == 25 and np.allclose(curve[0], curve[-1])]
    radii = np.array([0.5 * np.ptp(circle[:, 0]) for circle in circles])
    assert np.sort(radii) == pytest.approx(np.sort(sim.hits.drift_radius[0].to_numpy()))
    particle, radius = sim.particles[0, 0], 0.5 / 0.299792458e-3
    center = np.array([particle.vx, particle.vy]) + particle.q * radius / 0.5 * np.array([particle.py, -particle.px])
    misses = [abs(np.linalg.norm(circle[:-1].mean(axis=0) - center) - radius) for circle in circles]
    assert misses == pytest.approx(radii, abs=3.0)  # at the wires' centres they would be off by up to 35 mm


def test_a_slowing_track_is_drawn_through_its_hits():
    sim = tf.simulate("barrel", events=1, gun={"particle": "proton", "pt": 0.27, "eta": 0.3}, noise=0, seed=0)
    scene = tf.reconstruct(sim.hits, "barrel", vertices=False)._scene(None)
    (line,), hits = scene.lines, scene.hits[scene.labels == 0]
    assert len(hits) >= 6
    assert np.linalg.norm(line.points[:, None] - hits, axis=2).min(axis=0).max() < 0.6
    assert np.hypot(*line.points[0, :2]) < 3
