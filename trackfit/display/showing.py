"""The display methods that results share. matplotlib and plotly are imported only when one is called."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any


class Shown(ABC):
    @abstractmethod
    def _scene(self, event: int | None) -> Any:
        """The Scene of the event with this number, or of the first."""

    def plot(self, event: int | None = None, view: str | Sequence[str] | None = None, ax: Any = None) -> Any:
        """Draw an event: the detector, hits coloured by track with noise in grey, tracks and vertices.

        event: its number; the first by default.
        view: "xy", "zx" or another pair of coordinates, "zr" or "3d"; by default the one that shows the bending.
            A list of views, or "all", gives panels side by side.
        ax: matplotlib axes to draw on, one for each view. Returns the axes, as an array for panels.
        """
        from trackfit.display.event import plot_event

        return plot_event(self._scene(event), view, ax)

    def plot_interactive(self, event: int | None = None) -> Any:
        """An event as a plotly figure in 3D, to `.show()` or `.write_html(path)`. Needs the extra `interactive`."""
        from trackfit.display.interactive import interactive_figure

        return interactive_figure(self._scene(event))
