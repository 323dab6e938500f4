"""A gun and a gas know the same particles."""

import awkward as ak
import numpy as np
import pytest

import trackfit as tf
from trackfit.detector.gas import FIRST_LISTED


def gas_of(species, **keys):
    return tf.load_detector(
        {"field": {"uniform": 1}, "gas": {"resolution": 1, "spacing": 5, "species": species} | keys}
    )


@pytest.mark.parametrize(
    ("name", "mass", "charges"),
    [
        ("helium3", 2.808392, {2}),
        ("helion", 2.808392, {2}),
        ("antiproton", 0.938272, {-1}),
        ("pi-", 0.139570, {-1}),
        ("muon", 0.105658, {-1, 1}),
    ],
)
def test_a_name_means_the_same_in_both(name, mass, charges):
    (species,) = gas_of(name).gas.species
    shots = tf.simulate("barrel", 1, gun={"particle": name, "count": 40}).particles[0]
    assert species.mass == pytest.approx(mass, abs=1e-6)
    assert set(shots.m.tolist()) == {species.mass}
    assert (
        set(shots.q.tolist()) == {species.charge, -species.charge if species.either_sign else species.charge} == charges
    )


def test_each_name_of_a_gun_has_an_equal_share():
    pdg = tf.simulate("barrel", 1, gun={"particle": ["pion", "proton"], "count": 2000}).particles.pdg
    assert [ak.mean(pdg == code) for code in (211, -211, 2212)] == pytest.approx([0.25, 0.25, 0.5], abs=0.04)


@pytest.mark.parametrize(("name", "column"), [("helion", "helium3"), ("helium3", "helion"), ("pi+", "pion")])
def test_stopping_powers_are_found_under_another_name(name, column):
    def rates(heading):
        table = {"kinetic_energy_mev": [0.1, 10], heading: [900, 300]}
        return gas_of(name, stopping_power=table).volume.log_rates[FIRST_LISTED]

    assert np.array_equal(rates(column), rates(name))


def test_a_neutral_particle_is_no_species():
    with pytest.raises(tf.TrackfitError, match="neutral"):
        gas_of("K0S")
