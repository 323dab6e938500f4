"""What holds for every result of `reconstruct`, whatever the detector and however many the hits."""

import re

import awkward as ak
import numpy as np
import pytest
import random_detectors as detectors
from random_detectors import FAMILIES, IN_GAS, IN_LAYERS, ODD_SIZES, drawn

import trackfit as tf

pytestmark = pytest.mark.properties
SEEDS = range(2)


def simulated(detector, n_events, seed, **source):
    """The points of each event, and the particle of each point."""
    sim = tf.simulate(detector, n_events, seed=seed, **source)
    points = np.column_stack([ak.to_numpy(ak.flatten(sim.hits[axis])) for axis in "xyz"])
    ends = np.cumsum(ak.to_numpy(ak.num(sim.labels)))[:-1]
    return np.split(points, ends), np.split(ak.to_numpy(ak.flatten(sim.labels)), ends)


def unchecked(events, detector, labels=None, **options):
    """The result for a list of n x 3 arrays."""
    counts, points = [len(event) for event in events], np.concatenate(events)
    hits = ak.unflatten(ak.zip(dict(zip("xyz", points.T.copy(), strict=True))), counts)
    if labels is not None:
        options["labels"] = ak.unflatten(np.concatenate(labels), counts)
    return tf.reconstruct(hits, detector, **options)


def reconstructed(events, detector, labels=None, allowed="outside", **options):
    """The same, once it has passed the checks that any result must pass."""
    reco, counts = unchecked(events, detector, labels, **options), [len(event) for event in events]
    check_counts(reco, counts, allowed)
    check_fits(ak.flatten(reco.tracks))
    if "memberships" in reco.tables:
        check_memberships(reco, counts)
    return reco


def flat(column):
    return ak.to_numpy(ak.flatten(column))


def check_counts(reco, counts, allowed="outside"):
    assert ak.num(reco.labels).tolist() == reco.events.n_hits.tolist() == counts
    assert ak.num(reco.tracks).tolist() == reco.events.n_tracks.tolist()
    assert all(not problem or re.search(allowed, problem) for problem in reco.events.problem.tolist())
    for labels, ids, n_hits in zip(
        *map(ak.to_list, (reco.labels, reco.tracks.track_id, reco.tracks.n_hits)), strict=True
    ):
        assert len(set(ids)) == len(ids)
        assert set(labels) <= {-1, *ids}
        assert [labels.count(track_id) for track_id in ids] == n_hits


def check_fits(tracks):
    assert ak.all(tracks.is_valid == (tracks.reason == ""))
    valid = tracks[tracks.is_valid]
    for name in ("d0", "z0", "phi", "theta", "position", "chi2", "ndf"):
        assert np.isfinite(ak.to_numpy(valid[name])).all(), name
    assert ak.all((valid.chi2 > -1e-6) & (valid.ndf >= 0))
    np.testing.assert_allclose(np.linalg.norm(ak.to_numpy(valid.direction), axis=1), 1, atol=1e-6)

    covariances, is_charged = ak.to_numpy(valid.state_covariance), ak.to_numpy(valid.charge != 0)
    assert (np.isfinite(ak.to_numpy(valid.qop)) == is_charged).all()
    for matrices in (covariances[is_charged], covariances[~is_charged, :4, :4]):
        variances = np.diagonal(matrices, axis1=1, axis2=2)
        assert (variances > 0).all()
        correlations = matrices / np.sqrt(variances[:, :, None] * variances[:, None, :])
        np.testing.assert_allclose(correlations, correlations.transpose(0, 2, 1), atol=1e-9)
        assert (np.linalg.eigvalsh(correlations) > -1e-9).all()


def check_memberships(reco, counts):
    links = reco.memberships
    first_hits = np.repeat(np.cumsum([0, *counts[:-1]]), ak.to_numpy(ak.num(links)))
    assert ak.all((links.hit_id >= 0) & (links.hit_id < np.array(counts)) & (links.weight > 0))
    assert (np.bincount(first_hits + flat(links.hit_id), flat(links.weight)) < 1 + 1e-12).all()
    for linked, ids in zip(links.track_id.tolist(), reco.tracks.track_id.tolist(), strict=True):
        assert set(linked) <= set(ids)


def share_found(reco, truth):
    """Of the particles with six hits or more, those that have over half of them on one track."""
    found = []
    for labels, particles in zip(map(np.array, reco.labels.tolist()), truth, strict=True):
        for own in (labels[particles == particle] for particle in set(particles) - {-1}):
            if len(own) >= 6:
                found.append(np.bincount(own[own >= 0]).max(initial=0) > len(own) / 2)
    assert found
    return np.mean(found)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("family", FAMILIES)
def test_particles_are_found_whatever_the_order_of_hits_and_events(family, seed):
    detector, rng = drawn(family, seed)
    events, truth = simulated(detector, 4, seed, noise=20)
    membership = ("hard", "fuzzy")[seed % 2]
    reco = reconstructed(events, detector, membership=membership)
    assert share_found(reco, truth) > 0.85

    orders = [rng.permutation(len(event)) for event in events]
    shuffled = [event[order] for event, order in zip(events, orders, strict=True)]
    again = reconstructed(shuffled[::-1], detector, membership=membership)
    for labels, others, order in zip(reco.labels.tolist(), again.labels.tolist()[::-1], orders, strict=True):
        np.testing.assert_array_equal(np.array(labels)[order], others)
    np.testing.assert_array_equal(flat(again.tracks.chi2[::-1]), flat(reco.tracks.chi2))
    np.testing.assert_array_equal(flat(again.vertices.z[::-1]), flat(reco.vertices.z))


@pytest.mark.parametrize("family", FAMILIES)
def test_an_event_of_few_hits_is_the_same_alone_as_among_others(family):
    detector, _ = drawn(family, 10)
    events, truth = simulated(detector, 4, 10)
    by_particle = np.concatenate(
        [event[np.argsort(ids, kind="stable")] for event, ids in zip(events, truth, strict=True)]
    )
    few = [by_particle[:size] for size in ODD_SIZES]
    together = reconstructed(few, detector, membership="fuzzy")
    for event, chi2 in zip(few, together.tracks.chi2, strict=True):
        np.testing.assert_array_equal(flat(reconstructed([event], detector, membership="fuzzy").tracks.chi2), chi2)


@pytest.mark.parametrize("family", [detectors.cylinders, detectors.overlaps, detectors.no_field, detectors.gas])
def test_any_number_of_tracks_is_found_and_has_its_vertex(family):
    detector, _ = drawn(family, 11)
    gun = {"particle": "pion", "pt": (1, 3), "eta": (-0.3, 0.3)}
    sizes = ODD_SIZES[1:]
    events = [simulated(detector, 1, size, gun=gun | {"count": size})[0][0] for size in sizes]
    reco = reconstructed(events, detector)
    assert reco.events.n_tracks.tolist() == list(sizes)
    assert ak.sum(reco.vertices.kind == "primary", axis=1).tolist()[2:] == [1] * (len(sizes) - 2)


@pytest.mark.parametrize("membership", ["hard", "fuzzy"])
@pytest.mark.parametrize("family", FAMILIES)
def test_true_labels_are_kept(family, membership):
    detector, _ = drawn(family, 12)
    events, truth = simulated(detector, 3, 12, noise=10)
    reco = reconstructed(events, detector, truth, membership=membership)
    assert reco.tracks.track_id.tolist() == [sorted(set(ids) - {-1}) for ids in truth]
    given = np.concatenate(truth)
    assert np.mean((flat(reco.labels) == given)[given >= 0]) > 0.9
    assert ak.mean(reco.tracks.is_valid[reco.tracks.n_hits >= 6]) > 0.9


def unrelated_groups(family, counts):
    """The result for events with these counts of groups, each of any hits at all, and the labels that were given."""
    detector, rng = drawn(family, 13)
    pool = np.concatenate(simulated(detector, 3, 13, noise=50)[0])
    labels = [np.repeat(np.arange(n_groups), rng.choice(ODD_SIZES[1:], n_groups)) for n_groups in counts]
    return unchecked([rng.choice(pool, len(ids)) for ids in labels], detector, labels), labels


@pytest.mark.parametrize("family", FAMILIES)
def test_groups_of_unrelated_hits_each_get_a_track_and_no_other_hits(family):
    reco, labels = unrelated_groups(family, ODD_SIZES)
    check_counts(reco, [len(ids) for ids in labels])
    assert reco.events.n_tracks.tolist() == list(ODD_SIZES)
    assert ((flat(reco.labels) == np.concatenate(labels)) | (flat(reco.labels) == -1)).all()


def test_a_fit_that_diverges_on_unrelated_hits_is_not_valid():
    for family in IN_LAYERS:
        tracks = ak.flatten(unrelated_groups(family, [1000])[0].tracks)
        check_fits(tracks)
        assert not ak.any((tracks.reason == "too few hits") & (tracks.n_hits >= 5))


@pytest.mark.parametrize("family", FAMILIES)
def test_a_clump_that_overfills_every_window_spoils_no_other_track(family):
    """One particle's hits come again and again: as exact copies in one event, and slightly moved in the other."""
    detector, rng = drawn(family, 14)
    events, truth = simulated(detector, 2, 14)
    for k, blur in enumerate((0.0, 0.1)):
        own = truth[k] == np.bincount(truth[k]).argmax()
        clump = np.repeat(events[k][own][:6], 1100 if family in IN_LAYERS else 300, axis=0)
        events[k] = np.concatenate([events[k], rng.normal(clump, blur)])
        truth[k] = np.concatenate([np.where(own, -1, truth[k]), np.full(len(clump), -1)])
    assert share_found(reconstructed(events, detector, allowed="outside|too densely", membership="fuzzy"), truth) > 0.7


@pytest.mark.parametrize("family", [detectors.overlaps, detectors.solenoid_map, detectors.no_field])
def test_a_crowd_of_collisions_in_noise(family):
    detector, _ = drawn(family, 15)
    events, truth = simulated(detector, 1, 15, collisions={"pileup": 65, "multiplicity": 20}, noise=2000)
    assert share_found(reconstructed(events, detector, membership="fuzzy"), truth) > 0.8


@pytest.mark.parametrize("family", [detectors.cylinders, detectors.dipole_map, detectors.gas_with_layers])
def test_a_jet_whose_tracks_share_their_windows(family):
    detector, _ = drawn(family, 16)
    direction = [0, 0, 1] if family is detectors.dipole_map else [1, 0, 0.2]
    count, divergence = (33, 0.1) if family in IN_GAS else (257, 0.03)
    gun = {"direction": direction, "divergence": divergence, "momentum": (2, 20), "count": count}
    events, truth = simulated(detector, 1, 16, gun=gun)
    assert share_found(reconstructed(events, detector, membership="fuzzy"), truth) > 0.7


@pytest.mark.parametrize("n_planes", [7, 8, 9, 15, 16, 17, 256, 257, 300])
def test_no_hit_is_lost_from_tracks_of_any_length(n_planes):
    planes = {"position": (10.0 * np.arange(1, n_planes + 1)).tolist(), "half_size": [50, 50], "resolution": 0.01}
    detector = {"field": {"uniform": 0}, "beam": {"sigma": [5, 5, 1]}, "planes": [planes | {"efficiency": 1}]}
    gun = {"direction": [0, 0, 1], "divergence": 1e-3, "vertices": 9}
    events, truth = simulated(detector, 1, n_planes, gun=gun)
    reco = reconstructed(events, detector)
    assert share_found(reco, truth) == 1
    assert ak.mean(reco.labels >= 0) > 0.99


@pytest.mark.parametrize(
    "family", [detectors.overlaps, detectors.solenoid_map, detectors.gas, detectors.gas_with_layers]
)
def test_loopers_spoil_no_other_track(family):
    detector, _ = drawn(family, 17)
    detector["source"]["max_turns"] = 30
    gun = {"particle": "electron", "pt": (0.02, 0.12), "eta": (-0.1, 0.1), "count": 5}
    loopers, (events, truth) = simulated(detector, 2, 17, gun=gun)[0], simulated(detector, 2, 17)
    events = [np.concatenate(parts) for parts in zip(events, loopers, strict=True)]
    truth = [np.append(ids, np.full(len(extra), -1)) for ids, extra in zip(truth, loopers, strict=True)]
    reco = reconstructed(events, detector, allowed="outside|densely", membership="fuzzy")  # thirty turns lie close
    assert share_found(reco, truth) > 0.85


@pytest.mark.parametrize("family", FAMILIES)
def test_hits_on_the_axis_and_far_outside_spoil_no_track(family):
    detector, rng = drawn(family, 18)
    events, truth = simulated(detector, 3, 18)
    strays = np.concatenate(
        [np.outer([0, 0, 300, -1e6], [0, 0, 1]), rng.normal(size=(5, 3)) * np.logspace(1, 9, 5)[:, None]]
    )
    events = [np.concatenate([event, strays]) for event in events]
    truth = [np.append(ids, np.full(len(strays), -1)) for ids in truth]
    reco = reconstructed(events, detector)
    assert share_found(reco, truth) > 0.85
    assert ak.all(reco.labels[:, -3:] == -1)


@pytest.mark.parametrize("family", [detectors.cylinders, detectors.overlaps, detectors.gas])
def test_particles_are_found_in_an_inferred_detector(family):
    detector, _ = drawn(family, 19)
    events, truth = simulated(detector, 17, 19)
    assert share_found(reconstructed(events, None, field=detector["field"]["uniform"]), truth) > 0.85
