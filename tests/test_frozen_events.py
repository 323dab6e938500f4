"""The README's figures, on events that other programs simulated. frozen_events/README.md says how they were made."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import awkward as ak
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import trackfit as tf

FOLDER = Path(__file__).parent / "frozen_events"
DETECTORS = {
    "small-collisions": "generic",
    "pileup": "generic",
    "geant4-barrel": FOLDER / "geant4-barrel/detector.toml",
}
PERIGEE = ["d0", "z0", "phi", "theta", "qop"]
PARTICLE, TRACK = ["event", "particle_id"], ["event", "track_id"]
SAME_VERTEX = 1.0  # mm


class Outcome(NamedTuple):
    particles: pd.DataFrame  # the true parameters; and where a track matches, its track_id, fitted_* and sigma_*
    n_tracks: int
    n_fakes: int
    vertices: pd.DataFrame  # the true ones; and where one was found, its fitted_z and sigma_z
    n_false_vertices: int


def frame_of(records, names):
    events = np.repeat(np.arange(len(records)), ak.to_numpy(ak.num(records)))
    return pd.DataFrame({"event": events} | {name: ak.to_numpy(ak.flatten(records[name])) for name in names})


def matches_of(hits):
    """The pairs of a track and a particle that share over half of the hits of each."""
    of_track, of_particle, shared = (
        hits.groupby(by).x.transform("size") for by in (TRACK, PARTICLE, [*TRACK, "particle_id"])
    )
    is_match = (hits.track_id >= 0) & (hits.particle_id >= 0) & (2 * shared > np.maximum(of_track, of_particle))
    return hits.loc[is_match, [*TRACK, "particle_id"]].drop_duplicates()


def with_found_vertices(true, found):
    """Pair them one to one, as many as can be and as closely."""
    distances = cdist(true[["x", "y", "z"]], found[["x", "y", "z"]])
    is_near = (distances < SAME_VERTEX) & np.equal.outer(true.event.to_numpy(), found.event.to_numpy())
    rows, columns = linear_sum_assignment(np.where(is_near, distances, 1e3))
    paired = found.iloc[columns].set_axis(rows)[is_near[rows, columns]]
    return true.assign(fitted_z=paired.z, sigma_z=paired.sigma_z)


@cache
def outcome(name):
    hits, particles = (pd.read_parquet(FOLDER / name / f"{table}.parquet") for table in ("hits", "particles"))
    for axis in "xyz":
        hits[axis] = hits.pop(f"{axis}_um") / 1000
    reco = tf.reconstruct(hits.drop(columns="particle_id"), DETECTORS[name])

    tracks = frame_of(reco.tracks, ["track_id", *PERIGEE, *(f"sigma_{name}" for name in PERIGEE)])
    tracks = tracks.rename(columns={name: f"fitted_{name}" for name in PERIGEE})
    matches = matches_of(hits.assign(track_id=ak.to_numpy(ak.flatten(reco.labels))))
    particles = particles.merge(matches.merge(tracks, on=TRACK), on=PARTICLE, how="left")
    particles["pt"] = np.sin(particles.theta) / abs(particles.qop)

    found = frame_of(reco.vertices[reco.vertices.kind == "primary"], ["x", "y", "z", "sigma_z"])
    vertices = with_found_vertices(pd.read_csv(FOLDER / name / "vertices.csv"), found)
    return Outcome(particles, len(tracks), len(tracks) - len(matches), vertices, len(found) - vertices.fitted_z.count())


def width(values):
    """Half of the central 68% interval."""
    return np.diff(np.percentile(values, [15.865, 84.135]))[0] / 2


def residuals(rows, name):
    misses = (rows[f"fitted_{name}"] - rows[name]).dropna()
    return (misses + np.pi) % (2 * np.pi) - np.pi if name == "phi" else misses


def pulls(rows, name):
    return (residuals(rows, name) / rows[f"sigma_{name}"]).dropna()


@pytest.mark.parametrize(
    ("name", "selection", "min_efficiency"),
    [
        ("small-collisions", "primary == 1", 0.997),
        ("pileup", "primary == 1", 0.999),
        ("geant4-barrel", "primary == 1", 0.985),
        ("geant4-barrel", "primary == 1 and pt > 0.5", 0.994),
        ("geant4-barrel", "primary == 0", 0.89),
    ],
)
def test_efficiency(name, selection, min_efficiency):
    assert outcome(name).particles.query(selection).track_id.notna().mean() >= min_efficiency


@pytest.mark.parametrize(
    ("name", "max_share"), [("small-collisions", 0.002), ("pileup", 0.002), ("geant4-barrel", 0.045)]
)
def test_fakes(name, max_share):
    assert outcome(name).n_fakes <= max_share * outcome(name).n_tracks


@pytest.mark.parametrize("parameter", PERIGEE)
@pytest.mark.parametrize(
    ("names", "widest"), [(["small-collisions", "pileup"], 1.12), (["geant4-barrel"], 1.18)], ids=["acts", "geant4"]
)
def test_pulls(names, widest, parameter):
    """Geant4's electrons radiate and its scattering has tails, which widens the pulls a little."""
    values = pd.concat([pulls(outcome(name).particles.query("primary == 1"), parameter) for name in names])
    assert 0.9 < width(values) < widest
    assert abs(values.median()) < 0.1
    assert np.mean(abs(values) > 5) < 0.03


@pytest.mark.parametrize(
    ("name", "widths"),
    [
        ("pileup", {"d0": 0.150, "z0": 0.410, "phi": 0.00497, "theta": 0.00194, "qop": 0.0123}),
        ("geant4-barrel", {"d0": 0.143, "z0": 0.483, "phi": 0.00544, "theta": 0.00170, "qop": 0.0246}),
    ],
)
def test_resolutions_stay_within_five_percent_of_those_measured(name, widths):
    """Pulls alone would let a worse fit pass, if its errors were larger too."""
    primaries = outcome(name).particles.query("primary == 1")
    for parameter, measured in widths.items():
        assert width(residuals(primaries, parameter)) < 1.05 * measured, parameter


@pytest.mark.parametrize(
    ("name", "max_lost", "max_false", "max_width_z"),
    [("small-collisions", 1, 2, 0.070), ("pileup", 4, 3, 0.038), ("geant4-barrel", 1, 2, 0.033)],
)
def test_primary_vertices(name, max_lost, max_false, max_width_z):
    vertices = outcome(name).vertices
    assert vertices.query("findable == 1").fitted_z.isna().sum() <= max_lost
    assert outcome(name).n_false_vertices <= max_false
    assert width(residuals(vertices, "z")) < max_width_z


def test_pulls_of_primary_vertices():
    values = pd.concat([pulls(outcome(name).vertices, "z") for name in DETECTORS])
    assert 0.85 < width(values) < 1.3
