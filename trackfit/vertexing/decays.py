"""A displaced vertex as a decay: its flight from a primary vertex, and the masses of a V0."""

from math import atan2, inf, sqrt

from trackfit.core.arrays import Floats, Record, Records
from trackfit.core.kernel import formula, routine
from trackfit.core.units import ELECTRON_MASS, K0S_MASS, LAMBDA_MASS, PION_MASS, PROTON_MASS
from trackfit.core.vec import Vec, across, cross, dot, load, minus, norm, scaled, store, unit
from trackfit.tracking.kalman import Ellipsoid
from trackfit.vertexing.columns import NO_VERTEX, place_of
from trackfit.vertexing.ellipsoids import added, along, load_ellipsoid, plus_outer, upright
from trackfit.vertexing.momenta import invariant_mass, momentum_of, propagated, total_momentum
from trackfit.vertexing.rays import Sums, minimum
from trackfit.vertexing.regions import neighbours, region_sums

PARENTS = 6  # primary vertices that are tried on each side of where a flight path passes the luminous region
POINTING_CHI2 = 20.0  # of two degrees of freedom, below which a decay points back to its parent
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


@routine
def describe_flight(vertex: Record, links: Records, primaries: Records, region: Record) -> None:
    """Choose the parent that the tracks' total momentum points back to best, and measure the flight from it.

    In an event with no primary vertex, the luminous region stands in for one.
    """
    point, total = place_of(vertex), total_momentum(links)
    heading = unit(total) if norm(total) > 0.0 else load(links[0].direction)
    u = across(heading)
    v = cross(heading, u)
    sums = region_sums(region, point)
    weight = 1.0 / (along(load_ellipsoid(vertex.covariance), u) + 1e-6)
    line = Sums(plus_outer(plus_outer(sums.information, u, weight), v, weight), sums.force, sums.chi2)
    origin, _, _ = minimum(line, point)
    sigma = load(region.sigma)
    errors, parent, least = upright(Vec(sigma.x**2, sigma.y**2, sigma.z**2)), NO_VERTEX, inf

    start, stop = neighbours(primaries, dot(origin, load(region.axis)), PARENTS)
    for k in range(start, stop):
        flight = minus(point, place_of(primaries[k]))
        miss = norm(cross(flight, heading)) if dot(flight, heading) > 0.0 else norm(flight)
        if miss < least:
            parent, least = k, miss
    if parent != NO_VERTEX:
        origin, errors = place_of(primaries[parent]), load_ellipsoid(primaries[parent].covariance)

    flight = minus(point, origin)
    vertex.parent_id, vertex.flight = parent, max(norm(flight), 1e-12)
    both = added(errors, load_ellipsoid(vertex.covariance))
    vertex.sigma_flight = (
        sqrt(along(both, flight)) / vertex.flight
        if parent != NO_VERTEX
        else _free_error(vertex, flight, heading, errors)
    )
    vertex.flight_significance = vertex.flight / vertex.sigma_flight
    vertex.pointing_angle = atan2(norm(cross(flight, heading)), dot(flight, heading))
    lever = dot(flight, heading) / max(norm(total), 1e-12)
    if parent == NO_VERTEX:
        flight = minus(point, load(region.center))
    vertex.pointing_chi2 = 0.0
    for axis in (u, v):
        variance, by_vertex = along(errors, axis), axis
        for link in links:
            variance, by_vertex = propagated(link, scaled(axis, -lever), variance, by_vertex)
        vertex.pointing_chi2 += dot(flight, axis) ** 2 / (
            variance + along(load_ellipsoid(vertex.covariance), by_vertex)
        )


@formula
def _free_error(vertex: Record, flight: Vec, heading: Vec, region_errors: Ellipsoid) -> float:
    """The error of a flight that starts wherever the flight path passes the luminous region."""
    weight = heading.x**2 / region_errors.xx + heading.y**2 / region_errors.yy + heading.z**2 / region_errors.zz
    return sqrt(along(load_ellipsoid(vertex.covariance), heading) + 1.0 / weight)


@formula
def is_v0(vertex: Record, charge_a: int, charge_b: int) -> bool:
    """Two opposite charges whose total momentum points back to their parent."""
    if charge_a == 0 or charge_a != -charge_b or vertex.pointing_chi2 > POINTING_CHI2:
        return False
    return vertex.pointing_angle < 1.0 or vertex.flight_significance < SIGNIFICANT_FLIGHT


@routine
def describe_v0(row: Record, vertex: Record, links: Records, positive: int, masses: Floats) -> None:
    """Fill in a DECAY row. `positive` is that daughter's place among the two links, and `masses` is room for two."""
    row.vertex_id, row.parent_id = vertex.vertex_id, vertex.parent_id
    row.positive_id, row.negative_id = links[positive].track_id, links[1 - positive].track_id
    row.x, row.y, row.z, row.chi2 = vertex.x, vertex.y, vertex.z, vertex.chi2
    row.sigma_x, row.sigma_y, row.sigma_z = vertex.sigma_x, vertex.sigma_y, vertex.sigma_z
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
