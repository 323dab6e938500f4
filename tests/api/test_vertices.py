"""The forms in which tracks go in and vertices come out, and vertices from hits."""

import awkward as ak
import numpy as np
import pytest
from vertexing.toys import K0S, PION, decay, measured, momenta

import trackfit as tf

FINDERS = [tf.find_vertices, tf.find_v0s, tf.find_kinks, tf.impact_parameters]


@pytest.fixture(scope="module")
def reco():
    return tf.reconstruct(tf.simulate("barrel", 30, seed=1).hits, "barrel")


def test_reconstruct_gives_what_the_finders_give(reco):
    found = tf.find_vertices(reco, "barrel")
    assert ak.array_equal(found[reco.vertices.fields], reco.vertices, check_regular=False)
    assert ak.flatten(found.tracks.track_id, axis=2).tolist() == reco.vertex_tracks.track_id.tolist()
    assert tf.find_v0s(reco, "barrel").tolist() == reco.v0s.tolist() and ak.sum(ak.num(reco.v0s)) > 10
    assert ak.all(reco.vertices[reco.v0s.vertex_id].kind == "v0")
    assert ak.all(reco.vertices[reco.tracks.primary_id[reco.tracks.is_valid]].kind == "primary")


def test_memberships_of_a_track_sum_to_one_at_most(reco):
    for links in reco.vertex_tracks:
        assert np.bincount(ak.to_numpy(links.track_id), ak.to_numpy(links.membership)).max() < 1 + 1e-9


def test_an_event_alone_or_among_others(reco):
    whole = tf.find_vertices(reco.tracks, "barrel")
    assert tf.find_vertices(reco.tracks[7], "barrel").tolist() == whole[7].tolist()
    assert tf.find_vertices(reco.tracks[[9, 7]], "barrel").tolist() == whole[[9, 7]].tolist()


def test_one_worker_or_two():
    rng = np.random.default_rng(1)
    tracks = measured(rng, rng.normal(0, (0, 0, 40), (2000, 1, 3)), momenta(rng, (2000, 10)), np.ones((2000, 10)))
    assert ak.array_equal(*(tf.find_vertices(tracks, "barrel", workers=n) for n in (1, 2)))
    np.testing.assert_array_equal(*(tf.fit_vertex(tracks, "barrel", workers=n).position for n in (1, 2)))


def test_links_of_a_selection_keep_their_track_ids(reco):
    is_hard = reco.tracks.pt > 0.6
    for selection in (reco.tracks[is_hard], reco.tracks.mask[is_hard]):
        linked = ak.flatten(tf.find_vertices(selection, "barrel").tracks.track_id, axis=2)
        assert ak.sum(ak.num(linked)) > 100 and ak.all(is_hard[linked])


@pytest.mark.parametrize("finder", FINDERS)
def test_empty_input_gives_the_same_types(reco, finder):
    full = finder(reco.tracks, detector="barrel").type.content
    for tracks in (reco.tracks[:0], reco.tracks[:, :0], reco.tracks[:, :1]):
        result = finder(tracks, detector="barrel")
        assert result.type.content == full and len(result) == len(tracks)


def test_k0s_that_decays_80_mm_from_the_axis():
    daughters = decay(np.random.default_rng(2), np.array([1.5, 0.0, 0.3]), K0S, (PION, PION))
    particles = dict(zip(("px", "py", "pz"), daughters.T, strict=True))
    particles |= {"pdg": [211, -211], "vx": [80.0] * 2, "vy": [0.0] * 2, "vz": [16.0] * 2}
    reco = tf.reconstruct(tf.simulate("barrel", 1, seed=1, particles=particles).hits, "barrel")
    (v0,) = reco.v0s[0]
    assert v0.species == "k0s" and abs(v0.mass - K0S) < 0.015
    np.testing.assert_allclose([v0.x, v0.y, v0.z], [80, 0, 16], atol=1.5)


def test_vertices_in_a_field_map():
    sim = tf.simulate("spectrometer", 200, seed=1)
    found = tf.reconstruct(sim.hits, "spectrometer").vertices
    found = found[found.kind == "primary"]
    assert ak.mean(ak.num(found) == 1) > 0.95
    pulls = ak.drop_none((ak.firsts(found).z - sim.vertices[:, 0].z) / ak.firsts(found).sigma_z)
    assert np.diff(np.percentile(pulls, [16, 84])) / 2 == pytest.approx(1.0, abs=0.2)


def test_links_reach_the_output_files(reco, tmp_path):
    reco.write(tmp_path / "out")
    header = (tmp_path / "out" / "vertex_tracks.csv").read_text().partition("\n")[0]
    assert header.startswith("event,vertex_id,track_id,membership")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda tracks: tf.fit_vertex(tracks), "magnetic field"),
        (lambda tracks: tf.fit_vertex(tracks, field=2.0, beam=True), "beam"),
        (lambda tracks: tf.fit_vertex(tracks, field=2.0, sigma=0.1), "all of these have one"),
        (lambda tracks: tf.fit_vertex(tracks, field=2.0).mass([PION] * 2), "one for each"),
        (lambda tracks: tf.find_vertices(tracks, field=2.0, beam={"sigma": 1.0}), "beam.sigma"),
        (lambda tracks: tf.find_vertices(tracks, "barrel", beam=False), "always uses the beam"),
        (lambda tracks: tf.find_vertices(tracks[["px", "py"]], "barrel"), "lack the columns"),
        (lambda tracks: tf.find_vertices(np.zeros((3, 3)), "barrel"), "make_tracks"),
        (lambda _: tf.make_perigee_tracks(np.ones((2, 5)), field=2.0, reference=(np.nan, 0, 0)), "one point"),
        (lambda tracks: tf.impact_parameters(tracks, [1, 2], "barrel"), "one point"),
    ],
)
def test_bad_arguments_are_explained(reco, call, message):
    with pytest.raises(tf.TrackfitError, match=message):
        call(reco.tracks[0])


def test_v0s_are_fitted_from_their_vertices_and_as_their_species():
    """Tracks alone carry the scattering and the energy loss of the layers that their parent crossed."""
    sim = tf.simulate(
        "barrel", 500, gun={"particle": "Lambda", "pt": [0.6, 1.5]}, collisions={"multiplicity": 8}, seed=2
    )
    reco = tf.reconstruct(sim.hits, "barrel")
    refitted, plain = (
        ak.flatten(v0s[(v0s.species == "lambda") & (np.hypot(v0s.x, v0s.y) > 40)])
        for v0s in (reco.v0s, tf.find_v0s(reco.tracks, "barrel"))
    )
    assert len(refitted) > 60
    assert np.median(refitted.sigma_mass) < 0.95 * np.median(plain.sigma_mass)
    pulls = (refitted.mass - 1.115683) / refitted.sigma_mass
    assert abs(np.median(pulls)) < 0.3
    assert np.diff(np.percentile(pulls, [15.9, 84.1]))[0] / 2 == pytest.approx(1, abs=0.25)
