"""The estimate of the beam spot from tracks, for each event in vertexing and for many together in calibration.

A described beam is the start of a robust fit. Without one, or if few tracks come from it, their crossings give it.
"""

import numpy as np

from trackfit.core.arrays import Floats, Ints, Records
from trackfit.detector.description import Beam
from trackfit.detector.field import Field
from trackfit.vertexing.beam.track_crossings import infer_beam_spots
from trackfit.vertexing.beam.transverse_fit import recentre
from trackfit.vertexing.fitting.beam_spot import DESCRIBED, UNKNOWN, beam_spot_of, linearise_at_beam
from trackfit.vertexing.fitting.linearised_tracks import ASSUMED_SIGMA, LINEARISED


def estimate_beams(
    rows: Records, offsets: Ints, field: Field, described: Beam | None, sigma: float
) -> tuple[Records, Records, Floats]:
    """Each event's BEAM_SPOT, its tracks linearised there, and the best shift from the described beam."""
    beams, tracks = beam_spot_of(described).repeat(len(offsets) - 1), np.empty(len(rows), LINEARISED)
    sources, shifts = beams["source"], np.zeros((len(beams), 3))
    if described:
        linearise_at_beam(rows, offsets, field, beams, sigma, np.arange(len(beams)), tracks)
        shifts = recentre(tracks, offsets, beams)
    if (sources != DESCRIBED).any():
        infer_beam_spots(rows, offsets, field, beams, sigma)
        linearise_at_beam(rows, offsets, field, beams, sigma, np.flatnonzero(sources != DESCRIBED), tracks)
    return beams, tracks, shifts


def common_center(rows: Records, field: Field, guess: Beam | None) -> Floats:
    """The centre of the beam spot for tracks of any number of events. NaN if there is no guess and too few cross."""
    [beam], _, [shift] = estimate_beams(rows, np.array([0, len(rows)]), field, guess, ASSUMED_SIGMA)
    return guess.center + shift if guess else np.where(beam["source"] == UNKNOWN, np.nan, beam["center"])
