import numpy as np
import pytest
from scipy.interpolate import RegularGridInterpolator

import trackfit as tf
from trackfit.core.maths.vectors import Vec
from trackfit.detector.field import field_at
from trackfit.detector.materials import MATERIALS, scattering_variance, stopping_power
from trackfit.io.detector_input import bundled_names

GOOD = "field.uniform = 2\n[[cylinders]]\nradius = [30, 60]\nhalf_length = 100\nresolution = 0.1\n"


@pytest.mark.parametrize("name", bundled_names())
def test_bundled_detectors_survive_their_own_text(name, tmp_path):
    detector = tf.load_detector(name)
    (tmp_path / "copy.toml").write_text(detector.to_toml(), encoding="utf-8")
    assert tf.load_detector(tmp_path / "copy.toml") == detector == tf.load_detector(detector.as_dict)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("radius", "raduis", r'cylinders\[0\].raduis: unknown key. Did you mean "radius"'),
        ("60", "-60", r"cylinders\[0\].radius\[1\]: Input should be greater than 0"),
        ("field.uniform = 2", "", "field: missing"),
        ("= 2", "= nan", "field.uniform"),
        ("= 100", "= 100\nmaterial = 'silcon'", r'cylinders\[0\].material: .*Did you mean "silicon"'),
        ("= 100", "= 100\nlayer_ids = [1]", "layer_ids has 1 entries for 2 layers"),
        ("= 100", "= 100 mm", "line 4"),
        ("uniform = 2", "map = 'absent.csv'", "field.map: .*absent.csv"),
        ("uniform = 2", "map = { z = [0, 1, 5], bz = [1, 1, 1] }", "evenly spaced"),
        ("field", "format = 2\nfield", "upgrade trackfit"),
    ],
)
def test_mistakes_name_the_file_and_the_key(old, new, message, tmp_path):
    (tmp_path / "mine.toml").write_text(GOOD.replace(old, new))
    with pytest.raises(tf.TrackfitError, match=f"mine.toml: .*{message}"):
        tf.load_detector(tmp_path / "mine.toml")


def test_a_detector_with_nothing_to_measure_is_refused():
    with pytest.raises(tf.TrackfitError, match="no sensitive"):
        tf.reconstruct(np.ones((5, 3)), {"field": {"uniform": 2}})


def test_a_map_from_a_file_interpolates_like_scipy(tmp_path):
    rng = np.random.default_rng(0)
    ticks = [np.linspace(-100, 100, 3), np.linspace(0, 90, 4), np.linspace(-50, 350, 5)]
    values = rng.normal(size=(3, 4, 5, 3))
    rows = np.column_stack([*(axis.ravel() for axis in np.meshgrid(*ticks, indexing="ij")), values.reshape(-1, 3)])
    np.savetxt(tmp_path / "map.csv", rng.permutation(rows), delimiter=",", header="X,Y,Z,Bx,By,Bz", comments="")
    (tmp_path / "mine.toml").write_text(GOOD.replace("uniform = 2", "map = 'map.csv'"))
    field = tf.load_detector(tmp_path / "mine.toml").geometry.field
    for point in rng.uniform([-100, 0, -50], [100, 90, 350], (20, 3)):
        assert field_at(field, Vec(*point)) == pytest.approx(RegularGridInterpolator(ticks, values)(point)[0])
    assert field_at(field, Vec(0.0, 0.0, 400.0)) == (0, 0, 0)


def test_a_map_in_r_and_z():
    columns = {"r": [0, 100, 0, 100], "z": [0, 0, 200, 200], "br": [0, 1, 0, 1], "bz": [2, 2, 1, 1]}
    field = tf.load_detector({"field": {"map": columns}}).geometry.field
    assert field_at(field, Vec(30.0, -40.0, 50.0)) == pytest.approx([0.3, -0.4, 1.75])


def test_published_scattering():
    assert scattering_variance(1.0, 0.0, 1.0) == pytest.approx(0.0136**2)


# A muon's least loss in MeV cm²/g, from the Particle Data Group.
@pytest.mark.parametrize(
    ("name", "published"),
    {
        "silicon": 1.664,
        "iron": 1.451,
        "lead": 1.122,
        "tungsten": 1.145,
        "water": 1.981,
        "air": 1.815,
        "helium": 1.937,
        "kapton": 1.820,
        "mylar": 1.848,
    }.items(),
)
def test_published_energy_loss(name, published):
    least = min(stopping_power(p, 0.10566, MATERIALS[name]) for p in np.arange(0.2, 0.6, 0.02))
    assert least * 1e4 / MATERIALS[name].density == pytest.approx(published, rel=0.02)
