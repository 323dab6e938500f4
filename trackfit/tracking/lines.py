"""Hits on strips and wires, each of which is a line, as kernels read them.

LINE rows stand beside the HIT rows, one for each hit. Where a detector has pixels alone, kernels get None in their
place, and numba then compiles nothing of what follows an `if lines is not None`.

A line's HIT row holds its place: the point at which its track passes it, as far as that is known, with the errors of
that point. Places only put a track's hits in order and start its fit.
"""

import numpy as np

from trackfit.core.arrays import Record
from trackfit.core.jit.kernel import formula
from trackfit.core.jit.lanes import where
from trackfit.core.maths.covariance3 import Covariance3, plus_outer
from trackfit.core.maths.vectors import Vec, load, store
from trackfit.engine.objective import TAIL_FREEDOM, TAIL_POWER
from trackfit.propagation.line_crossing import Line
from trackfit.tracking.measurements import covariance_of

# The fit starts from places with their errors widened 30-fold. Stereo wires would then pull a curved track along them,
# beyond the filter's linear range, and z0 came out a fifth wider. So a wire's place states this share of its variances.
WIRE_SHARE = 0.02

LINE = np.dtype(
    [
        ("center", "f8", 3),
        ("half_length", "f8"),  # 0 for a hit that is a point
        ("direction", "f8", 3),
        ("variance", "f8"),  # of the coordinate in a strip's sensor, or of a wire's drift radius
        ("normal", "f8", 3),  # of a strip's sensor; zero for a wire
        ("radius", "f8"),  # of the drift
        ("heading", "f8", 3),  # the track's direction at the place; zero until the hit is placed
        ("side", "f8"),  # the membership of "the wire lies left of that heading", less that of "right"
        ("unmeasured", "f8", 3),  # the direction that the hit's track does not measure, or zero
        ("is_wire", "i8"),
        ("rank", "i8"),  # the hit's place along its track, from 1, if the finder knows it; otherwise 0
    ],
    align=True,
)


@formula
def line_of(row: Record) -> Line:
    return Line(load(row.center), load(row.direction), load(row.normal))


@formula
def place_hit(
    hit: Record, line: Record, position: Vec, heading: Vec, var_across: float, var_along: float, wanted: bool = True
) -> None:
    """Note where a track passes a line, and how well that is known. A wire's `side` then refers to this heading."""
    share = where(line.is_wire != 0, WIRE_SHARE, 1.0)
    var_across, var_along = share * var_across, share * var_along
    errors = plus_outer(Covariance3(var_across, var_across, var_across, 0.0, 0.0, 0.0), load(line.direction), var_along)
    before = load(hit.position), load(line.heading), covariance_of(hit)
    position, heading, errors = where(wanted, (position, heading, errors), before)
    store(hit.position, position)
    store(line.heading, heading)
    hit.errors[0], hit.errors[1], hit.errors[2], hit.errors[3], hit.errors[4], hit.errors[5] = errors


@formula
def side_of(distance: float, radius: float, variance: float) -> float:
    """Left and right are rivals for a wire's hit. This is the left's fuzzy membership less the right's."""
    scale = TAIL_FREEDOM * variance
    odds = min((scale + (distance + radius) ** 2) / (scale + (distance - radius) ** 2), 1e4) ** TAIL_POWER
    return (odds - 1.0) / (odds + 1.0)


@formula
def side_variance(radius: float, side: float) -> float:
    """What the doubt between left and right adds to a wire's variance."""
    return radius * radius * (1.0 - side * side)
