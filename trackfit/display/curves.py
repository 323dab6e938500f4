"""Efficiency and resolution curves."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.lines import Line2D
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter

from trackfit.display.summaries import SHOWN, share_label

QUANTITIES = {"pt": r"$p_T$ [GeV]", "p": "$p$ [GeV]", "eta": r"$\eta$", "phi": r"$\phi$ [rad]"}
STYLE: dict[str, Any] = {"marker": "o", "markersize": 3.5, "linestyle": "none", "elinewidth": 1}
PANEL_INCHES = (3.3, 2.9)


def plot_curve(curve: pd.DataFrame, name: str, against: str, ax: Axes | None, style: dict[str, Any]) -> Axes:
    ax = ax or plt.subplots(layout="constrained")[1]
    label, scale = _shown(name)
    curve = curve[curve["count"] > 0]
    value, error = curve.value * scale, curve.error * scale
    is_share = label.endswith("[%]") and "_p_relative" not in name
    errors = [np.minimum(error, value), np.clip(100.0 - value, 0.0, error)] if is_share else error
    widths = np.abs([curve.center - curve.low, curve.high - curve.center])
    ax.errorbar(curve.center, value, errors, widths, **STYLE | normalize_kwargs(style, Line2D))
    ax.set(xlabel=QUANTITIES.get(against, against), ylabel=label)
    if against in ("p", "pt") and len(curve) and 0 < 8 * curve.low.min() < curve.high.max():
        ax.set_xscale("log")
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        ax.xaxis.set(major_formatter=FormatStrFormatter("%g"), minor_formatter=NullFormatter())
    if is_share:  # or else a perfect result would be magnified until its errors fill the picture
        ax.update_datalim([(0, 98.0 if "efficiency" in name else 1.0)], updatex=False)
        ax.autoscale_view(scalex=False)
    ax.grid(True, alpha=0.25)
    return ax


def _shown(name: str) -> tuple[str, float]:
    """An axis label, and the scale of the values under it."""
    prefix = {"vertex": "vertex ", "v0": "V0 "}.get(name.partition("_")[0], "")
    kind, _, quantity = name[len(prefix) :].partition("_")
    if kind == "pull":
        return f"{prefix}{quantity} pull width", 1.0
    if kind in ("width", "bias"):
        label, unit, scale = SHOWN[quantity]
        return f"{prefix}{label} {'resolution' if kind == 'width' else kind} [{unit}]", scale
    return f"{share_label(name)} [%]", 100.0


def plot_overview(evaluation: Any, quantities: list[str], bins: Any, style: dict[str, Any]) -> np.ndarray:
    """A row of panels for each quantity."""
    has_momentum = "width_p_relative" in evaluation.figures
    names = ["width_p_relative", "width_d0", "pull_qop"] if has_momentum else ["width_phi", "width_d0", "pull_phi"]
    names = ["efficiency", "fakes", *(name for name in names if name in evaluation.figures)]
    if not set(quantities) <= set(evaluation.tracks):
        names.remove("fakes")
    curves = [[evaluation.curve(name, against, bins) for name in names] for against in quantities]
    size = (PANEL_INCHES[0] * len(names), PANEL_INCHES[1] * len(quantities))
    _, axes = plt.subplots(len(quantities), len(names), figsize=size, squeeze=False, layout="constrained")
    for (row, column), ax in np.ndenumerate(axes):
        plot_curve(curves[row][column], names[column], quantities[row], ax, style)
        if not curves[row][column]["count"].any():
            ax.text(0.5, 0.5, "not measured", ha="center", color="grey", transform=ax.transAxes)
            ax.set(xticks=[], yticks=[])
    return axes
