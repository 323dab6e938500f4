"""A displaced vertex as a decay: its flight from a primary vertex, and the masses of a V0."""

from math import atan2, cos, inf, sqrt

from trackfit.core.arrays import Floats, Record, Records
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.jit.lanes import where
from trackfit.core.maths.covariance3 import Covariance3, added, along, load_covariance3, plus_outer, upright
from trackfit.core.maths.vectors import Vec, across, cross, dot, load, minus, norm, scaled, store
from trackfit.core.units import ELECTRON_MASS, K0S_MASS, LAMBDA_MASS, PION_MASS, PROTON_MASS
from trackfit.vertexing.fitting.beam_spot import neighbours, region_sums, spot_of
from trackfit.vertexing.fitting.linearised_tracks import Sums, minimum
from trackfit.vertexing.fitting.momenta import invariant_mass, momentum_of, propagated, total_momentum
from trackfit.vertexing.vertex_records import NO_VERTEX, V0, copy_place, place_of

PARENTS = 6  # primary vertices that are tried on each side of where a flight path passes the luminous region
POINTING_CHI2 = 20.0  # of two degrees of freedom, below which a decay points back to its parent
WIDEST_V0_ANGLE = 1.0  # rad, between its flight and its momentum
SIGNIFICANT_FLIGHT = 3.0
SPECIES_PULL = 4.0  # standard deviations within which a mass names a species
SMALLEST_MASS_ERROR = 1e-3
# For each named species in columns.SPECIES: its mass, and those of its positive and negative daughters.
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
def _origin_in_region(vertex: Record, heading: Vec, region: Record) -> Vec:
    """Where the line of flight passes the luminous region."""
    sums, errors = region_sums(region, place_of(vertex)), load_covariance3(vertex.covariance)
    weight = 1.0 / (along(errors, across(heading)) + 1e-6)
    line = plus_outer(upright(Vec(weight, weight, weight)), heading, -weight)
    return minimum(Sums(added(sums.information, line), sums.force, sums.chi2), place_of(vertex))[0]


@routine
def describe_flight(vertex: Record, links: Records, primaries: Records, region: Record) -> None:
    """Choose the parent that the tracks' total momentum points back to best, and measure the flight from it.

    In an event with no primary vertex, the luminous region stands in for one.
    """
    point, (heading, _) = place_of(vertex), _heading(links)
    origin, start, stop, parent, least = point, 0, len(primaries), NO_VERTEX, inf
    if not 0 < len(primaries) <= 2 * PARENTS:
        origin = _origin_in_region(vertex, heading, region)
        start, stop = neighbours(primaries, dot(origin, load(region.axis)), PARENTS)
    for k in range(start, stop):
        flight = minus(point, place_of(primaries[k]))
        miss_squared = dot(flight, flight) - max(dot(flight, heading), 0.0) ** 2
        parent, least = where(miss_squared < least, (k, miss_squared), (parent, least))

    flight = minus(point, origin if parent == NO_VERTEX else place_of(primaries[parent]))
    vertex.parent_id, vertex.flight = parent, max(norm(flight), 1e-12)
    if parent == NO_VERTEX:
        vertex.sigma_flight = _free_error(vertex, heading, spot_of(region))
    else:
        both = added(load_covariance3(primaries[parent].covariance), load_covariance3(vertex.covariance))
        vertex.sigma_flight = sqrt(along(both, flight)) / vertex.flight
    vertex.flight_significance = vertex.flight / vertex.sigma_flight
    vertex.pointing_angle, vertex.pointing_chi2 = atan2(norm(cross(flight, heading)), dot(flight, heading)), inf


@routine
def measure_pointing(vertex: Record, links: Records, primaries: Records, region: Record) -> None:
    """Fill in the pointing chi2 of a vertex whose flight is described, from links that are refitted."""
    origin, errors = load(region.center), spot_of(region)
    if vertex.parent_id != NO_VERTEX:
        origin, errors = place_of(primaries[vertex.parent_id]), load_covariance3(primaries[vertex.parent_id].covariance)
    heading, size = _heading(links)
    flight, lever = minus(place_of(vertex), origin), vertex.flight * cos(vertex.pointing_angle) / size
    u, vertex.pointing_chi2 = across(heading), 0.0
    for axis in (u, cross(heading, u)):
        variance, by_vertex = along(errors, axis), axis
        for link in links:
            variance, by_vertex = propagated(link, scaled(axis, -lever), variance, by_vertex)
        variance += along(load_covariance3(vertex.covariance), by_vertex)
        vertex.pointing_chi2 += dot(flight, axis) ** 2 / variance


@formula
def _free_error(vertex: Record, heading: Vec, region_errors: Covariance3) -> float:
    """The error of a flight that starts wherever the flight path passes the luminous region."""
    weight = heading.x**2 / region_errors.xx + heading.y**2 / region_errors.yy + heading.z**2 / region_errors.zz
    return sqrt(along(load_covariance3(vertex.covariance), heading) + 1.0 / weight)


@formula
def flies_ahead(vertex: Record) -> bool:
    return vertex.pointing_angle < WIDEST_V0_ANGLE or vertex.flight_significance < SIGNIFICANT_FLIGHT


@formula
def is_v0(vertex: Record, charge_a: int, charge_b: int) -> bool:
    """Two opposite charges whose total momentum points back to their parent."""
    return charge_a == -charge_b != 0 and vertex.pointing_chi2 <= POINTING_CHI2 and flies_ahead(vertex)


@routine
def describe_v0(row: Record, vertex: Record, links: Records, positive: int, masses: Floats) -> None:
    """Fill in a DECAY row. `positive` is that daughter's place among the two links, and `masses` is room for two."""
    row.vertex_id, row.parent_id, row.is_v0 = vertex.vertex_id, vertex.parent_id, vertex.kind == V0
    row.positive_id, row.negative_id = links[positive].track_id, links[1 - positive].track_id
    copy_place(row, vertex)
    row.flight, row.sigma_flight = vertex.flight, vertex.sigma_flight
    row.flight_significance = vertex.flight_significance
    row.pointing_angle, row.pointing_chi2 = vertex.pointing_angle, vertex.pointing_chi2

    total, plus = total_momentum(links), momentum_of(links[positive])
    store(row.momentum, total)
    row.pt = sqrt(total.x**2 + total.y**2)
    row.armenteros_alpha = 2.0 * dot(plus, total) / dot(total, total) - 1.0
    row.armenteros_qt = norm(cross(plus, total)) / norm(total)

    row.species, least = 0, SPECIES_PULL
    for k in range(len(HYPOTHESES)):
        nominal, masses[positive], masses[1 - positive] = HYPOTHESES[k]
        mass, error = invariant_mass(vertex, links, masses)
        row.hypotheses[k, 0], row.hypotheses[k, 1] = mass, error
        pull = abs(mass - nominal) / max(error, SMALLEST_MASS_ERROR)
        if pull < least:
            row.species, least = k + 1, pull
    best = max(row.species - 1, 0)  # an unknown pair is taken for two pions
    row.mass, row.sigma_mass = row.hypotheses[best, 0], row.hypotheses[best, 1]
