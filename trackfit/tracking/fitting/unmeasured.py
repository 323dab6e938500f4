"""A track on parallel strips or wires has one direction that nothing measures."""

import numpy as np

from trackfit.core.arrays import Floats, Records
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.jit.lanes import broadcast, largest, where
from trackfit.core.maths.vectors import ZERO, Vec, cross, dot, load, store
from trackfit.tracking.fitting.bundle import Bundle, entry_at, membership_at
from trackfit.tracking.fitting.fit_settings import FIT

TRIED = 3  # if all hits but one are parallel, so are two of the first three, and an outlier cannot hide both
NEGLIGIBLE = 0.02  # a component of a unit vector


@routine
def unmeasured_direction(bundle: Bundle, lines: Records | None) -> tuple[Vec, float]:
    """That direction or zero, and how many of the offset and the slope along it are open."""
    if lines is None:
        return broadcast((ZERO, 0.0), bundle.length)
    direction, fewest = broadcast((ZERO, 2.0), bundle.length)
    for tried in range(TRIED):
        reference = load(lines[bundle.hit_numbers[entry_at(bundle, tried)]].direction)
        n_others = where(dot(reference, reference) > 0.0, _count_others(bundle, lines, reference), 2.0)
        direction, fewest = where(n_others < fewest, (reference, n_others), (direction, fewest))
    for place in range(largest(bundle.length)):
        store(lines[bundle.hit_numbers[entry_at(bundle, place)]].unmeasured, direction)
    return direction, 2.0 - fewest


@formula
def _count_others(bundle: Bundle, lines: Records, direction: Vec) -> float:
    """The hits that tell something of a track's position along a direction."""
    count = broadcast(0.0, bundle.length)
    for place in range(largest(bundle.length)):
        line = lines[bundle.hit_numbers[entry_at(bundle, place)]]
        stereo = cross(load(line.direction), direction)
        is_stereo = dot(stereo, stereo) * line.half_length**2 > FIT.stereo_sigmas**2 * line.variance
        count += (membership_at(bundle, place) >= 0.5) & (is_stereo | (line.half_length == 0.0))
    return count


def blank_unmeasured(rows: Records, unmeasured: Floats) -> None:
    """Put NaN in TRACK rows for whatever depends on each track's unmeasured direction.

    The fit kept such a track across that direction. Where it is oblique, so that every component of a vector would be
    lost, the vectors stay: they are those of the track's projection.
    """
    which = np.flatnonzero(unmeasured.any(axis=1))
    if not len(which):
        return
    tracks, directions = rows[which], unmeasured[which]
    is_along = np.abs(directions) > 1.0 - 0.5 * NEGLIGIBLE**2
    u = np.cross([0.0, 0.0, 1.0], tracks["direction"])
    sizes = np.linalg.norm(u, axis=1, keepdims=True)
    u = np.where(sizes > 0.0, u / np.where(sizes > 0.0, sizes, 1.0), [0.0, 1.0, 0.0])
    on_u, on_v = (
        np.abs(np.sum(axis * directions, axis=1)) > NEGLIGIBLE for axis in (u, np.cross(tracks["direction"], u))
    )
    has_qop, off_z = tracks["charge"] != 0, ~is_along[:, 2]
    always = np.ones(len(which), bool)
    for name, is_open in (
        ("state_covariance", [on_u, on_v, on_u, on_v, has_qop]),
        ("covariance", [off_z, always, off_z, always, has_qop]),
    ):
        blank = np.transpose(is_open)
        tracks[name][blank[:, :, None] | blank[:, None, :]] = np.nan
    for name, is_blank in {"d0": off_z, "z0": always, "phi": off_z, "theta": always, "qop": always}.items():
        tracks[name][is_blank] = tracks[f"sigma_{name}"][is_blank] = np.nan
    for name in ("position", "direction", "first_hit", "last_hit"):
        tracks[name][is_along] = np.nan
    for axis, name in enumerate(("px", "py", "pz")):
        tracks[name][is_along[:, axis]] = np.nan
    rows[which] = tracks
