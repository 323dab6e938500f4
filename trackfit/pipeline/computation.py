"""What a job needs to know of the work that it runs on events, whether that finds tracks or anything else."""

from abc import ABC, abstractmethod
from functools import partial
from typing import Any

import numpy as np

from trackfit.core.collecting import collect
from trackfit.core.errors import DetectorError, TrackfitError
from trackfit.core.rehearsals import Rehearsal, compiling_on_all_cores
from trackfit.core.table import Table, Tables, concatenate_tables
from trackfit.core.threads import heeding_ctrl_c, split_events, stream_threaded
from trackfit.pipeline.checks import refuse_oversized

HITS_OF_A_SLOW_EVENT = 5000  # a smaller one cannot keep Ctrl-C waiting for long


class Computation(ABC):
    """Turns hits into named tables, each event independently of the others. It is pickled to reach a cluster.

    Two tables are required: `events`, with a row for each event and the columns `n_hits` and `problem`, and `labels`,
    with a row for each hit. Any others are joined, stored and read back with no further code.
    """

    @property
    @abstractmethod
    def meta(self) -> dict[str, Any]:
        """All that the tables depend on besides the hits. It is stored with them as JSON, and has a key `settings`."""

    @abstractmethod
    def compute(self, hits: Table) -> Tables:
        """The tables of some events, in one thread."""

    @abstractmethod
    def noise_labels(self, hits: Table) -> Table:
        """The table `labels` of hits that all belong to nothing."""

    @abstractmethod
    def refuse_failed_run(self, hits: Table, tables: Tables) -> None:
        """Raise a TrackfitError if these events failed as a whole, as they would with wrong settings."""

    @abstractmethod
    def totals(self, tables: Tables) -> dict[str, int]:
        """What these events add to the counts in a job's summary, besides events, hits and problems."""

    def rehearsals(self, hits: Table) -> list[Rehearsal]:
        """The steps of the work on such hits that can be compiled at the same time, if there are several."""
        return []

    def run(self, hits: Table, workers: int | None) -> Tables:
        """The tables of any number of events, even if all of them failed."""
        pieces = split_events(hits, workers)
        is_slow = hits.counts.max(initial=0) > HITS_OF_A_SLOW_EVENT
        with heeding_ctrl_c(), compiling_on_all_cores(partial(self.rehearsals, hits), workers):
            results = stream_threaded(self._compute_or_report, pieces, workers, is_slow)
            return collect(results, [piece.offsets[-1] + len(piece) for piece in pieces])

    def _compute_or_report(self, hits: Table) -> Tables:
        """An event that fails keeps its place and says why, and the events beside it are not harmed."""
        try:
            refuse_oversized(hits, any_event=True)
            return self.compute(hits)
        except DetectorError:
            raise
        except (TrackfitError, ArithmeticError, MemoryError) as error:
            if len(hits) > 1:
                return concatenate_tables([self._compute_or_report(hits.part(k, k + 1)) for k in range(len(hits))])
            if not hits.offsets[-1]:
                raise
            no_hits = Table(hits.events, np.zeros(2, np.int64), {name: hits[name][:0] for name in hits.columns})
            tables, labels = self.compute(no_hits), self.noise_labels(hits)
            for name, column in tables["labels"].columns.items():
                labels.columns.setdefault(name, np.zeros(hits.offsets[-1], column.dtype))
            tables["labels"] = labels
            tables["events"].columns.update(n_hits=hits.counts, problem=np.array([str(error) or "out of memory"]))
            return tables
