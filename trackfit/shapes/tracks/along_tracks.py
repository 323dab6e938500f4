"""Find shapes along tracks: follow the tracks, fit shapes to the chains, and select and refine these."""

import numpy as np

from trackfit.clustering.condensing import condense
from trackfit.core.arrays import Floats
from trackfit.shapes.models.frame import in_space
from trackfit.shapes.models.least_squares import CAREFUL, StopRule
from trackfit.shapes.models.model import COUNT, SIGMA, SPAN
from trackfit.shapes.models.shape_geometry import distance_kernel
from trackfit.shapes.search.problem import Problem
from trackfit.shapes.search.shape_mixture import POSTERIOR, Mixture
from trackfit.shapes.search.stages import find
from trackfit.shapes.shape_request import ANY_NUMBER
from trackfit.shapes.shape_settings import SETTINGS
from trackfit.shapes.tracks.chain_pairs import END_KNOTS
from trackfit.shapes.tracks.free_motion import follow_curves
from trackfit.shapes.tracks.pieces import ChainFitter
from trackfit.shapes.tracks.scales import Scales, scales_of
from trackfit.shapes.tracks.track_settings import TRACK_SETTINGS

ONE_STEP = StopRule(1, 3e-3)
MIN_MEMBERSHIP = 0.05  # of a point that counts toward a chain
MIN_FILLING = 0.15  # of the mean weight in a stretch; one with less is a gap
HOLE = 3.0  # mean spacings; of a track with random points, a fifth lies in longer holes
BUNDLE_WIDTH = 0.1  # of a bundle's width: its tracks are thinner, and the strands of one thick track are not
MAX_LAYERS = 20  # a thin curve of more points is the column of one pad
MAX_BUNDLED_POINTS = 600  # among more, the general search does not find short tracks either


def find_along_tracks(problem: Problem, scales: Scales, seeding: str) -> tuple[Mixture, bool]:
    """The shapes of a cloud that seems to be made of tracks, and whether they were found along those."""
    followed = _over_all_points(problem, _followed(problem, scales))
    if problem.count - followed.noise < TRACK_SETTINGS.min_found_share * scales.share * problem.count:
        return find(problem, seeding), False
    followed = _with_the_rest(followed, scales, seeding).pruned(1, 1.0, ONE_STEP)
    if _may_be_bundles(followed, scales):
        background, searched = problem.background, find(problem, seeding)
        is_thin = (searched.models[:, SIGMA] < BUNDLE_WIDTH * scales.width) & (searched.models[:, COUNT] < MAX_LAYERS)
        if searched.models[is_thin, COUNT].sum() > 0.5 * followed.models[:, COUNT].sum():
            return searched, False
        problem.set_background(background)
    if not _has_wrong_counts(followed):
        if not scales.is_dense:
            followed.refine((POSTERIOR,), TRACK_SETTINGS.refinement_steps, 0.05, CAREFUL)
        return followed, True
    # Given counts keep tracks from falling into pieces, so the objective can judge between the two searches.
    background, objective = problem.background, followed.full_objective()
    if (searched := find(problem, seeding)).full_objective() < objective:
        return searched, False
    problem.set_background(background)
    return followed, False


def _may_be_bundles(mixture: Mixture, scales: Scales) -> bool:
    """Whether the shapes consist mostly of holes, as do bundles of thin tracks that are seen on a few layers."""
    problem, holes, lengths = mixture.problem, 0.0, 0.0
    if problem.count > MAX_BUNDLED_POINTS:
        return False
    labels = mixture.labels()
    for k, model in enumerate(mixture.models):
        if len(own := problem.points[labels == k]) > 1:
            prototype = problem.prototype(model)
            steps = np.linalg.norm(np.diff(prototype.at(np.sort(prototype.project(own)[1])), axis=0), axis=1)
            holes, lengths = holes + steps[steps > max(HOLE * steps.mean(), scales.width)].sum(), lengths + steps.sum()
    return holes > 0.5 * lengths


def _has_wrong_counts(mixture: Mixture) -> bool:
    """Whether given counts are not met, or leave tracks out."""
    problem = mixture.problem
    if not np.any((problem.quotas > 0) & (problem.quotas < ANY_NUMBER)):
        return False
    rest = problem.points[mixture.labels() < 0]
    is_track = len(rest) >= TRACK_SETTINGS.min_rest and scales_of(rest, problem.min_sigma) is not None
    return is_track or len(problem.missing(mixture.models)) > 0


def _over_all_points(problem: Problem, models: Floats) -> Mixture:
    return Mixture(problem, models, max(problem.count - models[:, COUNT].sum(), SETTINGS.min_noise))


def _followed(problem: Problem, scales: Scales) -> Floats:
    """The models that the objective keeps. A thick cloud is condensed first, and its centres are then the points."""
    cloud, totals = problem, problem.weights
    if scales.is_thick:
        centres, totals = condense(problem.points, problem.weights, TRACK_SETTINGS.cluster_widths * scales.width)
        cloud = problem.with_points(centres)
        cloud.weights = np.minimum(totals, TRACK_SETTINGS.max_cluster_weight)
        cloud.set_min_sigma(TRACK_SETTINGS.min_sigma_widths * scales.width)
    fitter = ChainFitter(problem, scales)
    models = fitter.models(follow_curves(in_space(problem.points), problem.weights, scales))
    mixture = _chosen(cloud, models)
    # The shapes have shared out the points, whose means are better chains than the follower's.
    mixture = _chosen(cloud, fitter.models(_chains_of(mixture, scales.step)))
    models = mixture.models
    models[:, COUNT] = np.bincount(mixture.owners, mixture.memberships(POSTERIOR) * totals[mixture.hits], len(models))
    return models


def _chosen(cloud: Problem, models: Floats) -> Mixture:
    noise = TRACK_SETTINGS.noise_share * cloud.weights.sum()
    selected = Mixture(cloud, models, noise).selected(cloud.quotas)
    return Mixture(cloud, selected, noise).pruned(TRACK_SETTINGS.refinement_steps, 1.0, ONE_STEP)


def _chains_of(mixture: Mixture, step: float) -> list[Floats]:
    """The mean positions of each model's points, in stretches of about a step. A gap parts all but a curl."""
    problem, chains, shares = mixture.problem, [], mixture.memberships(POSTERIOR)
    for model, start, stop in zip(mixture.models, mixture.offsets, mixture.offsets[1:], strict=False):
        entries = start + np.flatnonzero(shares[start:stop] > MIN_MEMBERSHIP)
        if len(entries) < 2:
            continue
        hits = mixture.hits[entries]
        columns, weights = problem.columns.take(hits, axis=1), shares[entries] * problem.weights[hits]
        prototype = problem.prototype(model)
        places = distance_kernel(prototype.shape.geometry)(model[None], columns)[1][0]
        places -= places.min()
        bins = (places * (max(round(model[SPAN] / step), 3) / (1.0001 * places.max() + 1e-300))).astype(np.int64)
        totals = np.bincount(bins, weights)
        filled = np.flatnonzero(totals > MIN_FILLING * totals.mean())
        if len(filled) >= min(max(len(totals), 3), TRACK_SETTINGS.min_stretches):
            means = np.column_stack([np.bincount(bins, weights * column) for column in columns])[filled]
            gaps = np.flatnonzero((np.diff(filled) > END_KNOTS + 1) & (prototype.turns < 1.0)) + 1
            parts = np.split(means / totals[filled, None], gaps)
            chains += [part for part in parts if len(part) > 1]
    return chains


def _with_the_rest(mixture: Mixture, scales: Scales, seeding: str) -> Mixture:
    """Add the shapes among the points that are left, such as tracks that are much fainter than the others."""
    problem, rest = mixture.problem, np.flatnonzero(mixture.labels() < 0)
    quotas = np.where(problem.quotas == ANY_NUMBER, ANY_NUMBER, -problem.surplus(mixture.models))
    if not quotas.any() or len(rest) < TRACK_SETTINGS.min_points:
        return mixture
    points, weights, thickness = problem.points[rest], problem.weights[rest], scales.width * scales.is_thick
    if scales.is_thick:
        points, weights = condense(points, weights, TRACK_SETTINGS.rest_cluster_widths * thickness)
    part = problem.with_points(points, weights)
    part.quotas = quotas
    part.set_min_sigma(TRACK_SETTINGS.min_sigma_widths * scales.width if scales.is_dense else problem.min_sigma)
    if (own_scales := scales_of(points, scales.width)) is not None:
        models = _followed(part, own_scales)
    elif len(rest) >= TRACK_SETTINGS.min_rest:
        models = _searched(part, scales.width, seeding)
        problem.set_background(part.background)
    else:
        return mixture
    models[:, COUNT] *= weights.mean()
    models[:, SIGMA] = problem.sigma or np.hypot(models[:, SIGMA], thickness)
    return _over_all_points(problem, problem.joined(mixture.models, models))


def _searched(part: Problem, width: float, seeding: str) -> Floats:
    """The general search. Here broad shapes are clumps of noise, and those with turns not worth their time."""
    part.quotas = np.where(part.has_turns & (part.quotas == ANY_NUMBER), 0, part.quotas)
    models = find(part, seeding).models if part.quotas.any() else part.joined()
    widest = np.maximum(TRACK_SETTINGS.max_rest_widths * width, models[:, SPAN] / SETTINGS.thin_aspect)
    return models[models[:, SIGMA] < widest]
