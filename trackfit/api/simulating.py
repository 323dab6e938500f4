"""Simulated events with their truth."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np

from trackfit.api.arguments import as_count
from trackfit.core.errors import TrackfitError
from trackfit.core.table import Table, concatenate_tables
from trackfit.core.threads import run_threaded
from trackfit.detector.description import Detector, DetectorLike
from trackfit.display import summaries
from trackfit.display.sheet import Summarised
from trackfit.display.showing import Shown
from trackfit.io.atomic import FilePath
from trackfit.io.detector_input import load_detector
from trackfit.io.events.memory import hits_to_awkward
from trackfit.io.particle_input import particle_columns
from trackfit.io.results.saving_tables import encode, schema_of, writing
from trackfit.io.results.storage import is_folder, table_names
from trackfit.simulation.given import particle_table
from trackfit.simulation.production import Events, Production, Settings, with_source
from trackfit.simulation.truth import RULE
from trackfit.simulation.world import world_of

MAX_EVENTS = 100_000_000


@dataclass(frozen=True, repr=False, eq=False)
class Truth(Summarised):
    """What really happened. Each attribute is an awkward array with a list for each event."""

    tables: dict[str, Table]

    _summary = summaries.truth

    @cached_property
    def particle_id(self) -> ak.Array:
        """Each hit's particle, in the order of the hits; -1 for noise."""
        return self.tables["truth"].to_awkward()["particle_id"]

    @cached_property
    def side(self) -> ak.Array:
        """For each hit on a wire, 1 if that lies to its particle's left and -1 if to its right; otherwise 0."""
        truth = self.tables["truth"].to_awkward()
        return truth["side"] if "side" in truth.fields else 0 * truth["particle_id"]

    @cached_property
    def particles(self) -> ak.Array:
        """Kinematics at the origin, the number of hits and the true perigee parameters; also .pt, .eta and .phi."""
        from vector.backends.awkward import behavior

        return self.tables["particles"].to_awkward("Momentum4D", behavior)

    @cached_property
    def vertices(self) -> ak.Array:
        """The primary vertices. A decay's vertex is the origin of its daughters."""
        return self.tables["vertices"].to_awkward()


@dataclass(frozen=True, repr=False, eq=False)
class Simulation(Summarised, Shown):
    """Simulated `hits`, and the `truth` behind them. `labels`, `particles` and `vertices` are parts of that truth."""

    tables: dict[str, Table]
    detector: Detector  # with the source that was used
    seed: int

    _summary = summaries.simulation

    def __len__(self) -> int:
        return len(self.tables["hits"])

    @cached_property
    def hits(self) -> ak.Array:
        """Events x hits, with the fields hit_id, x, y, z and event, as `reconstruct` takes them."""
        return hits_to_awkward(self.tables["hits"])

    @cached_property
    def truth(self) -> Truth:
        return Truth({name: table for name, table in self.tables.items() if name != "hits"})

    @property
    def labels(self) -> ak.Array:
        """Each hit's particle_id; -1 for noise."""
        return self.truth.particle_id

    @property
    def particles(self) -> ak.Array:
        return self.truth.particles

    @property
    def vertices(self) -> ak.Array:
        return self.truth.vertices

    def _scene(self, event: int | None) -> Any:
        from trackfit.display.scene import true_scene

        return true_scene(self.tables, self.detector, event)

    def write(self, path: FilePath) -> None:
        """Write hits, truth, particles and vertices: as CSV files in a folder, or in one .root or .parquet file."""
        with simulation_writer(path, self.tables, self.detector, self.seed, len(self)) as writer:
            writer.append(encode(path, self.tables))


@contextmanager
def simulation_writer(
    path: FilePath, sample: dict[str, Table], detector: Detector, seed: int, n_events: int, inputs: Sequence[Path] = ()
) -> Iterator[Any]:
    """A writer for tables like the sample. A folder also gets the rule by which tracks are matched to particles."""
    if "labels" in table_names(Path(path).expanduser()):
        raise TrackfitError(f"{path} holds a reconstruction, which the simulation would replace. Choose another name.")
    with writing(path, schema_of(sample), {"detector": detector.as_dict, "seed": seed}, n_events, inputs) as writer:
        yield writer
        if is_folder(path):
            (writer.path / "rule.json").write_text(json.dumps(RULE) + "\n", encoding="utf-8")


def simulate(
    detector: DetectorLike,
    events: int | Iterable[int] | None = None,
    *,
    seed: int = 0,
    gun: Settings | None = None,
    collisions: Settings | None = None,
    cosmics: Settings | None = None,
    particles: Any = None,
    noise: float | None = None,
    workers: int | None = None,
) -> Simulation:
    """Simulate events in a detector: a bundled name, a .toml file, a dict or a Detector.

    events: how many (10 by default), or their numbers. An event follows from the seed and its number alone.
    gun, collisions, cosmics: keys of those parts of the detector's [source], such as gun={"pt": (0.5, 5)}. If any is
        given, only the given ones run; keys that are left out keep the detector's values.
    particles: your own instead, as a dict of columns, a pandas frame, an awkward array or a CSV file, with px, py, pz
        in GeV and pdg (or q and m), and optionally event and vx, vy, vz in mm. All their events run by default.
    noise: the mean number of noise hits in an event, in place of the detector's.
    workers: threads; every core by default. The result does not depend on it.

    Scattering and straggling are Gaussian. There are no nuclear interactions, bremsstrahlung or merged hits, and only
    K0S and Lambda decay. An event may have up to 2,000,000 particles. See docs/simulation.md.
    """
    generators = {"gun": gun, "collisions": collisions, "cosmics": cosmics}
    production = plan_production(detector, events, seed, generators, particles, noise)
    parts = run_threaded(production.run, production.pieces(), workers)
    return Simulation(concatenate_tables(parts), production.detector, production.seed)


def plan_production(
    detector: DetectorLike,
    events: int | Iterable[int] | None,
    seed: int,
    generators: Mapping[str, Settings | None],
    particles: Any,
    noise: float | None,
) -> Production:
    """Check the arguments of `simulate`."""
    seed = as_count("seed", seed, 0)
    chosen = {name: keys for name, keys in generators.items() if keys is not None}
    for name, keys in chosen.items():
        if not isinstance(keys, Mapping):
            raise TrackfitError(f"{name} takes a dict of keys, or {{}} for the defaults, not {keys!r}.")
    if chosen and particles is not None:
        raise TrackfitError(f"Give either particles or {next(iter(chosen))}, not both.")
    described = load_detector(detector)
    world = world_of(described)
    given = None if particles is None else particle_table(particle_columns(particles))
    if events is None and given is not None:
        is_jagged = isinstance(particles, ak.Array) and particles.ndim > 1 and "event" not in particles.fields
        events = len(particles) if is_jagged else given.events  # an empty list is an event too
    numbers = _event_numbers(events)
    described = with_source(described, world, chosen if given is None else None, noise)
    return Production(described, world, numbers, seed, given)


def _event_numbers(events: int | Iterable[int] | None) -> Events:
    """A run of numbers stays a range, which takes no memory."""
    refusal = f"events is a whole count up to {MAX_EVENTS:,} or numbers from 0 to 2**63 - 1; not {events!r}."
    if events is None or (isinstance(events, Integral) and int(events) >= 0):
        events = range(10 if events is None else int(events))
    if isinstance(events, range):
        if events[MAX_EVENTS:] or (events and not all(0 <= end < 2**63 for end in (events[0], events[-1]))):
            raise TrackfitError(refusal)
        return events
    numbers = np.array(list(events) if isinstance(events, Iterable) else [-1])
    are_whole = numbers.dtype.kind in "iu" or not len(numbers)
    if numbers.ndim != 1 or not are_whole or (numbers < 0).any() or (numbers >= 2**63).any():
        raise TrackfitError(refusal)
    if len(np.unique(numbers)) < len(numbers):
        raise TrackfitError("events names an event twice. Give each number once.")
    return numbers
