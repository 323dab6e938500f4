"""The derivatives of the residuals by the constants that move hits: of layers, the beam, drifts and modules."""

import numpy as np
from scipy import sparse

from trackfit.calibration.constants import Constants, Freedom, rounded
from trackfit.calibration.fitting.elimination import Sparse, in_columns
from trackfit.calibration.fitting.module_fit import solve_modules
from trackfit.calibration.sample import Found
from trackfit.core.arrays import Floats
from trackfit.detector.layers import NO_ID
from trackfit.detector.surfaces import line_directions, normals_at
from trackfit.propagation.navigation import NO_LAYER


def _by_motion(found: Found, centers: Floats) -> Floats:
    """The derivatives of the readings by a shift, and by a turn about these centres."""
    readings = found.equations.readings
    gradient = readings["gradient"] - np.outer(readings["gradient"] @ found.common_direction, found.common_direction)
    return np.hstack([gradient, np.cross(readings["point"] - centers, gradient)])


def design_of(start: Constants, found: Found) -> Sparse:
    """The derivatives of the residuals by six entries for each layer, six for the beam, and two for each group."""
    readings, layers = found.equations.readings, start.given.geometry.layers
    index = np.where(readings["layer"] == NO_LAYER, len(layers), readings["layer"])
    centers = np.vstack([layers.center + start.moves[:, :3], start.beam[0]])
    by_drift, group_of = np.zeros((len(readings), 2)), np.append(layers.group, 0)[index]
    for place, group in enumerate(start.given.layer_groups):
        if group.wires and group.wires.has_relation and "drift_time" in found.table:
            rows = np.flatnonzero((group_of == place) & (readings["side"] != 0.0))
            times = found.table["drift_time"][readings["hit"][rows]] - start.drifts[place, 0]
            radii, earlier = (np.maximum(group.wires.radius_at(times - step), 0.0) for step in (0.0, 1.0))
            # The track's distance stands for the radius, whose own error would pull the speed down.
            sides = readings["side"][rows]
            by_drift[rows] = np.nan_to_num(sides * [radii - earlier, -radii - sides * readings["residual"][rows]]).T
    parts = (
        in_columns(_by_motion(found, centers[index]), index, len(centers)),
        in_columns(by_drift, group_of, len(start.drifts)),
    )
    design = sparse.hstack(parts, "csr")
    design.eliminate_zeros()
    return design


class Modules:
    """The modules that have hits on the tracks, and by how much they are moved from their given places."""

    def __init__(self, start: Constants, given: Constants, found: Found, freedom: Freedom) -> None:
        readings, self.given = found.equations.readings, given.modules
        ids = found.hits["module"][readings["hit"]]
        is_free = np.append(freedom.layers["modules"], False)[readings["layer"]] & (ids != NO_ID)
        known, ranks = np.unique(ids, return_inverse=True)
        keys, self.module_of = np.unique((readings["layer"] + 1) * len(known) + ranks, return_inverse=True)
        self.layers, self.ids = keys // len(known) - 1, known[keys % len(known)]

        # A module turns about its given centre, or else about the middle of its hits.
        counts, nominal = np.bincount(self.module_of), [found.table[axis][readings["hit"]] for axis in "xyz"]
        self.table = np.zeros((len(keys), 9))
        self.table[:, :3] = np.transpose([np.bincount(self.module_of, values) / counts for values in nominal]).round(2)
        self.offsets = np.zeros((len(keys), 6))
        for place, (layer, module) in enumerate(zip(self.layers.tolist(), self.ids.tolist(), strict=True)):
            if row := start.modules.get(layer, {}).get(module):
                self.table[place] = *row[1:4], *given.modules.get(layer, {}).get(module, [0.0] * 10)[4:]
                self.offsets[place] = row[4:] - self.table[place, 3:]
        # Moves within a layer and out of it seldom have one size, so they are fitted along its own axes.
        layers, middles = start.given.geometry.layers, self.table[:, :3]
        normal = normals_at(layers, self.layers, middles)
        axis_v = line_directions(layers, self.layers, np.zeros(1), middles)
        self.frames = np.stack([np.cross(axis_v, normal), axis_v, normal], axis=1)
        centers = readings["point"] - np.transpose(nominal) + self.table[self.module_of, :3]
        self.derivatives, self.sigmas = _by_motion(found, centers) * is_free[:, None], np.zeros_like(self.offsets)

    @property
    def effect(self) -> Floats:
        return np.einsum("ni,ni->n", self.derivatives, self.offsets[self.module_of])

    def fit(self, weights: Sparse, residuals: Floats) -> Floats:
        """Returns the residuals with the new constants."""
        rest = residuals - self.effect
        local = np.einsum("nij,nkj->nki", self.frames[self.module_of], self.derivatives.reshape(-1, 2, 3))
        values, sigmas = solve_modules(local.reshape(-1, 6), self.module_of, self.layers + 1, weights, rest)
        self.offsets = (values.reshape(-1, 2, 3) @ self.frames).reshape(-1, 6)
        self.sigmas = np.sqrt(sigmas.reshape(-1, 2, 3) ** 2 @ self.frames**2).reshape(-1, 6)
        return rest + self.effect

    def rows(self) -> dict:
        rows: dict = {layer: dict(modules) for layer, modules in self.given.items()}
        for place in np.flatnonzero(self.offsets.any(axis=1)):
            center = self.table[place, :3]
            moves = self.table[place, 3:] + self.offsets[place]
            module = int(self.ids[place])
            row = module, *center.tolist(), *rounded(moves[:3], 4), *rounded(moves[3:], 6)
            rows.setdefault(int(self.layers[place]), {})[module] = row
        return rows

    def errors(self) -> dict[int, dict[int, Floats]]:
        errors: dict[int, dict[int, Floats]] = {}
        for place in np.flatnonzero(self.offsets.any(axis=1)):
            errors.setdefault(int(self.layers[place]), {})[int(self.ids[place])] = self.sigmas[place]
        return errors
