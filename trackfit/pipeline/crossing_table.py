"""The table `crossings` of a reconstruction, and the labels of the hits on layers under test."""

import numpy as np

from trackfit.core.arrays import Records, spans
from trackfit.core.errors import TrackfitError
from trackfit.core.table import Table, Tables
from trackfit.detector.description import Detector
from trackfit.tracking.extrapolation.layer_crossings import NO_HIT, match_layers, places_on_layers
from trackfit.tracking.extrapolation.regrouping import Regrouped, regroup


def crossing_table(hits: Table, tables: Tables, detector: Detector, labels_hits: bool = False) -> Table:
    """If it `labels_hits`, the hits that are matched on layers under test join their tracks in the other tables."""
    if detector.gas or not detector.geometry.layers.is_sensitive.any():
        raise TrackfitError("Crossings need a detector with sensitive layers and no gas. Use extrapolate.")
    tracks, layers = tables["tracks"], detector.geometry.layers
    regrouped = regroup(hits, tables["labels"]["track_id"], tracks, detector)
    matches = match_layers(regrouped, tracks, detector)
    if labels_hits:
        _label(tables, regrouped, matches[layers.under_test[matches["layer"]] & (matches["hit"] != NO_HIT)])
    u, v, margins = places_on_layers(layers, matches)
    is_kept = (margins >= 0.0) | (matches["hit"] != NO_HIT)
    matches = matches[is_kept]
    columns = {
        "track_id": tracks["track_id"][matches["track"]],
        "layer": detector.layer_numbers[matches["layer"]],
        "has_hit": matches["hit"] != NO_HIT,
        "hit_id": np.append(regrouped.table["hit_id"], NO_HIT)[matches["hit"]],
        "is_fitted": matches["is_fitted"] > 0,
        **dict(zip("xyz", matches["position"].T, strict=True)),
        "u": u[is_kept],
        "v": v[is_kept],
        "to_edge": margins[is_kept],
    }
    for name, values in (
        ("sigma", np.sqrt(matches["var_track"])),
        ("residual", matches["residual"]),
        ("sigma_residual", np.sqrt(matches["var_residual"])),
    ):
        columns |= {f"{name}_u": values[:, 0], f"{name}_v": values[:, 1]}
    return Table(tracks.events, np.searchsorted(matches["track"], tracks.offsets), columns | {"chi2": matches["chi2"]})


def _label(tables: Tables, regrouped: Regrouped, matches: Records) -> None:
    labels, tracks, rows = tables["labels"], tables["tracks"], matches["hit"]
    if clusters := regrouped.clusters:
        counts = np.diff(clusters.offsets)[rows]
        matches, rows = np.repeat(matches, counts), clusters.members[spans(clusters.offsets[rows], counts)]
    labels["track_id"][rows], labels["chi2"][rows] = tracks["track_id"][matches["track"]], matches["chi2"]
    for axis, residuals in zip("xyz", matches["offset"].T, strict=True):
        labels[f"residual_{axis}"][rows] = residuals
    np.add.at(tracks["n_hits"], matches["track"], 1)
