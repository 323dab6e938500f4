import numpy as np
import pytest
from paper_tracks import RADII, random_event, same_partition

import trackfit as tf
from trackfit.api.describing import describe_without_field
from trackfit.cli.main import main


def test_a_barrel_is_recovered_from_positions_alone(caplog):
    truth = tf.simulate("barrel", 60, seed=1)
    reco = tf.reconstruct(truth.hits[["event", "x", "y", "z"]], field=2.0)
    assert "Inferred from" in caplog.text
    layers = reco.detector.cylinders
    assert [layer.radius[0] for layer in layers] == pytest.approx([35, 70, 115, 170, 240, 320, 410, 500], abs=0.01)
    assert layers[1].resolution == pytest.approx((0.015, 0.015), rel=0.3)
    assert layers[5].resolution[1] == pytest.approx(0.2, rel=0.2)
    assert reco.detector.beam.sigma[2] == pytest.approx(40, rel=0.4)
    assert tf.evaluate(reco, truth).efficiency > 0.98


@pytest.mark.parametrize("events", [1, 100])
def test_a_telescope_is_recovered(events):
    truth = tf.simulate("telescope", events, seed=2)
    reco = tf.reconstruct(truth.hits[["event", "x", "y", "z"]], field=0)
    assert [plane.position[0] for plane in reco.detector.planes] == pytest.approx(np.arange(1, 7) * 30)
    assert tf.evaluate(reco, truth).efficiency > 0.99


@pytest.mark.parametrize("width", [0.02, 1.0])
def test_a_beam_beside_the_axis_is_found(width):
    beam = {"center": [1.5, -0.8, 0.0], "sigma": [width, width, 40.0]}
    truth = tf.simulate(tf.load_detector("barrel").as_dict | {"beam": beam}, 60, seed=1)
    found = tf.describe(truth.hits[["event", "x", "y", "z"]], field=2.0).beam
    assert found.center[:2] == pytest.approx((1.5, -0.8), abs=0.01 + 0.2 * width)


@pytest.mark.parametrize("count", [1, 5])
def test_a_target_before_planes_is_found_even_from_single_tracks(count):
    beam = {"center": [-20.0, 1.0, 2.0], "sigma": [0.1, 0.2, 0.2]}
    detector = tf.load_detector("telescope").as_dict | {"beam": beam}
    truth = tf.simulate(detector, 200, seed=1, gun={"vertices": 1, "count": count})
    found = tf.describe(truth.hits[["event", "x", "y", "z"]], field=0).beam
    assert found.center[0] == pytest.approx(-20.0, abs=1.0)
    assert found.center[1:] == pytest.approx((1.0, 2.0), abs=0.1)


def test_the_printed_file_is_the_detector_and_has_no_field_unless_given(tmp_path, capsys):
    truth = tf.simulate("barrel", 20, seed=1)
    truth.write(tmp_path / "run")
    path = tmp_path / "found.toml"
    assert main(["describe", str(tmp_path / "run" / "hits.csv"), "--field", "2"]) == 0
    path.write_text(capsys.readouterr().out)
    assert tf.load_detector(path) == tf.describe(tf.read_hits(tmp_path / "run" / "hits.csv"), field=2)

    assert main(["describe", str(tmp_path / "run" / "hits.csv")]) == 0
    path.write_text(capsys.readouterr().out)
    assert "seem to bend" in path.read_text()
    with pytest.raises(tf.TrackfitError, match="field: missing"):
        tf.load_detector(path)
    assert tf.evaluate(tf.reconstruct(truth.hits, path, field=2), truth).efficiency > 0.98


@pytest.mark.parametrize(("field", "finding"), [(0.0, "seem straight"), (0.5, "seem to bend")])
def test_a_weak_field_is_told_from_none(field, finding):
    detector = tf.load_detector("barrel").as_dict | {"field": {"uniform": field}}
    assert finding in describe_without_field(tf.simulate(detector, 20, seed=1).hits, None)


def test_hits_in_two_dimensions_show_their_layers():
    hits, truth = random_event(np.random.default_rng(0), 6)
    reco = tf.reconstruct(hits[:, :2], field=2.0, sigma=0.02)
    assert [layer.radius[0] for layer in reco.detector.cylinders] == pytest.approx(RADII)
    assert same_partition(reco.labels[0], truth)


def test_events_too_small_for_a_track_need_no_description():
    assert tf.reconstruct([np.zeros((0, 3)), np.eye(3)[:2]], field=2.0).labels.tolist() == [[], [-1, -1]]


def test_small_telescope_events_one_at_a_time():
    truth = tf.simulate("telescope", 25, seed=1, gun={"vertices": 1, "count": 5}, noise=0)
    assert {len(tf.reconstruct(event, field=0, sigma=0.025).tracks[0]) for event in truth.hits} == {5}
