"""The last estimates of the curves' widths, densities and ends, which matter in dense noise and in overlaps."""

import numpy as np

from trackfit.core.arrays import Floats, Ints
from trackfit.shapes.models.least_squares import CAREFUL
from trackfit.shapes.models.model import COUNT, FIRST, KIND, LAST, REDUNDANT, SIGMA, SPAN
from trackfit.shapes.models.prototype import Prototype
from trackfit.shapes.search.density import log_peak, span_of
from trackfit.shapes.search.shape_mixture import POSTERIOR, Mixture
from trackfit.shapes.shape_settings import SETTINGS

END_GRID = np.linspace(-1.0, 1.0, 65)  # the places tried for an end, as shares of the reach
ERF_SLOPE = 0.85  # (1 + tanh(0.85 x)) / 2 is the Gaussian's integral to within 0.01
TAIL = np.sqrt(np.pi / 2)  # in sigmas: a model's density runs on past its end as if it were this much longer


def is_faint(mixture: Mixture) -> bool:
    """Whether many of the curves' points may as well be noise, or belong to another curve."""
    curves, information = _information(mixture)
    return bool(information.sum() < SETTINGS.certain_share * mixture.models[curves, COUNT].sum())


def has_overlap(mixture: Mixture) -> bool:
    """Whether many of one curve's points may as well belong to another prototype, as where two run along each other."""
    models, totals = mixture.models, mixture.totals[mixture.hits]
    shares, others = mixture.memberships(POSTERIOR), (totals - mixture.densities) / (mixture.noise + totals)
    shared = np.bincount(mixture.owners, mixture.problem.weights[mixture.hits] * shares * others, len(models))
    return bool(np.any((shared > (1.0 - SETTINGS.certain_share) * models[:, COUNT])[_curves(mixture)]))


def _curves(mixture: Mixture) -> Ints:
    return np.flatnonzero(mixture.problem.is_curve(mixture.models) & (mixture.models[:, REDUNDANT] == 0.0))


def _information(mixture: Mixture) -> tuple[Ints, Floats]:
    """The curves, and the Fisher information on the log of each one's count. A doubtful point tells less."""
    models, curves = mixture.models, _curves(mixture)
    shares = mixture.memberships(POSTERIOR)
    weights = mixture.problem.weights[mixture.hits]
    return curves, np.bincount(mixture.owners, weights * shares**2, len(models)).astype(float)[curves] + 1e-3


def pool_estimates(mixture: Mixture) -> None:
    """Pool the widths and densities of the curves, and then place their ends.

    New ends move the curves, and so everything is estimated twice.
    """
    _estimate(mixture)
    mixture.refine((POSTERIOR,), 3, 0.05, CAREFUL)
    _estimate(mixture)


def pool_widths_and_densities(mixture: Mixture) -> None:
    """Draw those of the curves together, as far as they agree."""
    problem, models = mixture.problem, mixture.models
    curves, information = _information(mixture)
    if len(curves) > 2:
        rates = _pooled(models[curves, COUNT] / models[curves, SPAN], 1.0 / information)
        models[curves, COUNT] = rates * models[curves, SPAN]
        if not problem.sigma:
            variances = 1.0 / ((problem.dimensions - 1) * information + 1.0)
            # The log of an estimated sigma is low on average, by its own variance.
            models[curves, SIGMA] = _pooled(models[curves, SIGMA] * np.exp(variances), variances)
        mixture.update()


def _estimate(mixture: Mixture) -> None:
    pool_widths_and_densities(mixture)
    problem, models, curves = mixture.problem, mixture.models, _curves(mixture)
    for k in curves.tolist():
        _place_ends(mixture, k, [problem.prototype(models[j]) for j in curves if j != k])
    mixture.update()


def _pooled(values: Floats, variances: Floats) -> Floats:
    """Shrink values toward their mean, given the variances of their logs (empirical Bayes).

    Their true variance is what their scatter leaves once their errors are taken off. Values that truly differ stay.
    """
    logs, weights = np.log(values), 1.0 / variances
    mean = weights @ logs / weights.sum()
    true_variance = max(weights @ (logs - mean) ** 2 - len(values), 0.0) / weights.sum()
    return np.exp(mean + (logs - mean) * true_variance / (true_variance + variances))


def _place_ends(mixture: Mixture, k: int, others: list[Prototype]) -> None:
    """Put each end of a line or an open arc at the median of its posterior.

    The likeliest ends, which the search uses, follow every chance bunch of noise. Curves often end where they meet, so
    the prior favours a place at which another one ends too.
    """
    problem, model, entries = mixture.problem, mixture.models[k], slice(mixture.offsets[k], mixture.offsets[k + 1])
    curve, hits, sigma = problem.prototype(model), mixture.hits[entries], model[SIGMA]
    if curve.shape.geometry.has_turns or 0.0 < curve.shape.geometry.period(model) < 1.25 * model[SPAN]:
        return
    distances, places = curve.project(problem.points[hits])
    densities = np.exp(log_peak(model, problem.setups[int(model[KIND])]) - 0.5 * (distances / sigma) ** 2)
    rivals = mixture.noise + np.maximum(mixture.totals[hits] - mixture.densities[entries], 0.0)
    ratios, rate = densities * problem.index.scales[hits] / rivals, model[COUNT] / model[SPAN]
    reach = min(SETTINGS.end_reach / rate + 3.0 * sigma, 0.4 * model[SPAN])
    for end, outward in ((FIRST, -1.0), (LAST, 1.0)):
        shifts = reach * END_GRID
        within = 0.5 + 0.5 * np.tanh(ERF_SLOPE * (shifts[:, None] - outward * (places - model[end])) / sigma)
        logs = np.log1p(ratios * within) @ problem.weights[hits] - rate * shifts
        corners = _corners(curve.at(model[end] + outward * shifts), others, reach)
        chances = (np.exp(logs - logs.max()) * (1.0 + SETTINGS.corner_odds * model[SPAN] / sigma * corners)).cumsum()
        model[end] += outward * (np.interp(0.5 * chances[-1], chances, shifts) - TAIL * sigma)
    model[LAST] = max(model[FIRST], model[LAST])
    model[SPAN] = span_of(model[LAST] - model[FIRST], model[COUNT], sigma)
    model[COUNT] = rate * model[SPAN]


def _corners(positions: Floats, others: list[Prototype], reach: float) -> Floats:
    """About 1 at the positions where another curve passes close to one of its own ends, and else 0."""
    closeness = np.zeros(len(positions))
    for other in others:
        if np.linalg.norm(other.ends - positions[len(positions) // 2], axis=1).min() < 2.0 * reach:
            distances, places = other.project(positions)
            from_end = np.abs(places[:, None] - other.extent).min(axis=1)
            closeness += np.exp(-0.5 * (2.0 * distances / other.sigma) ** 2 - 2.0 * from_end / reach)
    return closeness
