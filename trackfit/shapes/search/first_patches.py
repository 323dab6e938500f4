"""The three ways to cut the first patches, and to seed point prototypes."""

import numpy as np

from trackfit.clustering.breathing import global_centres
from trackfit.clustering.cmeans import fuzzy_centres
from trackfit.clustering.distances import nearest_centres
from trackfit.clustering.lloyd import kmeans_plus_plus
from trackfit.clustering.mountain import default_radius, mountain_peaks
from trackfit.clustering.patches import Patches
from trackfit.core.arrays import Floats, offsets_of
from trackfit.core.maths.random import Keys
from trackfit.shapes.search.problem import Problem
from trackfit.shapes.shape_request import ANY_NUMBER
from trackfit.shapes.shape_settings import SETTINGS

SEEDINGS = ("kmeans", "cmeans", "mountain")


def seed_centres(seeding: str, points: Floats, weights: Floats, count: int, stream: Keys) -> Floats:
    """At most `count` centres."""
    if seeding == "kmeans":
        return global_centres(points, weights, count, stream)
    if seeding == "mountain":
        return points[mountain_peaks(points, weights, default_radius(points, weights, count), count)]
    centres = kmeans_plus_plus(points, weights, count, stream)
    fuzzy_centres(points, weights, centres, 2.0, SETTINGS.cmeans_iterations, 0.0)
    return centres


def first_patches(problem: Problem, seeding: str) -> Patches:
    """The whole cloud, its clusters by the chosen method, and their parts by k-means."""
    if seeding == "kmeans":
        return problem.patches
    counts = problem.quotas * np.where(problem.curved, SETTINGS.patches_per_curve, 1)
    count = min(int(counts.sum()) if counts.max() < ANY_NUMBER else SETTINGS.usual_patches, problem.count)
    centres = seed_centres(seeding, problem.points, problem.weights, count, problem.stream)
    labels = nearest_centres(problem.points, centres)[0]
    parts = problem.cut(labels.argsort(kind="stable"), offsets=offsets_of(np.bincount(labels)))
    return Patches(parts.order, np.append(0, parts.starts), np.append(problem.count, parts.stops), parts.leaves + 1)
