"""Machine code on disk, in a file that is named for all that the code depends on.

There is no index to fall out of step, and no name is ever used for other code. So a failed write, another processor on
the same disk or two processes at once can at worst cost a compilation. A damaged file fails its checksum, and is
written again.
"""

import hashlib
import logging
import os
import pickle
import sys
import time
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from trackfit.core.jit import fingerprint
from trackfit.core.jit.linking import compiler_switched_on
from trackfit.core.jit.processors import Processor, processors_like
from trackfit.core.rehearsals import rehearse_planned

CHECKSUM_BYTES = hashlib.sha256().digest_size
KEPT_SECONDS = 30 * 86400  # older code of a kernel is removed when newer code is stored, so that the folder stays small


class KernelCache(NullCache):
    """Takes the place of numba's cache in a compiled function."""

    def __init__(self, function: Any) -> None:
        self.function = function
        self.stem = f"{function.__module__}.{function.__name__}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba would first import all its compilers, which takes longer than the rest of a small job.
        rtsys.initialize(context)
        processor = context.codegen().magic_tuple()
        stored = self._find(signature, processor)
        if stored is None:
            _explain_wait()
            if any(map(is_writable, folders())) and rehearse_planned():
                stored = self._find(signature, processor)
        if stored is not None:
            return CompileResult._rebuild(context, *pickle.loads(stored))
        with compiler_switched_on():
            context.refresh()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # such code holds addresses of this process
            return
        name, stored = self._file_name(signature, compiled.codegen.magic_tuple()), dumps(compiled._reduce())
        for folder in folders():
            with suppress(OSError):  # with nowhere to write, every process compiles
                _write(folder / name, stored)
                return _remove_old(folder, self.stem)

    def _find(self, signature: Any, own: Processor) -> bytes | None:
        names = (self._file_name(signature, processor) for processor in processors_like(own))
        return next(filter(None, (_read(folder / name) for name in names for folder in folders())), None)

    def _file_name(self, signature: Any, processor: Processor) -> str:
        versions = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, np.__version__
        settings = [getattr(numba.config, name, None) for name in ("BOUNDSCHECK", "OPT", "DEBUGINFO_DEFAULT")]
        arguments = [fingerprint.of_type(given) for given in signature]
        code = fingerprint.of_function(self.function), fingerprint.of_compiler()
        return f"{self.stem}-{fingerprint.digest(versions, settings, processor, arguments, code)[:32]}.code"


def folders() -> list[Path]:
    """Where code is sought, and stored in the first that can be written: in the package, or else at the user's."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, "trackfit")]
    users = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or os.path.expanduser("~/.cache")
    return [Path(__file__).parents[2] / "__pycache__" / "kernels", Path(users, "trackfit")]


def is_writable(folder: Path) -> bool:
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return os.access(folder, os.W_OK)


def _read(path: Path) -> bytes | None:
    try:
        content = path.read_bytes()
    except OSError:
        return None
    checksum, stored = content[:CHECKSUM_BYTES], content[CHECKSUM_BYTES:]
    return stored if checksum == _checksum(path, stored) else None


def _write(path: Path, stored: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(f".{uuid.uuid4().hex}")
    try:
        partial.write_bytes(_checksum(path, stored) + stored)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _checksum(path: Path, stored: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + stored).digest()


def _remove_old(folder: Path, stem: str) -> None:
    for path in folder.glob(f"{stem}-*"):
        with suppress(OSError):
            if path.stat().st_mtime < time.time() - KEPT_SECONDS:
                path.unlink()


@cache
def _explain_wait() -> None:
    logging.getLogger("trackfit").warning("trackfit is compiling for this processor; later runs start at once.")
