"""The prior odds of an interaction with a nucleus. It lies in material, which particles reach evenly in rapidity."""

from math import inf, log, pi, sqrt

from trackfit.core.arrays import Record
from trackfit.core.jit.kernel import formula
from trackfit.core.maths.covariance3 import determinant3, load_covariance3
from trackfit.core.maths.vectors import Vec, dot, load
from trackfit.vertexing.secondary.layer_evidence import material_at
from trackfit.vertexing.secondary.other_origins import Background
from trackfit.vertexing.secondary.secondary_settings import SETTINGS


@formula
def interaction_cost(vertex: Record, flight: Vec, background: Background, limit: float) -> float:
    """Minus the log of the number of interactions expected within a vertex's errors. Infinite if above the limit."""
    sine_squared = 1.0 - dot(flight, load(background.beam.axis)) ** 2 + SETTINGS.min_opening_angle**2
    per_area = background.n_tracks / (2 * pi * SETTINGS.eta_range * sine_squared * vertex.flight**2)
    path = per_area * sqrt((2 * pi) ** 3 * determinant3(load_covariance3(vertex.covariance)))  # mm, of all particles
    if -SETTINGS.nuclear_bonus - log(path * SETTINGS.densest_material) > limit:
        return inf
    cost = -SETTINGS.nuclear_bonus - log(path * (material_at(background.layers, vertex) + 1e-30))
    return cost if cost < limit else inf
