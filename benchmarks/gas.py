"""Tracks in gas: quality and time beside the peers, recorded data, and scaling.

    python benchmarks/gas.py DATA

DATA holds attpc-spirals and attpc-four-prong, each with its peers' labels, and perhaps recorded/. Times are CPU time on
one core. With scikit-learn, DBSCAN is timed here too. The recorded AT-TPC clouds are drawn in recorded_attpc.png.
"""

import sys
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import awkward as ak
import numpy as np
import pandas as pd
from clock import seconds

import trackfit as tf
from trackfit.evaluation.matching import TRACK

ATTPC_FIELD = -2.85
RECORDED_FIELDS = {"e20009": -3.0, "e20020": -2.0, "triplclust": -2.0}  # T; with these signs, the ions share vertices


def frame(reco: tf.Reconstruction, name: str, columns: list[str]) -> pd.DataFrame:
    table = reco.tables[name]
    return pd.DataFrame({"event": np.repeat(table.events, table.counts)} | {key: table[key] for key in columns})


def fit_quality(figures: tf.Evaluation) -> str:
    if "width_theta" not in figures.figures:
        return ""
    return (
        f"deuterons: momentum {figures['bias_p_relative']:+.2%} ± {figures['width_p_relative']:.2%}, "
        f"theta {1e3 * figures['bias_theta']:+.1f} ± {1e3 * figures['width_theta']:.1f} mrad"
    )


def with_noise(hits: pd.DataFrame, share: float) -> pd.DataFrame:
    """Further hits, uniform in the chamber, with charges drawn from the others'."""
    random = np.random.default_rng(1)
    noise = hits.sample(frac=share, random_state=random).assign(hit_id=lambda rows: rows.hit_id + 1_000_000)
    radius, azimuth = 275 * np.sqrt(random.random(len(noise))), random.uniform(-np.pi, np.pi, len(noise))
    noise = noise.assign(x=radius * np.cos(azimuth), y=radius * np.sin(azimuth), z=random.uniform(0, 1000, len(noise)))
    return pd.concat([hits, noise.assign(charge=random.choice(hits.charge, len(noise)))])


def simulated(folder: Path) -> None:
    hits = pd.read_csv(folder / "hits.csv.gz")
    events = hits.event.nunique()
    print(f"\n{folder.name}: {events} events, {len(hits) / events:.0f} hits each")
    for name, rows in (("trackfit", hits), ("with 20% noise", with_noise(hits, 0.2))):
        table = tf.reconstruct(rows, "attpc").hits
        reco = tf.reconstruct(table, "attpc")
        figures = tf.evaluate(reco, folder)
        found = figures.particles.query("in_all == 1").merge(frame(reco, "tracks", ["track_id", "mass"]), on=TRACK)
        share, named = figures["efficiency_all"], found.eval("abs(mass_y / mass_x - 1) < 0.01").mean()
        each = 1e3 * seconds(partial(tf.reconstruct, table, "attpc", workers=1)) / events
        print(f"  {name:15} {share:6.1%} whole, {each:5.1f} ms; {fit_quality(figures)}; {named:.0%} named rightly")
    for name, detector, field in (("described", "attpc", None), ("only the field", None, ATTPC_FIELD)):
        figures = tf.evaluate(tf.reconstruct(hits, detector, field=field), folder)
        print(f"  {name:15} {figures['efficiency_all']:6.1%} whole, {figures['fakes']:.1%} fakes")
    for peer in sorted((folder / "peers").iterdir()):
        figures = tf.evaluate(peer, folder)
        print(f"  {peer.name:15} {figures['efficiency_all']:6.1%} whole            {fit_quality(figures)}")
    if find_spec("sklearn"):
        from sklearn.cluster import DBSCAN

        clouds = [rows[["x", "y", "z"]].to_numpy() for _, rows in hits.groupby("event")]
        each = 1e3 * seconds(lambda: [DBSCAN(eps=15, min_samples=5).fit(cloud) for cloud in clouds], 1) / events
        print(f"  DBSCAN (eps 15 mm), which fits nothing, takes {each:.1f} ms here")
    one = table[:1]
    print(f"  one event in a call of its own: {1e3 * seconds(lambda: tf.reconstruct(one, 'attpc'), 10):.0f} ms")


def alice(folder: Path) -> None:
    hits = tf.read_hits(folder / "clusters.csv.gz", units="cm")
    found = frame(tf.reconstruct(hits, "alice"), "tracks", ["charge", "px", "py", "pz"])
    known = pd.read_csv(folder / "tracks.csv").query("findable == 1").reset_index()
    pairs = known.merge(found, on=["event", "charge"], suffixes=("", "_found"))
    true = pairs[["px", "py", "pz"]].to_numpy()
    misses = np.linalg.norm(pairs[["px_found", "py_found", "pz_found"]] - true, axis=1) / np.linalg.norm(true, axis=1)
    best = pairs.assign(miss=misses).groupby("index").miss.min()
    each = 1e3 * seconds(lambda: tf.reconstruct(hits, "alice", workers=1)) / len(hits)
    print(
        f"\nALICE: {np.sum(best < 0.1)} of {len(known)} within 10%, median {best.median():.1%}; {each:.0f} ms an event"
    )


def recorded_clouds(folder: Path) -> None:
    import matplotlib.pyplot as plt

    files = sorted(folder.glob("*.dat"))
    figure, axes = plt.subplots((len(files) + 1) // 2, 4, figsize=(20, 17), layout="constrained")
    for path, pair in zip(files, axes.reshape(-1, 2), strict=False):
        rows = np.loadtxt(path, skiprows=1)
        rows = rows[(rows[:, :3] > -9000).all(axis=1)]
        hits = dict(zip("xyz", rows.T, strict=False)) | ({"charge": rows[:, 4]} if rows.shape[1] > 4 else {})
        reco = tf.reconstruct(hits, "attpc", field=RECORDED_FIELDS[path.name.partition("-")[0]])
        labels = ak.to_numpy(reco.labels[0])
        colours = np.where(labels[:, None] < 0, 0.75, plt.cm.tab10(labels % 7)[:, :3])
        for axis, (one, other) in zip(pair, ("xy", "zx"), strict=True):
            axis.scatter(hits[one], hits[other], c=colours, s=7)
            axis.set(xlabel=f"{one} [mm]", ylabel=f"{other} [mm]", title=f"{path.stem}: {labels.max() + 1} tracks")
    figure.savefig("recorded_attpc.png", dpi=80)


def scaling() -> None:
    """Events side by side along z, each in a chamber's length of its own, are taken as one."""
    print("\nscaling in one event, at the same density:")
    for name, length in (("tpc", 2000.0), ("attpc", 1000.0)):
        detector, sizes, times = tf.load_detector(name), [], []
        even = {"gas.diffusion": (0, 0), "gas.resolution": 0.7 * detector.volume.medium.width}
        endless = detector.changed(even | {"gas.z": (-1e7, 1e7), "beam.sigma": (5, 5, 1e7)})
        for count in (10, 100, 1000):
            hits = tf.simulate(detector.changed(even), count, seed=1).hits
            hits["z"] = hits.z + length * np.arange(count)
            event = {key: ak.to_numpy(ak.flatten(hits[key])) for key in ("x", "y", "z", "charge")}
            sizes.append(len(event["x"]))
            times.append(seconds(partial(tf.reconstruct, event, endless, workers=1), 3 if count < 1000 else 1))
        factors = 10 * np.exp(np.diff(np.log(np.divide(times, sizes))))
        print(f"  {name}: {sizes} hits in {np.round(times, 2)} s; for ten times the hits, times {factors.round(1)}")


def run(data: Path) -> None:
    for name in ("attpc-spirals", "attpc-four-prong"):
        simulated(data / name)
    if (data / "recorded").is_dir():
        alice(data / "recorded" / "alice")
        recorded_clouds(data / "recorded" / "attpc")
    scaling()


if __name__ == "__main__":
    run(Path(sys.argv[1]))
