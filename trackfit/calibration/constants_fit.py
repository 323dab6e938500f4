"""Fit all constants to the tracks that were found: alignment, variances and the beam in turn, until they settle."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from trackfit.calibration.constants import MOVES, Constants, Freedom, rounded
from trackfit.calibration.fitting import elimination
from trackfit.calibration.fitting.beam_fit import BeamFit, fit_beam
from trackfit.calibration.fitting.elimination import UNCONSTRAINED, Sparse, block_diagonal, in_columns
from trackfit.calibration.fitting.layer_fit import UNGROUPED, Solution, solve_layers
from trackfit.calibration.fitting.module_fit import solve_modules
from trackfit.calibration.fitting.variance_fit import MATERIAL, next_variances, variance_equations
from trackfit.calibration.sample import Found
from trackfit.core.arrays import Bools, Floats, Ints
from trackfit.detector.layers import NO_ID
from trackfit.propagation.navigation import NO_LAYER

MAX_ITERATIONS = 8
SETTLED = 0.05  # the share by which a variance may still change, beyond its error
# What is usual for a detector before its alignment. A mode that the tracks measure less well is weak.
USUAL_SHIFT, USUAL_TURN, USUAL_BEAM_SHIFT, USUAL_DRIFT = 0.1, 1e-3, 10.0, (20.0, 0.1)
FINEST = 1e-4  # mm; hits that were never smeared are given this resolution


class Fitted(NamedTuple):
    """`solution` has six entries for each layer, six for the beam (of which three count), and two for each group."""

    constants: Constants
    solution: Solution
    variance_errors: Floats
    beam: BeamFit | None
    module_errors: dict[int, dict[int, Floats]]  # by layer and id
    misfit: float  # chi2 per degree of freedom with the constants that found the tracks
    residuals: Floats  # of the readings: a row with the given alignment, and one with the fitted one


def fit_constants(start: Constants, found: Found, freedom: Freedom, with_modules: bool) -> Fitted:
    """`start` are the constants with which the tracks were found."""
    (_, readings, batches), given = found.equations, Constants.of(start.given)
    design, (kinds, usual) = _design(start, found), _priors(start, freedom, found.blur)
    modules = _Modules(start, given, found, freedom) if with_modules else None
    offsets = np.concatenate([start.moves - given.moves, start.beam[0] - given.beam[0], [0] * 3, start.drifts], None)
    at_beam, of_beam = np.flatnonzero(readings["layer"] == NO_LAYER), slice(start.moves.size, start.moves.size + 3)
    as_given = readings["residual"] - design @ offsets - (modules.effect if modules else 0.0)
    residuals, beam, var_beam = readings["residual"].copy(), None, start.beam[1]

    variances = start.variances + np.outer(found.blur**2, [1, 1, 0])
    is_free = np.column_stack([freedom.layers["resolution"] | (found.blur > 0)] * 2 + [freedom.layers["material"]])
    is_free[:, :2] &= _is_read(found)
    families, places = _families(given), 3 * np.maximum(readings["layer"], 0) + readings["axis"]
    var_readings, shares = np.full(len(readings), UNCONSTRAINED), readings["share"].copy()
    for iteration in range(MAX_ITERATIONS):
        var_readings = np.where(shares > 0.0, shares * variances.ravel()[places], var_readings)
        weights = elimination.weights_of(batches, var_readings, variances[:, MATERIAL])
        chi2s = elimination.track_chi2s(batches, weights, residuals)
        trust = elimination.trust_in(chi2s, weights.ndfs)
        if not iteration:
            misfit = float(
                np.concatenate(trust) @ np.concatenate(chi2s) / (np.concatenate(trust) @ np.concatenate(weights.ndfs))
            )
        matrix = block_diagonal([w * t[:, None, None] for w, t in zip(weights.matrices, trust, strict=True)])

        weighted = design.T.tocsr() @ matrix
        rest = residuals - design @ offsets
        solution = solve_layers((weighted @ design).toarray(), -(weighted @ rest), kinds, usual)
        offsets = solution.values
        residuals = rest + design @ offsets
        if modules:
            residuals = modules.fit(matrix, residuals)

        trust = elimination.trust_in(elimination.track_chi2s(batches, weights, residuals), weights.ndfs)
        equations = variance_equations(readings, batches, weights, trust, residuals, len(variances))
        flat = variances.ravel(), *equations, given.variances.ravel(), families, is_free.ravel()
        before, (variances, errors) = variances, (part.reshape(-1, 3) for part in next_variances(*flat))
        variances[:, :2] = np.where(is_free[:, :2], np.maximum(variances[:, :2], FINEST**2), variances[:, :2])

        if len(at_beam):
            gradients, diagonal = readings["gradient"][at_beam], elimination.diagonal_of(weights)[at_beam]
            misses = elimination.weighted(batches, weights, residuals)[at_beam] / diagonal
            var_tracks = np.maximum(1.0 / diagonal - var_readings[at_beam], FINEST**2)
            beam = fit_beam(gradients, misses, var_tracks, given.beam[1], freedom.beam)
            var_beam = beam.variances
            offsets[of_beam] += beam.shift
            residuals[at_beam] += gradients @ beam.shift
            var_readings[at_beam] = gradients**2 @ var_beam + UNCONSTRAINED * ~beam.is_member
        if np.all(np.abs(variances - before) <= SETTLED * before + errors) and (iteration or not len(at_beam)):
            break

    constants = replace(
        start,
        moves=given.moves + offsets[: given.moves.size].reshape(-1, 6),
        variances=variances,
        beam=np.array([given.beam[0] + offsets[of_beam], var_beam]),
        drifts=offsets[given.moves.size + 6 :].reshape(-1, 2),
        modules=modules.rows() if modules else start.modules,
    )
    return Fitted(
        constants, solution, errors, beam, modules.errors() if modules else {}, misfit, np.array([as_given, residuals])
    )


def _is_read(found: Found) -> Bools:
    """For each layer, whether it has the two coordinates. One with no hits on tracks follows those that look alike."""
    has_lines = np.zeros(len(found.blur), bool)
    if found.lines is not None:
        has_lines = found.counts(found.lines["half_length"] > 0.0) > 0
    return np.column_stack([np.ones_like(has_lines), ~has_lines])


def _families(given: Constants) -> Ints:
    """Variances look alike if they are of one sort, on layers of one shape, and were given the same value."""
    kinds, sorts = np.meshgrid(given.given.geometry.layers.kind, range(3), indexing="ij")
    keys = np.column_stack([kinds.ravel(), sorts.ravel(), given.variances.ravel()])
    return np.unique(keys, axis=0, return_inverse=True)[1].ravel()


def _by_motion(found: Found, centers: Floats) -> Floats:
    """The derivatives of the readings by a shift, and by a turn about these centres."""
    readings = found.equations.readings
    gradient = readings["gradient"] - np.outer(readings["gradient"] @ found.common_direction, found.common_direction)
    return np.hstack([gradient, np.cross(readings["point"] - centers, gradient)])


def _design(start: Constants, found: Found) -> Sparse:
    """The derivatives of the residuals by the entries of the solution."""
    readings, layers = found.equations.readings, start.given.geometry.layers
    index = np.where(readings["layer"] == NO_LAYER, len(layers), readings["layer"])
    centers = np.vstack([layers.center + start.moves[:, :3], start.beam[0]])
    by_drift, group_of = np.zeros((len(readings), 2)), np.append(layers.group, 0)[index]
    for place, group in enumerate(start.given.layer_groups):
        if group.wires and group.wires.has_relation and "drift_time" in found.table:
            rows = np.flatnonzero((group_of == place) & (readings["side"] != 0.0))
            times = found.table["drift_time"][readings["hit"][rows]] - start.drifts[place, 0]
            radii, earlier = (np.maximum(group.wires.radius_at(times - step), 0.0) for step in (0.0, 1.0))
            by_drift[rows] = np.nan_to_num(readings["side"][rows] * [radii - earlier, -radii]).T
    parts = (
        in_columns(_by_motion(found, centers[index]), index, len(centers)),
        in_columns(by_drift, group_of, len(start.drifts)),
    )
    design = sparse.hstack(parts, "csr")
    design.eliminate_zeros()
    return design


def _priors(start: Constants, freedom: Freedom, blur: Floats) -> tuple[Ints, Floats]:
    """The kind and the usual size of each entry. Moves along and about a layer's axis are kinds of their own."""
    layers = start.given.geometry.layers
    is_axial = np.arange(3) == np.argmax(np.abs(layers.axis), axis=1)[:, None]
    coarseness = np.maximum(np.hypot(np.minimum(layers.sigma_u, layers.sigma_v), blur) / USUAL_SHIFT, 1.0)[:, None]
    moves = np.repeat([USUAL_SHIFT, USUAL_TURN], 3) * coarseness * np.transpose([freedom.layers[m] for m in MOVES])
    has_drift = np.bincount(layers.group, ~freedom.layers["drift"]) == 0
    has_drift &= [bool(group.wires and group.wires.has_relation) for group in start.given.layer_groups]
    others = np.append(np.repeat([USUAL_BEAM_SHIFT * freedom.beam, 0.0], 3), np.outer(has_drift, USUAL_DRIFT))
    return np.append(np.hstack([is_axial, 2 + is_axial]), np.full(len(others), UNGROUPED)), np.append(moves, others)


class _Modules:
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
        centers = readings["point"] - np.transpose(nominal) + self.table[self.module_of, :3]
        self.derivatives, self.sigmas = _by_motion(found, centers) * is_free[:, None], np.zeros_like(self.offsets)

    @property
    def effect(self) -> Floats:
        return np.einsum("ni,ni->n", self.derivatives, self.offsets[self.module_of])

    def fit(self, weights: Sparse, residuals: Floats) -> Floats:
        """Returns the residuals with the new constants."""
        rest = residuals - self.effect
        self.offsets, self.sigmas = solve_modules(self.derivatives, self.module_of, self.layers + 1, weights, rest)
        return rest + self.effect

    def rows(self) -> dict:
        rows: dict = {layer: dict(modules) for layer, modules in self.given.items()}
        for place in np.flatnonzero(self.offsets.any(axis=1)):
            center, moves, module = (
                self.table[place, :3],
                self.table[place, 3:] + self.offsets[place],
                int(self.ids[place]),
            )
            row = module, *center.tolist(), *rounded(moves[:3], 4), *rounded(moves[3:], 6)
            rows.setdefault(int(self.layers[place]), {})[module] = row
        return rows

    def errors(self) -> dict[int, dict[int, Floats]]:
        errors: dict[int, dict[int, Floats]] = {}
        for place in np.flatnonzero(self.offsets.any(axis=1)):
            errors.setdefault(int(self.layers[place]), {})[int(self.ids[place])] = self.sigmas[place]
        return errors
