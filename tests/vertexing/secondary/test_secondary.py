"""Secondary vertices and V0s."""

import awkward as ak
import numpy as np
import pytest
from vertexing.toys import (
    BEAM,
    ELECTRON,
    K0S,
    LAMBDA,
    PION,
    PROTON,
    assert_unit_pulls,
    decay,
    measured,
    momenta,
    with_collision,
)

import trackfit as tf

COLLISION = np.array([0.0, 0.0, 5.0])


def flown(momentum, distance):
    return (COLLISION + distance * momentum / np.linalg.norm(momentum, axis=-1, keepdims=True))[:, None]


@pytest.mark.parametrize(
    ("species", "mass", "masses"),
    [("k0s", K0S, (PION, PION)), ("lambda", LAMBDA, (PROTON, PION)), ("antilambda", LAMBDA, (PION, PROTON))],
)
def test_v0s_with_mass_flight_and_armenteros_variables(species, mass, masses):
    rng = np.random.default_rng(1)
    parent = momenta(rng, 500)
    daughters = decay(rng, parent, mass, masses)
    found = tf.find_v0s(with_collision(rng, flown(parent, 80.0), daughters, [1, -1]), field=2.0, beam=BEAM)
    single = ak.to_numpy(ak.num(found) == 1)
    v0 = found[single][:, 0]
    assert single.mean() > 0.97 and ak.mean(v0.species == species) > 0.9
    assert ak.all((v0.positive_id == 0) & (v0.negative_id == 1) & (v0.parent_id == 0))
    pulls = [(v0[f"mass_{species}"] - mass) / v0[f"sigma_mass_{species}"], (v0.flight - 80) / v0.sigma_flight]
    assert_unit_pulls(np.transpose([ak.to_numpy(pull) for pull in pulls]), 0.12)
    assert ak.mean(v0.pointing_chi2) == pytest.approx(2.0, abs=0.3) and np.median(v0.pointing_angle) < 0.01

    heading = parent / np.linalg.norm(parent, axis=1, keepdims=True)
    plus, minus = np.einsum("nki,ni->kn", daughters, heading)
    np.testing.assert_allclose(v0.armenteros_alpha, ((plus - minus) / (plus + minus))[single], atol=0.03)
    qt = np.linalg.norm(np.cross(daughters[:, 0], heading), axis=1)
    np.testing.assert_allclose(v0.armenteros_qt, qt[single], atol=0.008)


def test_conversions():
    rng = np.random.default_rng(2)
    photon, share = momenta(rng, 300), rng.uniform(0.2, 0.8, (300, 1))
    pair = np.stack([share * photon, (1 - share) * photon], axis=1)
    found = ak.flatten(tf.find_v0s(with_collision(rng, flown(photon, 70.0), pair, [1, -1]), field=2.0, beam=BEAM))
    assert len(found) > 285 and ak.mean(found.species == "photon") > 0.95
    assert np.median(found.mass_photon) < 10 * ELECTRON and np.median(np.abs(found.flight - 70)) < 3


def test_displaced_tracks_form_a_secondary_vertex_and_no_false_primary():
    rng = np.random.default_rng(3)
    parent = 5 * momenta(rng, 200)
    daughters = parent[:, None] / 4 + rng.normal(0, 0.4, (200, 4, 3))
    origin = flown(daughters.sum(axis=1), 6.0)
    found = tf.find_vertices(with_collision(rng, origin, daughters, [1, -1, 1, -1], 30), field=2.0, beam=BEAM)
    assert ak.mean(ak.sum(found.kind == "primary", axis=1) == 1) > 0.97
    secondary = ak.firsts(found[found.kind != "primary"])
    assert ak.mean(ak.fill_none(secondary.n_tracks >= 3, False)) > 0.85
    assert np.median(np.abs(ak.drop_none(secondary.flight) - 6.0)) < 0.2
    assert ak.mean(secondary.tracks.track_id < 4) > 0.99


def test_a_pair_that_does_not_point_back_is_no_v0():
    rng = np.random.default_rng(4)
    daughters = decay(rng, np.array([[1.0, 0.3, 0.0]]), LAMBDA, (PROTON, PION))
    tracks = with_collision(rng, np.array([50.0, 0, 5]), daughters, [1, -1])[0]
    assert tf.find_vertices(tracks, field=2.0, beam=BEAM).kind.tolist() == ["primary", "secondary"]
    assert len(tf.find_v0s(tracks, field=2.0, beam=BEAM)) == 0
    (pair,) = tf.find_v0s(tracks, field=2.0, beam=BEAM, pointing=False)
    assert pair.species == "lambda" and pair.pointing_angle == pytest.approx(np.arctan(0.3), abs=0.01)


@pytest.mark.parametrize("beam", [BEAM, None])
def test_a_v0_alone_in_its_event(beam):
    rng = np.random.default_rng(5)
    parent = momenta(rng, 100)
    tracks = measured(rng, flown(parent, 60.0), decay(rng, parent, K0S, (PION, PION)), np.tile([1, -1], (100, 1)))
    found = ak.flatten(tf.find_v0s(tracks, field=2.0, beam=beam))
    assert len(found) > 95 and ak.all(found.parent_id == -1) and ak.mean(found.species == "k0s") > 0.9
    assert np.median(found.flight) == pytest.approx(60, abs=1 if beam else 5)


def test_prompt_tracks_make_few_secondaries():
    rng = np.random.default_rng(6)
    tracks = measured(rng, COLLISION, momenta(rng, (200, 60)), rng.choice([-1, 1], (200, 60)))
    assert ak.sum(tf.find_vertices(tracks, field=2.0, beam=BEAM).kind != "primary") <= 2


def test_many_v0s_and_no_collision_leave_the_beam_as_described():
    rng = np.random.default_rng(7)
    parent = momenta(rng, 8)
    daughters = decay(rng, parent, K0S, (PION, PION)).reshape(16, 3)
    tracks = measured(rng, flown(parent, 60.0).repeat(2, axis=1).reshape(16, 3), daughters, [1, -1] * 8)
    found = tf.find_vertices(tracks, field=2.0, beam=BEAM)
    assert found.kind.tolist() == ["v0"] * 8
    np.testing.assert_allclose(found.flight, 60.0, atol=2.0)


def forward_and_straight(rng, origin, pt):
    """Tracks with no measured momentum, which scatter as 1 / pT although their errors are those of 0.3 GeV."""
    phi, eta = rng.uniform(-np.pi, np.pi, pt.shape), rng.uniform(2.0, 4.5, pt.shape)
    direction = np.stack([np.cos(phi), np.sin(phi), np.sinh(eta)], axis=-1) / np.cosh(eta)[..., None]
    position = origin + rng.normal(size=direction.shape) * np.hypot(0.015, 0.012 / pt)[..., None]
    return tf.make_tracks(position, direction, 0, np.hypot(0.015, 0.04) ** 2 * np.eye(3))


def test_soft_tracks_of_unknown_momentum_make_few_secondaries():
    rng = np.random.default_rng(8)
    origin = rng.normal(0, BEAM["sigma"], (100, 5, 3)).repeat(40, axis=1)
    tracks = forward_and_straight(rng, origin, rng.gamma(2.0, 0.2, (100, 200)))
    assert ak.sum(tf.find_vertices(tracks, beam=BEAM).kind != "primary") < 50  # of 20,000 tracks


def test_a_decay_among_them_is_found():
    rng = np.random.default_rng(9)
    origin = np.zeros((100, 44, 3))
    origin[:, :4] = (1.0, 0.0, 12.0)
    found = tf.find_vertices(forward_and_straight(rng, origin, rng.gamma(2.0, 0.2, (100, 44))), beam=BEAM)
    assert ak.mean(ak.any((found.kind == "secondary") & (abs(found.z - 12.0) < 1.5), axis=1)) > 0.8


def test_straight_tracks_may_be_given_far_beyond_their_decay():
    rng = np.random.default_rng(10)
    parent = momenta(rng, 100)
    daughters = decay(rng, parent, K0S, (PION, PION))
    tracks = with_collision(rng, flown(parent, 20.0), daughters, [0, 0], field=0.0, path=80.0, angle=1e-4)
    assert ak.mean(ak.any(tf.find_vertices(tracks, field=0.0, beam=BEAM).kind == "secondary", axis=1)) > 0.9


@pytest.mark.parametrize(
    ("hardness", "mass", "charges", "flight", "least"), [(10.0, 1.87, [1, 1], 3.0, 0.7), (0.5, K0S, [1, -1], 0.4, 0.5)]
)
def test_short_flights_suit_hard_decays_and_slow_v0s(hardness, mass, charges, flight, least):
    rng = np.random.default_rng(1)
    parent = hardness * momenta(rng, 300)
    tracks = with_collision(rng, flown(parent, flight), decay(rng, parent, mass, (PION, PION)), charges, n_prompt=40)
    vertices = tf.find_vertices(tracks, field=2.0, beam=BEAM)
    assert ak.mean(ak.any(vertices.kind != "primary", axis=1)) > least


def test_short_v0s_are_found_in_pile_up():
    rng = np.random.default_rng(11)
    parent = 0.5 * momenta(rng, 100)
    errors = {"sigma": 0.1, "angle": 5e-3}
    own = with_collision(rng, flown(parent, 3.0), decay(rng, parent, K0S, (PION, PION)), [1, -1], 40, **errors)
    origin = rng.normal(0, BEAM["sigma"], (100, 30, 3)).repeat(40, axis=1)
    others = measured(rng, origin, momenta(rng, (100, 1200)), rng.choice([-1, 1], (100, 1200)), **errors)
    tracks = ak.concatenate([own, ak.with_field(others, others.track_id + 42, "track_id")], axis=1)
    found = ak.flatten(tf.find_v0s(tracks, field=2.0, beam=BEAM))
    is_true = (found.positive_id == 0) & (found.negative_id == 1)
    assert ak.sum(is_true) > 55 and ak.sum(~is_true) <= 2
