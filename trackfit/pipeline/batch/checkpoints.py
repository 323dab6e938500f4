"""Finished chunks of a job, kept beside its output until that is complete, so that an interrupted job can resume.

Writing each chunk twice would double the cost of output. So the unfinished output itself lies in this folder, and a
checkpoint is a small JSON file that says where its chunk is in that.
"""

import json
import os
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from xxhash import xxh3_128

import trackfit
from trackfit.io.atomic import DRAFT_PATTERN, delete, explain_write_errors
from trackfit.io.events.chunks import Chunk
from trackfit.io.results.storage import Encoded, format_of


class Finished(NamedTuple):
    """What came of one chunk."""

    report: dict[str, Any]  # anything that JSON can hold
    encoded: Encoded


@cache
def code_digest() -> str:
    """Changes with any line of trackfit, whether or not its version was raised."""
    digest = xxh3_128()
    for file in sorted(Path(trackfit.__file__).parent.rglob("*.py")):
        digest.update(file.read_bytes())
    return digest.hexdigest()


class Checkpoints:
    """A chunk is filed under a digest of all that it depends on: its input, the settings and the code."""

    def __init__(self, output: Path, settings: dict[str, Any]) -> None:
        self.output, self.settings = output, json.dumps([code_digest(), settings], default=str).encode()
        self.folder = output.with_name(f"{output.name}.resume")
        if output.is_dir() and (output.is_mount() or not os.access(output.parent, os.W_OK)):
            self.folder = output / ".resume"
        self._earlier = set(self._files())

    def path(self, chunk: Chunk) -> Path:
        digest = xxh3_128(self.settings)
        for part in chunk.parts:
            digest.update(repr((part.source.identity, part.file)).encode())
            digest.update(np.stack([part.numbers, *part.groups]).tobytes())
        return self.folder / f"{digest.hexdigest()}.chunk"

    def save(self, path: Path, finished: Finished, writer: Any) -> None:
        """Note the chunk that the writer has just appended."""
        with explain_write_errors(self.output):
            place = {"draft": writer.path.name, "places": writer.keep(finished.encoded)}
            path.write_text(json.dumps(place | {"report": finished.report, "checksum": _checksum(finished.encoded)}))

    def load(self, path: Path) -> Finished | None:
        """None if the chunk cannot be had exactly as it was, as after a crash of the machine."""
        with suppress(Exception):
            note = json.loads(path.read_text())
            encoded = format_of(self.output).recover(self.folder / note["draft"], note["places"])
            if _checksum(encoded) == note["checksum"]:
                return Finished(note["report"], encoded)
        return None

    def count(self) -> int:
        return len(list(self.folder.glob("*.chunk")))

    def remove(self, keep_earlier: bool = False) -> None:
        for path in set(self._files()) - (self._earlier if keep_earlier else set()):
            delete(path)
        with suppress(OSError):
            self.folder.rmdir()

    def _files(self) -> list[Path]:
        return [*self.folder.glob("*.chunk"), *self.folder.glob(DRAFT_PATTERN)]


def _checksum(encoded: Encoded) -> str:
    digest = xxh3_128()
    for key in sorted(encoded):
        digest.update(encoded[key].reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
