"""The three ways to cut the first patches, and to seed point prototypes."""

import numpy as np

from trackfit.clustering.breathing import global_centres
from trackfit.clustering.cmeans import fuzzy_centres
from trackfit.clustering.distances import nearest_centres
from trackfit.clustering.lloyd import spread_centres
from trackfit.clustering.mountain import default_radius, mountain_peaks
from trackfit.clustering.patches import Patches
from trackfit.core.arrays import Floats, Ints, offsets_of
from trackfit.shapes.search.problem import ANY_NUMBER, Scene

SEEDINGS = ("kmeans", "cmeans", "mountain")
PATCHES_PER_CURVE, USUAL_PATCHES = 2, 8
FUZZY_TURNS = 30


def seed_centres(seeding: str, points: Floats, weights: Floats, count: int, stream: Ints) -> Floats:
    """At most `count` centres."""
    if seeding == "kmeans":
        return global_centres(points, weights, count, stream)
    if seeding == "mountain":
        return points[mountain_peaks(points, weights, default_radius(points, weights, count), count)]
    centres = spread_centres(points, weights, count, stream)
    fuzzy_centres(points, weights, centres, 2.0, FUZZY_TURNS, 0.0)
    return centres


def first_patches(scene: Scene, seeding: str) -> Patches:
    """The whole cloud, its clusters by the chosen method, and their parts by k-means."""
    if seeding == "kmeans":
        return scene.patches
    wanted = scene.quotas * np.where(scene.curved, PATCHES_PER_CURVE, 1)
    count = min(int(wanted.sum()) if wanted.max() < ANY_NUMBER else USUAL_PATCHES, scene.count)
    labels = nearest_centres(scene.points, seed_centres(seeding, scene.points, scene.weights, count, scene.stream))[0]
    parts = scene.cut(labels.argsort(kind="stable"), offsets=offsets_of(np.bincount(labels)))
    return Patches(parts.order, np.append(0, parts.starts), np.append(scene.count, parts.stops), parts.leaves + 1)
