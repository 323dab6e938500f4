import tomllib

import awkward as ak
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import trackfit as tf
from trackfit.io.events.memory import as_hit_table
from trackfit.tracking.aligning import align
from trackfit.tracking.measurements import locate

MODULE = [7, 60.0, 10.0, 0.0, 0.01, 0.02, 0.03, 0.02, 0.0, -0.01]
ALIGNMENT = {"layer": 1, "shift": [0.5, -1.0, 2.0], "turn": [0.3, 0.02, -0.01], "modules": [MODULE]}


def test_a_module_moves_within_its_layer_and_takes_its_errors_along():
    detector = tf.load_detector("telescope").changed({"planes[0].resolution": [0.01, 2.0]}, alignment=[ALIGNMENT])
    points = np.array([[30.0, 3, 4], [60, 3, 4], [60, 12, 1], [500, 0, 0]])
    table = as_hit_table(dict(zip("xyz", points.T, strict=True)) | {"module_id": [7, 8, 7, 7]})
    hits = locate(table, detector.geometry)
    align(hits, None, detector.geometry.layers, detector.motions)

    layer, module = Rotation.from_rotvec(ALIGNMENT["turn"]), Rotation.from_rotvec(MODULE[7:])
    points[2] = module.apply(points[2] - MODULE[1:4]) + MODULE[1:4] + MODULE[4:7]
    points[1:3] = layer.apply(points[1:3] - [60, 0, 0]) + [60, 0, 0] + ALIGNMENT["shift"]
    assert hits["position"] == pytest.approx(points)
    assert hits["height"][1] == pytest.approx(points[1, 0] - 60)
    errors = layer.as_matrix() @ np.diag([0, 1e-4, 4]) @ layer.as_matrix().T
    assert hits["errors"][1] == pytest.approx(errors[[0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]])


@pytest.mark.parametrize(("name", "turn"), [("telescope", 0.02), ("barrel", 0.002)])
def test_a_misaligned_simulation_is_right_with_its_alignment_alone(name, turn):
    nominal = tf.load_detector(name)
    real = nominal.misaligned(0.5, turn, seed=1)
    truth = tf.simulate(real, 30, seed=1)
    assert np.abs(locate(as_hit_table(truth.hits), nominal.geometry)["height"]).max() < 0.01
    assert tf.evaluate(tf.reconstruct(truth.hits, real), truth).efficiency > 0.98
    right, wrong = (tf.fit_tracks(truth.hits, truth.labels, detector) for detector in (real, nominal))
    right, wrong = right[right.ndf > 0], wrong[wrong.ndf > 0]
    assert np.median(ak.flatten(right.chi2 / right.ndf)) == pytest.approx(0.92, abs=0.12)
    assert np.median(ak.flatten(wrong.chi2 / wrong.ndf)) > 3


def test_an_alignment_survives_its_file():
    modules = [[number, *MODULE[1:]] for number in (2**62 + 1, 3, 5)]
    detector = tf.load_detector("telescope").changed(alignment=[ALIGNMENT | {"modules": modules}])
    assert tf.load_detector(tomllib.loads(detector.to_toml())) == detector


def test_layers_are_numbered_by_their_ids_or_through_the_file():
    planes = [{"position": [20, 10], "resolution": 0.1}, {"position": 15}, {"position": 0, "resolution": 0.1}]
    detector = tf.load_detector({"field": {"uniform": 0}, "planes": [plane | {"half_size": 5} for plane in planes]})
    assert detector.numbered_layers == {0: 3, 1: 1, 2: 0}
    named = detector.changed({"planes[0].layer_ids": [12, 11], "planes[2].layer_ids": 10})
    assert named.numbered_layers == {12: 3, 11: 1, 10: 0}
    with pytest.raises(tf.TrackfitError, match=r"alignment\[0\].layer is 1.*12, 11, 10"):
        named.changed(alignment=[ALIGNMENT])
    with pytest.raises(tf.TrackfitError, match="no layer 3"):
        detector.misaligned(0.1, fixed=[3])
