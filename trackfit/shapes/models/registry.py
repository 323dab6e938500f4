"""The shapes by name. A new shape is one file, and one line here."""

from importlib import import_module

from trackfit.core.errors import TrackfitError, suggest
from trackfit.shapes.models.prototype import Shape

# The file NAME.py in this folder defines the shape as NAME in capitals. It is loaded when the shape is first asked for.
NAMES = (
    "point",
    "line",
    "circle",
    "helix",
    "spiral",
)


def shape_named(name: str) -> Shape:
    if name not in NAMES:
        raise TrackfitError(f'"{name}" is not a shape. {suggest(str(name), NAMES)}')
    return getattr(import_module(f"trackfit.shapes.models.{name}"), name.upper())
