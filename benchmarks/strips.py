"""Tracking through strips: a simulated spectrometer, and two recorded telescopes with and without a description.

    python benchmarks/strips.py DATA [FOLDER]

DATA holds g4-strips and recorded/. FOLDER has other events in the place of DATA/g4-strips.
"""

import logging
import sys
from functools import partial
from pathlib import Path

import awkward as ak
import numpy as np
from clock import seconds
from tracking import finding, fitting

import trackfit as tf
from trackfit.evaluation.statistics import width

DETECTORS = Path(__file__).with_name("detectors")


def milliseconds(hits: ak.Array, detector: tf.Detector) -> float:
    return 1e3 * seconds(partial(tf.reconstruct, hits, detector, workers=1)) / len(hits)


def spectrometer(folder: Path) -> None:
    hits, detector = tf.read_hits(folder / "hits.csv.gz"), tf.load_detector(DETECTORS / "g4-strips.toml")
    figures = tf.evaluate(tf.reconstruct(hits, detector), folder)
    print(f"g4-strips: {milliseconds(hits, detector):.2f} ms an event; {finding(figures)}\n  {fitting(figures)}")


def telescope(folder: Path) -> None:
    hits = tf.read_hits(folder / "hits.csv.gz")
    layers, events = ak.flatten(hits.layer_id).to_numpy(), np.repeat(np.arange(len(hits)), ak.num(hits))
    n_layers = layers.max() + 1
    is_full = np.bincount(np.unique(events * n_layers + layers) // n_layers) == n_layers
    print(f"{folder.name}: {len(hits)} events, of which {is_full.sum()} fire all {n_layers} layers")
    described = tf.load_detector(DETECTORS / f"{folder.name}.toml")
    for label, detector in (("described", described), ("only the field", tf.describe(hits, field=0))):
        reco = tf.reconstruct(hits, detector)
        longest = ak.fill_none(ak.max(reco.tracks.n_hits, axis=1), 0).to_numpy()
        residuals = ak.flatten(reco.residuals.residual_x + reco.residuals.residual_y).to_numpy()
        widths = [width(residuals[np.isfinite(residuals) & (layers == layer)]) for layer in range(n_layers)]
        print(
            f"  {label:15}{milliseconds(hits, detector):.3f} ms an event; a track in {np.mean(longest > 0):.2%}; "
            f"of six hits or more in {np.sum(longest >= 6)} events, and {np.sum(longest[is_full] >= 6)} full ones; "
            f"residual widths {min(widths):.3g} to {max(widths):.3g} mm"
        )


if __name__ == "__main__":
    logging.getLogger("trackfit").setLevel(logging.ERROR)
    data = Path(sys.argv[1]).resolve()
    spectrometer(Path(sys.argv[2]) if len(sys.argv) > 2 else data / "g4-strips")
    for name in ("soufriere-bars", "fermilab-gem"):
        telescope(data / "recorded" / name)
