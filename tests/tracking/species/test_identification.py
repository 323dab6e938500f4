"""Simulated particles of known species come out with their names, their momenta and errors that cover them."""

from functools import cache

import awkward as ak
import numpy as np
import pytest

import trackfit as tf

MASSES = {"pion": 0.13957, "kaon": 0.49368, "proton": 0.93827}
BARREL = tf.load_detector("barrel")


def width(values):
    return np.diff(np.percentile(values, [15.865, 84.135]))[0] / 2


@cache
def simulated(particles, low, high, count=1, events=400):
    """The hits, their labels, and each labelled particle's true q/p and mass."""
    gun = {"particle": particles, "pt": [low, high], "count": count, "eta": [-1, 1]}
    sim = tf.simulate(BARREL.changed({"source": {"gun": gun, "max_turns": 0.4}}), events=events, seed=1)
    seen = sim.particles[sim.particles.nhits > 0]
    return sim.hits, sim.labels, ak.flatten(seen.true_qop).to_numpy(), ak.flatten(seen.m).to_numpy()


def fitted(hits, labels, detector=BARREL, **options):
    return ak.flatten(tf.fit_tracks(hits, labels, detector, **options))


def pulls(tracks, qop):
    return ((tracks.qop - qop) / tracks.sigma_qop).to_numpy()[tracks.is_valid]


@pytest.mark.parametrize("membership", ["hard", "fuzzy"])
@pytest.mark.parametrize(("name", "low", "high"), [("proton", 0.15, 0.3), ("proton", 0.3, 0.6), ("kaon", 0.15, 0.3)])
def test_slow_hadrons_are_told_by_scattering_and_energy_loss(name, low, high, membership):
    hits, labels, qop, _ = simulated(name, low, high)
    tracks = fitted(hits, labels, membership=membership)
    assert 0.7 < width(pulls(tracks, qop)) < 1.55
    assert ak.mean(tracks.species != "pion") > 0.5
    assert width(pulls(fitted(hits, labels, species="pion"), qop)) > 2.2


def test_the_true_species_has_unit_pulls_and_no_bias():
    hits, labels, qop, _ = simulated("proton", 0.15, 0.3)
    tracks = fitted(hits, labels, species="proton")
    assert width(pulls(tracks, qop)) == pytest.approx(1, abs=0.15)
    assert abs(np.median(qop / tracks.qop) - 1) < 0.007
    assert ak.all(tracks.species_probability == 1)


def test_pions_stay_pions():
    hits, labels, qop, _ = simulated("pion", 0.2, 2.0, count=4)
    tracks, plain = fitted(hits, labels), fitted(hits, labels, species="pion")
    assert ak.mean(tracks.species == "pion") > 0.99
    assert ak.all((tracks.qop == plain.qop)[tracks.species == "pion"])
    assert width(pulls(tracks, qop)) == pytest.approx(1, abs=0.08)


def test_a_mass_is_the_only_species():
    hits, labels, *_ = simulated("proton", 0.15, 0.3)
    tracks = fitted(hits, labels, BARREL.changed({"particles.mass": 0.1057}).changed(name="copy"))
    assert set(tracks.species) == {"muon"}
    assert set(tracks.mass) == {0.1057}


def test_electrons_recover_what_they_radiated():
    hits, labels, qop, _ = simulated("electron", 1.0, 5.0)
    as_pions, as_electrons = fitted(hits, labels, species="pion"), fitted(hits, labels, species="electron")
    assert ak.mean(qop / as_electrons.qop < 0.9) < 0.75 * ak.mean(qop / as_pions.qop < 0.9)
    assert width(pulls(as_electrons, qop)) < 1.15 < 1.4 < width(pulls(as_pions, qop))
    assert ak.sum(fitted(hits, labels).species == "electron") > 10


def test_the_beam_shows_early_photons_but_does_not_attract_displaced_electrons():
    hits, labels, qop, _ = simulated("electron", 1.0, 5.0, events=1500)
    wide, apart = BARREL.changed({"beam.sigma": [5, 5, 50]}), BARREL.changed({"beam.center": [3, 0, 0]})
    with_beam, without, displaced = (fitted(hits, labels, own, species="electron") for own in (BARREL, wide, apart))
    assert ak.mean(abs(qop / with_beam.qop - 1) > 0.1) < 0.93 * ak.mean(abs(qop / without.qop - 1) > 0.1)
    assert width((displaced.d0 - with_beam.d0).to_numpy()) < 0.02
    assert ak.mean(qop / displaced.qop > 1.1) < 0.04


def mixture():
    hits, labels, qop, masses = simulated(("pion", "pion", "pion", "kaon", "proton"), 0.25, 0.45, count=12, events=40)
    table = {name: ak.flatten(hits[name]).to_numpy() for name in "xyz"}
    table["event"] = np.repeat(np.arange(len(hits)), ak.num(labels))
    owners = np.unique(table["event"] * 1000 + ak.flatten(labels).to_numpy(), return_inverse=True)[1]
    return table, ak.flatten(labels), owners, masses[owners] * abs(qop[owners]), masses


def share_named_rightly(tracks, masses):
    return np.mean(np.isclose(tracks.mass, masses, rtol=0.01)[masses > 0.2])


@pytest.mark.parametrize("is_given", [False, True])
def test_deposits_name_slow_hadrons_whatever_their_scale(is_given):
    table, labels, owners, slowness, masses = mixture()
    bare = fitted(table, labels)
    radius, rng = np.hypot(table["x"], table["y"]), np.random.default_rng(0)
    sine = np.clip(radius * 0.3e-3 / bare.pt.to_numpy()[owners], 0, 0.99)  # of the angle to the normal, in 2 T
    slant = 1 / np.sqrt(1 - sine**2) / np.sin(bare.theta.to_numpy()[owners])
    charge = (
        np.where(radius < 200, 40, 900) * slant * (1 + slowness**2) ** 0.85 * np.exp(rng.gumbel(0, 0.13, len(slant)))
    )
    detector = BARREL.changed({"cylinders[1].mip_charge": 42, "cylinders[2].mip_charge": 950} if is_given else {})
    tracks = fitted(table | {"charge": charge}, labels, detector)
    assert share_named_rightly(tracks, masses) > 0.9 > 0.7 > share_named_rightly(bare, masses)
    assert ak.mean(tracks.species[masses < 0.2] == "pion") > 0.96
    assert np.median(tracks.dedx[masses < 0.2]) == pytest.approx(1.664e-4 * 2.329 * 1.1, rel=0.15)

    alone = fitted(
        {name: column[table["event"] == 3] for name, column in (table | {"charge": charge}).items()},
        labels[table["event"] == 3],
        detector,
    )
    first = owners[table["event"] == 3].min()
    assert alone.species_probability.tolist() == tracks.species_probability[first : first + len(alone)].tolist()


def test_charges_that_are_all_alike_say_nothing():
    table, labels, *_ = mixture()
    binary = fitted(table | {"charge": np.ones(len(labels))}, labels)
    assert binary.species_probability.tolist() == fitted(table, labels).species_probability.tolist()


@pytest.mark.parametrize("timed", ["all layers", "one layer"])
def test_times_name_slow_hadrons(timed):
    wall = {"radius": 520, "half_length": 1100, "resolution": 0.1, "time_resolution": 0.03}
    groups = [
        group | ({"time_resolution": 0.03} if timed == "all layers" and "resolution" in group else {})
        for group in BARREL.as_dict["cylinders"]
    ]
    gun = {"particle": ["pion", "pion", "pion", "kaon", "proton"], "pt": [0.4, 0.7], "count": 12, "eta": [-0.7, 0.7]}
    detector = BARREL.changed(cylinders=[*groups, wall], source={"gun": gun, "max_turns": 0.4})
    sim = tf.simulate(detector, events=30, seed=1)
    tracks, masses = fitted(sim.hits, sim.labels, detector), ak.flatten(sim.particles.m).to_numpy()
    assert share_named_rightly(tracks, masses) > 0.85
    assert ak.mean(tracks.species[masses < 0.2] == "pion") > 0.97


@pytest.mark.parametrize(
    ("particles", "message"),
    [
        ({"species": "poin"}, 'not a known species.*"?pion'),
        ({"species": "pion", "mass": 0.1}, "either species or mass"),
        ({"species": {"pion": 0}}, "species"),
    ],
)
def test_wrong_species_are_refused(particles, message):
    with pytest.raises(tf.TrackfitError, match=message):
        BARREL.changed(particles=particles)


def test_a_list_of_species_survives_the_detector_file(tmp_path):
    detector = BARREL.changed({"particles.species": ["muon", "electron"]})
    (tmp_path / "barrel.toml").write_text(detector.to_toml())
    assert tf.load_detector(tmp_path / "barrel.toml").particles.hypotheses.names.tolist() == ["muon", "electron"]


def test_errors_allow_for_the_delta_ray_that_a_large_deposit_shows():
    """One hit of each track has four times the charge, and lies 0.1 mm off. Its pull must not reach the track."""
    rng, count, z = np.random.default_rng(0), 1000, np.arange(6) * 20.0
    planes = {"position": z.tolist(), "half_size": 50, "resolution": 0.02, "thickness": 0.3}
    detector = {"field": {"uniform": 0}, "particles": {"typical_momentum": 100}, "planes": [planes]}
    has_ray = np.tile(z == 0, count)
    x, y = rng.normal(0, np.hypot(0.02, 0.1 * has_ray), (2, len(has_ray)))
    table = {"event": np.arange(count).repeat(len(z)), "x": x, "y": y, "z": np.tile(z, count)}
    charges = {"charge": np.where(has_ray, 4.0, 1.0) * rng.normal(80, 8, len(x))}
    bare, weighed = (fitted(hits, np.zeros(len(x), int), detector) for hits in (table, table | charges))
    assert width(weighed.position[:, 0]) < 0.5 * width(bare.position[:, 0])
    assert ak.mean(weighed.chi2 / weighed.ndf) == pytest.approx(1, abs=0.07)

    reco = tf.reconstruct(table | charges, detector)
    apart = ak.flatten((tf.extrapolate(reco, z=0.0).x - reco.tracks.position[..., 0])[reco.tracks.n_hits == len(z)])
    assert len(apart) > 0.7 * count
    assert ak.max(abs(apart)) < 1e-5
