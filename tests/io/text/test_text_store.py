"""Text files as people and programs save them give the same hits, or a message that names the cause."""

import gzip
import multiprocessing
import os
import re

import awkward as ak
import numpy as np
import pandas as pd
import pytest

import trackfit as tf
from trackfit.io.text import text_store
from trackfit.io.text.text_store import read_csv_columns

ROWS = [(3, 1.5, -2.25, 1030.5), (3, -4.5, 5.125, 60.5), (8, 7.75, 8.5, -90.25)]
POINTS = [[[1.5, -2.25, 1030.5], [-4.5, 5.125, 60.5]], [[7.75, 8.5, -90.25]]]
PLAIN = "event,x,y,z\n" + "".join(",".join(map(str, row)) + "\n" for row in ROWS)
BODY = PLAIN.partition("\n")[2]
GEANT4 = "#class tools::wcsv::ntuple\n#title Hits\n#separator 44\n#column int EventID\n" + "".join(
    f"#column double {axis}Position\n" for axis in "XYZ"
)

LAYOUTS = {
    "plain": PLAIN,
    "semicolons": PLAIN.replace(",", ";"),
    "decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "decimal commas between tabs": PLAIN.replace(",", "\t").replace(".", ","),
    "decimal commas between spaces": PLAIN.replace(",", " ").replace(".", ","),
    "quoted decimal commas": re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', PLAIN),
    "tabs": PLAIN.replace(",", "\t"),
    "spaces": PLAIN.replace(",", " "),
    "aligned": "".join("".join(f"{cell:>9}" for cell in line.split(",")) + " \n" for line in PLAIN.splitlines()),
    "spaces after commas": PLAIN.replace(",", ", "),
    "spaces after commas, with other points": "event, min_x, min_y, min_z, x, y, z\n"
    + re.sub(r"(?m)^(\d),", r"\1,-9,-9,-9,", BODY).replace(",", ", "),
    "a rule below the header": PLAIN.replace("z\n", "z\n-----------\n"),
    "dashes for units": PLAIN.replace("z\n", "z\n-,-,-,-\n"),
    "windows": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "old mac": PLAIN.replace("\n", "\r"),
    "no last newline": PLAIN.rstrip(),
    "titles": "Test beam 2024,,,\nRun,42,,\n,,,\n" + PLAIN + ",,,\n\n",
    "title with numbers": "Run 12 at 4.5 GeV\n1 2\n" + PLAIN.replace(",", " "),
    "comments": "# x, y and z of 3 hits\n" + PLAIN.replace("60.5\n", "60.5  # odd\n\n# 9,1,2,3\n"),
    "unusual name of events": "MCEventNumber,x,y,z\n" + BODY,
    "capitals": "Event ID,X,Y,Z\n" + BODY,
    "all quoted": re.sub(r"([^,\n]+)", r'"\1"', PLAIN),
    "trailing commas": PLAIN.replace("\n", ",\n"),
    "trailing commas in rows only": "event,x,y,z\n" + BODY.replace("\n", ",\n"),
    "header behind #": "# event x y z\n" + BODY.replace(",", " "),
    "header behind # with other separators": "# event x y z\n" + BODY,
    "geant4": GEANT4 + BODY,
    "row of units": "event,x,y,z\n,mm,mm,mm\n" + BODY,
    "repeated header": PLAIN.replace("8,7", "event,x,y,z\n8,7"),
    "row index": ",event,x,y,z\n" + "".join(f"{row},{line}\n" for row, line in enumerate(BODY.splitlines())),
    "other order": "z,event,y,x\n" + "".join(f"{z},{event},{y},{x}\n" for event, x, y, z in ROWS),
    "typeset minus": PLAIN.replace("-", "\u2212"),
    "thousands": PLAIN.replace("1030.5", '"1,030.5"'),
    "german thousands": PLAIN.replace(",", ";").replace(".", ",").replace("1030", "1.030"),
    "events as floats": PLAIN.replace("\n3,", "\n3.0e+00,"),
    "text and momenta": "event,x,y,z,px,py,pz,volume\n" + BODY.replace("\n", ',1,2,3,"World, 1"\n'),
    "prefixed": "evt,hit_x,hit_y,hit_z,vx,vy,vz\n" + BODY.replace("\n", ",0,0,0\n"),
}


@pytest.fixture(params=["polars", "cell by cell"])
def either_parser(request, monkeypatch):
    monkeypatch.setattr(text_store, "SMALL_BYTES", 0 if request.param == "polars" else 1 << 20)


def read(tmp_path, text, name="hits.csv", **options):
    (tmp_path / name).write_bytes(text.encode())
    return tf.read_hits(tmp_path / name, **options)


def points_of(hits):
    return [np.stack([event.x, event.y, event.z], axis=1).tolist() for event in hits]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("block_bytes", [16, 1 << 20])
@pytest.mark.usefixtures("either_parser")
def test_every_layout_gives_the_same_hits(tmp_path, monkeypatch, layout, block_bytes):
    monkeypatch.setattr(text_store, "BLOCK_BYTES", block_bytes)
    hits = read(tmp_path, LAYOUTS[layout])
    assert points_of(hits) == POINTS
    assert hits.event.tolist() == [[3, 3], [8]]
    assert hits.hit_id.tolist() == [[0, 1], [0]]
    assert [points_of(chunk)[0] for chunk in tf.iterate(tmp_path / "hits.csv", step_size=1)] == POINTS


@pytest.mark.parametrize("name", ["{} [cm]", "{}(cm)", "{}_cm", "{}/cm", "{} (CM)"])
@pytest.mark.parametrize("separator", ", ")
def test_units_in_the_header(tmp_path, name, separator):
    header = separator.join(["event", *map(name.format, "xyz")])
    hits = read(tmp_path, f"{header}\n{BODY.replace(',', separator)}")
    assert hits.x.tolist() == [[15.0, -45.0], [77.5]]


def test_units_apply_to_errors_and_must_not_contradict(tmp_path):
    assert read(tmp_path, "x,y,z,sigma\n1,2,3,0.5\n", units="cm").sigma.tolist() == [[5.0]]
    assert read(tmp_path, "x [m],y [m],z [m],sigma [µm]\n1,2,3,500\n").sigma.tolist() == [[0.5]]
    with pytest.raises(tf.TrackfitError, match="not in mm"):
        read(tmp_path, "x [cm],y [cm],z [cm]\n1,2,3\n", units="mm")
    with pytest.raises(tf.TrackfitError, match='"inch" is not a unit'):
        read(tmp_path, "x [inch],y [inch],z [inch]\n1,2,3\n")


def test_a_drift_time_has_the_unit_in_its_own_name(tmp_path):
    assert read(tmp_path, "x,y,z,drift_time [us]\n1,2,3,0.25\n").drift_time.tolist() == [[250.0]]
    assert read(tmp_path, "x,y,z,drift_time,t [us]\n1,2,3,250,1\n").drift_time.tolist() == [[250.0]]


def test_files_that_numpy_and_pandas_write(tmp_path):
    points = np.random.default_rng(1).normal(size=(6, 3))
    numbered = np.column_stack([[0, 0, 0, 1, 1, 1], points])
    np.savetxt(tmp_path / "bare.txt", points)
    np.savetxt(tmp_path / "events.txt", numbered)
    np.savetxt(tmp_path / "named.csv.gz", numbered, delimiter=",", header="event,x,y,z")
    pd.DataFrame(points).to_csv(tmp_path / "frame.csv", index=False)
    for name, events in [("bare.txt", 1), ("frame.csv", 1), ("events.txt", 2), ("named.csv.gz", 2)]:
        assert points_of(tf.read_hits(tmp_path / name)) == points.reshape(events, -1, 3).tolist()


def test_columns_with_no_header_are_not_guessed_where_in_doubt(tmp_path):
    text = "0.5 1.5 2.5 7 0.1\n3.5 4.5 5.5 8 0.2\n"
    with pytest.raises(tf.TrackfitError, match="no header"):
        read(tmp_path, text)
    assert len(read(tmp_path, text, columns={"x": 0, "y": 1, "z": 2, "event": 3})) == 2
    assert points_of(read(tmp_path, " Event ID : 97\n" + text)) == [[[0.5, 1.5, 2.5], [3.5, 4.5, 5.5]]]


def test_two_dimensional_hits(tmp_path):
    assert points_of(read(tmp_path, "event,x,y\n0,1,2\n")) == [[[1, 2, 0]]]
    assert points_of(read(tmp_path, "x,z\n1,2\n", columns={"y": None})) == [[[1, 0, 2]]]
    with pytest.raises(tf.TrackfitError, match="z_plane"):
        read(tmp_path, "x,y,z_plane\n1,2,3\n")


def test_a_file_for_each_event_as_trackml_and_acts_write(tmp_path):
    geometry_id = (8 << 56) | (4 << 36) | (123 << 8)
    for event in (21000, 7):
        (tmp_path / f"event{event:09}-hits.csv").write_text(
            f"geometry_id,tx,ty,tz,tpx,tpy,tpz\n{geometry_id},1,2,3,4,5,6"
        )
        (tmp_path / f"event{event:09}-particles.csv").write_text("vx,vy,vz\n0,0,0\n")
    hits = ak.flatten(tf.read_hits(tmp_path))
    assert hits.event.tolist() == [7, 21000]
    assert (hits[0].z, hits[0].volume_id, hits[0].layer_id, hits[0].module_id) == (3, 8, 4, 123)


@pytest.mark.usefixtures("either_parser")
def test_other_columns_are_carried_on_request(tmp_path, monkeypatch):
    monkeypatch.setattr(text_store, "BLOCK_BYTES", 32)
    monkeypatch.setattr(text_store, "SAMPLE_ROWS", 3)
    monkeypatch.setattr(text_store, "FEW_ROWS", 3)
    rows = "".join(f"{row},1,2,3,{row},{2**62 + 1},mu\n" for row in range(9)) + f"9,1,2,3,0.5,{2**62 + 1},pi\n"
    text = "event,x,y,z,time [ns],true_id,true_kind\n" + rows
    assert "time" not in read(tmp_path, text).fields
    hits = ak.flatten(read(tmp_path, text, keep=["time", "true_*"]))
    assert hits.time.tolist() == [*range(9), 0.5]
    assert (hits[9].true_id, hits[9].true_kind) == (2**62 + 1, "pi")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PLAIN.replace("5.125", "abc"), 'line 3: "abc" in column y is not a number'),
        (PLAIN.replace("1.5", "abc"), 'line 2: "abc" in column x'),
        ("x,y,z\n#DIV/0!,2,3\n4,5,6\n7,8,9\n", 'line 2: "#DIV/0!" in column x'),
        ("abc,2.5,3.5\n4.5,5.5,6.5\n7.5,8.5,9.5\n", 'line 1: "abc"'),
        ("# a\n\n" + PLAIN.replace("\n8", "\n\n# b\n8").replace("7.75", "nan"), "line 8: x is NaN"),
        (PLAIN.replace("60.5", ""), "line 3: z is NaN or missing"),
        (PLAIN.replace("\n8,", "\n8.5,"), "line 4: event is 8.5, but must be a whole number"),
        (PLAIN[:-9], "line 4: 4 values are expected, but it has 3. The file may be truncated"),
        (PLAIN.replace("60.5", "60,5"), "line 3: 4 values are expected, but it has 5"),
        (PLAIN.replace("1030.5", '"1,030"'), 'line 2: "1,030" in column z'),
        ("x\ty\tz\n1,502\t3\t4\n17\t3\t4\n", "may mark decimals or thousands"),
        (PLAIN.replace(",y,", ",w,"), 'no column "y"'),
        (PLAIN.replace(",z", ",x"), '2 columns named "x"'),
        ("a_x,a_y,a_z,b_x,b_y,b_z\n1,2,3,4,5,6\n", "a_{x,y,z}, b_{x,y,z}"),
        ("", "holds no table"),
        (PLAIN.encode("utf-16-le").decode(), "not a text table in UTF-8"),
    ],
)
@pytest.mark.usefixtures("either_parser")
def test_faults_are_named_with_their_file_and_line(tmp_path, text, message):
    with pytest.raises(tf.TrackfitError, match=r"hits\.csv.*" + re.escape(message)):
        read(tmp_path, text)


def test_a_truncated_gzip_file(tmp_path):
    (tmp_path / "hits.csv.gz").write_bytes(gzip.compress(PLAIN.encode())[:-12])
    with pytest.raises(tf.TrackfitError, match=r"hits\.csv\.gz is truncated"):
        tf.read_hits(tmp_path / "hits.csv.gz")


def test_a_file_with_no_events(tmp_path):
    hits = read(tmp_path, "event,x,y,z\n")
    assert len(hits) == 0
    assert hits.type.content == read(tmp_path, PLAIN).type.content


def test_any_table_as_a_frame(tmp_path):
    (tmp_path / "geyser.dat").write_text("# Old Faithful\neruptions  waiting\n3.6  79\n1.8  54\n")
    columns = read_csv_columns(tmp_path / "geyser.dat")
    assert {name: values.tolist() for name, values in columns.items()} == {"eruptions": [3.6, 1.8], "waiting": [79, 54]}


def geant4(columns, rows, separator=",", vector_separator=";"):
    marks = f"#separator {ord(separator)}\n#vector_separator {ord(vector_separator)}\n"
    table = rows.translate(str.maketrans(",;", separator + vector_separator))
    return "#class tools::wcsv::ntuple\n#title x y z\n" + marks + "".join(f"#column {c}\n" for c in columns) + table


@pytest.mark.usefixtures("either_parser")
@pytest.mark.parametrize("marks", [",;", ";,", "\t:"])
def test_all_that_geant4_writes(tmp_path, marks):
    columns = ["int Event ID", *(f"double Position {axis} (cm)" for axis in "XYZ"), "vector<double> edep"]
    hits = read(tmp_path, geant4(columns, BODY.replace("\n", "," + ";".join(["0.25"] * 9) + "\n"), *marks))
    assert (hits.x.tolist(), hits.event.tolist()) == ([[15, -45], [77.5]], [[3, 3], [8]])
    columns = [*(f"std::vector<double> {axis}" for axis in "xyz"), "int[] layer", "vector<float> charge"]
    hits = read(tmp_path, geant4(columns, "1.5;1.6,2;3,4;5,0;1,9\n,,,,\n1.7,2,3,4,8;8\n", *marks))
    assert (hits.x.tolist(), hits.layer_id.tolist()) == ([[1.5, 1.6], [], [1.7]], [[0, 1], [], [4]])
    assert "charge" not in hits.fields


@pytest.mark.usefixtures("either_parser")
@pytest.mark.parametrize(
    ("text", "options", "point"),
    [
        ("x:y:z\n1:2:3\n", {"sep": ":"}, [1, 2, 3]),
        ("x\ty\tz\n1,502\t3\t4\n17\t3\t4\n", {"decimal": ","}, [1.502, 3, 4]),
        ("x\ty\tz\n1,502\t3\t4\n17\t3\t4\n", {"decimal": ".", "sep": "tab"}, [1502, 3, 4]),
        ("x;y;z\n1.502;3;4\n", {"decimal": ","}, [1502, 3, 4]),
        ("x,y,z\n0,0,5\nz,y,x\n1,2,3\n", {"header": 2}, [3, 2, 1]),
        ("0,1,2\n3.5,4.5,5.5\n", {"header": None}, [0, 1, 2]),
        ("0.5 1.5 2.5 7\n", {"header": ["z", "y", "x", "event"]}, [2.5, 1.5, 0.5]),
    ],
)
def test_a_guess_can_be_overruled(tmp_path, text, options, point):
    assert points_of(read(tmp_path, text, **options))[0][0] == point


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork on this system")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_reads_a_large_file(tmp_path):
    (path := tmp_path / "hits.csv").write_text(
        "event,x,y,z\n" + "".join(f"{k // 9},{k}.5,1.5,2\n" for k in range(30_000))
    )
    in_parent = tf.read_hits(path)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert ak.array_equal(pool.apply_async(tf.read_hits, (path,)).get(timeout=120), in_parent)


@pytest.mark.parametrize(("unit", "ns"), [("sec", 1e9), ("usec", 1e3), ("PS", 1e-3), ("nanoseconds", 1.0)])
def test_units_of_time_as_people_spell_them(tmp_path, unit, ns):
    hits = read(tmp_path, f"x,y,z,t [{unit}],sigma_t\n1,2,3,2,1\n")
    assert (hits.t[0, 0], hits.sigma_t[0, 0]) == (2 * ns, ns)


def test_ticks_are_never_taken_for_ns(tmp_path):
    assert not {"t", "sigma_t"} & set(read(tmp_path, "x,y,z,t [ticks],sigma_t\n1,2,3,2,1\n").fields)
    with pytest.raises(tf.TrackfitError, match="no unit of time"):
        read(tmp_path, "x,y,z,t [ticks]\n1,2,3,2\n", columns={"t": "t [ticks]"})
    with pytest.raises(tf.TrackfitError, match="no unit of time"):
        read(tmp_path, "x,y,z,drift_time [TDC]\n1,2,3,2\n")
