"""Alternate weighted refits and memberships until the objective stops falling."""

from collections.abc import Callable
from typing import Any

from trackfit.core.arrays import Floats
from trackfit.core.jit.kernel import formula, variant
from trackfit.engine.memberships import assign

Prototypes = Any  # Candidates, or whatever else `refit` and `share` agree on
Refit = Callable[[Any, Prototypes, Floats], None]
Share = Callable[[Prototypes, int, float, Floats], float]
Refine = Callable[[Any, Prototypes, Floats, int, Floats, int, float], float]


def refiner(refit: Refit, share: Share = assign) -> Refine:
    """The refinement loop for one kind of prototype, to be called from a kernel, or from Python if `refit` is.

    `refit(model, prototypes, weights)` is compiled code. It fits each prototype to its entries' weights, keeps the
    parameters in `model`, and writes the new gains and costs into `prototypes`. It is bound here and not passed to
    the loop, because a function as an argument would defeat numba's cache. `share` sets the memberships. As for any
    variant, a module may bind only one.
    """

    @variant(formula, refit)
    def refine(
        model: Any,
        prototypes: Prototypes,
        weights: Floats,
        n_hits: int,
        temperatures: Floats,
        most_rounds: int,
        tolerance: float,
    ) -> float:
        """One round at each temperature, then more at the last. Returns the objective, and leaves the memberships."""
        objective = previous = 0.0
        last = len(temperatures) - 1
        for turn in range(last + most_rounds):
            refit(model, prototypes, weights)
            objective = share(prototypes, n_hits, temperatures[min(turn, last)], weights)
            if turn > last and previous - objective <= tolerance:
                break
            previous = objective
        return objective

    return refine
