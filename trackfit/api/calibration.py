"""Fit a detector's alignment and response to its own hits."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import Any

from trackfit.api.describing import describe
from trackfit.api.reading import iterate
from trackfit.calibration.calibrating import MAX_HITS, Calibrated, calibrate_detector
from trackfit.calibration.constants import freedom_of
from trackfit.core.errors import TrackfitError
from trackfit.core.table import Table
from trackfit.detector.description import Detector, DetectorLike
from trackfit.display.calibration_report import calibration_sheet, plot_residuals
from trackfit.display.sheet import Summarised
from trackfit.io.atomic import FilePath, atomic_file
from trackfit.io.events.hit_columns import without_kept
from trackfit.io.events.memory import as_hit_table
from trackfit.pipeline.batch.summary import progress_bar
from trackfit.pipeline.settings import FieldLike, with_field


@dataclass(frozen=True, repr=False, eq=False)
class Calibration(Summarised):
    """The fitted constants. Print it for a summary. The tables are pandas frames, in mm, rad and ns."""

    result: Calibrated

    _summary = calibration_sheet

    @property
    def detector(self) -> Detector:
        """It takes the same hits, at their nominal positions, as the detector that it came from."""
        return self.result.detector

    @property
    def weak_modes(self) -> list[str]:
        """The moves that the tracks cannot see. They stay as given, and the errors are those with them held."""
        return self.result.weak_modes

    @cached_property
    def layers(self) -> Any:
        """Each layer's constants, with errors such as `sigma_shift_x`: 0 if it was fixed, and NaN if it is weak."""
        return _frame(self.result.layers or {"layer": []}).set_index("layer")

    @cached_property
    def modules(self) -> Any:
        """The nominal centre, the shift and the turn of each module that moved within its layer."""
        return _frame(self.result.modules)

    @cached_property
    def hot(self) -> Any:
        """The pixels, strips or wires that fire far more often than their neighbours, at their nominal positions."""
        return _frame(self.result.hot)

    @cached_property
    def dead(self) -> Any:
        """The regions that tracks cross without a hit, in their layers' coordinates."""
        return _frame(self.result.dead)

    def plot(self) -> Any:
        """Draw each layer's unbiased residuals before and after. Returns the array of axes."""
        if not self.result.residuals:
            raise TrackfitError("No tracks were found, so there are no residuals to draw.")
        return plot_residuals(self.result)

    def write(self, path: FilePath) -> None:
        """Write the detector file."""
        with atomic_file(path) as draft:
            draft.write_text(self.detector.to_toml(), encoding="utf-8")


def calibrate(
    hits: Any,
    detector: DetectorLike | None = None,
    *,
    field: FieldLike | None = None,
    fixed: Iterable[int | str] = (),
    progress: bool = False,
) -> Calibration:
    """Fit the alignment, resolutions, material, efficiencies, beam and drift relation of a detector to its hits.

    hits: as for `reconstruct`, at their nominal positions. Only as many of the first events are used as are needed.
    detector: its nominal description, which may be off by millimetres and by 20 mrad. Without one, it is inferred.
    field: Bz or (Bx, By, Bz) in T. It replaces the detector's field, and is required without a detector.
    fixed: what stays as given. A number holds that layer in place. A name holds that constant on all layers: "shift",
        "turn", "shift_x", ..., "turn_z", "modules", "resolution", "material", "efficiency", "drift" or "beam".
        "3.shift_z" holds it on one layer.
    progress: count the rounds, if standard error is a terminal.
    """
    table = first_hits(iterate(hits) if isinstance(hits, str | PathLike) else [hits])
    given = describe(table, field=field) if detector is None else with_field(detector, field)
    freedom = freedom_of(given, fixed)
    with progress_bar(None, "rounds", progress) as advance:
        return Calibration(calibrate_detector(table, given, freedom, advance))


def first_hits(chunks: Iterable[Any]) -> Table:
    """As many of the first events as a calibration may need."""
    tables: list[Table] = []
    for chunk in chunks:
        tables.append(without_kept(as_hit_table(chunk)))
        if sum(table.offsets[-1] for table in tables) >= MAX_HITS:
            break
    return Table.concatenate(tables or [as_hit_table([])]).first_events(MAX_HITS)


def _frame(columns: Any) -> Any:
    import pandas as pd

    return pd.DataFrame(columns)
