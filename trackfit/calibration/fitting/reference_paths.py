"""The path that each fitted track would take if it never scattered. Calibration is linear about these paths."""

from math import inf

import numpy as np

from trackfit.core.arrays import Floats, Ints, Record, Records, native, offsets_of
from trackfit.core.jit.kernel import formula, long_kernel
from trackfit.core.maths.vectors import load, store
from trackfit.detector.geometry import Geometry
from trackfit.detector.materials import scattering_variance
from trackfit.propagation.beam import scattering_qop_squared
from trackfit.propagation.helix import path_to_point
from trackfit.propagation.material_effects import FORWARD, NO_EFFECT, medium_effect, slant
from trackfit.propagation.navigation import NO_LAYER
from trackfit.propagation.propagator import (
    NO_COVARIANCE,
    PropagatedTrack,
    cross_layer,
    cross_medium,
    helix_ahead,
    start_track,
    step_to_next_layer,
)
from trackfit.propagation.state import Matrix5, chained, diagonal, state_at, store_matrix5

NO_HIT = -1
MAX_PASSED = 24  # layers that a track may cross without a hit
THINNEST = 1e-4  # radiation lengths; Highland's logarithm is taken here for a layer with less

# A track's start, one of its hits, or a layer that it crosses without a hit.
NODE = np.dtype(
    [
        ("track", "i8"),
        ("hit", "i8"),
        ("layer", "i8"),  # NO_LAYER at the start
        ("path", "f8"),
        ("position", "f8", 3),
        ("direction", "f8", 3),
        ("u", "f8", 3),
        ("scattering", "f8"),  # the variance of the scattering angle, for each radiation length that the layer has
        ("medium", "f8"),  # that variance in the medium, since the node before
        ("jacobian", "f8", (5, 5)),  # from the start
    ]
)


def reference_paths(geometry: Geometry, rows: Records, hits: Records, members: Ints, track_of: Ints) -> Records:
    """The NODE rows of some TRACK rows. `members` are their hits, and `track_of` tells the row of each."""
    # What a track does not measure is NaN, and may have any value.
    origins, directions, qops = (np.nan_to_num(native(rows[name])) for name in ("position", "direction", "qop"))
    chords = np.nan_to_num(rows["last_hit"] - rows["first_hit"])
    order = np.lexsort((np.einsum("ni,ni->n", hits["position"][members], chords[track_of]), track_of))
    if not (geometry.setup.has_beam or geometry.field.grid.peak):  # to see the layers before the first hit too
        origins -= 2.0 * geometry.setup.extent * directions
    starts, var_qops = np.column_stack([origins, directions, qops]), np.nan_to_num(rows["sigma_qop"] ** 2, nan=inf)
    offsets = offsets_of(np.bincount(track_of, minlength=len(rows)))
    nodes = np.empty(len(members) + len(rows) * (MAX_PASSED + 1), NODE)
    return nodes[: _follow(geometry, starts, var_qops, hits, members[order], offsets, nodes)]


@long_kernel
def _follow(
    geometry: Geometry, starts: Floats, var_qops: Floats, hits: Records, members: Ints, offsets: Ints, nodes: Records
) -> int:
    count, setup = 0, geometry.setup
    for number, start in enumerate(starts):
        track = start_track(geometry, state_at(load(start), load(start[3:]), start[6]), NO_COVARIANCE, NO_LAYER)
        jacobian, path, n_passed, entry = diagonal(1.0, 1.0, 1.0, 1.0, 1.0), 0.0, 0, offsets[number]
        _note(nodes[count], number, NO_HIT, track, path, jacobian, (0.0, 0.0))
        count += 1
        while True:
            helix, is_beyond = helix_ahead(track), entry == offsets[number + 1]
            hit, target, distance = NO_HIT, NO_LAYER, 0.0
            if not is_beyond:
                hit = members[entry]
                target, distance = hits[hit].layer, path_to_point(helix, load(hits[hit].position))
            limit = 2.0 * geometry.setup.extent if is_beyond and helix.rate == 0.0 else distance
            limit *= n_passed < MAX_PASSED and target != track.layer
            step = step_to_next_layer(geometry, track, helix, limit, 0.0, target, distance)
            if is_beyond and not step.meets_layer:
                break
            share = geometry.layers[target].second_share if not step.meets_layer and target == track.layer else 1.0
            qop_squared = scattering_qop_squared(setup, step.track.state.direction, track.state.qop, var_qops[number])
            effect = NO_EFFECT
            if setup.medium_per_mm > 0.0:
                effect = medium_effect(setup, track.state, setup.mass, qop_squared, FORWARD, abs(step.path))
            state, covariance, field, layer = cross_medium(step, effect)
            track = PropagatedTrack(state, covariance, field, layer if step.meets_layer else target)
            jacobian, path = chained(step.jacobian, jacobian), path + step.path

            thickness = max(geometry.layers[track.layer].radiation_lengths, THINNEST)
            crossed = thickness * share * slant(geometry.layers[track.layer], state) + 1e-12
            scattering = scattering_variance(qop_squared, setup.mass, crossed) / thickness, effect.var_scattering
            _note(nodes[count], number, NO_HIT if step.meets_layer else hit, track, path, jacobian, scattering)
            track, _ = cross_layer(geometry, track, geometry.setup.mass, qop_squared, FORWARD, share)
            count, n_passed, entry = count + 1, n_passed + step.meets_layer, entry + (not step.meets_layer)
    return count


@formula
def _note(
    node: Record, number: int, hit: int, track: PropagatedTrack, path: float, jacobian: Matrix5, scattering: tuple
) -> None:
    node.track, node.hit, node.layer, node.path = number, hit, track.layer, path
    node.scattering, node.medium = scattering
    store(node.position, track.state.position)
    store(node.direction, track.state.direction)
    store(node.u, track.state.u)
    store_matrix5(node.jacobian, jacobian)
