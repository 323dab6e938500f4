"""Fit a track's hits in gas and on layers together: each layer that it crosses becomes a knot, with its material."""

from math import inf, pi

import numpy as np

from trackfit.core.arrays import Floats, Ints, Records, offsets_of, spans
from trackfit.core.jit.kernel import kernel, routine
from trackfit.core.maths.vectors import ALMOST_ZERO, load, minus, norm, store
from trackfit.detector.field import field_at
from trackfit.detector.geometry import Geometry
from trackfit.propagation.beam import path_limit_to_beam
from trackfit.propagation.helix import curvature
from trackfit.propagation.kalman import chi2_of, determinant, hit_errors, inverse, residual_of, weighted
from trackfit.propagation.navigation import NO_LAYER
from trackfit.propagation.propagator import EDGE_SLACK, NO_COVARIANCE, helix_ahead, start_track, step_to_next_layer
from trackfit.propagation.state import State, load_state, reversed_state, store_state
from trackfit.tracking.fitting.fit_settings import FIT
from trackfit.tracking.fitting.outliers import gain_over_outlier, spare_all_but_worst
from trackfit.tracking.gas.fitting.broken_lines import fit_knots
from trackfit.tracking.gas.fitting.entries import score_entries
from trackfit.tracking.gas.fitting.track_mixture import Mixture
from trackfit.tracking.gas.knots import KNOT, Spirals, add_measurement, clear, in_space
from trackfit.tracking.measurements import covariance_of

PAST_LAST_LAYER = 1.0  # mm to a track's final knot, so that the last layer's material is crossed


def fit_with_layers(mixture: Mixture, geometry: Geometry, hits: Records, links: Records) -> None:
    """Refit the mixture's tracks with the hits on layers that `links` give them, and complete those links."""
    volume, (tracks, knots) = mixture.volume, mixture.spirals
    counts, room = tracks["stop"] - tracks["first"], 2 * len(geometry.layers) + 1
    firsts = offsets_of(counts + 2 * room)[:-1] + room
    spirals = Spirals(tracks, np.zeros(np.sum(counts + 2 * room), KNOT))
    spirals.knots[spans(firsts, counts)] = knots[spans(tracks["first"], counts)]
    mixture.entries.rows["knot"] += (firsts - tracks["first"])[mixture.owners]
    tracks["first"], tracks["stop"], mixture.spirals = firsts, firsts + counts, spirals
    has_hits, stops = np.bincount(links["track"], minlength=len(tracks)) > 0, tracks["stop"].copy()
    _add_layer_knots(geometry, spirals, room, bool(volume.medium.is_target), has_hits)
    links["weight"] = 1.0
    _match(spirals, hits, links)
    # Nothing holds the knots beyond a track's last hit, and their wide swings would cut every step of the fit short.
    np.maximum.at(stops, links["track"], links["knot"] + 1)
    tracks["stop"] = stops
    for _ in range(FIT.max_rounds - 1):
        _measure(geometry, spirals, hits, links)
        fit_knots(volume, spirals, 2)
        _measure(geometry, spirals, hits, links)
        _drop_outliers(links)
    _measure(geometry, spirals, hits, links)
    fit_knots(volume, spirals, 1)
    _measure(geometry, spirals, hits, links)
    score_entries(volume, mixture.cloud, spirals, mixture.entries)


def _drop_outliers(links: Records) -> None:
    order, counts = np.argsort(links["track"], kind="stable"), np.unique(links["track"], return_counts=True)[1]
    links["weight"][order[_gains(links["chi2"][order], links["weight"][order], offsets_of(counts)) < 0.0]] = 0.0


@kernel
def _gains(chi2: Floats, memberships: Floats, offsets: Ints) -> Floats:
    gains = np.empty(len(chi2))
    for entry in range(len(chi2)):
        gains[entry] = gain_over_outlier(chi2[entry])
    for k in range(len(offsets) - 1):
        spare_all_but_worst(gains, memberships, offsets[k], offsets[k + 1] - offsets[k], True)
    return gains


@kernel
def _add_layer_knots(geometry: Geometry, spirals: Spirals, room: int, is_target: bool, has_hits: np.ndarray) -> None:
    """Extend each track back to the beam, and onward if it has hits on layers."""
    for k, track in enumerate(spirals.tracks):
        if not is_target:
            start = reversed_state(load_state(spirals.knots[track.first]))
            limit = path_limit_to_beam(geometry, start)
            track.first -= _extend(geometry, start, limit, spirals.knots, track.first, -1, room)
        if has_hits[k]:
            end = load_state(spirals.knots[track.stop - 1])
            track.stop += _extend(geometry, end, inf, spirals.knots, track.stop - 1, 1, room)


@routine
def _extend(geometry: Geometry, state: State, limit: float, knots: Records, origin: int, sense: int, room: int) -> int:
    """Write a knot for each layer ahead, and one beyond them all, after or before `origin`. Returns their number."""
    track, slack = start_track(geometry, state, NO_COVARIANCE, NO_LAYER), EDGE_SLACK * geometry.setup.extent
    for count in range(1, room + 1):
        limit, helix = limit if count < room else 0.0, helix_ahead(track)
        reach = min(limit, pi / max(abs(helix.rate), ALMOST_ZERO))
        step = step_to_next_layer(geometry, track, helix, reach, slack, NO_LAYER, PAST_LAST_LAYER)
        if count == 1 and not step.meets_layer:
            return 0
        track, limit, knot = step.track, limit - step.path, knots[origin + sense * count]
        store_state(knot, track.state if sense > 0 else reversed_state(track.state))
        knot.on_layer, knot.layer, knot.rate = step.meets_layer, track.layer, knots[origin].rate
        if not step.meets_layer:
            return count
    return room


@kernel
def _match(spirals: Spirals, hits: Records, links: Records) -> None:
    """Give each hit the nearest crossing of its layer, or no weight if its track has none."""
    for link in links:
        track, hit, nearest = spirals.tracks[link.track], hits[link.hit], inf
        link.knot = track.first
        for k in range(track.first, track.stop):
            distance = norm(minus(load(spirals.knots[k].position), load(hit.position)))
            if spirals.knots[k].on_layer and spirals.knots[k].layer == hit.layer and distance < nearest:
                link.knot, nearest = k, distance
        link.weight *= nearest < inf


@kernel
def _measure(geometry: Geometry, spirals: Spirals, hits: Records, links: Records) -> None:
    for link in links:
        if spirals.knots[link.knot].on_layer:
            clear(spirals.knots[link.knot])
    for link in links:
        knot, hit = spirals.knots[link.knot], hits[link.hit]
        state = load_state(knot)
        residual = residual_of(state, curvature(state, field_at(geometry.field, state.position)), load(hit.position))
        errors = hit_errors(state, covariance_of(hit))
        w, link.fit_weight = inverse(errors), link.weight
        link.errors[0], link.errors[1], link.errors[2] = errors
        link.lever, link.chi2, link.determinant = residual.lever, chi2_of(residual, w), 1.0 / determinant(w)
        store(link.residual, in_space(state, residual.u, residual.v))
        if link.weight > 0.0:
            add_measurement(knot, weighted(residual, w), w, link.chi2, link.weight)
