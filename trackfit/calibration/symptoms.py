"""Signs, in a reconstruction's own tables, that its description may be wrong. They take microseconds to read.

Noise and soft particles show them too, so they only decide whether a closer look is worth its time.
"""

from typing import NamedTuple

import numpy as np

from trackfit.calibration.fitting.beam_fit import MEDIAN_CHI2, across_beam
from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.table import Table, Tables
from trackfit.core.units import NOISE
from trackfit.detector.description import Detector
from trackfit.propagation.navigation import NO_LAYER
from trackfit.tracking.measurements import locate

SAMPLED_HITS, SAMPLED_TRACKS = 2000, 300
MIN_LAYER_HITS, MIN_TRACKS = 60, 30  # of those, for a judgement
MIN_EVENTS = 10  # for one of the beam, or of a single layer


class Symptoms(NamedTuple):
    """Each is the larger, the worse things look."""

    misfit: float  # the median chi2 per degree of freedom
    off_tracks: float  # the share of the hits
    hole_share: float  # holes for each hit on a track
    lost_layer: float  # the largest share of a layer's hits that are off tracks, beyond what is usual for the others
    beam_misfit: float  # as `misfit`, for the tracks' distances from the beam


HARMLESS = Symptoms(misfit=1.8, off_tracks=0.4, hole_share=0.15, lost_layer=0.7, beam_misfit=12.0)


class BeamMisses(NamedTuple):
    """Two readings for each track."""

    gradients: Floats
    misses: Floats
    var_tracks: Floats

    def misfit(self, shift: Floats, variances: Floats) -> float:
        chi2 = (self.misses + self.gradients @ shift) ** 2 / (self.var_tracks + self.gradients**2 @ variances)
        return float(np.median(chi2.reshape(-1, 2), axis=0).max() / MEDIAN_CHI2)


def symptoms_of(hits: Table, tables: Tables, detector: Detector) -> Symptoms:
    tracks, every = tables["tracks"], slice(None, None, (hits.offsets[-1] // SAMPLED_HITS) | 1)
    some = slice(None, None, (tracks.offsets[-1] // SAMPLED_TRACKS) | 1)
    chi2, ndf = tracks["chi2"][some], tracks["ndf"][some]
    ratios = chi2[ndf > 0.5] / ndf[ndf > 0.5]
    misfit = float(np.nanmedian(ratios)) if len(ratios) >= MIN_TRACKS else 0.0
    hole_share = tracks["n_holes"][some].sum() / max(tracks["n_hits"][some].sum(), 1)

    is_on_track = tables["labels"]["track_id"][every] != NOISE
    if len(hits) < MIN_EVENTS:  # a loop over events would feel the rest
        return Symptoms(misfit, 1.0 - is_on_track.mean(), hole_share, 0.0, 0.0)
    columns = {name: hits[name][every] for name in ("x", "y", "z", "volume_id", "layer_id") if name in hits}
    layers = locate(Table(hits.events[:1], np.array([0, len(is_on_track)]), columns), detector.geometry)["layer"]
    counts, on_tracks = (np.bincount(layers - NO_LAYER, weights)[1:] for weights in (None, is_on_track))
    shares = on_tracks[counts >= MIN_LAYER_HITS] / counts[counts >= MIN_LAYER_HITS]
    lost_layer = 1.0 - shares.min() / shares.max() if shares.any() else 0.0

    beam, beam_misfit = beam_misses(tracks, detector), 0.0
    if beam is not None:
        beam_misfit = beam.misfit(np.zeros(3), detector.geometry.setup.beam_sigma**2)
    return Symptoms(misfit, 1.0 - is_on_track.mean(), hole_share, lost_layer, beam_misfit)


def beam_misses(tracks: Table, detector: Detector) -> BeamMisses | None:
    """Those of some tracks, or None if there is no beam or there are too few."""
    setup, rows = detector.geometry.setup, np.arange(0, tracks.offsets[-1], (tracks.offsets[-1] // SAMPLED_TRACKS) | 1)
    return misses_of(tracks, rows[tracks["is_valid"][rows]], setup) if setup.has_beam else None


def misses_of(tracks: Table | Records, rows: Ints, setup: Record) -> BeamMisses | None:
    covariance = tracks["state_covariance"][rows, :2, :2]
    is_usable = np.isfinite(covariance).all(axis=(1, 2))
    if is_usable.sum() < MIN_TRACKS:
        return None
    directions, offsets = tracks["direction"][rows[is_usable]], setup.beam_center - tracks["position"][rows[is_usable]]
    gradients, frames = across_beam(directions, setup.beam_sigma), across_beam(directions, np.arange(3.0))
    in_frame = gradients @ frames.transpose(0, 2, 1)  # the standard frame lies across z, and the covariance is in that
    var_tracks = np.sum(in_frame @ covariance[is_usable] * in_frame, axis=2)
    return BeamMisses(gradients.reshape(-1, 3), (gradients @ offsets[:, :, None]).ravel(), var_tracks.ravel())
