"""The figures of an evaluation, each with the rows that it is a statistic of."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from trackfit.evaluation import matching
from trackfit.evaluation.samples import Sample
from trackfit.evaluation.statistics import Figure, median, share, width


@dataclass(frozen=True)
class Measure:
    """One figure: a statistic of one column of some rows."""

    rows: pd.DataFrame
    column: str
    statistic: Callable[[Any], Figure]

    def of(self, rows: pd.DataFrame) -> Figure:
        return self.statistic(rows[self.column].dropna())


def judge(
    result: Sample, known: Sample, population: str, vertex_distance: float
) -> tuple[dict[str, pd.DataFrame], dict[str, Measure]]:
    """The verdict on each particle, track and vertex, and all the measures that the two samples allow."""
    labels = result.frames["labels"]
    labels = labels.loc[labels.track_id >= 0, [*matching.HIT, "track_id"]].drop_duplicates()
    hits, tracks = known.frames["truth"], result.frames.get("tracks")
    pairs = matching.match_tracks(labels, hits, known.rule)
    frames = {
        "particles": matching.judged_particles(known.frames["particles"], tracks, pairs),
        "tracks": matching.judged_tracks(labels, tracks, pairs),
    }
    measures = _track_measures(frames["particles"], frames["tracks"], known.populations, population)
    if "weight" in hits:
        score = Figure(pairs.weight.sum() / hits.weight[hits.particle_id >= 0].sum(), count=len(hits))
        measures["trackml_score"] = Measure(pairs[["weight"]], "weight", lambda _: score)
    if "vertices" in result.frames and len(known.frames.get("vertices", ())):
        found = result.frames["vertices"]
        found = found[found.kind == "primary"] if "kind" in found else found
        frames["vertices"] = matching.judged_vertices(known.frames["vertices"], found, vertex_distance)
        measures |= _vertex_measures(frames["vertices"], len(found))
    if "v0s" in result.frames and {"parent_id", "in_all"} <= set(frames["particles"]):
        decays, v0s = matching.judged_decays(frames["particles"], frames["tracks"], result.frames["v0s"])
        if len(decays) or len(v0s):
            measures |= {
                "v0_efficiency": Measure(decays, "is_found", share),
                "v0_fakes": Measure(v0s, "is_fake", share),
            }
            measures |= _fit_measures(decays, "v0_")
    return frames, measures


def _track_measures(
    particles: pd.DataFrame, tracks: pd.DataFrame, populations: list[str], population: str
) -> dict[str, Measure]:
    extra = tracks[tracks.is_duplicate].groupby(matching.PARTICLE).size().rename("n_duplicates")
    found = particles[particles.is_found].join(extra, on=matching.PARTICLE).fillna({"n_duplicates": 0})
    members = {name: particles[particles[f"in_{name}"] == 1] for name in populations}
    measures = {
        f"efficiency_{name}": Measure(rows, "is_found", share)
        for name, rows in members.items()
        if len(rows) or name == population
    }
    measures |= {"fakes": Measure(tracks, "is_fake", share), "duplicates": Measure(found, "n_duplicates", share)}
    if "is_fitted" in particles:
        measures["fitted"] = Measure(members[population], "is_fitted", share)
    return measures | _fit_measures(members[population], "")


def _vertex_measures(vertices: pd.DataFrame, n_found: int) -> dict[str, Measure]:
    is_fake = pd.DataFrame({"is_fake": np.arange(n_found) >= vertices.is_found.sum()})
    measures = {
        "vertex_efficiency": Measure(vertices[vertices.findable == 1], "is_found", share),
        "vertex_fakes": Measure(is_fake, "is_fake", share),
    }
    return measures | _fit_measures(vertices, "vertex_")


def _fit_measures(rows: pd.DataFrame, prefix: str) -> dict[str, Measure]:
    measures = {}
    for column in rows:
        kind, _, name = column.partition("_")
        if kind == "residual":
            measures[f"{prefix}bias_{name}"] = Measure(rows, column, median)
            measures[f"{prefix}width_{name}"] = Measure(rows, column, width)
        elif kind == "pull":
            measures[prefix + column] = Measure(rows, column, width)
    return measures
