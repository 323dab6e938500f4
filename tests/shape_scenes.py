"""Points on random shapes, made without trackfit. The tests and the benchmarks both use them."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.transform import Rotation
from scipy.stats import norm


def segment(rng, count, dimensions=2):
    while True:
        start, end = rng.uniform(0, 1, (2, dimensions))
        if np.linalg.norm(end - start) > 0.4:
            return start + rng.uniform(0, 1, (count, 1)) * (end - start)


def placed(rng, radii, angles, heights, dimensions):
    """A curve given about the z axis, turned and moved at random."""
    local = np.column_stack([radii * np.cos(angles), radii * np.sin(angles) * rng.choice([-1, 1]), heights])
    turn = Rotation.random(random_state=rng) if dimensions == 3 else Rotation.from_rotvec([0, 0, rng.uniform(0, 7)])
    return turn.apply(local)[:, :dimensions] + rng.uniform(0.25, 0.75, dimensions)


def arc(rng, count, dimensions=2, whole=False):
    angles = rng.uniform(0, 2 * np.pi if whole else rng.uniform(1.5, 6), count)
    return placed(rng, rng.uniform(0.1, 0.3), angles, np.zeros(count), dimensions)


def helix(rng, count, dimensions=3):
    along = rng.uniform(0, 1, count)
    angles = 2 * np.pi * rng.uniform(1, 5) * along
    return placed(rng, rng.uniform(0.08, 0.2), angles, rng.uniform(0.3, 0.8) * (along - 0.5), dimensions)


def spiral(rng, count, dimensions=2):
    """Archimedes' or logarithmic, of two to five turns."""
    along, wide, shrink = rng.uniform(0, 1, count), rng.uniform(0.2, 0.3), rng.uniform(0.15, 0.35)
    radii = wide * (shrink**along if rng.random() < 0.5 else 1 - (1 - shrink) * along)
    heights = (dimensions - 2) * rng.uniform(0.2, 0.6) * (along - 0.5)
    return placed(rng, radii, 2 * np.pi * rng.uniform(2, 5) * along, heights, dimensions)


def prong(origin, phi, radius, first, last, count=40):
    """An arc in the plane that leaves a point at the azimuth phi, seen between two path lengths."""
    turned = np.exp(1j * np.linspace(first, last, count) / radius)
    places = complex(*origin) - 1j * radius * np.exp(1j * phi) * (turned - 1)
    return np.column_stack([places.real, places.imag])


def scatter(rng, curves, sigma, noise_share=0.0):
    """The points, shuffled, and their true labels."""
    points = np.vstack(curves)
    points = points + rng.normal(0, sigma, points.shape)
    labels = np.repeat(np.arange(len(curves)), [len(curve) for curve in curves])
    count = round(len(points) * noise_share / (1 - noise_share))
    noise = rng.uniform(np.minimum(points.min(axis=0), 0), np.maximum(points.max(axis=0), 1), (count, points.shape[1]))
    order = rng.permutation(len(points) + count)
    return np.vstack([points, noise])[order], np.concatenate([labels, np.full(count, -1)])[order]


def circles_and_lines(seed, sigma=0.005):
    rng = np.random.default_rng(seed)
    curves = [arc(rng, 60, whole=True) for _ in range(2)] + [segment(rng, 40) for _ in range(6)]
    return *scatter(rng, curves, sigma), ["circle"] * 2 + ["line"] * 6


def mixed(seed, dimensions=2, sigma=0.002):
    """One or two each of lines and arcs, a spiral, in space also a helix, and 30% noise."""
    rng = np.random.default_rng(seed)
    kinds = ["line"] * rng.integers(1, 3) + ["circle"] * rng.integers(1, 3) + ["spiral"] + ["helix"] * (dimensions - 2)
    makers = {"line": (segment, 50), "circle": (arc, 70), "spiral": (spiral, 250), "helix": (helix, 120)}
    curves = [makers[kind][0](rng, makers[kind][1], dimensions) for kind in kinds]
    return *scatter(rng, curves, sigma, 0.3), kinds


def star(seed, sigma=0.015):
    """A pentagram of 50 points a line in a unit box with as many of noise; and the labels that the true lines give."""
    rng = np.random.default_rng(seed)
    tips = 0.5 + 0.5j + 0.5 * np.exp(1j * (rng.uniform(0, 7) + 0.8 * np.pi * np.arange(6)))
    starts, chords = tips[:-1, None], np.diff(tips)[:, None]
    places = starts + chords * rng.uniform(0, 1, (5, 50))
    points, truth = scatter(rng, list(np.stack([places.real, places.imag], axis=-1)), sigma, 0.5)
    length, local = abs(chords[0, 0]), (points @ [1, 1j] - starts) * np.abs(chords) / chords
    along = norm.cdf(local.real, 0, sigma) - norm.cdf(local.real, length, sigma)
    densities = 50 / length * along * norm.pdf(local.imag, 0, sigma)
    return points, truth, np.where(densities.max(axis=0) > 250, densities.argmax(axis=0), -1)


def wandering(rng, start, direction, length, radius, scattering=0.0, slowing=0.0, count=1000):
    """A path that turns about z. `scattering` is its rms angle in all. Its radius shrinks by the share `slowing`."""
    direction, step, path = np.array(direction, float), length / count, [np.array(start, float)]
    kicks = rng.normal(0, scattering / np.sqrt(count), (count, len(start)))
    for along, kick in zip(np.arange(count) / count, kicks, strict=True):
        kick[:2] += step / (radius * (1 - slowing * along)) * np.array([-direction[1], direction[0]])
        direction = (direction + kick) / np.linalg.norm(direction + kick)
        path.append(path[-1] + step * direction)
    return np.array(path)


def reaction(seed, dimensions=3, scattering=0.1, width=2.0, noise_share=0.1, hole=0.0):
    """Three prongs and a spiral from the origin, as clouds that widen. In the plane, the spiral lies apart."""
    rng, clouds = np.random.default_rng(seed), []
    for k in range(4):
        phi, slope = seed + 1.25 * k + rng.uniform(-0.2, 0.2), rng.uniform(0.3, 0.7) * (-1) ** k
        direction = np.array([np.cos(phi), np.sin(phi), slope][:dimensions])
        length, radius, slowing = (rng.uniform(300, 600), rng.uniform(500, 3000), 0.0) if k else (1200, 130, 0.7)
        path = wandering(rng, 400 * direction * (k + dimensions == 2), direction, length, radius, scattering, slowing)
        along = rng.uniform(hole / length, 1, (int(4 * length / width), 1))
        cloud = path[(along[:, 0] * 1000).astype(int)]
        clouds.append(cloud + rng.normal(size=cloud.shape) * width * (0.6 + 0.8 * along))
    return scatter(rng, clouds, 0.0, noise_share)


def bubble_picture(seed):
    """The bright pixels of eight tracks of bubbles and of a hundred specks, and the tracks' paths."""
    rng = np.random.default_rng(seed)
    beams = [((0, 80), 0.01, 800, 9e4), ((0, 520), -0.01, 800, 9e4), ((0, 303), 0.0, 250, 9e4)]
    prongs = [((250, 303), 0.5, 420, 600), ((250, 303), -0.35, 520, -900), ((250, 303), 0.1, 540, -2000)]
    curls = [((560, 170), 1.0, 800, 55, 0.0, 0.9), ((130, 400), 0.0, 600, 45, 0.0, 0.9)]
    paths = [
        wandering(rng, start, (np.cos(phi), np.sin(phi)), length, *rest, count=length)
        for start, phi, length, *rest in beams + prongs + curls
    ]
    bubbles = np.vstack([*(path[rng.random(len(path)) < 0.5] for path in paths), rng.uniform(0, (800, 600), (100, 2))])
    lit = bubbles.round()[:, None] + [(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)]
    return np.unique(lit.reshape(-1, 2), axis=0), paths


def found_whole(labels, truth):
    """For each true curve, whether one shape has 80% of its points, and has 90% of its own from it, noise aside."""
    shared = np.zeros((truth.max() + 1, labels.max() + 2))
    np.add.at(shared, (truth[truth >= 0], labels[truth >= 0]), 1)
    is_whole = (shared > 0.8 * shared.sum(axis=1, keepdims=True)) & (shared > 0.9 * shared.sum(axis=0))
    return is_whole[shared.any(axis=1), :-1].any(axis=1)


def mislabelled(labels, truth):
    """The share of points that are wrong after the best one-to-one pairing of labels."""
    shared = np.zeros((labels.max() + 2, truth.max() + 2))
    np.add.at(shared, (labels + 1, truth + 1), 1)
    paired = shared[1:, 1:][linear_sum_assignment(-shared[1:, 1:])]
    return 1 - (shared[0, 0] + paired.sum()) / len(labels)


def is_right(fit, points, truth, kinds, sigma):
    """The same shapes as the truth, each within 2.5 sigma of 90% of a true one's points, and holding half of them."""
    if sorted(prototype.kind for prototype in fit.prototypes) != sorted(kinds):
        return False
    matches = np.array(
        [
            [
                prototype.kind == kind
                and np.mean(prototype.distance(points[truth == k]) < 2.5 * sigma * np.sqrt(points.shape[1] - 1)) > 0.9
                and np.mean(fit.labels[truth == k] == label) > 0.5
                for k, kind in enumerate(kinds)
            ]
            for label, prototype in enumerate(fit.prototypes)
        ]
    )
    return bool(matches[linear_sum_assignment(matches, maximize=True)].all())
