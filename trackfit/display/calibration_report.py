"""A calibration's summary, and its picture of the residuals before and after."""

from typing import Any

import numpy as np

from trackfit.calibration.calibrating import Calibrated, width_of
from trackfit.calibration.constants import MOVES
from trackfit.display.sheet import Rows, Sheet
from trackfit.display.summaries import counted

SHOWN = 12  # hot spots and dead regions
PANELS_IN_A_ROW, BINS = 6, 60
# The columns of each table, with their headings and scales.
ALIGNMENT = {name: (f"{name} [{'µm' if name.startswith('shift') else 'mrad'}]", 1e3) for name in MOVES}
RESPONSE = {
    "resolution_u": ("resolution_u [µm]", 1e3),
    "resolution_v": ("resolution_v [µm]", 1e3),
    "radiation_lengths": ("material [% X0]", 100.0),
    "efficiency": ("efficiency [%]", 100.0),
    "time_shift": ("time shift [ns]", 1.0),
    "speed_change": ("drift speed [%]", 100.0),
    "width_u": ("width_u [µm]", 1e3),
    "width_v": ("width_v [µm]", 1e3),
}


def calibration_sheet(calibration: Any) -> Sheet:
    result: Calibrated = calibration.result
    used = f"{counted(result.n_tracks, 'track')} in {counted(result.n_events, 'event')}"
    tables = [_table(result.layers, columns) for columns in (ALIGNMENT, RESPONSE) if result.layers]
    notes = [*_module_notes(result.modules), *_beam_notes(result.beam), *_coverage_notes(result), *result.notes]
    if result.weak_modes:
        notes.insert(0, f"Weak modes, which the tracks cannot see, stay as given: {'; '.join(result.weak_modes)}.")
    return Sheet(f'Calibration of "{result.detector.name}" from {used}', tables, notes)


def _table(layers: dict[str, np.ndarray], columns: dict[str, tuple[str, float]]) -> Rows:
    has_v = np.isfinite(layers["width_v"]).any()
    names = [name for name in columns if name in layers and (has_v or not name.endswith("_v"))]
    rows = [["layer", "hits", *(columns[name][0] for name in names)]]
    for k, number in enumerate(layers["layer"]):
        errors = [layers.get(f"sigma_{name}", 0.0 * layers["layer"])[k] * columns[name][1] for name in names]
        cells = [_figure(layers[name][k] * columns[name][1], error) for name, error in zip(names, errors, strict=True)]
        rows.append([str(number), f"{layers['n_hits'][k]:,}", *cells])
    return rows


def _figure(value: float, error: float) -> str:
    if np.isnan(value) or np.isnan(error):
        return "-" if np.isnan(value) else "weak"
    if not error:
        return f"{value:.3g}" if abs(value) < 100 else f"{value:.0f}"
    decimals = int(np.clip(-np.floor(np.log10(error / 3.0)), 0, 6))
    return f"{round(value, decimals) + 0.0:.{decimals}f} ± {error:.{decimals}f}"


def _module_notes(modules: dict[str, np.ndarray]) -> list[str]:
    notes = []
    for layer in np.unique(modules.get("layer", ())):
        own = modules["layer"] == layer
        shift, turn = (
            1e3 * np.sqrt(np.mean([modules[name][own] ** 2 for name in half])) for half in (MOVES[:3], MOVES[3:])
        )
        notes.append(
            f"Layer {layer}: {counted(own.sum(), 'module')} moved, by {shift:.1f} µm and {turn:.2f} mrad (RMS)."
        )
    return notes


def _beam_notes(beam: np.ndarray | None) -> list[str]:
    if beam is None:
        return []
    center, sigma = (", ".join(map(_figure, beam[row], beam[row + 2])) for row in range(2))
    return [f"The beam lies at ({center}) mm, with sigmas of ({sigma}) mm."]


def _coverage_notes(result: Calibrated) -> list[str]:
    hot = [f"  layer {layer} at ({x:.4f}, {y:.4f}, {z:.4f}): {n:,} hits" for layer, x, y, z, n in result.hot.tolist()]
    line = "  layer {}, u from {:.3g} to {:.3g}, v from {:.3g} to {:.3g}: {:.0%} efficient"
    dead = [line.format(*row) for row in result.dead.tolist()]
    notes = []
    for lines, noun, name in ((hot, "hot spot", "hot"), (dead, "dead region", "dead")):
        more = [f"  and {len(lines) - SHOWN} more, in .{name}"] * (len(lines) > SHOWN)
        notes += [f"{counted(len(lines), noun)}:", *lines[:SHOWN], *more] if lines else []
    return notes


def plot_residuals(result: Calibrated) -> Any:
    """For each layer and coordinate, the unbiased residuals with the given alignment and with the fitted one."""
    import matplotlib.pyplot as plt

    residuals = result.residuals
    panels = sorted(set(zip(residuals["axis"].tolist(), residuals["layer"].tolist(), strict=True)))
    columns = min(len({layer for _, layer in panels}), PANELS_IN_A_ROW)
    rows = -(-len(panels) // columns)
    figure, axes = plt.subplots(rows, columns, figsize=(2.6 * columns, 2.1 * rows), squeeze=False, layout="constrained")
    for ax, (axis, layer) in zip(axes.flat, panels, strict=False):
        own = (residuals["axis"] == axis) & (residuals["layer"] == layer)
        before, after = (1e3 * residuals[name][own] for name in ("before", "after"))
        core = 5.0 * (np.nan_to_num(width_of(after)) or 1.0)
        low, high = np.percentile(before, [2, 98])
        for values, limits, label in (
            (before, (min(low, -core), max(high, core)), "before"),
            (after, (-core, core), "after"),
        ):
            counts, edges = np.histogram(values, BINS, limits)
            ax.stairs(counts / max(counts.max(), 1), edges, fill=label == "after", alpha=0.8, label=label)
        ax.set(
            title=f"layer {layer}: {width_of(after):.3g} µm wide", xlabel=f"residual along {'uv'[axis]} [µm]", yticks=[]
        )
    for ax in axes.flat[len(panels) :]:
        ax.set_axis_off()
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper right", ncols=2, frameon=False)
    return axes
