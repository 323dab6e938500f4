"""What a run over files says about itself, during and after."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from trackfit.display.summaries import counted
from trackfit.pipeline.batch.run_quality import Block

PROBLEMS_SHOWN = 3


@dataclass(repr=False)
class RunSummary(ABC):
    """The totals of a job. A subclass has a field for each of its computation's own totals."""

    output: str
    events: int = 0
    hits: int = 0
    problems: int = 0  # events that had one
    first_problems: list[str] = field(default_factory=list)
    resumed_events: int = 0  # taken over from an interrupted run
    notes: list[str] = field(default_factory=list)
    seconds: float = 0.0

    def add(self, report: dict[str, Any], resumed: bool) -> None:
        for name, count in report["counts"].items():
            setattr(self, name, getattr(self, name) + count)
        self.resumed_events += resumed * report["counts"]["events"]
        self.first_problems = (self.first_problems + report["examples"])[:PROBLEMS_SHOWN]

    @abstractmethod
    def findings(self) -> str:
        """What was found, in a few words."""

    def __repr__(self) -> str:
        lines = [f"{counted(self.events, 'event')} with {counted(self.hits, 'hit')}: {self.findings()}.", *self.notes]
        if self.resumed_events:
            lines.append(f"Resumed: {counted(self.resumed_events, 'event')} came from an interrupted run.")
        if self.problems:
            lines.append(f"{counted(self.problems, 'event')} had a problem (column `problem` of the table `events`):")
            lines += [f"  {problem}" for problem in self.first_problems]
        return "\n".join([*lines, f"Wrote {self.output} in {self.seconds:.1f} s."])


@dataclass(repr=False)
class TrackSummary(RunSummary):
    """The totals of `reconstruct_files`."""

    hits_on_tracks: int = 0
    tracks: int = 0
    blocks: list[Block] = field(default_factory=list)
    vertices: int = 0
    sought_vertices: bool = True

    def add(self, report: dict[str, Any], resumed: bool) -> None:
        super().add(report, resumed)
        self.blocks += report["blocks"]

    def findings(self) -> str:
        found = counted(self.tracks, "track")
        found += f" and {counted(self.vertices, 'vertex', 'vertices')}" if self.sought_vertices else ""
        return f"{found}; {self.hits_on_tracks / max(self.hits, 1):.1%} of the hits are on tracks"


@dataclass(repr=False)
class ShapeSummary(RunSummary):
    """The totals of `fit_files`."""

    hits_on_shapes: int = 0
    prototypes: int = 0
    intersections: int = 0
    vertices: int = 0

    def findings(self) -> str:
        found = f"{counted(self.prototypes, 'shape')} and {counted(self.vertices, 'vertex candidate')}"
        return f"{found}; {self.hits_on_shapes / max(self.hits, 1):.1%} of the hits are on shapes"


@contextmanager
def progress_bar(total: int | None, unit: str, wanted: bool) -> Iterator[Callable[[int], Any]]:
    """A function to call with each step done. The bar shows only on a terminal."""
    if not (wanted and sys.stderr.isatty()):
        yield lambda done: None
        return
    from tqdm import tqdm

    with tqdm(total=total, unit=f" {unit}", leave=False, smoothing=0.1) as bar:
        yield bar.update
