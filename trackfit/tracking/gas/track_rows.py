"""From fitted knots to the rows and columns that users see."""

from math import inf

import numpy as np

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.jit.kernel import formula, kernel
from trackfit.core.maths.vectors import Vec, cross, dot, load, minus, norm, store
from trackfit.detector.field import field_at
from trackfit.detector.gas import FIRST_LISTED, FITTED, Volume
from trackfit.propagation.gas_motion import FITTED_POWER, loss_at
from trackfit.propagation.perigee import parameter_derivatives
from trackfit.propagation.state import (
    Matrix5,
    State,
    Vector5,
    added,
    in_standard_frame,
    load_matrix5,
    load_state,
    mixed,
    store_matrix5,
    transformed,
    widened,
)
from trackfit.tracking.gas.knots import OF_STATE, Spirals, chord_after
from trackfit.tracking.result_tables import best_links
from trackfit.tracking.track_records import (
    NOT_CONVERGED,
    POOR_CHI2_PER_NDF,
    POOR_FIT,
    SOUND,
    TOO_FEW_HITS,
    TRACK,
    describe_parameters,
    describe_track,
)

MAX_LAST_MOVE = 25.0  # a fit whose last move had a larger chi2 has not converged


def track_rows(volume: Volume, spirals: Spirals, points: Floats, links: Records, fuzzy: bool) -> Records:
    """The TRACK rows. `points` are the positions of the links' hits."""
    rows = np.zeros(len(spirals.tracks), TRACK)
    _sum_links(points, links, best_links(links, len(points)), fuzzy, rows)
    _describe(volume, spirals, rows)
    return rows


@kernel
def _sum_links(points: Floats, links: Records, best: Ints, fuzzy: bool, rows: Records) -> None:
    """Add up each track's hits, chi2 and measurements, and find its first and last hit."""
    ends = np.empty((len(rows), 2), np.float64)
    for k in range(len(rows)):
        ends[k, 0], ends[k, 1] = inf, -inf
    for place, link in enumerate(links):
        is_best = best[link.hit] == place
        row, weight = rows[link.track], link.weight if fuzzy else 1.0 * is_best
        row.chi2, row.ndf, row.n_hits = row.chi2 + weight * link.chi2, row.ndf + 2.0 * weight, row.n_hits + is_best
        rank = link.knot + 0.5 * link.lever / (abs(link.lever) + 1.0)  # by knot, and then by lever
        if is_best and rank < ends[link.track, 0]:
            ends[link.track, 0] = rank
            store(row.first_hit, load(points[link.hit]))
        if is_best and rank > ends[link.track, 1]:
            ends[link.track, 1] = rank
            store(row.last_hit, load(points[link.hit]))


@kernel
def _describe(volume: Volume, spirals: Spirals, rows: Records) -> None:
    for k, track in enumerate(spirals.tracks):
        row, knot = rows[k], spirals.knots[track.first]
        kink = track.first_kink if track.has_vertex else _scattering_at_start(track, spirals.knots, load(row.first_hit))
        state, own = load_state(knot), widened(load_matrix5(track.covariance), kink, 0.0)
        constrained = widened(load_matrix5(track.constrained_covariance), kink, 0.0)
        if track.has_vertex:
            state = load_state(track.origin)
            own, constrained = _at_origin(track, own), _at_origin(track, constrained)
        field = field_at(volume.field, state.position)
        has_momentum = _is_bent(volume, spirals.knots[track.first : track.stop])
        state = State(state.position, state.direction, state.u, state.qop if has_momentum else 0.0)
        # The vertex fit that follows must not count the other tracks twice, so the state's errors are the hits' own.
        describe_track(row, state, own, field, has_momentum)
        if volume.medium.is_target:
            size = max(abs(state.qop), 1e-4)
            is_listed = track.species >= FIRST_LISTED
            loss = loss_at(volume, track.species, size)[0] if is_listed else knot.rate * size**FITTED_POWER
            _refer_to_vertex(row, state, constrained, field, loss, track.vertex_variance if track.has_vertex else 0.0)
        charge = volume.species[track.species].charge
        row.charge, row.px, row.py, row.pz = row.charge * int(charge), row.px * charge, row.py * charge, row.pz * charge
        track.length = _length(spirals.knots[track.first : track.stop]) + track.lead_in * track.has_vertex
        row.chi2 += track.kink_chi2
        row.ndf = max(row.ndf - (OF_STATE - 1) - has_momentum - (track.species == FITTED), 0.0)
        row.status = SOUND
        if row.n_hits < 2 + has_momentum:
            row.status = TOO_FEW_HITS
        elif not (track.is_fitted and track.last_move < MAX_LAST_MOVE):
            row.status = NOT_CONVERGED
        elif row.chi2 > POOR_CHI2_PER_NDF * max(row.ndf, 1.0):
            row.status = POOR_FIT


@formula
def _length(knots: Records) -> float:
    """From the first knot to the last that has hits in the gas."""
    length = path = 0.0
    for k in range(1, len(knots)):
        path += chord_after(knots, k - 1)
        length = path if knots[k].count > 0.0 else length
    return length


@formula
def _is_bent(volume: Volume, knots: Records) -> bool:
    """Whether the track runs across the field by more than the cloud's width, so that its momentum can show."""
    for knot in knots:
        local = field_at(volume.field, load(knot.position))
        offset = minus(load(knot.position), load(knots[0].position))
        if norm(cross(offset, local)) > volume.medium.width * norm(local):
            return True
    return False


@formula
def _scattering_at_start(track: Record, knots: Records, first_hit: Vec) -> float:
    """The variance from the first hit to the middle of the first step, where the fit measures the direction."""
    if track.first_kink == 0.0:
        return 0.0
    lead = dot(minus(load(knots[track.first].position), first_hit), load(knots[track.first].direction))
    return track.first_kink * min(max(1.0 + 2.0 * lead / chord_after(knots, track.first), 0.0), 3.0)


@formula
def _at_origin(track: Record, covariance: Matrix5) -> Matrix5:
    return added(transformed(load_matrix5(track.jacobian), covariance), load_matrix5(track.scattering))


@formula
def _refer_to_vertex(row: Record, state: State, covariance: Matrix5, field: Vec, loss: float, variance: float) -> None:
    """Give the five parameters at the track's start, whose place along the track has this variance."""
    state, covariance = in_standard_frame(state, covariance)
    ahead = dot(state.position, cross(state.u, Vec(0.0, 0.0, 1.0)))
    jacobian, by_path = parameter_derivatives(state, field, ahead)
    along = mixed(1.0, by_path, loss, Vector5(0.0, 0.0, 0.0, 0.0, state.qop))
    store_matrix5(row.covariance, transformed(jacobian, covariance))
    for i in range(OF_STATE):
        for j in range(OF_STATE):
            row.covariance[i, j] += variance * along[i] * along[j]
    describe_parameters(row, state, load_matrix5(row.covariance), row.charge != 0)
