"""The hits of a run of events, in the form that the kernels for gas read."""

from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Bools, Floats, Ints, native, offsets_of
from trackfit.core.jit.kernel import formula
from trackfit.core.maths.covariance3 import Covariance3
from trackfit.detector.gas import Volume
from trackfit.following.follow_settings import as_record
from trackfit.tracking.gas.gas_settings import THICK, THIN, GasSettings

MARGIN = 2.0  # steps by which the box that holds an event's background is widened
SORT_AXIS = np.array([0.0131 * np.sqrt(2), 0.0173 * np.sqrt(3), 1.0])  # skew, so that hits on a lattice do not tie
THIN_RECORD, THICK_RECORD = as_record(THIN), as_record(THICK)


class Cloud(NamedTuple):
    """Event k has the hits starts[k]:starts[k + 1], in an order that does not depend on the input's."""

    starts: Ints
    points: Floats
    variances: Floats  # along x, y and z
    charges: Floats  # 0 if the hits have none
    weights: Floats  # the charges if the cloud's profile is modelled, and else 1
    background: Floats  # per event: hits per mm³
    widths: Floats  # per event: the largest error of a hit
    settings: GasSettings  # as a record


def make_cloud(
    volume: Volume, events: Ints, n_events: int, points: Floats, variances: Floats, charges: Floats
) -> tuple[Cloud, Ints]:
    """The cloud of hits that lie in these events, and the place in the input of each of its hits."""
    settings = THICK_RECORD if volume.medium.is_thick else THIN_RECORD
    depth = points[:, 0] * SORT_AXIS[0] + points[:, 1] * SORT_AXIS[1] + points[:, 2]
    weights = np.maximum(charges, 1e-30) if settings.models_profile else np.ones(len(charges))
    order = np.lexsort((depth + 1e-9 * np.log(weights), events))
    counts = np.bincount(events, minlength=n_events)
    starts = offsets_of(counts)
    points, variances, charges, weights = (native(column[order]) for column in (points, variances, charges, weights))
    background, widths, filled = np.ones(n_events), np.zeros(n_events), counts > 0
    if len(points):
        sides = np.maximum.reduceat(points, starts[:-1][filled]) - np.minimum.reduceat(points, starts[:-1][filled])
        boxes = np.prod(sides + 2 * MARGIN * volume.medium.step, axis=1)
        background[filled] = settings.noise_share * counts[filled] / boxes
        widths[filled] = np.sqrt(np.maximum.reduceat(variances, starts[:-1][filled]).max(axis=1))
    return Cloud(starts, points, variances, charges, weights, background, widths, settings), order


def part_of(cloud: Cloud, kept: Bools) -> Cloud:
    """Some of the hits, against the same background."""
    places = np.flatnonzero(kept)
    columns = {name: getattr(cloud, name)[places] for name in ("points", "variances", "charges", "weights")}
    return cloud._replace(starts=np.searchsorted(places, cloud.starts), **columns)


@formula
def covariance_of(cloud: Cloud, hit: int, scale: float) -> Covariance3:
    x, y, z = cloud.variances[hit, 0], cloud.variances[hit, 1], cloud.variances[hit, 2]
    return Covariance3(scale * x, scale * y, scale * z, 0.0, 0.0, 0.0)
