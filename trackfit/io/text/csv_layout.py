"""How a text table is laid out: its separator, decimal mark, column names and first row of data."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

from trackfit.core.errors import TrackfitError
from trackfit.io.names import position_sets
from trackfit.io.request import INFER, Request

SPACES = " "  # as a separator, any run of spaces and tabs
SEPARATORS = (";", "\t", "|", SPACES, ",")  # on a tie the earlier wins, as a comma may be a decimal mark
# A spreadsheet's #N/A, #DIV/0! or ##### in the first column is a faulty value, and no comment.
COMMENT = re.compile(r"""[\s"]*(#(?!(N/A|[A-Z/0]+[!?]|#+)"?[,;\t])|%|//|```)""")
TRAILING_COMMENT = re.compile(r"(?<![,;])\s+#(?!N/A|[A-Z/0]+[!?]).*")
SAMPLE_ROWS = 200

NUMBER = re.compile(
    r"[-+\u2212]?((\d(?:[\d.,']|\s(?=\d{3}))*\d|\d\.?|[.,]\d+)([eE][-+]?\d+)?|nan|inf|infinity)", re.IGNORECASE
)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+")
_UNIT_CELL = re.compile(r"[\[(].*[\])]|[uµμmcn]?m|[num]?s|[kMG]?eV|rad|deg|adc|-*", re.IGNORECASE)
_RULE = re.compile(r'[-=+|:,;"\s\x1a]*')
_GEANT4_COLUMN = re.compile(r"#column\s+(?:unsigned\s+)?(\S*<.*>|\S+)\s+(.*\S)\s*")
_GEANT4_MARK = re.compile(r"#(separator|vector_separator)\s+(\d+)\s*")


@dataclass(frozen=True)
class Layout:
    separator: str
    decimal: str
    is_decimal_stated: bool
    names: tuple[str, ...]  # "0", "1", ... where there is no header
    header: str | None  # the line that holds them
    first_line: int  # of data, counted from 0
    lists: dict[str, str]  # for each of Geant4's vector columns, what separates its values


Sample = dict[str, list[str]]  # the first cells of each column


def split_line(line: str, separator: str) -> list[str]:
    if separator == SPACES:
        return [field.strip('"') for field in re.findall(r'"[^"]*"|\S+', line)]
    return [field.strip() for field in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def count_numbers(fields: list[str]) -> int:
    return sum(NUMBER.fullmatch(field) is not None for field in fields)


def find_layout(lines: list[str], request: Request, where: str) -> tuple[Layout, Sample]:
    """The layout of a table that starts with these lines. What the request states is not guessed."""
    marks = {match[1]: chr(int(match[2])) for line in lines if (match := _GEANT4_MARK.fullmatch(line))}
    declared = {place: match for place, line in enumerate(lines) if (match := _GEANT4_COLUMN.fullmatch(line))}
    content = {place: TRAILING_COMMENT.sub("", line) for place, line in enumerate(lines) if _has_content(line)}
    separator = request.sep or (marks.get("separator", ",") if declared else _find_separator(list(content.values())))
    rows = {place: split_line(line, separator) for place, line in content.items()}
    first_line, width = _find_data(rows, len(lines))
    lists = {}
    if isinstance(request.header, int):
        if not 0 <= request.header < len(lines):
            raise TrackfitError(f"{where} has no header in line {request.header}. Lines count from 0 here.")
        header_line, names = request.header, _split_header(lines[request.header].lstrip("#%/ "), separator)
    elif request.header != INFER:
        header_line, names = None, list(request.header or ())
    elif declared:
        header_line = next(place for place in declared if place + 1 not in declared)
        columns = [match for place, match in declared.items() if place <= header_line]
        names, width = [match[2] for match in columns], 0
        lists = {match[2]: marks.get("vector_separator", ";") for match in columns if match[1].endswith((">", "]"))}
    else:
        header_line, names = _find_header(lines[:first_line], separator, width)
        first_line += header_line is None and _is_numbered_header(rows, first_line)
    if header_line is not None:  # what follows a header is data, even if it is faulty
        below = [place for place in rows if place > header_line]
        if below and all(_UNIT_CELL.fullmatch(cell) for cell in rows[below[0]]):
            names = _with_units(names, rows[below.pop(0)])
        first_line = header_line + 1 if lists else below[0] if below else len(lines)
    data = [row for place, row in rows.items() if place >= first_line][:SAMPLE_ROWS]
    if not names and not data:
        raise TrackfitError(f"{where} holds no table: it has neither a header nor rows of numbers. Check the file.")
    names = _unique(names + [""] * (width - len(names)), where)
    sample = {name: [row[place] for row in data if place < len(row)] for place, name in enumerate(names)}
    decimal = request.decimal or ("." if declared else _find_decimal(sample, separator, where))
    header = None if header_line is None else lines[header_line].strip()
    return Layout(separator, decimal, bool(request.decimal), tuple(names), header, first_line, lists), sample


def _has_content(line: str) -> bool:
    return not (COMMENT.match(line) or _RULE.fullmatch(line))


def _find_separator(lines: list[str]) -> str:
    """The one that gives the most numbers in the last lines or, in a file with no rows, the most names."""
    digits = [line for line in lines if re.search(r"\d", line)]
    lines = digits[-max(3, len(digits) // 10) :] or lines[-1:]

    def merit(separator: str) -> tuple[int, int]:
        rows = [split_line(line, separator) for line in lines]
        numbers = sum(count_numbers([field for field in row if separator != "," or " " not in field]) for row in rows)
        return numbers, sum(len(row) > 1 for row in rows) * (2 if numbers or separator != SPACES else 1)

    return max(SEPARATORS, key=merit)


def _filled_width(row: list[str]) -> int:
    return max((place + 1 for place, field in enumerate(row) if field), default=0)


def _find_data(rows: dict[int, list[str]], end: int) -> tuple[int, int]:
    """The first line that is like most lines with numbers, and how many columns those have."""
    numbers = {place: count for place, row in rows.items() if (count := count_numbers(row))}
    if not numbers:
        return end, 0
    shapes = Counter((_filled_width(rows[place]), numbers[place]) for place in reversed(numbers))
    width, usual = shapes.most_common(1)[0][0]
    for place, count in numbers.items():
        filled = sum(map(bool, rows[place]))
        if count == filled or (filled == width and 2 * count >= usual) or count >= usual:
            later_header = any(other > place and other not in numbers and _is_header(rows[other]) for other in rows)
            earlier_header = any(other < place and _is_header(rows[other]) for other in rows)
            if earlier_header or not later_header or (filled, count) == (width, usual):
                return place, width
    return min(numbers), width


def _is_header(row: list[str]) -> bool:
    return "x" in "".join(row).lower() and bool(position_sets(row))


def _find_header(lines: list[str], separator: str, width: int) -> tuple[int | None, list[str]]:
    """The line above the data that names the columns best, and those names."""
    candidates = []
    for place, line in enumerate(lines):
        commented = COMMENT.match(line) is not None
        text = re.sub(r"(?i)^\s*[#%/]+\s*(columns?\s*:)?", "", line) if commented else line
        for mark in (separator, ",", SPACES):  # numpy.savetxt's header need not follow its delimiter
            names = _split_header(text, mark)
            filled = sum(map(bool, names))
            if count_numbers(names) or all(_UNIT_CELL.fullmatch(name) for name in names):
                continue
            positions = _is_header(names)
            fits = len(names) == width or not width
            if not commented and mark == separator:
                if positions and separator == SPACES and len(names) == width - 1:
                    continue  # either the first or the last column has no name
                fits = fits or positions or (separator != SPACES and 2 * filled > width)
            if fits and (positions or (mark == separator and not (commented and mark == SPACES))):
                candidates.append((positions, not commented, mark == separator, filled, place, names))
    return max(candidates)[-2:] if candidates else (None, [])


def _split_header(line: str, separator: str) -> list[str]:
    if separator == SPACES and '"' not in line:
        return re.findall(r"[^\s\[(]+(?:\s*[\[(][^\])]*[\])]|\s*/\s*\S+)?|\S+", line)
    names = split_line(line, separator)
    return names[: _filled_width(names)]


def _is_numbered_header(rows: dict[int, list[str]], first_line: int) -> bool:
    """pandas writes 0,1,2 above columns that have no names."""
    row = rows.get(first_line, [])
    below = rows.get(first_line + 1, [])
    return row == [str(place) for place in range(len(row))] and bool(below) and all("." in field for field in below)


def _with_units(names: list[str], cells: list[str]) -> list[str]:
    units = [cell.strip("[]()-") for cell in cells] + [""] * len(names)
    return [f"{name} [{unit}]" if unit else name for name, unit in zip(names, units, strict=False)]


def _unique(names: list[str], where: str) -> list[str]:
    names = [name or str(place) for place, name in enumerate(names)]
    for name, count in Counter(names).items():
        if count > 1:
            raise TrackfitError(f'{where} has {count} columns named "{name}". Rename or remove all but one.')
    return names


def _find_decimal(sample: Sample, separator: str, where: str) -> str:
    numbers = [[value for value in column if NUMBER.fullmatch(value)] for column in sample.values()]
    commas = [value for column in numbers for value in column if "," in value]
    points = [value for column in numbers for value in column if "." in value]
    if sum(value.rfind(",") > value.rfind(".") for value in commas) <= sum("," not in value for value in points):
        return "."
    mixed = any(len({"," in value for value in column}) == 2 for column in numbers)
    if separator != ";" and mixed and all(map(_THOUSANDS.fullmatch, commas)):
        raise TrackfitError(
            f'{where}: the comma in "{commas[0]}" may mark decimals or thousands. '
            'Say which mark is the decimal one, with decimal="," or decimal="." (--decimal).'
        )
    return ","
