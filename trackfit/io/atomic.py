"""Output appears whole or not at all: it is written under a hidden name, which takes the real one on success.

After a failure this draft is deleted, unless the caller gave a folder `drafts` for it to lie in.
"""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from uuid import uuid4

from trackfit.core.errors import TrackfitError

FilePath = str | PathLike[str]
DRAFT_PATTERN = f".{'[0-9a-f]' * 8}-*"  # matches the names of unfinished output
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class WriteError(TrackfitError):
    """Output that could not be written, through no fault of the input."""


@contextmanager
def atomic_file(path: FilePath, drafts: Path | None = None) -> Iterator[Path]:
    """A path to write, with the same suffix, that replaces `path` if the block ends without an error."""
    target = Path(path).expanduser().resolve()
    if target.exists() and not target.is_file():
        raise WriteError(f"{path} is a {'folder' if target.is_dir() else 'device'}. Name a file to write.")
    with _draft(path, target.parent, target.name, drafts) as draft:
        yield draft
        draft.replace(target)


@contextmanager
def atomic_folder(path: FilePath, drafts: Path | None = None) -> Iterator[Path]:
    """An empty folder whose files move to `path` if the block ends without an error. Other files there stay."""
    target = Path(path).expanduser().resolve()
    if target.exists() and not target.is_dir():
        raise WriteError(f"{path} is a file. Name a folder, or a file that ends in .root or .parquet.")
    with _draft(path, target if target.exists() else target.parent, target.name, drafts) as draft:
        draft.mkdir()
        yield draft
        if target.exists():
            _move_files(draft, target)
        else:
            draft.rename(target)


@contextmanager
def explain_write_errors(path: FilePath) -> Iterator[None]:
    """Report the system's errors under the name that the user gave."""
    try:
        yield
    except OSError as error:
        if error.errno in NO_ROOM:
            cause = f"the disk is full or a quota is reached ({os.strerror(error.errno)}). Free some space"
        else:
            cause = f"{error.strerror or error}. Choose another place"
        raise WriteError(f"Cannot write {path}: {cause}; earlier output is unchanged.") from error


def delete(path: Path) -> None:
    with suppress(OSError):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


@contextmanager
def _draft(path: FilePath, folder: Path, name: str, drafts: Path | None) -> Iterator[Path]:
    draft = (drafts or folder) / f".{uuid4().hex[:8]}-{name}"
    try:
        with explain_write_errors(path):
            draft.parent.mkdir(parents=True, exist_ok=True)
            yield draft
    finally:
        if drafts is None:
            delete(draft)


def _move_files(source: Path, target: Path) -> None:
    try:
        for file in list(source.iterdir()):
            file.replace(target / file.name)
    except KeyboardInterrupt:  # half old and half new would be worse than a moment's delay
        _move_files(source, target)
        raise
