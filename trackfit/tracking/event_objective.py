"""The objective of each event's fitted tracks, as `events.objective` reports it. docs/method.md states its terms.

In layers it depends on the hits and their labels alone, so it compares any two ways to label one event.
"""

from math import inf, pi

import numpy as np

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.jit.kernel import formula, kernel
from trackfit.core.jit.lanes import DOUBLE_LANES, next_places, where
from trackfit.detector.layers import CYLINDER, PLANE
from trackfit.engine.objective import line_gain, plane_gain
from trackfit.propagation.navigation import NO_LAYER
from trackfit.tracking.fitting.fit_settings import FIT

ROUNDING = 2.0**-20  # sums of multiples of this are exact, so they do not depend on the order of the hits


@formula
def _rounded(term: float) -> float:
    return ROUNDING * np.floor(term / ROUNDING + 0.5)


@kernel
def sum_objectives(hits: Ints, gains: Floats, hit_offsets: Ints, costs: Floats, track_offsets: Ints) -> Floats:
    """Each event's costs, less the best gain that each of its hits is offered."""
    best, objectives = np.zeros(hit_offsets[-1], np.float64), np.zeros(len(hit_offsets) - 1, np.float64)
    for entry in range(len(gains)):
        if gains[entry] > best[hits[entry]]:
            best[hits[entry]] = gains[entry]
    for event in range(len(objectives)):
        total = 0.0
        for cost in costs[track_offsets[event] : track_offsets[event + 1]]:
            total += _rounded(cost)
        for gain in best[hit_offsets[event] : hit_offsets[event + 1]]:
            total -= _rounded(gain)
        objectives[event] = total
    return objectives


@kernel
def layer_background(layers: Records, hits: Records, offsets: Ints) -> Floats:
    """At each hit, the density per mm² if the event's hits on its layer were spread evenly over that layer."""
    background, densities = np.empty(len(hits), np.float64), np.empty(len(layers) + 1, np.float64)
    for event in range(len(offsets) - 1):
        own = hits[offsets[event] : offsets[event + 1]]
        for layer in range(len(densities)):
            densities[layer] = 0.0
        for hit in own:
            densities[hit.layer - NO_LAYER] += 1.0
        densities[0] /= _free_area(own) if densities[0] else 1.0
        for layer in range(len(layers)):
            densities[layer - NO_LAYER] /= _area(layers[layer])
        for place in range(len(own)):
            background[offsets[event] + place] = densities[own[place].layer - NO_LAYER]
    return background


@formula
def _area(layer: Record) -> float:
    width, length = layer.high_u - layer.low_u, layer.high_v - layer.low_v
    if layer.kind == PLANE:
        return width * length
    radius = layer.level if layer.kind == CYLINDER else 0.5 * (layer.low_v + layer.high_v)
    return min(width, 2 * pi) * radius * length


@formula
def _free_area(hits: Records) -> float:
    """Hits on no layer count as spread over a square, whose side is the diagonal of the box around the event."""
    area = 0.0
    for axis in range(3):
        low, high = inf, -inf
        for hit in hits:
            low, high = min(low, hit.position[axis]), max(high, hit.position[axis])
        area += (high - low) ** 2
    return max(area, 1.0)


@kernel
def layer_gains(links: Records, background: Floats, lines: Records | None) -> Floats:
    """The gain of each link to a hit on a layer; 0 unless the hit belongs to that track and beats the background."""
    gains = np.empty(len(links), np.float64)
    for done in range(0, len(links), DOUBLE_LANES):
        place = next_places(done, len(links))
        link = links[place]
        gain = plane_gain(link.chi2, link.determinant, background[link.hit])
        if lines is not None:  # the background per mm across a line; a wire's hit stands on both of its sides
            line = lines[link.hit]
            density = background[link.hit] * 2.0 * line.half_length * (1.0 + line.is_wire)
            gain = where(line.half_length > 0.0, line_gain(link.chi2, link.determinant, density), gain)
        gains[place] = where((link.weight > 0.5) & (gain > 0.0) & (gain < inf), gain, 0.0)
    return gains


@kernel
def layer_costs(rows: Records, links: Records, gains: Floats) -> Floats:
    """A track pays for its holes, and for its parameters with the share of its hits' gains that goes to fix them."""
    costs, counts = np.zeros(len(rows), np.float64), np.zeros(len(rows), np.float64)
    for place, link in enumerate(links):
        if link.weight > 0.5:
            costs[link.track] += _rounded(gains[place])
            counts[link.track] += 1.0 + (link.variance[1] < inf)
    for k, row in enumerate(rows):
        n_parameters = 5.0 if row.charge != 0 else 4.0
        costs[k] = costs[k] * n_parameters / max(counts[k], n_parameters) + FIT.hole_gain * row.n_holes
    return costs
