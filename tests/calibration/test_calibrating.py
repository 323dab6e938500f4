import awkward as ak
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation

import trackfit as tf
from trackfit.calibration import annealing
from trackfit.calibration.constants import MOVES
from trackfit.calibration.fitting.layer_fit import solve_layers
from trackfit.cli.main import main

PLANES = np.array([0.0, 40, 80, 120, 160, 200])
STACK = {
    "field": {"uniform": 0},
    "particles": {"typical_momentum": 4.0},
    "planes": [{"position": PLANES.tolist(), "half_size": 25, "resolution": 0.01, "thickness": 0.1}],
}
PIONS = {"particle": ["pi+", "pi-"], "count": 10, "pt": (0.6, 5)}


def straight_hits(n, moves=None, sigma=0.01, divergence=0.04, seed=0, kink=0.0):
    """One track an event, as planes with these shifts and turns report it. It is made without trackfit."""
    rng, frames = np.random.default_rng(seed), []
    moves, sigmas = np.zeros((6, 6)) if moves is None else moves, np.broadcast_to(sigma, 6)
    direction = np.c_[rng.normal(0, divergence, (n, 2)), np.ones(n)]
    point = np.c_[rng.uniform(-12, 12, (n, 2)), np.full(n, 100.0)]
    for layer, (z, move) in enumerate(zip(PLANES, moves, strict=True)):
        axes, center = Rotation.from_rotvec(move[3:]).as_matrix(), move[:3] + [0, 0, z]
        point = point + direction * ((center - point) @ axes[:, 2] / (direction @ axes[:, 2]))[:, None]
        x, y = ((point - center) @ axes)[:, :2].T + rng.normal(0, sigmas[layer], (2, n))
        frames.append(pd.DataFrame({"event": np.arange(n), "x": x, "y": y, "z": z}))
        direction[:, :2] += rng.normal(0, kink, (n, 2))
    return pd.concat(frames).sort_values("event", kind="stable", ignore_index=True)


def random_moves(seed, shift=1.5, turn=0.02):
    moves = np.random.default_rng(seed).normal(size=(6, 6)) * np.repeat([shift, turn], 3)
    moves[[0, 5]] = 0.0
    return moves


def test_millimetres_and_tens_of_milliradians_are_recovered_with_unit_pulls():
    pulls = []
    for seed in (0, 1, 3, 4, 11, 24):  # the last two need a further round for their turns
        moves = random_moves(seed)
        hits = straight_hits(600, moves, seed=seed, kink=8e-5)
        layers = tf.calibrate(hits, STACK, fixed=[0, 5]).layers
        assert not layers.loc[[0, 5], list(MOVES)].to_numpy().any()
        errors = layers[[f"sigma_{name}" for name in MOVES]].to_numpy()[1:5]
        assert errors[:, :2].max() < 0.001
        pulls.append((layers[list(MOVES)].to_numpy() - moves)[1:5] / errors)
    assert np.std(pulls) == pytest.approx(1.0, abs=0.2)


def test_a_move_that_shares_a_weak_mode_with_an_unneeded_one_is_still_made():
    """A slightly slanted beam sees x - z / 300 of each of four planes, and the planes are right in z."""
    matrix, seen = np.kron(np.eye(4), 1e4 * np.outer([1, -1 / 300], [1, -1 / 300])), np.array([2.0, -1, 3, 1])
    target = matrix @ np.kron(seen, [1, 0])
    solution = solve_layers(matrix, target, np.tile([0, 1], 4), np.ones(8))
    assert solution.values == pytest.approx(np.kron(seen, [1, 0]), abs=0.01)


def n_hits_on_tracks(hits, detector):
    return ak.flatten(tf.reconstruct(hits, detector, vertices=False, check=False).tracks.n_hits).to_numpy()


def test_hits_are_found_where_a_shift_takes_them_beyond_the_drawn_edge():
    hits = pd.DataFrame({"event": 0, "x": [24.0, 24, 24, 22, 24, 24], "y": 0.0, "z": PLANES})
    shifts = [{"layer": layer, "shift": [5 if layer == 3 else 3, 0, 0]} for layer in range(6)]
    assert n_hits_on_tracks(hits, STACK | {"alignment": shifts}).tolist() == [6]


def test_tracks_that_scatter_fifty_times_more_than_is_typical_are_often_found_whole():
    assert np.sum(n_hits_on_tracks(straight_hits(200, kink=5e-3), STACK) == 6) > 90


def test_a_straight_track_keeps_its_last_hit_after_a_hard_scatter():
    hits = straight_hits(200)
    hits.loc[hits.z == 200, "x"] += 0.13
    assert ak.mean(tf.fit_tracks(hits, np.zeros(len(hits), int), STACK).n_hits) > 5.9


def test_weak_modes_stay_nominal_and_are_named():
    calibration = tf.calibrate(straight_hits(500, random_moves(1, turn=0.002)), STACK)
    for name in (
        "a shift of all layers along x",
        "a turn of all layers about z",
        "a shear along y",
        "a stretch along z",
    ):
        assert name in calibration.weak_modes
        assert name in repr(calibration)
    assert calibration.layers.shift_x.abs().max() > 0.5
    assert calibration.layers[["shift_x", "shift_y", "shift_z"]].mean().abs().max() < 0.01


def test_a_parallel_beam_cannot_move_planes_along_it():
    hits = straight_hits(800, random_moves(2, 0.3, 0.002), divergence=1e-4)
    hits[["x", "y"]] = (hits[["x", "y"]] / 0.04).round() * 0.04  # pixels, whose errors go together
    calibration = tf.calibrate(hits, STACK, fixed=[0, 5])
    assert "shift_z of layers 1, 2, 3, 4" in calibration.weak_modes
    assert calibration.layers.shift_z.abs().max() < 1e-3
    assert calibration.layers.sigma_shift_z[1:5].isna().all()


def test_one_layer_far_from_the_others_is_fetched_back():
    moves = np.zeros((6, 6))
    moves[2, :2] = 3.0, -2.0
    layers = tf.calibrate(straight_hits(400, moves), STACK, fixed=[0, 5]).layers
    assert layers[["shift_x", "shift_y"]].to_numpy() == pytest.approx(moves[:, :2], abs=0.003)


def test_resolutions_and_material_are_told_apart_and_shared_unless_they_differ():
    kink = 0.0136 / 4 * np.sqrt(0.01) * (1 + 0.038 * np.log(0.01))
    layers = tf.calibrate(straight_hits(2000, sigma=[0.006, 0.006, 0.02, 0.006, 0.006, 0.006], kink=kink), STACK).layers
    assert layers.resolution_u.to_numpy() == pytest.approx([0.006, 0.006, 0.02, 0.006, 0.006, 0.006], rel=0.1)
    assert layers.resolution_v.nunique() == 2
    assert layers.radiation_lengths.to_numpy() == pytest.approx(0.01, rel=0.15)


def test_fixed_constants_stay_as_given():
    fixed = [0, 5, "resolution", "2.turn", "3.shift_z", "efficiency"]
    detector = tf.calibrate(straight_hits(300, random_moves(3, 0.1, 0.001), sigma=0.02), STACK, fixed=fixed).detector
    assert {(group.resolution, group.efficiency) for group in detector.planes} == {((0.01, 0.01), 0.99)}
    assert detector.alignment[1].turn == (0, 0, 0) != detector.alignment[2].turn
    assert detector.alignment[2].shift[2] == 0 != detector.alignment[2].shift[0]
    for entry, message in ((6, "no layer 6"), ("1.shfit", 'Did you mean "shift"'), ("0.beam", "neither")):
        with pytest.raises(tf.TrackfitError, match=message):
            tf.calibrate(straight_hits(20), STACK, fixed=[entry])


def test_efficiencies_dead_regions_and_hot_pixels():
    hits, rng = straight_hits(2500), np.random.default_rng(0)
    is_lost = ((hits.z == 80) & (rng.random(len(hits)) < 0.1)) | ((hits.z == 120) & (hits.x > 6) & (hits.y > 0))
    hot = pd.DataFrame({"event": np.arange(0, 2500, 10), "x": 3.25, "y": -1.5, "z": 40.0})
    calibration = tf.calibrate(pd.concat([hits[~is_lost], hot]).sort_values("event"), STACK)
    assert calibration.layers.efficiency.to_numpy() == pytest.approx([1, 1, 0.9, 0.875, 1, 1], abs=0.02)
    assert calibration.hot.to_numpy().tolist() == [[1, 3.25, -1.5, 40, 250]]
    [(layer, low_u, high_u, low_v, high_v, efficiency)] = calibration.dead.to_numpy()
    assert (layer, low_u, low_v) == pytest.approx((3, 6, 0), abs=3)
    assert (high_u > 11, high_v > 11, efficiency < 0.2) == (True, True, True)


@pytest.mark.parametrize("sample_hits", [annealing.MAX_WANTED_HITS, 600])
def test_modules_move_only_in_the_layer_that_needs_it_and_by_all_tracks(sample_hits, monkeypatch):
    monkeypatch.setattr(annealing, "MAX_WANTED_HITS", sample_hits)
    hits, shifts = straight_hits(2000), np.random.default_rng(1).normal(0, 0.05, (64, 2))
    hits["module_id"] = (8 * ((hits.x + 24) // 6) + (hits.y + 24) // 6).astype(int).clip(0, 63)
    own = hits.z == 80
    hits.loc[own, ["x", "y"]] -= shifts[hits.module_id[own]]
    calibration = tf.calibrate(hits, STACK, fixed=[0, 5])
    modules = calibration.modules.query("sigma_shift_x < 0.003")
    assert set(calibration.modules.layer) == {2}
    assert len(modules) >= 16
    layer = calibration.layers.loc[2]
    found = np.c_[modules.shift_x + layer.shift_x, modules.shift_y + layer.shift_y]
    found += layer.turn_z * np.c_[-modules.y, modules.x]
    assert np.std(found - shifts[modules.module_id]) < 0.003
    assert calibration.layers.resolution_u.to_numpy() == pytest.approx(0.01, rel=0.07)
    tracks = tf.reconstruct(hits, calibration.detector, vertices=False).tracks
    assert ak.sum(tracks.chi2) / ak.sum(tracks.ndf) == pytest.approx(1.0, abs=0.1)


def test_curved_tracks_align_a_barrel_and_find_its_beam():
    nominal = tf.load_detector("barrel")
    real = nominal.changed(beam={"center": [0.4, -0.3, 5], "sigma": [0.1, 0.1, 25]}).misaligned(
        0.5, 0.003, fixed=[0, 7]
    )
    truth = tf.simulate(real, 150, seed=1, gun=PIONS)
    calibration = tf.calibrate(truth.hits, nominal, fixed=[0, 7])
    assert calibration.detector.beam.center[:2] == pytest.approx((0.4, -0.3), abs=0.03)
    assert calibration.detector.beam.sigma == pytest.approx((0.1, 0.1, 25), rel=0.2)
    assert calibration.layers.radiation_lengths[[0, 7]].to_numpy() == pytest.approx([0.5 / 93.7, 1 / 93.7], rel=0.15)
    assert tf.evaluate(tf.reconstruct(truth.hits, calibration.detector, vertices=False), truth).efficiency > 0.995


def test_a_right_description_is_left_alone():
    truth = tf.simulate("barrel", 100, seed=2, gun=PIONS)
    calibration = tf.calibrate(truth.hits, "barrel")
    assert calibration.layers[["shift_x", "shift_y"]].abs().to_numpy().max() < 0.005
    assert calibration.detector.beam.center == pytest.approx((0, 0, 0), abs=0.01)


def test_a_calibrated_file_can_be_calibrated_again():
    hits = straight_hits(400, random_moves(4))
    first = tf.calibrate(hits, STACK, fixed=[0, 5])
    second = tf.calibrate(hits, first.detector, fixed=[0, 5])
    assert second.layers.shift_x.to_numpy() == pytest.approx(first.layers.shift_x.to_numpy(), abs=5e-4)


def test_tubes_get_their_drift_speed_time_offset_and_shift():
    rng, n = np.random.default_rng(0), 1200
    z, stagger = np.array([0.0, 13, 26, 39, 400, 413, 426, 439]), np.tile([0.0, 21], 4)
    slope, shifts = rng.normal(0, 0.2, (n, 1)), np.where(z == 26, 0.3, 0.0)
    x = rng.uniform(-100, 100, (n, 1)) + slope * z - shifts
    wires = np.round((x - stagger) / 42) * 42 + stagger
    times = 12.0 + (np.abs(x - wires) / np.hypot(1, slope) + rng.normal(0, 0.2, x.shape)) / 0.052
    columns = {"event": np.arange(n).repeat(8), "x": wires.ravel(), "y": 0.0, "z": np.tile(z, n)}
    hits = pd.DataFrame(columns | {"drift_time": times.ravel()})
    tubes = {"position": z.tolist(), "half_size": 500, "resolution": 0.4, "wires": {"pitch": 42, "drift_speed": 0.05}}
    found = tf.calibrate(hits, STACK | {"planes": [tubes]}, fixed=[0, 7]).detector
    assert (found.planes[3].wires.drift_speed, found.planes[3].wires.time_offset) == pytest.approx(
        (0.052, 12), rel=0.03
    )
    assert found.planes[3].resolution[0] == pytest.approx(0.2, rel=0.08)
    assert found.alignment[1].shift[0] == pytest.approx(0.3, abs=0.03)


def test_wires_keep_the_scattering_of_their_whole_gas():
    truth = tf.simulate("chamber", 10, seed=1)
    layers = tf.calibrate(truth.hits, "chamber", fixed=["material"]).detector.geometry.layers
    assert layers.radiation_lengths == pytest.approx(truth.detector.geometry.layers.radiation_lengths, rel=0.005)
    assert layers.thickness == pytest.approx(truth.detector.geometry.layers.thickness, rel=1e-6)


def test_air_is_not_taken_for_the_layers():
    beam = {"particle": "pi+", "momentum": 0.5, "direction": [0, 0, 1], "divergence": 0.01, "spread": [3, 3, 0]}
    keys = {"medium": "air", "particles": {"typical_momentum": 0.5}, "planes[0].position": (10 * PLANES).tolist()}
    detector = tf.load_detector(STACK).changed(keys | {"planes[0].half_size": 200})
    hits = tf.simulate(detector, 1500, gun=beam | {"position": [0, 0, -10]}).hits
    assert tf.calibrate(hits, detector).layers.radiation_lengths[2] == pytest.approx(0.1 / 93.7, rel=0.15)


def test_noise_is_refused():
    noise = straight_hits(5).assign(x=np.random.default_rng(0).uniform(-20, 20, 30))
    with pytest.raises(tf.TrackfitError, match="Fewer than 8 tracks"):
        tf.calibrate(noise, STACK)


def test_the_commands(tmp_path, capsys):
    hits, nominal, out = tmp_path / "hits.csv", tmp_path / "nominal.toml", tmp_path / "calibrated.toml"
    straight_hits(300, random_moves(5)).to_csv(hits, index=False)
    nominal.write_text(tf.load_detector(STACK).to_toml())
    common = [str(hits), "--detector", str(nominal)]
    assert main(["calibrate", *common, "--fixed", "0,5", "-o", str(out), "--plot", str(tmp_path / "r.png")]) == 0
    assert "from 300 tracks" in capsys.readouterr().out
    assert (tmp_path / "r.png").stat().st_size > 1000
    assert ak.mean(tf.reconstruct(hits, out, vertices=False).tracks.n_hits) > 5.98
    assert main(["reconstruct", *common, "--calibrate", "--no-vertices", "-o", str(tmp_path / "reco")]) == 0
    assert ak.mean(tf.read_result(tmp_path / "reco").tracks.n_hits) > 5.98


def test_errors_of_times_are_not_errors_of_positions():
    real = tf.load_detector("telescope").changed({"planes[0].resolution": 0.1, "planes[0].time_resolution": 0.05})
    hits = tf.simulate(real, events=40, seed=2).hits
    hits["sigma_t"] = 0.05
    for detector in tf.calibrate(hits, "telescope").detector, tf.describe(hits, field=0):
        assert detector.planes[2].resolution == pytest.approx([0.1, 0.1], rel=0.15)
