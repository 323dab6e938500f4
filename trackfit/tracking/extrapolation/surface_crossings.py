"""The crossings of many tracks with surfaces, and their errors in space."""

from math import inf, sqrt

import numpy as np

from trackfit.core.arrays import Bools, Floats, Ints, Record, Records, offsets_of, spans
from trackfit.core.jit.kernel import formula, kernel
from trackfit.core.maths.vectors import ALMOST_ZERO, cross, load, norm
from trackfit.detector.field import field_at
from trackfit.detector.geometry import Geometry, margin, to_local
from trackfit.detector.layers import CYLINDER
from trackfit.detector.materials import scattering_variance
from trackfit.propagation.beam import scattering_qop_squared
from trackfit.propagation.material_effects import GRAZING
from trackfit.propagation.propagator import NO_COVARIANCE
from trackfit.propagation.state import (
    QOP,
    SLOPE_U,
    SLOPE_V,
    Matrix5,
    State,
    U,
    V,
    added,
    diagonal,
    load_matrix5,
    state_at,
)
from trackfit.tracking.extrapolation.surface_search import make_surfaces
from trackfit.tracking.extrapolation.walking import CROSSING, walk_tracks
from trackfit.tracking.fitting.rerun import Grouped, rerun
from trackfit.tracking.fitting.trials import EARLIER_HITS, LEG, NO_LEGS, Legs
from trackfit.tracking.track_records import SMALLEST_QOP, SOUND, describe_track

TRACKS_AT_ONCE = 1000  # whose legs are held in memory
MAX_LENGTH = 100.0  # of a track, over the detector's extent
MAX_QOP = 1e4  # per GeV


def cross_surfaces(
    geometry: Geometry, rows: Records, trials: Records, surfaces: Records, max_turns: float, legs: Legs = NO_LEGS
) -> Records:
    """The CROSSING rows of TRACK rows; see `walk_tracks`."""
    size = len(rows) * min(surfaces.shape[1], 16)
    while True:
        crossings = np.empty(size, CROSSING)
        size = walk_tracks(geometry, rows, trials, legs, surfaces, max_turns, crossings)
        if size <= len(crossings):
            return crossings[:size]
        size *= 2


def cross_from_hits(
    geometry: Geometry, grouped: Grouped, tracks: Ints, trials: Records, surfaces: Records, max_turns: float
) -> tuple[Records, Records]:
    """Fit some tracks again with their legs. Returns their smoothed CROSSING rows, and the links of those fits."""
    crossings, links = [np.zeros(0, CROSSING)], [grouped.links[:0]]
    n_hits = np.bincount(grouped.links["track"] + 1, minlength=tracks.max(initial=0) + 2)[1:]
    for first in range(0, len(tracks), TRACKS_AT_ONCE):
        part = slice(first, first + TRACKS_AT_ONCE)
        own, counts = trials[part].copy(), n_hits[tracks[part]]
        own["max_legs"] = 2 * (counts + len(geometry.layers))
        starts = offsets_of(own["max_legs"] + 1)
        own["first_leg"], legs = starts[:-1], Legs(np.empty(starts[-1], LEG), np.empty(counts.sum(), EARLIER_HITS))
        fits = rerun(geometry, grouped, tracks[part], own, legs)
        sound = np.flatnonzero((fits.rows["status"] == SOUND) & _can_be_walked(geometry, fits.rows, own, legs))
        wanted = surfaces[part][sound] if len(surfaces) > 1 else surfaces
        found = cross_surfaces(geometry, fits.rows[sound], own[sound], wanted, max_turns, legs)
        found["track"] = tracks[part][sound][found["track"]]
        crossings.append(found)
        links.append(fits.links)
    return np.concatenate(crossings), np.concatenate(links)


def _can_be_walked(geometry: Geometry, rows: Records, trials: Records, legs: Legs) -> Bools:
    """A fit to unrelated hits may curl almost without end, or leave the detector far behind."""
    counts = np.minimum(trials["n_legs"], trials["max_legs"])
    paths = np.abs(legs.legs["path"][spans(trials["first_leg"], counts)])
    lengths = np.bincount(np.repeat(np.arange(len(rows)), counts), paths, len(rows))
    return (lengths < MAX_LENGTH * geometry.setup.extent) & ~(np.abs(rows["qop"]) > MAX_QOP)


def covariance_on_surface(crossings: Records, normals: Floats) -> Floats:
    """n x 6 x 6, over the position on the surface and the momentum; or the direction, where q/p is 0."""
    directions, qop = crossings["direction"], crossings["qop"][:, None]
    axes, jacobian = _axes_across(directions), np.zeros((len(crossings), 6, 5))
    # A track that lies to one side meets the surface after this much more path.
    further = -np.einsum("nij,nj->ni", axes, normals) / np.sum(directions * normals, axis=1, keepdims=True)
    momenta = np.where(qop == 0.0, 1.0, 1.0 / np.maximum(np.abs(qop), SMALLEST_QOP))
    jacobian[:, :3, U : V + 1] = axes.mT + directions[:, :, None] * further[:, None, :]
    jacobian[:, 3:, U : V + 1] = (momenta * crossings["bend"])[:, :, None] * further[:, None, :]
    jacobian[:, 3:, SLOPE_U : SLOPE_V + 1] = momenta[:, :, None] * axes.mT
    jacobian[:, 3:, QOP] = -np.sign(qop) * momenta**2 * directions
    return jacobian @ crossings["covariance"] @ jacobian.mT


def _axes_across(directions: Floats) -> Floats:
    """The standard frames: n x 2 x 3."""
    azimuths = np.arctan2(directions[:, 1], directions[:, 0])
    u = np.column_stack([-np.sin(azimuths), np.cos(azimuths), np.zeros(len(azimuths))])
    return np.stack([u, np.cross(directions, u)], axis=1)


def smooth_perigees(geometry: Geometry, grouped: Grouped, rows: Records, trials: Records, tracks: Ints) -> None:
    """Give these tracks, whose perigees lie between their hits, the smoothed parameters there."""
    phi = rows["phi"][tracks]
    surfaces = make_surfaces(np.zeros(3), np.column_stack([np.cos(phi), np.sin(phi), np.zeros(len(phi))]))
    crossings, _ = cross_from_hits(geometry, grouped, tracks, trials[tracks], surfaces[:, None].copy(), 0.0)
    variances = np.diagonal(crossings["covariance"], axis1=1, axis2=2)
    crossings = crossings[(variances[:, :QOP] > 0.0).all(axis=1) & (variances[:, QOP] >= 0.0)]
    sigmas = np.sqrt(np.diagonal(crossings["covariance"], axis1=1, axis2=2)) + ALMOST_ZERO
    correlations = np.nan_to_num(crossings["covariance"] / sigmas[:, :, None] / sigmas[:, None, :], posinf=-1.0)
    crossings = crossings[np.linalg.eigvalsh(correlations)[:, 0] > -1e-12]
    smoothed = rows[crossings["track"]]
    _describe(geometry, crossings, smoothed, trials["mass"][crossings["track"]])
    if not geometry.setup.has_beam:  # such a track comes from its first hit
        for name in ("position", "direction", "state_covariance"):
            smoothed[name] = rows[name][crossings["track"]]
    rows[crossings["track"]] = smoothed


@kernel
def _describe(geometry: Geometry, crossings: Records, rows: Records, masses: Floats) -> None:
    for k, crossing in enumerate(crossings):
        state = state_at(load(crossing.position), load(crossing.direction), crossing.qop)
        covariance, field = load_matrix5(crossing.covariance), field_at(geometry.field, state.position)
        var_qop = covariance.qop.qop if rows[k].charge else inf
        qop_squared = scattering_qop_squared(geometry.setup, state.direction, state.qop, var_qop)
        for layer in geometry.layers:
            if layer.kind == CYLINDER:
                covariance = added(covariance, _within_layer(layer, state, qop_squared, masses[k]))
        describe_track(rows[k], state, covariance, field, rows[k].charge != 0)


@formula
def _within_layer(layer: Record, state: State, qop_squared: float, mass: float) -> Matrix5:
    """The further errors of a perigee that lies amid a cylinder's staves, which the fit takes for one thin sheet.

    The track runs a long way through them, and hits can fix its place and direction only at the two ends of that way.
    """
    local, half_depth = to_local(layer, state.position), layer.depth + 0.5 * layer.thickness
    if not (abs(local.height) < half_depth and margin(layer, local) > 0.0):
        return NO_COVARIANCE
    across_axis = max(norm(cross(state.direction, load(layer.axis))), GRAZING)
    path = 2.0 * sqrt((layer.level + half_depth) ** 2 - (layer.level + local.height) ** 2) / across_axis
    variance = scattering_variance(qop_squared, mass, layer.radiation_lengths * path / (2.0 * half_depth) + 1e-12)
    var_offset, var_slope = variance * path**2 / 192.0, variance / 16.0  # in the middle of a beam that is clamped
    return diagonal(var_offset, var_offset, var_slope, var_slope, 0.0)
