"""The paper's optimisers: direct searches over the parameters of all prototypes at once."""

from collections.abc import Callable
from typing import Any

import numpy as np

from trackfit.core.arrays import Floats, offsets_of
from trackfit.core.errors import TrackfitError
from trackfit.shapes.direct.pattern import Terms, claimer, loss, poller
from trackfit.shapes.search.problem import Scene, kinds_of

# optimiser(objective, start, bounds) gives the best vector, or something that holds it as `.x`.
Optimiser = Callable[[Callable[[Floats], Any], Floats, list[tuple[float, float]]], Any]

FIRST_MESH, FINEST_MESH = 0.25, 1e-9  # of the cloud's size
MAX_SWEEPS = 200
GENERATIONS, POPULATION, ANNEALING_CALLS = 150, 60, 6000
MAX_CLAIMS = 4_000_000  # held at once when a population is judged


class Landscape:
    """The objective as a function of a vector. 0 is the seeds, and 1 moves a prototype by about the cloud's size."""

    def __init__(self, scene: Scene, models: Floats, terms: Terms) -> None:
        self.scene, self.models, self.terms = scene, models.copy(), terms
        self.size = float(np.ptp(scene.points, axis=0).max()) or 1.0
        self.patterns = [np.ascontiguousarray(self.size * scene.prototype(model).even_steps()) for model in models]
        self.cuts = offsets_of([len(pattern) for pattern in self.patterns])
        self.background = 0.0 if terms.noise else -np.inf  # the noise's own claim
        self.pool = np.logaddexp if terms.fuzzy else np.maximum

    def __call__(self, vectors: Floats) -> Any:
        """The objective of one vector, or of each row of a population."""
        population = np.atleast_2d(np.asarray(vectors, float))
        if population.shape[1:] != (self.cuts[-1],):
            raise TrackfitError(
                f"The objective takes {self.cuts[-1]} numbers, not an array of shape {np.shape(vectors)}."
            )
        rows = max(MAX_CLAIMS // self.scene.count, 1)
        if len(population) > rows:
            return np.concatenate([self(population[row : row + rows]) for row in range(0, len(population), rows)])
        pooled: Any = self.background
        for k in range(len(self.models)):
            pooled = self.pool(pooled, self.moved(k, population)[1])
        values = np.nan_to_num(loss(pooled, self.terms) @ self.scene.weights, nan=np.inf)
        return float(values[0]) if np.ndim(vectors) == 1 else values

    def moved(self, k: int, population: Floats) -> tuple[Floats, Floats]:
        """Model k as each vector leaves it, and its claims."""
        kind, models = kinds_of(self.models)[k], np.tile(self.models[k], (len(population), 1))
        steps = population[:, self.cuts[k] : self.cuts[k + 1]] @ self.patterns[k]
        claim = claimer(self.scene.shapes[kind].geometry)
        return models, claim(models, steps, self.scene.rules[kind], self.terms, self.scene.columns)

    def search_pattern(self) -> None:
        """Pattern search. A step moves one prototype, so the others' claims are worked out once for a run of polls."""
        scene, still, lowest = self.scene, np.zeros((1, self.cuts[-1])), np.inf
        claims = np.vstack([self.moved(k, still)[1] for k in range(len(self.models))])
        for _ in range(MAX_SWEEPS):
            before = lowest
            for k, kind in enumerate(kinds_of(self.models)):
                rivals = self.pool.reduce(np.delete(claims, k, axis=0), axis=0, initial=self.background)
                setting = scene.rules[kind], self.terms, scene.columns, scene.weights, rivals
                lowest = poller(scene.shapes[kind].geometry)(
                    self.models[k], self.patterns[k], *setting, FIRST_MESH, FINEST_MESH
                )
                claims[k] = self.moved(k, still)[1]
            if before - lowest <= 1e-10 * abs(lowest):
                break


def optimise(scene: Scene, models: Floats, terms: Terms, optimiser: str | Optimiser) -> Floats:
    """The models that an optimiser reaches from these seeds.

    A library's search finds the valley, and pattern search its floor. A user's own result is taken as it is.
    """
    landscape = Landscape(scene, models, terms)
    if optimiser != "pattern":
        start = np.zeros(landscape.cuts[-1])
        bounds = [(-1.0, 1.0)] * len(start)
        found = optimiser(landscape, start, bounds) if callable(optimiser) else LIBRARIES[optimiser](landscape, bounds)
        best = np.asarray(getattr(found, "x", found), float)
        if best.shape != start.shape or not np.isfinite(best).all():
            raise TrackfitError(f"The optimizer must return {len(start)} finite numbers, not {found!r}.")
        landscape.models = np.vstack([landscape.moved(k, best[None])[0] for k in range(len(models))])
    if not callable(optimiser):
        landscape.search_pattern()
    return landscape.models


def _population(landscape: Landscape) -> Floats:
    """The seeds, and others at every distance from them."""
    random = landscape.scene.random
    return random.uniform(-1, 1, (POPULATION, landscape.cuts[-1])) * np.linspace(0, 1, POPULATION)[:, None] ** 2


def _evolve(landscape: Landscape, bounds: list[tuple[float, float]]) -> Any:
    from scipy.optimize import differential_evolution

    settings = {"maxiter": GENERATIONS, "tol": 1e-4, "polish": False, "vectorized": True, "updating": "deferred"}
    start, random = _population(landscape), landscape.scene.random
    return differential_evolution(lambda columns: landscape(columns.T), bounds, init=start, seed=random, **settings)


def _anneal(landscape: Landscape, bounds: list[tuple[float, float]]) -> Any:
    from scipy.optimize import dual_annealing

    start, random = np.zeros(len(bounds)), landscape.scene.random
    return dual_annealing(landscape, bounds, x0=start, maxfun=ANNEALING_CALLS, no_local_search=True, seed=random)


def _with_pymoo(name: str) -> Callable[[Landscape, list[tuple[float, float]]], Floats]:
    def run(landscape: Landscape, bounds: list[tuple[float, float]]) -> Floats:
        try:
            from pymoo.algorithms.soo.nonconvex import ga, pso
            from pymoo.core.problem import Problem
            from pymoo.optimize import minimize
        except ImportError:
            raise TrackfitError(f'optimizer="{name}" needs pymoo: pip install "trackfit[optimizers]"') from None

        class Shapes(Problem):
            def _evaluate(self, population: Floats, out: dict[str, Any], *args: Any, **kwargs: Any) -> None:
                out["F"] = landscape(population)

        low, high = np.transpose(bounds)
        algorithm = (ga.GA if name == "genetic" else pso.PSO)(pop_size=POPULATION, sampling=_population(landscape))
        seed = int(landscape.scene.random.integers(2**31))
        return minimize(Shapes(len(bounds), xl=low, xu=high), algorithm, ("n_gen", GENERATIONS), seed=seed).X

    return run


LIBRARIES = {
    "genetic": _with_pymoo("genetic"),
    "evolution": _evolve,
    "swarm": _with_pymoo("swarm"),
    "annealing": _anneal,
}
OPTIMISERS = ("default", "pattern", *LIBRARIES)
