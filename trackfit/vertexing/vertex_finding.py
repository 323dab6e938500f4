"""All vertexing for a run of events, step by step. Each event's result depends on that event alone."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Ints, Records, offsets_of
from trackfit.core.table import Table
from trackfit.detector.description import Beam, Detector
from trackfit.detector.field import Field
from trackfit.detector.geometry import SMALLEST_BEAM_SIGMA
from trackfit.vertexing.assembly import Assembled, assemble
from trackfit.vertexing.fitting.beam_spot import DESCRIBED, INFERRED, UNKNOWN, WIDE_OPEN, region_row, trace_back
from trackfit.vertexing.fitting.impacts import measure_impacts
from trackfit.vertexing.fitting.linearised_tracks import RAY
from trackfit.vertexing.primary.primary_finder import find_primaries
from trackfit.vertexing.primary.recentring import recentre
from trackfit.vertexing.primary.spot_inference import infer_regions
from trackfit.vertexing.secondary.kinks import find_kinks
from trackfit.vertexing.secondary.secondary_finder import find_secondaries
from trackfit.vertexing.vertex_records import Found, public_columns

ASSUMED_SIGMA = 0.1  # mm, for tracks that have no covariance


class Vertexing(NamedTuple):
    assembled: Assembled
    impacts: Records
    kinks: Records
    kink_offsets: Ints


@lru_cache(maxsize=32)
def region_of(beam: Beam | None) -> Records:
    """An array of one REGION."""
    if beam is None:
        return region_row(np.zeros(3), np.full(3, WIDE_OPEN), UNKNOWN)
    return region_row(np.array(beam.center), np.maximum(beam.sigma, SMALLEST_BEAM_SIGMA), DESCRIBED)


def _find_collisions(
    rows: Records, offsets: Ints, field: Field, region: Records, sigma: float
) -> tuple[Records, Records, Found]:
    """Each event's luminous region, its tracks traced back to that, and its primary vertices.

    A described region gives way to an event's tracks only if they then make a collision.
    """
    regions, rays = region.repeat(len(offsets) - 1), np.empty(len(rows), RAY)
    sources, is_described = regions["source"], region["source"][0] == DESCRIBED

    def trace(events: Ints) -> None:
        trace_back(rows, offsets, field, regions, sigma, events, rays)

    if is_described:
        trace(np.arange(len(regions)))
        recentre(rays, offsets, regions)
    changed = np.flatnonzero(sources != DESCRIBED)
    if len(changed):
        infer_regions(rows, offsets, field, regions, sigma)
        trace(changed[sources[changed] != DESCRIBED])
    primaries = find_primaries(rays, offsets, regions)
    if is_described and len(changed):
        empty = np.flatnonzero((sources == INFERRED) & (np.diff(primaries.offsets) == 0))
        if len(empty):
            regions[empty] = region
            trace(empty)
            sources[empty] = DESCRIBED  # though tracing doubts it again
            primaries = find_primaries(rays, offsets, regions)
    return regions, rays, primaries


def find_all(rows: Records, offsets: Ints, field: Field, region: Records, sigma: float = ASSUMED_SIGMA) -> Vertexing:
    """Vertices of every kind, impact parameters and kinks, from TRACK rows."""
    regions, rays, primaries = _find_collisions(rows, offsets, field, region, sigma)
    secondaries = find_secondaries(rows, rays, offsets, field, regions, primaries)
    assembled, parents, shares = assemble(rows, rays, offsets, field, regions, primaries, secondaries)
    kinks = find_kinks(rows, rays, offsets, field, regions, shares)
    return Vertexing(assembled, measure_impacts(rays, field, assembled.vertices, parents, shares), *kinks)


def table_of(events: Ints, offsets: Ints, rows: Records) -> Table:
    return Table(events, offsets, public_columns(rows[: offsets[-1]]))


def v0_table(events: Ints, found: Assembled, pointing: bool = True) -> Table:
    """The pairs of opposite charge that point back to a primary vertex, or all of them."""
    decays, offsets = found.decays[: found.decay_offsets[-1]], found.decay_offsets
    if pointing and not decays["is_v0"].all():
        decays, offsets = decays[decays["is_v0"] > 0], offsets_of(decays["is_v0"])[offsets]
    return table_of(events, offsets, decays)


def vertex_tables(rows: Records, tracks: Table, detector: Detector) -> dict[str, Table]:
    """The tables of a reconstruction. Impact parameters are added to the tracks' columns."""
    found = find_all(rows, tracks.offsets, detector.geometry.field, region_of(detector.beam))
    events, assembled = tracks.events, found.assembled
    tracks.columns.update(public_columns(found.impacts))
    return {
        "vertices": table_of(events, assembled.vertex_offsets, assembled.vertices),
        "vertex_tracks": table_of(events, assembled.link_offsets, assembled.links),
        "v0s": v0_table(events, assembled),
        "kinks": table_of(events, found.kink_offsets, found.kinks),
    }
