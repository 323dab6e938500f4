"""Scattering, energy loss and sensors, read back from the hits alone and compared with published figures."""

import numpy as np
import pytest

import trackfit as tf

KAPPA = 0.299792458e-3
IDEAL = {"resolution": 1e-9, "efficiency": 1, "half_size": 5000}
MASSES = {"mu-": 0.1056584, "proton": 0.9382721, "alpha": 3.7273794}


def behind_a_slab(slab, field=0.0, count=4000, **gun):
    """Particles x three planes x coordinates, for those that get through a slab at z = 0."""
    detector = {
        "field": {"uniform": [0, field, 0]},
        "planes": [{"position": 0, "half_size": 5000} | slab, {"position": [100, 200, 300]} | IDEAL],
    }
    sim = tf.simulate(detector, gun={"direction": (0, 0, 1), "position": (0, 0, -1e-3), "count": count} | gun, events=1)
    hits, owners = sim.tables["hits"], sim.tables["truth"]["particle_id"]
    order = np.lexsort([hits["z"], owners])
    order = order[sim.tables["particles"]["nhits"][owners[order]] == 3]
    return np.column_stack([hits[name][order] for name in "xyz"]).reshape(-1, 3, 3)


@pytest.mark.parametrize(("particle", "charge", "momentum"), [("mu-", 1, 4.0), ("proton", 1, 0.5), ("alpha", 2, 6.0)])
def test_highland_width(particle, charge, momentum):
    hits = behind_a_slab({"thickness": 1.0}, count=20_000, particle=particle, momentum=momentum)
    beta, thickness = momentum / np.hypot(momentum, MASSES[particle]), 1.0 / 93.70
    width = (
        0.0136 / (beta * momentum) * charge * np.sqrt(thickness) * (1 + 0.038 * np.log(thickness * charge**2 / beta**2))
    )
    slopes = (hits[:, 2, :2] - hits[:, 0, :2]) / 200
    assert slopes.std(axis=0) == pytest.approx([width, width], rel=0.02)
    assert abs(np.corrcoef(slopes.T)[0, 1]) < 0.03


# In MeV cm²/g: muons at minimum ionisation from the Particle Data Group, and protons from NIST's PSTAR.
# The density effect is only approximate near the minimum, hence the wider margin for muons.
@pytest.mark.parametrize(
    ("material", "density", "particle", "kinetic", "published"),
    [
        ("silicon", 2.329, "mu-", 0.273, 1.664),
        ("iron", 7.874, "mu-", 0.274, 1.451),
        ("aluminium", 2.699, "proton", 0.1, 5.678),
        ("copper", 8.960, "proton", 0.1, 4.852),
    ],
)
def test_published_stopping_power(material, density, particle, kinetic, published):
    hits = behind_a_slab({"thickness": 0.2, "material": material}, field=0.5, particle=particle, kinetic_energy=kinetic)
    first, second, whole = (hits[:, end] - hits[:, start] for start, end in ((0, 1), (1, 2), (0, 2)))
    sides = [np.hypot(step[:, 0], step[:, 2]) for step in (first, second, whole)]
    radius = np.prod(sides, axis=0) / (2 * np.abs(np.cross(first, second)[:, 1]))
    arc = 2 * radius * np.arcsin(sides[2] / (2 * radius))
    momentum = KAPPA * 0.5 * radius * np.hypot(1, whole[:, 1] / arc)
    loss = kinetic + MASSES[particle] - np.hypot(momentum, MASSES[particle])
    assert 1e3 * loss.mean() / (0.02 * density) == pytest.approx(published, rel=0.05 if particle == "mu-" else 0.02)
    assert loss.std() / loss.mean() == pytest.approx(0.2, rel=0.05)


def test_protons_stop_at_their_published_range():
    """PSTAR gives 10.01 g/cm², or 37.1 mm, for 100 MeV in aluminium. Only the loss is wanted, so nothing scatters."""
    detector = {
        "field": {"uniform": 0},
        "materials": {
            "aluminium": {"radiation_length": 1e12, "density": 2.699, "z_over_a": 0.48181, "excitation": 166}
        },
        "planes": [{"position": list(range(1, 61)), "thickness": 1, "material": "aluminium"} | IDEAL],
    }
    gun = {"particle": "proton", "kinetic_energy": 0.1, "direction": (0, 0, 1), "position": (0, 0, 0), "count": 300}
    entered = tf.simulate(detector, 1, gun=gun).tables["particles"]["nhits"]
    assert entered.mean() - 0.5 == pytest.approx(37.1, rel=0.025)


def test_gluckstern_momentum_resolution():
    """Twelve evenly spaced layers with no material, and a parabola through their hits."""
    layers, sigma, pt, field = np.linspace(100, 1200, 12), 0.1, 30.0, 2.0
    detector = {
        "field": {"uniform": field},
        "cylinders": [{"radius": list(layers), "half_length": 100, "resolution": sigma, "efficiency": 1}],
    }
    sim = tf.simulate(detector, 4000, gun={"particle": "mu+", "pt": pt, "eta": 0, "phi": 0, "count": 1})
    x, y = (sim.tables["hits"][name].reshape(-1, 12) for name in "xy")
    y = np.take_along_axis(y, np.argsort(x), axis=1)
    curvature = 2 * np.polyfit(layers, y.T, 2)[0]
    n = len(layers)
    expected = sigma / np.ptp(layers) ** 2 * np.sqrt(720 * (n - 1) ** 3 / ((n - 2) * n * (n + 1) * (n + 2)))
    assert curvature.mean() == pytest.approx(-KAPPA * field / pt, rel=0.002)  # a positive charge turns clockwise
    assert curvature.std() == pytest.approx(expected, rel=0.04)


def test_resolution_efficiency_depth_and_overlap():
    plane = {
        "position": 100,
        "half_size": 50,
        "resolution": [0.02, 0.3],
        "efficiency": 0.9,
        "depth": 2,
        "overlap": 0.25,
    }
    gun = {"direction": (0, 0, 1), "position": (0, 0, 0), "count": 20_000}
    sim = tf.simulate({"field": {"uniform": 0}, "planes": [plane]}, 1, gun=gun)
    hits = sim.tables["hits"]
    assert [hits["x"].std(), hits["y"].std()] == pytest.approx([0.02, 0.3], rel=0.02)
    assert [hits["z"].min(), hits["z"].mean(), hits["z"].max()] == pytest.approx([98, 100, 102], abs=0.03)
    shares = np.bincount(sim.tables["particles"]["nhits"]) / 20_000
    assert shares == pytest.approx([0.75 * 0.1 + 0.25 * 0.01, 0.75 * 0.9 + 0.25 * 0.18, 0.25 * 0.81], abs=0.01)


@pytest.mark.parametrize("sense", [1, -1])
def test_a_support_scatters_at_its_own_height(sense):
    """It lies 10 mm before the sensor for particles that come from below, and behind it for the others."""
    plane = {"position": 0, "support": 3, "support_height": -10} | IDEAL
    gun = {"direction": (0, 0, sense), "position": (0, 0, -50 * sense), "count": 5000, "momentum": 10}
    hits = tf.simulate({"field": {"uniform": 0}, "planes": [plane]}, 1, gun=gun).tables["hits"]
    kink = 0.0136 / 10 * np.sqrt(3 / 93.7) * (1 + 0.038 * np.log(3 / 93.7))
    assert hits["x"].std() == pytest.approx(10 * kink if sense > 0 else 0, rel=0.03, abs=1e-8)


def test_noise_is_poisson_and_lies_on_the_sensitive_layers():
    sim = tf.simulate("barrel", 2000, collisions={"multiplicity": 0, "k0s": 0, "lambdas": 0}, noise=7)
    hits = sim.tables["hits"]
    assert (sim.tables["truth"]["particle_id"] == -1).all()
    assert [hits.counts.mean(), hits.counts.var()] == pytest.approx([7, 7], rel=0.08)
    assert set(np.hypot(hits["x"], hits["y"]).round(6)) == {35, 70, 115, 170, 240, 320, 410, 500}
