"""Detectors drawn at random, a function for each family, as the dicts that a detector file holds.

Tests marked `properties` use them. CI runs those again with TRACKFIT_DEBUG=1, where an index out of range raises.
"""

import numpy as np

# A vector holds 8 numbers in double precision and 16 in single, so these counts fill one partly, exactly and over.
ODD_SIZES = (0, 1, 2, 3, 7, 8, 9, 15, 16, 17, 33)


def sensors(rng, overlaps=False):
    keys = {
        "resolution": (10 ** rng.uniform(-2, -1, 2)).tolist(),
        "thickness": rng.uniform(0.05, 0.6),
        "efficiency": rng.uniform(0.95, 1),
    }
    if overlaps:
        keys |= {"depth": rng.uniform(1, 3), "overlap": rng.uniform(0.2, 0.9), "tilt": rng.uniform(0, 0.2)}
        keys |= {"support": rng.uniform(0, 1), "support_height": rng.uniform(-3, 3)}
    return keys


def levels(rng, first, fewest=6, most=10):
    """Radii or positions, from 25 to 60 mm apart."""
    return (first + np.cumsum(rng.uniform(25, 60, rng.integers(fewest, most + 1)))).tolist()


def solenoid(rng):
    return {"uniform": rng.choice([-1, 1]) * rng.uniform(0.5, 3)}


def cylinders(rng, overlaps=False):
    pipe = {"radius": 18, "half_length": 1000, "thickness": 0.5, "material": "beryllium"}
    layers = {"radius": levels(rng, 5), "half_length": rng.uniform(700, 1000)} | sensors(rng, overlaps)
    return {
        "field": solenoid(rng),
        "beam": {"center": rng.normal(0, 0.5, 3).tolist(), "sigma": [0.03, 0.03, rng.uniform(1, 50)]},
        "cylinders": [pipe, layers],
        "source": {"collisions": {"pileup": 2, "multiplicity": 12, "k0s": 1, "eta": [-1, 1]}, "max_turns": 0.5},
    }


def overlaps(rng):
    return cylinders(rng, overlaps=True)


def discs(rng):
    """Whole discs at one end of a short barrel, and at the other sectors that are not round."""
    detector = cylinders(rng)
    detector["cylinders"][1]["half_length"] = 250
    profile = [[-2.5, 20, 400], [0, 30, 300], [2.5, 25, 450]]
    detector["discs"] = [
        {"position": levels(rng, 270), "radii": [25, 450]} | sensors(rng, overlaps=True),
        {"position": [-z for z in levels(rng, 270)], "profile": profile} | sensors(rng),
    ]
    detector["source"]["collisions"]["eta"] = [-2.5, 2.5]
    return detector


def solenoid_map(rng):
    r, z = np.mgrid[0:701:100, -1200:1201:200].reshape(2, -1)
    peak, fall = solenoid(rng)["uniform"], rng.uniform(0, 2e-7)
    columns = {"r": r, "z": z, "br": peak * fall * r * z, "bz": peak * (1 - fall * z**2)}
    return discs(rng) | {"field": {"map": {name: column.tolist() for name, column in columns.items()}}}


def no_field(rng):
    return discs(rng) | {"field": {"uniform": 0}}


def no_beam(rng):
    detector = cylinders(rng) | {"source": {"cosmics": {"count": 3, "radius": 60}}}
    del detector["beam"]
    return detector


def tilted_planes(rng):
    """A telescope along any direction, each of whose planes is tilted in its own way."""
    axis = rng.normal(size=3)
    axis /= np.linalg.norm(axis)
    planes = [
        {"position": 0, "center": (at * axis).tolist(), "normal": (axis + rng.uniform(-0.15, 0.15, 3)).tolist()}
        | {"half_size": [25, 20]}
        | sensors(rng)
        for at in levels(rng, 20)
    ]
    gun = {"direction": axis.tolist(), "divergence": 0.01, "momentum": 5, "vertices": 12}
    return {
        "field": {"uniform": 0},
        "beam": {"sigma": [3, 3, 3]},
        "particles": {"typical_momentum": 5},
        "planes": planes,
        "source": {"gun": gun},
    }


def dipole_map(rng):
    peak = rng.uniform(0.5, 1.5)
    arms = levels(rng, 50, 3, 5) + levels(rng, 700, 3, 5)
    return {
        "field": {"map": {"z": [400, 500, 600, 700], "by": [0, peak, peak, 0]}},
        "beam": {"sigma": [1, 1, 1]},
        "planes": [{"position": arms, "half_size": [300, 200]} | sensors(rng)],
        "source": {"gun": {"direction": [0, 0, 1], "divergence": 0.05, "momentum": [2, 20], "count": 12}},
    }


def gas(rng):
    outer = rng.uniform(400, 600)
    volume = {"radii": [rng.uniform(150, 200), outer], "z": [-outer, outer], "spacing": rng.uniform(4, 9)}
    volume |= {"resolution": rng.uniform(0.1, 0.6, 2).tolist(), "species": ["pion", "proton"][: rng.integers(3)]}
    return {
        "field": {"uniform": rng.choice([-1, 1]) * rng.uniform(0.3, 1.2)},
        "beam": {"sigma": [0.05, 0.05, 20]},
        "gas": volume,
        "source": {"collisions": {"multiplicity": 9, "eta": [-0.8, 0.8]}, "max_turns": 2},
    }


def gas_without_field(rng):
    return gas(rng) | {"field": {"uniform": 0}}


def gas_with_layers(rng):
    inner = {"radius": [35, 70, 105], "half_length": 300} | sensors(rng, overlaps=bool(rng.integers(2)))
    return gas(rng) | {"cylinders": [inner, {"radius": 680, "half_length": 900} | sensors(rng)]}


def active_target(rng):
    """Thick clouds of protons that slow down."""
    volume = {"radii": [20, 250], "z": [0, 800], "resolution": rng.uniform(1.2, 2), "spacing": 1, "target": True}
    gun = {"particle": "proton", "kinetic_energy": [0.002, 0.006], "count": 2, "eta": [0.2, 1]}
    return {
        "field": {"uniform": rng.uniform(1.5, 3), "electric": 4e4},
        "beam": {"center": [0, 0, 300], "sigma": [3, 3, 80]},
        "materials": {"hydrogen": {"radiation_length": 7.5e6, "density": 8.4e-5, "z_over_a": 0.99, "excitation": 19}},
        "gas": volume | {"material": "hydrogen", "species": ["proton", "deuteron"], "gain": 1e5},
        "source": {"gun": gun, "max_turns": 2},
    }


IN_LAYERS = (cylinders, overlaps, discs, solenoid_map, no_field, no_beam, tilted_planes, dipole_map)
IN_GAS = (gas, gas_without_field, gas_with_layers, active_target)
FAMILIES = IN_LAYERS + IN_GAS


def drawn(family, seed):
    """A detector of the family, and the generator from which to draw whatever else the test needs."""
    rng = np.random.default_rng([seed, FAMILIES.index(family)])
    return family(rng), rng
