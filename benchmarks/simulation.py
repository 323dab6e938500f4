"""Simulation against ACTS's Fatras on the same particles, in speed and resolutions; then the toys and displays.

    python benchmarks/simulation.py DATA

DATA holds pp200/ with hits, truth and particles. Times are CPU time on one core. The peer needs `pip install pyacts`.
"""

import io
import json
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from clock import seconds

import trackfit as tf
from trackfit.cli.main import main

TOYS = {"barrel": 300, "telescope": 500, "spectrometer": 1000, "strips": 1000, "tpc": 100}  # events
GENERIC_VOLUMES = (7, 8, 9, 12, 13, 14, 16, 17, 18)


def fatras_seconds(particles: pd.DataFrame) -> float:
    """Fatras with Gaussian digitisation in ACTS's generic detector, less the time to hand it the particles."""
    import acts
    import acts.examples as examples
    from acts.examples import simulation

    quiet = acts.logging.ERROR
    events = [list(rows.itertuples()) for _, rows in particles.groupby("event")]

    class Reader(examples.IReader):
        def __init__(self) -> None:
            examples.IReader.__init__(self, "particles", quiet)
            self.output = examples.WriteDataHandle(self, examples.SimParticleContainer, "particles")
            self.output.initialize("particles_generated_selected")

        def availableEvents(self) -> tuple[int, int]:
            return 0, len(events)

        def read(self, context):
            container = examples.SimParticleContainer()
            for row in events[context.eventNumber]:
                barcode = examples.SimBarcode()
                barcode.vertexPrimary, barcode.particle = row.vertex_id, row.particle_id
                particle = examples.SimParticle(barcode, acts.PdgParticle(row.pdg), row.q, row.m)
                particle.fourPosition = acts.Vector4(row.vx, row.vy, row.vz, 0.0)
                particle.direction = acts.Vector3(row.px, row.py, row.pz)
                particle.absoluteMomentum = (row.px**2 + row.py**2 + row.pz**2) ** 0.5
                container.insert(particle)
            self.output(context, container)
            return examples.ProcessCode.SUCCESS

    detector = examples.GenericDetector(logLevel=quiet)
    geometry, field = detector.trackingGeometry(), acts.ConstantBField(acts.Vector3(0, 0, 2 * acts.UnitConstants.T))
    smearing = [{"index": index, "mean": 0, "stddev": 0.02, "type": "Gauss"} for index in (0, 1)]
    digitisation = {
        "acts-geometry-hierarchy-map": {"format-version": 0, "value-identifier": "digitization-configuration"},
        "entries": [{"volume": volume, "value": {"smearing": smearing}} for volume in GENERIC_VOLUMES],
    }

    def timed(folder: Path, simulates: bool) -> float:
        sequencer = examples.Sequencer(numThreads=1, trackFpes=False, logLevel=quiet, outputDir=str(folder))
        reader, random = Reader(), examples.RandomNumbers(seed=1)
        sequencer.addReader(reader)
        if simulates:
            (folder / "digi.json").write_text(json.dumps(digitisation))
            simulation.addFatras(sequencer, geometry, field, rnd=random, pMin=0.1)
            simulation.addDigitization(sequencer, geometry, field, folder / "digi.json", rnd=random, doMerge=False)
        return seconds(sequencer.run, repeats=1)

    with tempfile.TemporaryDirectory() as folder:
        return min(timed(Path(folder), True) for _ in range(2)) - timed(Path(folder), False)


def speed(particles: pd.DataFrame) -> None:
    ours = seconds(lambda: tf.simulate("generic", particles=particles, workers=1).hits)
    print(f"generic, {len(particles):,} particles of pp200: {1e6 * ours / len(particles):.1f} µs each")
    if find_spec("acts"):
        theirs = fatras_seconds(particles)
        print(f"  Fatras with digitisation: {1e6 * theirs / len(particles):.1f} µs, {theirs / ours:.1f} times as long")
    for name, events in TOYS.items():
        count = tf.simulate(name, events).tables["particles"].offsets[-1]
        bulk = seconds(lambda name=name, events=events: tf.simulate(name, events, workers=1).hits)
        single = seconds(lambda name=name: tf.simulate(name, 1).hits, repeats=20)
        print(f"{name}: {1e6 * bulk / count:.1f} µs a particle; one event alone {1e3 * single:.1f} ms")
    with tempfile.TemporaryDirectory() as folder:
        for output in ("csv", "out.root"):
            command = ["simulate", "barrel", "--events", "2000", "--workers", "1", "-o", f"{folder}/{output}"]
            print(f"  by the command, without start-up: {seconds(lambda command=command: main(command), 1):.2f} s")


def resolutions(data: Path, particles: pd.DataFrame) -> None:
    """The same particles through ACTS's detector and through ours, both reconstructed by trackfit."""
    theirs = tf.evaluate(tf.reconstruct(tf.read_hits(data / "hits.csv.gz"), "generic"), data, population="pt05")
    sim = tf.simulate("generic", particles=particles)
    table = sim.tables["particles"]  # in the same order as those given
    table.columns["in_pt05"] = particles.in_pt05.to_numpy() * (table["nhits"] >= 7)
    ours = tf.evaluate(tf.reconstruct(sim.hits, "generic"), sim, population="pt05")
    print("Resolutions above 0.5 GeV, simulated here over simulated by ACTS:")
    for name in ("d0", "z0", "phi", "theta", "p_relative"):
        here, there = ours[f"width_{name}"], theirs[f"width_{name}"]
        print(f"  {name:11}{here / there:.3f}   ({here!r} and {there!r})")


def toys() -> None:
    for name, events in TOYS.items():
        sim = tf.simulate(name, events, seed=1)
        reco = tf.reconstruct(sim.hits, name)
        result = tf.evaluate(reco, sim)
        pulls = " ".join(f"{key[5:]} {value:.2f}" for key, value in result.figures.items() if key.startswith("pull"))
        shares = f"found {result.efficiency:.2%}, fakes {result.fakes:.2%}, duplicates {result.duplicates:.2%}"
        cost = seconds(lambda reco=reco, sim=sim: tf.evaluate(reco, sim), 1)
        print(f"{name}: {shares}; pulls {pulls}; evaluate takes {cost:.2f} s for {len(result.tracks):,} tracks")


def displays() -> None:
    plt.switch_backend("agg")
    sim = tf.simulate("generic", 1, collisions={"pileup": 15})
    reco = tf.reconstruct(sim.hits, "generic")
    one = seconds(lambda: reco.plot().figure.savefig(io.BytesIO()))
    three = seconds(lambda: reco.plot(view="all")[0].figure.savefig(io.BytesIO()))
    print(f"A picture of {len(sim.hits[0]):,} hits, saved as PNG: {one:.2f} s for one view, {three:.2f} s for three")


def run(data: Path) -> None:
    particles = pd.read_csv(data / "pp200" / "particles.csv.gz").query("primary == 1")
    speed(particles)
    resolutions(data / "pp200", particles)
    toys()
    displays()


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    run(Path(sys.argv[1]))
