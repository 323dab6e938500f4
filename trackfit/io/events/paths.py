"""From what the user names (files, patterns, folders) to opened sources."""

import glob
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path

from trackfit.core.errors import TrackfitError
from trackfit.io.atomic import FilePath
from trackfit.io.events.sources import Request, Source

Files = FilePath | Iterable[FilePath]
Input = tuple[Path, str | None]  # a file, and the tree if it was named as in run.root:hits

DATA_SUFFIXES = (".root", ".parquet", ".csv", ".csv.gz", ".tsv", ".dat")


def find_inputs(files: Files) -> list[Input]:
    """Files in the order given; those of one pattern or folder in the order of the numbers in their names."""
    names = [str(files)] if isinstance(files, str | PathLike) else [str(name) for name in files]
    if not names:
        raise TrackfitError("No file of hits was given. Name at least one.")
    return [found for name in names for found in _expand(name)]


def open_source(named: Input, request: Request) -> Source:
    path, tree = named
    if tree and request.tree not in (None, tree):
        raise TrackfitError(f'{path}: both "{tree}" and "{request.tree}" are named as the tree. Name one.')
    if re.search(r"\.(root(\.\d+)?|parquet)$", path.name, re.IGNORECASE):
        from trackfit.io.columnar.column_input import ColumnSource

        return ColumnSource(path, replace(request, tree=tree or request.tree))
    from trackfit.io.text.text_input import TextSource

    return TextSource(path, request)


def _expand(name: str) -> Iterator[Input]:
    tree = None
    if not Path(name).exists() and (match := re.fullmatch(r"(.*\.root):(.+)", name)):
        name, tree = match.groups()
    path = Path(name).expanduser()
    matches = [path] if path.exists() else _in_order(map(Path, glob.glob(str(path), recursive=True)))
    if not matches:
        cause = f"No file matches {name}" if glob.has_magic(name) else f"{name} does not exist"
        raise TrackfitError(f"{cause}. Check the path.")
    for found in matches:
        if not found.is_dir() and not found.is_file():
            raise TrackfitError(f"{found} is not a regular file, and hits are read twice. Save them to a file first.")
        yield from ((file, tree) for file in (_files_in(found) if found.is_dir() else [found]))


def _files_in(folder: Path) -> list[Path]:
    """A folder's files of hits: those that are named so, or else all, if they differ only by a number."""
    files = [file for file in folder.iterdir() if file.name.lower().endswith(DATA_SUFFIXES) and file.name[0] != "."]
    files = [file for file in files if "hits" in file.name.lower()] or files
    patterns = sorted({re.sub(r"\d+", "*", file.name) for file in files})
    if not files:
        raise TrackfitError(f"{folder} is a folder with no ROOT, CSV or Parquet files. Name the files of hits.")
    if len(patterns) > 1:
        listed = ", ".join(str(folder / pattern) for pattern in patterns[:6])
        raise TrackfitError(f"{folder} holds several kinds of file: {listed}. Name those with the hits.")
    return _in_order(files)


def _in_order(paths: Iterable[Path]) -> list[Path]:
    """run2 comes before run10."""
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda number: number[0].zfill(20), str(path)))
