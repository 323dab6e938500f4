"""What to rehearse so that the cache holds all that a simulation, a reconstruction or a fit of shapes may need."""

from collections.abc import Sequence
from functools import partial

import numpy as np

import trackfit as tf
from trackfit.api.arguments import MEMBERSHIPS
from trackfit.core.errors import TrackfitError, suggest
from trackfit.core.jit.cache import folders, is_writable
from trackfit.core.jit.processors import environment_for, levels_with
from trackfit.core.rehearsals import Rehearsal, rehearse
from trackfit.detector.description import Detector, DetectorLike
from trackfit.display.track_lines import rehearse_tracing
from trackfit.io.detector_input import bundled_names, load_detector
from trackfit.io.events.memory import as_hit_table
from trackfit.pipeline.reconstruction import Reconstructor
from trackfit.shapes.models.registry import FILES as SHAPES


def fill_cache(detectors: Sequence[DetectorLike], level: str | None, workers: int | None) -> str:
    """Compile for these detectors or else for everything, and for this processor or a level. Returns the folder."""
    if level is not None and level not in levels_with():
        raise TrackfitError(
            f'The code is tried as it is compiled, and this processor cannot run "{level}". '
            + (suggest(level, levels_with()) if levels_with() else "Leave the level out.")
        )
    folder = next(filter(is_writable, folders()), None)
    if folder is None:
        raise TrackfitError(f"Cannot write to {folders()[-1]}. Set NUMBA_CACHE_DIR to a folder for the cache.")
    chosen = [load_detector(each) for each in detectors or bundled_names()]
    environment = environment_for(level) if level else {}
    # Detectors share most of their kernels, so those are made first, each by one process.
    rehearse(toy_steps(min(chosen, key=lambda each: each.gas is not None)), workers, environment)
    shapes = [] if detectors else list(SHAPES)
    for membership in MEMBERSHIPS:
        toys = [partial(_run_toy, each, membership) for each in chosen]
        rehearse([*toys, *(partial(_fit_shapes, name, membership) for name in shapes)], workers, environment)
    return str(folder)


def toy_steps(detector: Detector) -> list[Rehearsal]:
    """Those of a simulation, its reconstruction and a picture. Only the search needs hits."""
    _, vertexing, fit = Reconstructor(detector, False, None, "hard").rehearsals(as_hit_table(np.empty((0, 3))))
    return [
        partial(_run_toy, detector, vertices=False),
        partial(_in_turn, vertexing, partial(rehearse_tracing, detector)),
        fit,
    ]


def _in_turn(*steps: Rehearsal) -> None:
    for step in steps:
        step()


def _run_toy(detector: Detector, membership: str = "hard", vertices: bool = True) -> None:
    tf.reconstruct(tf.simulate(detector, 3).hits, detector, membership=membership, vertices=vertices)


def _fit_shapes(name: str, membership: str) -> None:
    turn = np.linspace(0.0, 5.0, 60)
    points = np.column_stack([np.cos(turn), np.sin(turn), 0.2 * turn]) + 1e-3 * np.sin(1e3 * turn)[:, None]
    tf.fit([points, points], [name], membership=membership)
