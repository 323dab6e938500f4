"""A quick look at whether an event's hits touch, so that events of finished clusters cost next to nothing.

Each layer has a vector of probes, which are hits picked by their positions. Every hit is compared with those at once.
"""

from math import inf

import numpy as np

from trackfit.core.arrays import Bools, Floats, Ints, Record, Records
from trackfit.core.jit.kernel import formula, long_kernel
from trackfit.core.jit.lanes import DOUBLE_LANES, broadcast, each, keep, lanes_at, recall, room_for
from trackfit.core.maths.vectors import ZERO, Vec, dot, load, minus
from trackfit.propagation.navigation import NO_LAYER
from trackfit.tracking.sensor_clusters.touching import Reach, contacts_of, contacts_to_merge, is_within, reach_of

NO_HIT = -1
SCRAMBLE = Vec(1618.0339887, 1414.2135623, 1732.0508075)  # per mm; it turns a position into an arbitrary fraction
PROBE = (ZERO, 0.0, Reach(0.0, 0.0, 0.0))  # a position, a height and a reach
PROBE_ROWS = room_for(PROBE)


@long_kernel
def screen_events(layers: Records, setup: Record, hits: Records, offsets: Ints) -> Bools:
    """Whether each event may have hits to merge."""
    size, may_touch = DOUBLE_LANES * len(layers), np.zeros(len(offsets) - 1, np.bool_)
    probes, contacts, ranks = np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size, np.float64)
    values, counts = np.empty((len(layers), PROBE_ROWS, DOUBLE_LANES), np.float64), np.empty(len(layers), np.int64)
    for event in range(len(may_touch)):
        own, n_probes = hits[offsets[event] : offsets[event + 1]], 0
        _pick_probes(own, probes, ranks, counts)
        for layer in range(len(layers)):
            if counts[layer] > 1:
                probe = own[max(lanes_at(probes, DOUBLE_LANES * layer), 0)]
                reach = broadcast(reach_of(layers[layer], setup, probe), probe.height)
                keep(values[layer], (load(probe.position), probe.height, reach))
        for slot in range(size):
            contacts[slot], n_probes = 0, n_probes + (probes[slot] != NO_HIT)
        flat = is_flat(own)
        for place, hit in enumerate(own):
            if hit.layer != NO_LAYER and counts[hit.layer] > 1:
                position, height, reach = recall(values[hit.layer], PROBE)
                first = DOUBLE_LANES * hit.layer
                is_other = (lanes_at(probes, first) != place) & (lanes_at(probes, first) != NO_HIT)
                for lane in each(is_other & is_within(reach, minus(position, load(hit.position)), height - hit.height)):
                    contacts[first + lane] |= contacts_of(
                        layers[hit.layer], setup, own[probes[first + lane]], hit, flat
                    )[0]
        may_touch[event] = contacts_to_merge(contacts, n_probes // 2) != 0  # half the shares, since this is a sample
    return may_touch


@formula
def _pick_probes(hits: Records, probes: Ints, ranks: Floats, counts: Ints) -> None:
    """Also count each layer's hits. The picks do not depend on the order of the hits."""
    for slot in range(len(probes)):
        probes[slot], ranks[slot], counts[slot // DOUBLE_LANES] = NO_HIT, inf, 0
    for place, hit in enumerate(hits):
        if hit.layer != NO_LAYER:
            scrambled = abs(dot(load(hit.position), SCRAMBLE))
            slot, rank = DOUBLE_LANES * hit.layer + (int(scrambled) & DOUBLE_LANES - 1), scrambled - int(scrambled)
            probes[slot] = place if rank < ranks[slot] else probes[slot]
            ranks[slot] = min(rank, ranks[slot])
            counts[hit.layer] += 1


@formula
def is_flat(hits: Records) -> bool:
    """Whether all hits share their x, their y or their z."""
    for axis in range(3):
        place = 1
        while place < len(hits) and hits[place].position[axis] == hits[0].position[axis]:
            place += 1
        if place >= len(hits):
            return True
    return False
