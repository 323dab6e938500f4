"""Particle tracks, vertices and shapes from detector hits, by global minimisation.

>>> import trackfit as tf
>>> reco = tf.reconstruct(tf.read_hits("run.root"), "generic")
>>> reco.tracks.pt

Units are mm, GeV, T, rad and e.
"""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

# Names load on first use, so that `trackfit --help` does not wait for numba and awkward.
_HOMES = {
    "fit": "api.shapes.shape_fitting",
    "fit_files": "api.shapes.shape_fitting",
    "EventShapes": "api.shapes.event_shapes",
    "kmeans": "api.shapes.centres",
    "cmeans": "api.shapes.centres",
    "mountain": "api.shapes.centres",
    "boundary": "api.shapes.centres",
    "intersections": "shapes.meeting.intersections",
    "ShapeFit": "api.shapes.shape_result",
    "Point": "shapes.models.point",
    "Line": "shapes.models.line",
    "Circle": "shapes.models.circle",
    "Helix": "shapes.models.helix_and_spiral",
    "Spiral": "shapes.models.helix_and_spiral",
    "Detector": "detector.description",
    "Evaluation": "api.evaluating",
    "Simulation": "api.simulating",
    "TrackfitError": "core.errors",
    "VertexFit": "api.vertex_fit",
    "evaluate": "api.evaluating",
    "find_kinks": "api.vertices",
    "find_v0s": "api.vertices",
    "find_vertices": "api.vertices",
    "fit_vertex": "api.vertices",
    "impact_parameters": "api.vertices",
    "make_perigee_tracks": "api.tracks",
    "make_tracks": "api.tracks",
    "from_edm4hep": "api.edm4hep",
    "to_edm4hep": "api.edm4hep",
    "iterate": "api.reading",
    "read_hits": "api.reading",
    "read_result": "api.result",
    "reconstruct_files": "api.reconstructing",
    "load_detector": "io.detector_input",
    "Reconstruction": "api.result",
    "reconstruct": "api.reconstructing",
    "calibrate": "api.calibration",
    "Calibration": "api.calibration",
    "describe": "api.describing",
    "fit_tracks": "api.reconstructing",
    "extrapolate": "api.crossings.extrapolating",
    "measure_layers": "api.crossings.layer_report",
    "LayerReport": "api.crossings.layer_report",
    "simulate": "api.simulating",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'trackfit' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"trackfit.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
