"""The fit of a kink to the end of one track and the start of another."""

from math import atan2, nan, sqrt

from trackfit.core.arrays import Floats, Record, Records
from trackfit.core.jit.kernel import formula
from trackfit.core.maths.vectors import Vec, cross, dot, load, minus, norm, rejected, unit
from trackfit.detector.field import Field
from trackfit.propagation.state import (
    Matrix5,
    Vector5,
    corrected,
    diagonal,
    load_matrix5,
    load_state,
    transformed,
    v_axis,
)
from trackfit.vertexing.fitting.closest_approach import closest_approach, path_to_hit, path_with_turns
from trackfit.vertexing.fitting.linearised_tracks import lever_to, propagate, propagate_near, set_state, track_helix
from trackfit.vertexing.fitting.position_fit import MEDIUM, fit_position
from trackfit.vertexing.secondary.secondary_settings import SETTINGS
from trackfit.vertexing.vertex_records import FITTED, copy_position, position_of, set_position


@formula
def _move_to_end(track: Record, row: Record, field: Field) -> None:
    """Move a track to its last hit. What it misses that by, beyond its errors, is scattering on the way there."""
    hit, start = load(row.last_hit), load_matrix5(track.covariance)
    path = path_with_turns(track_helix(track, field), hit)
    mirrored = _mirrored(start, lever_to(track, load(row.first_hit)))
    propagate(track, field, path)
    propagate_near(track, field, hit, 0.0)
    state = load_state(track)
    offset = minus(hit, state.position)
    u, v = dot(offset, state.u), dot(offset, v_axis(state))
    if track.charge == 0 and u * u + v * v < SETTINGS.kink_chi2 * (mirrored.u.u + mirrored.v.v):
        set_state(track, field, state, mirrored)
        return
    per_path = 1.5 / max(abs(path), 1.0)  # the mean slope at the end of a random walk in angle, per offset
    state = corrected(state, Vector5(u, v, u * per_path, v * per_path, 0.0))
    slope = SETTINGS.end_slope_factor * max(start.slope_u.slope_u, start.slope_v.slope_v)
    slope += (u * u + v * v) * per_path**2 / 4
    width = max(start.u.u, start.v.v) + slope * (0.1 * path) ** 2
    set_state(track, field, state, diagonal(width, width, slope, slope, start.qop.qop))


@formula
def _mirrored(covariance: Matrix5, lever: float) -> Matrix5:
    """A straight track that has hardly scattered is known as well at its last hit as at its first, `lever` ahead."""
    u, v = Vector5(1.0, 0.0, lever, 0.0, 0.0), Vector5(0.0, 1.0, 0.0, lever, 0.0)
    back = diagonal(1.0, 1.0, -1.0, -1.0, 1.0)
    return transformed(Matrix5(u, v, back.slope_u, back.slope_v, back.qop), covariance)


@formula
def fit_kink(
    vertex: Record, pair: Records, mother: Record, start: Vec, field: Field, beam: Record, ones: Floats
) -> bool:
    """Fit a vertex to a mother and a daughter, and tell whether it is a kink between their endpoints."""
    _move_to_end(pair[0], mother, field)
    end = load(mother.last_hit)
    a, b, gap = track_helix(pair[0], field), track_helix(pair[1], field), norm(minus(start, end))
    approach = closest_approach(pair[0], pair[1], a, b, 1.5 * gap, path_to_hit(b, start) + SETTINGS.kink_slack)
    if not approach.chi2 < 2.0 * SETTINGS.kink_chi2:
        return False
    set_position(vertex, approach.point)
    propagate_near(pair[0], field, approach.point, approach.path_a)
    propagate_near(pair[1], field, approach.point, approach.path_b)
    fit_position(vertex, pair, ones, field, beam, False, MEDIUM)
    point, error = position_of(vertex), norm(Vec(vertex.sigma_x, vertex.sigma_y, vertex.sigma_z))
    clearance = min(dot(minus(point, end), load(pair[0].direction)), dot(minus(start, point), load(pair[1].direction)))
    angle, sigma = _angle(pair)
    may_be_soft = (
        pair[0].charge == 0 and angle < SETTINGS.min_straight_kink and clearance < SETTINGS.kink_clearance * error
    )
    is_between = clearance > -min(SETTINGS.kink_slack + 2.0 * error, gap)
    return vertex.status == FITTED and is_between and angle > SETTINGS.min_kink_significance * sigma and not may_be_soft


@formula
def _angle(pair: Records) -> tuple[float, float]:
    """The angle between two tracks, and its error."""
    before, after, variance = load(pair[0].direction), load(pair[1].direction), 0.0
    for track in pair:
        state, c = load_state(track), load_matrix5(track.covariance)
        turn = unit(rejected(minus(after, before), state.direction))
        u, v = dot(turn, state.u), dot(turn, v_axis(state))
        variance += u * u * c.slope_u.slope_u + 2.0 * u * v * c.slope_u.slope_v + v * v * c.slope_v.slope_v
    return atan2(norm(cross(before, after)), dot(before, after)), sqrt(variance)


@formula
def describe_kink(kink: Record, vertex: Record, pair: Records, mother: Record, daughter: Record) -> None:
    kink.mother_id, kink.daughter_id = mother.track_id, daughter.track_id
    kink.angle, kink.sigma_angle = _angle(pair)
    copy_position(kink, vertex)
    sine = norm(cross(load(pair[0].direction), load(pair[1].direction)))
    kink.qt = sine * abs(daughter.charge / daughter.qop) if daughter.charge != 0 else nan
