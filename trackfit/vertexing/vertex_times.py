"""The time of a vertex: the mean of its tracks' times there, in which tracks that are far off lose their weight."""

import numpy as np

from trackfit.core.arrays import Floats, Ints, Records
from trackfit.core.table import Table
from trackfit.core.units import LIGHT_SPEED
from trackfit.engine.objective import tail_weight

TIME_COLUMNS = ("time", "sigma_time", "inverse_beta", "sigma_inverse_beta")
TEMPERATURES = (256.0, 64.0, 16.0, 4.0, 1.0, 1.0)


def vertex_times(vertices: Table, links: Records, rows: Records, tracks: Table, mass: float) -> dict[str, Floats]:
    """The columns `time` and `sigma_time`. `tracks` has the TIME_COLUMNS of the TRACK rows."""
    index, count = links["index"], vertices.offsets[-1]
    of_link = vertices.offsets[tracks.owners[index]] + links["vertex_id"]
    points = vertices.positions[of_link]
    times, variances = _times_at(points, links["direction"], rows, index, tracks, mass)
    is_timed = np.isfinite(times + variances)
    of_link, times, variances = of_link[is_timed], times[is_timed], variances[is_timed]
    weights = full = links["membership"][is_timed] / variances
    with np.errstate(invalid="ignore", divide="ignore"):
        for temperature in TEMPERATURES:
            mean = np.bincount(of_link, weights * times, count) / np.bincount(of_link, weights, count)
            weights = full * np.minimum(tail_weight((times - mean[of_link]) ** 2 / variances / temperature), 1.0)
        return {
            "time": mean,
            "sigma_time": np.where(np.isnan(mean), np.nan, np.bincount(of_link, weights, count) ** -0.5),
        }


def _times_at(
    points: Floats, directions: Floats, rows: Records, index: Ints, tracks: Table, mass: float
) -> tuple[Floats, Floats]:
    """Tracks' times and their variances at points where they have these directions."""
    time, sigma, inverse_beta, sigma_inverse_beta = (tracks[name][index] for name in TIME_COLUMNS)
    by_mass = np.hypot(1.0, np.nan_to_num((tracks["mass"][index] if "mass" in tracks else mass) * rows["qop"][index]))
    is_measured = sigma_inverse_beta < by_mass - 0.9  # the mass may be another, so the momentum tells little more
    inverse_beta, error = np.where(is_measured, (inverse_beta, sigma_inverse_beta), (by_mass, by_mass - 0.9))
    # A chord runs along the mean of the directions at its ends, and the angle between those gives the arc.
    mean = 0.5 * (directions + rows["direction"][index])
    cosine = np.clip(np.linalg.norm(mean, axis=1), 1e-9, 1.0)
    chord = np.sum((points - rows["position"][index]) * mean, axis=1) / cosine
    flight = chord / np.sinc(np.arccos(cosine) / np.pi) / LIGHT_SPEED
    return time + inverse_beta * flight, sigma**2 + (error * flight) ** 2
