"""The links between hits and fitted tracks in gas, from which the result tables are made."""

import numpy as np

from trackfit.core.arrays import Ints, Records
from trackfit.core.jit.kernel import kernel
from trackfit.core.maths.vectors import Vec, scaled, store
from trackfit.propagation.state import load_state
from trackfit.tracking.gas.fitting.entries import Entries
from trackfit.tracking.gas.fitting.track_mixture import Mixture
from trackfit.tracking.gas.knots import Spirals, in_space

LINK = np.dtype(
    [
        ("hit", "i8"),  # its row in the table of hits
        ("track", "i8"),
        ("knot", "i8"),
        ("weight", "f8"),
        ("lever", "f8"),
        ("residual", "f8", 3),
        ("chi2", "f8"),
        ("errors", "f8", 3),  # the hit's own covariance across the track
        ("determinant", "f8"),  # of those, for a hit on a layer
        ("fit_weight", "f8"),  # the factor of their inverse in the fit
    ],
    align=True,
)


def links_of(mixture: Mixture, places: Ints) -> Records:
    """A link for each entry. `places` are the rows of the cloud's hits."""
    links = np.empty(len(mixture.weights), LINK)
    links["hit"], links["weight"] = places[mixture.entries.candidates.hits], mixture.weights
    _fill(mixture.spirals, mixture.entries, links)
    return links


@kernel
def _fill(spirals: Spirals, entries: Entries, links: Records) -> None:
    for k, track in enumerate(spirals.tracks):
        for entry in range(entries.candidates.offsets[k], entries.candidates.offsets[k + 1]):
            link, row = links[entry], entries.rows[entry]
            state = load_state(spirals.knots[row.knot])
            link.track, link.knot, link.lever, link.chi2 = k, row.knot, row.lever, row.chi2 * track.variance_scale
            store(link.residual, in_space(state, row.u, row.v))
            store(link.errors, scaled(Vec(row.uu, row.uv, row.vv), 1.0 / track.variance_scale))
            link.fit_weight = row.weight / track.variance_scale
