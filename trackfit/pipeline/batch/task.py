"""The work on one chunk of a run, which a thread or a cluster's worker does: read, compute, encode."""

from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from trackfit.core.errors import TrackfitError
from trackfit.core.table import Table
from trackfit.io.events.chunks import Chunk
from trackfit.io.events.hit_columns import without_kept
from trackfit.io.events.hit_source import HitSource
from trackfit.io.quantities import TIMES
from trackfit.io.results.saving_tables import encode, schema_of
from trackfit.pipeline.batch.checkpoints import Finished, code_digest
from trackfit.pipeline.batch.cluster import ClusterError
from trackfit.pipeline.batch.run_quality import blocks_of
from trackfit.pipeline.batch.summary import PROBLEMS_SHOWN
from trackfit.pipeline.computation import Computation

Order = tuple[Chunk | None, int]  # a chunk, or None if it is already done, and the threads it may use


@dataclass(frozen=True)
class Task:
    computation: Computation
    output: Path
    code: str  # the digest of the trackfit that began the job

    def run(self, order: Order) -> Finished | None:
        chunk, threads = order
        if chunk is None:
            return None
        hits = chunk.load()
        source = chunk.parts[0].source
        own = without_kept(hits)
        where = source.name + (" and the files after it" if len(chunk.parts) > 1 else "")
        tables = self.computation.run(own, threads)
        report = _tally(tables, self.computation.totals(tables)) | {"where": where, "refusal": None}
        try:
            self.computation.refuse_failed_run(own, tables)
        except TrackfitError as error:
            report["refusal"] = f"{where}: {error}"
        tables["events"].columns.update(chunk.origins())
        labels = tables["labels"].columns
        times = [key for key in TIMES if any(fnmatchcase(key, pattern) for pattern in source.request.keep)]
        for key in [key for key in hits.columns if key not in own or key in times]:  # a time is both used and kept
            labels[f"input_{key}" if key in labels else key] = hits[key]
        return Finished(report | {"schema": schema_of(tables)}, encode(self.output, tables))

    def run_remotely(self, order: Order) -> Finished | None:
        """Each order brings its own copy of the source. One that is already open saves unpacking a block again."""
        if code_digest() != self.code:
            raise ClusterError("A worker has another trackfit than this process. Install the same one on all.")
        chunk, threads = order
        if chunk is not None:
            chunk = Chunk([replace(part, source=_reused(part.source)) for part in chunk.parts])
        return self.run((chunk, threads))


@lru_cache(maxsize=1)
def _reused(source: HitSource) -> HitSource:
    return source


def _tally(tables: dict[str, Table], totals: dict[str, int]) -> dict[str, Any]:
    events = tables["events"]
    troubled = np.flatnonzero(events["problem"])
    counts = {"events": len(events), "hits": int(tables["labels"].offsets[-1]), "problems": len(troubled)}
    examples = [f"event {events.events[place]}: {events['problem'][place]}" for place in troubled[:PROBLEMS_SHOWN]]
    return {"counts": counts | totals, "examples": examples, "blocks": blocks_of(events)}
