"""Calibration of recorded detectors from their drawings and of shifted modules, and false alarms of the check.

python benchmarks/calibration.py DATA [datura alpide-cosmics fei4 lemma fermilab-gem modules many refusals]
"""

import sys
from functools import partial
from pathlib import Path

import awkward as ak
import numpy as np
import pandas as pd
from clock import seconds, timed

import trackfit as tf
from trackfit.io.events.memory import as_hit_table
from trackfit.pipeline import description_check
from trackfit.tracking.measurements import locate

DETECTORS = Path(__file__).parent / "detectors"
FIXED = {"datura": [0, 5], "alpide-cosmics": [0, 6], "fei4": [0, 3], "lemma": [], "fermilab-gem": []}
LAYERED = ["barrel", "telescope", "spectrometer", "generic", "velo", "strips", "chamber"]
SHIFTS = ["shift_x", "shift_y", "shift_z"]


def recorded(data: Path, name: str, n_hits: int | None = None) -> None:
    """`n_hits` keeps only the events that have so many."""
    hits = tf.read_hits(data / "recorded" / name / "hits.csv.gz")
    hits = hits[ak.num(hits.x) == n_hits] if n_hits else hits
    work = partial(tf.calibrate, hits, DETECTORS / f"{name}.toml", fixed=FIXED[name])
    calibration, spent = work(), seconds(work, 1)
    tracks = tf.reconstruct(hits, calibration.detector, vertices=False, check=False, workers=1).tracks
    print(f"{calibration}\nIt took {spent:.2f} s. Tracks by their hits: {np.bincount(ak.flatten(tracks.n_hits))}\n")


def modules(data: Path, moves_outward: bool) -> None:
    hits = pd.read_csv(data / "pp200" / "hits.csv.gz")
    own = (hits.volume_id == 8) & (hits.layer_id == 2)
    shifts = np.random.default_rng(0).normal(0, 0.05, (hits.module_id[own].max() + 1, 3))
    centers = hits[own].groupby("module_id")[["x", "y", "z"]].mean()
    if not moves_outward:
        outward = centers[["x", "y"]].to_numpy() / np.hypot(centers.x, centers.y).to_numpy()[:, None]
        shifts[centers.index, :2] -= outward * np.sum(shifts[centers.index, :2] * outward, axis=1, keepdims=True)
    hits.loc[own, ["x", "y", "z"]] += shifts[hits.module_id[own]]
    calibration, spent = timed(partial(tf.calibrate, hits, "generic"))
    # A module with no hit on the tracks that were used keeps its whole shift.
    moved = calibration.modules.query("layer == 0").set_index("module_id")[SHIFTS].reindex(centers.index, fill_value=0)
    x, y, z = (moved.to_numpy() + calibration.layers[SHIFTS].to_numpy()[0] + shifts[centers.index]).T
    turned = (x + 1j * y) * np.exp(-1j * np.arctan2(centers.y, centers.x).to_numpy())
    print(f"pp200, shifts of 50 µm, in {spent:.0f} s; {np.sum(calibration.modules.layer != 0)} other modules moved")
    for reach in (490, 210):
        left = np.array([turned.imag, z, turned.real])[:, centers.z.abs() < reach]
        across, along, outward = 1e3 * np.sqrt(np.mean(left**2, axis=1))
        print(f"  {left.shape[1]} modules within {reach} mm of the middle: {across:.0f} µm remain across the beam,")
        print(f"    {along:.0f} along it and {outward:.0f} outward")


def many_modules() -> None:
    """Six planes of 41 x 41 modules, all shifted by 30 µm."""
    planes = {"position": [0, 40, 80, 120, 160, 200], "half_size": 14, "resolution": 0.01, "thickness": 0.1}
    stack = {"field": {"uniform": 0}, "particles": {"typical_momentum": 4}, "planes": [planes]}
    gun = {"particle": "mu-", "momentum": 4, "direction": [0, 0, 1], "divergence": 0.03, "vertices": 10}
    run = tf.simulate(stack, 6000, gun=gun | {"position": [0, 0, -10], "spread": [10, 10, 0]}, workers=1)
    hits = ak.to_dataframe(run.hits[["event", "x", "y", "z"]])
    hits["module_id"] = ((hits[["x", "y"]] + 14) * 41 // 28).clip(0, 40).astype(int) @ [41, 1]
    shifts = np.random.default_rng(0).normal(0, 0.03, (6, 41 * 41, 2))
    hits[["x", "y"]] -= shifts[(hits.z / 40).round().astype(int), hits.module_id]
    calibration, spent = timed(partial(tf.calibrate, hits, stack))
    moved = calibration.modules
    left = np.std(moved[SHIFTS[:2]].to_numpy() - shifts[moved.layer, moved.module_id])
    print(f"{len(moved)} modules shifted by 30 µm, in {spent:.1f} s: {1e3 * left:.0f} µm remain")


def refusals(n_runs: int = 1000) -> None:
    """Simulated runs of 300 to 100,000 hits, mostly small, with their true descriptions. Some have a dead layer."""
    rng, checked, refused = np.random.default_rng(0), 0, 0
    for seed in range(n_runs):
        name = LAYERED[seed % len(LAYERED)]
        detector, wanted = tf.load_detector(name), 10 ** (2.5 + 2.5 * rng.beta(1.5, 3.5))
        usual = len(tf.simulate(detector, 1, seed=seed, noise=0, workers=1).hits[0]) + 1
        noise = usual * rng.choice([0, 0.1, 0.5, 2])
        hits = tf.simulate(detector, int(wanted / (usual + noise)) + 1, seed=seed, noise=noise, workers=1).hits
        if rng.random() < 0.4:
            layers = locate(as_hit_table(hits), detector.geometry)["layer"]
            hits = hits[ak.unflatten(layers != rng.choice(layers), ak.num(hits))] if len(layers) else hits
        description_check._cleared.cache_clear()
        checked += ak.count(hits.x) >= description_check.MIN_HITS
        try:
            tf.reconstruct(hits, detector, workers=1)
        except tf.TrackfitError as error:
            refused += 1
            print(f"seed {seed}, {len(hits)} events, {ak.count(hits.x)} hits, noise {noise:g}: {error}", flush=True)
    print(f"{refused} of {n_runs} runs were refused; {checked} were large enough to be checked")


if __name__ == "__main__":
    for name in sys.argv[2:] or [*FIXED, "modules", "many", "refusals"]:
        if name == "refusals":
            refusals()
        elif name == "many":
            many_modules()
        elif name == "modules":
            modules(Path(sys.argv[1]), moves_outward=False)
            modules(Path(sys.argv[1]), moves_outward=True)
        else:
            recorded(Path(sys.argv[1]), name)
        if name == "lemma":
            recorded(Path(sys.argv[1]), name, n_hits=8)
