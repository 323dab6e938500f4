"""All vertexing for a run of events, step by step. Each event's result depends on that event alone."""

from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Ints, Records, offsets_of
from trackfit.core.table import Table
from trackfit.detector.description import Detector
from trackfit.detector.field import Field
from trackfit.vertexing.beam.track_crossings import infer_beam_spots
from trackfit.vertexing.beam.transverse_fit import recentre
from trackfit.vertexing.final_fit import Assembled, assemble
from trackfit.vertexing.fitting.beam_spot import DESCRIBED, INFERRED, beam_spot_of, linearise_at_beam
from trackfit.vertexing.fitting.impacts import measure_impacts
from trackfit.vertexing.fitting.linearised_tracks import LINEARISED
from trackfit.vertexing.primary.primary_finder import find_primaries
from trackfit.vertexing.secondary.kinks import find_kinks
from trackfit.vertexing.secondary.secondary_finder import find_secondaries
from trackfit.vertexing.vertex_records import Found, public_columns

ASSUMED_SIGMA = 0.1  # mm, for tracks that have no covariance


class Vertexing(NamedTuple):
    assembled: Assembled
    impacts: Records
    kinks: Records
    kink_offsets: Ints


def _beam_and_primaries(
    rows: Records, offsets: Ints, field: Field, beam: Records, sigma: float
) -> tuple[Records, Records, Found]:
    """Each event's beam spot, its tracks linearised there, and its primary vertices.

    A described beam spot is replaced by one from the event's tracks only if they then make a primary vertex.
    """
    beams, tracks = beam.repeat(len(offsets) - 1), np.empty(len(rows), LINEARISED)
    sources, is_described = beams["source"], beam["source"][0] == DESCRIBED

    def relinearise_events(events: Ints) -> None:
        linearise_at_beam(rows, offsets, field, beams, sigma, events, tracks)

    if is_described:
        relinearise_events(np.arange(len(beams)))
        recentre(tracks, offsets, beams)
    changed = np.flatnonzero(sources != DESCRIBED)
    if len(changed):
        infer_beam_spots(rows, offsets, field, beams, sigma)
        relinearise_events(changed[sources[changed] != DESCRIBED])
    primaries = find_primaries(tracks, offsets, beams)
    if is_described and len(changed):
        empty = np.flatnonzero((sources == INFERRED) & (np.diff(primaries.offsets) == 0))
        if len(empty):
            beams[empty] = beam
            relinearise_events(empty)
            sources[empty] = DESCRIBED  # linearising has marked it as doubted again
            primaries = find_primaries(tracks, offsets, beams)
    return beams, tracks, primaries


def find_all(rows: Records, offsets: Ints, field: Field, beam: Records, sigma: float = ASSUMED_SIGMA) -> Vertexing:
    """Vertices of every kind, impact parameters and kinks, from TRACK rows."""
    beams, tracks, primaries = _beam_and_primaries(rows, offsets, field, beam, sigma)
    secondaries = find_secondaries(rows, tracks, offsets, field, beams, primaries)
    assembled, parents, weights = assemble(rows, tracks, offsets, field, beams, primaries, secondaries)
    kinks = find_kinks(rows, tracks, offsets, field, beams, weights)
    return Vertexing(assembled, measure_impacts(tracks, field, assembled.vertices, parents, weights), *kinks)


def table_of(events: Ints, offsets: Ints, rows: Records) -> Table:
    return Table(events, offsets, public_columns(rows[: offsets[-1]]))


def v0_table(events: Ints, found: Assembled, pointing: bool = True) -> Table:
    """The pairs of opposite charge that point back to a primary vertex, or all of them."""
    decays, offsets = found.decays[: found.decay_offsets[-1]], found.decay_offsets
    if pointing and not decays["is_v0"].all():
        decays, offsets = decays[decays["is_v0"] > 0], offsets_of(decays["is_v0"])[offsets]
    return table_of(events, offsets, decays)


def vertex_tables(rows: Records, table: Table, detector: Detector) -> dict[str, Table]:
    """The tables of a reconstruction. Impact parameters are added to `table`, which holds the tracks."""
    found = find_all(rows, table.offsets, detector.geometry.field, beam_spot_of(detector.beam))
    events, assembled = table.events, found.assembled
    table.columns.update(public_columns(found.impacts))
    return {
        "vertices": table_of(events, assembled.vertex_offsets, assembled.vertices),
        "vertex_tracks": table_of(events, assembled.link_offsets, assembled.links),
        "v0s": v0_table(events, assembled),
        "kinks": table_of(events, found.kink_offsets, found.kinks),
    }
