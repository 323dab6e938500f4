"""Tracking in layers: quality and time beside ACTS, through each interface, and on other detectors' events.

    python benchmarks/tracking.py DATA [SEED]

DATA holds trackml, velo, telescope and recorded/. DATA/../tools/acts_peer.py, which needs pyacts and pythia8mc, makes
the proton collisions and times ACTS on them, right before trackfit gets the same events.
"""

import json
import logging
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import awkward as ak
import numpy as np
import pandas as pd
from clock import command, seconds, timed

import trackfit as tf
from trackfit.core.units import PERIGEE
from trackfit.evaluation.statistics import width

BARE = ["event", "hit_id", "x", "y", "z"]
CMS_FIELD = 3.8
CMS_PIXELS = {  # three barrel layers and two discs at each end, whose blades are turned like a turbine's
    "field": {"uniform": CMS_FIELD},
    "beam": {"center": [0.7, 0.4, 0], "sigma": [0.05, 0.05, 60]},
    "cylinders": [
        {"radius": [44, 73, 102], "half_length": 265, "resolution": 0.03, "thickness": 2, "depth": 6, "overlap": 0.1}
    ],
    "discs": [
        {
            "position": [-485, -355, 355, 485],
            "radii": [55, 150],
            "resolution": 0.05,
            "thickness": 2,
            "depth": 30,
            "overlap": 0.2,
        }
    ],
}


def finding(figures: tf.Evaluation) -> str:
    found = ", ".join(
        f"{name[11:]} {value:.2%}" for name, value in figures.figures.items() if name.startswith("efficiency_")
    )
    return f"found {found}; fakes {figures['fakes']:.2%}, duplicates {figures['duplicates']:.2%}"


def fitting(figures: tf.Evaluation) -> str:
    widths = " ".join(f"{figures[f'width_{name}']:.4g}" for name in ("d0", "z0", "p_relative"))
    return f"widths of d0, z0, p {widths}; pulls " + " ".join(f"{figures[f'pull_{name}']:.2f}" for name in PERIGEE)


def event_loop(events: list[ak.Array]) -> None:
    for event in events:
        ak.to_numpy(tf.reconstruct(event, "generic", workers=1).tracks[0].px)


def beside_acts(data: Path, name: str, folder: Path, seed: int | None) -> None:
    peer = [
        sys.executable,
        data.parent / "tools" / "acts_peer.py",
        name,
        folder,
        *(["--seed", str(seed)] if seed else []),
    ]
    acts = json.loads(subprocess.check_output(peer).splitlines()[-1])
    acts_ms = acts["finding_ms_per_event"] + acts["vertexing_ms_per_event"]
    hits = tf.read_hits(folder / "hits.csv.gz")
    reco = tf.reconstruct(hits, "generic")
    print(f"{name}: {len(hits)} events of {ak.mean(ak.num(hits)):.0f} hits; ACTS takes {acts_ms:.2f} ms")
    for label, result in (("ACTS", folder / "peers" / "acts"), ("trackfit", reco)):
        figures = tf.evaluate(result, folder)
        print(f"  {label:9}{finding(figures)}\n{'':11}{fitting(figures)}")
    times = {
        "in bulk": seconds(partial(tf.reconstruct, hits, "generic", workers=1)),
        "an event at a time": seconds(partial(event_loop, list(hits))),
        "command, with start-up": command(
            "reconstruct", folder / "hits.csv.gz", "--detector", "generic", "--workers", 1, "-o", folder / "out.root"
        ).cpu,
    }
    for label, spent in times.items():
        print(f"  {label:24}{1e3 * spent / len(hits):8.3f} ms, {acts_ms * len(hits) / spent / 1e3:4.1f} times faster")
    fit_us = (
        1e6 * seconds(partial(tf.fit_tracks, hits, reco.labels, "generic", workers=1)) / ak.sum(ak.num(reco.tracks))
    )
    print(f"  {'fit_tracks':24}{fit_us:8.2f} µs a track, {acts['kalman_us_per_track'] / fit_us:4.1f} times faster")


def specialists(data: Path, scratch: Path) -> None:
    for name in ("trackml", "velo", "telescope"):
        hits = tf.read_hits(data / name / "hits.csv.gz")
        figures = tf.evaluate(tf.reconstruct(hits, name), data / name)
        ms = 1e3 * seconds(partial(tf.reconstruct, hits, name, workers=1)) / len(hits)
        memory = command(
            "reconstruct", data / name / "hits.csv.gz", "--detector", name, "-o", scratch / f"{name}.root"
        ).memory
        score = f"; score {figures['trackml_score']:.4f}" if "trackml_score" in figures.figures else ""
        print(f"{name}: {ms:.2f} ms an event, {memory:.0f} MB; {finding(figures)}{score}")


def whole_particles(data: Path) -> None:
    """Loopers, secondaries and cosmic rays from Geant4."""
    for name, described_by in (("g4-barrel", "g4-barrel"), ("g4-cosmics", "g4-cosmics"), ("g4-cosmics", "g4-barrel")):
        hits = tf.read_hits(data / name / "hits.csv.gz")
        reco = tf.reconstruct(hits, data / described_by / "detector.toml", vertices=False)
        print(f"{name} in the detector of {described_by}: {finding(tf.evaluate(reco, data / name))}")


def growth() -> None:
    for pileup in (100, 300, 1000, 3000):
        hits = tf.simulate("barrel", 1, seed=1, collisions={"pileup": pileup}).hits
        spent = seconds(partial(tf.reconstruct, hits, "barrel", workers=1, vertices=False, check=False), 2)
        print(f"{len(hits[0]):,} hits in barrel: {spent:.3f} s")


def without_description(data: Path) -> None:
    for name, field in (("pp200", 2.0), ("telescope", 0.0), ("trackml", 2.0), ("g4-barrel", 2.0), ("g4-cosmics", 2.0)):
        hits = tf.read_hits(data / name / "hits.csv.gz")[BARE]
        spent, reco = seconds(partial(tf.describe, hits, field=field), 1), tf.reconstruct(hits, field=field)
        print(f"{name} from positions alone, described in {spent:.1f} s: {finding(tf.evaluate(reco, data / name))}")
        print(f"  {reco.detector.description}")


def desy_telescope(folder: Path) -> None:
    """Residuals from plain straight lines through the tracks that have a hit in every plane."""
    reco = tf.reconstruct(tf.read_hits(folder / "hits.csv.gz"), field=0)
    hits = ak.to_dataframe(ak.with_field(reco.hits[["event", "x", "y", "z"]], reco.labels, "track")).query("track >= 0")
    planes = np.unique(hits.z)
    hits = hits.drop_duplicates(["event", "track", "z"]).sort_values(["event", "track", "z"])
    whole = hits[hits.groupby(["event", "track"]).z.transform("size") == len(planes)]
    design = np.vander(planes, 2)
    print(f"DESY telescope: {len(whole) // len(planes)} tracks through all planes in {len(reco)} events")
    for axis in "xy":
        residuals = whole[axis].to_numpy().reshape(-1, len(planes)) @ (
            np.eye(len(planes)) - design @ np.linalg.pinv(design)
        )
        print(f"  residual widths in {axis}, by plane: {[round(1e3 * width(plane)) for plane in residuals.T]} µm")


def cms_pixels(folder: Path, is_described: bool) -> None:
    """A CMS track counts as found if one of ours has its charge, its direction within 20 mrad and its pT within 25%."""
    clusters, theirs = pd.read_csv(folder / "clusters.csv.gz"), pd.read_csv(folder / "tracks.csv.gz")
    hits = clusters.loc[clusters.kind == "pixel", ["event", "x", "y", "z"]]
    reco = tf.reconstruct(hits, CMS_PIXELS if is_described else None, field=CMS_FIELD)
    columns = {name: getattr(reco.tracks, name) for name in ("pt", "phi", "eta", "charge")}
    ours = ak.to_dataframe(ak.zip(columns | {"event": reco.events.event}))
    pairs = theirs.reset_index().merge(ours, on=["event", "charge"], suffixes=("", "_ours"))
    apart = np.hypot(np.angle(np.exp(1j * (pairs.phi - pairs.phi_ours))), pairs.eta - pairs.eta_ours)
    found = theirs.index.isin(pairs["index"][(apart < 0.02) & (abs(pairs.pt / pairs.pt_ours - 1) < 0.25)])
    central = (abs(theirs.eta) < 2) & (theirs.pt > 0.3) & (np.hypot(theirs.x - 0.7, theirs.y - 0.4) < 1)
    print(f"CMS's pixels, {'described' if is_described else 'with only the field'}:")
    print(f"  {len(ours)} tracks, which match {found.sum()} of CMS's {len(theirs)}")
    print(f"  and {found[central].sum()} of the {central.sum()} from the beam with |eta| < 2 and pT > 0.3 GeV")


def extremes(scratch: Path) -> None:
    rng, size = np.random.default_rng(0), 1_000_000
    crowded = tf.simulate("generic", 1, collisions={"pileup": 1400})
    noise = tf.simulate("generic", 1, collisions={"pileup": 1, "multiplicity": 0}, noise=size)
    beam = tf.simulate("telescope", 1, gun={"count": 1250})
    events = {  # the hits, their detector, and their truth
        "collisions": (crowded.hits, "generic", crowded),
        "noise": (noise.hits, "generic", None),
        "identical hits": (np.tile([32.0, 0, rng.normal()], (size, 1)), "generic", None),
        "a dense beam": (beam.hits, "telescope", beam),
    }
    for name, (hits, detector, truth) in events.items():
        reco, spent = timed(partial(tf.reconstruct, hits, detector, workers=1))
        quality = f"; {finding(tf.evaluate(reco, truth))}" if truth else ""
        print(f"{len(reco.labels[0]):,} hits of {name}: {spent:.2f} s, {len(reco.tracks[0])} tracks{quality}")

    tf.simulate("barrel", 10).write(scratch / "small")
    small = ["reconstruct", scratch / "small" / "hits.csv", "--detector", "barrel", "-o", scratch / "small.root"]
    first, later = (command(*small, NUMBA_CACHE_DIR=str(scratch / "cache")) for _ in range(2))
    print(
        f"--help {command('--help').wall:.2f} s; ten events {later.wall:.1f} s, and {first.wall:.0f} s the first time"
    )


def run(data: Path, seed: int | None = None) -> None:
    logging.getLogger("trackfit").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch:
        for name in ("pp20", "pp200", "pp2000"):
            beside_acts(data, name, Path(scratch, name), seed)
        specialists(data, Path(scratch))
        whole_particles(data)
        growth()
        without_description(data)
        desy_telescope(data / "recorded" / "desy-telescope")
        cms_pixels(data / "recorded" / "cms", is_described=True)
        cms_pixels(data / "recorded" / "cms", is_described=False)
        extremes(Path(scratch))


if __name__ == "__main__":
    run(Path(sys.argv[1]).resolve(), int(sys.argv[2]) if len(sys.argv) > 2 else None)
