import pickle

import awkward as ak
import numpy as np
import pytest
from paper_tracks import RADII, cylinders, on_cylinders, random_event, same_partition
from scipy.spatial.transform import Rotation

import trackfit as tf


def only_track(hits, detector, **options):
    reco = tf.reconstruct(hits, detector, **options)
    assert reco.labels.tolist() == [[0] * len(hits)]
    assert reco.tracks[0, 0].is_valid
    return reco.tracks[0, 0]


def assert_same_tables(one, other):
    for name, table in one.items():
        for column in table.columns:
            np.testing.assert_array_equal(table[column], other[name][column], err_msg=f"{name}.{column}")


@pytest.mark.parametrize("charge", [-1, 1])
@pytest.mark.parametrize("bz", [-2.0, 2.0])
def test_charge_and_sense_of_turning(charge, bz):
    hits = on_cylinders(pt=0.6, phi=0.0, cot=0.5, charge=charge, bz=bz)
    assert np.sign(hits[-1, 1]) == -charge * np.sign(bz)  # F = q v x B, with v along x
    track = only_track(hits, cylinders(bz))
    assert track.charge == charge
    assert [track.pt, track.phi, track.eta, track.d0, track.z0] == pytest.approx(
        [0.6, 0, np.arcsinh(0.5), 0, 0], abs=1e-5
    )


@pytest.mark.parametrize("charge", [-1, 1])
def test_a_track_across_phi_of_pi(charge):
    hits = on_cylinders(pt=0.7, phi=np.pi + charge * 0.0215, charge=charge)
    assert hits[0, 1] * hits[1, 1] < 0
    track = only_track(hits, cylinders())
    assert track.charge == charge
    assert track.chi2 < 1e-3


def test_a_collision_off_the_axis_keeps_the_charges_and_the_sign_of_d0():
    for charge in (-1, 1):
        track = only_track(on_cylinders(pt=20, phi=0.0, charge=charge, origin=(0, 1, 0)), cylinders())
        assert (track.charge, track.d0) == (charge, pytest.approx(1.0, abs=1e-4))


def test_a_track_born_far_from_the_beam():
    hits = on_cylinders(pt=0.5, phi=0.25, origin=(80, 0, 30))
    assert only_track(hits, cylinders()).pt == pytest.approx(0.5, rel=1e-4)


def test_the_same_event_in_cm(tmp_path):
    hits, truth = random_event(np.random.default_rng(1))
    np.savetxt(tmp_path / "cm.csv", hits / 10, delimiter=",", header="x,y,z", comments="")
    reco = tf.reconstruct(tf.read_hits(tmp_path / "cm.csv", units="cm"), cylinders())
    assert same_partition(reco.labels[0], truth)
    assert np.sort(reco.tracks.pt[0]) == pytest.approx(np.sort(tf.reconstruct(hits, cylinders()).tracks.pt[0]))
    with pytest.raises(tf.TrackfitError, match='units="cm"'):
        tf.reconstruct(hits / 10, cylinders())


def test_no_field_leaves_momentum_and_charge_unmeasured():
    track = only_track(on_cylinders(bz=0.0, phi=1.0, cot=1.0), cylinders(0.0))
    assert track.charge == 0
    assert np.isnan([track.qop, track.px, track.sigma_qop]).all()
    assert [track.phi, track.theta, track.eta, track.ndf] == pytest.approx([1.0, np.pi / 4, np.arcsinh(1.0), 12])


def planes(field, normal=(0, 0, 1), axis_u=(1, 0, 0)):
    layers = {"position": [100, 200, 300, 400, 500], "half_size": 200, "resolution": 0.02, "thickness": 0.3}
    return {"field": {"uniform": list(field)}, "planes": [layers | {"normal": list(normal), "axis_u": list(axis_u)}]}


ALONG_Z = np.outer([100.0, 200, 300, 400, 500], [0, 0, 1])


def test_a_track_exactly_along_z_across_the_field_has_a_finite_covariance():
    track = only_track(ALONG_Z, planes([0, 1, 0]))
    assert track.direction.tolist() == pytest.approx([0, 0, 1])
    assert np.linalg.eigvalsh(ak.to_numpy(track.state_covariance)).min() > 0
    assert np.isfinite(ak.to_numpy(track.covariance)).all()


@pytest.mark.parametrize("field", [[0, 0, 2], [0, 1, 0]])
def test_event_and_field_rotated_together(field):
    hits = ALONG_Z + np.random.default_rng(0).normal(0, [0.02, 0.02, 0], (5, 3))
    turn = Rotation.from_rotvec([0.4, -0.9, 0.5])
    plain = only_track(hits, planes(field))
    turned = only_track(turn.apply(hits), planes(turn.apply(field), turn.apply([0, 0, 1]), turn.apply([1, 0, 0])))
    assert (plain.charge == 0) == (turned.charge == 0) == (field == [0, 0, 2])  # along the field, a line
    assert turned.direction.tolist() == pytest.approx(turn.apply(plain.direction.tolist()), abs=1e-6)
    assert turned.chi2 == pytest.approx(plain.chi2, rel=1e-2)


def test_hits_all_at_one_z():
    track = only_track(on_cylinders(cot=0.0, origin=(0, 0, 5)), cylinders())
    assert [track.z0, track.theta] == pytest.approx([5, np.pi / 2])


def test_the_order_of_the_hits_does_not_matter():
    hits = ak.to_numpy(tf.simulate("generic", 1, seed=2, collisions={"pileup": 10}).hits[0][["x", "y", "z"]])
    hits, rng = np.column_stack([hits[axis] for axis in "xyz"]), np.random.default_rng(0)
    reco = tf.reconstruct(hits, "generic")
    for order in (np.arange(len(hits))[::-1], rng.permutation(len(hits))):
        other = tf.reconstruct(hits[order], "generic")
        assert other.labels[0].tolist() == reco.labels[0][order].tolist()
        assert other.tracks.qop.tolist() == reco.tracks.qop.tolist()


@pytest.mark.parametrize("membership", ["hard", "fuzzy"])
def test_an_event_alone_or_among_others_on_any_number_of_threads(membership):
    hits = tf.simulate("barrel", 120, seed=3).hits
    reco = tf.reconstruct(hits, "barrel", workers=1, membership=membership)
    assert_same_tables(reco.tables, tf.reconstruct(hits, "barrel", workers=2, membership=membership).tables)
    alone = tf.reconstruct(hits[7:8], "barrel", membership=membership)
    assert_same_tables(alone.tables, {name: table.part(7, 8) for name, table in reco.tables.items()})


def test_tiny_and_absent_events_keep_their_places_and_types():
    track = on_cylinders()
    reco = tf.reconstruct([track, track[:0], track[:1], track[:2], track], cylinders())
    assert ak.num(reco.tracks).tolist() == [1, 0, 0, 0, 1]
    assert reco.labels[1:4].tolist() == [[], [-1], [-1, -1]]
    for empty in (np.empty((0, 0, 3)), [track[:0]] * 3):
        nothing = tf.reconstruct(empty, cylinders())
        assert len(nothing) == len(empty)
        assert nothing.tracks.type.content == reco.tracks.type.content
        assert nothing.vertices.type.content == reco.vertices.type.content


def test_a_missed_layer_a_double_hit_and_noise():
    detector = cylinders()
    detector["cylinders"][0] |= {"depth": 2, "overlap": 0.2}
    hits = np.concatenate(
        [on_cylinders(np.array([29.0, 31.5, 70, 180, 250, 330, 420, 500])), [[0, 120, 7], [-70, 0, 40]]]
    )
    reco = tf.reconstruct(hits, detector)
    assert reco.labels.tolist() == [[0] * 8 + [-1, -1]]
    assert (reco.tracks[0, 0].n_hits, reco.tracks[0, 0].n_holes) == (8, 1)


def test_ids_settle_the_layer_of_a_hit_that_is_far_from_it():
    hits = on_cylinders(np.where(RADII == 30, 45.0, RADII))
    detector = cylinders()
    detector["cylinders"][0]["layer_ids"] = list(range(8))
    columns = dict(zip("xyz", hits.T, strict=True))
    assert tf.reconstruct(columns, detector).events.n_outside.tolist() == [1]
    assert only_track(ak.zip(columns | {"layer": np.arange(8)}), detector).n_holes == 0


def test_fuzzy_memberships_share_hits_where_tracks_cross():
    one = on_cylinders(pt=2, phi=0.0, cot=0.0)
    other = on_cylinders(pt=2, phi=0.0, cot=0.3, origin=(0, 0, -9.005))  # both pass one point of the first layer
    reco = tf.reconstruct(np.concatenate([one, other]), cylinders(), membership="fuzzy")
    shares = reco.memberships[0]
    assert len(reco.tracks[0]) == 2
    assert shares.weight[shares.hit_id == 0].tolist() == pytest.approx([0.5, 0.5], abs=0.1)
    assert shares.weight[shares.hit_id == 5].tolist() == pytest.approx([1.0], abs=0.01)


@pytest.mark.parametrize("detector", ["generic", "trackml", "barrel"])
def test_simulated_events_are_found_with_unit_pulls(detector):
    truth = tf.simulate(detector, 20, seed=4, collisions={"pileup": 10})
    figures = tf.evaluate(tf.reconstruct(truth.hits, detector), truth)
    assert figures.efficiency > 0.98
    assert figures["fakes"] < 0.01
    for name in ("d0", "z0", "phi", "theta", "qop"):
        assert figures[f"pull_{name}"] == pytest.approx(1.0, abs=0.1)


def test_pure_noise_makes_few_tracks_and_identical_hits_none():
    rng = np.random.default_rng(0)
    r, phi = rng.choice(RADII, 20_000), rng.uniform(-np.pi, np.pi, 20_000)
    noise = np.column_stack([r * np.cos(phi), r * np.sin(phi), rng.uniform(-1500, 1500, 20_000)])
    assert ak.mean(tf.reconstruct(noise, cylinders()).labels == -1) > 0.99
    assert ak.all(tf.reconstruct(np.tile([30.0, 0, 0], (20_000, 1)), cylinders()).labels == -1)


def test_one_bad_event_is_reported_and_the_rest_go_on(caplog):
    good, _ = random_event(np.random.default_rng(2))
    reco = tf.reconstruct([good, good[:30] + np.array([5000, 0, 0]), good], cylinders())
    assert ak.num(reco.tracks).tolist() == [20, 0, 20]
    assert [bool(problem) for problem in reco.events.problem.tolist()] == [False, True, False]
    assert "Event 1: 30 of 30 hits lie outside" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "magnetic field"),
        ({"detector": "barel"}, 'Did you mean "barrel"'),
        ({"detector": "barrel", "membership": "soft"}, "membership"),
        ({"detector": "barrel", "sigma": -1}, "sigma"),
        ({"detector": "barrel", "workers": 0}, "workers"),
        ({"detector": "barrel", "field": [1, 2]}, "field"),
        ({"detector": "telescope"}, "do not lie in the detector"),
    ],
)
def test_wrong_arguments_are_explained(options, message):
    with pytest.raises(tf.TrackfitError, match=message):
        tf.reconstruct(random_event(np.random.default_rng(0))[0], **options)


def test_results_and_their_tracks_can_be_pickled():
    reco = tf.reconstruct(on_cylinders(pt=0.8), cylinders())
    assert pickle.loads(pickle.dumps(reco)).tracks.pt[0, 0] == pytest.approx(0.8)
    assert pickle.loads(pickle.dumps(reco.tracks)).pt[0, 0] == pytest.approx(0.8)


def test_three_layers_are_enough_also_in_a_busy_event():
    detector = cylinders()
    detector["cylinders"][0] |= {"radius": [40, 70, 100], "thickness": 0.3}
    truth = tf.simulate(detector, 5, seed=1, collisions={"pileup": 10, "multiplicity": 30, "eta": (-1.5, 1.5)})
    labels = tf.reconstruct(truth.hits, detector).labels
    pairs = ak.to_dataframe(ak.zip({"found": labels, "true": truth.labels})).query("found >= 0")
    pure = pairs.groupby(["entry", "found"]).true.nunique() == 1
    assert pure.sum() > 0.85 * ak.sum(truth.particles.nhits == 3)
    assert pure.mean() > 0.95


def test_two_planes_on_either_side_of_a_dipole_with_no_beam():
    magnet = {"map": {"z": [400, 500, 600, 700, 800], "by": [0, 1, 1, 1, 0]}}
    layers = {"position": [150, 350, 850, 1050], "half_size": 400, "resolution": 0.03, "thickness": 0.3}
    detector = {"field": magnet, "planes": [layers]}
    gun = {"momentum": [2, 10], "direction": [0, 0, 1], "divergence": 0.05, "count": 5, "position": [0, 0, 0]}
    truth = tf.simulate(detector, 100, seed=1, gun=gun)
    reco = tf.reconstruct(truth.hits, detector)
    whole = reco.tracks[reco.tracks.n_hits == 4]
    assert ak.sum(whole.is_valid & (whole.chi2 < 20)) > 0.96 * ak.sum(truth.particles.nhits == 4)


def test_with_no_beam_cosmic_rays_fall_and_collisions_run_outward():
    level = {"position": [-300, -100, 100, 300], "normal": [0, 1, 0], "half_size": 500, "resolution": 0.1}
    stand = {"field": {"uniform": 0.5}, "planes": [level]}
    hits = np.outer([300.0, 100, -100, -300], [0.1, 1, 0.2])
    assert only_track(hits, stand).direction[1] < 0
    assert only_track(hits, stand | {"particles": {"direction": [0, 1, 0]}}).direction[1] > 0
    for phi in (-1.5, 1.5):
        track = only_track(on_cylinders(phi=phi, charge=1), cylinders(beam=None))
        assert (track.charge, track.phi) == (1, pytest.approx(phi, abs=1e-4))


def test_a_missing_z_and_masked_hits_are_refused(tmp_path):
    hits = on_cylinders(cot=0.0)
    np.savetxt(tmp_path / "hits.csv", hits, delimiter=",", header="x,y,depth", comments="")
    for given in (tmp_path / "hits.csv", tf.read_hits(tmp_path / "hits.csv")[:1], {"x": hits[:, 0], "y": hits[:, 1]}):
        with pytest.raises(tf.TrackfitError, match='no column "z"'):
            tf.reconstruct(given, cylinders())
    assert only_track(tf.read_hits(tmp_path / "hits.csv", columns={"z": None})[0], cylinders()).pz == pytest.approx(0)
    events = ak.mask(tf.read_hits(hits), [[True] * 7 + [False]])
    for given in (np.ma.masked_greater(hits, 400), events):
        with pytest.raises(tf.TrackfitError, match="masked"):
            tf.reconstruct(given, cylinders())


def test_hopeless_set_ups_say_so(caplog):
    detector = cylinders()
    detector["cylinders"][0]["radius"] = [30, 70]
    with pytest.raises(tf.TrackfitError, match="three sensitive layers"):
        tf.reconstruct(on_cylinders()[:2], detector)
    tf.reconstruct(tf.simulate("barrel", 3).hits, "barrel", field=0, check=False)
    assert "check the field" in caplog.text


@pytest.mark.parametrize("name", ["tracks", "vertices", "vertex_tracks", "v0s", "residuals"])
def test_awkward_can_save_the_arrays_of_a_small_run(name, tmp_path):
    array = getattr(tf.reconstruct(tf.simulate("barrel", 3).hits, "barrel"), name)
    ak.to_parquet(array, tmp_path / "own.parquet")
    for again in (ak.from_parquet(tmp_path / "own.parquet"), ak.from_buffers(*ak.to_buffers(array))):
        assert ak.sum(ak.num(again)) > 0
        np.testing.assert_equal(again.tolist(), array.tolist())
