"""Fit all constants to the tracks that were found: alignment, variances and the beam in turn, until they settle."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from trackfit.calibration.constants import MOVES, NO_MATERIAL, Constants, Freedom
from trackfit.calibration.derivatives import Modules, design_of
from trackfit.calibration.fitting.beam_fit import BeamFit, fit_beam
from trackfit.calibration.fitting.elimination import (
    TAIL_SIGMAS,
    UNCONSTRAINED,
    WIRE_TAIL_SIGMAS,
    Weights,
    diagonal_of,
    track_chi2s,
    trust_in,
    trusted,
    trusted_share,
    weighted,
)
from trackfit.calibration.fitting.layer_fit import UNGROUPED, Solution, solve_layers
from trackfit.calibration.fitting.variance_fit import next_variances, variance_equations
from trackfit.calibration.sample import Found
from trackfit.core.arrays import Bools, Floats, Ints
from trackfit.detector.readout import WIRES
from trackfit.propagation.navigation import NO_LAYER

MAX_ITERATIONS = 8
SETTLED = 0.05  # the share by which a variance may still change, beyond its error
RESTLESS = 0.05  # the share of the variances that need not settle; on layers with a few hits, some never do
# What is usual for a detector before its alignment. A mode that the tracks measure less well is weak.
USUAL_SHIFT, USUAL_TURN, USUAL_BEAM_SHIFT, USUAL_DRIFT = 0.1, 1e-3, 10.0, (20.0, 0.1)
# What exact hits are given, since the search works in single precision.
FINEST, THINNEST = 3e-6, 5e-4  # a resolution over the detector's extent, and radiation lengths in a field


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
    fit, misfits = _Fit(start, found, freedom, with_modules), []
    for iteration in range(MAX_ITERATIONS):
        weights, before = fit.weights(), fit.variances
        misfits.append(fit.misfit(weights))
        solution = fit.align(weights)
        errors = fit.scale_variances(weights)
        beam = fit.place_beam(weights) if len(fit.at_beam) else None
        is_settled = np.mean(np.abs(fit.variances - before) > SETTLED * before + errors) < RESTLESS
        if is_settled and (iteration or beam is None):  # the beam takes part from the second iteration on
            break
    module_errors, residuals = fit.modules.errors() if fit.modules else {}, np.array([fit.as_given, fit.residuals])
    return Fitted(fit.constants(), solution, errors, beam, module_errors, misfits[0], residuals)


def refit_modules(fitted: Fitted, found: Found, freedom: Freedom) -> Fitted:
    """Fit the modules again, to further tracks that were found with the fitted constants. All else stays."""
    fit = _Fit(fitted.constants, found, freedom, with_modules=True)
    assert fit.modules is not None
    if len(fit.at_beam):
        fit.place_beam(fit.weights())
    weights = fit.weights()
    fit.modules.fit(trusted(weights, fit.trust(weights)), fit.residuals)
    constants = replace(fitted.constants, modules=fit.modules.rows())
    return fitted._replace(constants=constants, module_errors=fit.modules.errors())


class _Fit:
    """The constants so far, and the residuals that they leave. `offsets` are laid out as the solution is."""

    def __init__(self, start: Constants, found: Found, freedom: Freedom, with_modules: bool) -> None:
        self.start, self.found, self.freedom, self.given = start, found, freedom, Constants.of(start.given)
        given, (_, self.readings, self.batches) = self.given, found.equations
        self.design = design_of(start, found)
        self.modules = Modules(start, given, found, freedom) if with_modules else None
        parts = start.moves - given.moves, start.beam[0] - given.beam[0], np.zeros(3), start.drifts
        self.offsets, self.of_beam = np.concatenate(parts, None), slice(start.moves.size, start.moves.size + 3)
        self.residuals = self.readings["residual"].copy()
        self.as_given = self.residuals - self.design @ self.offsets - (self.modules.effect if self.modules else 0.0)

        self.variances, self.var_beam = start.variances + np.outer(found.blur**2, [1, 1, 0]), start.beam[1]
        self.at_beam = np.flatnonzero(self.readings["layer"] == NO_LAYER)
        self.var_at_beam = np.full(len(self.at_beam), UNCONSTRAINED)
        self.tail = WIRE_TAIL_SIGMAS if self.readings["side"].any() else TAIL_SIGMAS
        self.finest = (FINEST * start.given.geometry.setup.extent) ** 2

    def weights(self) -> Weights:
        return self.found.weights(self.variances, self.var_at_beam)

    def trust(self, weights: Weights) -> list[Floats]:
        return trust_in(track_chi2s(self.batches, weights, self.residuals), weights.ndfs, self.tail)

    def misfit(self, weights: Weights) -> float:
        trust, chi2s = np.concatenate(self.trust(weights)), track_chi2s(self.batches, weights, self.residuals)
        ndf = np.concatenate(weights.ndfs)
        return float(trust @ np.concatenate(chi2s) / (trust @ (ndf * trusted_share(ndf, self.tail))))

    def align(self, weights: Weights) -> Solution:
        matrix = trusted(weights, self.trust(weights))
        projection, rest = self.design.T.tocsr() @ matrix, self.residuals - self.design @ self.offsets
        priors = _priors(self.start, self.freedom, self.found.blur)
        solution = solve_layers((projection @ self.design).toarray(), -(projection @ rest), *priors)
        self.offsets, self.residuals = solution.values.copy(), rest + self.design @ solution.values
        if self.modules:
            self.residuals = self.modules.fit(matrix, self.residuals)
        return solution

    def scale_variances(self, weights: Weights) -> Floats:
        """Returns their errors. While a layer is blurred, even a fixed resolution must be free."""
        free, given = self.freedom.layers, self.given.variances
        has_resolution = _is_read(self.found) & (free["resolution"] | (self.found.blur > 0.0))[:, None]
        is_free = np.column_stack([has_resolution, free["material"]]).ravel()
        # Where a wire's side is in doubt, the nearer one is taken, which would make some layers look far too good.
        may_part = np.repeat(self.start.given.readouts["kind"] != WIRES, 3)
        trust, residuals = self.trust(weights), self.residuals.copy()
        for batch, ndf in zip(self.batches, weights.ndfs, strict=True):
            residuals[batch.readings] /= np.sqrt(trusted_share(ndf, self.tail))[:, None]
        equations = variance_equations(self.readings, self.batches, weights, trust, residuals, len(given))
        values, errors = next_variances(
            self.variances.ravel(), *equations, given.ravel(), _families(self.given), is_free, may_part
        )
        thinnest = THINNEST if self.start.given.geometry.field.grid.peak else NO_MATERIAL
        self.variances = np.maximum(values.reshape(-1, 3), np.minimum(given, [self.finest, self.finest, thinnest]))
        return errors.reshape(-1, 3)

    def place_beam(self, weights: Weights) -> BeamFit:
        gradients, diagonal = self.readings["gradient"][self.at_beam], diagonal_of(weights)[self.at_beam]
        misses = weighted(self.batches, weights, self.residuals)[self.at_beam] / diagonal
        var_tracks = np.maximum(1.0 / diagonal - self.var_at_beam, self.finest)
        beam = fit_beam(gradients, misses, var_tracks, self.given.beam[1], self.freedom.beam)
        self.offsets[self.of_beam] += beam.shift
        self.residuals[self.at_beam] += gradients @ beam.shift
        self.var_beam = beam.variances
        self.var_at_beam = gradients**2 @ beam.variances + UNCONSTRAINED * ~beam.is_member
        return beam

    def constants(self) -> Constants:
        size = self.given.moves.size
        return replace(
            self.start,
            moves=self.given.moves + self.offsets[:size].reshape(-1, 6),
            variances=self.variances,
            beam=np.array([self.given.beam[0] + self.offsets[self.of_beam], self.var_beam]),
            drifts=self.offsets[size + 6 :].reshape(-1, 2),
            modules=self.modules.rows() if self.modules else self.start.modules,
        )


def _is_read(found: Found) -> Bools:
    """For each layer, whether it has the two coordinates. One with no hits on tracks follows those that look alike."""
    has_lines = np.zeros(len(found.blur), bool)
    if found.lines is not None:
        has_lines = found.counts(found.lines["half_length"] > 0.0) > 0
    return np.column_stack([np.ones_like(has_lines), ~has_lines])


def _families(given: Constants) -> Ints:
    """Variances look alike if they are of one sort, on layers of one shape and readout, and were given one value."""
    kinds = np.column_stack([given.given.geometry.layers.kind, given.given.readouts["kind"]])
    keys = np.column_stack([kinds.repeat(3, axis=0), np.tile(range(3), len(kinds)), given.variances.ravel()])
    return np.unique(keys, axis=0, return_inverse=True)[1].ravel()


def _priors(start: Constants, freedom: Freedom, blur: Floats) -> tuple[Ints, Floats]:
    """The kind and the usual size of each entry. Moves along and about a layer's axis are kinds of their own."""
    layers = start.given.geometry.layers
    is_axial = np.arange(3) == np.argmax(np.abs(layers.axis), axis=1)[:, None]
    coarseness = np.maximum(np.hypot(np.minimum(layers.sigma_u, layers.sigma_v), blur) / USUAL_SHIFT, 1.0)[:, None]
    moves = np.repeat([USUAL_SHIFT, USUAL_TURN], 3) * coarseness * np.transpose([freedom.layers[m] for m in MOVES])
    has_drift = np.bincount(layers.group, ~freedom.layers["drift"] | (blur > 0.0)) == 0
    has_drift &= [bool(group.wires and group.wires.has_relation) for group in start.given.layer_groups]
    others = np.append(np.repeat([USUAL_BEAM_SHIFT * freedom.beam, 0.0], 3), np.outer(has_drift, USUAL_DRIFT))
    return np.append(np.hstack([is_axial, 2 + is_axial]), np.full(len(others), UNGROUPED)), np.append(moves, others)
