"""The sums over a mixture's entries, compiled. They are the same for all shapes.

Model k has the density densities[e] at point hits[e], for each entry e in offsets[k]:offsets[k + 1]. `totals` holds the
sum of those densities at each point.
"""

from math import log, log1p

import numpy as np

from trackfit.core.arrays import Bools, Floats, Ints
from trackfit.core.jit.kernel import kernel
from trackfit.core.maths.powers import fast_log
from trackfit.shapes.models.model import COUNT, KIND, SIGMA
from trackfit.shapes.search.density import parameter_cost
from trackfit.shapes.shape_settings import SETTINGS


@kernel
def parameter_costs(models: Floats, n_steps: Ints, size: float) -> Floats:
    costs = np.empty(len(models), np.float64)
    for k in range(len(models)):
        costs[k] = parameter_cost(n_steps[int(models[k, KIND])], size, models[k, SIGMA], models[k, COUNT])
    return costs


@kernel
def densest(offsets: Ints, hits: Ints, densities: Floats, n_points: int, floor: float) -> tuple[Ints, Floats]:
    """At each point, the model of the highest density and that density; or -1 and `floor` if none exceeds that."""
    labels, highest = np.empty(n_points, np.int64), np.empty(n_points, np.float64)
    for i in range(n_points):
        labels[i], highest[i] = -1, floor
    for k in range(len(offsets) - 1):
        for entry in range(offsets[k], offsets[k + 1]):
            if densities[entry] > highest[hits[entry]]:
                labels[hits[entry]], highest[hits[entry]] = k, densities[entry]
    return labels, highest


@kernel
def noise_count(weights: Floats, totals: Floats, noise: float, steps: int) -> float:
    """The number of noise points, after some steps of expectation-maximisation."""
    for _ in range(steps):
        count = SETTINGS.min_noise
        for i in range(len(weights)):
            count += weights[i] * noise / (noise + totals[i])
        noise = count
    return noise


@kernel
def posterior(hits: Ints, densities: Floats, totals: Floats, weights: Floats, noise: float, shares: Floats) -> float:
    """Fill in the probability of each entry, and return the log-likelihood that the models add to the noise's."""
    gain = 0.0
    for entry in range(len(shares)):
        shares[entry] = densities[entry] / (noise + totals[hits[entry]])
    for i in range(len(weights)):
        gain += weights[i] * fast_log(1.0 + totals[i] / noise)
    return gain


@kernel
def selection_gains(
    models: Floats, offsets: Ints, hits: Ints, densities: Floats, weights: Floats, noise: float
) -> Floats:
    """The gain of each entry. A model's count includes points that a rival may win, so it pays point by point."""
    gains = np.empty(len(hits), np.float64)
    for k in range(len(models)):
        held = 1e-300
        for entry in range(offsets[k], offsets[k + 1]):
            gains[entry] = weights[hits[entry]] * densities[entry] / (noise + densities[entry])
            held += gains[entry]
        for entry in range(offsets[k], offsets[k + 1]):
            payment = models[k, COUNT] * gains[entry] / held
            gains[entry] = weights[hits[entry]] * log(1.0 + densities[entry] / noise) - payment
    return gains


@kernel
def net_gains(
    models: Floats,
    costs: Floats,
    offsets: Ints,
    hits: Ints,
    densities: Floats,
    totals: Floats,
    weights: Floats,
    noise: float,
) -> tuple[Floats, Bools]:
    """By how much the objective would rise without each model; and whether it would fall once the noise had taken
    the model's points, and so explained all others a little better."""
    gains, needless = np.empty(len(models), np.float64), np.zeros(len(models), np.bool_)
    for k in range(len(models)):
        count, gains[k], loss = models[k, COUNT], -costs[k] - models[k, COUNT], -costs[k]
        for entry in range(offsets[k], offsets[k + 1]):
            total = totals[hits[entry]] + noise
            gains[k] += weights[hits[entry]] * log(total / max(total - densities[entry], noise))
        if gains[k] <= count * log1p(count / noise):  # which is the most that the noise can win
            for i in range(len(weights)):
                loss -= weights[i] * fast_log(1.0 + count / (totals[i] + noise))
            for entry in range(offsets[k], offsets[k + 1]):
                total = totals[hits[entry]] + noise + count
                loss += weights[hits[entry]] * log(total / max(total - densities[entry], noise))
            needless[k] = min(gains[k], loss) < 0.0
    return gains, needless
