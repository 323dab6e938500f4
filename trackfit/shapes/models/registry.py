"""The shapes by name. docs/architecture.md says what a new one needs."""

from importlib import import_module

from trackfit.core.errors import TrackfitError, suggest
from trackfit.shapes.models.prototype import Shape

# The file in this folder that defines each shape, under its name in capitals. It is loaded when first asked for.
FILES = {
    "point": "point",
    "line": "line",
    "circle": "circle",
    "helix": "helix_and_spiral",
    "spiral": "helix_and_spiral",
}


def shape_named(name: str) -> Shape:
    if name not in FILES:
        raise TrackfitError(f'"{name}" is not a shape. {suggest(str(name), FILES)}')
    return getattr(import_module(f"trackfit.shapes.models.{FILES[name]}"), name.upper())
