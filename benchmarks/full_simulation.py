"""Geant4's events with and without their times: wrong tracks, and displaced vertices by the process that made them.

    python benchmarks/full_simulation.py DATA

DATA holds g4-barrel and g4-cosmics.
"""

import logging
import sys
from pathlib import Path

import awkward as ak
import pandas as pd

import trackfit as tf

TRACK, VERTEX, BIRTH = ["event", "track_id"], ["event", "vertex_id"], ["event", "vx", "vy", "vz"]
PROCESSES = {"decays": [0, 201], "conversions": [14], "nuclear interactions": [121]}  # Geant4's subtypes


def frame(lists: ak.Array, *names: str) -> pd.DataFrame:
    return ak.to_dataframe(lists[list(names)]).reset_index().rename(columns={"entry": "event"})[["event", *names]]


def wrong_tracks(reco: tf.Reconstruction, folder: Path) -> str:
    hits = (
        frame(reco.residuals, "hit_id", "track_id").query("track_id >= 0").merge(pd.read_csv(folder / "truth.csv.gz"))
    )
    counts = hits.groupby(TRACK).size()
    most = hits[hits.particle_id >= 0].groupby([*TRACK, "particle_id"]).size().groupby(TRACK).max()
    mixed = (most <= 0.5 * counts[most.index]).sum()
    return f"{len(counts)} tracks, {mixed} mixed (no particle has most hits), {len(counts) - len(most)} of pure noise"


def findable_products(born: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """By their process. A simulation that names none has only decays."""
    if "process" not in born:
        return {"decays": born.query("nhits >= 5")}
    findable = born.query("primary == 0 and nlayers >= 4 and px**2 + py**2 > 0.01")
    return {name: findable[findable.process.isin(codes)] for name, codes in PROCESSES.items()}


def displaced_vertices(reco: tf.Reconstruction, folder: Path) -> str:
    """A vertex is true if two of its tracks were born in one place, which is no collision."""
    particles = pd.read_csv(folder / "particles.csv.gz")
    born = particles.merge(pd.read_csv(folder / "vertices.csv.gz")[[*VERTEX, "x", "y", "z"]], how="left")
    born = born[~(sum((born[f"v{axis}"] - born[axis]) ** 2 for axis in "xyz") < 1e-6)].drop(columns="vertex_id")
    found = frame(reco.vertices[reco.vertices.kind != "primary"], "vertex_id")
    links = frame(reco.vertex_tracks, "vertex_id", "track_id").merge(found)
    daughters = links.merge(tf.evaluate(reco, folder).tracks[[*TRACK, "particle_id"]]).merge(born)
    counts = daughters.groupby([*BIRTH, "vertex_id"]).particle_id.nunique()
    true = counts[counts >= 2].reset_index()
    text = f"{len(found)} displaced vertices, {1 - len(true[VERTEX].drop_duplicates()) / len(found):.1%} false; found"
    for name, findable in findable_products(born).items():
        wanted = findable.groupby(BIRTH).size().loc[lambda size: size >= 2].index
        text += f" {wanted.isin(pd.MultiIndex.from_frame(true[BIRTH])).mean():.1%} of {len(wanted)} {name},"
    return text.rstrip(",")


def run(data: Path) -> None:
    logging.getLogger("trackfit").setLevel(logging.ERROR)
    for folder in (data / "g4-barrel", data / "g4-cosmics"):
        for name, columns in (("no times", {"t": None}), ("times", {})):
            reco = tf.reconstruct(tf.read_hits(folder / "hits.csv.gz", columns=columns), folder / "detector.toml")
            print(f"{folder.name}, {name}: {wrong_tracks(reco, folder)}")
            if reco.detector.beam:
                print(f"  {displaced_vertices(reco, folder)}")


if __name__ == "__main__":
    run(Path(sys.argv[1]))
