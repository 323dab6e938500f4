"""From hits to the tables of a reconstruction: find the tracks, fit them, and add the vertices."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from trackfit import __version__
from trackfit.core.arrays import Ints
from trackfit.core.errors import TrackfitError
from trackfit.core.rehearsals import Rehearsal
from trackfit.core.table import Table, Tables
from trackfit.core.threads import raise_if_stopped
from trackfit.core.units import NOISE
from trackfit.detector.description import Detector
from trackfit.pipeline.checks import problems_of, refuse_failed_run
from trackfit.pipeline.computation import Computation
from trackfit.pipeline.given_labels import Groups
from trackfit.pipeline.settings import with_sigma
from trackfit.tracking.layers.layer_tracking import track_in_layers
from trackfit.tracking.line_columns import has_lines
from trackfit.tracking.result_tables import Tracked, noise_labels, result_tables
from trackfit.vertexing.vertex_finding import rehearse_vertexing, vertex_tables

REHEARSED_HITS = 500


@dataclass(frozen=True)
class Reconstructor(Computation):
    """Hits that have a column `label` are already grouped, and are only fitted."""

    detector: Detector
    is_inferred: bool  # the detector was not given
    sigma: float | None
    membership: str
    finds_vertices: bool = True

    @property
    def meta(self) -> dict[str, Any]:
        settings = {"sigma": self.sigma, "membership": self.membership, "inferred_detector": self.is_inferred}
        settings |= {} if self.finds_vertices else {"vertices": False}
        return {"trackfit_version": __version__, "detector": self.detector.as_dict, "settings": settings}

    def run(self, hits: Table, workers: int | None) -> Tables:
        return super().run(with_sigma(hits, self.sigma), workers)

    def compute(self, hits: Table) -> Tables:
        groups = Groups(hits) if "label" in hits else None
        tracked = self._track(hits, groups.places if groups else None)
        tables = result_tables(hits, tracked, self.membership == "fuzzy")
        events = tables["events"]
        events.columns["problem"] = problems_of(
            events["n_hits"], events["n_outside"], events.columns.pop("n_crowded", 0)
        )
        if groups:
            tracked.rows["track_id"] = groups.ids
            for table in (tables[name] for name in ("labels", "memberships") if name in tables):
                table.columns["track_id"] = groups.ids_of(table["track_id"], table)
        raise_if_stopped()
        if self.finds_vertices:
            tables |= vertex_tables(tracked.rows, tables["tracks"], self.detector, tracked.refit)
        if self.detector.reference is not self.detector:
            from trackfit.pipeline.crossing_table import crossing_table

            tables["crossings"] = crossing_table(hits, tables, self.detector, labels_hits=True)
        return tables

    def rehearsals(self, hits: Table) -> list[Rehearsal]:
        """The search, the vertexing and the fit. Some real hits call for the same kinds of kernel as all would."""
        count = min(hits.offsets[-1], REHEARSED_HITS)
        sample = Table(np.zeros(1, np.int64), np.array([0, count]), {key: hits[key][:count] for key in hits.columns})
        grouped = replace(sample, columns=sample.columns | {"label": np.where(np.arange(count) < 5, 0, NOISE)})
        tracking = replace(self, finds_vertices=False)
        steps: list[Rehearsal] = [partial(tracking.run, each, 1) for each in [sample, grouped]["label" in hits :]]
        if self.finds_vertices:
            steps.insert(1, partial(rehearse_vertexing, self.detector))
        return steps

    def noise_labels(self, hits: Table) -> Table:
        return noise_labels(hits)

    def refuse_failed_run(self, hits: Table, tables: Tables) -> None:
        refuse_failed_run(hits, tables, self.detector)

    def totals(self, tables: Tables) -> dict[str, int]:
        found = {name: int(tables[name].offsets[-1]) for name in ("tracks", "vertices") if name in tables}
        return found | {"hits_on_tracks": int(np.count_nonzero(tables["labels"]["track_id"] != NOISE))}

    def _track(self, hits: Table, labels: Ints | None) -> Tracked:
        fuzzy = self.membership == "fuzzy"
        if self.detector.gas:
            if has_lines(hits, self.detector):
                raise TrackfitError(
                    "Strips and wires cannot be combined with [gas]. Describe a drift chamber by layers."
                )
            from trackfit.tracking.gas.gas_tracking import track_in_gas

            return track_in_gas(hits, self.detector, fuzzy, labels)
        return track_in_layers(hits, self.detector, fuzzy, labels)
