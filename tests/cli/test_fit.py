import json

import numpy as np
import pandas as pd
import pytest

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
        ("event,x,y\n1,1,2\n2,3,4\n", [], "several events"),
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
