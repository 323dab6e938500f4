"""Points along fitted spirals, for pictures."""

import numpy as np

from trackfit.core.arrays import Floats, native
from trackfit.core.jit.kernel import kernel
from trackfit.core.maths.vectors import load, store
from trackfit.core.table import Table
from trackfit.detector.description import Detector
from trackfit.detector.gas import FIRST_LISTED, FITTED, Volume
from trackfit.propagation.gas_motion import FITTED_POWER, advance
from trackfit.propagation.state import state_at

POINTS_PER_STEP, MAX_POINTS = 3, 5000


def trace_spirals(tracks: Table, detector: Detector) -> dict[int, Floats]:
    """For each row of a track in gas, its path as n x 3 points: from its parameters, and so without its scattering."""
    assert detector.gas is not None
    rows = {species.name: row for row, species in enumerate(detector.gas.species, FIRST_LISTED)}
    paths = {}
    for k in np.flatnonzero(tracks["length"] > 0.0).tolist():
        length, qop = float(tracks["length"][k]), float(np.nan_to_num(tracks["qop"][k]))
        points = np.empty((min(int(POINTS_PER_STEP * length / detector.volume.medium.step) + 2, MAX_POINTS), 3))
        points[0], rate = (
            tracks["position"][k],
            float(np.nan_to_num(tracks["loss_rate"][k])) / max(abs(qop) ** FITTED_POWER, 1e-30),
        )
        species = rows.get(str(tracks["species"][k]), FITTED)
        _trace(detector.volume, species, native(tracks["direction"][k]), qop, rate, length, points)
        paths[k] = points
    return paths


@kernel
def _trace(
    volume: Volume, species: int, direction: Floats, qop: float, rate: float, length: float, points: Floats
) -> None:
    state = state_at(load(points[0]), load(direction), qop)
    for place in range(1, len(points)):
        state = advance(volume, species, state, rate, length / (len(points) - 1)).state
        store(points[place], state.position)
