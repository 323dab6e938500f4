"""Pictures to files, for the commands."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from trackfit.core.errors import TrackfitError
from trackfit.io.atomic import atomic_file

SUFFIXES = (".png", ".pdf", ".svg", ".jpg", ".jpeg", ".eps")
DOTS_PER_INCH = 130


def check_picture_name(path: str) -> None:
    """Commands call this before their work, which a wrong name would waste."""
    if Path(path).suffix.lower() not in SUFFIXES:
        raise TrackfitError(f"{path}: the name of a picture must end in one of {', '.join(SUFFIXES)}.")


def save_picture(draw: Callable[[], Any], path: str) -> None:
    """Call a function that returns axes, with no window, and save their figure."""
    import matplotlib

    matplotlib.use("agg")
    figure = np.ravel(draw())[0].figure
    with atomic_file(path) as draft:
        figure.savefig(draft, dpi=DOTS_PER_INCH)
