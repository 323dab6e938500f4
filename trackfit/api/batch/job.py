"""Reconstruction from files to a file, in chunks: on this machine's cores or on a Dask cluster."""

import json
import time
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from trackfit import __version__
from trackfit.api.batch.cluster import ClusterError, connected, map_on_cluster
from trackfit.api.batch.summary import RunSummary, progress_bar
from trackfit.api.batch.task import Order, Task
from trackfit.api.checks import MAX_HITS_IN_AN_EVENT, missing_z
from trackfit.api.reading import make_request
from trackfit.api.reconstruct import resolve_detector
from trackfit.api.settings import FieldLike, is_fuzzy, require_field, with_field, with_sigma
from trackfit.core.errors import TrackfitError
from trackfit.core.threads import count_workers, map_threaded
from trackfit.detector.loading import DetectorLike
from trackfit.display.summaries import counted
from trackfit.io.atomic import FilePath, WriteError
from trackfit.io.events.catalogue import Catalogue, EventRange, catalogue_files
from trackfit.io.events.chunks import Chunk, make_chunks, make_parts
from trackfit.io.events.paths import Files, find_inputs
from trackfit.io.events.sources import Request, Source, common_type
from trackfit.io.names import Choices
from trackfit.io.results.checkpoints import Checkpoints, Finished
from trackfit.io.results.tables import check_output, writing

SECONDS_WORTH_KEEPING = 60
EVENTS_TO_REFUSE = 10  # a chunk that fails as a whole ends the run only if it has this many events, or all do


def reconstruct_files(
    files: Files,
    detector: DetectorLike | None = None,
    *,
    output: FilePath,
    field: FieldLike | None = None,
    sigma: float | None = None,
    membership: str = "hard",
    tree: str | None = None,
    columns: Choices | None = None,
    units: str | None = None,
    keep: str | Sequence[str] = (),
    events: EventRange = None,
    step_size: int | None = None,
    workers: int | None = None,
    client: Any = None,
    progress: bool = False,
) -> RunSummary:
    """Read, reconstruct and write any number of events in bounded memory. This is `trackfit reconstruct`.

    output: a .root or .parquet file, or a folder for CSV files. It appears only when it is complete. Until then
        finished chunks are kept in OUTPUT.resume, and the same call after an interruption goes on from them.
    keep: columns of the input to copy into the `labels` table.
    client: a dask.distributed Client or a scheduler's address. Its workers read their chunks from the same paths.
    progress: show a bar, if standard error is a terminal.

    The other arguments are those of `iterate` and `reconstruct`. With no detector, one is inferred from the first
    100,000 hits and used for all. An event may have up to 5,000,000 hits.
    """
    summary, started = RunSummary(str(output)), time.perf_counter()
    if client is not None and workers is not None:
        raise TrackfitError("workers counts this machine's threads, and a cluster has its own. Give only one of them.")
    threads, request, inputs = count_workers(workers), make_request(tree, columns, units, keep), find_inputs(files)
    paths = [path for path, _ in inputs]
    check_output(output, paths)
    is_fuzzy(membership)
    described = None if detector is None else with_field(detector, field)
    if described is None:
        require_field(field)
    with ExitStack() as stack:
        client = None if client is None else stack.enter_context(connected(client))
        catalogues = list(catalogue_files(inputs, request, events, threads, MAX_HITS_IN_AN_EVENT))
        _unify_types(catalogues)
        summary.notes += _note_flat_hits(catalogues, allowed=described is None or "z" in request.columns)
        if described is None:
            described = resolve_detector(with_sigma(next(_chunks(catalogues, None)).load(), sigma), None, field, sigma)
        task = Task(described, sigma, membership, Path(output).expanduser().resolve())
        run = _Run(task, summary, sum(map(len, catalogues)), threads, client)
        meta = _description(catalogues, request, detector is None)
        run.write(_chunks(catalogues, step_size), output, meta, paths, progress)
    summary.seconds = time.perf_counter() - started
    return summary


class _Run:
    """Hands out the chunks, and writes what comes back in their order."""

    def __init__(self, task: Task, summary: RunSummary, total: int, threads: int, client: Any) -> None:
        self.task, self.summary, self.total, self.threads, self.client = task, summary, total, threads, client
        settings = [__version__, task.detector.as_dict, task.sigma, task.membership]
        self.checkpoints = Checkpoints(task.output, json.dumps(settings, default=str).encode())
        self.started = time.perf_counter()
        self.refusals: list[str | None] = []  # for each chunk with hits, why it failed as a whole

    def write(self, chunks: Iterator[Chunk], output: FilePath, meta: dict, inputs: list[Path], progress: bool) -> None:
        try:
            with ExitStack() as stack:
                advance = stack.enter_context(progress_bar(self.total, "events", progress))
                schema = None
                for finished, checkpoint, resumed in stack.enter_context(closing(self._results(chunks))):
                    report = finished.report
                    self.summary.add(report, resumed)
                    self._judge(report)
                    if schema is None:
                        schema = report["schema"]
                        writer = stack.enter_context(writing(output, schema, _merged(report["meta"], meta), inputs))
                    elif report["schema"] != schema:
                        raise TrackfitError(f"{report['where']} has other columns than earlier files. Run it apart.")
                    places = writer.append(finished.encoded)
                    if not resumed and self.summary.events < self.total:
                        self.checkpoints.save(checkpoint, finished, writer.path, places)
                    finished.encoded.clear()  # or it would stay in memory while the next chunk is awaited
                    advance(report["counts"]["events"])
        except BaseException as error:
            self._explain(error)
            raise
        self.checkpoints.remove()

    def _judge(self, report: dict[str, Any]) -> None:
        if report["refusal"] and report["counts"]["problems"] >= EVENTS_TO_REFUSE:
            raise TrackfitError(report["refusal"])
        if report["counts"]["hits"]:
            self.refusals.append(report["refusal"])
        if self.summary.events == self.total and self.refusals and all(self.refusals):
            raise TrackfitError(self.refusals[0])

    def _results(self, chunks: Iterator[Chunk]) -> Generator[tuple[Finished, Path, bool], None, None]:
        """Chunks that an earlier run finished keep their place in the queue, but no work is done for them."""
        queue: deque[tuple[Chunk, Path, bool]] = deque()
        in_use: list[Source] = []

        def orders() -> Iterator[Order]:
            left = self.total
            for chunk in chunks:
                path = self.checkpoints.path(chunk)
                is_done = path.exists()
                queue.append((chunk, path, is_done))
                # The last chunks split their events among their share of the threads, so that none of those is idle.
                share = self.threads * len(chunk) // max(left, 1) if self.client is None else 1
                yield None if is_done else chunk, max(share, 1)
                left -= len(chunk)

        if self.client is None:
            results = map_threaded(self.task.run, orders(), self.threads)
        else:
            results = map_on_cluster(self.task.run_remotely, orders(), self.client)
        with closing(results):
            for result in results:
                chunk, path, is_done = queue.popleft()
                saved = self.checkpoints.load(path) if is_done else None
                finished = saved or result or self.task.run((chunk, 1))
                assert finished is not None
                *past, current = *in_use, *(part.catalogue.source for part in chunk.parts)
                in_use = [current]
                for source in past:
                    if source is not current:
                        source.release()
                yield finished, path, saved is not None

    def _explain(self, error: BaseException) -> None:
        """Say what is kept. After faulty input, a short run leaves nothing behind."""
        faulty_input = isinstance(error, TrackfitError) and not isinstance(error, WriteError | ClusterError)
        if faulty_input and time.perf_counter() - self.started < SECONDS_WORTH_KEEPING:
            self.checkpoints.remove(only_own=True)
        if kept := self.checkpoints.count():
            chunks, folder = counted(kept, "finished chunk"), self.checkpoints.folder
            error.add_note(f"Kept {chunks} in {folder}: run the same again to resume.")
        else:
            self.checkpoints.remove()


def _note_flat_hits(catalogues: list[Catalogue], allowed: bool) -> list[str]:
    """A detector has three dimensions, so with one a missing z is more likely a mistake than meant."""
    flat = [catalogue.source.name for catalogue in catalogues if "z" not in catalogue.source.found]
    if flat and not allowed:
        raise missing_z(flat[0])
    return [f'{name} has no column "z", so its hits were put at z = 0.' for name in flat[:1]]


def _unify_types(catalogues: list[Catalogue]) -> None:
    """Give each carried column one type in all files."""
    for key in {key for catalogue in catalogues for key in catalogue.source.types}:
        having = [catalogue.source.types for catalogue in catalogues if key in catalogue.source.types]
        kind = common_type([types[key] for types in having])
        for types in having:
            types[key] = kind


def _chunks(catalogues: list[Catalogue], step_size: int | None) -> Iterator[Chunk]:
    if any(map(len, catalogues)):
        return make_chunks(catalogues, step_size)
    return iter([Chunk(list(make_parts(catalogues[0], [0, 0])))])


def _description(catalogues: list[Catalogue], request: Request, inferred: bool) -> dict[str, Any]:
    inputs = [
        {"path": catalogue.source.name, "events": len(catalogue), "columns": catalogue.source.found}
        | ({"tree": tree} if (tree := getattr(catalogue.source, "tree", None)) else {})
        for catalogue in catalogues
    ]
    return {"settings": {"inferred_detector": inferred, "units": request.units}, "inputs": inputs}


def _merged(reconstruction: dict[str, Any], job: dict[str, Any]) -> dict[str, Any]:
    return reconstruction | job | {"settings": reconstruction["settings"] | job["settings"]}
