"""demo, simulate, show and detectors, used as the manual says."""

import shlex
from pathlib import Path

import pandas as pd
import pytest

import trackfit as tf
from trackfit.cli.main import main


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        assert main(shlex.split(line)) == status
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return run


def test_the_demo_and_the_steps_that_it_suggests(command):
    printed = command("demo --events 5")
    assert Path("trackfit-demo.png").read_bytes().startswith(b"\x89PNG")
    steps = [
        command(line.removeprefix("  trackfit ")) for line in printed.splitlines() if line.startswith("  trackfit ")
    ]
    assert steps[2] in printed and "efficiency" in steps[2]
    assert "hits," in steps[3] and Path("event.png").exists() and Path("curves.png").exists()


def test_simulate_writes_what_python_gives(command):
    command("simulate barrel --first 5 --events 3 --seed 2 --gun particle=pi+,K- pt=[1,2] count=4 --noise 1 -o sim")
    sim = tf.simulate("barrel", range(5, 8), seed=2, gun={"particle": ["pi+", "K-"], "pt": (1, 2), "count": 4}, noise=1)
    assert pd.read_csv("sim/hits.csv").x.to_numpy() == pytest.approx(sim.tables["hits"]["x"])
    assert list(pd.read_csv("sim/truth.csv")) == ["event", "hit_id", "particle_id"]


def test_show_takes_every_kind_of_file(command):
    sim = tf.simulate("telescope", 3, noise=0)
    sim.write("sim")
    tf.reconstruct(sim.hits, "telescope").write("out.root")
    count = f"Event 2: {len(sim.hits[2])} hits"
    assert f"{count}, 20 true particles" in command("show sim --event 2 --view xy")
    assert f"{count}. Saved" in command("show sim/hits.csv --event 2 --view xy -o bare.svg")
    assert f"{count}, 20 tracks" in command("show sim/hits.csv --event 2 --detector telescope --view 3d")
    assert "hits not at hand, 20 tracks" in command("show out.root --event 2 --view xy")
    assert f"{count}, 20 tracks" in command("show out.root --event 2 --hits sim/hits.csv -o page.html")
    assert "scatter3d" in Path("page.html").read_text(encoding="utf-8")
    assert "no event 7" in command("show sim/hits.csv --event 7", 1)
    assert "must end in" in command("show sim -o picture.doc", 1)


@pytest.mark.parametrize("name", ["spectrometer", "trackml"])
def test_a_printed_detector_is_the_same_detector(command, name):
    assert name in command("detectors")
    Path(f"{name}.toml").write_text(command(f"detectors {name}"), encoding="utf-8")
    assert tf.load_detector(f"{name}.toml") == tf.load_detector(name)
    assert "is valid" in command(f"detectors {name}.toml")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("simulate barel -o sim", 'Did you mean "barrel"'),
        ("simulate barrel --events -2 -o sim", "events"),
        ("simulate barrel --gun pt -o sim", "KEY=VALUE"),
        ("simulate barrel --particles absent.csv -o sim", "absent.csv"),
        ("show absent.root", "absent.root"),
    ],
)
def test_a_mistake_gives_one_message_and_no_output(command, line, message):
    assert message in command(line, 1) and not list(Path().iterdir())
