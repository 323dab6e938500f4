"""Vertices from tracks: trackfit's own or any other program's, one event or many.

`tracks` is one event's list, or a list for each event, and the result is nested alike. All functions share:

detector: a bundled name, a TOML path or a Detector, which gives the field and the beam.
field: Bz or (Bx, By, Bz) in T. It replaces the detector's field. Charged tracks need one or the other.
sigma: the error in mm of tracks that have no covariance.
workers: the number of threads (not for `impact_parameters`); all cores by default. The result does not depend on it.
"""

from functools import cache
from typing import Any

import awkward as ak
import numpy as np

from trackfit.api.given_tracks import Given, as_tracks
from trackfit.api.result import Reconstruction
from trackfit.api.vertex_fit import VertexFit
from trackfit.core.arrays import Records, native
from trackfit.core.errors import TrackfitError
from trackfit.core.table import Table
from trackfit.detector.description import Detector, DetectorLike, build_detector
from trackfit.pipeline.settings import FieldLike, checked_sigma, with_field
from trackfit.vertexing.fitting.linearised_tracks import ASSUMED_SIGMA
from trackfit.vertexing.standalone import find_tables, fit_events, impacts_from, lacks_covariance, with_tracks
from trackfit.vertexing.vertex_records import VERTEX

BeamLike = dict[str, Any]


def fit_vertex(
    tracks: Any,
    detector: DetectorLike | None = None,
    *,
    field: FieldLike | None = None,
    beam: BeamLike | bool = False,
    robust: bool = True,
    sigma: float | None = None,
    workers: int | None = None,
) -> VertexFit:
    """Fit one vertex to a list of tracks, or one to each event's list, and refit their momenta there.

    Charged tracks need a `detector` or the `field` in T. They may be given up to two turns away from the vertex.
    beam: True to constrain the vertex to the detector's beam spot, or {"center": (x, y, z), "sigma": (x, y, z)} in mm.
    robust: give stray tracks no weight. False makes it a plain least-squares fit.
    sigma: the error in mm of tracks that have no covariance. By default it is their scatter about the vertex.
    """
    given = as_tracks(tracks)
    described, assumed = _detector(given, detector, field, beam), _sigma(given, sigma)
    if beam is True and described.beam is None:
        raise TrackfitError('beam=True needs a detector with a beam. Or give beam={"center": ..., "sigma": ...}.')
    constraint, compiled = described.beam if beam else None, described.geometry.field
    fitted = fit_events(given.table, compiled, constraint, assumed, sigma is None, bool(robust), workers)
    return VertexFit(given, *fitted)


def find_vertices(
    tracks: Any,
    detector: DetectorLike | None = None,
    *,
    field: FieldLike | None = None,
    beam: BeamLike | None = None,
    sigma: float | None = None,
    workers: int | None = None,
) -> ak.Array:
    """All vertices of each event: of `kind` primary, in their order along the beam, then secondary and v0.

    Each has its `tracks`, with their track_id, membership and refitted momentum. docs/vertices.md lists all columns.
    Charged tracks need a `detector` or the `field` in T.
    beam: {"center": (x, y, z), "sigma": (x, y, z)} in mm, in place of the detector's. With neither, each event's
        beam spot is taken from where its tracks cross.
    sigma: the error in mm of tracks that have no covariance; 0.1 by default.
    """
    given, tables = _find(tracks, detector, field, beam, sigma, workers, ["vertices", "vertex_tracks"])
    return given.nested(with_tracks(*tables))


def find_v0s(
    tracks: Any,
    detector: DetectorLike | None = None,
    *,
    field: FieldLike | None = None,
    beam: BeamLike | None = None,
    sigma: float | None = None,
    pointing: bool = True,
    workers: int | None = None,
) -> ak.Array:
    """Decays of K0S and Lambda, and photon conversions: two opposite charges that meet away from every collision.

    No mass is cut on. Each has its mass as every species, and as the one that fits best, with the flight from its
    primary vertex and the Armenteros variables. The other arguments are those of `find_vertices`.
    pointing: False also keeps pairs whose momentum does not point back to a primary vertex, as in cascade decays.
    """
    given, [v0s] = _find(tracks, detector, field, beam, sigma, workers, ["v0s" if pointing else "pairs"])
    return given.nested(v0s.to_awkward())


def find_kinks(
    tracks: Any,
    detector: DetectorLike | None = None,
    *,
    field: FieldLike | None = None,
    beam: BeamLike | None = None,
    sigma: float | None = None,
    workers: int | None = None,
) -> ak.Array:
    """Places where one track ends and another of the same charge goes on in a new direction, as in K → μν.

    The tracks need their `first_hit` and `last_hit`. The arguments are those of `find_vertices`.
    """
    given, [kinks] = _find(tracks, detector, field, beam, sigma, workers, ["kinks"])
    if len(given.rows) and (np.isnan(given.rows["first_hit"]).all() or np.isnan(given.rows["last_hit"]).all()):
        raise TrackfitError("Kinks lie where tracks end. Pass first_hit= and last_hit= when you make the tracks.")
    return given.nested(kinks.to_awkward())


def impact_parameters(
    tracks: Any,
    vertex: Any = None,
    detector: DetectorLike | None = None,
    *,
    field: FieldLike | None = None,
    sigma: float | None = None,
) -> ak.Array:
    """By how much each track misses a vertex: across the z axis (signed as d0), along it and in space, with errors.

    vertex: a point in mm, a VertexFit, or a vertex from `find_vertices`; one for all events, or one for each. By
        default, the primary vertices are found, and each track is measured from its own.
    A track's own pull on the vertex is undone by default, and for a VertexFit of these same tracks.
    """
    if vertex is None:
        given, [impacts] = _find(tracks, detector, field, None, sigma, None, ["impacts"])
        return given.nested(impacts.to_awkward())
    given = as_tracks(tracks)
    compiled, table = _detector(given, detector, field, None).geometry.field, given.table
    is_own = isinstance(vertex, VertexFit) and np.array_equal(vertex.given.rows["position"], given.rows["position"])
    memberships = native(vertex.links["membership"]) if is_own else np.zeros(len(given.rows))
    impacts = impacts_from(_as_vertices(vertex, len(table)), table, compiled, _sigma(given, sigma), memberships)
    return given.nested(impacts.to_awkward())


def _as_vertices(vertex: Any, n_events: int) -> Records:
    rows = np.zeros(n_events, VERTEX)
    try:
        if isinstance(vertex, VertexFit):
            position, rows["covariance"] = vertex.position, vertex.covariance
        elif isinstance(vertex, ak.Array | ak.Record) and vertex.fields:
            position = np.stack([np.ma.filled(ak.to_numpy(vertex[axis]), np.nan) for axis in "xyz"], axis=-1)
            rows["covariance"] = (
                np.ma.filled(ak.to_numpy(vertex["covariance"]), 0.0) if "covariance" in vertex.fields else 0.0
            )
        else:
            position = native(vertex)
            if not np.isfinite(position).all():
                raise ValueError("it is not finite")
        rows["x"], rows["y"], rows["z"] = np.broadcast_to(position, (n_events, 3)).T
    except (TypeError, ValueError, IndexError) as error:
        raise TrackfitError(f"vertex must be one point, or one for each of the {n_events} events: {error}") from None
    return rows


def _find(
    tracks: Any, detector: Any, field: Any, beam: Any, sigma: float | None, workers: int | None, names: list[str]
) -> tuple[Given, list[Table]]:
    if isinstance(beam, bool):
        raise TrackfitError('The search always uses the beam. Leave beam out, or give {"center": ..., "sigma": ...}.')
    given = as_tracks(tracks)
    described, assumed = _detector(given, detector, field, beam), _sigma(given, sigma)
    refit = tracks.refit() if isinstance(tracks, Reconstruction) else None
    return given, find_tables(given.table, described, assumed, workers, names, refit)


def _detector(given: Given, detector: DetectorLike | None, field: FieldLike | None, beam: Any) -> Detector:
    if detector is None and field is None and given.rows["charge"].any():
        raise TrackfitError("Charged tracks bend. Give a detector, or the magnetic field in T as field= (0 for none).")
    described = with_field(_empty_space() if detector is None else detector, field)
    return described if beam is None or isinstance(beam, bool) else build_detector(described.as_dict | {"beam": beam})


@cache
def _empty_space() -> Detector:
    return build_detector({"name": "none", "field": {"uniform": 0}})


def _sigma(given: Given, sigma: float | None) -> float:
    if sigma is None:
        return ASSUMED_SIGMA
    sigma = checked_sigma(sigma)
    if len(given.rows) and not lacks_covariance(given.rows).any():
        raise TrackfitError("sigma is for tracks that have no covariance, and all of these have one. Leave it out.")
    return sigma
