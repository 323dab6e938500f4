"""Every way to name a strip gives the same strip, and what names none is refused."""

import awkward as ak
import numpy as np
import pandas as pd
import pytest

import trackfit as tf
from trackfit.io.events.memory import as_hit_table
from trackfit.tracking.line_columns import locate_lines

ANGLE, PITCH = 0.3, 0.5
SENSOR = {"layer_ids": [7], "resolution": 0.1, "strips": {"angle": ANGLE, "pitch": PITCH, "channels": 101}}
PLANE = {"field": {"uniform": 0}, "planes": [SENSOR | {"position": [50], "half_size": [100, 40]}]}
ACROSS, ALONG = np.array([np.cos(ANGLE), np.sin(ANGLE), 0]), np.array([-np.sin(ANGLE), np.cos(ANGLE), 0])
POINT = 4.0 * ACROSS + 9.0 * ALONG + [0, 0, 50]


def line_of(columns, detector=PLANE):
    table = as_hit_table({name: np.atleast_1d(value) for name, value in columns.items()})
    return locate_lines(table, tf.load_detector(detector))[1][0]


def own(point=POINT, direction=ALONG, **more):
    return dict(zip(("x", "y", "z", "dx", "dy", "dz"), [*point, *direction], strict=True)) | more


@pytest.mark.parametrize(
    "columns",
    [
        {"layer_id": 7, "coordinate": 4.0},
        {"layer_id": 7, "channel": 58},
        dict(zip("xyz", POINT, strict=True)),
        own(direction=5 * ALONG),
    ],
    ids=["coordinate", "channel", "point", "point and direction"],
)
def test_a_strip_on_a_plane_runs_from_edge_to_edge(columns):
    line = line_of(columns)
    assert line["direction"] == pytest.approx(ALONG) and line["variance"] == pytest.approx(0.01)
    assert line["center"] == pytest.approx([4.0 / np.cos(ANGLE), 0, 50])
    assert line["half_length"] == pytest.approx(40 / np.cos(ANGLE))


def test_a_hit_keeps_its_own_length_and_error():
    line = line_of(own(half_length=3.0, sigma=0.5))
    assert (*line["center"], line["half_length"], line["variance"]) == pytest.approx((*POINT, 3.0, 0.25))


def test_coordinates_on_cylinders_and_discs_are_arcs():
    quarter = {"layer_id": 7, "coordinate": 100 * np.pi / 2}
    barrel = line_of(quarter, {"field": {"uniform": 0}, "cylinders": [SENSOR | {"radius": 100, "half_length": 200}]})
    assert barrel["center"] == pytest.approx([0, 100, 0], abs=1e-9)
    assert barrel["direction"] == pytest.approx([np.sin(ANGLE), 0, np.cos(ANGLE)])
    disc = line_of(quarter, {"field": {"uniform": 0}, "discs": [SENSOR | {"position": 30, "radii": [50, 150]}]})
    assert disc["center"] == pytest.approx([0, 100, 30], abs=1e-9)
    assert disc["direction"] == pytest.approx([np.sin(ANGLE), np.cos(ANGLE), 0])


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (own(direction=[0, 0, 0], half_length=5.0), "Event 0, hit 0 is a strip or a wire with no direction"),
        (own(direction=[0, 0, 0], drift_radius=1.0), "with no direction. Give dx, dy and dz"),
        (own(half_length=-5.0), "half_length.*zero or more"),
        (own(direction=[0, 0, 1], half_length=5.0), "points out of its layer"),
        (own(direction=[0, 0, 0], half_length=0.0), "is a point, but the layer at position 50 mm has strips"),
        ({"layer_id": 7, "channel": 101}, "a channel that its layer has not"),
        ({"layer_id": 8, "channel": 1}, "its layer_id must be among the layer_ids"),
    ],
)
def test_mistakes_are_named(columns, message):
    with pytest.raises(tf.TrackfitError, match=message):
        tf.reconstruct({name: np.atleast_1d(value) for name, value in columns.items()}, PLANE)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"wires": {}}, "cannot mix strips and wires"),
        ({"strips": {"angle": [0, 1]}}, "angle has 2 entries for 1 layers"),
        ({"strips": {"pitch": -1}}, "pitch"),
    ],
)
def test_mistakes_in_a_detector_are_named(keys, message):
    with pytest.raises(tf.TrackfitError, match=message):
        tf.load_detector(PLANE | {"planes": [PLANE["planes"][0] | keys]})


def test_a_file_of_channels_needs_no_positions(tmp_path):
    planes = SENSOR | {"position": [0, 50, 100], "layer_ids": [0, 1, 2], "half_size": 40}
    pd.DataFrame({"event": 4, "layer": [0, 1, 2], "channel": [50, 52, 54]}).to_csv(tmp_path / "hits.csv", index=False)
    detector = PLANE | {"planes": [planes]}
    tf.reconstruct_files(tmp_path / "hits.csv", detector, output=tmp_path / "out.parquet")
    (track,) = tf.read_result(tmp_path / "out.parquet").tracks[0]
    assert ak.to_numpy(track.direction) @ ACROSS == pytest.approx(0.02, rel=1e-3)


@pytest.mark.parametrize("name", ["telescope", "tpc"])
def test_points_may_have_a_drift_time_and_the_length_of_a_step(name):
    hits = tf.simulate(name, 1, seed=1).hits
    with_more = ak.with_field(ak.with_field(hits, 5.0, "drift_time"), 0.3, "dx")
    assert tf.reconstruct(with_more, name).labels.tolist() == tf.reconstruct(hits, name).labels.tolist()


def test_shapes_are_not_sought_in_channels():
    bars = {"event": [0, 0, 0, 1, 1, 1], "layer_id": [0, 1, 2] * 2, "channel": [3, 4, 5, 9, 8, 7]}
    with pytest.raises(tf.TrackfitError, match="no x, y and z"):
        tf.fit(tf.read_hits(bars), ["line"])
