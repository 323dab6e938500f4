"""Search from each wire that no convincing track has yet, in rounds from the surest seeds to the least sure."""

from trackfit.core.arrays import Records
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.maths.vectors import dot, load
from trackfit.detector.field import field_at
from trackfit.detector.geometry import normal_at
from trackfit.detector.layers import PLANE
from trackfit.propagation.material_effects import FORWARD
from trackfit.tracking.layers.wires.best_first import search
from trackfit.tracking.layers.wires.curling import lies_on_ring
from trackfit.tracking.layers.wires.guides import plant_guide
from trackfit.tracking.layers.wires.layer_views import note_views
from trackfit.tracking.layers.wires.search_tree import Workspace
from trackfit.tracking.layers.wires.wire_candidates import Found, enter_leg, is_blind
from trackfit.tracking.layers.wires.wire_event import CLAIMED, NONE, are_parallel
from trackfit.tracking.layers.wires.wire_seeds import plant_seed, turn_round
from trackfit.tracking.layers.wires.wire_settings import WIRES

# Axial wires, which run along the field, show a track's circle whatever its height.
AXIAL_FROM_BEAM, AXIAL, STEREO, STEEP = range(4)


@routine
def find_candidates(work: Workspace, guides: Records, found: Found) -> int:
    """Fill the table, and return the number of candidates."""
    event, count, has_axial = work.event, 0, False
    note_views(work)
    for number in range(len(guides)):
        plant_guide(work, guides, number)
        count = _follow(work, found, count)
    for hit in range(len(event.hits)):
        has_axial |= _is_axial(work, hit)
    is_bent_from_beam = work.geometry.setup.has_beam and work.geometry.field.grid.peak > 0.0
    for kind in range(AXIAL_FROM_BEAM if is_bent_from_beam else AXIAL, STEEP + 1):
        max_slope = WIRES.steep_slope if kind == STEEP else WIRES.max_slope
        for hit in range(len(event.hits)):
            if _is_due(work, hit, kind, has_axial) and plant_seed(work, hit, kind == AXIAL_FROM_BEAM, max_slope):
                count = _follow(work, found, count)
    return count


@formula
def _is_due(work: Workspace, hit: int, kind: int, has_axial: bool) -> bool:
    """Whether a hit seeds in this round."""
    event = work.event
    if not event.lines[hit].is_wire or event.tries[hit] >= WIRES.max_tries:
        return False
    if kind == STEEP:
        return work.geometry.layers[event.hits[hit].layer].kind == PLANE and event.tries[hit] == 0
    if has_axial and not _is_axial(work, hit):
        return kind == STEREO and not event.is_on_ring[hit]
    return kind != STEREO


@formula
def _is_axial(work: Workspace, hit: int) -> bool:
    line = work.event.lines[hit]
    return line.is_wire != 0 and are_parallel(load(line.direction), field_at(work.geometry.field, load(line.center)))


@formula
def _follow(work: Workspace, found: Found, count: int) -> int:
    """Go out from the seed, then back over the whole track and beyond, and to and fro for as long as that adds hits.

    Each leg is a candidate, since a later one may also go astray. Returns their new count.
    """
    event, table = work.event, found.table
    sense, n_before, best, best_sense = FORWARD, 0, NONE, FORWARD
    for number in range(WIRES.max_legs):
        leg = search(work, sense, number == 0)
        if not leg.total > WIRES.min_leg_gain or count == len(table.costs):
            break
        n_hits = enter_leg(work, leg, found, count)
        if number == 0:
            for hit in table.hits[table.offsets[count] : table.offsets[count + 1]]:
                event.tries[hit] += 1
        if found.net_gains[count] > WIRES.convincing_gain:
            if best == NONE or found.net_gains[count] > found.net_gains[best]:
                best, best_sense = count, sense
            for hit in range(len(event.hits) if found.rings[count].radius else 0):
                event.is_on_ring[hit] |= lies_on_ring(event, hit, found.rings[count])
        count += found.net_gains[count] > 0.0
        # A leg that learnt its height only on the way, as from pixels after axial wires, has placed its hits badly.
        began_blind = is_blind(work.tree.stops[0], leg.track)
        if number > 0 and n_hits < n_before + WIRES.further_leg_hits and not began_blind:
            break
        turn_round(work, leg)
        sense, n_before = -sense, n_hits
    if best != NONE:
        _claim_hits(work, found, best, best_sense)
    return count


@formula
def _claim_hits(work: Workspace, found: Found, k: int, sense: float) -> None:
    """Keep a candidate's hits from seeding others, but not those of a curling track's way back.

    The seed may have lain on the true way back. The search then starts at the wrong height, but still has the right
    circle, and convinces with the axial wires alone. Only a seed on the other half of the circle can mend that.
    """
    for entry in range(found.table.offsets[k], found.table.offsets[k + 1]):
        hit, passage = found.table.hits[entry], found.passages[entry]
        normal = normal_at(work.geometry.layers[work.event.hits[hit].layer], load(passage.position))
        if found.rings[k].radius == 0.0 or sense * dot(normal, load(passage.heading)) > 0.0:
            work.event.tries[hit] = CLAIMED
