"""Tracking in a detector with gas, for a run of events."""

import numpy as np

from trackfit.core.arrays import Bools, Floats, Ints, Records, offsets_of
from trackfit.core.errors import TrackfitError
from trackfit.core.table import Table
from trackfit.core.units import NOISE
from trackfit.detector.description import Detector
from trackfit.detector.gas import Gas
from trackfit.propagation.navigation import NO_LAYER
from trackfit.tracking.aligning import align
from trackfit.tracking.event_objective import layer_background, layer_gains, sum_objectives
from trackfit.tracking.gas.cloud import Cloud, make_cloud
from trackfit.tracking.gas.finding.gas_finder import find
from trackfit.tracking.gas.fitting.entries import score_entries
from trackfit.tracking.gas.fitting.track_mixture import Mixture
from trackfit.tracking.gas.fitting.unbiasing import unbias
from trackfit.tracking.gas.gas_columns import gas_columns
from trackfit.tracking.gas.links import LINK, links_of
from trackfit.tracking.gas.track_rows import track_rows
from trackfit.tracking.measurements import locate
from trackfit.tracking.result_tables import LINK_FIELDS, Tracked, blank_like
from trackfit.tracking.sensor_clusters.merging import find_clusters
from trackfit.tracking.track_records import TRACK

MIN_IN_GAS = 3  # a given group with fewer hits there, and some on layers, is fitted as a track in layers


def track_in_gas(table: Table, detector: Detector, fuzzy: bool, labels: Ints | None = None) -> Tracked:
    """Find and fit tracks or, given labels that count from 0 within each event, only fit them.

    Tracks are found in the gas, and followed from there into any layers. The layers' other hits are then tracked alone.
    """
    points = table.positions
    gas, has_sensors = detector.gas, detector.geometry.layers["is_sensitive"].any()
    assert gas is not None
    hits = locate(table, detector.geometry) if len(detector.geometry.layers) else None
    on_layer = np.zeros(len(points), bool) if hits is None else hits["layer"] != NO_LAYER
    on_layer &= ~gas.contains(points)
    is_near = gas.contains(points, detector.volume.medium.step) & ~on_layer
    # Real read-outs have hits beyond their nominal ends. With no layers, these can only be hits in gas.
    in_gas = is_near if has_sensors and labels is None else ~on_layer
    background = np.zeros(0)
    if hits is not None:
        hits["layer"][~on_layer] = NO_LAYER
        if has_sensors and (clusters := find_clusters(table, hits, None, detector, labels)):
            return clusters.for_hits(track_in_gas(clusters.table, detector, fuzzy, clusters.of_first_hits(labels)))
        align(hits, None, detector.geometry.layers, detector.motions)
        background = layer_background(detector.geometry.layers, hits, table.offsets)

    tracked = _from_gas(table, detector, fuzzy, labels, points, in_gas, hits, background)
    tracked.event_columns["n_outside"] = np.bincount(table.owners[~is_near & ~on_layer], minlength=len(table))
    if not has_sensors:
        return tracked
    is_free = on_layer if labels is None else on_layer & (labels != NOISE)
    is_free[tracked.links["hit"][(tracked.links["weight"] > 0.0) | (labels is not None)]] = False
    return _merged(tracked, _from_layers(table, detector, fuzzy, labels, np.flatnonzero(is_free), background))


def _from_gas(
    table: Table,
    detector: Detector,
    fuzzy: bool,
    labels: Ints | None,
    points: Floats,
    in_gas: Bools,
    hits: Records,
    background: Floats,
) -> Tracked:
    """The tracks that have hits in the gas. `hits` are all hits as located on the layers, or None if there are none."""
    volume, gas = detector.volume, detector.gas
    assert gas is not None
    clouds, n_clouds, track_labels = table.owners, len(table), np.zeros(1, np.int64)
    if labels is not None:
        clouds, track_events, track_labels = _groups_in_gas(labels, table.owners, in_gas)
        n_clouds = len(track_labels)
    cloud, places = _cloud_of(table, detector, points, in_gas & (clouds != NOISE), clouds, n_clouds)
    if labels is None:
        mixture, misfits = find(volume, cloud)
        track_events = mixture.spirals.tracks["event"]
    else:
        from trackfit.tracking.gas.finding.given_groups import fit_groups

        mixture, misfits = fit_groups(volume, cloud, track_events)

    layer_links = np.zeros(0, LINK)
    if hits is not None:
        layer_links = _join_layers(mixture, detector, hits, table.offsets, None if labels is None else clouds)
    mixture.constrain_to_vertices()
    links = np.concatenate([links_of(mixture, places), layer_links], dtype=LINK)
    rows = track_rows(volume, mixture.spirals, points, links, fuzzy)
    rows["track_id"] = track_labels
    names = [species.name for species in gas.hypotheses(detector.particles.usual_mass)]
    offsets = np.searchsorted(track_events, np.arange(len(table) + 1))
    if labels is not None:  # each group was fitted as a cloud of its own, but its background is the whole event's
        whole, _ = _cloud_of(table, detector, points, in_gas, table.owners, len(table))
        cloud = cloud._replace(background=whole.background[track_events])
        score_entries(volume, cloud, mixture.spirals, mixture.entries)
    gains, costs = mixture.entries.candidates.gains[: len(mixture.weights)], mixture.entries.candidates.costs
    if len(layer_links):
        gains = np.append(gains, layer_gains(layer_links, background, None))
    events = {"objective": sum_objectives(links["hit"].copy(), gains, table.offsets, costs, offsets)}
    unbias(volume, mixture.spirals, links)
    return Tracked(rows, offsets, links, gas_columns(volume, names, mixture.spirals, rows, misfits), events)


def _cloud_of(
    table: Table, detector: Detector, points: Floats, chosen: Bools, clouds: Ints, n_clouds: int
) -> tuple[Cloud, Ints]:
    """The cloud of the chosen hits, and the row of each in the table."""
    assert detector.gas is not None
    places = np.flatnonzero(chosen)
    charges = table["charge"][places] if "charge" in table else np.zeros(len(places))
    variances = _variances(table, detector.gas, places)
    cloud, order = make_cloud(detector.volume, clouds[places], n_clouds, points[places], variances, charges)
    return cloud, places[order]


def _groups_in_gas(labels: Ints, events: Ints, in_gas: Bools) -> tuple[Ints, Ints, Ints]:
    """Number the given groups that are fitted in gas: each hit's group or NOISE, and each group's event and label."""
    given = np.flatnonzero(labels != NOISE)
    groups, group_events, group_labels = _numbered(events[given], labels[given])
    n_in_gas = np.bincount(groups, in_gas[given])
    is_fitted = (n_in_gas >= MIN_IN_GAS) | (n_in_gas == np.bincount(groups))
    numbers = np.full(len(labels), NOISE)
    numbers[given] = np.where(is_fitted, np.cumsum(is_fitted) - 1, NOISE)[groups]
    return numbers, group_events[is_fitted], group_labels[is_fitted]


def _numbered(events: Ints, labels: Ints) -> tuple[Ints, Ints, Ints]:
    """Each hit's group, counted through all events, and each group's event and label."""
    width = labels.max(initial=0) + 1
    keys, groups = np.unique(events * width + labels, return_inverse=True)
    return groups, keys // width, keys % width


def _variances(table: Table, gas: Gas, places: Ints) -> Floats:
    """The hits' own errors if they have any, else the detector's."""
    names = [f"sigma_{axis}" for axis in "xyz"]
    if not any(name in table for name in names):
        names = ["sigma"] * 3
        if "sigma" not in table:
            return gas.variances(table["z"][places])
    if not all(name in table for name in names):
        raise TrackfitError("Hits in gas need all of sigma_x, sigma_y and sigma_z, or none of them.")
    variances = np.column_stack([table[name][places] for name in names]) ** 2
    if not variances.all():
        raise TrackfitError("Hits in gas need errors above 0 along x, y and z. Mend the sigma columns, or give sigma.")
    return variances


def _join_layers(mixture: Mixture, detector: Detector, hits: Records, offsets: Ints, groups: Ints | None) -> Records:
    """Refit the tracks with the layers' material and hits, and return the links to those hits."""
    from trackfit.tracking.gas.combined.joint_fit import fit_with_layers

    geometry, links = detector.geometry, np.zeros(0, LINK)
    if groups is not None:
        given = np.flatnonzero((groups != NOISE) & (hits["layer"] != NO_LAYER))
        links = np.zeros(len(given), LINK)
        links["hit"], links["track"] = given, groups[given]
    elif geometry.layers["is_sensitive"].any():
        from trackfit.tracking.gas.combined.layer_hits import find_layer_hits

        links = find_layer_hits(mixture.volume, geometry, mixture.spirals, hits, offsets)
    fit_with_layers(mixture, geometry, hits, links)
    mixture.share_hits()
    return links


def _from_layers(
    table: Table, detector: Detector, fuzzy: bool, labels: Ints | None, places: Ints, background: Floats
) -> Tracked:
    """The tracks among the hits in these rows, which lie on layers and which no track from the gas has taken."""
    from trackfit.tracking.layers.layer_tracking import track_in_layers

    events, own_labels, track_labels = table.owners[places], None, np.zeros(1, np.int64)
    if labels is not None:
        groups, group_events, track_labels = _numbered(events, labels[places])
        own_labels = groups - np.searchsorted(group_events, events)
    offsets = offsets_of(np.bincount(events, minlength=len(table)))
    rest = Table(table.events, offsets, {name: column[places] for name, column in table.columns.items()})
    tracked = track_in_layers(rest, detector, fuzzy, own_labels, background[places]).among(len(background), places)
    tracked.rows["track_id"] = track_labels
    return tracked._replace(links=tracked.links[tracked.links["track"] != NOISE])


def _merged(gas: Tracked, layers: Tracked) -> Tracked:
    """The tracks and the columns of both. An event's tracks are sorted by track_id: the given label, or else 0."""
    events = np.concatenate([np.repeat(np.arange(len(o) - 1), np.diff(o)) for o in (gas.offsets, layers.offsets)])
    rows = np.concatenate([gas.rows, layers.rows], dtype=TRACK)
    order = np.lexsort((rows["track_id"], events))
    links = np.concatenate([gas.links, np.zeros(len(layers.links), LINK)], dtype=LINK)
    links[LINK_FIELDS][len(gas.links) :] = layers.links[LINK_FIELDS]
    links["track"][len(gas.links) :] += len(gas.rows)
    links["track"] = np.argsort(order)[links["track"]]
    columns = {}
    for name, column in (gas.more_columns | layers.more_columns).items():
        parts = [part.more_columns.get(name, blank_like(column, len(part.rows))) for part in (gas, layers)]
        columns[name] = np.concatenate(parts)[order]
    objective = gas.event_columns["objective"] + layers.event_columns["objective"]
    event_columns = layers.event_columns | gas.event_columns | {"objective": objective}
    return Tracked(rows[order], gas.offsets + layers.offsets, links, columns, event_columns, layers.hit_columns)
