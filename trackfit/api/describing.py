"""A detector description from hits alone."""

from typing import Any

from trackfit.detector.description import Detector
from trackfit.detector.writing import to_toml
from trackfit.io.events.memory import as_hit_table
from trackfit.pipeline.settings import FieldLike, require_field, with_sigma

TRIAL_FIELD = 2.0  # T; it lets curved tracks be found


def describe(hits: Any, *, field: FieldLike | None = None, sigma: float | None = None) -> Detector:
    """Infer a detector from hits: its layers or its gas, the resolutions, the material and the beam.

    field: Bz or (Bx, By, Bz) in T, or 0. It is required, since hits show curvatures and not the field.
    sigma: the resolution of every layer in mm, if it is known.

    Layers are found if they are parallel planes, or cylinders about z or the field; with no field, also about x or y.
    `detector.to_toml()` gives the file.
    """
    from trackfit.calibration.inference.detector_inference import infer_detector  # scipy.sparse is slow to import

    return infer_detector(with_sigma(as_hit_table(hits), sigma), require_field(field), sigma)


def describe_without_field(hits: Any, sigma: float | None) -> str:
    """The text of a detector file whose field is left for the user to fill in, so that it cannot be used unawares."""
    from trackfit.calibration.inference.detector_inference import tracks_bend

    table = as_hit_table(hits)
    curved = describe(table, field=TRIAL_FIELD, sigma=sigma)
    bends = not curved.layer_groups or tracks_bend(table, curved)
    found = curved if bends else describe(table, field=0.0, sigma=sigma)
    keys = found.model_dump(mode="json", exclude_unset=True, exclude={"field"})
    finding = (
        f"The tracks seem to bend. The material below is that for {TRIAL_FIELD:g} T."
        if bends
        else "The tracks seem straight."
    )
    line = f"field.uniform = {TRIAL_FIELD if bends else 0}"
    return f"# Give the field: Bz in T, or 0. {finding}\n# {line}\n\n{to_toml(keys)}"
