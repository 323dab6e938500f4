"""The global minimum of k-means, sought by breathing (Fritzke, arXiv:2006.15666).

A breath adds centres where the error is largest, and then takes away as many where they are least missed.
"""

from math import isqrt

import numpy as np

from trackfit.clustering.distances import nearest_centres, squared_distance
from trackfit.clustering.lloyd import kmeans_plus_plus, lloyd
from trackfit.core.arrays import Floats, Ints
from trackfit.core.jit.kernel import kernel
from trackfit.core.maths.random import Keys, next_uniform

MAX_DEPTH = 5  # centres added in a breath
MAX_ITERATIONS = 300
ROUGH = 1e-3  # within a breath, Lloyd stops once the squared steps sum to this share of the mean squared error
PROGRESS = 1e-4  # the share of the objective that a breath must win to be repeated at the same depth
SMALL_JOB = 270_000  # points x centres x coordinates below which several attempts cost next to nothing
MAX_ATTEMPTS, FEW_POINTS = 5, 30  # with fewer points a breath has little to vary, so the attempts are doubled
CENTRES_PER_RETRY, MAX_RETRIES = 15, 3  # many centres have many minima, so a depth that failed is tried again


def global_centres(points: Floats, weights: Floats, count: int, stream: Keys, start: Floats | None = None) -> Floats:
    """The centres with the lowest weighted sum of squared distances that the search finds."""
    attempts = min(max(isqrt(SMALL_JOB // (points.size * count)), 1), MAX_ATTEMPTS) * (1 + (len(points) < FEW_POINTS))
    found = []
    for attempt in range(attempts):
        centres = kmeans_plus_plus(points, weights, count, stream) if start is None or attempt else start.copy()
        centres = _breathe(points, weights, centres, stream)
        labels, _ = lloyd(points, weights, centres, MAX_ITERATIONS, 0.0)
        found.append((_transfer_points(points, weights, centres, labels), attempt, centres))
    return min(found)[2]


def _breathe(points: Floats, weights: Floats, centres: Floats, stream: Keys) -> Floats:
    count, total = len(centres), weights.sum()
    errors, _ = _errors_and_utilities(points, weights, centres)
    lloyd(points, weights, centres, MAX_ITERATIONS, ROUGH * errors.sum() / total)
    errors, _ = _errors_and_utilities(points, weights, centres)
    best, lowest = centres, errors.sum()
    depth = min(MAX_DEPTH, count, len(points) - count) if count > 1 else 0
    tries = 1 + min(count // CENTRES_PER_RETRY, MAX_RETRIES)
    failures_left = depth * tries
    while failures_left > 0 and lowest > 0.0:
        depth = -(-failures_left // tries)
        tolerance = ROUGH * lowest / total
        centres = _breathe_in(centres, np.argsort(-errors)[:depth], np.sqrt(tolerance), stream)
        lloyd(points, weights, centres, MAX_ITERATIONS, tolerance)
        centres = _breathe_out(centres, np.argsort(_errors_and_utilities(points, weights, centres)[1]), count)
        lloyd(points, weights, centres, MAX_ITERATIONS, tolerance)
        errors, _ = _errors_and_utilities(points, weights, centres)
        objective = errors.sum()
        if objective > lowest * (1.0 - PROGRESS):
            failures_left -= 1
        if objective < lowest:
            best, lowest = centres, objective
    return best


@kernel
def _errors_and_utilities(points: Floats, weights: Floats, centres: Floats) -> tuple[Floats, Floats]:
    """For each centre, its points' squared distances, and how much they would rise without it."""
    labels, first, second = nearest_centres(points, centres)
    errors, utilities = np.zeros(len(centres), np.float64), np.zeros(len(centres), np.float64)
    for i in range(len(points)):
        errors[labels[i]] += weights[i] * first[i]
        utilities[labels[i]] += weights[i] * (second[i] - first[i])
    return errors, utilities


@kernel
def _breathe_in(centres: Floats, worst: Ints, offset: float, stream: Keys) -> Floats:
    """Give each of the worst centres a twin close by."""
    grown = np.empty((len(centres) + len(worst), centres.shape[1]), np.float64)
    for axis in range(centres.shape[1]):
        for k in range(len(centres)):
            grown[k, axis] = centres[k, axis]
        for twin in range(len(worst)):
            grown[len(centres) + twin, axis] = centres[worst[twin], axis] + offset * (next_uniform(stream) - 0.5)
    return grown


@kernel
def _breathe_out(centres: Floats, least_used: Ints, count: int) -> Floats:
    """Keep `count` centres. The neighbour of one that goes must stay: each seemed useless only beside the other."""
    free, gone, needed = 0, 1, 2
    fates = np.zeros(len(centres), np.int64)
    surplus = len(centres) - count
    for k in least_used:
        if surplus > 0 and fates[k] == free:
            fates[k] = gone
            surplus -= 1
            neighbour, closest = k, np.inf
            for other in range(len(centres)):
                if fates[other] != gone and squared_distance(centres, k, centres, other) < closest:
                    neighbour, closest = other, squared_distance(centres, k, centres, other)
            fates[neighbour] = needed
    kept, row = np.empty((count, centres.shape[1]), np.float64), 0
    for k in range(len(centres)):
        if fates[k] != gone:
            for axis in range(centres.shape[1]):
                kept[row, axis] = centres[k, axis]
            row += 1
    return kept


@kernel
def _transfer_points(points: Floats, weights: Floats, centres: Floats, labels: Ints) -> float:
    """Move single points wherever that pays once both centres have followed (Hartigan). Returns the objective.

    This leaves many of Lloyd's minima, in which every point already has its nearest centre.
    """
    totals = np.zeros(len(centres), np.float64)
    for i in range(len(points)):
        totals[labels[i]] += weights[i]
    objective = 0.0
    for _ in range(MAX_ITERATIONS):
        nearest, first, second = nearest_centres(points, centres)
        lightest, objective, won = np.inf, 0.0, 0.0
        for total in totals:
            lightest = min(lightest, total)
        for i in range(len(points)):
            old, weight = labels[i], weights[i]
            objective += weight * first[i]
            rest = totals[old] - weight
            cannot_pay = (
                nearest[i] == old and first[i] * totals[old] * (lightest + weight) < second[i] * lightest * rest
            )
            if cannot_pay or weight == 0.0 or rest <= 1e-9 * weight:
                continue
            saving = squared_distance(points, i, centres, old) * totals[old] / rest
            new, cost = old, saving
            for k in range(len(centres)):
                offer = squared_distance(points, i, centres, k) * totals[k] / (totals[k] + weight)
                if k != old and offer < cost:
                    new, cost = k, offer
            if new != old:
                labels[i], totals[old] = new, rest
                totals[new] += weight
                won += weight * (saving - cost)
                for axis in range(points.shape[1]):
                    centres[old, axis] -= (points[i, axis] - centres[old, axis]) * weight / totals[old]
                    centres[new, axis] += (points[i, axis] - centres[new, axis]) * weight / totals[new]
        if won <= 1e-12 * objective:
            break
    return objective
