"""The frame of a curve.

Every curve is drawn in a frame of its own (an origin and unit vectors u, v, w) from a few scalars such as a radius.
A fit changes it by steps: shifts along and turns about u, v and w, and changes of the scalars. No direction in space is
special, so there are no singular ones. Points in the plane have z = 0.
"""

from math import sqrt

import numpy as np
from numpy.typing import ArrayLike

from trackfit.core.arrays import Floats
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.maths.vectors import Vec, cross, dot, minus, rejected, shifted, unit
from trackfit.shapes.models.model import FIRST_SCALAR_STEP, MAX_SCALARS, ORIGIN, RESIDUAL, SCALARS, WIDTH, U, V, W

SHIFT_U, SHIFT_V, SHIFT_W, TURN_U, TURN_V, TURN_W = range(FIRST_SCALAR_STEP)


def in_space(values: ArrayLike) -> Floats:
    """Vectors of the plane or of space, with three components."""
    values = np.asarray(values, float)
    return values if values.shape[-1] == 3 else np.concatenate([values, np.zeros((*values.shape[:-1], 1))], axis=-1)


def as_vec(values: ArrayLike) -> Vec:
    """One vector of the plane or of space, in Python's own floats, with which Python is quickest."""
    return Vec(*[*np.asarray(values, float).tolist(), 0.0][:3])


def framed_model(origin: ArrayLike, u: ArrayLike, w: ArrayLike) -> Floats:
    """A model whose frame has w, and as nearly as possible u, along the given vectors."""
    model, normal = np.zeros(WIDTH), unit(as_vec(w))
    along = unit(rejected(as_vec(u), normal))
    model[ORIGIN:SCALARS] = *as_vec(origin), *along, *cross(normal, along), *normal
    return model


def from_frame(model: Floats, u: ArrayLike, v: ArrayLike, w: ArrayLike) -> Floats:
    """The positions in space that have these coordinates in a model's frame."""
    u, v, w = (np.asarray(each)[..., None] for each in (u, v, w))
    return model[ORIGIN:U].T + (u * model[U:V].T + v * model[V:W].T + w * model[W:SCALARS].T)


@formula
def vector(model: Floats, slot: int) -> Vec:
    return Vec(model[slot], model[slot + 1], model[slot + 2])


@formula
def out_of_frame(model: Floats, point: Vec) -> Vec:
    """`from_frame` for one point, in compiled code."""
    in_plane = shifted(shifted(vector(model, ORIGIN), vector(model, U), point.x), vector(model, V), point.y)
    return shifted(in_plane, vector(model, W), point.z)


@formula
def position(columns: Floats, i: int) -> Vec:
    return Vec(columns[0, i], columns[1, i], columns[2, i])


@formula
def to_frame(model: Floats, columns: Floats, i: int) -> Vec:
    """Point i, as its u, v and w."""
    return into_frame(model, position(columns, i))


@formula
def into_frame(model: Floats, point: Vec) -> Vec:
    offset = minus(point, vector(model, ORIGIN))
    return Vec(dot(offset, vector(model, U)), dot(offset, vector(model, V)), dot(offset, vector(model, W)))


@formula
def set_frame(model: Floats, origin: Vec, u: Vec, v: Vec) -> None:
    model[ORIGIN], model[ORIGIN + 1], model[ORIGIN + 2] = origin
    model[U], model[U + 1], model[U + 2] = u
    model[V], model[V + 1], model[V + 2] = v
    model[W], model[W + 1], model[W + 2] = cross(u, v)


@routine
def move_curve(model: Floats, step: Floats) -> None:
    """Take one step of each kind at once."""
    u, v, w = vector(model, U), vector(model, V), vector(model, W)
    origin = shifted(vector(model, ORIGIN), u, step[SHIFT_U])
    origin = shifted(shifted(origin, v, step[SHIFT_V]), w, step[SHIFT_W])
    turn = shifted(shifted(shifted(minus(u, u), u, step[TURN_U]), v, step[TURN_V]), w, step[TURN_W])
    new_u = unit(_turned(u, turn))
    set_frame(model, origin, new_u, unit(rejected(_turned(v, turn), new_u)))
    for scalar in range(MAX_SCALARS):
        model[SCALARS + scalar] += step[FIRST_SCALAR_STEP + scalar]


@formula
def _turned(a: Vec, turn: Vec) -> Vec:
    """Cayley's rotation, which needs no trigonometry. Small turns are in radians."""
    swing = cross(turn, a)
    return shifted(a, shifted(swing, cross(turn, swing), 0.5), 1.0 / (1.0 + 0.25 * dot(turn, turn)))


@formula
def rigid_slopes(row: Floats, point: Vec, normal: Vec, residual: float) -> None:
    """Fill in how far each shift and turn moves the curve along a normal, near a point given in its frame."""
    row[SHIFT_U], row[SHIFT_V], row[SHIFT_W] = normal
    row[TURN_U], row[TURN_V], row[TURN_W] = cross(point, normal)
    row[RESIDUAL] = residual


@formula
def hypotenuse(a: float, b: float) -> float:
    """Faster than the library's, which guards against overflow."""
    return sqrt(a * a + b * b)
