"""Tracks worked out with school geometry, with none of trackfit's transport."""

import numpy as np

from trackfit.core.maths.vectors import Vec
from trackfit.propagation.state import State

RADII = np.array([30.0, 70, 120, 180, 250, 330, 420, 500])


def cylinders(field=2.0, **keys):
    layers = {"radius": RADII.tolist(), "half_length": 1500, "resolution": 0.02}
    return {"field": {"uniform": field}, "beam": {"sigma": [0.02, 0.02, 40]}, "cylinders": [layers]} | keys


def helix(arcs, pt=1.0, phi=0.3, cot=0.5, charge=1, bz=2.0, origin=(0, 0, 0)):
    """Points after given path lengths in the xy plane. A positive charge in +Bz turns clockwise."""
    curvature = -charge * bz * 0.299792458e-3 / pt
    chords = arcs * np.sinc(curvature * arcs / (2 * np.pi))
    heading = phi + curvature * arcs / 2
    return np.column_stack([chords * np.cos(heading), chords * np.sin(heading), cot * arcs]) + origin


def on_cylinders(radii=RADII, **track):
    arcs = np.linspace(0, 800, 40001)
    r = np.hypot(*helix(arcs, **track).T[:2])
    outward = slice(np.argmin(r), np.argmax(r))
    return helix(np.interp(radii[radii > r.min() + 1], r[outward], arcs[outward]), **track)


def random_event(rng, n=20, sigma=0.02):
    """Smeared hits on the cylinders, and each one's track."""
    z0 = rng.normal(0, 40)
    kinematics = zip(rng.uniform(0.3, 3, n), rng.uniform(-np.pi, np.pi, n), rng.uniform(-1.5, 1.5, n), strict=True)
    tracks = [
        on_cylinders(pt=pt, phi=phi, cot=cot, charge=rng.choice([-1, 1]), origin=(0, 0, z0))
        for pt, phi, cot in kinematics
    ]
    points = np.concatenate(tracks)
    r = np.hypot(points[:, 0], points[:, 1])
    turned = np.arctan2(points[:, 1], points[:, 0]) + rng.normal(0, sigma / r)
    hits = np.column_stack([r * np.cos(turned), r * np.sin(turned), rng.normal(points[:, 2], sigma)])
    return hits, np.repeat(np.arange(n), len(RADII))


def same_partition(labels, others):
    pairs = set(zip(np.asarray(labels).tolist(), np.asarray(others).tolist(), strict=True))
    return len(pairs) == len({a for a, _ in pairs}) == len({b for _, b in pairs})


def perigee_state(parameters):
    """The state that has these perigee parameters, in the standard frame."""
    d0, z0, phi, theta, qop = parameters
    left = Vec(-np.sin(phi), np.cos(phi), 0.0)
    direction = Vec(np.sin(theta) * left.y, -np.sin(theta) * left.x, np.cos(theta))
    return State(Vec(d0 * left.x, d0 * left.y, z0), direction, left, qop)
