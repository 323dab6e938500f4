"""The final fit of a bundle of tracks: run the Kalman filter until its momentum has settled, and judge the result.

It starts from the hits alone, with errors so wide that the start does not count, so a refit changes nothing.
"""

from math import inf, log, sqrt

from trackfit.core.arrays import Floats, Record, Records
from trackfit.core.jit.kernel import formula
from trackfit.core.jit.lanes import any_of, not_, where
from trackfit.detector.geometry import Geometry
from trackfit.propagation.beam import scattering_qop_squared
from trackfit.propagation.kalman import is_positive
from trackfit.propagation.material_effects import STRAGGLING
from trackfit.propagation.propagator import PropagatedTrack
from trackfit.propagation.state import Matrix5, State, reversed_covariance, reversed_state
from trackfit.tracking.fitting.bundle import Bundle
from trackfit.tracking.fitting.fit_material import Estimate
from trackfit.tracking.fitting.fit_settings import FIT
from trackfit.tracking.fitting.kalman_filter import filter_inward
from trackfit.tracking.fitting.starting_state import starting_estimate
from trackfit.tracking.fitting.unmeasured import unmeasured_direction
from trackfit.tracking.track_records import (
    DIVERGED,
    NOT_CONVERGED,
    POOR_CHI2_PER_NDF,
    POOR_FIT,
    SOUND,
    TOO_FEW_HITS,
    describe_track,
)


@formula
def fit_bundle(
    geometry: Geometry, bundle: Bundle, lines: Records | None, trial: Record, nodes: Floats, legs: Records, row: Record
) -> tuple[float, float]:
    """Fill in each track's row and trial, and leave its nodes for the smoother. Returns chi2 and ndf."""
    unmeasured, n_unmeasured = unmeasured_direction(bundle, lines)
    start, has_momentum, has_enough_hits = starting_estimate(geometry, bundle, trial.mass, row, unmeasured)
    for iteration in range(FIT.max_iterations):
        filtered, quality = filter_inward(geometry, bundle, trial, start, nodes, legs)
        (end, covariance, field, _layer), factor = filtered.track, filtered.passed.qop_factor
        # The three-hit momentum is nearly always close enough for the material and for the linearisation.
        tolerance = (FIT.qop_tolerance + STRAGGLING * abs(1.0 - factor)) * abs(end.qop) + 2.0 * sqrt(covariance.qop.qop)
        is_unsettled = has_momentum & not_(abs(end.qop - factor * start.track.state.qop) <= tolerance)
        # Three hits give a slowing track's mean momentum, and its scattering needs that at its end.
        is_unsettled |= (iteration == 0) & (factor < 1.0 - FIT.much_slowing) & (trial.soft_loss == 0.0)
        if not any_of(is_unsettled):
            break
        qop_squared = scattering_qop_squared(geometry.setup, end.direction, end.qop / factor, covariance.qop.qop)
        start = where(
            is_unsettled, Estimate(_with_qop(start.track, end.qop / factor), qop_squared, start.passed), start
        )

    trial.log_determinant = quality.log_determinant - _log_volume(start.track.covariance)
    trial.radiation_lengths = filtered.passed.radiation_lengths
    trial.n_legs = min(filtered.passed.n_legs, trial.max_legs)
    ndf = quality.n_measured - where(has_momentum, 5.0, 4.0) + n_unmeasured
    if lines is not None:
        has_enough_hits &= ndf > -0.5
    status = where(quality.chi2 > POOR_CHI2_PER_NDF * (ndf + 2.0), POOR_FIT, where(is_unsettled, NOT_CONVERGED, SOUND))
    is_sound = (quality.chi2 >= 0.0) & (quality.chi2 + covariance.u.u + covariance.v.v < inf) & is_positive(covariance)
    status = where(is_sound, status, DIVERGED)
    row.status, row.ndf = where(has_enough_hits, (status, ndf), (TOO_FEW_HITS, max(ndf, 0.0)))
    row.chi2, row.n_holes = quality.chi2, quality.n_holes
    describe_track(row, reversed_state(end), reversed_covariance(covariance), field, has_momentum)
    return quality.chi2, ndf


@formula
def _with_qop(track: PropagatedTrack, qop: float) -> PropagatedTrack:
    (position, direction, u, _), covariance, field, layer = track
    return PropagatedTrack(State(position, direction, u, qop), covariance, field, layer)


@formula
def _log_volume(c: Matrix5) -> float:
    """The start is so wide that its volume is a mere factor of the likelihood, which must not favour a hypothesis."""
    return log(c.u.u * c.v.v * c.slope_u.slope_u * c.slope_v.slope_v * where(c.qop.qop > 0.0, c.qop.qop, 1.0))
