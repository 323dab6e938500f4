"""Tracking in layers for a run of events: locate the hits, find the tracks, and fit them."""

from functools import lru_cache, partial
from threading import Lock

import numpy as np

from trackfit.core.arrays import Floats, Ints, Records, native
from trackfit.core.errors import DetectorError, TrackfitError
from trackfit.core.jit.kernel import kernel
from trackfit.core.table import Table
from trackfit.core.units import NOISE, PERIGEE
from trackfit.detector.description import Detector
from trackfit.propagation.navigation import NO_LAYER
from trackfit.tracking.aligning import align, with_moved_edges
from trackfit.tracking.event_objective import layer_background, layer_costs, layer_gains, sum_objectives
from trackfit.tracking.fitting.given_loopers import rank_given_loopers
from trackfit.tracking.fitting.ordering import MAX_HITS_ON_A_TRACK
from trackfit.tracking.fitting.refit import LINK, fit_linked
from trackfit.tracking.fitting.rerun import HARD_SCHEDULE, Grouped, members_of
from trackfit.tracking.fitting.trials import NO_LEGS, plain_trials
from trackfit.tracking.fitting.unmeasured import blank_unmeasured
from trackfit.tracking.layers.arms.stub_pairs import pair_stubs
from trackfit.tracking.layers.arms.stubs import arms_of
from trackfit.tracking.layers.plan.passes import Plan, make_plan
from trackfit.tracking.layers.track_finder import find_tracks
from trackfit.tracking.line_columns import locate_lines
from trackfit.tracking.measurements import has_times, is_under_test
from trackfit.tracking.result_tables import Tracked
from trackfit.tracking.sensor_clusters.merging import find_clusters
from trackfit.tracking.species.delta_rays import has_centroids, with_delta_rays
from trackfit.tracking.species.identification import identify
from trackfit.tracking.species.rival_fits import refit_from
from trackfit.tracking.timing.time_fit import TRACK_TIME, fit_times
from trackfit.tracking.track_records import TRACK, with_inner_perigees

ERRORS = ["covariance", "state_covariance", *(f"sigma_{name}" for name in PERIGEE)]
FUZZY_SCHEDULE = np.array([1.5, 1.0])
NEIGHBOURS, NEIGHBOUR_SIGMAS = 3, 10.0  # so many hits, within this distance of a track's own, may share in that track

_PLANNING = Lock()


@lru_cache(maxsize=16)
def plan_for(detector: Detector) -> Plan:
    if not detector.geometry.layers.is_sensitive.any():
        raise DetectorError(
            f'The detector "{detector.name}" has no sensitive layer and no gas. Give its layers a resolution.'
        )
    plan = make_plan(with_moved_edges(detector.geometry, detector.motions))
    if not plan.passes[0].stop_triple and not detector.gas:
        raise DetectorError(
            f'No track from the beam crosses three sensitive layers of the detector "{detector.name}", and finding one '
            "takes three. Check the layers and the beam; fit_tracks fits hits that are already grouped."
        )
    return plan


def track_in_layers(
    table: Table, detector: Detector, fuzzy: bool, labels: Ints | None = None, background: Floats | None = None
) -> Tracked:
    """Find and fit tracks or, given labels that count from 0 within each event, only fit them.

    Hits that are only a part of their events come with the `background` at each, for the objective.
    """
    hits, lines = locate_lines(table, detector)
    if clusters := find_clusters(table, hits, lines, detector, labels):
        labels, background = clusters.of_first_hits(labels), clusters.of_first_hits(background)
        return clusters.for_hits(track_in_layers(clusters.table, detector, fuzzy, labels, background))
    align(hits, lines, detector.geometry.layers, detector.motions)
    if detector.reference is not detector:
        return _without_tested(table, hits, lines, detector, fuzzy, labels)
    return track_located(table, hits, lines, detector, fuzzy, labels, background, identifies=True)


def _without_tested(
    table: Table, hits: Records, lines: Records | None, detector: Detector, fuzzy: bool, labels: Ints | None
) -> Tracked:
    """Track as if the layers under test had no hits."""
    is_kept = ~is_under_test(hits, detector.geometry)
    if labels is not None:  # a given group keeps its row, even if it has no other hits
        groups = np.unique(table.owners * (labels.max(initial=0) + 2) + labels + 1, return_inverse=True)[1]
        is_kept |= (labels != NOISE) & (np.bincount(groups, is_kept)[groups] == 0)
    rows = np.flatnonzero(is_kept)
    rest = Table(table.events, np.searchsorted(rows, table.offsets), {key: table[key][rows] for key in table.columns})
    kept_lines = lines[rows] if lines is not None and lines["half_length"][rows].any() else None
    labels = None if labels is None else labels[rows]
    tracked = track_located(rest, hits[rows], kept_lines, detector.reference, fuzzy, labels, identifies=True)
    if lines is not None:  # all parts of a run need the same columns, also those in which no strip or wire was kept
        tracked = tracked._replace(
            more_columns={"unmeasured": np.zeros((len(tracked.rows), 3))} | tracked.more_columns,
            hit_columns={"side": np.zeros(len(rows), np.int8)} | (tracked.hit_columns or {}),
        )
    return tracked.among(len(hits), rows)


def track_located(
    table: Table,
    hits: Records,
    lines: Records | None,
    detector: Detector,
    fuzzy: bool = False,
    labels: Ints | None = None,
    background: Floats | None = None,
    identifies: bool = False,
) -> Tracked:
    """`track_in_layers` for hits whose positions and errors are final. Calibration enters here with its own.

    Unless it `identifies` the tracks, all are fitted as the most common species.
    """
    crowded, is_given = np.zeros(len(table), np.int64), labels is not None
    if labels is None and lines is not None and lines["is_wire"].any():
        from trackfit.tracking.layers.wires.wire_finder import find_with_wires

        labels = find_with_wires(table, hits, lines, detector, crowded)
    elif labels is None and lines is not None:
        from trackfit.tracking.layers.strips.mixed_hits import find_with_strips

        labels = find_with_strips(hits, lines, table.offsets, detector)
    elif labels is None:
        labels = find_labels(hits, table.offsets, detector, fuzzy, crowded)
        if lines is None and (arms := arms_of(detector)):
            pair_stubs(arms, hits, table.offsets, labels, crowded)
    else:
        _require_fittable(table, hits, labels)
    fit_all = partial(_fit_all, table, hits, lines, detector, fuzzy, identifies)
    tracked = fit_all(labels)
    if is_given and lines is None and rank_given_loopers(detector.geometry, hits, tracked):
        tracked = fit_all(labels)
    if background is None:
        background = layer_background(detector.geometry.layers, hits, table.offsets)
    tracked.event_columns["objective"] = _objectives(tracked, lines, background, table.offsets)
    tracked.event_columns["n_crowded"] = crowded
    return tracked


def _fit_all(
    table: Table, hits: Records, lines: Records | None, detector: Detector, fuzzy: bool, identifies: bool, labels: Ints
) -> Tracked:
    """Fit the tracks and their times. Where hits have times or charges, a plain fit comes first to judge them by."""
    is_timed, is_charged = has_times(table, detector.geometry), identifies and has_centroids(table, lines)
    if is_timed or is_charged:
        plain = fit_labels(table, hits, labels, detector, False, lines)
        if is_timed:
            labels = _in_time(hits, labels, detector, plain)
        if is_charged:
            hits = with_delta_rays(table["charge"], detector.geometry.layers, hits, plain.links)
    tracked = fit_labels(table, hits, labels, detector, fuzzy, lines, identifies)
    return _with_times(hits, detector, tracked) if is_timed else tracked


def _in_time(hits: Records, labels: Ints, detector: Detector, plain: Tracked) -> Ints:
    """The labels, with noise made of the hits that are far out of time.

    A looper keeps its hits, whose times the search has judged: it slows, so its first momentum gives wrong paths.
    """
    entries = fit_times(detector.geometry, hits, plain.links, plain.rows)[1]
    late = plain.links[entries["link"][entries["is_outlier"] > 0]]
    late = late[hits["rank"][late["hit"]] == 0.0]
    ndf_left = plain.rows["ndf"] - 2 * np.bincount(late["track"], minlength=len(plain.rows))
    labels = labels.copy()
    labels[late["hit"][ndf_left[late["track"]] >= 1]] = NOISE
    return labels


def _with_times(hits: Records, detector: Detector, tracked: Tracked) -> Tracked:
    times, entries = fit_times(detector.geometry, hits, tracked.links, tracked.rows, tracked.more_columns.get("mass"))
    residuals = np.full(len(hits), np.nan, np.float32)
    residuals[tracked.links["hit"][entries["link"]]] = entries["residual"]
    columns = tracked.more_columns | {name: times[name] for name in TRACK_TIME.names or ()}
    return tracked._replace(more_columns=columns, hit_columns=(tracked.hit_columns or {}) | {"residual_t": residuals})


def _objectives(tracked: Tracked, lines: Records | None, background: Floats, offsets: Ints) -> Floats:
    gains = layer_gains(tracked.links, background, lines)
    costs = layer_costs(tracked.rows, tracked.links, gains)
    return sum_objectives(native(tracked.links["hit"], np.int64), gains, offsets, costs, tracked.offsets)


def find_labels(
    hits: Records, offsets: Ints, detector: Detector, fuzzy: bool = False, crowded: Ints | None = None
) -> Ints:
    """`find_tracks` with the detector's plan."""
    if not len(hits):
        return np.empty(0, np.int64)
    with _PLANNING:  # or each thread would make the plan
        plan = plan_for(detector)
    return find_tracks(plan, hits, offsets, fuzzy, crowded)  # only fuzzy fits weigh hits against the noise's density


def fit_labels(
    table: Table,
    hits: Records,
    labels: Ints,
    detector: Detector,
    fuzzy: bool,
    lines: Records | None = None,
    identifies: bool = False,
) -> Tracked:
    """Fit the tracks that the labels describe. Unless `fuzzy`, there is one link for each hit, in the hits' order."""
    geometry, links = detector.geometry, np.empty(len(hits), LINK)
    offsets, outside = _link(hits, table.offsets, labels, links)
    shared = _with_neighbours(table, hits, lines, links) if fuzzy else None
    rows, trials = np.empty(offsets[-1], TRACK), plain_trials(offsets[-1], geometry.setup.mass)
    columns, refitted = dict[str, np.ndarray](), np.zeros(0, np.int64)
    if identifies or not fuzzy:
        fit_linked(geometry, hits, lines, links, rows, trials, NO_LEGS, HARD_SCHEDULE)
    if identifies:
        columns, refitted = identify(table, detector, Grouped(hits, lines, links), rows, offsets, trials)
    if shared is not None:
        links, covering = shared, rows[refitted][ERRORS]
        fit_linked(geometry, hits, lines, links, rows, trials, NO_LEGS, FUZZY_SCHEDULE)
        rows[ERRORS][refitted] = covering
        # Tracks were last fitted in different rounds, so the weights of a hit that they share may exceed 1.
        links["weight"] /= np.maximum(np.bincount(links["hit"], links["weight"]), 1.0)[links["hit"]]
    grouped = Grouped(hits, lines, links)
    if identifies and len(inner := with_inner_perigees(rows)):
        from trackfit.tracking.extrapolation.surface_crossings import smooth_perigees

        smooth_perigees(geometry, members_of(grouped, inner), rows, trials, inner)
    refit = partial(refit_from, geometry, grouped, trials["mass"])
    if lines is None:
        return Tracked(rows, offsets, links, columns, {"n_outside": outside}, refit=refit)
    own = links[(links["weight"] > 0.5) & (links["track"] != NOISE)]
    unmeasured, sides = np.zeros((len(rows), 3)), np.zeros(len(hits), np.int8)
    unmeasured[own["track"]] = lines["unmeasured"][own["hit"]]
    sides[own["hit"]] = np.where(own["along"][:, 1] < 0.0, -1, 1) * lines["is_wire"][own["hit"]]
    blank_unmeasured(rows, unmeasured)
    return Tracked(
        rows, offsets, links, columns | {"unmeasured": unmeasured}, {"n_outside": outside}, {"side": sides}, refit
    )


def _require_fittable(table: Table, hits: Records, labels: Ints) -> None:
    for place in np.flatnonzero(table.counts > MAX_HITS_ON_A_TRACK):
        own = labels[table.offsets[place] : table.offsets[place + 1]]
        if np.bincount(own[own != NOISE]).max(initial=0) > MAX_HITS_ON_A_TRACK:
            raise TrackfitError(f"Event {table.events[place]} has a track with over {MAX_HITS_ON_A_TRACK:,} hits.")
    lost = np.flatnonzero(np.isnan(hits["errors"][:, 0]) & (labels != NOISE))
    if len(lost):
        event = table.events[np.searchsorted(table.offsets, lost[0], side="right") - 1]
        raise TrackfitError(
            f"Event {event}, hit {table['hit_id'][lost[0]]} at {hits['position'][lost[0]].tolist()} mm lies on no "
            "sensitive layer, so its errors are unknown. Check the units and the detector, or give sigma."
        )


@kernel
def _link(hits: Records, offsets: Ints, labels: Ints, links: Records) -> tuple[Ints, Ints]:
    """Make one link for each hit. Returns the offsets of the events' tracks, and their numbers of hits on no layer."""
    starts, outside = np.zeros(len(offsets), np.int64), np.zeros(len(offsets) - 1, np.int64)
    for event in range(len(outside)):
        first, n_tracks = starts[event], 0
        for index in range(offsets[event], offsets[event + 1]):
            link, label = links[index], labels[index]
            link.hit, link.track, link.weight = (index, NOISE, 0.0) if label == NOISE else (index, first + label, 1.0)
            n_tracks = max(n_tracks, label + 1)
            outside[event] += label == NOISE and hits[index].layer == NO_LAYER
        starts[event + 1] = first + n_tracks
    return starts, outside


def _with_neighbours(table: Table, hits: Records, lines: Records | None, links: Records) -> Records:
    """Also link each track, with no weight at first, to the points on the same layer that lie close to its own."""
    from scipy.spatial import KDTree

    own = np.flatnonzero(links["track"] != NOISE)
    reach = NEIGHBOUR_SIGMAS * np.sqrt(hits["errors"][own, :3].sum(axis=1))
    apart = 2.0 * reach.max(initial=1.0)  # further coordinates keep events and layers apart
    places = np.column_stack([hits["position"], apart * table.owners, apart * hits["layer"]])
    distances, nearest = KDTree(places).query(places[own], NEIGHBOURS + 1, distance_upper_bound=0.5 * apart)
    is_point = np.ones(len(own), bool) if lines is None else lines["half_length"][own] == 0.0
    which, rank = np.nonzero((distances <= reach[:, None]) & is_point[:, None])
    members, tracks = np.concatenate([own, nearest[which, rank]]), links["track"][np.concatenate([own, own[which]])]
    members, tracks = np.unique([members, tracks], axis=1)
    extended = links[members]
    extended["track"], extended["weight"] = tracks, extended["track"] == tracks
    return extended
