"""The paper's optimisers: direct searches over the parameters of all prototypes at once."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from trackfit.core.arrays import Floats, offsets_of
from trackfit.core.errors import TrackfitError, missing_extra
from trackfit.core.maths.random import next_uniforms
from trackfit.shapes.direct.pattern import ObjectiveForm, loss, pattern_kernel, score_kernel
from trackfit.shapes.models.prototype import SAMPLES, Prototype
from trackfit.shapes.models.uncertainty import DELTA
from trackfit.shapes.search.problem import Problem, kinds_of

# optimiser(objective, start, bounds) gives the best vector, or something that holds it as `.x`.
Optimiser = Callable[[Callable[[Floats], Any], Floats, list[tuple[float, float]]], Any]

MAX_SWEEPS = 200
GENERATIONS, POPULATION, ANNEALING_CALLS = 150, 60, 6000
MAX_SCORES = 4_000_000  # held at once when a population is judged


class VectorObjective:
    """The objective as a function of a vector. 0 is the seeds, and 1 moves a prototype by about the cloud's size."""

    def __init__(self, problem: Problem, models: Floats, form: ObjectiveForm) -> None:
        self.problem, self.models, self.form = problem, models.copy(), form
        self.size = float(np.ptp(problem.points, axis=0).max()) or 1.0
        self.patterns = [np.ascontiguousarray(self.size * _even_steps(problem.prototype(model))) for model in models]
        self.cuts = offsets_of([len(pattern) for pattern in self.patterns])
        self.background = 0.0 if len(form.log_noise) else -np.inf  # the noise's own score
        self.seed = int(2**31 * next_uniforms(problem.stream, 1)[0])  # for a library's own generator
        self.pool = np.logaddexp if form.fuzzy else np.maximum

    def __call__(self, vectors: Floats) -> Any:
        """The objective of one vector, or of each row of a population."""
        population = np.atleast_2d(np.asarray(vectors, float))
        if population.shape[1:] != (self.cuts[-1],):
            raise TrackfitError(f"The objective takes {self.cuts[-1]} numbers, not the shape {np.shape(vectors)}.")
        rows = max(MAX_SCORES // self.problem.count, 1)
        if len(population) > rows:
            return np.concatenate([self(population[row : row + rows]) for row in range(0, len(population), rows)])
        pooled: Any = self.background
        for k in range(len(self.models)):
            pooled = self.pool(pooled, self.moved(k, population)[1])
        values = np.nan_to_num(loss(pooled, self.form) @ self.problem.weights, nan=np.inf)
        return float(values[0]) if np.ndim(vectors) == 1 else values

    def moved(self, k: int, population: Floats) -> tuple[Floats, Floats]:
        """Model k as each vector leaves it, and its scores."""
        kind, models = kinds_of(self.models)[k], np.tile(self.models[k], (len(population), 1))
        steps = population[:, self.cuts[k] : self.cuts[k + 1]] @ self.patterns[k]
        score = score_kernel(self.problem.shapes[kind].geometry)
        return models, score(models, steps, self.problem.setups[kind], self.form, self.problem.columns)

    def search_pattern(self) -> None:
        """Pattern search. A step moves one prototype, so the others' scores are worked out once for a run of polls."""
        problem, still, lowest = self.problem, np.zeros((1, self.cuts[-1])), np.inf
        scores = np.vstack([self.moved(k, still)[1] for k in range(len(self.models))])
        for _ in range(MAX_SWEEPS):
            before = lowest
            for k, kind in enumerate(kinds_of(self.models)):
                others = self.pool.reduce(np.delete(scores, k, axis=0), axis=0, initial=self.background)
                arguments = problem.setups[kind], self.form, problem.columns, problem.weights, others
                lowest = pattern_kernel(problem.shapes[kind].geometry)(self.models[k], self.patterns[k], *arguments)
                scores[k] = self.moved(k, still)[1]
            if before - lowest <= 1e-10 * abs(lowest):
                break


def _even_steps(prototype: Prototype) -> Floats:
    """Mixtures of the free steps, a row each, that move a prototype independently and by about one unit."""
    places, steps = np.linspace(*prototype.extent, SAMPLES), prototype.step_sizes()
    ahead, behind = ([prototype.moved(by * step).at(places) for step in steps] for by in (DELTA, -DELTA))
    slopes, tangents = np.subtract(ahead, behind) / (2 * DELTA), prototype.tangent(places)
    slopes -= tangents * np.sum(slopes * tangents, axis=-1, keepdims=True)
    axes, singular_values, _ = np.linalg.svd(slopes.reshape(len(slopes), -1) / np.sqrt(SAMPLES), full_matrices=False)
    return (axes / np.maximum(singular_values, 1e-4 * singular_values[0])).T @ steps


def optimise(problem: Problem, models: Floats, form: ObjectiveForm, optimiser: str | Optimiser) -> Floats:
    """The models that an optimiser reaches from these seeds.

    A library's search comes near the minimum, and pattern search finishes. A user's own result is taken as it is.
    """
    objective = VectorObjective(problem, models, form)
    if optimiser != "pattern":
        start = np.zeros(objective.cuts[-1])
        bounds = [(-1.0, 1.0)] * len(start)
        found = optimiser(objective, start, bounds) if callable(optimiser) else LIBRARIES[optimiser](objective, bounds)
        best = np.asarray(getattr(found, "x", found), float)
        if best.shape != start.shape or not np.isfinite(best).all():
            raise TrackfitError(f"The optimizer must return {len(start)} finite numbers, not {found!r}.")
        objective.models = np.vstack([objective.moved(k, best[None])[0] for k in range(len(models))])
    if not callable(optimiser):
        objective.search_pattern()
    return objective.models


def _population(objective: VectorObjective) -> Floats:
    """The seeds, and others at every distance from them."""
    draws = next_uniforms(objective.problem.stream, POPULATION * objective.cuts[-1]).reshape(POPULATION, -1)
    return (2.0 * draws - 1.0) * np.linspace(0, 1, POPULATION)[:, None] ** 2


def _evolve(objective: VectorObjective, bounds: list[tuple[float, float]]) -> Any:
    from scipy.optimize import differential_evolution

    arguments = {"maxiter": GENERATIONS, "tol": 1e-4, "polish": False, "vectorized": True, "updating": "deferred"}
    start, seed = _population(objective), objective.seed
    return differential_evolution(lambda columns: objective(columns.T), bounds, init=start, seed=seed, **arguments)


def _anneal(objective: VectorObjective, bounds: list[tuple[float, float]]) -> Any:
    from scipy.optimize import dual_annealing

    start, seed = np.zeros(len(bounds)), objective.seed
    return dual_annealing(objective, bounds, x0=start, maxfun=ANNEALING_CALLS, no_local_search=True, seed=seed)


def _with_pymoo(name: str, objective: VectorObjective, bounds: list[tuple[float, float]]) -> Floats:
    try:
        from pymoo.algorithms.soo.nonconvex import ga, pso
        from pymoo.core import problem as pymoo_problem
        from pymoo.optimize import minimize
    except ImportError:
        raise missing_extra(f'optimizer="{name}"', "pymoo", "optimizers") from None

    class Shapes(pymoo_problem.Problem):
        def _evaluate(self, population: Floats, out: dict[str, Any], *args: Any, **kwargs: Any) -> None:
            out["F"] = objective(population)

    low, high = np.transpose(bounds)
    algorithm = (ga.GA if name == "genetic" else pso.PSO)(pop_size=POPULATION, sampling=_population(objective))
    return minimize(Shapes(len(bounds), xl=low, xu=high), algorithm, ("n_gen", GENERATIONS), seed=objective.seed).X


LIBRARIES: dict[str, Callable[..., Any]] = {
    "genetic": partial(_with_pymoo, "genetic"),
    "evolution": _evolve,
    "swarm": partial(_with_pymoo, "swarm"),
    "annealing": _anneal,
}
OPTIMISERS = ("default", "pattern", *LIBRARIES)
