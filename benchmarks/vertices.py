"""Vertices: quality and time beside ACTS's adaptive multi-vertex finder (AMVF), recorded data, and K0S from hits.

    python benchmarks/vertices.py DATA

DATA holds pp20, pp200 and pp2000, and perhaps recorded/. Times are CPU time on one core. With `pip install pyacts`,
AMVF runs here on the very tracks that trackfit's finder gets.
"""

import sys
import tempfile
from importlib.util import find_spec
from itertools import product
from pathlib import Path

import awkward as ak
import numpy as np
import pandas as pd
from clock import seconds
from full_simulation import displaced_vertices

import trackfit as tf
from trackfit.core.units import GEV_PER_TESLA_MM, K0S_MASS, PERIGEE, PION_MASS, PROTON_MASS
from trackfit.evaluation.matching import judged_vertices
from trackfit.evaluation.statistics import width

XYZ = ["x", "y", "z"]


def quality(true: pd.DataFrame, found: pd.DataFrame) -> str:
    judged = judged_vertices(true, found, 1.0)
    efficiency, false = judged.is_found[judged.findable == 1].mean(), 1 - judged.is_found.sum() / len(found)
    return f"{efficiency:6.1%} found, {false:5.1%} false, z width {1e3 * width(judged.residual_z.dropna()):.1f} µm"


def primaries(vertices: ak.Array) -> pd.DataFrame:
    return ak.to_dataframe(vertices[XYZ][vertices.kind == "primary"]).reset_index().rename(columns={"entry": "event"})


def amvf(tracks: ak.Array, field: float) -> tuple[pd.DataFrame, float]:
    """AMVF's vertices with its default settings, and its time less that of reading and writing."""
    import acts
    from acts import examples

    quiet = acts.logging.FATAL
    with tempfile.TemporaryDirectory() as folder:
        for event, rows in enumerate(tracks):
            table = pd.DataFrame({"trackId": ak.to_numpy(rows.track_id)} | {name: rows[name] for name in PERIGEE})
            covariance = ak.to_numpy(rows.covariance)
            for (i, a), (j, b) in product(enumerate(PERIGEE), repeat=2):
                table[f"var_{a}" if a == b else f"cov_{a}{b}"] = covariance[:, i, j]
            table.to_csv(f"{folder}/event{event:09d}-tracks.csv", index=False)

        def timed(finds: bool, writes: bool = False) -> float:
            sequencer = examples.Sequencer(numThreads=1, trackFpes=False, logLevel=quiet, outputDir=folder)
            files = {"level": quiet, "inputDir": folder, "inputStem": "tracks", "beamspot": [0, 0, 0]}
            sequencer.addReader(examples.CsvTrackParameterReader(outputTrackParameters="tracks", **files))
            finder = examples.AdaptiveMultiVertexFinderAlgorithm(
                level=quiet,
                inputTrackParameters="tracks",
                outputProtoVertices="groups",
                outputVertices="vertices",
                bField=acts.ConstantBField(acts.Vector3(0, 0, field * acts.UnitConstants.T)),
                seedFinder=examples.VertexSeedFinder.GaussianSeeder,
            )
            if finds:
                sequencer.addAlgorithm(finder)
            if writes:
                files = {"level": quiet, "outputDir": folder, "outputStem": "amvf"}
                sequencer.addWriter(examples.CsvVertexWriter(inputVertices="vertices", **files))
            return seconds(sequencer.run, repeats=1)

        spent = min(timed(True, True), timed(True)) - timed(False)
        paths = sorted(Path(folder).glob("event*-amvf.csv"))
        return pd.concat(
            pd.read_csv(path)[XYZ].astype(float).assign(event=event) for event, path in enumerate(paths)
        ), spent


def collisions(folder: Path) -> None:
    reco = tf.reconstruct(tf.read_hits(folder / "hits.csv.gz"), "generic", workers=1)
    true, events = pd.read_csv(folder / "vertices.csv.gz"), len(reco)
    print(f"{folder.name}, from hits: {quality(true, primaries(reco.vertices))}")
    print(f"  {displaced_vertices(reco, folder)}")
    for peer in sorted(folder.glob("peers/acts*")):
        print(f"  {peer.name}, from hits: {quality(true, pd.read_csv(peer / 'vertices.csv.gz'))}")
    for least_pt in (0.0, 0.5):
        tracks = ak.to_packed(reco.tracks[reco.tracks.is_valid & (reco.tracks.pt > least_pt)])
        ours = seconds(lambda tracks=tracks: tf.find_vertices(tracks, "generic", workers=1))
        found = primaries(tf.find_vertices(tracks, "generic"))
        print(f"  pT > {least_pt} GeV, {ak.mean(ak.num(tracks)):.0f} tracks an event")
        print(f"    trackfit {quality(true, found)}, {1e3 * ours / events:.3f} ms with secondaries, V0s and kinks")
        if find_spec("acts"):
            found, theirs = amvf(tracks, 2.0)
            ratio = f"{theirs / ours:.1f} times as long"
            print(f"    AMVF     {quality(true, found)}, {1e3 * theirs / events:.3f} ms, {ratio}")
    one = reco.tracks[0]
    for function in (tf.find_vertices, tf.fit_vertex):
        spent = seconds(lambda function=function: function(one, "generic"), repeats=20)
        print(f"  {function.__name__} on one event of {len(one)} tracks: {1e3 * spent:.2f} ms")


def opera(folder: Path) -> None:
    rows, true = pd.read_csv(folder / "tracks.csv"), pd.read_csv(folder / "vertices.csv").sort_values("event")
    tracks = tf.make_tracks(1e-3 * rows[XYZ], rows[["tx", "ty"]].assign(tz=1.0), 0, event=rows.event)
    for robust in (True, False):
        fit = tf.fit_vertex(tracks, robust=robust)
        median, most = np.percentile(np.linalg.norm(1e3 * fit.position - true[XYZ], axis=1)[fit.is_valid], [50, 90])
        spent = seconds(lambda robust=robust: tf.fit_vertex(tracks, robust=robust, workers=1)) / len(tracks)
        print(f"OPERA, {fit.is_valid.sum()} vertices, robust={robust}: a median {median:.1f} µm from the published")
        print(f"  ones, 90% within {most:.0f} µm; {1e6 * spent:.1f} µs a vertex")


def alice(folder: Path, field: float = -0.5, path: float = 200.0) -> None:
    rows = pd.read_csv(folder / "v0s.csv")
    position, momentum = (
        np.stack([rows[[f"{side}_{prefix}{axis}" for axis in XYZ]] for side in ("pos", "neg")], axis=1) * unit
        for prefix, unit in (("", 10.0), ("p", 1.0))
    )
    meets, charge = np.linalg.norm(position[:, 0] - position[:, 1], axis=1) < 0.5, np.tile([1, -1], (len(rows), 1))
    size, across = np.linalg.norm(momentum, axis=-1), momentum[..., 0] + 1j * momentum[..., 1]
    rate = -GEV_PER_TESLA_MM * field * charge / size
    turned = across * np.exp(1j * rate * path)
    chord = (turned - across) / (1j * rate * size)
    position += np.stack([chord.real, chord.imag, momentum[..., 2] / size * path], axis=-1)
    momentum = np.stack([turned.real, turned.imag, momentum[..., 2]], axis=-1)

    fit = tf.fit_vertex(tf.make_tracks(position, momentum, charge), field=field)
    distance = np.linalg.norm(fit.position - 10.0 * rows[["vtx_x", "vtx_y", "vtx_z"]], axis=1)[meets]
    print(f"ALICE, {meets.sum()} V0s moved {path:.0f} mm: {np.mean(distance < 1):.1%} found again within 1 mm")
    hypotheses = {"k0": PION_MASS, "lambda": (PROTON_MASS, PION_MASS), "antilambda": (PION_MASS, PROTON_MASS)}
    for name, masses in hypotheses.items():
        median, most = np.percentile(np.abs(1e3 * fit.mass(masses)[0] - rows[f"m_{name}"])[meets], [50, 99])
        print(f"  mass as {name}: a median {median:.3f} MeV from ALICE's, 99% within {most:.3f}")


def k0s(events: int = 3000, seed: int = 1) -> None:
    sim = tf.simulate("barrel", events, seed=seed)
    reco = tf.reconstruct(sim.hits, "barrel")
    particles = tf.evaluate(reco, sim).particles
    parents = particles.loc[particles.pdg == 310, ["event", "particle_id"]].set_axis(["event", "parent_id"], axis=1)
    daughters = particles.merge(parents)
    daughters = daughters[daughters.nhits >= 5]
    pairs = daughters[daughters.q > 0].merge(daughters[daughters.q < 0], on=["event", "parent_id"])
    v0s = ak.to_dataframe(reco.v0s[["positive_id", "negative_id", "mass_k0s", "sigma_mass_k0s"]]).reset_index()
    found = pairs.merge(
        v0s, left_on=["event", "track_id_x", "track_id_y"], right_on=["entry", "positive_id", "negative_id"]
    )
    tracked, shift = np.mean(pairs.is_found_x & pairs.is_found_y), found.mass_k0s - K0S_MASS
    print(f"barrel, {len(pairs)} K0S whose daughters have five hits: both tracked {tracked:.1%},")
    print(
        f"  found {len(found) / len(pairs):.1%}; peak {1e3 * shift.median():+.2f} MeV off, {1e3 * width(shift):.1f} MeV"
    )
    print(f"  wide, with pulls of {width(shift / found.sigma_mass_k0s):.2f}; {len(v0s)} V0s of all species")


def run(data: Path) -> None:
    for name in ("pp20", "pp200", "pp2000"):
        collisions(data / name)
    if (data / "recorded").is_dir():
        opera(data / "recorded" / "opera")
        alice(data / "recorded" / "alice")
    k0s()


if __name__ == "__main__":
    run(Path(sys.argv[1]))
