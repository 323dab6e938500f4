"""Simulate events in a detector, and write their hits with the truth."""

import argparse
import tomllib
from typing import Any

from trackfit.core.errors import TrackfitError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("detector", metavar="DETECTOR", help="a bundled name, such as barrel, or a .toml file")
    parser.add_argument("-o", "--output", required=True, metavar="OUT", help="a folder, or a .root or .parquet file")
    parser.add_argument("--events", type=int, metavar="N", help="how many (default: 10, or all of --particles)")
    parser.add_argument("--first", type=int, default=0, metavar="N", help="the first event's number (default: 0)")
    parser.add_argument("--seed", type=int, default=0, metavar="S", help="default: 0")
    for name, example in (("gun", "particle=pi+ pt=[0.5,5]"), ("collisions", "pileup=50"), ("cosmics", "count=2")):
        summary = f"use this source, with some keys changed, such as {example}"
        parser.add_argument(f"--{name}", nargs="*", metavar="KEY=VALUE", help=summary)
    parser.add_argument("--particles", metavar="FILE", help="your own: a CSV file with event, pdg, px, py, pz")
    parser.add_argument("--noise", type=float, metavar="HITS", help="the mean number of noise hits in an event")
    parser.add_argument("--workers", type=int, metavar="N", help="threads (default: every core)")


def run(arguments: argparse.Namespace) -> None:
    from pathlib import Path

    from trackfit.api.simulating import plan_production, simulation_writer
    from trackfit.core.threads import count_workers, map_threaded
    from trackfit.io.results.saving_tables import encode
    from trackfit.simulation.production import GENERATORS

    if arguments.first and arguments.events is None:
        raise TrackfitError("--first needs --events, to say how many events follow.")
    events = arguments.events
    if arguments.first and events >= 0:
        events = range(arguments.first, arguments.first + events)
    generators = {name: _keys(getattr(arguments, name)) for name in GENERATORS}
    production = plan_production(
        arguments.detector, events, arguments.seed, generators, arguments.particles, arguments.noise
    )

    def simulate_piece(piece: Any) -> tuple[Any, int, int]:
        tables = production.run(piece)
        return encode(arguments.output, tables), tables["particles"].offsets[-1], tables["hits"].offsets[-1]

    threads = count_workers(arguments.workers)
    inputs = [Path(arguments.particles)] if arguments.particles else []
    n_particles = n_hits = 0
    sample = production.run(production.events[:0])
    with simulation_writer(
        arguments.output, sample, production.detector, production.seed, len(production.events), inputs
    ) as writer:
        for encoded, particles, hits in map_threaded(simulate_piece, production.pieces(), threads):
            writer.append(encoded)
            n_particles, n_hits = n_particles + particles, n_hits + hits
    n_events = len(production.events)
    print(f"Wrote {n_events:,} events with {n_particles:,} particles and {n_hits:,} hits to {arguments.output}")


def _keys(settings: list[str] | None) -> dict[str, Any] | None:
    """Each value is read as in a detector file; one that is not TOML, such as pi+, is text."""
    if settings is None:
        return None
    keys = {}
    for setting in settings:
        key, equals, text = setting.partition("=")
        if not equals:
            raise TrackfitError(f'"{setting}" is not KEY=VALUE. Write it with no spaces, like pt=[0.5,5].')
        try:
            keys[key] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            keys[key] = [word.strip() for word in text.strip("[]").split(",")] if "," in text else text
    return keys
