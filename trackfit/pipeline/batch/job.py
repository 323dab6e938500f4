"""A computation from files to a file, in chunks: on this machine's cores or on a Dask cluster."""

import time
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trackfit.core.errors import TrackfitError
from trackfit.core.rehearsals import compiling_on_all_cores
from trackfit.core.table import Table
from trackfit.core.threads import count_workers, map_threaded
from trackfit.display.summaries import counted
from trackfit.io.atomic import FilePath, WriteError
from trackfit.io.events.catalogue import Catalogue, EventRange, catalogue_files
from trackfit.io.events.chunks import Chunk, make_chunks, make_parts, unify_types
from trackfit.io.events.hit_columns import without_kept
from trackfit.io.events.hit_source import HitSource
from trackfit.io.events.paths import Files, find_inputs
from trackfit.io.request import Request
from trackfit.io.results.saving_tables import check_output, writing
from trackfit.io.results.storage import Schema
from trackfit.pipeline.batch.checkpoints import Checkpoints, Finished, code_digest
from trackfit.pipeline.batch.cluster import ClusterError, connected, map_on_cluster
from trackfit.pipeline.batch.summary import RunSummary, progress_bar
from trackfit.pipeline.batch.task import Order, Task
from trackfit.pipeline.checks import MAX_HITS_IN_AN_EVENT
from trackfit.pipeline.computation import Computation

SECONDS_WORTH_KEEPING = 60
EVENTS_TO_REFUSE = 10  # a chunk that fails as a whole ends the run only if it has this many events, or all do


@dataclass(frozen=True)
class Job:
    """The input, whose events have been found, and where the work is done and written."""

    catalogues: list[Catalogue]
    request: Request
    inputs: list[Path]
    output: FilePath
    step_size: int | None
    threads: int
    client: Any  # of a Dask cluster, or None
    started: float

    def files_without_z(self) -> list[str]:
        return [catalogue.source.name for catalogue in self.catalogues if catalogue.source.lacks_z]

    def first_hits(self) -> Table:
        """About 100,000 hits, whatever the step size, from which to infer settings for all."""
        return next(_chunks(self.catalogues, None)).load()

    def _first_event(self) -> Table:
        return next(_chunks(self.catalogues, 1)).load()

    def run(self, computation: Computation, summary: RunSummary, progress: bool) -> None:
        """Write the output, and add its totals to the summary."""
        settings = computation.meta["settings"] | {"units": self.request.units}
        meta = computation.meta | {
            "settings": settings,
            "inputs": [each.source.description(len(each)) for each in self.catalogues],
        }
        with compiling_on_all_cores(lambda: computation.rehearsals(without_kept(self._first_event())), self.threads):
            _Run(self, computation, summary).write(meta, progress)
        summary.seconds = time.perf_counter() - self.started


@contextmanager
def open_job(
    files: Files,
    request: Request,
    events: EventRange,
    output: FilePath,
    step_size: int | None,
    workers: int | None,
    client: Any,
) -> Iterator[Job]:
    """Check the output's name, connect to the cluster if there is one, and find the events in the files."""
    started = time.perf_counter()
    if client is not None and workers is not None:
        raise TrackfitError("workers counts this machine's threads, and a cluster has its own. Give only one of them.")
    threads, inputs = count_workers(workers), find_inputs(files)
    paths = [Path(name) for name, _ in inputs if "://" not in name]
    check_output(output, paths)
    with ExitStack() as stack:
        client = None if client is None else stack.enter_context(connected(client))
        catalogues = list(catalogue_files(inputs, request, events, MAX_HITS_IN_AN_EVENT))
        unify_types(catalogues)
        yield Job(catalogues, request, paths, output, step_size, threads, client, started)


class _Run:
    """Hands out the chunks, and writes what comes back in their order."""

    def __init__(self, job: Job, computation: Computation, summary: RunSummary) -> None:
        self.job, self.summary, self.total = job, summary, sum(map(len, job.catalogues))
        self.task = Task(computation, Path(job.output).expanduser().resolve(), code_digest())
        self.checkpoints = Checkpoints(self.task.output, computation.meta)
        self.started = time.perf_counter()
        self.refusals: list[str | None] = []  # for each chunk with hits, why it failed as a whole

    def write(self, meta: dict[str, Any], progress: bool) -> None:
        try:
            with ExitStack() as stack:
                advance = stack.enter_context(progress_bar(self.total, "events", progress))
                schema = None
                for finished, checkpoint, resumed in stack.enter_context(closing(self._results())):
                    report = finished.report
                    self.summary.add(report, resumed)
                    self._judge(report)
                    if schema is None:
                        schema = report["schema"]
                        writer = stack.enter_context(self._writing(schema, meta))
                    elif report["schema"] != schema:
                        raise TrackfitError(f"{report['where']} has other columns than earlier files. Run it apart.")
                    writer.append(finished.encoded)
                    if not resumed and self.summary.events < self.total:
                        self.checkpoints.save(checkpoint, finished, writer)
                    finished.encoded.clear()  # or it would stay in memory while the next chunk is awaited
                    advance(report["counts"]["events"])
        except BaseException as error:
            self._explain(error)
            raise
        self.checkpoints.remove()

    def _writing(self, schema: Schema, meta: dict[str, Any]) -> Any:
        return writing(self.job.output, schema, meta, self.total, self.job.inputs, self.checkpoints.folder)

    def _judge(self, report: dict[str, Any]) -> None:
        if report["refusal"] and report["counts"]["problems"] >= EVENTS_TO_REFUSE:
            raise TrackfitError(report["refusal"])
        if report["counts"]["hits"]:
            self.refusals.append(report["refusal"])
        if self.summary.events == self.total and self.refusals and all(self.refusals):
            raise TrackfitError(self.refusals[0])

    def _results(self) -> Generator[tuple[Finished, Path, bool], None, None]:
        """Chunks that an earlier run finished keep their place in the queue, but no work is done for them."""
        queue: deque[tuple[Chunk, Path, bool]] = deque()
        in_use: list[HitSource] = []

        def orders() -> Iterator[Order]:
            left = self.total
            for chunk in _chunks(self.job.catalogues, self.job.step_size):
                path = self.checkpoints.path(chunk)
                is_done = path.exists()
                queue.append((chunk, path, is_done))
                # The last chunks split their events among their share of the threads, so that none of those is idle.
                share = self.job.threads * len(chunk) // max(left, 1) if self.job.client is None else 1
                yield None if is_done else chunk, max(share, 1)
                left -= len(chunk)

        if self.job.client is None:
            results = map_threaded(self.task.run, orders(), self.job.threads)
        else:
            results = map_on_cluster(self.task.run_remotely, orders(), self.job.client)
        with closing(results):
            for result in results:
                chunk, path, is_done = queue.popleft()
                saved = self.checkpoints.load(path) if is_done else None
                finished = saved or result or self.task.run((chunk, 1))
                assert finished is not None
                *past, current = *in_use, *(part.source for part in chunk.parts)
                in_use = [current]
                for source in past:
                    if source is not current:
                        source.release()
                yield finished, path, saved is not None

    def _explain(self, error: BaseException) -> None:
        """Say what is kept. After faulty input, a short run leaves nothing behind."""
        faulty_input = isinstance(error, TrackfitError) and not isinstance(error, WriteError | ClusterError)
        if faulty_input and time.perf_counter() - self.started < SECONDS_WORTH_KEEPING:
            self.checkpoints.remove(keep_earlier=True)
        if kept := self.checkpoints.count():
            chunks, folder = counted(kept, "finished chunk"), self.checkpoints.folder
            error.add_note(f"Kept {chunks} in {folder}: run the same again to resume.")
        else:
            self.checkpoints.remove()


def _chunks(catalogues: list[Catalogue], step_size: int | None) -> Iterator[Chunk]:
    if any(map(len, catalogues)):
        return make_chunks(catalogues, step_size)
    return iter([Chunk(list(make_parts(catalogues[0], [0, 0])))])
