"""What a secondary vertex competes with for a track: other decays, and collisions from which it has scattered."""

from math import inf, pi, sqrt
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Record, Records
from trackfit.core.jit.kernel import routine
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


@routine
def background_density(track: Record, origin: Record, primaries: Records, beam: Record, n_tracks: int) -> float:
    """Tracks per unit area across this one, that have missed as many layers.

    Some prompt tracks scatter far more than their errors say, and with no momentum measured any may. A track scatters
    as 1 / pT, and the share of tracks below some pT falls as its square: Student's t with two degrees of freedom.
    """
    miss, wide_share = sqrt(track.beam_chi2 * sqrt(track.determinant)), SETTINGS.wide_share if track.charge else 1.0
    displaced, prompt = uniform_density(track, beam, n_tracks) / (1.0 + miss), 0.0
    start, stop = neighbours(primaries.along_beam, track.along_beam, SETTINGS.n_parents)
    for vertex in primaries[start:stop]:
        chi2 = chi2_at(track, position_of(vertex))
        displaced += SETTINGS.decay_density_share * decay_density(vertex, track)[0]
        core, wide = 1.0 / misfit_odds(chi2), 1.0 / (1.0 + 0.5 * chi2) ** 2
        prompt += vertex.weight_sum * (core + wide_share * wide)
    n_missed = (origin.first_missed < inf) + (origin.second_missed < inf)
    prompt *= SETTINGS.missed_share**n_missed / (2 * pi * sqrt(track.determinant))
    return prompt + displaced * (SETTINGS.late_birth_share if n_missed else 1.0)
