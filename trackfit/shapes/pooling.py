"""The last estimates of the curves' widths, densities and ends, which matter where the noise is dense."""

import numpy as np

from trackfit.core.arrays import Floats, Ints
from trackfit.shapes.models.model import COUNT, FIRST, KIND, LAST, REDUNDANT, SIGMA, SPAN
from trackfit.shapes.models.shape_geometry import distance_kernel
from trackfit.shapes.search.density import log_peak, span_of
from trackfit.shapes.search.problem import kinds_of
from trackfit.shapes.search.shape_mixture import POSTERIOR, Mixture
from trackfit.shapes.shape_settings import SETTINGS


def is_faint(mixture: Mixture) -> bool:
    """Whether many of the curves' points may as well be noise, or belong to another curve."""
    curves, information = _information(mixture)
    return bool(information.sum() < SETTINGS.certain_share * mixture.models[curves, COUNT].sum())


def _information(mixture: Mixture) -> tuple[Ints, Floats]:
    """The curves, and the Fisher information on the log of each one's count. A doubtful point tells less."""
    models = mixture.models
    curves = np.flatnonzero(mixture.problem.curved[kinds_of(models)] & (models[:, REDUNDANT] == 0.0))
    shares = mixture.memberships(POSTERIOR)
    weights = mixture.problem.weights[mixture.hits]
    return curves, np.bincount(mixture.owners, weights * shares**2, len(models))[curves] + 1e-3


def pool_estimates(mixture: Mixture) -> None:
    """Draw the widths and densities of the curves together as far as they agree, and then place their ends."""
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
    for k in curves.tolist():
        _place_ends(mixture, k)
    mixture.update()


def _pooled(values: Floats, variances: Floats) -> Floats:
    """Shrink values toward their mean, given the variances of their logs (empirical Bayes).

    Their true variance is what their scatter leaves once their errors are taken off. Values that truly differ stay.
    """
    logs, weights = np.log(values), 1.0 / variances
    mean = weights @ logs / weights.sum()
    true_variance = max(weights @ (logs - mean) ** 2 - len(values), 0.0) / weights.sum()
    return np.exp(mean + (logs - mean) * true_variance / (true_variance + variances))


def _place_ends(mixture: Mixture, k: int) -> None:
    """End a line or an open arc at the outermost points that are more likely within it than past it.

    The likeliest ends, which the search uses, follow every chance bunch of noise.
    """
    problem, model, entries = mixture.problem, mixture.models[k], slice(mixture.offsets[k], mixture.offsets[k + 1])
    geometry, hits = problem.shapes[int(model[KIND])].geometry, mixture.hits[entries]
    if geometry.has_turns or 0.0 < geometry.period(model) < 1.25 * model[SPAN]:
        return
    (squares,), (places,) = distance_kernel(geometry)(model[None], problem.columns.take(hits, axis=1))
    densities = np.exp(log_peak(model, problem.setups[int(model[KIND])]) - 0.5 * squares / model[SIGMA] ** 2)
    others = mixture.noise + np.maximum(mixture.totals[hits] - mixture.densities[entries], 0.0)
    gains = problem.weights[hits] * np.log1p(densities * problem.index.scales[hits] / others)
    middle, rate = 0.5 * (model[FIRST] + model[LAST]), model[COUNT] / model[SPAN]
    for end, sign in ((FIRST, -1.0), (LAST, 1.0)):
        distances = sign * (places - middle)
        order = np.flatnonzero((distances > 0.0) & (gains > 0.01))
        order = order[distances[order].argsort()]
        if len(order):
            # The probability that the curve ends between each point and the next.
            logs = gains[order].cumsum() - rate * distances[order]
            chances = (np.exp(logs - logs.max()) * -np.expm1(-rate * np.diff(distances[order], append=np.inf))).cumsum()
            model[end] = places[order[chances.searchsorted(0.5 * chances[-1])]]
    model[SPAN] = span_of(model[LAST] - model[FIRST], model[COUNT], model[SIGMA])
    model[COUNT] = rate * model[SPAN]
