"""Finished chunks of a run, kept beside its output until that is complete, so that an interrupted run can resume."""

import glob
import hashlib
import json
import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trackfit.io.atomic import explain_write_errors
from trackfit.io.chunks import Chunk
from trackfit.io.tables import Encoded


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
        if self.folder.is_dir():
            self._remove_drafts()

    def path(self, chunk: Chunk) -> Path:
        digest = hashlib.sha256(self.settings)
        for part in chunk.parts:
            catalogue = part.catalogue
            digest.update(repr((catalogue.source.identity, catalogue.file)).encode())
            digest.update(np.stack([catalogue.numbers, *catalogue.groups]).tobytes())
        return self.folder / f"{digest.hexdigest()[:24]}.chunk"

    def save(self, path: Path, finished: Finished) -> None:
        keys = {name: list(arrays) for name, arrays in finished.encoded.items()}
        draft = path.with_suffix(".draft")
        with explain_write_errors(self.output):
            self.folder.mkdir(parents=True, exist_ok=True)
            try:
                with draft.open("wb") as file:
                    file.write(json.dumps([finished.report, keys]).encode() + b"\n")
                    for arrays in finished.encoded.values():
                        for array in arrays.values():
                            file.write(json.dumps([array.dtype.str, array.shape]).encode() + b"\n")
                            file.write(array.reshape(-1).view(np.uint8).data)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)

    def load(self, path: Path) -> Finished | None:
        """None if the chunk is still to do, or was cut short by a crash of the machine."""
        with suppress(OSError, ValueError), path.open("rb") as file:
            report, keys = json.loads(file.readline())
            return Finished(report, {name: {key: _read_array(file) for key in keys[name]} for name in keys})
        return None

    def count(self) -> int:
        return len(list(self.folder.glob("*.chunk")))

    def remove(self, paths: list[Path] | None = None) -> None:
        """Forget these chunks, or all."""
        for path in [*self.folder.glob("*.chunk"), *self.folder.glob("*.draft")] if paths is None else paths:
            with suppress(OSError):
                path.unlink()
        with suppress(OSError):
            self.folder.rmdir()

    def _remove_drafts(self) -> None:
        """A run that was killed outright had no chance to remove its unfinished output."""
        pattern = f".{'[0-9a-f]' * 8}-{glob.escape(self.output.name)}"
        for draft in [*self.output.parent.glob(pattern), *self.output.glob(pattern)]:
            shutil.rmtree(draft) if draft.is_dir() else draft.unlink()


def _read_array(file: Any) -> np.ndarray:
    kind, shape = json.loads(file.readline())
    return np.frombuffer(file.read(np.dtype(kind).itemsize * int(np.prod(shape))), kind).reshape(shape)
