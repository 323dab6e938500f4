"""The command: what it writes, and that every failure is one line which leaves earlier output as it was."""

import gzip
import json
import signal
import subprocess
import sys
import time
from functools import partial

import numpy as np
import pandas as pd
import pytest
import uproot

import trackfit as tf
from trackfit.cli.main import main
from trackfit.pipeline.batch import job

COMMAND = [sys.executable, "-m", "trackfit", "reconstruct"]


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulated")
    tf.simulate("barrel", events=12, seed=2).write(folder)
    return pd.read_csv(folder / "hits.csv")[["event", "hit_id", "x", "y", "z"]]


@pytest.fixture
def folder(simulated, tmp_path, monkeypatch):
    """The current folder, with hits.csv and an earlier result."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", tf.__path__[0] + "/..")
    simulated.to_csv("hits.csv", index=False)
    assert reconstruct("hits.csv", "--events", "3", "--quiet") == 0
    return tmp_path


def reconstruct(*arguments):
    return main(["reconstruct", "--detector", "barrel", "-o", "out", *arguments])


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_the_output_and_the_summary(folder, simulated, capsys):
    (simulated.rename(columns={"x": "a"}) / [1, 1, 10, 10, 10]).to_csv("cm.csv", index=False)
    assert reconstruct("cm.csv", "--units", "cm", "--columns", "x=a", "--events", "2:10") == 0
    labels, tracks = pd.read_csv("out/labels.csv"), pd.read_csv("out/tracks.csv")
    chosen = simulated[simulated.event.between(2, 9)]
    assert labels[["event", "hit_id"]].to_numpy().tolist() == chosen[["event", "hit_id"]].to_numpy().tolist()
    assert labels.track_id.tolist() == tf.reconstruct(chosen, "barrel").tables["labels"]["track_id"].tolist()
    assert f"8 events with {len(labels):,} hits: {len(tracks):,} tracks" in capsys.readouterr().out
    meta = json.loads((folder / "out/meta.json").read_text())
    assert (meta["trackfit_version"], meta["detector"]["name"]) == (tf.__version__, "barrel")
    assert meta["settings"]["units"] == "cm"


def test_two_dimensional_hits(folder, capsys):
    tf.simulate("barrel", events=3, seed=1, gun={"pt": 2.0, "eta": 0.0, "count": 1}).write("gun")
    pd.read_csv("gun/hits.csv")[["event", "x", "y"]].to_csv("flat.csv", index=False)
    assert reconstruct("flat.csv", "--columns", "z=") == 0
    assert "put at z = 0" in capsys.readouterr().out
    assert tf.read_result("out").tracks.pt[:, 0].tolist() == pytest.approx([2.0] * 3, rel=0.1)


def spoil(frame):
    frame.assign(y=frame.y.mask(frame.index == len(frame) - 1)).to_csv("nan.csv", index=False)
    frame.assign(z=frame.z.astype(object).mask(frame.index == 300, "oops")).to_csv("text.csv", index=False)
    frame.drop(columns="y").to_csv("no_y.csv", index=False)
    frame.drop(columns="z").to_csv("no_z.csv", index=False)
    (frame / [1, 1, 10, 10, 10]).to_csv("cm.csv", index=False)
    with open("cut.csv.gz", "wb") as cut, open("wrong.toml", "w") as wrong:
        cut.write(gzip.compress(frame.to_csv(index=False).encode())[:2000])
        wrong.write("[feild]\nuniform = 2\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.csv"], "missing.csv does not exist"),
        (["nan.csv", "--step-size", "2"], "y is NaN"),
        (["hits.csv", "text.csv"], 'text.csv, line 302: "oops" in column z'),
        (["no_y.csv"], 'no_y.csv has no column "y"'),
        (["no_z.csv"], 'no_z.csv has no column "z"'),
        (["cut.csv.gz"], "cut.csv.gz is truncated"),
        (["cm.csv"], "--units cm"),
        (["cm.csv", "--step-size", "1"], "do not lie in the detector"),
        (["hits.csv", "--detector", "wrong.toml"], 'Did you mean "field"'),
        (["hits.csv", "--detector", "barel"], 'Did you mean "barrel"'),
        (["hits.csv", "--units", "inch"], "not a unit"),
        (["hits.csv", "--workers", "0"], "at least 1"),
        (["hits.csv", "--sigma", "-1"], "sigma must be"),
        (["hits.csv", "-o", "hits.csv"], "Name a folder"),
        (["hits.csv", "-o", "hits.csv/out"], "Cannot write hits.csv/out"),
    ],
)
def test_a_fault_is_one_line_and_changes_nothing(folder, simulated, capsys, arguments, message):
    spoil(simulated)
    before = contents(folder)
    assert reconstruct(*arguments) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
    assert contents(folder) == before


def test_an_input_is_never_replaced(folder, capsys):
    tf.simulate("barrel", events=2, seed=1).write("run.root")
    (folder / "hits.csv").rename("labels.csv")
    before = contents(folder)
    for arguments in (["*.root", "-o", "run.root"], ["labels.csv", "-o", "."]):
        assert reconstruct(*arguments) == 1
        assert "would replace the input" in capsys.readouterr().err
    assert contents(folder) == before


def test_an_event_past_the_limit(folder, monkeypatch, capsys):
    assert job.MAX_HITS_IN_AN_EVENT > 1_000_000
    monkeypatch.setattr(job, "MAX_HITS_IN_AN_EVENT", 10)
    assert reconstruct("hits.csv") == 1
    assert "more than 10 hits, which is the limit" in capsys.readouterr().err


@pytest.mark.parametrize("output", ["out", "out.root", "out.parquet"])
def test_a_full_disk(folder, capsys, output):
    resource = pytest.importorskip("resource")
    assert reconstruct("hits.csv", "--events", "3", "-o", output) == 0
    before, limits = contents(folder), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))  # writes past this size fail, as on a full disk
    try:
        status = reconstruct("hits.csv", "-o", output)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 1
    assert f"Cannot write {output}: the disk is full" in capsys.readouterr().err
    assert contents(folder) == before


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("stop", ["SIGINT", "SIGKILL"])
def test_ctrl_c_or_a_kill_and_then_resuming(folder, capsys, stop):
    arguments = [*["hits.csv"] * 25, "--step-size", "2"]
    before = contents(folder / "out")
    line = [*COMMAND, *arguments, "--detector", "barrel", "-o", "out"]
    heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job inherits it as ignored
    with subprocess.Popen(line, stderr=subprocess.PIPE, preexec_fn=heed_ctrl_c) as run:
        while run.poll() is None and len(list(folder.glob("out.resume/*.chunk"))) < 3:
            time.sleep(0.005)
        run.send_signal(getattr(signal, stop))
        message = run.stderr.read().decode()
    if stop == "SIGINT":
        assert run.returncode == 130
        assert message.startswith("trackfit: interrupted. Kept") and message.count("\n") == 1
        assert contents(folder / "out") == before
    assert len(tf.read_result("out")) == 3
    assert reconstruct(*arguments) == 0
    assert "Resumed" in capsys.readouterr().out
    assert pd.read_csv("out/events.csv").event.tolist() == list(range(12 * 25))
    assert contents(folder).keys() == {*before, folder / "out", folder / "hits.csv"}


def test_the_options_for_text_and_joined_runs(folder, simulated):
    run = simulated[simulated.event < 2].drop(columns="hit_id")
    pd.concat([run, run]).to_csv("joined.txt", sep=":", decimal=",", header=False, index=False)
    layout = ["joined.txt", "--sep", ":", "--decimal", ",", "--header", "event,x,y,z"]
    assert reconstruct(*layout) != 0
    assert reconstruct(*layout, "--repeated-events", "separate", "--step-size", "3") == 0
    result = tf.read_result("out")
    assert (result.events.event.tolist(), result.events.input_event.tolist()) == ([0, 1, 2, 3], [0, 1, 0, 1])
    assert result.labels[2:].tolist() == result.labels[:2].tolist()
    assert main(["show", "out", "--event", "3", "-o", "event.png"]) == 0  # reads the input again, in the same way


@pytest.mark.parametrize("output", ["out", "out.root", "out.parquet"])
def test_collections_and_huge_event_numbers(folder, output):
    hits = tf.read_hits("hits.csv", events=2)[["x", "y", "z"]]
    with uproot.recreate("parts.root") as file:
        file.mktree("t", {"event": np.array([7, 2**64 - 1], np.uint64), "a": hits[:, :50], "b": hits[:, 50:]})
    assert reconstruct("parts.root", "--columns", "x=a_x+b_x", "-o", output) == 0
    result = tf.read_result(output)
    assert result.events.input_event.tolist() == [7, 2**64 - 1]
    assert result.residuals.collection[1, 49:51].tolist() == [0, 1]
    assert result.labels.tolist() == tf.reconstruct(hits, "barrel").labels.tolist()


def test_a_time_that_is_kept_reaches_the_labels(folder, simulated):
    simulated.assign(t=simulated.event * 25.0).to_csv("timed.csv", index=False)
    assert main(["reconstruct", "timed.csv", "--detector", "barrel", "--keep", "t", "-o", "timed/", "--quiet"]) == 0
    assert pd.read_csv("timed/labels.csv").t.tolist() == (simulated.event * 25.0).tolist()
