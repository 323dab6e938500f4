"""From what the user names (files, URLs, patterns, folders) to opened stores."""

import glob
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from importlib import import_module
from os import PathLike
from pathlib import Path

from trackfit.core.errors import TrackfitError
from trackfit.io.atomic import FilePath
from trackfit.io.formats.store import FileStore
from trackfit.io.request import Request

Files = FilePath | Iterable[FilePath]
Input = tuple[str, str | None]  # a file or a URL, and the tree if it was named as in run.root:hits

# For the endings of a file's name, the module and class that read it. Each is imported only when it is needed.
ROOT, TEXT = ("formats.root_store", "RootStore"), ("text.text_store", "TextStore")
FORMATS = {
    r"root(\.\d+)?": ROOT,
    "parquet|parq|pq": ("formats.parquet_store", "ParquetStore"),
    "h5|hdf5|hdf": ("formats.dataset_store", "Hdf5Store"),
    "npy": ("formats.dataset_store", "NumpyStore"),
    "npz": ("formats.dataset_store", "NpzStore"),
    r"csv|csv\.gz|tsv|dat": TEXT,  # and any other name
}
_ACTS_MEASUREMENTS = re.compile(r"(event\d+-)?measurements\.\w+(\.gz)?")


def find_inputs(files: Files) -> list[Input]:
    """Files in the order given; those of one pattern or folder in the order of the numbers in their names."""
    names = [str(files)] if isinstance(files, str | PathLike) else [str(name) for name in files]
    if not names:
        raise TrackfitError("No file of hits was given. Name at least one.")
    return [found for name in names for found in _expand(name)]


def open_store(named: Input, request: Request) -> FileStore:
    name, tree = named
    if tree and request.tree not in (None, tree):
        raise TrackfitError(f'{name}: both "{tree}" and "{request.tree}" are named as the tree. Name one.')
    module, store = _format_of(name) or (ROOT if "://" in name else TEXT)
    if "://" in name and (module, store) != ROOT:
        raise TrackfitError(f"{name}: only ROOT files are read from URLs. Download the file first.")
    return getattr(import_module(f"trackfit.io.{module}"), store)(name, replace(request, tree=tree or request.tree))


def is_text_file(name: str) -> bool:
    """Whether a name is that of one file, which is read as text."""
    path = Path(name).expanduser()
    return path.exists() and not path.is_dir() and _format_of(name) in (None, TEXT)


def _format_of(name: str) -> tuple[str, str] | None:
    return next((FORMATS[ending] for ending in FORMATS if re.search(rf"\.({ending})$", name, re.IGNORECASE)), None)


def _expand(name: str) -> Iterator[Input]:
    tree = None
    if not Path(name).exists() and (match := re.fullmatch(r"(.*\.(?:root|h5|hdf5|npz)):(.+)", name)):
        name, tree = match.groups()
    if "://" in name:
        yield name, tree
        return
    for found in matching_paths(name):
        if not found.is_dir() and not found.is_file():
            raise TrackfitError(f"{found} is not a regular file, and hits are read twice. Save them to a file first.")
        yield from ((str(file), tree) for file in (_files_in(found) if found.is_dir() else [found]))


def matching_paths(name: str) -> list[Path]:
    """What a name or a pattern stands for."""
    path = Path(name).expanduser()
    matches = [path] if path.exists() else _in_order(map(Path, glob.glob(str(path), recursive=True)))
    if not matches:
        cause = f"No file matches {name}" if glob.has_magic(name) else f"{name} does not exist"
        raise TrackfitError(f"{cause}. Check the path.")
    return matches


def _files_in(folder: Path) -> list[Path]:
    """A folder's files of hits: those that are named so, or else all, if they differ only by a number."""
    files = [file for file in folder.iterdir() if _format_of(file.name) and file.name[0] != "."]
    measured = [file for file in files if _ACTS_MEASUREMENTS.fullmatch(file.name)]  # ACTS's "hits" are true ones
    files = measured or [file for file in files if "hits" in file.name.lower()] or files
    patterns = sorted({re.sub(r"\d+", "*", file.name) for file in files})
    if not files:
        raise TrackfitError(
            f"{folder} is a folder with no ROOT, CSV, Parquet, HDF5 or numpy files. Name the files of hits."
        )
    if len(patterns) > 1:
        listed = ", ".join(str(folder / pattern) for pattern in patterns[:6])
        raise TrackfitError(f"{folder} holds several kinds of file: {listed}. Name those with the hits.")
    return _in_order(files)


def _in_order(paths: Iterable[Path]) -> list[Path]:
    """run2 comes before run10."""
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda number: number[0].zfill(20), str(path)))
