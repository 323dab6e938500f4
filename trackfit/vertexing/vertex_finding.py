"""All vertexing for a run of events, step by step. Each event's result depends on that event alone."""

import numpy as np

from trackfit.core.arrays import Ints, Records, offsets_of
from trackfit.core.table import Table
from trackfit.detector.description import Beam, Detector
from trackfit.detector.field import Field
from trackfit.vertexing.beam.beam_estimate import estimate_beams
from trackfit.vertexing.final_fit import assemble
from trackfit.vertexing.fitting.beam_spot import DESCRIBED, INFERRED, beam_spot_of, linearise_at_beam
from trackfit.vertexing.fitting.impacts import measure_impacts
from trackfit.vertexing.fitting.linearised_tracks import ASSUMED_SIGMA
from trackfit.vertexing.primary.primary_finder import find_primaries
from trackfit.vertexing.secondary.kinks import find_kinks
from trackfit.vertexing.secondary.secondary_finder import find_secondaries
from trackfit.vertexing.vertex_records import Found, public_columns


def _beam_and_primaries(
    rows: Records, offsets: Ints, field: Field, described: Beam | None, sigma: float
) -> tuple[Records, Records, Found]:
    """Each event's beam spot, its tracks linearised there, and its primary vertices.

    A described beam spot is replaced by one from the event's tracks only if they then make a primary vertex.
    """
    beams, tracks, _ = estimate_beams(rows, offsets, field, described, sigma)
    primaries = find_primaries(tracks, offsets, beams)
    moved = np.flatnonzero(beams["source"] == INFERRED).tolist() if described else []
    empty = np.array([event for event in moved if primaries.offsets[event] == primaries.offsets[event + 1]], np.int64)
    if len(empty):
        beams[empty] = beam_spot_of(described)
        linearise_at_beam(rows, offsets, field, beams, sigma, empty, tracks)
        beams["source"][empty] = DESCRIBED  # linearising has marked it as doubted again
        primaries = find_primaries(tracks, offsets, beams)
    return beams, tracks, primaries


def find_all(rows: Records, offsets: Ints, detector: Detector, sigma: float) -> dict[str, tuple[Ints, Records]]:
    """The offsets and the rows of each result, from TRACK rows. "pairs" are V0s whether they point back or not."""
    field = detector.geometry.field
    beams, tracks, primaries = _beam_and_primaries(rows, offsets, field, detector.beam, sigma)
    secondaries = find_secondaries(rows, tracks, offsets, field, beams, primaries)
    final, parents, weights = assemble(rows, tracks, offsets, field, beams, primaries, secondaries)
    kinks, kink_offsets = find_kinks(rows, tracks, offsets, field, beams, weights)
    pairs = final.decays[: final.decay_offsets[-1]]
    is_v0 = pairs["is_v0"] > 0
    return {
        "vertices": (final.vertex_offsets, final.vertices),
        "vertex_tracks": (final.link_offsets, final.links),
        "pairs": (final.decay_offsets, pairs),
        "v0s": (final.decay_offsets, pairs) if is_v0.all() else (offsets_of(is_v0)[final.decay_offsets], pairs[is_v0]),
        "kinks": (kink_offsets, kinks),
        "impacts": (offsets, measure_impacts(tracks, field, final.vertices, parents, weights)),
    }


def table_of(events: Ints, offsets: Ints, rows: Records) -> Table:
    return Table(events, offsets, public_columns(rows[: offsets[-1]]))


def vertex_tables(rows: Records, tracks: Table, detector: Detector) -> dict[str, Table]:
    """The tables of a reconstruction. Impact parameters are added to the tracks' columns."""
    found = find_all(rows, tracks.offsets, detector, ASSUMED_SIGMA)
    tracks.columns.update(public_columns(found["impacts"][1]))
    return {name: table_of(tracks.events, *found[name]) for name in ("vertices", "vertex_tracks", "v0s", "kinks")}
