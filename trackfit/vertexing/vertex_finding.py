"""All vertexing for a run of events, step by step. Each event's result depends on that event alone."""

from collections.abc import Sequence

import numpy as np

from trackfit.core.arrays import Ints, Records, offsets_of
from trackfit.core.table import Table
from trackfit.detector.description import Beam, Detector
from trackfit.detector.field import Field
from trackfit.tracking.layers.arms.stubs import arms_of
from trackfit.tracking.result_tables import Refit
from trackfit.tracking.track_records import TRACK
from trackfit.vertexing.beam.beam_estimate import estimate_beams
from trackfit.vertexing.final_fit import assemble
from trackfit.vertexing.fitting.beam_spot import DESCRIBED, INFERRED, beam_spot_of, linearise_at_beam
from trackfit.vertexing.fitting.impacts import measure_impacts
from trackfit.vertexing.fitting.linearised_tracks import ASSUMED_SIGMA, LINEARISED
from trackfit.vertexing.primary.primary_finder import find_primaries
from trackfit.vertexing.refitting import at_their_vertices, replace_fits
from trackfit.vertexing.secondary.kinks import find_kinks
from trackfit.vertexing.secondary.secondary_finder import find_secondaries
from trackfit.vertexing.vertex_records import Found, public_columns
from trackfit.vertexing.vertex_times import vertex_times


def _beam_and_primaries(
    rows: Records, given: Table, field: Field, described: Beam | None, sigma: float
) -> tuple[Records, Records, Found]:
    """Each event's beam spot, its tracks linearised there, and its primary vertices.

    A described beam spot is replaced by one from the event's tracks only if they then make a primary vertex.
    """
    offsets = given.offsets
    beams, tracks, _ = estimate_beams(rows, offsets, field, described, sigma)
    tracks["time"], tracks["var_time"] = 0.0, np.inf
    if "time" in given:
        timed = np.flatnonzero(np.isfinite(given["time"]) & (given["sigma_time"] > 0.0))
        tracks["time"][timed], tracks["var_time"][timed] = given["time"][timed], given["sigma_time"][timed] ** 2
    primaries = find_primaries(tracks, offsets, beams)
    moved = np.flatnonzero(beams["source"] == INFERRED)
    empty = moved[primaries.offsets[moved] == primaries.offsets[moved + 1]]
    if described and len(empty):
        beams[empty] = beam_spot_of(described)
        linearise_at_beam(rows, offsets, field, beams, sigma, empty, tracks)
        beams["source"][empty] = DESCRIBED  # linearising has marked it as doubted again
        primaries = find_primaries(tracks, offsets, beams)
    return beams, tracks, primaries


def find_all(
    rows: Records, given: Table, detector: Detector, sigma: float, names: Sequence[str], refit: Refit | None = None
) -> dict[str, Table]:
    """The named tables, from TRACK rows. "pairs" are V0s whether they point back or not.

    `given` groups the rows by event, and has their TIME_COLUMNS if they have times. With a `refit`, the tracks of
    displaced vertices are fitted again from there, and so are those of primary ones if no beam led the fit there.
    """
    field, offsets = detector.geometry.field, given.offsets
    beams, tracks, primaries = _beam_and_primaries(rows, given, field, detector.beam, sigma)
    secondaries = find_secondaries(tracks, offsets, detector.geometry, beams, primaries)
    stops_short = not (detector.beam or detector.geometry.setup.surrounds) and primaries.offsets[-1] > 0
    members = tracks
    if refit and (secondaries.offsets[-1] or stops_short):
        wanted = primaries if stops_short else primaries._replace(offsets=np.zeros_like(primaries.offsets))
        first_fit = assemble(rows, tracks, offsets, field, beams, wanted, secondaries)[0]
        members = at_their_vertices(tracks, first_fit, refit, field)
    final, parents, weights = assemble(rows, members, offsets, field, beams, primaries, secondaries)
    pairs = final.decays[: final.decay_offsets[-1]]
    is_v0 = pairs["is_v0"] > 0
    found = {
        "vertices": (final.vertex_offsets, final.vertices),
        "vertex_tracks": (final.link_offsets, final.links),
        "pairs": (final.decay_offsets, pairs),
        "v0s": (final.decay_offsets, pairs) if is_v0.all() else (offsets_of(is_v0)[final.decay_offsets], pairs[is_v0]),
    }
    if "kinks" in names:
        radiate = detector.beam is not None and not arms_of(detector)
        kinks, kink_offsets = find_kinks(rows, tracks, offsets, field, beams, weights, radiate)
        found["kinks"] = kink_offsets, kinks
    if "impacts" in names:
        found["impacts"] = offsets, measure_impacts(tracks, field, final.vertices, parents, weights)
    tables = {name: table_of(given.events, *found[name]) for name in names}
    if "time" in given and "vertices" in tables:
        links = final.links[: final.link_offsets[-1]]
        tables["vertices"].columns.update(
            vertex_times(tables["vertices"], links, rows, given, detector.particles.usual_mass)
        )
    return tables


def table_of(events: Ints, offsets: Ints, rows: Records) -> Table:
    return Table(events, offsets, public_columns(rows[: offsets[-1]]))


def vertex_tables(rows: Records, tracks: Table, detector: Detector, refit: Refit | None = None) -> dict[str, Table]:
    """The tables of a reconstruction. Impact parameters are added to the tracks' columns."""
    tables = find_all(
        rows, tracks, detector, ASSUMED_SIGMA, ("vertices", "vertex_tracks", "v0s", "kinks", "impacts"), refit
    )
    tracks.columns.update(tables.pop("impacts").columns)
    return tables


def rehearse_vertexing(detector: Detector) -> None:
    """Call every kernel of `vertex_tables`, with no tracks."""
    rows, tracks = np.empty(0, TRACK), np.empty(0, LINEARISED)
    vertex_tables(rows, Table(np.zeros(1, np.int64), np.zeros(2, np.int64), {}), detector)
    replace_fits(tracks, np.empty(0, np.int64), rows, detector.geometry.field, tracks)
