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
from trackfit.tracking.gas.gas_settings import GasSettings
from trackfit.tracking.three_points import chord_of, helix_at_end


@routine
def helix_seed(
    volume: Volume, settings: GasSettings, points: Floats, near: Ints, seed: int, radius2: float
) -> tuple[State, int]:
    """Of the helices from a hit through two others, the one that meets most near hits, and their number."""
    centre, reach = load(points[seed]), settings.helix_reach * volume.medium.spacing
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
            is_bent = chord.side**2 >= settings.min_bend * radius2
            if not (is_bent and settings.min_half_turn < abs(half_turn) < settings.max_half_turn):
                continue
            helix = helix_at_end(chord, end, axis, half_turn, chord.flat * asin(half_turn) / half_turn)
            if not _meets(settings, helix, centre, centre, radius2):
                continue
            count = 0
            for other in near:
                count += _meets(settings, helix, load(points[other]), centre, radius2)
            if count > most:
                there = moved(helix, path_to_point(helix, centre))
                best, most = state_at(centre, there.direction, -helix.rate / (GEV_PER_TESLA_MM * norm(field))), count
    return best, most


@routine
def _meets(settings: GasSettings, helix: Helix, point: Vec, centre: Vec, radius2: float) -> bool:
    residual, offset = minus(moved(helix, path_to_point(helix, point)).position, point), minus(point, centre)
    return dot(residual, residual) < 8.0 * radius2 + settings.helix_tolerance**2 * dot(offset, offset)
