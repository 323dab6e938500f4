"""Seeds for tracks that turn too far between their hits for a line to meet them."""

from math import asin

from trackfit.core.arrays import Floats, Ints
from trackfit.core.jit.kernel import routine
from trackfit.core.maths.vectors import Vec, across, dot, load, minus, norm, unit
from trackfit.core.units import GEV_PER_TESLA_MM
from trackfit.detector.field import field_at
from trackfit.detector.gas import Volume
from trackfit.propagation.helix import Helix, moved, path_to_point
from trackfit.propagation.state import State, state_at
from trackfit.tracking.three_points import chord_of, helix_at_end

NEIGHBOUR_REACH = 1.6  # spacings from a hit to the next on its helix
SLIGHTEST, SHARPEST = 0.03, 0.45  # the sine of half the turn between hits; for less, a line will do
CLEAR_BEND = 12.0  # a squared offset from the line, in squared tube radii, that the hits' errors seldom give
MISS = 0.02  # mm by which a hit may miss the helix for each mm from the seed, beyond its own errors
MIN_ON_CURL = 4  # hits; any three lie on a circle


@routine
def helix_seed(volume: Volume, points: Floats, near: Ints, seed: int, tube: float) -> tuple[State, int]:
    """Of the helices from a hit through two others, the one that meets most near hits, and their number."""
    centre, reach = load(points[seed]), NEIGHBOUR_REACH * volume.medium.spacing
    field = field_at(volume.field, centre)
    axis, best, most = unit(field), state_at(centre, Vec(0.0, 0.0, 1.0), 0.0), 0
    for second in near:
        middle = load(points[second])
        if norm(minus(middle, centre)) > reach:
            continue
        for third in near:
            end = load(points[third])
            if dot(minus(end, middle), minus(middle, centre)) <= 0.0:
                continue
            chord = chord_of(centre, middle, end, axis, across(axis))
            half_turn = 0.5 * chord.flat * chord.side / chord.lever
            if not SLIGHTEST < abs(half_turn) < SHARPEST or chord.side**2 < CLEAR_BEND * tube:
                continue
            helix = helix_at_end(chord, end, axis, half_turn, chord.flat * asin(half_turn) / half_turn)
            if not _meets(helix, centre, centre, tube):
                continue
            count = 0
            for other in near:
                count += _meets(helix, load(points[other]), centre, tube)
            if count > most:
                there = moved(helix, path_to_point(helix, centre))
                best, most = state_at(centre, there.direction, -helix.rate / (GEV_PER_TESLA_MM * norm(field))), count
    return best, most


@routine
def _meets(helix: Helix, point: Vec, centre: Vec, tube: float) -> bool:
    miss, offset = minus(moved(helix, path_to_point(helix, point)).position, point), minus(point, centre)
    return dot(miss, miss) < 8.0 * tube + MISS**2 * dot(offset, offset)
