"""Shapes and centres: quality next to time, beside the peers.

    OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 python benchmarks/shapes.py DATA

DATA holds shapes/, centres/, attpc-spirals/ and attpc-four-prong/. Times are CPU time. The peers need
`pip install scikit-learn scikit-image scikit-fuzzy bkmeans faiss-cpu`.
"""

import sys
import warnings
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
import pandas as pd
from clock import seconds, timed

import trackfit as tf
from trackfit.shapes.search.shape_mixture import Mixture

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import shape_scenes as scenes

# The shapes in each labelled set, and the error in % of the true ones.
LABELLED = {
    "stairs4": (["line"] * 4, 2.4),
    "star5": (["line"] * 5, 6.2),
    "star11": (["line"] * 11, 12.6),
    "circles5": (["circle"] * 5, 8.4),
    "circle-two-lines": (["line", "line", "circle"], 3.0),
}
RANSAC_BAND, RANSAC_TRIALS, RANSAC_CERTAINTY = 2.5, 2000, 0.99  # the band in sigmas
VERTEX_MATCH = 10  # mm
RING_MATCH = 1.5  # pixels
RING_BOUNDS = {"radius": (3, 9), "turns": (0.45, None), "n_points": (7, None)}


def timed_ms(work: Callable[[], Any]) -> tuple[Any, float]:
    """The result of a single run, and its time in ms."""
    result, spent = timed(work)
    return result, 1e3 * spent


def random_scenes() -> None:
    counted, found = {"circle": 2, "line": 6}, ["line", "circle", "spiral"]
    cases = [
        (f"2 circles, 6 lines, sigma {sigma}, noise={noise}", 200, scenes.circles_and_lines, sigma, counted, noise)
        for sigma in (0.002, 0.005, 0.01)
        for noise in (True, False)
    ]
    cases.append(("lines, arcs, a spiral, 30% noise", 50, scenes.mixed, 0.002, found, True))
    cases.append(
        ("the same in space, and a helix", 20, partial(scenes.mixed, dimensions=3), 0.002, [*found, "helix"], True)
    )
    for name, count, make, sigma, shapes, noise in cases:
        right, times = 0, []
        for seed in range(1000, 1000 + count):
            points, truth, kinds = make(seed, sigma=sigma)
            fit, spent = timed_ms(partial(tf.fit, points, shapes, noise=noise))
            right += scenes.is_right(fit, points, truth, kinds, sigma)
            times.append(spent)
        print(
            f"{name:48} right in {right}/{count}   median {np.median(times):.1f} ms, 90% under "
            f"{np.percentile(times, 90):.1f}"
        )


def wide_scenes() -> None:
    """How many of the wrong fits are the search's fault: a fit that starts from the truth is right, and lower."""
    counts = {"circle": 2, "line": 6}
    for first in (1000, 2000, 3000):
        wrong, wrong_from_truth, missed_gains = 0, 0, []
        for seed in range(first, first + 200):
            points, truth, kinds = scenes.circles_and_lines(seed, 0.01)
            start = [tf.fit(points[truth == k], {kind: 1}, noise=False).prototypes[0] for k, kind in enumerate(kinds)]
            fits = [tf.fit(points, counts, start=each) for each in (None, start)]
            is_right, is_right_from_truth = (scenes.is_right(fit, points, truth, kinds, 0.01) for fit in fits)
            found, from_truth = (Mixture(f.labeller.problem, f.labeller.models, f.labeller.noise) for f in fits)
            wrong, wrong_from_truth = wrong + (not is_right), wrong_from_truth + (not is_right_from_truth)
            gain = found.full_objective() - from_truth.full_objective()
            missed_gains += [round(gain, 1)] if not is_right and is_right_from_truth and gain > 0.0 else []
        print(
            f"sigma 0.01, from seed {first}: {wrong} wrong, {len(missed_gains)} of them through the search, by "
            f"{sorted(missed_gains)}; {wrong_from_truth} wrong from the truth"
        )


def faint_stars() -> None:
    stars = [scenes.star(seed) for seed in range(1000, 1200)]
    fits = [timed_ms(partial(tf.fit, points, "line")) for points, _, _ in stars]
    ours = np.mean([scenes.mislabelled(fit.labels, star[1]) for (fit, _), star in zip(fits, stars, strict=True)])
    true = np.mean([scenes.mislabelled(best, truth) for _, truth, best in stars])
    print(f"faint stars: error {ours:.1%} (true lines {true:.1%}) in {np.median([spent for _, spent in fits]):.0f} ms")


def sequential_ransac(points: np.ndarray, kinds: list[str], sigma: float, seed: int) -> np.ndarray:
    from skimage.measure import CircleModel, LineModelND, ransac

    labels = np.full(len(points), -1)
    for label, kind in enumerate(kinds):
        rest, (model, size) = np.flatnonzero(labels < 0), (LineModelND, 2) if kind == "line" else (CircleModel, 3)
        settings = {"max_trials": RANSAC_TRIALS, "stop_probability": RANSAC_CERTAINTY, "rng": seed}
        labels[rest[ransac(points[rest], model, size, RANSAC_BAND * sigma, **settings)[1]]] = label
    return labels


def labelled_sets(data: Path) -> None:
    for name, (kinds, true_error) in LABELLED.items():
        table = pd.read_csv(data / f"shapes/{name}.csv")
        points, truth = table[["x", "y"]].to_numpy(), table.label.to_numpy()
        true_shapes = [tf.fit(points[truth == k], sorted(set(kinds)), noise=False) for k in range(len(kinds))]
        sigma = np.median([fit.prototypes[0].sigma for fit in true_shapes])
        fits = [timed_ms(partial(tf.fit, points, sorted(set(kinds)), seed=seed)) for seed in range(10)]
        ours = [(fit.labels, spent) for fit, spent in fits]
        peer = [timed_ms(partial(sequential_ransac, points, kinds, sigma, seed)) for seed in range(3)]
        errors = [[100 * scenes.mislabelled(labels, truth) for labels, _ in runs] for runs in (ours, peer)]
        spent, peer_spent = (np.median([spent for _, spent in runs]) for runs in (ours, peer))
        print(
            f"{name:17} error {np.mean(errors[0]):.1f}% (worst {max(errors[0]):.1f}, true shapes "
            f"{true_error}) in {spent:.1f} ms"
            f"   RANSAC {np.mean(errors[1]):.1f}% in {peer_spent:.0f} ms   {peer_spent / spent:.1f}x"
        )


def nist_circles(data: Path) -> None:
    points, worst = pd.read_csv(data / "shapes/nist-circle2d-points.csv"), 0.0
    for answer in pd.read_csv(data / "shapes/nist-circle2d-answers.csv").itertuples():
        plane = np.abs([answer.nx, answer.ny, answer.nz]) < 0.5
        own = points.loc[points.set == answer.set, ["x", "y", "z"]].to_numpy()[:, plane]
        expected = [*np.array([answer.cx, answer.cy, answer.cz])[plane], answer.diameter / 2]
        worst = max(worst, np.abs(tf.fit(own, {"circle": 1}, noise=False).prototypes[0].values - expected).max())
    print(f"NIST's circles: largest difference {worst:.1e}")


def cherenkov_rings(data: Path) -> None:
    hits, rings = pd.read_csv(data / "shapes/rich-hits.csv.gz"), pd.read_csv(data / "shapes/rich-rings.csv")
    events = {event: rows[["x", "y"]].to_numpy() for event, rows in hits.groupby("event") if len(rows) >= 3}
    references = {event: rows[["cx", "cy", "r"]].to_numpy() for event, rows in rings.groupby("event")}
    for bounds in (None, {"radius": RING_BOUNDS["radius"]}, RING_BOUNDS):
        runs = {event: timed_ms(partial(tf.fit, own, ["circle"], bounds=bounds)) for event, own in events.items()}
        fits, spent = {event: run[0] for event, run in runs.items()}, sum(run[1] for run in runs.values())
        matched = 0
        for event, fit in fits.items():
            free = list(references.get(event, []))
            for ring in fit.prototypes:
                misses = [max(np.hypot(*(ring.center - other[:2])), abs(ring.radius - other[2])) for other in free]
                if misses and min(misses) < RING_MATCH:
                    matched += 1
                    free.pop(int(np.argmin(misses)))
        found = sum(len(fit.prototypes) for fit in fits.values())
        print(
            f"RICH, bounds {bounds}: {matched / len(rings):.1%} matched, {1 - matched / found:.1%} "
            f"unmatched, {spent / len(events):.1f} ms"
        )


def tracks_in_gas(data: Path) -> None:
    """Told only which shapes to seek, beside `reconstruct` with the chamber's description."""
    for name in ("attpc-spirals", "attpc-four-prong"):
        hits, truth, particles = (
            pd.read_csv(data / name / f"{part}.csv.gz") for part in ("hits", "truth", "particles")
        )
        events = tf.read_hits(hits)
        work = partial(tf.fit, events, ["line", "circle", "spiral"], workers=1)
        fit, spent = work(), [seconds(each, 2) for each in (work, partial(tf.reconstruct, events, "attpc", workers=1))]
        labels = hits[["event", "hit_id"]].assign(track_id=ak.flatten(fit.labels).to_numpy()).merge(truth)
        shared = labels.query("track_id >= 0").value_counts(["event", "track_id", "particle_id"])
        is_pure = shared > 0.9 * shared.groupby(["event", "track_id"]).transform("sum")
        pure = shared[is_pure].reset_index().merge(particles.query("in_all == 1"))
        print(
            f"{name:17} {np.sum(pure['count'] > 0.8 * pure.nhits) / particles.in_all.sum():.1%} whole in "
            f"{1e3 * spent[0] / len(events):.1f} ms, {spent[0] / spent[1]:.1f} times that of reconstruct"
        )
    births = particles.groupby("event").first().loc[hits.event.unique()]
    misses = np.sqrt(sum((fit.vertices[axis] - births[f"v{axis}"].to_numpy()) ** 2 for axis in "xyz"))
    is_found = ak.to_numpy(ak.sum(misses < VERTEX_MATCH, axis=1) == 1)
    is_findable = particles.groupby("event").in_all.sum()[births.index].to_numpy() >= 2
    n_seen = (particles.nhits >= 2).groupby(particles.event).sum()[births.index]
    print(
        f"  one vertex within {VERTEX_MATCH} mm: {is_found.mean():.0%} of the events, and "
        f"{is_found[is_findable].mean():.0%} of the {is_findable.sum()} with two tracks; "
        f"in {np.sum(n_seen < 2)} of {len(n_seen)}, only one particle leaves two hits or more"
    )


def simulated_tracks() -> None:
    events = tf.simulate("tpc", 50, seed=1000)
    tf.fit(events.hits[:2], ["helix"], workers=1)
    fit, spent = timed_ms(partial(tf.fit, events.hits, ["helix"], workers=1))
    whole = [scenes.found_whole(*map(ak.to_numpy, pair)) for pair in zip(fit.labels, events.labels, strict=True)]
    print(f"tpc: {np.concatenate(whole).mean():.1%} whole as helices in {spent / len(whole):.0f} ms")
    for dimensions, scattering in product((2, 3), (0.1, 0.25)):
        clouds = [scenes.reaction(seed, dimensions, scattering) for seed in range(1000, 1025)]
        whole = [
            scenes.found_whole(tf.fit(cloud, ["line", "circle", "spiral"]).labels, truth) for cloud, truth in clouds
        ]
        print(f"thick clouds in {dimensions}D that scatter by {scattering} rad: {np.mean(whole):.0%} whole")


def global_kmeans(data: Path) -> None:
    from bkmeans import BKMeans

    for name, cases in pd.read_csv(data / "centres/best-known.csv").groupby("dataset"):
        points, rows = pd.read_csv(data / f"centres/{name}.csv.gz").to_numpy(float), []
        tf.kmeans(points[:9], 2)
        for case in cases.itertuples():
            for seed in range(2 if len(points) > 10_000 else 10):
                ours, spent = timed_ms(partial(tf.kmeans, points, case.k, seed=seed))
                peer, peer_spent = timed_ms(partial(BKMeans(n_clusters=case.k, random_state=seed).fit, points))
                rows.append(
                    [ours.objective / case.reference - 1, peer.inertia_ / case.reference - 1, spent, peer_spent]
                )
        excess, peer_excess, spent, peer_spent = np.mean(rows, axis=0)
        print(
            f"{name:10} {excess:+.4%} above the best known in {spent:.1f} ms   bkmeans "
            f"{peer_excess:+.4%}   {peer_spent / spent:.1f}x"
        )


def iterations(data: Path) -> None:
    import faiss
    import skfuzzy
    from sklearn.cluster import KMeans

    points = np.random.default_rng(0).random((1_000_000, 3))
    for turns in (10, 30):
        spent = seconds(partial(tf.kmeans, points, 32, method="lloyd", start=points[:32], max_iterations=turns))
        peer = seconds(partial(KMeans(32, init=points[:32], n_init=1, max_iter=turns, tol=0).fit, points), 2)
        print(
            f"Lloyd, n = 1e6, {turns} iterations: {1e3 * spent / turns:.1f} ms each   scikit-learn "
            f"{1e3 * peer / turns:.1f}   {peer / spent:.1f}x"
        )
    few = points[:200, :2].copy()
    single = few.astype(np.float32)
    spent = seconds(lambda: [tf.kmeans(few, 5, method="lloyd", seed=seed) for seed in range(1000)])
    peer = seconds(lambda: [faiss.Kmeans(2, 5, seed=seed).train(single) for seed in range(1000)])
    print(f"Lloyd, n = 200, k = 5: {1e3 * spent:.0f} µs a run   faiss {1e3 * peer:.0f}   {peer / spent:.1f}x")
    for name, k, m in (("s1", 15, 2.0), ("a1", 20, 2.0), ("unbalance", 8, 2.0), ("s1", 15, 1.7)):
        points = pd.read_csv(data / f"centres/{name}.csv.gz").to_numpy(float)
        work = partial(tf.cmeans, points, k, m, method="lloyd", tolerance=0, max_iterations=100)
        spent, peer = seconds(work) / work().iterations, seconds(partial(skfuzzy.cmeans, points.T, k, m, 0, 30), 2) / 30
        separated = len(set(tf.kmeans(points, k).predict(tf.cmeans(points, k, m).centers)))
        print(
            f"c-means, {name}, m = {m}: {separated}/{k} clusters, {1e6 * spent:.0f} µs an iteration   "
            f"scikit-fuzzy {peer / spent:.1f}x"
        )


def run(data: Path) -> None:
    with warnings.catch_warnings(action="ignore"):  # the peers'
        random_scenes()
        wide_scenes()
        faint_stars()
        simulated_tracks()
        for part in (labelled_sets, nist_circles, cherenkov_rings, tracks_in_gas, global_kmeans, iterations):
            part(data)


if __name__ == "__main__":
    run(Path(sys.argv[1]))
