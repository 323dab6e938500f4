"""The layer that a hit is given."""

import numpy as np

import trackfit as tf
from trackfit.core.table import Table
from trackfit.propagation.navigation import NO_LAYER
from trackfit.tracking.measurements import locate

PLANE = {"normal": [1, 0, 0], "half_size": 100}
SENSORS = PLANE | {"position": [0, 100, 300], "thickness": 0.3, "resolution": 0.1}
WALL = PLANE | {"position": 153, "thickness": 100}


def layers_at(*xs):
    detector = tf.load_detector({"field": {"uniform": 0}, "planes": [SENSORS, WALL]})
    columns = {"x": np.array(xs, float), "y": np.zeros(len(xs)), "z": np.zeros(len(xs))}
    return locate(Table(np.array([0]), np.array([0, len(xs)]), columns), detector.geometry)["layer"].tolist()


def test_a_hit_in_a_thick_wall_is_on_no_layer_whatever_hits_are_beside_it():
    assert layers_at(105) == [NO_LAYER]
    assert layers_at(105, 300, 100, 95, 0) == [NO_LAYER, 3, 1, 1, 0]
