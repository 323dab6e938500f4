"""What the columns of a table with no header mean. They are taken only in arrangements that leave little doubt."""

import re

from trackfit.core.errors import TrackfitError
from trackfit.io.quantities import AXES
from trackfit.io.request import Choices
from trackfit.io.text.csv_layout import NUMBER, Sample, count_numbers

_EVENT_IN_TITLE = re.compile(rb"\W*event[ _]?(id|number)?\W*\d+\W*", re.IGNORECASE)


def guess_columns(sample: Sample, titles: list[bytes], choices: Choices, where: str) -> dict[str, str]:
    free = [name for name in sample if name not in map(str, choices.values())]
    whole = {name: _whole_values(sample[name]) for name in free}
    fractional = [name for name in free if not whole[name] and 2 * count_numbers(sample[name]) >= len(sample[name])]
    starts_with_event = bool(free) and _counts_events(whole[free[0]]) and fractional == free[1:]
    if len(free) == 4 and starts_with_event:
        return dict(zip(("event", *AXES), free, strict=True))
    one_event = "event" in choices or any(map(_EVENT_IN_TITLE.fullmatch, titles)) or not any(whole.values())
    are_points = len(free) == 2 or (len(free) == 3 and (not starts_with_event or "event" in choices))
    if are_points or (len(free) > 3 and fractional[:3] == free[:3] and one_event):
        return dict(zip(AXES, free, strict=False))
    raise TrackfitError(
        f"{where} has no header, so the meaning of its {len(sample)} columns is open. Name them, as in "
        'header=["event", "x", "y", "z"] or --header event,x,y,z, or number them from 0, as in columns={"x": 1, ...}.'
    )


def _whole_values(cells: list[str]) -> list[float]:
    """A column's values if all are whole, else none."""
    try:
        values = [float(cell.replace(",", ".")) for cell in cells if NUMBER.fullmatch(cell)]
    except ValueError:
        return []
    return values if all(value.is_integer() for value in values) else []


def _counts_events(values: list[float]) -> bool:
    """Event numbers rise from 0 or 1 and each has several hits, unlike a row index or the positions of planes."""
    return (
        bool(values) and values == sorted(values) and values[0] in (0, 1) and 2 * (values[-1] - values[0]) < len(values)
    )
