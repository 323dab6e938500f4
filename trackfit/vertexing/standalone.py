"""Vertexing outside a reconstruction, in threads. `tracks` is a table whose column "rows" holds TRACK rows."""

import awkward as ak
import numpy as np

from trackfit.core.arrays import Bools, Floats, Records, offsets_of
from trackfit.core.table import Table
from trackfit.core.threads import run_threaded, split_events
from trackfit.detector.description import Beam, Detector
from trackfit.detector.field import Field
from trackfit.tracking.result_tables import Refit
from trackfit.vertexing.fitting.adaptive_fit import fit_each, masses_of
from trackfit.vertexing.fitting.beam_spot import beam_spot_of
from trackfit.vertexing.fitting.impacts import linearise_all, measure_impacts
from trackfit.vertexing.vertex_finding import find_all, table_of
from trackfit.vertexing.vertex_records import NO_VERTEX


def find_tables(
    tracks: Table, detector: Detector, sigma: float, workers: int | None, names: list[str], refit: Refit | None = None
) -> list[Table]:
    """The named results of `find_all`. The events are numbered by their places."""

    def find(part: Table) -> list[Table]:
        first = tracks.offsets[part.events[0]] if len(part) else 0
        own = (lambda index, masses, origins: refit(first + index, masses, origins)) if refit else None
        return list(find_all(part["rows"], part, detector, sigma, names, own).values())

    return [
        Table.concatenate(parts)
        for parts in zip(*run_threaded(find, split_events(tracks, workers), workers), strict=True)
    ]


def with_tracks(vertices: Table, links: Table) -> ak.Array:
    """A list of vertices for each event, each with its links in the field `tracks`."""
    columns, n_vertices = dict(links.columns), vertices.offsets[-1]
    counts = np.bincount(vertices.offsets[:-1].repeat(links.counts) + columns.pop("vertex_id"), minlength=n_vertices)
    nested = Table(np.arange(n_vertices), offsets_of(counts), columns).to_awkward().layout
    lists = vertices.to_awkward().layout
    records = ak.contents.RecordArray([*lists.content.contents, nested], [*lists.content.fields, "tracks"])
    return ak.Array(lists.copy(content=records))


def fit_events(
    tracks: Table, field: Field, beam: Beam | None, sigma: float, estimate: bool, robust: bool, workers: int | None
) -> tuple[Records, ...]:
    """`fit_each`, with the beam as a constraint if one is given."""

    def fit(part: Table) -> tuple[Records, Records, Floats]:
        return fit_each(part["rows"], part.offsets, field, beam_spot_of(beam)[0], sigma, estimate, robust)

    parts = run_threaded(fit, split_events(tracks, workers), workers)
    return parts[0] if len(parts) == 1 else tuple(map(np.concatenate, zip(*parts, strict=True)))


def impacts_from(vertices: Records, tracks: Table, field: Field, sigma: float, memberships: Floats) -> Table:
    """Each track's impact parameters from its event's one vertex, in whose fit it had this membership."""
    parents = np.where(np.isnan(vertices["x"]), NO_VERTEX, np.arange(len(tracks))).repeat(tracks.counts)
    impacts = measure_impacts(linearise_all(tracks["rows"], field, sigma), field, vertices, parents, memberships)
    table = table_of(tracks.events, tracks.offsets, impacts)
    del table.columns["primary_id"]
    return table


def lacks_covariance(rows: Records) -> Bools:
    return np.isnan(rows["state_covariance"][:, 0, 0])


def momentum_covariances(vertices: Records, links: Records, tracks: Table) -> Floats:
    """For each link of `fit_events`, with the part that comes from the vertex's errors. NaN where it is not known."""
    jacobians, errors = links["by_position"], np.repeat(vertices["covariance"], tracks.counts, 0)
    covariances = links["own_covariance"] + jacobians @ errors @ jacobians.transpose(0, 2, 1)
    covariances[lacks_covariance(tracks["rows"]) | (tracks["rows"]["charge"] == 0)] = np.nan
    return covariances


def member_masses(vertices: Records, links: Records, tracks: Table, masses: Floats) -> tuple[Floats, Floats]:
    """The invariant mass of each vertex's members and its error, from a mass for each link. NaN where not known."""
    is_member, is_straight = links["membership"] >= 0.5, tracks["rows"]["charge"] == 0
    mass, error = masses_of(vertices, links[is_member], offsets_of(is_member)[tracks.offsets], masses[is_member])
    mass[tracks.owners[is_member & is_straight]] = np.nan
    error[tracks.owners[is_member & (is_straight | lacks_covariance(tracks["rows"]))]] = np.nan
    return mass, error
