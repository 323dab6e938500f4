"""Each layer's efficiency and resolution, as the tracks measure them."""

from typing import Any

import awkward as ak
import numpy as np

from trackfit.api.result import Reconstruction
from trackfit.core.arrays import Bools, Floats
from trackfit.core.errors import TrackfitError
from trackfit.display.sheet import Sheet, Summarised
from trackfit.tracking.extrapolation.regrouping import rows_of_labels

EDGE_SIGMAS = 3.0  # a crossing counts if it lies so many pointing errors inside its layer's edge
WIDEST_BORDER = 0.1  # of the range in which tracks cross a layer
CORE_SIGMAS = 5.0  # widths are the RMS within so many of themselves


class LayerReport(Summarised):
    """`layers` is a pandas frame with a row for each sensitive layer, and `crossings` one of those that count."""

    def __init__(self, layers: Any, crossings: Any) -> None:
        self.layers, self.crossings = layers, crossings

    def efficiency_map(self, layer: int, bins: Any = 20) -> tuple[Floats, Floats, Floats]:
        """The efficiency in bins of u and v, NaN where no track came, and the edges of the bins along u and v."""
        own = self.crossings[self.crossings.layer == layer]
        if not len(own):
            raise TrackfitError(f"No track crosses layer {layer}. Choose from {sorted(set(self.crossings.layer))}.")
        tracks, edges_u, edges_v = np.histogram2d(own.u, own.v, bins)
        hits = np.histogram2d(own.u, own.v, (edges_u, edges_v), weights=own.has_hit)[0]
        return hits / np.where(tracks > 0, tracks, np.nan), edges_u, edges_v

    def plot(self, layers: Any = None, bins: Any = 20) -> Any:
        """A figure with the efficiency map and the residuals of these layers; by default those under test, or all."""
        from trackfit.display.layer_plots import draw_layers

        crossed = self.layers[self.layers.n_tracks > 0]
        usual = crossed.index[crossed.under_test] if crossed.under_test.any() else crossed.index
        numbers = np.atleast_1d(usual if layers is None else layers).tolist()
        if not numbers:
            raise TrackfitError("No track crosses a layer, so there is nothing to draw.")
        return draw_layers(self.layers, self.crossings, {k: self.efficiency_map(k, bins) for k in numbers})

    def _summary(self) -> Sheet:  # type: ignore[override]
        names = [f"{name}_{axis}" for name in ("width", "pointing", "resolution") for axis in "uv"]
        rows = [["layer", "tracks", "efficiency [%]", *(name.replace("_", " ") for name in names)]]
        for number, layer in self.layers.iterrows():
            efficiency = f"{100 * layer.efficiency:.2f} ± {100 * layer.sigma_efficiency:.2f}"
            widths = [f"{1e3 * layer[name]:.1f}" if np.isfinite(layer[name]) else "-" for name in names]
            rows.append(
                [f"{number}{' (under test)' * layer.under_test}", f"{int(layer.n_tracks):,}", efficiency, *widths]
            )
        return Sheet(f"{len(self.layers)} layers, with widths in µm", [rows], [])


def measure_layers(reco: Reconstruction, tracks: Any = None) -> LayerReport:
    """Each layer's efficiency, its residuals' width, and its resolution, which is that without the pointing error.

    tracks: a mask like `reco.tracks`, such as `reco.tracks.chi2 < 20`, to use only some.
    """
    import pandas as pd

    if not isinstance(reco, Reconstruction):
        raise TrackfitError(f"measure_layers takes what reconstruct returns, not {type(reco).__name__}.")
    table = reco.crossing_table()
    crossings = pd.DataFrame({"event": table.row_events} | table.columns)
    counts = crossings.to_edge.to_numpy() >= EDGE_SIGMAS * np.fmax(table["sigma_u"], table["sigma_v"])
    if tracks is not None:
        if ak.Array(tracks).ndim != 2 or ak.num(tracks).tolist() != reco.tables["tracks"].counts.tolist():
            raise TrackfitError("tracks must be a mask with one value for each of reco.tracks.")
        is_chosen = ak.flatten(tracks).to_numpy().astype(bool)
        counts &= is_chosen[rows_of_labels(table, table["track_id"], reco.tables["tracks"])]
    crossings, detector = crossings[counts & _is_in_active_area(crossings)], reco.detector
    numbers, places = zip(*sorted(detector.numbered_layers.items()), strict=True)
    layers = pd.DataFrame([_measured(crossings[crossings.layer == number]) for number in numbers], index=numbers)
    layers["under_test"] = detector.geometry.layers.under_test[list(places)]
    return LayerReport(layers.rename_axis("layer"), crossings)


def _is_in_active_area(crossings: Any) -> Bools:
    """A sensor seldom lies exactly within its described edges, so a narrow border with no hits counts as outside."""
    is_inside = np.ones(len(crossings), bool)
    for axis in "uv":
        for sign in (1.0, -1.0):
            places, layers = sign * crossings[axis], crossings.layer
            highest, lowest = (places.groupby(layers).transform(end) for end in ("max", "min"))
            last_hit = places.where(crossings.has_hit).groupby(layers).transform("max")
            border = highest - last_hit
            is_border = (border > 0.0) & (border < WIDEST_BORDER * (highest - lowest))
            is_inside &= ~(is_border & (places > last_hit - EDGE_SIGMAS * crossings[f"sigma_{axis}"])).to_numpy()
    return is_inside


def _measured(crossings: Any) -> dict[str, float]:
    count, n_hits = len(crossings), int(crossings.has_hit.sum())
    likely = (n_hits + 1) / (count + 2)  # keeps the error above 0 at 100%
    row = {"n_tracks": count, "n_hits": n_hits, "efficiency": n_hits / count if count else np.nan}
    row["sigma_efficiency"] = np.sqrt(likely * (1 - likely) / (count + 3)) if count else np.nan
    for axis in "uv":
        residuals, pointing = (crossings[f"{name}_{axis}"].to_numpy() for name in ("residual", "sigma"))
        names = ("mean", "width", "pointing", "resolution", "sigma_resolution")
        row |= dict(zip((f"{name}_{axis}" for name in names), _widths(residuals, pointing), strict=True))
    return row


def _widths(residuals: Floats, pointing: Floats) -> tuple[float, ...]:
    """The mean and the RMS of the core, the pointing error in it, what remains without that, and its error."""
    is_core = np.isfinite(residuals)
    if is_core.sum() < 3:
        return (np.nan,) * 5
    for _ in range(5):
        is_core &= np.abs(residuals - residuals[is_core].mean()) <= CORE_SIGMAS * residuals[is_core].std()
    squares, var_pointing = (residuals[is_core] - residuals[is_core].mean()) ** 2, pointing[is_core] ** 2
    excess = squares - var_pointing
    resolution = np.sqrt(excess.mean()) if excess.mean() > 0.0 else np.nan
    error = excess.std() / np.sqrt(len(excess)) / (2.0 * resolution)
    return residuals[is_core].mean(), np.sqrt(squares.mean()), np.sqrt(var_pointing.mean()), resolution, error
