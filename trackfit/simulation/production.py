"""A production of simulated events: the source that it uses, and its division into pieces."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from trackfit.core.arrays import Ints
from trackfit.core.maths.random import RandomStreams
from trackfit.core.table import Table
from trackfit.detector.description import Detector
from trackfit.simulation.events import simulate_events
from trackfit.simulation.generators import default_generator, generate
from trackfit.simulation.given import given_particles
from trackfit.simulation.world import World

PARTICLES_PER_PIECE = 8_000
GENERATORS = ("gun", "collisions", "cosmics")
# A key of one set displaces the detector's keys of the other sets in its line.
RIVAL_KEYS = (({"momentum"}, {"pt"}, {"kinetic_energy"}), ({"eta", "phi"}, {"direction", "divergence"}))
AIMING_KEYS = {"eta", "phi", "direction"}  # a gun that the user aims takes nothing from the automatic one

Settings = Mapping[str, Any]
Events = range | Ints


@dataclass(frozen=True)
class Production:
    """Each event follows from the seed and its number alone, so the pieces can run in any thread."""

    detector: Detector
    world: World
    events: Events
    seed: int
    given: Table | None  # the user's own particles, in place of the detector's generators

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


def with_source(
    detector: Detector, world: World, chosen: Mapping[str, Settings] | None, noise: float | None
) -> Detector:
    """The detector with the chosen generators, or its own if none is. With None for `chosen`, it gets no generator."""
    source = detector.source.model_dump(exclude_none=True)
    own = {name: source.pop(name) for name in GENERATORS if name in source}
    if chosen is not None:
        if not own and not AIMING_KEYS & set(chosen.get("gun", ())):
            own = {
                name: keys.model_dump(exclude_none=True) for name, keys in default_generator(detector, world).items()
            }
        source |= {name: _merged(own.get(name, {}), keys) for name, keys in chosen.items()} or own
    source |= {} if noise is None else {"noise": noise}
    is_unchanged = source == detector.source.model_dump(exclude_none=True)
    return detector if is_unchanged else detector.changed(source=source)


def _merged(own: Settings, keys: Settings) -> dict[str, Any]:
    displaced: set[str] = set()
    for rivals in RIVAL_KEYS:
        if any(names & set(keys) for names in rivals):
            displaced.update(*(names for names in rivals if not names & set(keys)))
    return {key: value for key, value in own.items() if key not in displaced} | dict(keys)
