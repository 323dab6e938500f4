import awkward as ak
import numpy as np
import pandas as pd
import pytest

import trackfit as tf
from trackfit.io.results.joining_jobs import read_tables


def assert_same(tables, others):
    for name, table in tables.items():
        assert np.array_equal(table.events, others[name].events) and np.array_equal(table.offsets, others[name].offsets)
        for key, column in table.columns.items():
            np.testing.assert_array_equal(column, others[name][key], f"{name}.{key}")


def test_an_event_follows_from_the_seed_and_its_number():
    whole = tf.simulate("barrel", 400, seed=5, workers=2)
    assert_same(whole.tables, tf.simulate("barrel", 400, seed=5, workers=1).tables)
    for event in (7, 399):
        part = {name: table.part(event, event + 1) for name, table in whole.tables.items()}
        assert_same(part, tf.simulate("barrel", [event], seed=5).tables)
    other_seed = tf.simulate("barrel", 400, seed=6)
    assert not np.isin(whole.tables["hits"]["x"], other_seed.tables["hits"]["x"]).any()


def test_so_does_an_event_in_gas():
    whole = tf.simulate("tpc", 6, seed=5)
    assert_same(
        {name: table.part(5, 6) for name, table in whole.tables.items()}, tf.simulate("tpc", [5], seed=5).tables
    )


def test_truth_agrees_with_the_hits_whose_order_hides_it():
    sim = tf.simulate("barrel", 1, collisions={"pileup": 50})
    labels = np.asarray(sim.labels[0])
    assert np.array_equal(np.bincount(labels[labels >= 0], minlength=len(sim.particles[0])), sim.particles.nhits[0])
    assert abs(np.corrcoef(labels, np.arange(len(labels)))[0, 1]) < 0.05


def test_loopers_with_many_hits_lose_none():
    barrel = tf.load_detector("barrel").changed({"source.max_turns": 30})
    gun = {"particle": "e-", "pt": 0.1, "eta": 0.01}
    sim = tf.simulate(barrel, 20, gun=gun, noise=0)
    assert ak.mean(sim.particles.nhits) > 40 and ak.all(ak.num(sim.hits) == sim.particles.nhits[:, 0])
    assert ak.array_equal(sim.hits.x[19], tf.simulate(barrel, [19], gun=gun, noise=0).hits.x[0])


def test_no_events():
    none, some = tf.simulate("barrel", 0), tf.simulate("barrel", 1)
    assert len(none.hits) == 0 and none.particles.type.content == some.particles.type.content


def test_own_particles_in_every_form(tmp_path):
    columns = {
        "event": [4, 9, 4],
        "pdg": [211, 310, -13],
        "px": [1, 0.5, -2],
        "py": [0, 1, 1],
        "pz": [0.5, 0, 0],
        "vz": 3,
    }
    sim = tf.simulate("barrel", particles=columns, noise=0)
    assert sim.particles.pdg.tolist() == [[211, -13], [310, 211, -211]]
    assert sim.particles.q.tolist() == [[1, 1], [0, 1, -1]] and sim.vertices.z.tolist() == [[3], [3]]
    pd.DataFrame(columns).to_csv(tmp_path / "mine.csv", index=False, sep=";")
    for form in (pd.DataFrame(columns), tmp_path / "mine.csv", pd.DataFrame(columns).to_records()):
        assert_same(sim.tables, tf.simulate("barrel", particles=form, noise=0).tables)
    assert ak.num(tf.simulate("barrel", [3, 4], particles=columns).particles).tolist() == [0, 2]
    jagged = ak.Array([[{"px": 1, "py": 0, "pz": 0, "charge": -1, "mass": 0.5}], [], []])
    assert tf.simulate("barrel", particles=jagged).particles.m.tolist() == [[0.5], [], []]


def test_names_and_units_in_a_header(tmp_path):
    (tmp_path / "mine.csv").write_text(
        "EventID,PDG code,Px [MeV/c],Py [MeV/c],Pz (GeV),vtx_z [cm]\n1,13,500,0,2,3\n2,13,0,9,0,0\n"
    )
    particles = tf.simulate("barrel", particles=tmp_path / "mine.csv").particles
    assert len(particles) == 2 and [particles[0, 0][name] for name in ("px", "pz", "vz")] == [0.5, 2, 30]


def test_listed_daughters_replace_the_decay():
    first = tf.simulate("barrel", 3, gun={"particle": "Lambda", "count": 2})
    again = tf.simulate("barrel", particles=first.particles, seed=9)
    for name in ("parent_id", "vertex_id", "pdg", "vx", "px"):
        assert again.particles[name].tolist() == first.particles[name].tolist()


@pytest.mark.parametrize("name", ["out", "out.root"])
def test_written_and_read(tmp_path, name):
    sim = tf.simulate("spectrometer", 3, seed=2)
    sim.write(tmp_path / name)
    tables, meta = read_tables(tmp_path / name)
    assert_same(sim.tables, tables)
    assert_same(sim.tables, tf.simulate(meta["detector"], 3, seed=meta["seed"]).tables)


MUON = {"px": 1, "py": 0, "pz": 0, "pdg": 13}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"events": -1}, "events is a whole count"),
        ({"events": 2.5}, "events is a whole count"),
        ({"events": 10**12}, "up to 100,000,000"),
        ({"events": [1, 1]}, "twice"),
        ({"seed": -1}, "seed"),
        ({"gun": {"particle": "mu"}}, "not a known particle"),
        ({"gun": {"pT": 1}}, "gun.pT: unknown key"),
        ({"gun": {"pt": 1, "momentum": 2}}, "only one of"),
        ({"gun": {"pt": (3, 1)}}, "lower limit"),
        ({"gun": 3}, "dict of keys"),
        ({"collisions": {"pileup": 10**9}}, "over the limit"),
        ({"noise": -1}, "noise"),
        ({"gun": {}, "particles": MUON}, "not both"),
        ({"particles": {"px": [1]}}, "need px, py, pz"),
        ({"particles": MUON | {"px": [1, np.nan]}}, "row 1: px"),
        ({"particles": MUON | {"px": 0}}, "momentum is 0"),
        ({"particles": MUON | {"pdg": 3334}}, "3334. Add the columns q and m"),
        ({"particles": MUON | {"z": 5}}, "vx, vy and vz"),
        ({"particles": MUON | {"px": [1, 2], "py": [1, 2, 3]}}, "differ in length"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(tf.TrackfitError, match=message):
        tf.simulate("barrel", **arguments)


@pytest.mark.parametrize("name", ["EventID", "evt", "EventNb", "evnt"])
def test_particles_name_their_events_as_hits_do(name):
    columns = {name: [4, 4, 9], "pdg": 13, "px": 1.0, "py": 0.0, "pz": 0.0}
    assert ak.num(tf.simulate("barrel", particles=columns).particles).tolist() == [2, 1]
