"""A displaced vertex as a decay: its flight from a primary vertex, and the masses of a V0."""

from math import atan2, cos, inf, sqrt

from trackfit.core.arrays import Floats, Record, Records
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.jit.lanes import where
from trackfit.core.maths.covariance3 import (
    Covariance3,
    added,
    along,
    diagonal3,
    from_sigmas,
    load_covariance3,
    plus_outer,
)
from trackfit.core.maths.point_fit import NormalSums, minimum
from trackfit.core.maths.vectors import Vec, across, cross, dot, load, minus, norm, scaled, store
from trackfit.core.units import ELECTRON_MASS, K0S_MASS, LAMBDA_MASS, PION_MASS, PROTON_MASS
from trackfit.vertexing.fitting.beam_spot import beam_sums, neighbours
from trackfit.vertexing.fitting.momenta import invariant_mass, momentum_of, propagated, total_momentum
from trackfit.vertexing.secondary.secondary_settings import SETTINGS
from trackfit.vertexing.vertex_records import NO_VERTEX, V0, copy_position, position_of

# For each named species in SPECIES, in order: its mass, and those of its positive and negative daughters.
HYPOTHESES = (
    (K0S_MASS, PION_MASS, PION_MASS),
    (LAMBDA_MASS, PROTON_MASS, PION_MASS),
    (LAMBDA_MASS, PION_MASS, PROTON_MASS),
    (2 * ELECTRON_MASS, ELECTRON_MASS, ELECTRON_MASS),
)


@formula
def _heading(links: Records) -> tuple[Vec, float]:
    """The direction and the size of the tracks' total momentum."""
    total = total_momentum(links)
    size = norm(total)
    return scaled(total, 1.0 / size) if size > 0.0 else load(links[0].direction), max(size, 1e-12)


@formula
def _origin_in_beam(vertex: Record, heading: Vec, beam: Record) -> Vec:
    """Where the line of flight passes the beam spot."""
    sums, errors = beam_sums(beam, position_of(vertex)), load_covariance3(vertex.covariance)
    weight = 1.0 / (along(errors, across(heading)) + 1e-6)
    line = plus_outer(diagonal3(Vec(weight, weight, weight)), heading, -weight)
    return minimum(NormalSums(added(sums.information, line), sums.gradient, sums.chi2), position_of(vertex))[0]


@routine
def describe_flight(vertex: Record, links: Records, primaries: Records, beam: Record) -> None:
    """Choose the parent that the tracks' total momentum points back to best, and measure the flight from it.

    In an event with no primary vertex, the beam spot stands in for one.
    """
    point, (heading, _) = position_of(vertex), _heading(links)
    origin, start, stop, parent, least = point, 0, len(primaries), NO_VERTEX, inf
    if not 0 < len(primaries) <= 2 * SETTINGS.n_parents:
        origin = _origin_in_beam(vertex, heading, beam)
        start, stop = neighbours(primaries.along_beam, dot(origin, load(beam.axis)), SETTINGS.n_parents)
    for k in range(start, stop):
        flight = minus(point, position_of(primaries[k]))
        miss_squared = dot(flight, flight) - max(dot(flight, heading), 0.0) ** 2
        parent, least = where(miss_squared < least, (k, miss_squared), (parent, least))

    flight = minus(point, origin if parent == NO_VERTEX else position_of(primaries[parent]))
    vertex.parent_id, vertex.flight = parent, max(norm(flight), 1e-12)
    if parent == NO_VERTEX:
        vertex.sigma_flight = _flight_error_from_beam(vertex, heading, from_sigmas(load(beam.sigma)))
    else:
        both = added(load_covariance3(primaries[parent].covariance), load_covariance3(vertex.covariance))
        vertex.sigma_flight = sqrt(along(both, flight)) / vertex.flight
    vertex.flight_significance = vertex.flight / vertex.sigma_flight
    vertex.pointing_angle, vertex.pointing_chi2 = atan2(norm(cross(flight, heading)), dot(flight, heading)), inf


@routine
def measure_pointing(vertex: Record, links: Records, primaries: Records, beam: Record) -> None:
    """Fill in the pointing chi2 of a vertex whose flight is described, from links that are refitted."""
    origin, errors = load(beam.center), from_sigmas(load(beam.sigma))
    if vertex.parent_id != NO_VERTEX:
        parent = primaries[vertex.parent_id]
        origin, errors = position_of(parent), load_covariance3(parent.covariance)
    heading, size = _heading(links)
    flight, lever = minus(position_of(vertex), origin), vertex.flight * cos(vertex.pointing_angle) / size
    u, vertex.pointing_chi2 = across(heading), 0.0
    for axis in (u, cross(heading, u)):
        variance, by_vertex = along(errors, axis), axis
        for link in links:
            variance, by_vertex = propagated(link, scaled(axis, -lever), variance, by_vertex)
        variance += along(load_covariance3(vertex.covariance), by_vertex)
        vertex.pointing_chi2 += dot(flight, axis) ** 2 / variance


@formula
def _flight_error_from_beam(vertex: Record, heading: Vec, beam_errors: Covariance3) -> float:
    """The error of a flight that starts wherever the flight path passes the beam spot."""
    weight = heading.x**2 / beam_errors.xx + heading.y**2 / beam_errors.yy + heading.z**2 / beam_errors.zz
    return sqrt(along(load_covariance3(vertex.covariance), heading) + 1.0 / weight)


@formula
def flies_ahead(vertex: Record) -> bool:
    return (
        vertex.pointing_angle < SETTINGS.max_v0_angle or vertex.flight_significance < SETTINGS.min_flight_significance
    )


@formula
def is_neutral_pair(tracks: Records) -> bool:
    return len(tracks) == 2 and tracks[0].charge == -tracks[1].charge != 0


@formula
def is_v0(vertex: Record, tracks: Records) -> bool:
    """Two opposite charges whose total momentum points back to their parent."""
    return is_neutral_pair(tracks) and vertex.pointing_chi2 <= SETTINGS.pointing_chi2 and flies_ahead(vertex)


@routine
def describe_v0(row: Record, vertex: Record, links: Records, positive: int, masses: Floats) -> None:
    """Fill in a DECAY row. `positive` is that daughter's index in the two links; `masses` is workspace for two."""
    row.vertex_id, row.parent_id, row.is_v0 = vertex.vertex_id, vertex.parent_id, vertex.kind == V0
    row.positive_id, row.negative_id = links[positive].track_id, links[1 - positive].track_id
    copy_position(row, vertex)
    row.flight, row.sigma_flight = vertex.flight, vertex.sigma_flight
    row.flight_significance = vertex.flight_significance
    row.pointing_angle, row.pointing_chi2 = vertex.pointing_angle, vertex.pointing_chi2

    total, plus = total_momentum(links), momentum_of(links[positive])
    store(row.momentum, total)
    row.pt = sqrt(total.x**2 + total.y**2)
    row.armenteros_alpha = 2.0 * dot(plus, total) / dot(total, total) - 1.0
    row.armenteros_qt = norm(cross(plus, total)) / norm(total)

    row.species, least = 0, SETTINGS.species_pull
    for k in range(len(HYPOTHESES)):
        nominal, masses[positive], masses[1 - positive] = HYPOTHESES[k]
        mass, error = invariant_mass(vertex, links, masses)
        row.hypotheses[k, 0], row.hypotheses[k, 1] = mass, error
        pull = abs(mass - nominal) / max(error, SETTINGS.min_mass_error)
        if pull < least:
            row.species, least = k + 1, pull
    best = max(row.species - 1, 0)  # an unknown pair is taken for two pions
    row.mass, row.sigma_mass = row.hypotheses[best, 0], row.hypotheses[best, 1]
