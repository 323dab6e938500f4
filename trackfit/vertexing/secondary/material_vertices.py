"""How much likelier it is that tracks come from a nuclear interaction or a photon's conversion than from chance.

Both lie in material, which particles reach evenly in pseudorapidity. The products of a nucleus fly any way, while a
photon's go on side by side.
"""

from math import inf, log, pi, sqrt

from trackfit.core.arrays import Floats, Record, Records
from trackfit.core.jit.kernel import formula
from trackfit.core.maths.covariance3 import determinant3, load_covariance3
from trackfit.core.maths.vectors import Vec, dot, load, minus, unit
from trackfit.engine.objective import plane_gain
from trackfit.propagation.state import load_matrix5
from trackfit.vertexing.secondary.layer_evidence import material_at
from trackfit.vertexing.secondary.other_origins import Background
from trackfit.vertexing.secondary.secondary_settings import SETTINGS
from trackfit.vertexing.vertex_records import position_of


@formula
def weigh_in_material(
    vertex: Record, tracks: Records, links: Records, background: Background, gains: Floats, cost: float
) -> float:
    """Replace the gains of a decay with this cost if an interaction is likelier. Returns the cost of the likelier."""
    flight = unit(minus(position_of(vertex), position_of(background.primaries[vertex.parent_id])))
    sine_squared = 1.0 - dot(flight, load(background.beam.axis)) ** 2 + SETTINGS.min_opening_angle**2
    per_solid_angle = 1.0 / (2 * pi * SETTINGS.eta_range * sine_squared)
    as_photon, as_nucleus = _photon_gain(vertex, tracks, links, per_solid_angle), SETTINGS.nuclear_bonus
    as_decay, in_place = -cost, 0.0
    for k in range(len(tracks)):
        as_decay, as_nucleus = as_decay + gains[k], as_nucleus + _product_gain(links[k], flight)
        in_place += _gain_in_place(tracks[k], links[k], background.origins[k])

    volume = sqrt((2 * pi) ** 3 * determinant3(load_covariance3(vertex.covariance)))
    crossings = log(background.n_tracks * per_solid_angle * volume / vertex.flight**2)  # of mm, by all particles
    net_gain = in_place + max(as_photon, as_nucleus) + crossings  # in one radiation length per mm
    if net_gain + log(SETTINGS.densest_material) < max(as_decay, SETTINGS.min_pair_gain):
        return cost
    material = log(material_at(background.layers, vertex) + 1e-30)
    if net_gain + material <= max(as_decay, SETTINGS.min_pair_gain):
        return cost
    for k in range(len(tracks)):
        gains[k] = _gain_in_place(tracks[k], links[k], background.origins[k])
        gains[k] += 0.5 * as_photon if as_photon > as_nucleus else _product_gain(links[k], flight)
    return -crossings - material - (0.0 if as_photon > as_nucleus else SETTINGS.nuclear_bonus)


@formula
def _gain_in_place(track: Record, link: Record, origin: Record) -> float:
    return plane_gain(link.chi2, track.determinant, origin.density)


@formula
def _product_gain(link: Record, flight: Vec) -> float:
    """Of the direction of a nucleus's product."""
    return -log(2.0 - 2.0 * dot(flight, load(link.direction)) + SETTINGS.nuclear_angle**2)


@formula
def _photon_gain(vertex: Record, tracks: Records, links: Records, per_solid_angle: float) -> float:
    """Of the directions of two opposite charges, which both have that of the flight."""
    if len(tracks) != 2 or tracks[0].charge * tracks[1].charge != -1:
        return -inf
    variance = SETTINGS.conversion_angle**2
    for track in tracks:
        errors = load_matrix5(track.covariance)
        variance += 0.5 * (errors.slope_u.slope_u + errors.slope_v.slope_v)
    opening = minus(load(links[0].direction), load(links[1].direction))
    gain = plane_gain(dot(opening, opening) / variance, variance**2, per_solid_angle)
    return gain + plane_gain(vertex.pointing_angle**2 / variance, variance**2, per_solid_angle)
