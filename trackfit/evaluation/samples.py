"""A result or a truth in any of its forms, as the flat tables that `evaluate` compares."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
import pandas as pd

from trackfit.core.arrays import Ints
from trackfit.core.errors import TrackfitError
from trackfit.core.table import Table
from trackfit.evaluation.matching import HIT, PARTICLE, POSITION, TRACK, is_among
from trackfit.io.results.joining_jobs import read_tables
from trackfit.io.results.storage import table_names
from trackfit.io.text.text_store import read_csv_columns
from trackfit.simulation.truth import FINDABLE_HITS, RULE

NEEDED = {
    "labels": [*HIT, "track_id"],
    "tracks": TRACK,
    "vertices": ["event", *POSITION],
    "v0s": ["event", "positive_id", "negative_id"],
    "truth": [*HIT, "particle_id"],
    "particles": PARTICLE,
}
SHAPES_AS_TRACKS = {"prototype_id": "track_id"}
RESULT_TABLES, TRUTH_TABLES = ("labels", "tracks", "vertices", "v0s"), ("truth", "particles", "vertices")


@dataclass
class Sample:
    frames: dict[str, pd.DataFrame]
    events: Ints | None  # known for trackfit's own output, which also lists every hit
    rule: dict[str, Any] = field(default_factory=RULE.copy)

    @property
    def populations(self) -> list[str]:
        """The named sets of a truth's particles: each has a column in_NAME."""
        return [name.removeprefix("in_") for name in self.frames["particles"] if name.startswith("in_")]


def paired_samples(reco: Any, truth: Any) -> tuple[Sample, Sample]:
    """The result and the truth of the same events. The truth always has particles, in at least one population."""
    result = _sample(reco, RESULT_TABLES, "The first argument is a result of reconstruct, or the path of one")
    if isinstance(truth, ak.Array | np.ndarray | list):
        known = Sample({"truth": _truth_by_position(truth, result)}, result.events)
    else:
        known = _sample(truth, TRUTH_TABLES, "The truth is a Simulation, a path, or each hit's particle_id")

    labels, hits = result.frames["labels"], known.frames["truth"]
    unknown = np.setdiff1d(labels.event.unique(), hits.event.unique())
    if known.events is not None and not len(unknown):
        unknown = labels.event[~is_among(labels, hits, HIT)].to_numpy()
    if len(unknown):
        raise TrackfitError(
            f"Event {unknown[0]} of the result has hits that the truth lacks. Give the same events' truth."
        )
    if result.events is not None:
        known.frames = {name: frame[frame.event.isin(result.events)] for name, frame in known.frames.items()}

    particles = known.frames.get("particles")
    if particles is None or not any(name.startswith("in_") for name in particles):
        hits = known.frames["truth"]
        counts = hits[hits.particle_id >= 0].groupby(PARTICLE).size().rename("nhits")
        particles = (
            counts.reset_index()
            if particles is None
            else particles.drop(columns="nhits", errors="ignore").join(counts, on=PARTICLE)
        )
        known.frames["particles"] = particles.assign(in_all=particles.nhits >= FINDABLE_HITS)
    return result, known


def _sample(source: Any, names: tuple[str, ...], advice: str) -> Sample:
    """The first of the names must be there."""
    if isinstance(source, str | os.PathLike):
        sample, where = _read(Path(source).expanduser(), names), f"{source} holds no {names[0]}"
    else:
        sample, where = _from_tables(getattr(source, "tables", {}), names), f"This {type(source).__name__} will not do"
    if names[0] not in sample.frames:
        raise TrackfitError(f"{where}. {advice}.")
    return sample


def _from_tables(tables: dict[str, Table], names: tuple[str, ...]) -> Sample:
    frames = {name: _frame(tables[name]) for name in names if name in tables}
    return Sample(frames, tables[names[0]].events if names[0] in tables else None)


def _frame(table: Table) -> pd.DataFrame:
    columns = {name: column for name, column in table.columns.items() if column.ndim == 1}
    return pd.DataFrame(columns | {"event": table.row_events}).rename(columns=SHAPES_AS_TRACKS)


def _read(path: Path, names: tuple[str, ...]) -> Sample:
    """trackfit's own output, or any program's folder of CSV files. The first table's file stands for its folder."""
    if not path.exists():
        raise TrackfitError(f"{path} does not exist. Check the path.")
    if path.name in (f"{names[0]}.csv", f"{names[0]}.csv.gz"):
        path = path.parent
    if path.name.lower().endswith((".csv", ".gz")) and path.is_file():
        return Sample({names[0]: _read_frame(path, names[0])}, None)
    if path.is_dir() and not table_names(path):
        files = {
            name: path / f"{name}{suffix}"
            for suffix in (".csv.gz", ".csv")
            for name in names
            if (path / f"{name}{suffix}").is_file()
        }
        sample = Sample({name: _read_frame(file, name) for name, file in files.items()}, None)
    else:
        sample = _from_tables(read_tables(path)[0], names)
    if (path / "rule.json").is_file():
        sample.rule |= _read_rule(path / "rule.json")
    return sample


def _read_frame(path: Path, name: str) -> pd.DataFrame:
    frame = pd.DataFrame(read_csv_columns(path)).rename(columns=str.lower).rename(columns=SHAPES_AS_TRACKS)
    for column in NEEDED[name]:
        if column not in frame:
            raise TrackfitError(f"{path} has no column {column}. It needs {', '.join(NEEDED[name])}.")
        values = pd.to_numeric(frame[column], errors="coerce")
        if column not in POSITION and not (values % 1 == 0).all():
            raise TrackfitError(f"{path}: {column} must be a whole number in every row, with -1 for none.")
        frame[column] = values if column in POSITION else values.astype(np.int64)
    if name in ("tracks", "particles") and frame.duplicated(NEEDED[name]).any():
        raise TrackfitError(f"{path}: two rows have the same {' and '.join(NEEDED[name])}. Give each its own.")
    return frame


def _read_rule(path: Path) -> dict[str, Any]:
    try:
        rule = dict(json.loads(path.read_text(encoding="utf-8-sig")))
        return rule | {name: float(rule[name]) for name in ("purity", "completeness") if name in rule}
    except (TypeError, ValueError) as error:
        raise TrackfitError(f"{path}: {error}. It should read like {json.dumps(RULE)}.") from None


def _truth_by_position(particle_ids: Any, result: Sample) -> pd.DataFrame:
    """From an id for each hit, in the order of the hits that were reconstructed."""
    ids = ak.Array(particle_ids)
    ids = ids["particle_id"] if "particle_id" in ids.fields else ids
    labels = result.frames["labels"]
    if result.events is None or ids.fields:
        raise TrackfitError("A truth in an array must hold each hit's particle_id, for a result of trackfit's own.")
    counts = labels.event.value_counts().reindex(result.events, fill_value=0).to_numpy()
    if not (np.array_equal(ak.num(ids), counts) if ids.ndim > 1 else len(ids) == len(labels)):
        raise TrackfitError("The truth does not have one particle_id for each hit of each event. Give the same events.")
    return labels[HIT].assign(particle_id=ak.to_numpy(ak.flatten(ids, axis=None)).astype(np.int64))
