"""All vertexing for a run of events, step by step. Each event's result depends on that event alone."""

import numpy as np

from trackfit.core.arrays import Ints, Records, offsets_of
from trackfit.core.table import Table
from trackfit.detector.description import Detector
from trackfit.detector.field import Field
from trackfit.vertexing.beam.track_crossings import infer_beam_spots
from trackfit.vertexing.beam.transverse_fit import recentre
from trackfit.vertexing.final_fit import assemble
from trackfit.vertexing.fitting.beam_spot import DESCRIBED, INFERRED, beam_spot_of, linearise_at_beam
from trackfit.vertexing.fitting.impacts import measure_impacts
from trackfit.vertexing.fitting.linearised_tracks import LINEARISED
from trackfit.vertexing.primary.primary_finder import find_primaries
from trackfit.vertexing.secondary.kinks import find_kinks
from trackfit.vertexing.secondary.secondary_finder import find_secondaries
from trackfit.vertexing.vertex_records import Found, public_columns

ASSUMED_SIGMA = 0.1  # mm, for tracks that have no covariance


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


def find_all(rows: Records, offsets: Ints, detector: Detector, sigma: float) -> dict[str, tuple[Ints, Records]]:
    """The offsets and the rows of each result, from TRACK rows. "pairs" are V0s whether they point back or not."""
    field = detector.geometry.field
    beams, tracks, primaries = _beam_and_primaries(rows, offsets, field, beam_spot_of(detector.beam), sigma)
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
