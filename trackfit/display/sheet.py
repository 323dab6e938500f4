"""A summary as a title over small tables, and its two renderings: text for a terminal and HTML for a notebook."""

from collections.abc import Callable
from html import escape
from typing import Any, ClassVar, NamedTuple

Rows = list[list[str]]  # the first is the header


class Sheet(NamedTuple):
    title: str
    tables: list[Rows]
    notes: list[str]


class Summarised:
    """Gives a result its reprs. The class names the function that makes its Sheet."""

    _summary: ClassVar[Callable[[Any], Sheet]]

    def __repr__(self) -> str:
        return as_text(self._summary())

    def _repr_html_(self) -> str:
        return as_html(self._summary())


def as_text(sheet: Sheet) -> str:
    blocks = [sheet.title, *map(_text_table, sheet.tables), "\n".join(sheet.notes)]
    return "\n\n".join(block for block in blocks if block)


def _text_table(rows: Rows) -> str:
    first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ("   ".join([name.ljust(first), *map(str.rjust, cells, others)]) for name, *cells in rows)
    return "\n".join(f"  {line}".rstrip() for line in lines)


def as_html(sheet: Sheet) -> str:
    notes = "".join(f"<p>{escape(note)}</p>" for note in sheet.notes)
    return f"<div><p><b>{escape(sheet.title)}</b></p>{''.join(map(_html_table, sheet.tables))}{notes}</div>"


def _html_table(rows: Rows) -> str:
    def line(cells: list[str], tag: str) -> str:
        sides = ["left"] + ["right"] * (len(cells) - 1)
        parts = (
            f'<{tag} style="text-align:{side}">{escape(cell)}</{tag}>' for side, cell in zip(sides, cells, strict=True)
        )
        return f"<tr>{''.join(parts)}</tr>"

    body = "".join(line(cells, "td") for cells in rows[1:])
    return f"<table><thead>{line(rows[0], 'th')}</thead><tbody>{body}</tbody></table>"
