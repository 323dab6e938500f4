"""Finished chunks of a run, kept beside its output until that is complete, so that an interrupted run can resume.

Writing each chunk twice would double the cost of output. So the unfinished output gets a second name here, by a hard
link that outlives the run, and a checkpoint only notes where its chunk lies in that. It holds the chunk itself where
the file system has no links, or the format cannot be read while unfinished.
"""

import glob
import json
import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from xxhash import xxh3_128

from trackfit.io.atomic import DRAFT_PATTERN, explain_write_errors
from trackfit.io.events.chunks import Chunk
from trackfit.io.results.tables import Encoded, format_of


class Finished(NamedTuple):
    """What came of one chunk."""

    report: dict[str, Any]  # anything that JSON can hold
    encoded: Encoded


class Checkpoints:
    """A chunk is filed under a digest of all that it depends on, so a changed input or setting is never served."""

    def __init__(self, output: Path, settings: bytes) -> None:
        self.output, self.settings = output, settings
        self.folder = output.with_name(f"{output.name}.resume")
        if output.is_dir() and not os.access(output.parent, os.W_OK):
            self.folder = output / ".resume"
        self._drafts = DRAFT_PATTERN + glob.escape(output.name)
        self._own: list[Path] = []  # what this run has added
        self._can_link: bool | None = None
        if self.folder.is_dir():  # a run that was killed outright had no chance to remove its unfinished output
            _delete([*output.parent.glob(self._drafts), *output.glob(self._drafts)])

    def path(self, chunk: Chunk) -> Path:
        digest = xxh3_128(self.settings)
        for part in chunk.parts:
            catalogue = part.catalogue
            digest.update(repr((catalogue.source.identity, catalogue.file)).encode())
            digest.update(np.stack([catalogue.numbers, *catalogue.groups]).tobytes())
        return self.folder / f"{digest.hexdigest()}.chunk"

    def save(self, path: Path, finished: Finished, draft: Path, places: Any) -> None:
        """Note a chunk that has just been appended to the draft, at the places that its writer gave."""
        with explain_write_errors(self.output):
            self.folder.mkdir(parents=True, exist_ok=True)
            note = {"report": finished.report, "checksum": _checksum(finished.encoded)}
            arrays = []
            if places is not None and self._link(draft):
                note |= {"draft": draft.name, "places": places}
            else:
                note["keys"] = {name: list(columns) for name, columns in finished.encoded.items()}
                arrays = [array for columns in finished.encoded.values() for array in columns.values()]
            unfinished = path.with_suffix(".draft")
            self._own.append(path)
            try:
                with unfinished.open("wb") as file:
                    file.write(json.dumps(note).encode() + b"\n")
                    for array in arrays:
                        file.write(json.dumps([array.dtype.str, array.shape]).encode() + b"\n")
                        file.write(_bytes_of(array))
                unfinished.replace(path)
            finally:
                unfinished.unlink(missing_ok=True)

    def load(self, path: Path) -> Finished | None:
        """None if the chunk cannot be had exactly as it was, as after a crash of the machine."""
        with suppress(Exception), path.open("rb") as file:
            note = json.loads(file.readline())
            if "draft" in note:
                encoded = format_of(self.output).recover(self.folder / note["draft"], note["places"])
            else:
                encoded = {name: {key: _read_array(file) for key in keys} for name, keys in note["keys"].items()}
            if _checksum(encoded) == note["checksum"]:
                return Finished(note["report"], encoded)
        return None

    def count(self) -> int:
        return len(list(self.folder.glob("*.chunk")))

    def remove(self, only_own: bool = False) -> None:
        every = [path for pattern in ("*.chunk", "*.draft", self._drafts) for path in self.folder.glob(pattern)]
        _delete(self._own if only_own else every)
        with suppress(OSError):
            self.folder.rmdir()

    def _link(self, draft: Path) -> bool:
        if self._can_link is None:
            link = self.folder / draft.name
            self._own.append(link)
            try:
                shutil.copytree(draft, link, copy_function=os.link) if draft.is_dir() else os.link(draft, link)
                self._can_link = True
            except OSError:
                self._can_link = False
        return self._can_link


def _delete(paths: list[Path]) -> None:
    for path in paths:
        with suppress(OSError):
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def _checksum(encoded: Encoded) -> str:
    digest = xxh3_128()
    for name in sorted(encoded):
        for key in sorted(encoded[name]):
            digest.update(_bytes_of(encoded[name][key]))
    return digest.hexdigest()


def _bytes_of(array: np.ndarray) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def _read_array(file: Any) -> np.ndarray:
    kind, shape = json.loads(file.readline())
    return np.frombuffer(file.read(np.dtype(kind).itemsize * int(np.prod(shape))), kind).reshape(shape)
