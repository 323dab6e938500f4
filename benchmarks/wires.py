"""Tracking through wires, with and without a description: two simulated drift chambers, and recorded drift tubes.

    python benchmarks/wires.py DATA [FOLDER]

DATA holds g4-wires, bes3-mdc and recorded/lemma. FOLDER has other events in the place of DATA/g4-wires.
"""

import logging
import sys
from pathlib import Path

import awkward as ak
import numpy as np
import pandas as pd
from strips import DETECTORS, milliseconds
from tracking import finding, fitting

import trackfit as tf

CLEAR_RADIUS = 0.4  # mm, above which a side is judged


def descriptions(name: str, hits: ak.Array) -> list[tuple[str, tf.Detector]]:
    described = tf.load_detector(DETECTORS / f"{name}.toml")
    return [("described", described), ("only the field", tf.describe(hits, field=described.field.uniform))]


def chamber(name: str, folder: Path) -> None:
    hits, truth = tf.read_hits(folder / "hits.csv.gz"), pd.read_csv(folder / "truth.csv.gz")
    print(f"{name}: {len(hits)} events of {ak.mean(ak.num(hits)):.0f} hits")
    for label, detector in descriptions(name, hits):
        reco = tf.reconstruct(hits, detector)
        figures = tf.evaluate(reco, folder)
        print(f"  {label:15}{milliseconds(hits, detector):.2f} ms an event; {finding(figures)}")
        if "side" in truth:
            sides, radii = (ak.flatten(values).to_numpy() for values in (reco.residuals.side, hits.drift_radius))
            judged = truth.assign(is_right=sides == truth.side)[(sides != 0) & (radii > CLEAR_RADIUS)]
            judged = judged[judged.particle_id >= 0]
            shares = judged.is_right.mean(), judged.is_right[judged.half_turn == 0].mean()
            print(
                f"{'':17}{fitting(figures)}\n{'':17}right sides {shares[0]:.2%}; in the first half turn {shares[1]:.2%}"
            )


def tubes(folder: Path) -> None:
    hits = tf.read_hits(folder / "hits.csv.gz")
    layers = [np.sort(event) for event in hits.layer_id.tolist()]
    is_clean = np.array([any(np.array_equal(own, first + np.arange(8)) for first in (0, 8)) for own in layers])
    print(f"lemma: {len(hits)} events, of which {is_clean.sum()} have only one hit on each of an arm's eight layers")
    for label, detector in descriptions("lemma", hits):
        longest = ak.fill_none(ak.max(tf.reconstruct(hits, detector).tracks.n_hits, axis=1), 0).to_numpy()
        print(
            f"  {label:15}{milliseconds(hits, detector):.3f} ms an event; a track of six hits or more in "
            f"{np.sum(longest >= 6)} events, and in {np.sum(longest[is_clean] >= 6)} of those"
        )


if __name__ == "__main__":
    logging.getLogger("trackfit").setLevel(logging.ERROR)
    data = Path(sys.argv[1]).resolve()
    chamber("g4-wires", Path(sys.argv[2]) if len(sys.argv) > 2 else data / "g4-wires")
    chamber("bes3-mdc", data / "bes3-mdc")
    tubes(data / "recorded" / "lemma")
