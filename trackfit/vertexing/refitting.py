"""Fit tracks again for the vertices that they come from: from there on, and as their species."""

import numpy as np

from trackfit.core.arrays import Ints, Records, spans
from trackfit.core.jit.kernel import kernel
from trackfit.detector.field import Field
from trackfit.tracking.result_tables import Refit
from trackfit.vertexing.final_fit import Assembled
from trackfit.vertexing.fitting.linearised_tracks import linearise
from trackfit.vertexing.secondary.decays import HYPOTHESES

DAUGHTERS = np.array([(np.nan, np.nan), *(masses[1:] for masses in HYPOTHESES)])  # by species: positive, negative


def at_their_vertices(tracks: Records, first: Assembled, refit: Refit, field: Field) -> Records:
    """LINEARISED tracks in which the members of these first vertices are fitted from there."""
    vertices, decays = first.vertices[: first.vertex_offsets[-1]], first.decays[: first.decay_offsets[-1]]
    events = np.searchsorted(first.decay_offsets, np.arange(len(decays)), "right") - 1
    species = np.zeros(len(vertices), np.int64)
    species[first.vertex_offsets[events] + decays["vertex_id"]] = decays["species"]

    links = first.links.take(spans(vertices["first_link"], vertices["n_links"]))
    is_member = links["membership"] >= 0.5
    index, places = np.unique(links["index"][is_member], return_index=True)
    owners = np.repeat(np.arange(len(vertices)), vertices["n_links"])[is_member][places]
    if not len(index):
        return tracks
    masses = DAUGHTERS[species[owners], 1 * (tracks["charge"][index] < 0)]
    rows = refit(index, masses, np.column_stack([vertices[axis][owners] for axis in "xyz"]))
    tracks = tracks.take(np.arange(len(tracks)))  # a copy, which for records is far faster than copy()
    replace_fits(tracks, index, rows, field, tracks[:1].copy())
    return tracks


@kernel
def replace_fits(tracks: Records, index: Ints, rows: Records, field: Field, room: Records) -> None:
    """A track keeps its first fit if the second has failed."""
    for k, row in enumerate(rows):
        room[0] = tracks[index[k]]
        linearise(room[0], row, field, 0.0)
        if room[0].is_usable and room[0].charge == tracks[index[k]].charge:
            tracks[index[k]] = room[0]
