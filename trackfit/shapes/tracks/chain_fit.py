"""Fit shapes to chains: positions along a curve, in their order."""

from collections.abc import Callable
from functools import cache
from math import atan2, cos, pi, sin, sqrt

import numpy as np

from trackfit.core.arrays import Floats, Ints
from trackfit.core.jit.kernel import formula, kernel, routine, variant
from trackfit.core.maths.vectors import Vec, across, cross, dot, minus, norm, scaled, shifted, unit
from trackfit.shapes.models.frame import hypotenuse, position, set_frame, to_frame, vector
from trackfit.shapes.models.helical import GROWTH, GROWTH_STEP, RADIUS, RISE
from trackfit.shapes.models.least_squares import StopRule, make_workspace
from trackfit.shapes.models.model import FIRST, LAST, ORIGIN, SIGMA, SPAN, U, V, W
from trackfit.shapes.models.shape_geometry import FreeParameters, ShapeGeometry

STOP_RULE = StopRule(16, 0.02)
CHORD_SHARES = (0.25, 0.08, 0.02)  # of a chain: long chords have precise directions, and short ones skip no turn


@cache
def chain_kernel(geometry: ShapeGeometry) -> Callable[..., Ints]:
    refit, project, length = geometry.refit, geometry.project, geometry.length
    start = _helical_start if geometry.has_turns else _arc_start(geometry)

    @variant(kernel, project)
    def fit_chains(
        models: Floats, columns: Floats, starts: Ints, stops: Ints, free: FreeParameters, sample_size: int
    ) -> Ints:
        """Fit model k to the columns starts[k]:stops[k], and return the place in each chain that it misses most.

        Its SIGMA is left as the chain's rms distance, or infinite if there is no fit, and SPAN as its length.
        """
        workspace, worst = make_workspace(), np.zeros(len(models), np.int64)
        places, weights = np.empty(columns.shape[1] + 3, np.int64), np.empty(columns.shape[1], np.float64)
        for k in range(len(models)):
            model, count = models[k], stops[k] - starts[k]
            model[SIGMA] = np.inf
            if not start(model, columns, starts[k], count, free, places[:sample_size]):
                continue
            for j in range(count):
                places[j], weights[j] = starts[k] + j, 1.0
            refit(model, columns, places[:count], weights, free, STOP_RULE, workspace)
            first, last, total, largest = np.inf, -np.inf, 0.0, 0.0
            for j in range(count):
                square, t = project(model, columns, starts[k] + j)
                first, last, total = min(first, t), max(last, t), total + square
                if square > largest and count <= 5 * j <= 4 * count:
                    worst[k], largest = j, square
            model[FIRST], model[LAST] = first, last
            model[SIGMA], model[SPAN] = sqrt(total / count), length(model, last) - length(model, first)
        return worst

    return fit_chains


def _arc_start(geometry: ShapeGeometry) -> Callable[..., bool]:
    through = geometry.through
    assert through is not None

    @variant(formula, through)
    def start(model: Floats, columns: Floats, first: int, count: int, free: FreeParameters, sample: Ints) -> bool:
        """The curve through a few positions, the first of which is the middle one."""
        sample[0], sample[-1] = first + count // 2, first + count // 6
        sample[1] = first + (5 * count) // 6 if count > 2 else first
        return count >= len(sample) and through(model, columns, sample)

    return start


@routine
def _helical_start(model: Floats, columns: Floats, first: int, count: int, free: FreeParameters, sample: Ints) -> bool:
    """The best of the helices or spirals that chords of several lengths suggest."""
    widens, best, least = False, 0, np.inf
    for step in free.steps:
        widens |= step == GROWTH_STEP
    for attempt in range(len(CHORD_SHARES) + 1):
        is_last = attempt == len(CHORD_SHARES)
        stride = best if is_last else max(int(CHORD_SHARES[attempt] * count), 1)
        if stride > 0 and count - stride >= 3 and _find_axis(model, columns, first, first + count - stride, stride):
            misfit = _unwind(model, columns, first, count, widens)
            if misfit < least:
                best, least = stride, misfit
    return best > 0


@formula
def _find_axis(model: Floats, columns: Floats, first: int, stop: int, stride: int) -> bool:
    """Set the frame. Equal chords of a helix point to a circle about its axis, and their bisectors meet on that."""
    area, start = Vec(0.0, 0.0, 0.0), unit(minus(position(columns, first + stride), position(columns, first)))
    before = area
    for i in range(first + 1, stop):
        change = minus(unit(minus(position(columns, i + stride), position(columns, i))), start)
        area, before = shifted(area, cross(before, change), 1.0), change
    if not norm(area) > 0.0:
        return False
    u, origin = across(unit(area)), position(columns, first)
    v = cross(unit(area), u)
    uu = uv = vv = along_u = along_v = 0.0
    for i in range(first, stop):
        chord = minus(position(columns, i + stride), position(columns, i))
        middle, a, b = shifted(minus(position(columns, i), origin), chord, 0.5), dot(chord, u), dot(chord, v)
        level = a * dot(middle, u) + b * dot(middle, v)
        uu, uv, vv, along_u, along_v = uu + a * a, uv + a * b, vv + b * b, along_u + a * level, along_v + b * level
    scale = 1.0 / (uu * vv - uv * uv)
    origin = shifted(
        shifted(origin, u, scale * (vv * along_u - uv * along_v)), v, scale * (uu * along_v - uv * along_u)
    )
    set_frame(model, origin, u, v)
    return True


@formula
def _unwind(model: Floats, columns: Floats, first: int, count: int, widens: bool) -> float:
    """Fit the radius and the height as straight lines in the angle. Returns the mean squared miss."""
    angle = start = t = tt = r = rt = rr = h = ht = hh = 0.0
    for j in range(count):
        point = to_frame(model, columns, first + j)
        radius, azimuth = hypotenuse(point.x, point.y), atan2(point.y, point.x)
        angle = azimuth + 2 * pi * np.floor((angle - azimuth) / (2 * pi) + 0.5)
        start = angle if j == 0 else start
        t, r, h = t + angle / count, r + radius / count, h + point.z / count
        tt, rt, ht = tt + angle * angle / count, rt + radius * angle / count, ht + point.z * angle / count
        rr, hh = rr + radius * radius / count, hh + point.z * point.z / count
    variance = tt - t * t
    model[RADIUS], model[RISE] = r, (ht - h * t) / variance
    model[GROWTH] = (rt - r * t) / variance if widens else 0.0
    model[FIRST], model[LAST] = min(start, angle) - t, max(start, angle) - t
    u = shifted(scaled(vector(model, U), cos(t)), vector(model, V), sin(t))
    set_frame(model, shifted(vector(model, ORIGIN), vector(model, W), h), u, cross(vector(model, W), u))
    return rr - r * r + hh - h * h - variance * (model[RISE] ** 2 + model[GROWTH] ** 2)
