import re

import awkward as ak
import numpy as np
import pytest

import trackfit as tf
from trackfit.calibration import diagnosis
from trackfit.cli.main import main
from trackfit.pipeline import description_check

BARREL, TELESCOPE = tf.load_detector("barrel"), tf.load_detector("telescope")
PIONS = {"particle": ["pi+", "pi-"], "count": 15, "pt": (0.3, 3)}


@pytest.fixture(autouse=True)
def _nothing_cleared():
    description_check._cleared.cache_clear()


def hits_of(detector, events=30, **source):
    return tf.simulate(detector, events, seed=1, **source).hits


@pytest.mark.parametrize(
    ("real", "described", "cause"),
    [
        (BARREL.misaligned(0.2), BARREL, "misaligned, by up to 0.[2-6].* `trackfit calibrate"),
        (TELESCOPE.changed(alignment=[{"layer": 5, "shift": [0, 2, 0]}]), TELESCOPE, "misaligned.*on layer 5"),
        (TELESCOPE.changed({"planes[0].resolution": 0.2}), TELESCOPE, r"lie [78][.\d]* times further"),
        (BARREL.changed({"beam.center": [0.5, 0, 0]}), BARREL, r"come from \(0\.[45]\d*, "),
        (BARREL, BARREL.changed({"field.uniform": 0}), "no field, but the tracks bend as in one along z"),
        (BARREL, BARREL.changed({"field.uniform": 20}), "20 T were ten or more times too strong"),
    ],
)
def test_a_wrong_description_is_refused_with_its_cause(real, described, cause):
    hits = hits_of(real, **({"gun": PIONS} if real.cylinders else {}))
    with pytest.raises(tf.TrackfitError, match=f"{cause}.*check=False"):
        tf.reconstruct(hits, described)
    assert len(tf.reconstruct(hits, described, check=False).tracks) == 30


def test_calibrating_mends_a_misplaced_beam_and_its_vertices():
    hits = hits_of(BARREL.changed({"beam.center": [0.5, 0, 0]}), 150, gun=PIONS | {"count": 3, "pt": (0.5, 3)})
    vertices = tf.reconstruct(hits, BARREL, calibrate=True).vertices
    assert ak.mean(vertices.x[vertices.kind == "primary"]) == pytest.approx(0.5, abs=0.01)
    assert ak.sum(vertices.kind == "primary") > 143


@pytest.mark.parametrize(
    ("real", "described", "source"),
    [
        (BARREL, BARREL, {"noise": 2000, "events": 3}),
        (BARREL, BARREL, {"cosmics": {}, "events": 200}),
        ("spectrometer", "spectrometer", {"gun": {"particle": "K0S", "count": 5}, "events": 500}),
        ("velo", "velo", {"cosmics": {}, "events": 1500}),
        (BARREL, BARREL, {"gun": PIONS | {"particle": "proton", "pt": (0.25, 0.4)}}),
        (BARREL, BARREL, {"gun": {"particle": "K0S", "count": 8}}),
        (BARREL.changed({"cylinders[1].efficiency": 0.4}), BARREL, {}),
        (BARREL.changed({"beam.sigma": [1, 1, 40]}), BARREL, {}),
        (BARREL, BARREL.changed({"cylinders[1].resolution": 0.3}), {"noise": 500}),
        (TELESCOPE, TELESCOPE, {"gun": {"momentum": 0.3}}),
        (TELESCOPE, TELESCOPE, {"gun": {"count": 1, "vertices": 1}, "noise": 300}),
    ],
)
def test_noise_holes_soft_particles_and_wide_errors_are_no_reason(real, described, source):
    tf.reconstruct(hits_of(real, **source), described)


def test_a_loop_over_noisy_events_looks_closely_only_once(monkeypatch):
    looks = []
    monkeypatch.setattr(diagnosis, "diagnose", lambda *arguments: looks.append(1))
    for event in hits_of(BARREL, 6, noise=3000):
        tf.reconstruct(event, BARREL)
    assert len(looks) == 1


def test_the_command_stops_before_it_writes(tmp_path, capsys):
    tf.simulate(TELESCOPE.misaligned(0.3), 30).write(tmp_path / "run")
    command = [
        "reconstruct",
        str(tmp_path / "run" / "hits.csv"),
        "--detector",
        "telescope",
        "-o",
        str(tmp_path / "out"),
    ]
    assert main(command) == 1
    assert "misaligned" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
    assert main([*command, "--no-check"]) == 0


def test_a_run_that_goes_bad_later_finishes_and_names_the_events(tmp_path, caplog):
    parts = [tf.simulate(TELESCOPE, range(200)), tf.simulate(TELESCOPE.misaligned(0.5), range(200, 300))]
    hits = ak.concatenate([part.hits for part in parts])
    tf.reconstruct(hits[:200], TELESCOPE)
    assert not caplog.text
    columns = {name: ak.flatten(hits[name]).to_numpy() for name in ("event", "x", "y", "z")}
    np.savez(tmp_path / "run.npz", **columns)
    tf.reconstruct(hits, TELESCOPE)
    tf.reconstruct_files(tmp_path / "run.npz", TELESCOPE, output=tmp_path / "out.parquet", step_size=7)
    ranges = [re.match(r"Events (\d+) to (\d+) fit", message).groups() for message in caplog.messages]
    assert np.array(ranges, int) == pytest.approx(np.array([[200, 299]] * 2), abs=45)


def test_a_wedge_of_a_vast_event_shows_its_misalignment():
    real = tf.load_detector("barrel").misaligned(shift=0.3, turn=0.0)
    hits = tf.simulate(real, 1, seed=1, collisions={"pileup": 500}).hits
    assert len(hits[0]) > 60_000
    with pytest.raises(tf.TrackfitError, match="misaligned"):
        tf.reconstruct(hits, "barrel")
