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
from trackfit.core.arrays import Ints
from trackfit.core.errors import TrackfitError
from trackfit.core.maths.random import RandomStreams
from trackfit.core.table import Table, concatenate_tables
from trackfit.core.threads import run_threaded
from trackfit.detector.description import Detector
from trackfit.detector.loading import DetectorLike
from trackfit.display import summaries
from trackfit.display.sheet import Summarised
from trackfit.display.showing import Shown
from trackfit.io.atomic import FilePath
from trackfit.io.detector_input import load_detector
from trackfit.io.events.memory import hits_to_awkward
from trackfit.io.particle_input import particle_columns
from trackfit.io.results.tables import encode, format_of, read_meta, schema_of, writing
from trackfit.simulation.events import simulate_events
from trackfit.simulation.generators import default_generator, generate
from trackfit.simulation.given import given_particles, particle_table
from trackfit.simulation.truth import RULE
from trackfit.simulation.world import World, world_of

PARTICLES_PER_PIECE = 8_000
MAX_EVENTS = 100_000_000
GENERATORS = ("gun", "collisions", "cosmics")
# A key of one set displaces the detector's keys of the other sets in its line.
RIVAL_KEYS = (({"momentum"}, {"pt"}, {"kinetic_energy"}), ({"eta", "phi"}, {"direction", "divergence"}))
AIMING_KEYS = {"eta", "phi", "direction"}  # a gun that the user aims takes nothing from the automatic one

Settings = Mapping[str, Any]
Events = range | Ints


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
        with simulation_writer(path, self.tables, self.detector, self.seed) as writer:
            writer.append(encode(path, self.tables))


@contextmanager
def simulation_writer(
    path: FilePath, sample: dict[str, Table], detector: Detector, seed: int, inputs: Sequence[Path] = ()
) -> Iterator[Any]:
    """A writer for tables like the sample. A folder also gets the rule by which tracks are matched to particles."""
    if "labels" in (read_meta(Path(path).expanduser()) or {}).get("tables", ()):
        raise TrackfitError(f"{path} holds a reconstruction, which the simulation would replace. Choose another name.")
    with writing(path, schema_of(sample), {"detector": detector.as_dict, "seed": seed}, inputs) as writer:
        yield writer
        if format_of(path).IS_FOLDER:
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
    job = Job(detector, events, seed, {"gun": gun, "collisions": collisions, "cosmics": cosmics}, particles, noise)
    parts = run_threaded(job.run, job.pieces(), workers)
    return Simulation(concatenate_tables(parts), job.detector, job.seed)


class Job:
    """The checked arguments of `simulate`. The command runs its pieces a few at a time."""

    detector: Detector
    seed: int
    world: World
    given: Table | None
    events: Events

    def __init__(
        self,
        detector: DetectorLike,
        events: int | Iterable[int] | None,
        seed: int,
        generators: Mapping[str, Settings | None],
        particles: Any,
        noise: float | None,
    ) -> None:
        self.seed = as_count("seed", seed, 0)
        chosen = {name: keys for name, keys in generators.items() if keys is not None}
        for name, keys in chosen.items():
            if not isinstance(keys, Mapping):
                raise TrackfitError(f"{name} takes a dict of keys, or {{}} for the defaults, not {keys!r}.")
        if chosen and particles is not None:
            raise TrackfitError(f"Give either particles or {next(iter(chosen))}, not both.")
        self.detector = load_detector(detector)
        self.world = world_of(self.detector)
        self.given = None if particles is None else particle_table(particle_columns(particles))
        if events is None and self.given is not None:
            is_jagged = isinstance(particles, ak.Array) and particles.ndim > 1 and "event" not in particles.fields
            events = len(particles) if is_jagged else self.given.events  # an empty list is an event too
        self.events = _event_numbers(events)

        source = self.detector.source.model_dump(exclude_none=True)
        own = {name: source.pop(name) for name in GENERATORS if name in source}
        if self.given is None:
            if not own and not AIMING_KEYS & set(chosen.get("gun", ())):
                own = {
                    name: keys.model_dump(exclude_none=True)
                    for name, keys in default_generator(self.detector, self.world).items()
                }
            source |= {name: _merged(own.get(name, {}), keys) for name, keys in chosen.items()} or own
        source |= {} if noise is None else {"noise": noise}
        if source != self.detector.source.model_dump(exclude_none=True):
            self.detector = self.detector.changed(source=source)

    def pieces(self) -> list[Events]:
        """Runs of event numbers that are each worth a call; always at least one."""
        source = self.detector.source
        given = 0 if self.given is None else self.given.offsets[-1] / max(len(self.given), 1)
        size = max(int(PARTICLES_PER_PIECE / max(source.particles_per_event + given + 0.1 * source.noise, 1)), 1)
        return [self.events[start : start + size] for start in range(0, max(len(self.events), 1), size)]

    def run(self, piece: Events) -> dict[str, Table]:
        events = np.array(piece, np.int64)
        streams = RandomStreams.of_events(self.seed, events)
        if self.given is None:
            generated = generate(self.detector.source, self.detector, self.world, streams)
        else:
            generated = given_particles(self.given, events, streams)
        return simulate_events(self.detector, self.world, events, streams, generated)


def _merged(own: Settings, keys: Settings) -> dict[str, Any]:
    displaced: set[str] = set()
    for rivals in RIVAL_KEYS:
        if any(names & set(keys) for names in rivals):
            displaced.update(*(names for names in rivals if not names & set(keys)))
    return {key: value for key, value in own.items() if key not in displaced} | dict(keys)


def _event_numbers(events: int | Iterable[int] | None) -> Events:
    """A run of numbers stays a range, which takes no memory."""
    refusal = f"events is a whole count up to {MAX_EVENTS:,} or a list of numbers, none negative; not {events!r}."
    if events is None or (isinstance(events, Integral) and int(events) >= 0):
        events = range(10 if events is None else int(events))
    if isinstance(events, range):
        if events[MAX_EVENTS:] or (
            events and not 0 <= min(events[0], events[-1]) <= max(events[0], events[-1]) < 2**63
        ):
            raise TrackfitError(refusal)
        return events
    numbers = np.array(list(events) if isinstance(events, Iterable) else [-1])
    if numbers.ndim != 1 or (len(numbers) and (numbers.dtype.kind not in "iu" or numbers.min() < 0)):
        raise TrackfitError(refusal)
    if len(np.unique(numbers)) < len(numbers):
        raise TrackfitError("events names an event twice. Give each number once.")
    return numbers
