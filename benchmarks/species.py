"""Species, perigees between the hits, layers under test and extrapolation.

    python benchmarks/species.py DATA

DATA holds g4-barrel, g4-cosmics and recorded/desy-telescope.
"""

import logging
import sys
from pathlib import Path

import awkward as ak
import pandas as pd
from clock import seconds

import trackfit as tf
from trackfit.core.units import PERIGEE
from trackfit.evaluation.statistics import width

NAMES = {211: "pion", 321: "kaon", 2212: "proton", 11: "electron", 13: "muon"}
TRACK = ["event", "track_id"]


def matched(folder: Path, detector: tf.Detector) -> pd.DataFrame:
    """Each particle that was found, with its track's parameters."""
    reco = tf.reconstruct(folder / "hits.csv.gz", detector)
    table = reco.tables["tracks"]
    names = ["track_id", "species", "n_hits", *PERIGEE, *(f"sigma_{name}" for name in PERIGEE)]
    tracks = pd.DataFrame({"event": table.row_events} | {name: table[name] for name in names})
    tracks = tracks.merge(tf.evaluate(reco, folder).tracks[[*TRACK, "particle_id"]]).sort_values("n_hits")
    return tracks.drop_duplicates(["event", "particle_id"], keep="last").merge(pd.read_csv(folder / "particles.csv.gz"))


def pull(rows: pd.DataFrame, name: str) -> float:
    return width(((rows[name] - rows[f"true_{name}"]) / rows[f"sigma_{name}"]).dropna().to_numpy())


def momenta(rows: pd.DataFrame) -> str:
    relative, named = rows.true_qop / rows.qop - 1, rows.species == rows.pdg.abs().map(NAMES)
    return (
        f"{len(rows)} tracks, q/p pull {pull(rows, 'qop'):.2f}, bias {relative.median():.2%}, "
        f"{relative.between(-1, -0.1).mean():.1%} over 10% low, {named.mean():.1%} named rightly"
    )


def full_simulation(data: Path) -> None:
    barrel, given = (tf.load_detector(data / name / "detector.toml") for name in ("g4-barrel", "g4-cosmics"))
    for species in (None, "pion", "electron"):
        rows = matched(data / "g4-barrel", barrel.changed({"particles.species": species} if species else {}))
        for population in ("electron",) if species == "electron" else ("pt05", "pion", "slow", "electron"):
            print(f"g4-barrel as {species or 'default'}, {population}: {momenta(rows[rows[f'in_{population}'] == 1])}")
    calibrated = tf.calibrate(data / "g4-cosmics/hits.csv.gz", given).detector
    for label, detector in (("as given", given), ("with air", given.changed(medium="air")), ("calibrated", calibrated)):
        rows = matched(data / "g4-cosmics", detector).query("in_all == 1")
        pulls = " ".join(f"{pull(rows, name):.2f}" for name in PERIGEE)
        print(f"g4-cosmics {label}: d0 {1e3 * width((rows.d0 - rows.true_d0).to_numpy()):.0f} µm, pulls {pulls}")


def beam_test(data: Path) -> None:
    hits, given = (
        tf.read_hits(data / "recorded/desy-telescope/hits.csv.gz"),
        Path(__file__).parent / "detectors/fei4.toml",
    )
    planes = tf.load_detector(given).as_dict["planes"][0]
    for tested in (1, 2):
        own = [
            planes | {"position": z, "layer_ids": k, "under_test": k == tested}
            for k, z in enumerate(planes["position"])
        ]
        layer = tf.measure_layers(
            tf.reconstruct(hits, tf.load_detector(given).changed(planes=own), vertices=False)
        ).layers.loc[tested]
        print(
            f"DESY, plane {tested} under test: {layer.efficiency:.1%} efficient, {1e3 * layer.width_v:.0f} µm wide in y"
        )


def speed() -> None:
    reco = tf.reconstruct(tf.simulate("barrel", 500).hits, "barrel", vertices=False)
    count = ak.sum(ak.num(reco.tracks))
    for name, tracks in (("with hits", reco), ("tracks alone", reco.tracks)):
        time = seconds(lambda tracks=tracks: tf.extrapolate(tracks, "barrel", radius=700, workers=1), 2)
        print(f"extrapolation through the barrel, {name}: {1e6 * time / count:.0f} µs a track")


if __name__ == "__main__":
    logging.getLogger("trackfit").setLevel(logging.ERROR)
    full_simulation(Path(sys.argv[1]))
    beam_test(Path(sys.argv[1]))
    speed()
