"""Propose tracks with the follower: how a particle of no known species runs in the field and the gas."""

from typing import NamedTuple

from trackfit.core.jit.kernel import formula
from trackfit.core.maths.vectors import Vec, load
from trackfit.detector.field import field_at
from trackfit.detector.gas import LOOSE, Volume, is_in_hole
from trackfit.following.chains import Clouds, chain_finder
from trackfit.following.follow_settings import as_record
from trackfit.following.follower import Motion
from trackfit.following.line_seeds import Seed
from trackfit.following.nodes import Workspace
from trackfit.propagation.gas_motion import advance, largest_qop, step_at
from trackfit.propagation.helix import curvature, helix_of
from trackfit.propagation.kalman import Covariance2, Residual, updated
from trackfit.propagation.state import Matrix5, State, diagonal, transformed, widened
from trackfit.tracking.gas.cloud import Cloud
from trackfit.tracking.gas.finding.helix_seeds import helix_seed
from trackfit.tracking.gas.gas_settings import THICK_FOLLOWING, THIN_FOLLOWING, GasSettings
from trackfit.tracking.gas.knots import KNOT, Spirals, new_spirals

THIN_RECORD, THICK_RECORD = as_record(THIN_FOLLOWING), as_record(THICK_FOLLOWING)


class InGas(NamedTuple):
    volume: Volume
    settings: GasSettings  # as a record


def propose(volume: Volume, cloud: Cloud) -> Spirals:
    """Candidate tracks for every event. They may share hits, but each has some that no earlier one has."""
    medium, hits = volume.medium, (cloud.starts, cloud.points, cloud.variances, cloud.weights, cloud.widths)
    clouds = Clouds(*hits, THICK_RECORD if medium.is_thick else THIN_RECORD, medium.step, medium.longest_gap)
    return new_spirals(volume, *_find_chains(InGas(volume, cloud.settings), clouds))


@formula
def _start(gas: InGas, work: Workspace, hit: int, seed: Seed) -> tuple[Seed, Matrix5]:
    """A helix takes the line's place if it meets as many hits."""
    volume, settings = gas
    if volume.medium.has_momentum and settings.tries_helix_seeds:
        state, n_on_helix = helix_seed(volume, settings, work.points, work.found[: seed.n_near], hit, seed.radius2)
        if n_on_helix >= max(seed.n_hits, settings.min_hits_on_helix):
            seed = Seed(state, n_on_helix, seed.n_near, seed.radius2)
    share = settings.helix_error_share if seed.state.qop else 1.0
    slope, curvature_error = share * work.settings.seed_slope_error, share * settings.seed_curvature_error
    variance = max(load(work.variances[hit])) + (0.25 * slope * work.step) ** 2
    # Near the field's direction a tight spiral fits any line, so there a seed's curvature gets a smaller error.
    sine = helix_of(seed.state, field_at(volume.field, seed.state.position)).sine
    qop_variance = (curvature_error * max(sine, 0.2) * largest_qop(volume)) ** 2 if volume.medium.has_momentum else 0.0
    return seed, diagonal(variance, variance, slope**2, slope**2, qop_variance)


@formula
def _course(gas: InGas, state: State) -> tuple[float, Vec]:
    return step_at(gas.volume, state), curvature(state, field_at(gas.volume.field, state.position))


@formula
def _update(gas: InGas, state: State, c: Matrix5, node: Residual, weight: Covariance2) -> tuple[State, Matrix5, bool]:
    state, c, _ = updated(state, c, node, weight)
    return state, c, not abs(state.qop) > largest_qop(gas.volume)


@formula
def _advance(gas: InGas, state: State, covariance: Matrix5, step: float) -> tuple[State, Matrix5]:
    move = advance(gas.volume, LOOSE, state, 0.0, step)
    return move.state, widened(transformed(move.jacobian, covariance), move.scattering_variance, move.qop_variance)


@formula
def _is_in_hole(gas: InGas, state: State) -> bool:
    return gas.volume.medium.has_open_hole and is_in_hole(gas.volume.medium, state.position)


_find_chains = chain_finder(Motion(_start, _course, _update, _advance, _is_in_hole), KNOT)
