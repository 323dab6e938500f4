"""Detectors of strips in each of the arrangements that the finder must serve, with a source for each."""

import numpy as np

import trackfit as tf

QUARTER = np.pi / 2
COLLISIONS = {"collisions": {"multiplicity": 10, "min_pt": 0.3, "eta": [-1.2, 1.2]}, "noise": 20, "max_turns": 0.5}
FORWARD = {"collisions": {"multiplicity": 8, "min_pt": 0.3, "eta": [1.9, 2.7]}, "noise": 10}
COLLIDER = {"field": {"uniform": 2.0}, "beam": {"sigma": [0.02, 0.02, 30]}, "particles": {"min_pt": 0.2}}
MUONS = {"field": {"uniform": 0}, "particles": {"mass": 0.1057, "typical_momentum": 4}}
PIXELS = {"radius": [35, 70, 110], "half_length": 400, "resolution": 0.015, "thickness": 0.3}


def strips(angles, first_id=0, resolution=0.02, thickness=0.15, **keys):
    ids = list(range(first_id, first_id + len(angles)))
    return {"strips": {"angle": angles}, "layer_ids": ids, "resolution": resolution, "thickness": thickness, **keys}


def gun(count, divergence, spread, direction=(0, 0, 1), position=(0, 0, -50)):
    keys = {"direction": direction, "divergence": divergence, "position": position, "spread": spread}
    return {"gun": {"momentum": 4, "vertices": count, **keys}, "noise": 2}


def twice(levels):
    return np.repeat(levels, 2).tolist()


DESCRIPTIONS = {
    "stereo barrel": COLLIDER
    | {
        "cylinders": [
            strips([0, 0.04, 0, -0.04] * 2 + [0, 0.04], radius=twice([120, 190, 270, 360, 450]), half_length=700)
        ],
        "source": COLLISIONS,
    },
    "barrel of single sides": COLLIDER
    | {
        "cylinders": [strips([0, 0.05, -0.05] * 3, radius=list(range(200, 561, 45)), half_length=900)],
        "source": COLLISIONS,
    },
    "pixels, then strips": COLLIDER
    | {
        "cylinders": [
            PIXELS | {"layer_ids": [0, 1, 2]},
            strips([0, 0.04, 0, -0.04, 0, 0], 3, radius=[250, 252, 350, 352, 450, 520], half_length=900),
        ],
        "source": COLLISIONS,
    },
    "discs": COLLIDER
    | {
        "discs": [strips([0.1, -0.1] * 5, position=twice([400, 550, 700, 850, 1000]), radii=[40, 340])],
        "source": FORWARD,
    },
    "three views, no beam": MUONS
    | {
        "planes": [
            strips(
                [0, 1.05, -1.05] * 3, position=[0, 20, 40, 300, 320, 340, 600, 620, 640], half_size=400, resolution=0.1
            )
        ],
        "source": gun(4, 0.2, (80, 80, 0)),
    },
    "x and y, no beam": MUONS
    | {
        "planes": [strips([0, QUARTER] * 4, position=twice([0, 200, 400, 600]), half_size=500, resolution=0.5)],
        "source": gun(1, 0.25, (100, 100, 0)),
    },
    "strips, then one plane of pixels": MUONS
    | {
        "planes": [
            strips([0, QUARTER] * 3, position=[0, 10, 100, 110, 200, 210], half_size=20),
            {"position": 300, "half_size": 20, "resolution": 0.01, "layer_ids": [6]},
        ],
        "source": gun(5, 0.002, (4, 4, 0)),
    },
    "parallel strips": MUONS
    | {
        "planes": [strips([0] * 6, position=[0, 100, 200, 300, 400, 500], half_size=100)],
        "source": gun(4, 0.03, (20, 20, 0)),
    },
    "cosmic rays in a barrel": {  # with no material, since the true perigee leaves out the scattering before it
        "field": {"uniform": 1.0},
        "particles": {"mass": 0.1057, "typical_momentum": 4, "min_pt": 1},
        "cylinders": [
            strips([0, 0.1] * 3, radius=twice([200, 300, 400]), half_length=500, resolution=0.05, thickness=0)
        ],
        "source": gun(1, 0.1, (60, 0, 100), (0, -1, 0), (0, 450, 0)),
    },
}


def described(name):
    return tf.Detector(**DESCRIPTIONS[name])
