"""What a secondary vertex competes with for a track: other decays, and collisions from which it has scattered."""

from math import inf, pi, sqrt
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Record, Records
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.maths.vectors import Vec, dot, load
from trackfit.engine.objective import misfit_odds
from trackfit.vertexing.displaced_background import decay_density, uniform_density
from trackfit.vertexing.fitting.beam_spot import neighbours
from trackfit.vertexing.fitting.linearised_tracks import chi2_at
from trackfit.vertexing.secondary.secondary_settings import SETTINGS
from trackfit.vertexing.vertex_records import position_of

# A displaced track's `background_density` and its `missed_layers`.
ORIGIN = np.dtype([("density", "f8"), ("first_missed", "f8"), ("second_missed", "f8")])


class Background(NamedTuple):
    """What decides how easily tracks meet by chance."""

    primaries: Records
    beam: Record
    layers: Records
    n_tracks: int  # in the event
    origins: Records  # an ORIGIN for each track of the vertex


@formula
def wide_misfit_odds(chi2: float) -> float:
    """`misfit_odds` for a track that may be much softer than its errors say, or have a wrong hit.

    A track scatters as 1 / pT, and the share of tracks below some pT falls as its square: Student's t with two degrees
    of freedom.
    """
    return (1.0 + 0.5 * chi2) ** 2


@formula
def crowding(direction: Vec, beam: Record) -> float:
    """How many times denser than across the beam tracks fly in a direction. They spread evenly in pseudorapidity."""
    return 1.0 / (1.0 - dot(direction, load(beam.axis)) ** 2 + SETTINGS.forward_sine**2)


@routine
def background_density(track: Record, origin: Record, primaries: Records, beam: Record, n_tracks: int) -> float:
    """Tracks per unit area across this one, that fly its way and have missed as many layers.

    Displaced tracks thin out quickly with their distance from the beam. With no momentum measured, any may be soft.
    """
    miss = sqrt(track.beam_chi2 * sqrt(track.determinant)) / SETTINGS.thinning_miss
    displaced, prompt = uniform_density(track, beam, n_tracks) / (1.0 + miss) ** 3, 0.0
    wide_share = SETTINGS.wide_share if track.charge != 0 else 1.0
    start, stop = neighbours(primaries.along_beam, track.along_beam, SETTINGS.n_parents)
    for vertex in primaries[start:stop]:
        chi2 = chi2_at(track, position_of(vertex))
        displaced += SETTINGS.decay_density_share * decay_density(vertex, track)[0]
        prompt += vertex.weight_sum * (1.0 / misfit_odds(chi2) + wide_share / wide_misfit_odds(chi2))
    n_missed = (origin.first_missed < inf) + (origin.second_missed < inf)
    prompt *= SETTINGS.missed_share**n_missed / (2 * pi * sqrt(track.determinant))
    displaced *= SETTINGS.late_birth_share if n_missed else 1.0
    return (prompt + displaced) * crowding(load(track.direction), beam)
