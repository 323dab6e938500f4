"""Which of the columns in a file or an array hold the hits' positions, event numbers, ids and errors."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from trackfit.core.errors import TrackfitError, suggest
from trackfit.io.quantities import ACROSS_STRIPS, AXES, EVENT_KEYS, NUMBERED, QUANTITIES

Choices = Mapping[str, str | int | None]

# Rows whose event numbers go unnoticed become one event, so for them less usual names count too.
_OTHER_EVENT_NAMES = (f".*(event|evt){NUMBERED}", "(mc|sim|g4|n|global|header)(event|evt)", f"(entry|spill){NUMBERED}?")
_TRUTH = re.compile(r"^t$|\b(true|truth)\b")  # ACTS and TrackML call true positions tx, ty and tz
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_PLAIN = re.compile(r"(f|m|hits?|pos|position|global|coord|coordinate|mm|cm|um)*")
# Words of vectors that are not the positions of hits; and letters that mean the same before the axis, as in px.
_NOT_HITS = re.compile(
    r"\b(mom(entum)?|dir(ection)?|sig(ma)?|err(or)?|var|cov|delta|local|size|pol(arization)?|spin|slope"
    r"|\w*vtx|vertex|start|end|endpoint|reference|refpoint|calorimeter)\b"
)
_NOT_POSITION_LETTERS = re.compile(r"(.*[^a-z])?([tdf]?p|deltap|[edvs])|.*[a-z][PV]")
_UNIT = re.compile(r"(.*?\S)\s*(?:[\[(]\s*(?:in\s+)?(.+?)\s*[\])]|(?:[_/ ]|\sin\s|,)\s*([uµμmcn]?m))", re.IGNORECASE)


@lru_cache(maxsize=4096)
def split_unit(name: str) -> tuple[str, str | None]:
    """`x [cm]`, `x (cm)`, `x/cm` and `x_cm` are all x in cm."""
    match = _UNIT.fullmatch(name)
    if match is None or (match[2] or "").isdigit():
        return name, None
    return match[1], (match[2] or match[3]).replace("μ", "µ")


@lru_cache(maxsize=4096)
def squeeze(name: str) -> str:
    """A name without its unit, case and punctuation."""
    return re.sub(r"[^a-z0-9]", "", split_unit(name)[0].lower())


def position_sets(names: Sequence[str]) -> list[tuple[str, ...]]:
    """The sets of two or three columns that may be hit positions. Only the likeliest kind is listed."""
    sets = [found for name in names if (found := _siblings(name, names)) and not _is_other_vector(found)]
    sensible = [found for found in sets if not is_truth(found)] or sets
    for likely in (
        lambda stem: not stem,
        lambda stem: _PLAIN.fullmatch(stem.replace(" ", "")),
        lambda stem: "tracker hit" in stem,
        lambda stem: True,
    ):
        if chosen := [found for found in sensible if likely(_stem(found))]:
            return [found for found in chosen if len(found) == max(map(len, chosen))]
    return []


def is_event_name(name: str) -> bool:
    """Whether a column of a table of rows is taken for their event numbers."""
    return any(re.fullmatch(pattern, squeeze(name)) for pattern in QUANTITIES["event"].patterns + _OTHER_EVENT_NAMES)


def is_truth(found: Sequence[str]) -> bool:
    """Whether a set of positions is named as a simulation's true ones."""
    return bool(found and _TRUTH.search(_stem(found)))


def describe_set(found: Sequence[str]) -> str:
    """pix_{x,y,z} for pix_x, pix_y and pix_z."""
    place = _axis_place(found)
    return f"{found[0][:place]}{{{','.join(name[place] for name in found)}}}{found[0][place + 1 :]}"


def find_chosen(names: Sequence[str], choices: Choices, where: str) -> dict[str, str]:
    """The input's columns for the positions, and for all that the user chose. `where` names the input in errors."""
    chosen = {key: find_name(name, names, where) for key, name in choices.items() if name is not None}
    return (strip_column(names, choices) or _find_positions(names, chosen, choices, where)) | chosen


def strip_column(names: Sequence[str], choices: Choices) -> dict[str, str]:
    """For hits with no positions, the column that says which strip fired, if they have one."""
    if any(choices.get(axis) is not None for axis in AXES) or position_sets(names):
        return {}
    for key in ACROSS_STRIPS:
        for name in names:
            if squeeze(name) == squeeze(str(choices.get(key, key))):
                return {key: name}
    return {}


def find_others(
    keys: Sequence[str], names: Sequence[str], found: dict[str, str], where: str, rows: bool
) -> dict[str, str]:
    """`found`, with the columns that have a usual name for one of these keys. `rows` says that each entry is a hit."""
    stem = squeeze(prefix_of([found[axis] for axis in AXES if axis in found]))
    more = {"event": _OTHER_EVENT_NAMES if rows else (), "n_hits": (f"n(um)?{stem}s?(hits?)?",)}
    for key in keys:
        if name := _find_alias(key, QUANTITIES[key].patterns + more.get(key, ()), names, stem, found, where):
            found = found | {key: name}
    return found


def canonical_key(key: str) -> str:
    """trackfit's name for a quantity that the user calls `X` or `layer`. Names that it does not know stay."""
    return next((known for known, (_, names, _) in QUANTITIES.items() if re.fullmatch(names[0], squeeze(key))), key)


def find_name(name: str | int, names: Sequence[str], where: str) -> str:
    """The column that the user means, given by its name in any case and with or without its unit, or by its place."""
    if name in names:
        return str(name)
    if str(name).isdigit() and int(name) < len(names):
        return names[int(name)]
    alike = [other for other in names if squeeze(other) == squeeze(str(name).rpartition("/")[2])]
    if len(alike) != 1:
        raise TrackfitError(f'{where} has no column "{name}". {suggest(str(name), names)}')
    return alike[0]


def _find_positions(names: Sequence[str], chosen: dict[str, str], choices: Choices, where: str) -> dict[str, str]:
    open_axes = [axis for axis in AXES if axis not in choices]
    if not open_axes:
        return {}
    if "x" in chosen and (siblings := _siblings(chosen["x"], names)):
        sets = [siblings]
    elif any(axis in choices for axis in AXES):
        plain = {squeeze(name): name for name in names if name not in chosen.values()}
        if all(axis in plain or axis == "z" for axis in open_axes):
            return {axis: plain[axis] for axis in open_axes if axis in plain}
        sets = [found for found in position_sets(names) if "x" not in choices]
    else:
        sets = position_sets(names)
    if len(sets) > 1:
        listed = ", ".join(map(describe_set, sets))
        raise TrackfitError(
            f"{where} has {len(sets)} sets of hit positions: {listed}. {_how_to_choose(sets[0][0])} To read several, "
            f'give a list, as in columns={{"x": ["{sets[0][0]}", "{sets[1][0]}"]}} or x={sets[0][0]}+{sets[1][0]}.'
        )
    if not sets:
        plain_names = {squeeze(name) for name in names}
        missing = " or ".join(f'"{axis}"' for axis in open_axes if axis not in plain_names)
        raise TrackfitError(
            f"{where} has no column {missing} of hit positions, only {_shortlist(names)}. {_how_to_choose('NAME')}"
        )
    found = {axis: name for axis, name in zip(AXES, sets[0], strict=False) if axis in open_axes}
    if "z" in open_axes and "z" not in found:
        found |= _lone_z(names, where)
    return found


def _lone_z(names: Sequence[str], where: str) -> dict[str, str]:
    """Hits are two-dimensional only if nothing else could be their z."""
    others = [name for name in names if re.fullmatch(r"z\w*|.*\bz\b.*", " ".join(_words(name)))]
    others = [name for name in others if not _NOT_HITS.search(" ".join(_words(name)))]
    in_sets = {member for name in names for member in _siblings(name, names)}
    if len(others) == 1 and others[0] not in in_sets and _PLAIN.fullmatch(squeeze(others[0]).replace("z", "")):
        return {"z": others[0]}
    if others:
        raise TrackfitError(
            f'{where} has no column "z" to go with x and y. If it is "{others[0]}", say so with '
            f'columns={{"z": "{others[0]}"}} or --columns z={others[0]}; for flat hits give None or z= instead.'
        )
    return {}


def _find_alias(
    key: str, patterns: Sequence[str], names: Sequence[str], stem: str, taken: dict[str, str], where: str
) -> str | None:
    """A column with one of the usual names: bare, behind ROOT's f or m_, or behind the positions' own prefix."""
    prefixes = ["[fm]?", stem] if key in EVENT_KEYS else [stem, "[fm]?"]
    for pattern in patterns:
        for prefix in prefixes:
            alike = [name for name in _matching(f"{prefix}({pattern})", tuple(names)) if name not in taken.values()]
            if len(alike) > 1 and key not in alike:
                raise TrackfitError(
                    f"{where} has several columns that could be {key}: {', '.join(alike)}. "
                    f'Choose with columns={{"{key}": "{alike[0]}"}} or --columns {key}={alike[0]}.'
                )
            if alike:
                return key if key in alike else alike[0]
    return None


@lru_cache(maxsize=256)  # the files of a run have the same names
def _matching(pattern: str, names: tuple[str, ...]) -> list[str]:
    return [name for name in names if re.fullmatch(pattern, squeeze(name))]


def _siblings(name: str, names: Sequence[str]) -> tuple[str, ...]:
    """The column with those whose names have y and z in place of its x; nothing if there is no such y."""
    plain = split_unit(name)[0].lower()
    if "x" not in plain:
        return ()
    by_name = {split_unit(other)[0].lower(): other for other in names}
    for letter in re.finditer("x", plain):
        y, z = (by_name.get(plain[: letter.start()] + axis + plain[letter.end() :]) for axis in "yz")
        if y:
            return (name, y, z) if z else (name, y)
    return ()


def _is_other_vector(found: Sequence[str]) -> bool:
    before_axis = found[0][: _axis_place(found)]
    before_axis = before_axis.lower() if before_axis.isupper() else before_axis
    return bool(_NOT_HITS.search(_stem(found)) or _NOT_POSITION_LETTERS.fullmatch(before_axis))


def _axis_place(found: Sequence[str]) -> int:
    pairs = zip(found[0].lower(), found[-1].lower(), strict=False)
    return next((place for place, (first, last) in enumerate(pairs) if first != last), 0)


def prefix_of(found: Sequence[str]) -> str:
    """What the names of a collection's columns start with: "hits." for hits.position.x."""
    return re.sub(r"(?i)(pos|position)\W?f?_?$", "", found[0][: _axis_place(found)]) if found else ""


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(split_unit(name)[0])]


def _stem(found: Sequence[str]) -> str:
    """The words of a set's name, without the axis."""
    place = _axis_place(found)
    name = split_unit(found[0])[0]
    return " ".join(_words(name[:place]) + _words(name[place + 1 :]))


def _how_to_choose(x: str) -> str:
    return f'Choose with columns={{"x": "{x}", "y": ..., "z": ...}} or --columns x={x},y=...,z=...'


def _shortlist(names: Sequence[str], most: int = 20) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "") or "nothing"
