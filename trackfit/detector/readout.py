"""Layers that measure one coordinate: their keys in a detector file, and the strip or wire at a given coordinate."""

from itertools import pairwise
from typing import Self

import numpy as np
from pydantic import PositiveInt, model_validator

from trackfit.core.arrays import Floats, Records
from trackfit.detector.section import Numbers, Positive, PositiveNumbers, Range, Section

UNSTATED, STRIPS, WIRES = range(3)  # an unstated layer measures whatever its hits say
READOUT = np.dtype([("kind", "i8"), *((name, "f8") for name in ("angle", "pitch", "offset", "channels"))])


class Strips(Section):
    """Strips, fibres or bars. `angle`, `pitch` and `offset` are one number for all layers, or one for each."""

    angle: Numbers = (0.0,)  # by which they are turned from v toward -u
    pitch: PositiveNumbers | None = None
    channels: PositiveInt | tuple[PositiveInt, ...] | None = None
    offset: Numbers | None = None  # the coordinate of channel 0

    def check_lengths(self, n_layers: int) -> None:
        for key in ("angle", "pitch", "channels", "offset"):
            if (size := np.size(getattr(self, key))) not in (1, n_layers):
                raise ValueError(f"{key} has {size} entries for {n_layers} layers; give one, or one for each")

    def rows(self, widths: Floats, is_closed: bool) -> Records:
        """The READOUT rows of layers with these widths in mm. Pitch and offset are NaN where they are not known."""
        rows = np.zeros(len(widths), READOUT)
        rows["kind"], rows["angle"] = WIRES if isinstance(self, Wires) else STRIPS, self.angle
        rows["channels"] = self.channels or np.nan
        rows["pitch"] = self.pitch or widths / rows["channels"]
        centred = 0.0 if is_closed or not self.channels else -0.5 * (rows["channels"] - 1) * rows["pitch"]
        rows["offset"] = self.offset or centred
        return rows


class Wires(Strips):
    """Drift tubes, straws or the wires of a drift chamber."""

    drift_speed: Positive | None = None  # mm/ns
    drift_table: tuple[tuple[float, float], ...] | None = None  # rows of a time and its radius
    time_offset: float = 0.0  # the drift time of a track through the wire
    time_window: Range | None = None  # hits with other drift times are noise

    @model_validator(mode="after")
    def _one_relation(self) -> Self:
        if self.drift_speed and self.drift_table:
            raise ValueError("give either drift_speed or drift_table")
        table = self.drift_table
        if table is not None and (len(table) < 2 or any(row[0] >= later[0] for row, later in pairwise(table))):
            raise ValueError("drift_table has two or more rows of a time and a radius, with rising times")
        return self

    @property
    def has_relation(self) -> bool:
        return bool(self.drift_speed or self.drift_table)

    def time_at(self, radii: Floats) -> Floats:
        """The reverse of `radius_at`."""
        if self.drift_table:
            return self.time_offset + np.interp(radii, *np.transpose(self.drift_table)[::-1])
        return self.time_offset + radii / (self.drift_speed or np.nan)

    def radius_at(self, times: Floats) -> Floats:
        """The drift radius in mm. Beyond a table's ends it stays at their values."""
        if self.drift_table:
            return np.interp(times - self.time_offset, *np.transpose(self.drift_table))
        return (times - self.time_offset) * (self.drift_speed or np.nan)
