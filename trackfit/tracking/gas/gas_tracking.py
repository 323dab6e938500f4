"""Tracking in a detector with gas, for a run of events."""

from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Bools, Floats, Ints, Records, offsets_of
from trackfit.core.errors import TrackfitError
from trackfit.core.table import Table
from trackfit.core.units import NOISE
from trackfit.detector.description import Detector
from trackfit.detector.gas import Gas
from trackfit.propagation.navigation import NO_LAYER
from trackfit.tracking.gas.cloud import make_cloud
from trackfit.tracking.gas.finding.gas_finder import find
from trackfit.tracking.gas.fitting.track_mixture import Mixture
from trackfit.tracking.gas.links import LINK, links_of
from trackfit.tracking.gas.track_rows import extra_columns, track_rows
from trackfit.tracking.measurements import locate
from trackfit.tracking.track_records import SMALLEST_MEMBERSHIP, TRACK, Tracked

MIN_IN_GAS = 3  # a given group with fewer hits there, and some on layers, is fitted as a track in layers


class Part(NamedTuple):
    """Some of the tracks of a run. Their links refer to their places here."""

    rows: Records
    events: Ints
    ranks: Ints  # the order of the tracks in their event, among those of all parts
    links: Records
    extra: dict[str, np.ndarray]


def track_in_gas(table: Table, detector: Detector, fuzzy: bool, labels: Ints | None = None) -> Tracked:
    """Find and fit tracks or, given labels that count from 0 within each event, only fit them.

    Tracks are found in the gas, and followed from there into any layers. The layers' other hits are then tracked alone.
    """
    events, points = table.owners, np.column_stack([table[axis] for axis in "xyz"])
    gas, has_sensors = detector.gas, detector.geometry.layers["is_sensitive"].any()
    assert gas is not None
    hits = locate(table, detector.geometry) if len(detector.geometry.layers) else None
    on_layer = np.zeros(len(points), bool) if hits is None else hits["layer"] != NO_LAYER
    on_layer &= ~gas.contains(points)
    is_near = gas.contains(points, detector.volume.medium.step) & ~on_layer
    # Real read-outs have hits beyond their nominal ends. With no layers, these can only be hits in gas.
    in_gas = is_near if has_sensors and labels is None else ~on_layer
    if hits is not None:
        hits["layer"][~on_layer] = NO_LAYER

    parts = [_in_gas(table, detector, fuzzy, labels, events, points, in_gas, hits)]
    if has_sensors:
        parts.append(_in_layers(table, detector, fuzzy, labels, events, on_layer, parts[0]))
    tracked = _merged(table, parts, fuzzy)
    tracked.outside[:] = np.bincount(events[~is_near & ~on_layer], minlength=len(table))
    return tracked


def _in_gas(
    table: Table,
    detector: Detector,
    fuzzy: bool,
    labels: Ints | None,
    events: Ints,
    points: Floats,
    in_gas: Bools,
    hits: Records | None,
) -> Part:
    volume, gas = detector.volume, detector.gas
    assert gas is not None
    clouds, n_clouds = events, len(table)
    if labels is not None:
        clouds, track_events, ranks = _groups_in_gas(labels, events, in_gas)
        in_gas, n_clouds = in_gas & (clouds != NOISE), len(ranks)
    places = np.flatnonzero(in_gas)
    charges = table["charge"][places] if "charge" in table else np.zeros(len(places))
    cloud, order = make_cloud(volume, clouds[places], n_clouds, points[places], _variances(table, gas, places), charges)
    if labels is None:
        mixture, misfits = find(volume, cloud)
        track_events = mixture.spirals.tracks["event"].copy()
        ranks = np.arange(len(track_events))
    else:
        from trackfit.tracking.gas.finding.given_groups import fit_groups

        mixture, misfits = fit_groups(volume, cloud, track_events)

    layer_links = np.zeros(0, LINK)
    if hits is not None:
        layer_links = _join_layers(mixture, detector, hits, table.offsets, None if labels is None else clouds)
    mixture.constrain_to_vertices()
    links = np.concatenate([links_of(mixture, places[order]), layer_links], dtype=LINK)
    rows = track_rows(volume, mixture.spirals, points, links, fuzzy)
    names = [species.name for species in gas.hypotheses(detector.particles.mass)]
    return Part(rows, track_events, ranks, links, extra_columns(volume, names, mixture.spirals, rows, misfits))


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
    return links


def _in_layers(
    table: Table, detector: Detector, fuzzy: bool, labels: Ints | None, events: Ints, on_layer: Bools, gas: Part
) -> Part:
    """The tracks in the hits on layers that the tracks from the gas have left."""
    from trackfit.tracking.layers.layer_tracking import track_in_layers

    is_free, own_labels = on_layer.copy(), None
    is_free[gas.links["hit"][gas.links["is_best"] | (labels is not None)]] = False
    if labels is not None:
        is_free &= labels != NOISE
    places = np.flatnonzero(is_free)
    offsets = offsets_of(np.bincount(events[places], minlength=len(table)))
    if labels is not None:
        groups, group_events, group_labels = _numbered(events[places], labels[places])
        own_labels = groups - np.searchsorted(group_events, events[places])
    rest = Table(table.events, offsets, {name: column[places] for name, column in table.columns.items()})
    tracked = track_in_layers(rest, detector, fuzzy, own_labels)

    links = np.zeros(len(places), LINK)
    links["hit"], links["track"] = places, tracked.labels + tracked.offsets[events[places]]
    links["is_best"], links["miss"], links["chi2"] = True, tracked.residuals, tracked.chi2
    links = links[tracked.labels != NOISE]
    if (shares := tracked.memberships) is not None:
        more = np.zeros(shares.offsets[-1], LINK)
        more["hit"] = places[shares["hit"] + np.repeat(offsets[:-1], shares.counts)]
        more["track"] = shares["track_id"] + np.repeat(tracked.offsets[:-1], shares.counts)
        more["weight"] = shares["weight"]
        links = np.concatenate([links, more], dtype=LINK)
    ranks = len(gas.rows) + np.arange(len(tracked.rows)) if labels is None else group_labels
    extra = {name: np.full(len(ranks), "" if name == "species" else np.nan) for name in gas.extra}
    return Part(tracked.rows, np.repeat(np.arange(len(table)), np.diff(tracked.offsets)), ranks, links, extra)


def _merged(table: Table, parts: list[Part], fuzzy: bool) -> Tracked:
    events = np.concatenate([part.events for part in parts])
    order = np.lexsort((np.concatenate([part.ranks for part in parts]), events))
    offsets = offsets_of(np.bincount(events, minlength=len(table)))
    rows, ids = np.concatenate([part.rows for part in parts], dtype=TRACK)[order], np.empty(len(order), np.int64)
    rows["track_id"] = ids[order] = Table(table.events, offsets, {}).places
    extra = {name: np.concatenate([part.extra[name] for part in parts])[order] for name in parts[0].extra}

    count = table.offsets[-1]
    labels, residuals, chi2 = np.full(count, NOISE), np.full((count, 3), np.nan), np.full(count, np.nan)
    shared, first = [], 0
    for part in parts:
        links, best = part.links, np.flatnonzero(part.links["is_best"])
        hits = links["hit"][best]
        labels[hits], chi2[hits] = ids[first + links["track"][best]], links["chi2"][best]
        residuals[hits] = links["miss"][best]
        if fuzzy:
            kept = links[links["weight"] >= SMALLEST_MEMBERSHIP]
            shared.append((kept["hit"], ids[first + kept["track"]], kept["weight"]))
        first += len(part.rows)
    memberships = _memberships(table, *map(np.concatenate, zip(*shared, strict=True))) if fuzzy else None
    return Tracked(rows, offsets, labels, residuals, chi2, np.zeros(len(table), np.int64), memberships, extra)


def _memberships(table: Table, hits: Ints, track_ids: Ints, weights: Floats) -> Table:
    order = np.lexsort((track_ids, hits))
    columns = {"hit": table.places[hits[order]], "track_id": track_ids[order], "weight": weights[order]}
    return Table(table.events, np.searchsorted(hits[order], table.offsets), columns)
