"""Pictures of layers' efficiencies and residuals."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np

from trackfit.core.arrays import Floats


def draw_layers(layers: Any, crossings: Any, maps: dict[int, tuple[Floats, Floats, Floats]]) -> Any:
    """A row for each layer that has a map: the map, and the residuals along u and v."""
    figure, axes = plt.subplots(len(maps), 3, figsize=(12, 3.3 * len(maps)), layout="constrained", squeeze=False)
    for (left, *others), (number, (efficiency, edges_u, edges_v)) in zip(axes, maps.items(), strict=True):
        layer, own = layers.loc[number], crossings[crossings.layer == number]
        figure.colorbar(left.pcolormesh(edges_u, edges_v, 100 * efficiency.T, vmax=100), label="efficiency [%]")
        left.set(xlabel="u [mm]", ylabel="v [mm]", title=f"Layer {number}: {layer.efficiency:.1%} efficient")
        for ax, axis in zip(others, "uv", strict=True):
            mean, width, resolution = (1e3 * layer[f"{name}_{axis}"] for name in ("mean", "width", "resolution"))
            ax.set_visible(bool(width > 0))
            if width > 0:
                ax.hist(1e3 * own[f"residual_{axis}"].dropna(), mean + width * np.linspace(-5, 5, 61))
                title = f"width {width:.1f} µm" + (f", resolution {resolution:.1f} µm" if resolution > 0 else "")
                ax.set(xlabel=f"hit - track along {axis} [µm]", ylabel="tracks", title=title)
    return figure
