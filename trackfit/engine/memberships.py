"""Share each hit among the prototypes that offer it a gain, and the noise class."""

from math import exp, log

import numpy as np

from trackfit.core.arrays import Floats
from trackfit.core.jit.kernel import kernel
from trackfit.engine.objective import Candidates

HARD = 0.0  # the temperature at which a hit belongs wholly to its best prototype
NEGLIGIBLE = -30.0  # the log of a membership that counts as none


@kernel
def assign(prototypes: Candidates, n_hits: int, temperature: float, weights: Floats) -> float:
    """Fill in the membership of each entry, and return the objective.

    At temperature 1 memberships are posterior probabilities, and the objective is the mixture's negative
    log-likelihood. What a hit's memberships lack of 1 is its probability of being noise.
    """
    hits, gains = prototypes.hits, prototypes.gains
    n_entries = prototypes.offsets[len(prototypes.costs)]
    best = np.zeros(n_hits, np.float64)
    for entry in range(n_entries):
        best[hits[entry]] = max(best[hits[entry]], gains[entry])
    objective = 0.0
    for cost in prototypes.costs:
        objective += cost
    for gain in best:
        objective -= gain

    if temperature == HARD:
        for entry in range(n_entries):
            wins = gains[entry] == best[hits[entry]] and gains[entry] > 0.0
            weights[entry] = 1.0 if wins else 0.0
            if wins:
                best[hits[entry]] = np.inf  # a tie goes to the first
        return objective

    total = np.zeros(n_hits, np.float64)
    for hit in range(n_hits):
        total[hit] = exp(-best[hit] / temperature)
    for entry in range(n_entries):
        exponent = (gains[entry] - best[hits[entry]]) / temperature
        weights[entry] = exp(exponent) if exponent > NEGLIGIBLE else 0.0
        total[hits[entry]] += weights[entry]
    for entry in range(n_entries):
        weights[entry] /= total[hits[entry]]
    for hit in range(n_hits):
        objective -= temperature * log(total[hit])
    return objective
