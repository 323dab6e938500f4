"""Detectors of wires in each of the arrangements that the finder must serve, with a source for each."""

import numpy as np

import trackfit as tf
from tests.strip_detectors import MUONS, PIXELS, gun, strips, twice

COLLISIONS = {"collisions": {"multiplicity": 6, "min_pt": 0.2, "eta": [-1, 1]}, "noise": 20}
COLLIDER = {"field": {"uniform": 1.2}, "beam": {"sigma": [0.02, 0.02, 20]}, "source": COLLISIONS}
SUPERLAYERS = np.repeat([0, 0.06, 0, -0.06, 0], 4).tolist()


def wires(angles, pitch, resolution=0.15, **keys):
    offsets = [0.5 * pitch * (layer % 2) for layer in range(len(angles))]
    readout = {"angle": angles, "pitch": pitch, "offset": offsets}
    return {
        "wires": readout,
        "resolution": resolution,
        "material": "air",
        "thickness": pitch,
        "efficiency": 0.98,
        **keys,
    }


def chamber(angles, inner=250, pitch=18):
    return wires(angles, pitch, radius=[inner + pitch * layer for layer in range(len(angles))], half_length=900)


def stations(starts, layers, spacing):
    return [start + spacing * layer for start in starts for layer in range(layers)]


DESCRIPTIONS = {
    "all stereo": COLLIDER | {"cylinders": [chamber([0.07, -0.07] * 14)]},
    "all axial": COLLIDER | {"cylinders": [chamber([0] * 20)]},
    "pixels in a chamber": COLLIDER | {"cylinders": [PIXELS, chamber(SUPERLAYERS)]},
    "pixels in axial straws": COLLIDER | {"cylinders": [PIXELS, chamber([0] * 24, 400, 8)]},
    "strips in a chamber": COLLIDER
    | {"cylinders": [strips([0, 0.1] * 3, radius=twice([50, 90, 130]), half_length=400), chamber(SUPERLAYERS)]},
    "cosmic rays in a chamber": {
        "field": {"uniform": 1.0},
        "particles": {"mass": 0.1057, "min_pt": 0.5},
        "cylinders": [chamber(SUPERLAYERS)],
        "source": gun(1, 0.2, (120, 0, 200), (0, -1, 0), (0, 620, 0)),
    },
    "chamber with no field": COLLIDER | {"field": {"uniform": 0}, "cylinders": [chamber(SUPERLAYERS)]},
    "parallel tubes": MUONS
    | {
        "planes": [wires([0] * 8, 30, 0.1, position=stations([0, 300], 4, 26), half_size=500)],
        "source": gun(2, 0.15, (120, 120, 0)),
    },
    "crossed tubes": MUONS
    | {
        "planes": [
            wires(
                np.repeat([0, np.pi / 2] * 2, 3).tolist(),
                30,
                position=stations([0, 90, 500, 590], 3, 26),
                half_size=600,
            )
        ],
        "source": gun(1, 0.15, (120, 120, 0)),
    },
    "straws around a dipole": {
        "field": {"map": {"z": [1400, 1650, 1900, 2150, 2400], "by": [0, 0.6, 0.6, 0.6, 0]}},
        "beam": {"sigma": [1, 1, 2]},
        "particles": {"min_pt": 1},
        "planes": [
            wires(
                np.repeat([0, 0.09, -0.09, 0] * 4, 2).tolist(),
                10,
                position=stations(stations([700, 1100, 2600, 3000], 4, 40), 2, 9),
                half_size=[1200, 800],
            )
        ],
        "source": {"gun": {"count": 4, "momentum": [2, 10], "direction": [0, 0, 1], "divergence": 0.07}, "noise": 10},
    },
}


def described(name):
    return tf.Detector(**DESCRIPTIONS[name])
