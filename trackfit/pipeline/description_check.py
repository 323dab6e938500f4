"""Stop a reconstruction whose description the hits contradict beyond doubt."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from trackfit.calibration.symptoms import HARMLESS, Symptoms, symptoms_of
from trackfit.core.errors import TrackfitError
from trackfit.core.table import Table, Tables
from trackfit.detector.description import Detector
from trackfit.pipeline.reconstruction import Reconstructor
from trackfit.pipeline.settings import with_sigma

MIN_HITS = 1000  # fewer cannot put anything beyond doubt
TRIAL_HITS, LONG_RUN = 10_000, 500_000  # a run with more hits than the second is first tried on so many
MARGINS = Symptoms(misfit=0.3, off_tracks=0.05, hole_share=0.03, lost_layer=0.1, beam_misfit=0.0)


def check_first_events(hits: Table, reconstructor: Reconstructor) -> None:
    """Try the description on the first events, before the work on all."""
    first = hits.first_events(TRIAL_HITS)
    if _is_checked(first, reconstructor):
        check_result(first, replace(reconstructor, finds_vertices=False).run(first, 1), reconstructor)


def check_result(hits: Table, tables: Tables, reconstructor: Reconstructor) -> None:
    if not _is_checked(hits, reconstructor):
        return
    detector = reconstructor.detector
    symptoms, cleared, finding = symptoms_of(hits, tables, detector), _cleared(detector), None
    # Only the vertices depend much on the beam.
    doubts_beam = reconstructor.finds_vertices and symptoms.beam_misfit > HARMLESS.beam_misfit
    doubts_layers = bool(np.any(np.array(symptoms[:-1]) > cleared))
    if doubts_layers or doubts_beam:
        from trackfit.calibration.diagnosis import diagnose, diagnose_beam  # slow to import

        finding = diagnose(with_sigma(hits, reconstructor.sigma), detector, symptoms) if doubts_layers else None
        finding = finding or (diagnose_beam(tables["tracks"], detector) if doubts_beam else None)
    if finding:
        raise TrackfitError(
            f'The hits contradict the detector "{detector.name}": {finding} '
            "To take the description as it is, give check=False or --no-check."
        )
    if doubts_layers:
        np.maximum(cleared, np.add(symptoms, MARGINS)[:-1], out=cleared)


def _is_checked(hits: Table, reconstructor: Reconstructor) -> bool:
    return hits.offsets[-1] >= MIN_HITS and "label" not in hits and not reconstructor.detector.gas


@lru_cache(maxsize=16)
def _cleared(detector: Detector) -> np.ndarray:
    """The symptoms that have proved harmless in this detector, so that a loop over noisy events looks only once."""
    return np.array(HARMLESS[:-1])
