"""A small event whose figures can be counted by hand."""

import json

import numpy as np
import pandas as pd
import pytest

import trackfit as tf
from trackfit.cli.main import main

# Particle 0 is found whole, 1 in halves, 2 with a noise hit, and 3 has too few hits to count.
OWNERS = [0] * 6 + [1] * 6 + [2] * 6 + [3] * 3 + [-1] * 4
LABELS = [10] * 6 + [11] * 3 + [12] * 3 + [13] * 5 + [-1] + [14] * 3 + [13, 15, 15, 15]


def save(folder, **tables):
    folder.mkdir(exist_ok=True)
    for name, columns in tables.items():
        pd.DataFrame({"event": 4} | columns).to_csv(folder / f"{name}.csv", index=False)
    return folder


@pytest.fixture
def folders(tmp_path):
    hit_ids = np.arange(len(OWNERS)) + 100
    particles = {
        "particle_id": [0, 1, 2, 3],
        "in_all": [1, 1, 1, 0],
        "in_short": [0, 0, 0, 1],
        "px": [0.5, 0.7, 3.0, 1.0],
        "py": 0,
        "pz": 0,
        "true_phi": [np.pi - 0.01, 0, 0, 0],
        "true_qop": [2.0, 1.0, -0.5, 1.0],
    }
    true_vertices = {"vertex_id": [0, 1, 2], "x": 0, "y": 0, "z": [0, 0.5, 30], "findable": [1, 1, 0]}
    tracks = {"track_id": [10, 13], "phi": [0.01 - np.pi, 0.04], "qop": [1.6, -0.4], "sigma_phi": 0.01}
    vertices = {"x": 0, "y": 0, "z": [0.4, 9, 0], "kind": ["primary", "primary", "v0"]}
    return (
        save(tmp_path / "out", labels={"hit_id": hit_ids, "track_id": LABELS}, tracks=tracks, vertices=vertices),
        save(
            tmp_path / "sim",
            truth={"hit_id": hit_ids, "particle_id": OWNERS},
            particles=particles,
            vertices=true_vertices,
        ),
    )


def test_figures(folders):
    result = tf.evaluate(*folders)
    expected = {
        "efficiency": 2 / 3,
        "efficiency_short": 1,
        "fakes": 3 / 6,
        "duplicates": 0,
        "bias_phi": 0.03,
        "pull_phi": 0.6827,
        "bias_p_relative": 0.25,
        "vertex_efficiency": 1 / 2,
        "vertex_fakes": 1 / 2,
        "vertex_bias_z": -0.1,
    }
    assert {name: result[name] for name in expected} == pytest.approx(expected)
    assert result.curve(bins=[0, 1, 2, 3])[["value", "count"]].fillna(-1).values.tolist() == [[0.5, 2], [-1, 0], [1, 1]]
    assert "67 ± 24" in repr(result) and "<table>" in result._repr_html_()


def test_a_looser_rule_makes_the_halves_duplicates(folders):
    (folders[1] / "rule.json").write_text('{"completeness": 0}')
    result = tf.evaluate(*folders)
    assert (result.efficiency, result.fakes, result.duplicates) == pytest.approx((1, 1 / 6, 1 / 4))


def test_without_particles_those_with_five_hits_count(folders):
    (folders[1] / "particles.csv").unlink()
    assert tf.evaluate(*folders).efficiency == pytest.approx(2 / 3)


def test_v0s_are_matched_by_their_tracks(tmp_path):
    hits = {"hit_id": np.arange(25)}
    particles = {"particle_id": range(7), "parent_id": [5, 5, 6, 6, -1, -1, -1], "in_all": [1] * 5 + [0, 0], "m": 0.5}
    v0s = {"positive_id": [10, 12, 14], "negative_id": [11, 14, 99], "mass": 0.503, "sigma_mass": 0.001}
    result = tf.evaluate(
        save(tmp_path / "out", labels=hits | {"track_id": np.arange(25) // 5 + 10}, v0s=v0s),
        save(tmp_path / "sim", truth=hits | {"particle_id": np.arange(25) // 5}, particles=particles),
    )
    assert [result[f"v0_{name}"] for name in ("efficiency", "fakes", "bias_mass")] == pytest.approx(
        [1 / 2, 2 / 3, 0.003]
    )


def test_the_command(folders, tmp_path, capsys):
    assert main(["evaluate", *map(str, folders), "--json", "--plot", str(tmp_path / "curves.png")]) == 0
    assert json.loads(capsys.readouterr().out)["fakes"]["value"] == 0.5
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")


def test_names_from_a_file_stay_text_in_html(folders):
    path = folders[1] / "particles.csv"
    path.write_text(path.read_text().replace("in_short", "in_<b>&"))
    assert "&lt;b&gt;&amp;" in tf.evaluate(*folders)._repr_html_()


def test_mistakes_are_named(folders, tmp_path):
    out, sim = folders
    other = save(tmp_path / "other", truth={"event": 5, "hit_id": [0], "particle_id": [0]})
    for call, message in [
        (lambda: tf.evaluate(sim, out), "holds no labels"),
        (lambda: tf.evaluate(out, tmp_path / "absent"), "does not exist"),
        (lambda: tf.evaluate(out, other), "Event 4 of the result"),
        (lambda: tf.evaluate(out, sim, population="shrot"), 'Did you mean "short"'),
        (lambda: tf.evaluate(out, sim)["width_phy"], 'Did you mean "width_phi"'),
        (lambda: tf.evaluate(out, sim).curve(against="mass"), "cannot be binned"),
        (lambda: tf.evaluate(out, sim).curve(bins=[2, 1]), "must rise"),
    ]:
        with pytest.raises(tf.TrackfitError, match=message):
            call()


def test_every_form_of_result_and_truth(tmp_path):
    sim = tf.simulate("barrel", 12, seed=3)
    reco = tf.reconstruct(sim.hits[4:9], "barrel")
    reco.write(tmp_path / "out.root")
    sim.write(tmp_path / "sim")
    expected = tf.evaluate(reco, tf.simulate("barrel", range(4, 9), seed=3))
    assert expected.efficiency > 0.9
    for result, truth in [(reco, sim), (reco, sim.truth), (tmp_path / "out.root", tmp_path / "sim")]:
        pd.testing.assert_frame_equal(tf.evaluate(result, truth).table, expected.table)
    counts = expected.curve()["count"]
    assert counts.min() >= 25 and counts.sum() == expected.efficiency.count
    with pytest.raises(tf.TrackfitError, match="holds a reconstruction"):
        sim.write(tmp_path / "out.root")
    assert tf.evaluate(reco, sim.labels[4:9]).efficiency == expected.efficiency
    with pytest.raises(tf.TrackfitError, match="each hit of each event"):
        tf.evaluate(reco, sim.labels[:5])
    with pytest.raises(tf.TrackfitError, match="hits that the truth lacks"):
        tf.evaluate(reco, tf.simulate("barrel", 12, seed=4))
