"""What the beam says of an electron's photons.

A fit that overlooks a photon is bent too much on its way back, and so passes the beam on the inner side of its curve.
That shows photons which leave too early for the hits to. But an electron from a conversion misses the beam on the same
side, so only a track that may well come from the beam is judged by it.
"""

from math import exp, inf, log, sqrt
from typing import NamedTuple

from trackfit.core.arrays import Floats, Record, Records
from trackfit.core.jit.kernel import routine
from trackfit.core.maths.vectors import ALMOST_ZERO, cross, dot, load, minus, norm, scaled
from trackfit.detector.field import field_at
from trackfit.detector.geometry import Geometry
from trackfit.propagation.beam import beam_variances, variance_along
from trackfit.propagation.state import v_axis
from trackfit.tracking.species.evidence import has_momentum, log_sum, student
from trackfit.tracking.species.species_settings import SPECIES
from trackfit.tracking.track_records import state_of


class Miss(NamedTuple):
    inward: float  # the distance from the beam's centre, toward the inner side of the track's curve
    sigma: float  # with the beam's own width


@routine
def beam_miss(geometry: Geometry, row: Record) -> Miss:
    """Of a fit that ends at the beam. Its error is infinite where there is no beam, or no bending."""
    if not (geometry.setup.has_beam and has_momentum(row)):
        return Miss(0.0, inf)
    state, covariance = state_of(row), row.state_covariance
    force = scaled(cross(state.direction, field_at(geometry.field, state.position)), state.qop)
    if not norm(force) > 0.0:
        return Miss(0.0, inf)
    inward = scaled(force, 1.0 / norm(force))
    u, v = dot(inward, state.u), dot(inward, v_axis(state))
    variance = u * u * covariance[0, 0] + 2.0 * u * v * covariance[0, 1] + v * v * covariance[1, 1]
    variance += variance_along(beam_variances(geometry.setup, 0.0), inward)
    return Miss(dot(minus(state.position, load(geometry.setup.beam_center)), inward), sqrt(variance))


@routine
def weigh_by_beam(geometry: Geometry, fits: Records, logs: Floats, shares: Floats) -> bool:
    """Add the beam's evidence to the logs of one electron's fits, and return whether it comes from the beam.

    The first fit has no photon. It stands for the other species too, so the evidence is counted relative to it.
    `shares` is room for a number for each fit.
    """
    plain = beam_miss(geometry, fits[0])
    if plain.sigma == inf:
        return False
    total, on_beam = log_sum(logs), 0.0
    for k, fit in enumerate(fits):
        miss = beam_miss(geometry, fit)
        shares[k] = student(miss.inward, miss.sigma) * plain.sigma + ALMOST_ZERO
        on_beam += exp(logs[k] - total) * shares[k]
    is_prompt, evidence = on_beam > SPECIES.off_beam, (on_beam + SPECIES.off_beam) / (shares[0] + SPECIES.off_beam)
    for k in range(len(fits)):
        logs[k] += log(evidence * shares[k] / on_beam if is_prompt else evidence)
    return is_prompt
