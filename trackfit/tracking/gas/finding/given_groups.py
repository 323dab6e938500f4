"""Fit hits that are already grouped. Each group is a cloud of its own, with one track in it."""

import numpy as np

from trackfit.core.arrays import Floats, Ints, Records, offsets_of
from trackfit.core.jit.kernel import formula, kernel
from trackfit.core.maths.vectors import Vec, load, minus, norm, unit
from trackfit.detector.field import field_at
from trackfit.detector.gas import Volume
from trackfit.propagation.gas_motion import largest_qop
from trackfit.propagation.helix import helix_of, moved, path_to_point
from trackfit.propagation.state import state_at, store_state
from trackfit.tracking.gas.cloud import Cloud
from trackfit.tracking.gas.finding.gas_finder import loose_tracks
from trackfit.tracking.gas.fitting.hypotheses import identify
from trackfit.tracking.gas.fitting.track_mixture import Mixture, fitted_alone
from trackfit.tracking.gas.knots import KNOT, Spirals, best_in, copied, merged, new_spirals
from trackfit.tracking.measurements import HIT
from trackfit.tracking.three_points import arc_through

ARC_VARIANCE_SCALES = (1e3, 30.0)  # an arc through three hits misses the others by many of their errors at first
MAX_ARC_KNOTS = 400


def fit_groups(volume: Volume, cloud: Cloud, events: Ints) -> tuple[Mixture, Floats]:
    """Like `find`, with a track for each of the cloud's groups, none of which is empty. They lie in these events."""
    settings, medium = cloud.settings, np.array([volume.medium], volume.medium.dtype).view(np.recarray)[0]
    medium.longest_gap *= settings.group_gap_factor
    volume = volume._replace(medium=medium)
    followed = loose_tracks(volume, cloud)
    cloud = cloud._replace(background=settings.group_background_factor * cloud.background)
    arcs = _arcs(volume, cloud)
    for scale in ARC_VARIANCE_SCALES:
        arcs.tracks["variance_scale"] = scale
        fitted_alone(volume, cloud, arcs)
    arcs.tracks["variance_scale"] = 1.0

    # Following fails on sparse hits and an arc fails on a spiral, so each group takes the one that fits better.
    both = merged(followed, arcs)
    rivals = fitted_alone(volume, cloud, both)
    gains = np.bincount(rivals.owners, np.maximum(rivals.entries.candidates.gains, 0.0), len(both.tracks))
    scores = 0.5 * (both.tracks["kink_chi2"] + both.tracks["kink_penalty"]) - gains
    spirals = copied(both, best_in(np.arange(len(events)), both.tracks["event"], scores))
    spirals.tracks["reaction"] = events

    Mixture(volume, cloud, spirals).refine(1)
    spirals, misfits = identify(volume, settings, spirals)
    mixture = Mixture(volume, cloud, spirals, bool(volume.medium.is_target))
    if settings.identifies_twice:  # the vertex and the fitted width make the comparison of species sharper
        mixture.refine(2)
        spirals, misfits = identify(volume, settings, mixture.spirals)
        mixture = Mixture(volume, cloud, spirals, mixture.shares_vertices)
    mixture.refine(settings.species_rounds)
    return mixture, misfits


def _arcs(volume: Volume, cloud: Cloud) -> Spirals:
    """For each group, the helix through its two outermost hits and one between them."""
    count = len(cloud.background)
    corners = np.zeros((count, 3), HIT)
    _choose_corners(cloud, corners)
    lengths = np.linalg.norm(np.diff(corners["position"], axis=1), axis=2).sum(axis=1)
    offsets = offsets_of(np.clip(np.ceil(1.2 * lengths / volume.medium.step), 1, MAX_ARC_KNOTS).astype(np.int64) + 1)
    spirals = new_spirals(volume, np.arange(count), offsets, np.zeros(offsets[-1], KNOT))
    _lay_arcs(volume, corners, spirals)
    return spirals


@kernel
def _choose_corners(cloud: Cloud, corners: Records) -> None:
    for group in range(len(corners)):
        points = cloud.points[cloud.starts[group] : cloud.starts[group + 1]]
        start = _farthest(points, load(points[0]), load(points[0]))
        end = _farthest(points, start, start)
        for place, point in enumerate((start, _farthest(points, start, end), end)):
            for axis in range(3):
                corners[group, place].position[axis], corners[group, place].errors[axis] = point[axis], 1.0


@formula
def _farthest(points: Floats, one: Vec, other: Vec) -> Vec:
    """The point whose distance to the nearer of two is largest."""
    best, largest = one, 0.0
    for place in range(len(points)):
        distance = min(norm(minus(load(points[place]), one)), norm(minus(load(points[place]), other)))
        if distance > largest:
            best, largest = load(points[place]), distance
    return best


@kernel
def _lay_arcs(volume: Volume, corners: Records, spirals: Spirals) -> None:
    for group, track in enumerate(spirals.tracks):
        first, middle, last = corners[group, 0], corners[group, 1], corners[group, 2]
        start, between, end = load(first.position), load(middle.position), load(last.position)
        field = field_at(volume.field, between)
        state = state_at(start, Vec(1.0, 0.0, 0.0), 0.0)
        back = -volume.medium.step
        if norm(minus(end, start)) > 0.0:
            state = state_at(end, unit(minus(end, start)), 0.0)
            if norm(minus(between, start)) > 0.0:
                state, _ = arc_through(first, middle, last, field, 0.0, largest_qop(volume) ** 2)
            halfway = path_to_point(helix_of(state, field), between)
            back = halfway + path_to_point(helix_of(moved(helix_of(state, field), halfway), field), start)
        for k in range(track.first, track.stop):
            share = (track.stop - 1 - k) / (track.stop - 1 - track.first)
            store_state(spirals.knots[k], moved(helix_of(state, field), share * back))
