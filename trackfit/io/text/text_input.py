"""Hits in a text file: a row for each, with an event number unless the file is one event."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from trackfit.core.errors import TrackfitError
from trackfit.io.events.hit_columns import Columns, Locate, clean_columns, length_scales, whole_numbers
from trackfit.io.events.sources import Groups, Request, Source, Span, common_type, groups_of_rows, with_kept
from trackfit.io.names import AXES, EVENT_KEYS, KNOWN, Choices, find_columns
from trackfit.io.text.csv_layout import NUMBER, Layout
from trackfit.io.text.csv_table import Block, Rows, TextTable

KEPT_BYTES = 1 << 25  # a compressed file up to this size when unpacked is unpacked only once
_EVENT_IN_NAME = re.compile(r"(?:event|evt)[-_ ]?(\d{1,18})", re.IGNORECASE)
_EVENT_IN_TITLE = re.compile(r"\W*event[ _]?(id|number)?\W*\d+\W*", re.IGNORECASE)


class TextSource(Source):
    def __init__(self, path: Path, request: Request) -> None:
        super().__init__(path)
        if request.tree:
            raise TrackfitError(f'{path} is a text file, and has no tree "{request.tree}". Leave out the tree.')
        self.table = TextTable(path)
        layout = self.table.layout
        choices = dict(request.columns)
        if layout.header is None and not any(axis in choices for axis in AXES):
            choices = _guess_columns(layout, choices, self.name) | choices
        found = find_columns(layout.names, choices, self.name)
        # A volume or layer may be given by name, which says nothing about the detector's numbers.
        needed = (*choices, *AXES, *EVENT_KEYS)
        found = {key: name for key, name in found.items() if key in needed or _has_numbers(layout, name)}
        self.found = with_kept(found, layout.names, request.keep, self.name)
        self.scales = length_scales(self.found, request.units, self.name)
        self.table.layout = replace(layout, sample=(), titles=())  # too much to keep for each of many files
        self.types = {}
        self.number = int(match[1]) if (match := _EVENT_IN_NAME.search(path.name)) else 0
        self.repeats_header = False
        self.unpacked: list[bytes] = []

    def __getstate__(self) -> dict:
        return self.__dict__ | {"unpacked": []}

    def release(self) -> None:
        self.unpacked = []

    def spans(self) -> Iterator[Span]:
        unpacked: list[bytes] = []
        for block in self.table.blocks():
            stop = block.start + len(block.text)
            unpacked = [*unpacked, block.text] if self.table.compressed and stop <= KEPT_BYTES else []
            yield Span(block.start, stop, block.line, block.text)
        self.unpacked = unpacked

    def prefetch(self, spans: Sequence[Span]) -> Iterator[Span]:
        if self.unpacked:
            text, first = b"".join(self.unpacked), self.table.start
            yield from (Span(s.start, s.stop, s.line, text[s.start - first : s.stop - first]) for s in spans)
        elif self.table.compressed and len(spans) > 1:  # gzip can only be read from its start
            with self.table.open() as file:
                for span in spans:
                    file.seek(span.start)
                    yield Span(span.start, span.stop, span.line, file.read(span.stop - span.start))
        else:
            yield from spans

    def survey(self, span: Span) -> Groups:
        carried = [key for key in self.found if key not in KNOWN]
        keys = [key for key in EVENT_KEYS if key in self.found]
        rows, raw, locate = self._parse(span, keys + carried or list(self.found)[:1])
        self.repeats_header |= rows.repeats_header
        for key in carried:
            kind = raw[key].dtype
            if self.types.setdefault(key, kind) != kind:
                self.types[key] = common_type([self.types[key], kind])
        numbers = {key: whole_numbers(raw[key], key, locate) for key in keys}
        groups, firsts = groups_of_rows(numbers, len(rows.lines), self.number)
        if not keys and not len(firsts) and span.start == self.table.start:  # an event with no hits
            return Groups(*np.array([[self.number], [0], [0], [span.start], [span.line]]))
        ends = np.flatnonzero(np.frombuffer(span.text or b"", np.uint8) == self.table.newline[0])
        lines = rows.lines[firsts]
        return groups._replace(start=span.start + np.append(0, ends + 1)[lines], line=span.line + lines)

    def read(self, span: Span, with_events: bool = False) -> Columns:
        _, raw, locate = self._parse(span, [key for key in self.found if with_events or key not in EVENT_KEYS])
        return clean_columns(raw, self.scales, locate)

    def _parse(self, span: Span, keys: Sequence[str]) -> tuple[Rows, Columns, Locate]:
        text = span.text
        if text is None:
            with self.table.open() as file:
                file.seek(span.start)
                text = file.read(span.stop - span.start)
        rows = self.table.parse(Block(text, span.start, span.line), [self.found[key] for key in keys])
        raw = {key: rows.columns[self.found[key]] for key in keys}
        return rows, raw, lambda row: f"{self.name}, line {span.line + rows.lines[row] + 1}"


def _has_numbers(layout: Layout, name: str) -> bool:
    sample = layout.sample[layout.names.index(name)]
    return layout.is_numeric(name) and (any(sample) or not sample)


def _guess_columns(layout: Layout, choices: Choices, where: str) -> dict[str, int]:
    """With no header, columns are taken only in the arrangements that leave little doubt."""
    free = [place for place in range(len(layout.names)) if str(place) not in map(str, choices.values())]
    whole = {place: _whole_values(layout.sample[place]) for place in free}
    counting = [place for place, values in whole.items() if values and values == sorted(values)]
    fractional = [place for place, values in whole.items() if not values and layout.is_numeric(str(place))]
    may_be_event = len(free) == 3 and counting == free[:1] and fractional == free[1:] and _counts_events(whole[free[0]])
    if len(free) in (2, 3) and (not may_be_event or "event" in choices):
        return dict(zip(AXES, free, strict=False))
    if len(free) == 4 and counting[:1] == free[:1] and fractional == free[1:] and _counts_events(whole[free[0]]):
        return dict(zip(("event", *AXES), free, strict=True))
    one_event = "event" in choices or any(map(_EVENT_IN_TITLE.fullmatch, layout.titles)) or not any(whole.values())
    if len(free) > 3 and fractional[:3] == free[:3] and one_event:
        return dict(zip(AXES, free, strict=False))
    raise TrackfitError(
        f"{where} has no header, so the meaning of its {len(layout.names)} columns is open. Add a header, or number "
        'them from 0, as in columns={"event": 0, "x": 1, "y": 2, "z": 3} or --columns event=0,x=1,y=2,z=3.'
    )


def _whole_values(cells: Sequence[str]) -> list[float]:
    """A column's values if all are whole, else none."""
    try:
        values = [float(cell.replace(",", ".")) for cell in cells if NUMBER.fullmatch(cell)]
    except ValueError:
        return []
    return values if all(value.is_integer() for value in values) else []


def _counts_events(values: list[float]) -> bool:
    """Event numbers start at 0 or 1 and each has several hits, unlike a row index or the positions of planes."""
    return values[0] in (0, 1) and 2 * (values[-1] - values[0]) < len(values)
