"""The least-squares fit of a vertex to tracks with given weights."""

from math import sqrt

from trackfit.core.arrays import Floats, Record, Records
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.maths.covariance3 import Covariance3, along, is_invertible, plus_outer, sigmas_of, store_covariance3
from trackfit.core.maths.point_fit import NormalSums, minimum, no_sums
from trackfit.core.maths.vectors import Vec, dot, load, minus, shifted, unit
from trackfit.detector.field import Field
from trackfit.vertexing.fitting.beam_spot import beam_sums
from trackfit.vertexing.fitting.linearised_tracks import pulls_at, relinearise, with_track
from trackfit.vertexing.vertex_records import FITTED, NOT_CONVERGED, PARALLEL, position_of, set_position

MAX_STEPS = 25
COARSE, MEDIUM, EXACT = 2.0, 0.05, 1e-10  # tolerances: a fit ends with a step that lowers chi2 by less


@routine
def fit_position(
    vertex: Record, tracks: Records, weights: Floats, field: Field, beam: Record, constrained: bool, tolerance: float
) -> None:
    """Iterate from the vertex's present position to the least chi2, and fill in its errors, chi2 and status."""
    point, step_chi2 = position_of(vertex), 0.0
    for _ in range(MAX_STEPS):
        sums, weight_sum = beam_sums(beam, point) if constrained else no_sums(), 0.0
        for k in range(len(tracks)):
            relinearise(tracks[k], field, point, 0.0)
            sums = with_track(sums, tracks[k], point, weights[k])
            weight_sum += weights[k]
        if not constrained:
            sums = NormalSums(_with_second_order(sums.information, tracks, weights, point), sums.gradient, sums.chi2)
        if not is_invertible(sums.information):
            vertex.status = PARALLEL
            return
        point, covariance, chi2 = minimum(sums, point)
        step_chi2 = sums.chi2 - chi2
        set_position(vertex, point)
        store_covariance3(vertex.covariance, covariance)
        vertex.sigma_x, vertex.sigma_y, vertex.sigma_z = sigmas_of(covariance)
        vertex.chi2, vertex.ndf = max(chi2, 0.0), 2.0 * weight_sum - (0.0 if constrained else 3.0)
        if step_chi2 < tolerance:
            break
    vertex.status = FITTED if step_chi2 < max(tolerance, MEDIUM) else NOT_CONVERGED


@formula
def _with_second_order(information: Covariance3, tracks: Records, weights: Floats, point: Vec) -> Covariance3:
    """Add what tracks that touch, as in a photon conversion, say about the position along them.

    To first order they say nothing. They part as the square of the distance, by the difference of their curvatures.
    """
    heading, mean_bend, total = Vec(0.0, 0.0, 0.0), Vec(0.0, 0.0, 0.0), 0.0
    for k in range(len(tracks)):
        direction, weight = load(tracks[k].direction), weights[k] / sqrt(tracks[k].determinant) + 1e-300
        heading = shifted(heading, direction, weight if dot(heading, direction) >= 0.0 else -weight)
        total += weight
        mean_bend = shifted(mean_bend, minus(load(tracks[k].bend), mean_bend), weight / total)
    heading, parting, second_order = unit(heading), 0.0, 0.0
    for k in range(len(tracks)):
        track, bend = tracks[k], minus(load(tracks[k].bend), mean_bend)
        parting += weights[k] * (dot(bend, load(track.first_axis)) ** 2 + dot(bend, load(track.second_axis)) ** 2)
        first, second, _ = pulls_at(track, point)
        second_order -= weights[k] * (first * track.first_bend + second * track.second_bend)
    first_order = along(information, heading)
    if first_order > 10.0 * max(second_order, sqrt(parting)):
        return information
    return plus_outer(information, heading, max(second_order, 0.5 * sqrt(parting) - first_order, 0.0))
