"""Seeds from the tracks that pixels and strips make by themselves.

They reach wires that have no parallel neighbour, and they know where a track lies along wires that are all parallel.
"""

import numpy as np

from trackfit.core.arrays import Ints, Records
from trackfit.core.jit.kernel import routine
from trackfit.core.maths.vectors import cross, load, norm, unit
from trackfit.core.units import GEV_PER_TESLA_MM, NOISE
from trackfit.detector.field import field_at
from trackfit.propagation.propagator import start_track
from trackfit.propagation.state import diagonal, state_at
from trackfit.tracking.layers.wires.best_first import offer_choices
from trackfit.tracking.layers.wires.search_tree import Workspace, add_stop, clear_tree
from trackfit.tracking.layers.wires.wire_event import NONE
from trackfit.tracking.layers.wires.wire_seeds import seed_var_qop
from trackfit.tracking.layers.wires.wire_settings import WIRES

# The chord of a track from its first hit to its last, and the variance of those two places.
GUIDE = np.dtype([("start", "f8", 3), ("chord", "f8", 3), ("variance", "f8"), ("layer", "i8"), ("event", "i8")])


def make_guides(hits: Records, lines: Records, labels: Ints, owners: Ints) -> Records:
    """One for each track that has places on two layers, in the order of the events."""
    is_placed = (lines["half_length"] == 0.0) | lines["heading"].any(axis=1)
    rows = np.flatnonzero((labels != NOISE) & is_placed)
    rows = rows[np.lexsort((hits["u"][rows], hits["layer"][rows], labels[rows], owners[rows]))]
    tracks = owners[rows] * (labels.max(initial=0) + 1) + labels[rows]
    _, starts, counts = np.unique(tracks, return_index=True, return_counts=True)
    first, last = hits[rows[starts]], hits[rows[starts + counts - 1]]
    guides = np.empty(len(starts), GUIDE)
    guides["start"], guides["chord"] = first["position"], last["position"] - first["position"]
    guides["variance"] = np.sum(first["errors"][:, :3] + last["errors"][:, :3], axis=1)
    guides["layer"], guides["event"] = first["layer"], owners[rows[starts]]
    return guides[(first["layer"] != last["layer"]) & guides["chord"].any(axis=1)]


@routine
def plant_guide(work: Workspace, guides: Records, number: int) -> None:
    """Begin a tree along a chord. The track's hits are choices like any other, but its windows are narrow."""
    guide, geometry = guides[number], work.geometry
    start, chord = load(guide.start), load(guide.chord)
    var_qop = seed_var_qop(geometry.setup)
    turn_per_qop = GEV_PER_TESLA_MM * norm(cross(chord, field_at(geometry.field, start)))
    var_slope = guide.variance / norm(chord) ** 2 + (0.5 * turn_per_qop) ** 2 * var_qop + WIRES.guide_slope_error**2
    covariance = diagonal(guide.variance, guide.variance, var_slope, var_slope, var_qop)
    track = start_track(geometry, state_at(start, unit(chord), 0.0), covariance, guide.layer)
    clear_tree(work.tree)
    stop = add_stop(work.tree, track, work.event.views[guide.layer].first, 0.0, 0.0, 0)
    offer_choices(work, stop, NONE, 0.0, False)
