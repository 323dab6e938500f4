"""Estimate the width of tracks in gas, and the spacing of their hits, from the hits alone.

Around each of a sample of hits, a parabola is fitted to its nearest neighbours. The fewest neighbours that form a line
rather than a blob show the track's width in their residuals, and the spacing in their length. Where hits are sparse,
the nearest ones curl too far for a parabola, or lie on other turns or tracks. There, those on one helix are picked and
unrolled first.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from trackfit.calibration.constants import significant
from trackfit.core.arrays import Floats, Ints
from trackfit.core.errors import TrackfitError
from trackfit.core.table import Table

MAX_HITS, MAX_EVENTS, MAX_PATCHES = 200_000, 200, 600  # that are looked at
PATCH_SIZES = (8, 16, 32, 64, 128, 256, 5)  # the last is for sparse hits on tracks that lie close together
MIN_HITS = 5
SLENDER = 0.15  # the width of a patch over its length, squared, below which it is a line
LINES_SHARE, AS_SLENDER = 0.25, 3.0  # patches count up to this multiple of that quantile; others hold crossings
AROUND, MAX_HELICES = 16, 150  # the hits among which a helix is sought, and around how many hits
ON_HELIX, NEAR_HELIX = 0.03, 0.3  # of the smallest patch's radius: the miss of a hit that votes, and that is kept
CLEARER = 4.0  # unrolled patches must be so many times more slender than plain ones, as their hits were picked
UPWARD, SLANT = (0.0, 0.0, 1.0), (0.83, 0.47, 0.3)  # a line is a helix about any axis but its own, which is seldom this
FINEST = 0.005  # of the spacing: exact points are given this error
GAP_SHARE, GAP_IN_WIDTHS, GAP_IN_SPACINGS = 0.35, 30.0, 30.0  # the longest gap: of an event's size, or at least these
CURLED_GAP_IN_SPACINGS = 6.0  # sparse hits on a curl lose their track within a turn


class Patches(NamedTuple):
    """One value for each patch."""

    slenderness: Floats
    spacing: Floats
    across: Floats  # the variance of the residuals across z and across the track
    upward: Floats  # and in the other direction across the track
    climb: Floats  # the squared z component of the track's direction


def infer_gas(hits: Table, sigma: float | None, field: ArrayLike = UPWARD) -> dict[str, Any]:
    """The keys of a [gas] section for these hits, in mm. `sigma`, if given, is the resolution.

    Of `field`, Bz or a vector, only the direction counts.
    """
    from scipy.spatial import KDTree

    hits = hits.part(0, MAX_EVENTS).first_events(MAX_HITS)
    points, events = hits.positions, hits.owners
    largest = hits.counts.max(initial=0)
    if largest < MIN_HITS or not np.ptp(points, axis=0).any():
        raise TrackfitError(
            f"No event has {MIN_HITS} hits from which to infer a detector. Give one, or use fit_tracks."
        )
    order = np.lexsort((*points.T, events))  # so that the sample does not depend on the order of the hits
    charges = np.maximum(hits["charge"][order], 1e-30) if "charge" in hits else np.ones(len(order))
    points = points[order]
    spaced = np.column_stack([points, 2.0 * np.ptp(points, axis=0).sum() * events])  # keeps events apart
    tree, tried = KDTree(spaced), []
    for size in dict.fromkeys(min(size, largest) for size in PATCH_SIZES):
        centres = np.flatnonzero(hits.counts[events] >= size)
        nearest = tree.query(spaced[centres[:: len(centres) // MAX_PATCHES + 1]], size)[1]
        tried.append((_lines(points, np.ones(len(points)), nearest), nearest))
        if np.median(tried[-1][0].slenderness) < SLENDER * min(1.0, size / PATCH_SIZES[2]):
            break
    patches, nearest = min(tried, key=lambda trial: float(np.median(trial[0].slenderness)))

    size, gap_in_spacings = min(AROUND, largest), GAP_IN_SPACINGS
    centres = np.flatnonzero(hits.counts[events] >= size)
    around = points[tree.query(spaced[centres[:: len(centres) // MAX_HELICES + 1]], size)[1]]
    unrolled = _unrolled((around - around[:, :1]) @ _frame(np.asarray(field, float)))
    if len(unrolled) >= LINES_SHARE * len(around):
        rows = np.arange(len(unrolled) * MIN_HITS).reshape(-1, MIN_HITS)
        helices = _lines(unrolled.reshape(-1, 3), np.ones(rows.size), rows)
        if CLEARER * np.median(helices.slenderness) < np.median(patches.slenderness):
            patches, gap_in_spacings = helices, CURLED_GAP_IN_SPACINGS

    spacing = max(float(np.median(patches.spacing)), 1e-6 * np.ptp(points))
    if spacing**2 < np.median(patches.across):  # a thick cloud, which the fit weights by its charges
        patches = _lines(points, charges, nearest)
    resolution = [sigma, sigma] if sigma else [max(width, FINEST * spacing) for width in _widths(patches)]
    sizes = [np.median(np.ptp(own, axis=0)) for own in np.split(points, hits.offsets[1:-1]) if len(own)]
    gap = max(GAP_SHARE * np.median(sizes), GAP_IN_WIDTHS * max(resolution), gap_in_spacings * spacing)
    return {
        "resolution": [significant(one) for one in resolution],
        "spacing": significant(spacing),
        "longest_gap": significant(gap),
    }


def _lines(points: Floats, charges: Floats, nearest: Ints) -> Patches:
    """The more slender of the patches whose hits are the rows of `nearest`."""
    size, weights = nearest.shape[1], charges[nearest] / charges[nearest].sum(axis=1, keepdims=True)
    offsets = points[nearest] - points[nearest].mean(axis=1, keepdims=True)
    variances, axes = np.linalg.eigh(np.einsum("pni,pnj->pij", offsets, offsets) / size)
    direction = axes[:, :, 2]
    along = np.einsum("pni,pi->pn", offsets, direction)
    powers = (along / np.sqrt(variances[:, 2:] + 1e-300))[:, :, None] ** np.arange(3) * np.sqrt(weights)[:, :, None]
    weighted = offsets * np.sqrt(weights)[:, :, None]
    residuals = weighted - powers @ (np.linalg.pinv(powers) @ weighted)
    u = np.cross([0.0, 0.0, 1.0], direction) + np.array([0.0, 1e-9, 0.0])
    u /= np.linalg.norm(u, axis=1, keepdims=True)
    across, upward = (np.square(np.einsum("pni,pi->pn", residuals, a)).sum(axis=1) for a in (u, np.cross(direction, u)))
    freedom = size / (size - 3)
    slenderness = np.where(variances[:, 2] > 0.0, freedom * (across + upward) / (variances[:, 2] + 1e-300), np.inf)
    spacing = np.ptp(along, axis=1) / (size - 1)
    kept = slenderness <= np.quantile(slenderness, LINES_SHARE, method="higher") * AS_SLENDER
    return Patches(
        *(column[kept] for column in (slenderness, spacing, freedom * across, freedom * upward, direction[:, 2] ** 2))
    )


def _frame(field: Floats) -> Floats:
    """Three unit vectors as columns, the last along the field."""
    axis = (field if field.ndim else field * UPWARD) if field.any() else np.array(SLANT)
    return np.linalg.svd(axis[None])[2][::-1].T


def _unrolled(offsets: Floats) -> Floats:
    """Patches of the fewest hits, as the arc along a helix about z, the miss across it, and z.

    Each row of `offsets` holds a hit's neighbours, nearest first. Of the helices through the hit and two of them, the
    one that meets most others is taken. Rows in which it meets too few are left out.
    """
    flat, z = offsets[:, None, :, 0] + 1j * offsets[:, None, :, 1], offsets[:, None, :, 2]
    one, other = (1 + places[None, :, None] for places in np.triu_indices(offsets.shape[1] - 1, 1))
    a, b, rise = np.take_along_axis(flat, one, 2), np.take_along_axis(flat, other, 2), np.take_along_axis(z, other, 2)
    radius = np.linalg.norm(offsets[:, MIN_HITS - 1], axis=1)[:, None, None]
    with np.errstate(all="ignore"):  # hits on top of each other give no helix, and meet none
        tangent = a * b / (b - a)
        local = flat * np.abs(tangent) / tangent  # the circle leaves the origin along the real axis
        end = np.take_along_axis(local, other, 2)
        bend = 2.0 * end.imag / np.abs(end) ** 2 + 1e-12
        turned = 1.0 + 1j * bend * local
        arc, across = np.angle(turned) / bend, (2.0 * local.imag - bend * np.abs(local) ** 2) / (1.0 + np.abs(turned))
        miss = np.hypot(across, z - rise * arc / np.take_along_axis(arc, other, 2))
    votes = np.sum((miss < ON_HELIX * radius) & (np.minimum(np.abs(a), np.abs(b)) > ON_HELIX * radius), axis=2)
    best = np.arange(len(offsets)), np.argmax(votes, axis=1)
    unrolled, miss = np.stack([arc[best], across[best], z[:, 0]], axis=2), miss[best]
    return _on_one_track(unrolled, miss, NEAR_HELIX * radius[:, 0])[votes[best] >= MIN_HITS]


def _on_one_track(unrolled: Floats, miss: Floats, widest: Floats) -> Floats:
    """The first hits of each row that are near its helix, but not beside a nearer one, as another track's would be.

    Keeping only the hits that voted would make tracks seem narrower than they are.
    """
    apart = np.linalg.norm(unrolled[:, :, None] - unrolled[:, None], axis=3)
    is_beside = ((apart < 1.5 * miss[:, :, None]) & (miss[:, None] < miss[:, :, None])).any(axis=2)
    first = np.argsort(is_beside | ~(miss < widest), axis=1, kind="stable")[:, :MIN_HITS, None]
    return np.take_along_axis(unrolled, first, 1)


def _widths(patches: Patches) -> tuple[float, float]:
    """Across z and along it. Only tracks that cross z at a wide angle show the second."""
    across, flat = float(np.median(patches.across)), patches.climb < 0.5
    if flat.sum() < 0.1 * len(flat):
        return np.sqrt(across), np.sqrt(across)
    along = np.median((patches.upward - across * patches.climb)[flat] / (1.0 - patches.climb[flat]))
    return np.sqrt(across), np.sqrt(max(float(along), 0.05 * across))
