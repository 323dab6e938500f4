"""What `fit_vertex` returns."""

from typing import Any

import awkward as ak
import numpy as np
from numpy.typing import ArrayLike

from trackfit.api.given_tracks import Given
from trackfit.core.arrays import Floats, Records, native
from trackfit.core.errors import TrackfitError
from trackfit.vertexing.standalone import member_masses, momentum_covariances
from trackfit.vertexing.vertex_records import FITTED, PARALLEL, REASONS, TOO_FEW_TRACKS


class VertexFit:
    """One vertex, or one for each event; each attribute then has the events as its first axis.

    Where there is no vertex, `is_valid` is false, `reason` says why, and the numbers are NaN. What is given for each
    track follows the order of the input: a numpy array for one vertex, and an awkward array for many.
    """

    def __init__(self, given: Given, vertices: Records, links: Records, scatters: Floats) -> None:
        self.given, self.vertices, self.links = given, vertices, links
        self._is_lost = (vertices["status"] == TOO_FEW_TRACKS) | (vertices["status"] == PARALLEL)
        self._scatters = scatters

    def _each_vertex(self, values: Any) -> Any:
        if values.dtype.kind == "f":
            values = values.copy()
            values[self._is_lost] = np.nan
        if not self.given.is_single:
            return values
        return values[0] if values.ndim > 1 else values[0].item()

    def _each_track(self, values: Any, lost: Any = np.nan) -> Any:
        if lost is not None:
            values = values.copy()
            values[np.repeat(self._is_lost, self.given.table.counts) | (self.links["size"] == 0.0)] = lost
        return values if self.given.is_single else ak.unflatten(values, self.given.table.counts)

    @property
    def position(self) -> Floats:
        """x, y and z in mm."""
        return self._each_vertex(np.stack([self.vertices[axis] for axis in "xyz"], axis=1))

    @property
    def covariance(self) -> Floats:
        """Of the position, 3 x 3."""
        return self._each_vertex(self.vertices["covariance"])

    @property
    def errors(self) -> Floats:
        """The standard deviations of x, y and z."""
        return np.sqrt(np.diagonal(self.covariance, axis1=-2, axis2=-1))

    @property
    def chi2(self) -> Any:
        return self._each_vertex(self.vertices["chi2"])

    @property
    def ndf(self) -> Any:
        """Fractional, as the memberships are."""
        return self._each_vertex(self.vertices["ndf"])

    @property
    def scatter(self) -> Any:
        """The error in mm that tracks with no covariance were given: `sigma`, or their scatter about the vertex."""
        return self._each_vertex(self._scatters)

    @property
    def n_tracks(self) -> Any:
        """How many tracks have a membership of at least one half."""
        return self._each_vertex(np.where(self._is_lost, 0, self.vertices["n_tracks"]))

    @property
    def is_valid(self) -> Any:
        return self._each_vertex(self.vertices["status"] == FITTED)

    @property
    def reason(self) -> Any:
        """Why the vertex is not valid; else empty."""
        return self._each_vertex(REASONS[self.vertices["status"]])

    @property
    def memberships(self) -> Any:
        """Each track's weight in the fit, from 0 to 1."""
        return self._each_track(self.links["membership"], 0.0)

    @property
    def track_chi2(self) -> Any:
        """Of each track's two offsets from the vertex."""
        return self._each_track(self.links["chi2"])

    @property
    def track_reasons(self) -> Any:
        """Why a track was left out: "stray", or the reason for which it is not valid; else empty."""
        stated = self.given.own("reason")
        own = "bad covariance" if stated is None else np.where(stated == "", "bad covariance", stated)
        is_stray = (self.links["membership"] < 0.5) & ~np.repeat(self._is_lost, self.given.table.counts)
        return self._each_track(np.where(self.links["size"] == 0.0, own, np.where(is_stray, "stray", "")), None)

    @property
    def directions(self) -> Any:
        """Each track's unit vector at the vertex."""
        return self._each_track(self.links["direction"])

    @property
    def momenta(self) -> Any:
        """Each track's momentum in GeV, refitted at the vertex. NaN for a straight track."""
        return self._each_track(np.stack([self.links[name] for name in ("px", "py", "pz")], axis=1))

    @property
    def momentum_covariances(self) -> Any:
        """3 x 3 for each track. NaN for a track that is straight, or came with no covariance."""
        return self._each_track(momentum_covariances(self.vertices, self.links, self.given.table))

    def mass(self, masses: ArrayLike) -> tuple[Any, Any]:
        """The invariant mass of the member tracks and its error, in GeV, given one mass for all tracks or one for each.

        The mass is NaN if a member is straight, and the error also if one came with no covariance.
        """
        table = self.given.table
        each = ak.to_numpy(ak.ravel(masses)) if np.ndim(masses) or isinstance(masses, ak.Array) else masses
        if np.ndim(each) and (table.counts == np.size(each)).all():  # the same masses in every event
            each = np.tile(each, len(table))
        if np.shape(each) not in ((), (len(self.links),)) or not np.all(np.asarray(each) >= 0.0):
            raise TrackfitError(f"Give one mass in GeV, or one for each of the {len(self.links)} tracks.")
        mass, error = member_masses(self.vertices, self.links, table, native(np.broadcast_to(each, len(self.links))))
        return self._each_vertex(mass), self._each_vertex(error)

    def __repr__(self) -> str:
        if not self.given.is_single:
            return f"<VertexFit: {len(self.vertices)} events, {np.count_nonzero(self.is_valid)} with a valid vertex>"
        if self._is_lost[0]:
            return f"<VertexFit: no vertex, {self.reason}>"
        place = ", ".join(f"{value:.6g} ± {error:.2g}" for value, error in zip(self.position, self.errors, strict=True))
        quality = f"{self.n_tracks} of {len(self.links)} tracks, chi2/ndf {self.chi2:.1f}/{self.ndf:.1f}"
        return f"<VertexFit: ({place}) mm, {quality}{'' if self.is_valid else ', not valid: ' + self.reason}>"
