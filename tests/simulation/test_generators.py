import awkward as ak
import numpy as np
import pytest
from scipy import stats

import trackfit as tf


def generated(detector="barrel", events=1, **source):
    return ak.flatten(tf.simulate(detector, events, seed=4, **source).particles)


def follows(values, distribution):
    return stats.kstest(np.asarray(values), distribution.cdf).pvalue > 1e-3


def test_gun_fills_its_ranges_independently():
    gun = {"particle": ["pi+", "K-"], "pt": (1, 3), "eta": (-0.5, 2), "phi": (0, 1), "count": 3}
    particles = generated(events=1000, gun=gun)
    assert follows(particles.pt, stats.uniform(1, 2))
    assert follows(particles.eta, stats.uniform(-0.5, 2.5))
    assert follows(particles.phi, stats.uniform(0, 1))
    assert follows(particles.vz[::3], stats.norm(0, 40))
    assert set(zip(particles.pdg, particles.q, strict=True)) == {(211, 1), (-321, -1)}
    columns = [
        particles.pt,
        particles.eta,
        particles.phi,
        particles.q,
        particles.vz,
        np.roll(np.asarray(particles.pt), 1),
    ]
    assert np.abs(np.corrcoef(np.array(columns)) - np.eye(6)).max() < 0.07


def test_a_changed_key_keeps_the_others_of_the_detectors_gun():
    particles = generated("telescope", 100, gun={"kinetic_energy": 2.0})
    assert np.allclose(particles.energy - particles.m, 2.0)
    assert follows(particles.py / particles.px, stats.norm(0, 0.08))
    assert follows(particles.pz / particles.px, stats.norm(0, 0.08))


def test_collisions():
    collisions = {"pileup": 5, "multiplicity": 12, "mean_pt": 0.9, "min_pt": 0.3, "k0s": 0, "lambdas": 0}
    sim = tf.simulate("barrel", 300, collisions=collisions)
    assert ak.all(ak.num(sim.vertices) == 5)
    assert ak.mean(ak.num(sim.particles)) == pytest.approx(60, rel=0.03)
    assert [ak.min(sim.particles.pt), ak.mean(sim.particles.pt)] == pytest.approx([0.3, 0.9], rel=0.02)
    assert ak.all(sim.particles.vz == sim.vertices.z[sim.particles.vertex_id])


@pytest.mark.parametrize(
    ("name", "c_tau", "codes"), [("K0S", 26.84, [211, -211]), ("anti-Lambda", 78.45, [-2212, 211])]
)
def test_decays_conserve_momentum_and_follow_the_lifetime(name, c_tau, codes):
    particles = generated(gun={"particle": name, "pt": (0.3, 3), "count": 3000})
    parents = particles[particles.primary == 1]
    first, second = (particles[particles.pdg == code] for code in codes)
    assert ak.all(first.parent_id == parents.particle_id) and ak.all(parents.nhits == 0)
    for component in ("px", "py", "pz", "energy"):
        assert np.allclose(getattr(first + second, component), getattr(parents, component))
    proper_length = (first.vx - parents.vx) / parents.px * parents.m
    assert follows(proper_length, stats.expon(scale=c_tau))
    at_rest = first.boostCM_of_p4(parents)
    assert follows(np.cos(at_rest.deltaangle(parents)), stats.uniform(-1, 2))


def test_cosmic_muons_come_from_above_and_cross_both_sides():
    sim = tf.simulate("barrel", 2000, cosmics={"radius": 30, "min_momentum": 3}, noise=0)
    muons = ak.flatten(sim.particles)
    assert follows(-muons.py / muons.p, stats.powerlaw(3))
    assert ak.min(muons.p) > 3 and ak.mean(muons.q > 0) == pytest.approx(0.56, abs=0.03)
    assert np.median(np.asarray(muons.nhits)) == 16


def test_generators_add_up():
    sim = tf.simulate("barrel", 3, gun={"count": 2}, collisions={"k0s": 0, "lambdas": 0}, cosmics={})
    assert ak.all(ak.sum(abs(sim.particles.pdg) == 13, axis=1) == 3) and ak.all(ak.num(sim.vertices) == 4)
    from_vertices = sim.particles[sim.particles.vertex_id >= 0]
    assert ak.all(from_vertices.vz == sim.vertices.z[from_vertices.vertex_id])


@pytest.mark.parametrize(
    "layers",
    [
        {"cylinders": [{"radius": [30, 60, 90, 120, 150], "half_length": 300}]},
        {"cylinders": [{"radius": [30, 60, 90, 120, 150], "half_length": 300, "axis": [1, 0, 0]}]},
        {"discs": [{"position": [100, 200, 300, 400, 500], "radii": [0, 200]}]},
        {
            "planes": [
                {"position": [0, 20, 40, 60, 80], "half_size": [10, 20], "normal": [0, -1, 0], "center": [5, 0, 9]}
            ]
        },
    ],
)
def test_a_file_with_no_source_gets_particles_that_cross_it(layers):
    detector = {"field": {"uniform": 0.5}} | {key: [groups[0] | {"resolution": 0.01}] for key, groups in layers.items()}
    assert ak.mean(generated(detector, 20).in_all) > 0.8


def test_a_given_cascade_keeps_its_vertex_and_adds_up_its_flights():
    planes = {"position": [400.0], "half_size": 50, "resolution": 0.01, "time_resolution": 1e-4}
    detector = {"field": {"uniform": 0}, "planes": [planes], "source": {"time_spread": 0}}
    cascade = {"particle_id": [3, 2, 1, 0], "parent_id": [2, 1, 0, -1], "vz": [300, 200, 100, 0], "q": [1, 0, 0, 0]}
    sim = tf.simulate(detector, particles=cascade | {"px": 0, "py": 0, "pz": 1.0, "m": 1.0})
    assert sim.particles.vertex_id.tolist() == [[0, 0, 0, 0]]
    assert sim.hits.t[0, 0] == pytest.approx(400 * 2**0.5 / 299.792458, abs=1e-3)
