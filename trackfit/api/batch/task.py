"""The work on one chunk of a run, which a thread or a cluster's worker does: read, reconstruct, encode."""

from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from trackfit.api.batch.summary import PROBLEMS_SHOWN
from trackfit.api.checks import refuse_failed_run
from trackfit.api.reconstruct import run_unchecked
from trackfit.core.errors import TrackfitError
from trackfit.core.table import Table
from trackfit.core.units import NOISE
from trackfit.detector.description import Detector
from trackfit.io.events.chunks import Chunk
from trackfit.io.events.sources import Source
from trackfit.io.results.checkpoints import Finished
from trackfit.io.results.tables import encode, schema_of

Order = tuple[Chunk | None, int]  # a chunk, or None if it is already done, and the threads it may use


@dataclass(frozen=True)
class Task:
    detector: Detector
    sigma: float | None
    membership: str
    output: Path

    def run(self, order: Order) -> Finished | None:
        chunk, threads = order
        if chunk is None:
            return None
        hits = chunk.load()
        source = chunk.parts[0].catalogue.source
        own = Table(hits.events, hits.offsets, {key: hits[key] for key in hits.columns if key not in source.types})
        where = source.name + (" and the files after it" if len(chunk.parts) > 1 else "")
        result = run_unchecked(own, self.detector, None, self.sigma, self.membership, None, threads, True)
        tables = result.tables
        report = _tally(tables) | {"where": where, "meta": result.meta, "refusal": None}
        try:
            refuse_failed_run(own, tables, self.detector)
        except TrackfitError as error:
            report["refusal"] = f"{where}: {error}"
        tables["events"].columns.update(chunk.origins())
        labels = tables["labels"].columns
        for key in source.types:
            labels[f"input_{key}" if key in labels else key] = hits[key]
        return Finished(report | {"schema": schema_of(tables)}, encode(self.output, tables))

    def run_remotely(self, order: Order) -> Finished | None:
        """Each order brings its own copy of the source. One that is already open saves unpacking a block again."""
        chunk, threads = order
        if chunk is not None:
            catalogues = [replace(part.catalogue, source=_reused(part.catalogue.source)) for part in chunk.parts]
            chunk = Chunk([replace(part, catalogue=new) for part, new in zip(chunk.parts, catalogues, strict=True)])
        return self.run((chunk, threads))


@lru_cache(maxsize=1)
def _reused(source: Source) -> Source:
    return source


def _tally(tables: dict[str, Table]) -> dict[str, Any]:
    events, labels = tables["events"], tables["labels"]["track_id"]
    troubled = np.flatnonzero(events["problem"])
    counts = {
        "events": len(events),
        "hits": len(labels),
        "hits_on_tracks": int(np.count_nonzero(labels != NOISE)),
        "problems": len(troubled),
    } | {name: int(tables[name].offsets[-1]) for name in ("tracks", "vertices") if name in tables}
    examples = [f"event {events.events[place]}: {events['problem'][place]}" for place in troubled[:PROBLEMS_SHOWN]]
    return {"counts": counts, "examples": examples}
