"""Sum up the hits at each knot, which is all that the fit needs of them."""

from math import erfc, exp, inf, log, pi, sqrt

from trackfit.core.arrays import Floats, Record
from trackfit.core.jit.kernel import formula, kernel
from trackfit.core.maths.vectors import Vec, dot, load, shifted
from trackfit.detector.gas import Volume
from trackfit.propagation.kalman import Covariance2, Residual, chi2_of, inverse, weighted
from trackfit.propagation.state import State, load_state, v_axis
from trackfit.tracking.gas.cloud import Cloud
from trackfit.tracking.gas.fitting.entries import Entries
from trackfit.tracking.gas.gas_settings import GasSettings
from trackfit.tracking.gas.knots import Spirals, add_measurement, chord_after, clear, length_at

MAX_DEPTH = 1.2  # widths by which a track may lie inside the hole and still be located by its fringe


@kernel
def sum_hits_at_knots(volume: Volume, cloud: Cloud, spirals: Spirals, entries: Entries, weights: Floats) -> None:
    """Sum up each knot's hits, weighted by their memberships and charges, and update the tracks' densities."""
    medium, settings, candidates = volume.medium, cloud.settings, entries.candidates
    for k, track in enumerate(spirals.tracks):
        knots = spirals.knots[track.first : track.stop]
        for knot in knots:
            clear(knot)
        charge = squares = chi2 = 1e-100
        for entry in range(candidates.offsets[k], candidates.offsets[k + 1]):
            hit_charge = cloud.weights[candidates.hits[entry]]
            charge, squares = charge + weights[entry] * hit_charge, squares + weights[entry] * hit_charge**2
        track.count = 0.0
        for entry in range(candidates.offsets[k], candidates.offsets[k + 1]):
            entries.rows[entry].weight = 0.0
            if weights[entry] > 1e-3:
                knot = spirals.knots[entries.rows[entry].knot]
                knot.count += weights[entry]
                knot.gain += weights[entry] * candidates.gains[entry]
                knot.charge += weights[entry] * cloud.charges[candidates.hits[entry]]
                track.count += weights[entry]
                # Unequal charges count as fewer hits of equal weight.
                weight = weights[entry] * cloud.weights[candidates.hits[entry]] * charge / squares
                chi2 += weight * _add_hit(medium, settings, knot, entries.rows[entry], weight)
        seen = track.length = 0.0
        for place in range(len(knots)):
            seen += length_at(knots, place) * visible_share(medium, load(knots[place].position))
            track.length += chord_after(knots, place - 1) if place else 0.0
        track.density = max(track.count, 1.0) / max(seen, medium.step)
        fitted_scale = track.variance_scale * 0.5 * chi2 * squares / charge**2
        track.variance_scale = min(max(fitted_scale, 1.0), settings.max_variance_scale)


@formula
def visible_share(medium: Record, position: Vec) -> float:
    """Roughly the share of the hits around a point that lie outside the hole."""
    clearance = sqrt(position.x**2 + position.y**2) - medium.inner_radius
    return min(max(0.5 + 0.35 * clearance / medium.width, 0.0), 1.0) if medium.inner_radius > 0.0 else 1.0


@formula
def _add_hit(medium: Record, settings: GasSettings, knot: Record, row: Record, weight: float) -> float:
    """Add a hit to its knot's sums. Returns its chi2 for the fit of the cloud's width, corrected for the hole."""
    errors = Covariance2(row.uu, row.uv, row.vv)
    w = inverse(errors)
    gradient_u, gradient_v, _ = weighted(Residual(row.u, row.v, row.lever), w)
    chi2 = width_chi2 = gradient_u * row.u + gradient_v * row.v
    if settings.models_profile:
        # Where the hole cuts off one side of the cloud, the hits follow a truncated Gaussian. Their mean then lies
        # further out than the track, and they hold less information.
        normal_u, normal_v, depth = _edge(medium, load_state(knot), row.lever, errors)
        if depth > -3.0:
            clip = min(depth, MAX_DEPTH)
            kept = 0.5 * erfc(clip / sqrt(2.0))
            excess = exp(-0.5 * clip * clip) / (sqrt(2.0 * pi) * kept)
            lost = min(excess * (excess - clip), 0.5) if depth < MAX_DEPTH else 0.0
            gradient_u, gradient_v = gradient_u - excess * normal_u, gradient_v - excess * normal_v
            chi2 += 2.0 * (log(kept) - excess * (depth - clip))
            w = Covariance2(w.uu - lost * normal_u**2, w.uv - lost * normal_u * normal_v, w.vv - lost * normal_v**2)
            width_chi2 -= excess * clip
        weight *= min(1.0, settings.core_chi2 / max(width_chi2, 1e-30))
    row.weight = weight
    add_measurement(knot, Residual(gradient_u, gradient_v, row.lever), w, chi2, weight)
    return width_chi2


@formula
def _edge(medium: Record, state: State, lever: float, errors: Covariance2) -> tuple[float, float, float]:
    """The outward normal of the hole across the track, per width of the cloud, and the track's depth in the hole."""
    position = shifted(state.position, state.direction, lever)
    radius = max(sqrt(position.x**2 + position.y**2), 1e-9)
    outward = Vec(position.x / radius, position.y / radius, 0.0)
    normal = Residual(dot(outward, state.u), dot(outward, v_axis(state)), 0.0)
    width = sqrt(chi2_of(normal, errors)) + 1e-30
    depth = (medium.inner_radius - radius) / width
    is_near = depth < 3.0 * MAX_DEPTH and medium.inner_radius > 0.0
    return normal.u / width, normal.v / width, depth if is_near else -inf
