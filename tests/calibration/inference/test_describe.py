import awkward as ak
import numpy as np
import pytest
from paper_tracks import RADII, random_event, same_partition
from scipy.spatial.transform import Rotation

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


def lines_through(planes, n, seed=0, sigma=0.01, size=5.0, divergence=0.01, kinks=0.0):
    """Events x planes x 3: a straight track in each."""
    rng, points = np.random.default_rng(seed), []
    at, slopes = rng.normal(0, size, (n, 2)), rng.normal(0, divergence, (n, 2))
    for z, step, kink in zip(planes, np.diff(planes, prepend=0), np.broadcast_to(kinks, len(planes)), strict=True):
        at = at + slopes * step
        points.append(np.c_[at + rng.normal(0, sigma, (n, 2)), np.full(n, z)])
        slopes = slopes + rng.normal(0, kink, (n, 2))
    return np.stack(points, axis=1)


def test_like_planes_share_their_resolution_beside_a_thick_object():
    planes = np.array([0, 150, 300, 375, 450, 600, 750])
    events = lines_through(planes, 1500, sigma=0.0035, divergence=5e-4, kinks=np.where(planes == 375, 4e-4, 7e-5))
    found = tf.describe(list(events[:, planes != 375]), field=0)
    assert [plane.position for plane in found.planes if not plane.resolution] == [(375,)]
    assert [plane.resolution for plane in found.planes[:6]] == pytest.approx(np.full((6, 2), 0.0035), rel=0.15)


@pytest.mark.parametrize(("degrees", "unit"), [(10, 1.0), (45, 1e-3), (0, 1e3)])
def test_planes_are_found_in_any_direction_and_unit(degrees, unit):
    turn = Rotation.from_rotvec(np.radians(degrees) * np.array([0.6, 0.8, 0]))
    events = unit * turn.apply(lines_through(30.0 * np.arange(6), 600).reshape(-1, 3))
    reco = tf.reconstruct(list(events.reshape(-1, 18, 3)), field=0, vertices=False)
    assert np.abs(reco.detector.planes[0].normal @ turn.apply([0, 0, 1])) == pytest.approx(1.0, abs=1e-6)
    assert reco.detector.planes[2].resolution == pytest.approx([0.01 * unit] * 2, rel=0.15)
    assert ak.sum(reco.tracks.n_hits == 6) >= 595


def test_misaligned_planes_are_aligned():
    events = lines_through(30.0 * np.arange(6), 400) + np.random.default_rng(1).normal(size=(6, 3)) * [0.5, 0.5, 0]
    reco = tf.reconstruct(list(events), field=0, vertices=False)
    assert "shifts of up to" in reco.detector.description
    assert reco.detector.planes[2].resolution == pytest.approx((0.01, 0.01), rel=0.15)


def test_thick_walls_are_layers():
    rng = np.random.default_rng(0)
    starts, slopes = rng.uniform(-9000, 9000, (80, 1, 2)), rng.normal(0, 0.5, (80, 1, 2))
    z = np.repeat([0.0, 1500, 3000], 4)[:, None] + rng.choice([0, 70, 150], (80, 3)).repeat(4, axis=1)[..., None]
    z += np.tile(4.0 * np.arange(4), 3)[:, None]
    reco = tf.reconstruct(list(np.dstack([starts + slopes * z + rng.normal(0, 0.3, (80, 12, 2)), z])), field=0)
    assert [plane.position[0] for plane in reco.detector.planes] == pytest.approx([81, 1581, 3081])
    found = np.array([tracks[0] if tracks else [1, 0, 1] for tracks in reco.tracks.direction.tolist()])
    assert np.mean(np.abs(found[:, :2] / found[:, 2:] - slopes[:, 0]).max(axis=1) < 0.01) > 0.95


def test_exact_hits_on_pairs_of_sensors_stay_whole():
    pairs = {
        "radius": [200, 202, 350, 352, 500, 502, 700, 704],
        "half_length": 1200,
        "resolution": 1e-9,
        "efficiency": 1,
    }
    detector = {"field": {"uniform": 3.8}, "beam": {"sigma": [0, 0, 30]}, "cylinders": [pairs]}
    truth = tf.simulate(detector, 2, seed=1, gun={"count": 60, "pt": (0.6, 5)})
    reco = tf.reconstruct(truth.hits, field=3.8, vertices=False)
    assert ak.sum(reco.tracks.n_hits >= 7) >= 117


def test_cosmic_rays_have_no_beam():
    truth = tf.simulate(tf.load_detector("barrel").changed(beam=None), 150, seed=1, cosmics={"radius": 100}, noise=0)
    reco = tf.reconstruct(truth.hits, field=2)
    assert reco.detector.beam is None
    assert tf.evaluate(reco, truth).efficiency > 0.98


@pytest.mark.parametrize("pt", [1.8, 16])
def test_one_track_of_five_points(pt):
    radii, bending = np.array([38.2, 98.8, 157.3, 229.5, 289.3]), 0.299792458e-3 / pt
    half = np.arcsin(radii * bending)
    points = np.c_[radii * np.cos(0.3 - half), radii * np.sin(0.3 - half), 98 + 0.2 * half / bending]
    points += np.random.default_rng(0).normal(0, 0.01, (5, 3))
    assert tf.reconstruct(points, field=2, sigma=0.01).tracks.pt.tolist() == [[pytest.approx(pt, rel=0.1)]]


def test_a_dipole_given_as_a_uniform_field_is_refused():
    truth = tf.simulate("spectrometer", 100, seed=1)
    with pytest.raises(tf.TrackfitError, match="dipole"):
        tf.describe(truth.hits[["event", "x", "y", "z"]], field=[0, 1, 0])


def test_a_solenoid_that_weakens_toward_its_ends_is_not_refused():
    truth = tf.simulate("trackml", 2, seed=1, collisions={"pileup": 20}, noise=0)
    reco = tf.reconstruct(truth.hits[["event", "hit_id", "x", "y", "z"]], field=2, vertices=False)
    assert tf.evaluate(reco, truth).efficiency > 0.95


def test_the_beam_is_measured_on_more_events_than_the_layers():
    """The events that the layers are calibrated on have few collisions, which are far apart by chance."""
    barrel = tf.load_detector("barrel")
    beams = [barrel.changed({"beam.sigma": [sigma, sigma, 30]}) for sigma in (0.2, 0.05)]
    gun = {"particle": ["pi+", "pi-"], "count": 250, "pt": (1, 5)}
    hits = [
        tf.simulate(beam, numbers, gun=gun).hits for beam, numbers in zip(beams, (range(4), range(4, 50)), strict=True)
    ]
    assert tf.describe(ak.concatenate(hits), field=2).beam.sigma[:2] == pytest.approx((0.05, 0.05), rel=0.4)


@pytest.mark.parametrize("axis", [[1, 0, 0], [0, 1, 0]])
def test_a_barrel_along_another_axis_with_no_field(axis):
    barrel = {"radius": [100, 200, 300, 400, 500], "half_length": 500, "axis": axis, "resolution": 0.02}
    real = {"field": {"uniform": 0}, "beam": {"sigma": [0.1, 0.1, 0.1]}, "cylinders": [barrel]}
    hits = tf.simulate(real, 40, seed=1, gun={"count": 8}).hits
    cylinders = tf.describe(hits, field=0).cylinders
    assert [group.radius[0] for group in cylinders] == pytest.approx(barrel["radius"], abs=0.01)
    assert list(cylinders[0].axis) == axis


def test_no_sensor_is_given_absurd_material():
    thick = {"radius": 200, "half_length": 800, "resolution": 0.02, "thickness": 40}
    truth = tf.simulate(tf.load_detector("barrel").changed({"cylinders[3]": thick}), 60, seed=1)
    thickness = tf.describe(truth.hits[["event", "x", "y", "z"]], field=2.0).geometry.layers.thickness
    assert 3 < thickness.max() / np.median(thickness) < 10.1
