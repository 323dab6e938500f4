import json

import numpy as np
import pandas as pd
import pytest

import trackfit as tf
from trackfit.cli.main import main

RING = np.c_[3 + 2 * np.cos(np.arange(20)), 2 * np.sin(np.arange(20))].round(3)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("x,y,label\n", lambda i, x, y: f"{x},{y},7\n"),
        ("", lambda i, x, y: f"{x} {y}\n"),
        ("\ufeffid;X [mm];Y [mm]\r\n", lambda i, x, y: f"{i};{x};{y}\r\n".replace(".", ",")),
        ("rownames,eruptions,waiting,note\n", lambda i, x, y: f"{i},{x},{y},ok\n"),
        (",a,b\n", lambda i, x, y: f"{i},{x},{y}\n"),
    ],
)
def test_files_as_people_save_them_give_the_same_circle(header, row, tmp_path):
    (tmp_path / "in.csv").write_bytes((header + "".join(row(i, *point) for i, point in enumerate(RING))).encode())
    assert main(["fit", "in.csv", "--shapes", "circle=1", "-o", "out.json"]) == 0
    (circle,) = json.loads((tmp_path / "out.json").read_text())["prototypes"]
    assert [*circle["parameters"]["center"], circle["parameters"]["radius"]] == pytest.approx([3, 0, 2], abs=1e-3)


def test_labelled_points_and_a_picture(tmp_path, capsys):
    np.savetxt("in.csv", np.vstack([RING, [3, 0]]), delimiter=",", header="x,y")
    options = ["--bounds", "radius=1:", "--membership", "fuzzy", "--plot", "out.png", "-o", "out.csv"]
    assert main(["fit", "in.csv", "--shapes", "line,circle", *options]) == 0
    assert "1 circle in 21 points" in capsys.readouterr().out
    table = pd.read_csv("out.csv")
    assert table.label.tolist() == [0] * 20 + [-1]
    assert table.membership_0.to_numpy() == pytest.approx([1] * 20 + [0], abs=0.01)
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("x,y\n1,2\n3,\n4,5\n", [], "row 2"),
        ("event,x,y\n1,1,2\n2,3,4\n", ["-o", "out.csv"], "Name a folder"),
        ("x [cm],y [mm]\n1,2\n3,4\n", [], "one unit"),
        ("x,y\n1,2\n3,4\n", ["-o", "in.csv"], "is the input"),
        ("x,y\n1,2\n3,4\n", ["-o", "out.txt"], ".json"),
        ("x,y\n1,2\n3,4\n", ["--shapes", "line=two"], "line=two"),
        ("x,y\n1,2\n3,4\n", ["--columns", "x,yy"], '"y"'),
    ],
)
def test_mistakes_are_explained(text, options, message, tmp_path, capsys):
    (tmp_path / "in.csv").write_text(text)
    assert main(["fit", "in.csv", "--shapes", "line=1", *options]) == 1
    assert message in capsys.readouterr().err
    assert (tmp_path / "in.csv").read_text() == text


@pytest.mark.parametrize(("name", "text"), [("out.csv", "x,y,label\n1,2,0\n"), ("out.json", '{"mine": 1}')])
def test_only_an_earlier_fit_is_replaced(name, text, tmp_path, capsys):
    np.savetxt("in.csv", RING, delimiter=",", header="x,y")
    assert main(["fit", "in.csv", "--shapes", "circle=1", "-o", name]) == 0
    first = (tmp_path / name).read_text()
    assert main(["fit", "in.csv", "--shapes", "point=2", "--no-noise", "-o", name]) == 0
    assert (tmp_path / name).read_text() != first
    (tmp_path / name).write_text(text)
    assert main(["fit", "in.csv", "--shapes", "circle=1", "-o", name]) == 1
    assert "not as trackfit wrote it" in capsys.readouterr().err
    assert (tmp_path / name).read_text() == text


def write_rings(name, first_event=0):
    """Three events, each a ring with a line that starts on it."""
    spoke = np.linspace((5.05, 0), (9, 0), 20)
    points = np.tile(np.vstack([RING, spoke]), (3, 1)) + np.random.default_rng(first_event).normal(0, 0.01, (120, 2))
    table = pd.DataFrame(points, columns=["a", "b"]).assign(event=first_event + np.arange(120) // 40, w=2.0, tag=5)
    table.to_csv(name, index=False)


@pytest.mark.parametrize("output", ["out", "out.root", "out.parquet"])
def test_events_are_fitted_stored_and_shown(output, tmp_path, capsys):
    write_rings("run1.csv")
    write_rings("run2.csv", 3)
    options = ["--shapes", "line,circle", "--columns", "a,b", "--weights", "w", "--keep", "tag", "--step-size", "2"]
    assert main(["fit", "run*.csv", *options, "-o", output, "--plot", "first.png"]) == 0
    assert "6 events with 240 hits: 12 shapes and 6 vertex candidates" in capsys.readouterr().out
    shapes = tf.read_result(output)
    assert np.mean(shapes.labels.to_numpy() == [1] * 20 + [0] * 20) > 0.95
    assert shapes.vertices.x[:, 0].tolist() == pytest.approx([5] * 6, abs=0.03)
    assert (set(shapes.tables["labels"]["tag"]), set(shapes[4].weights)) == ({5}, {2})
    assert main(["show", output, "--event", "4", "-o", "event.png"]) == 0
    assert "Event 4: 40 hits, 1 line, 1 circle" in capsys.readouterr().out
    assert all((tmp_path / name).read_bytes().startswith(b"\x89PNG") for name in ("first.png", "event.png"))


def test_the_results_of_jobs_join():
    write_rings("run.csv")
    for name, events in (("a.root", "1"), ("b.parquet", "1:"), ("all", "3")):
        assert (
            main(["fit", "run.csv", "--shapes", "line,circle", "--columns", "x=a,y=b", "--events", events, "-o", name])
            == 0
        )
    joined, whole = tf.read_result(["a.root", "b.parquet"]), tf.read_result("all")
    assert joined.vertices.tolist() == whole.vertices.tolist()
    assert list(pd.read_csv("all/labels.csv"))[:3] == ["event", "hit_id", "prototype_id"]


def test_events_with_no_output_are_summarised(capsys):
    write_rings("run.csv")
    assert main(["fit", "run.csv", "--shapes", "line,circle", "--columns", "a,b", "--weights", "w"]) == 0
    assert "Shapes in 3 events" in capsys.readouterr().out


def test_a_job_on_a_cluster_gives_the_same():
    distributed = pytest.importorskip("distributed")
    write_rings("run.csv")
    options = {"columns": {"x": "a", "y": "b"}, "membership": "fuzzy", "step_size": 1}
    with distributed.Client(processes=False, n_workers=1, dashboard_address=None) as client:
        tf.fit_files("run.csv", ["line", "circle"], output="far.root", client=client, **options)
    tf.fit_files("run.csv", ["line", "circle"], output="near.root", **options)
    assert tf.read_result("far.root").memberships.tolist() == tf.read_result("near.root").memberships.tolist()
