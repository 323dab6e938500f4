"""The [gas] section, stopping powers, and inference of a gas from hits."""

import numpy as np
import pytest

import trackfit as tf
from trackfit.calibration.inference.gas_inference import infer_gas
from trackfit.detector import stopping
from trackfit.detector.gas import FIRST_LISTED
from trackfit.detector.materials import MATERIALS
from trackfit.io.events.memory import as_hit_table

PLAIN = {"resolution": 1.0, "spacing": 5.0}


def power(losses, material, mass, charge, energy):
    """In MeV cm²/g, at a kinetic energy in MeV."""
    energies = 1e3 * stopping.kinetic_energy(charge * stopping.RIGIDITIES, mass)
    return np.exp(np.interp(np.log(energy), np.log(energies), np.log(losses))) / (material.density * 1e-4)


def test_the_formula_gives_the_published_minimum_in_argon():
    argon = MATERIALS["argon"]  # the Particle Data Group gives 1.519 MeV cm²/g
    assert stopping.formula_losses(argon, 0.10566, 1).min() / (argon.density * 1e-4) == pytest.approx(1.519, rel=0.01)


@pytest.mark.parametrize(("place", "energy"), [(0, 10.0), (1, 40.0), (2, 5.0), (3, 200.0)])
def test_the_formula_agrees_with_the_table_for_fast_ions(place, energy):
    detector = tf.load_detector("attpc")
    species, material, table = detector.gas.species[place], detector.materials["deuterium"], detector.gas.stopping_power
    losses = stopping.formula_losses(material, species.mass, species.charge)
    expected = np.interp(energy, table["kinetic_energy_mev"], table[species.name])
    assert power(losses, material, species.mass, species.charge, energy) == pytest.approx(expected, rel=0.04)


def test_a_constant_loss_gives_a_range_proportional_to_the_energy(tmp_path):
    (tmp_path / "own.csv").write_text("kinetic_energy_MeV,Proton\n100,200\n1e-5,200\n")
    (tmp_path / "own.toml").write_text(
        'field.uniform = 1\n[gas]\nresolution = 1\nspacing = 5\nspecies = "proton"\nstopping_power = "own.csv"\n'
    )
    ranges = stopping.ranges(tf.load_detector(tmp_path / "own.toml").volume.log_rates[FIRST_LISTED])
    at_2_mev = np.interp(2e-3, stopping.kinetic_energy(stopping.RIGIDITIES, 0.938272), ranges)
    assert at_2_mev == pytest.approx(10 * 2.0 / (200 * MATERIALS["argon"].density), rel=1e-3)


def test_catima_reproduces_the_bundled_table():
    pytest.importorskip("pycatima")
    bundled = tf.load_detector("attpc")
    computed = bundled.changed({"gas.stopping_power": "catima", "gas.atoms": [[2.014, 1, 2]]})
    slow = (stopping.RIGIDITIES > 0.03) & (stopping.RIGIDITIES < 0.3)
    assert np.abs(computed.volume.log_rates - bundled.volume.log_rates)[FIRST_LISTED:, slow].max() < 0.03


@pytest.mark.parametrize("counts", [(9, 1, 4), (0.9, 0.1, 0.4), (1.8, 0.2, 0.8), (90, 10, 40)])
def test_only_the_ratios_of_atoms_count(counts):
    """P10 must stop an ion as its elements do, each by its share of the mass (Bragg's rule)."""
    pytest.importorskip("pycatima")
    elements, masses = [(40, 18), (12, 6), (1, 1)], np.array([9 * 40, 12, 4])

    def rates(atoms):
        gas = PLAIN | {"species": "alpha", "stopping_power": "catima", "atoms": atoms}
        return np.exp(tf.load_detector({"field": {"uniform": 1}, "gas": gas}).volume.log_rates[FIRST_LISTED])

    mixed = rates([(*element, count) for element, count in zip(elements, counts, strict=True)])
    by_mass = masses / masses.sum() @ [rates([(*element, 1)]) for element in elements]
    slow = stopping.RIGIDITIES < 0.3
    assert mixed[slow] == pytest.approx(by_mass[slow], rel=1e-3)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"species": ["deutron"]}, 'Did you mean "deuteron"'),
        ({"species": [{"name": "n", "mass": 0.94, "charge": 0}]}, "neutral"),
        ({"material": "argn"}, 'gas.material.*"argon"'),
        ({"diffusion": [0.1, 0.1]}, "diffusion needs z and readout"),
        ({"target": True}, "needs a beam"),
        ({"spaceing": 2}, 'gas.spaceing: unknown key. Did you mean "spacing"'),
        ({"stopping_power": "catima", "species": "alpha"}, "atoms"),
        ({"stopping_power": {"kinetic_energy_mev": [1], "proton": [1]}, "species": "alpha"}, 'no column "alpha"'),
    ],
)
def test_mistakes_are_named(keys, message):
    with pytest.raises(tf.TrackfitError, match=message):
        tf.load_detector({"field": {"uniform": 1}, "gas": PLAIN | keys})


def test_an_electric_field_needs_gas():
    with pytest.raises(tf.TrackfitError, match="only in gas"):
        tf.load_detector({"field": {"uniform": 1, "electric": 1e4}})


@pytest.mark.parametrize(("resolution", "spacing"), [((0.2, 0.6), 8.0), ((3.0, 1.5), 1.0)])
def test_inference_finds_the_width_and_the_spacing(resolution, spacing):
    changes = {"gas.resolution": resolution, "gas.spacing": spacing, "gas.diffusion": (0, 0)}
    hits = as_hit_table(tf.simulate(tf.load_detector("tpc").changed(changes), 3, seed=1).hits)
    keys = infer_gas(hits, None)
    assert keys["resolution"] == pytest.approx(resolution, rel=0.25) and keys["spacing"] == pytest.approx(
        spacing, rel=0.25
    )
    assert infer_gas(hits, 0.5)["resolution"] == [0.5, 0.5]


def test_inference_needs_hits():
    with pytest.raises(tf.TrackfitError, match="Give one, or use fit_tracks"):
        infer_gas(as_hit_table(np.eye(3)), None)


def test_the_name_of_the_gas_may_have_capitals():
    tpc = tf.load_detector("tpc")
    assert tpc.changed({"gas.material": tpc.gas.material.upper()}).gas.material == tpc.gas.material
