"""Each kind of work through each interface, on simulated events: a call for each event, one call, and the command.

python benchmarks/interfaces.py
"""

import logging
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import awkward as ak
from clock import command, seconds

import trackfit as tf

LOOPED = 50  # events


def toys() -> dict[str, tuple[tf.Detector, int]]:
    barrel = tf.load_detector("barrel")
    timed = barrel.changed({f"cylinders[{k}].time_resolution": 0.03 for k in (1, 2)})
    named = {"telescope": 2000, "spectrometer": 1000, "strips": 1000, "chamber": 200, "tpc": 50}
    return {"barrel": (barrel, 1000), "barrel with times": (timed, 1000)} | {
        name: (tf.load_detector(name), events) for name, events in named.items()
    }


def report(label: str, work: Callable[[ak.Array], object], hits: ak.Array, *arguments: object) -> None:
    """In ms an event. The command's start-up, which is its time for one event, is given apart."""
    bulk, events = seconds(partial(work, hits)) / len(hits), [hits[k : k + 1] for k in range(LOOPED)]
    loop = seconds(lambda: [work(event) for event in events]) / LOOPED
    line = f"{label:32}{ak.mean(ak.num(hits)):6.0f} hits; one call {1e3 * bulk:6.3f}, a loop {1e3 * loop:6.3f}"
    if arguments:
        command(*arguments, "--events", 1)
        start, whole = command(*arguments, "--events", 1).cpu, command(*arguments).cpu
        line += f", the command {1e3 * (whole - start) / len(hits):6.3f} after {start:.1f} s"
    print(line, flush=True)


def run() -> None:
    logging.getLogger("trackfit").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch:
        path, described = Path(scratch, "hits.root"), Path(scratch, "detector.toml")
        options = "--workers", 1, "-o", Path(scratch, "out.root")
        for name, (detector, events) in toys().items():
            sim = tf.simulate(detector, events, seed=1)
            sim.write(path)
            described.write_text(detector.to_toml())
            work = partial(tf.reconstruct, detector=detector, workers=1)
            report(name, work, sim.hits, "reconstruct", path, "--detector", described, *options)

        sim = tf.simulate("barrel", 500, seed=1)
        barrel = partial(tf.reconstruct, detector="barrel", workers=1)
        report("barrel, no vertices", partial(barrel, vertices=False), sim.hits)
        report("barrel, and its crossings", lambda hits: barrel(hits).crossings, sim.hits)
        report("barrel, and extrapolation", lambda hits: tf.extrapolate(barrel(hits), radius=700, workers=1), sim.hits)

        sim = tf.simulate("attpc", LOOPED, seed=1)
        sim.write(path)
        work = partial(tf.fit, shapes=["line", "spiral"], workers=1)
        report("attpc, as shapes", work, sim.hits, "fit", path, "--shapes", "line,spiral", *options)


if __name__ == "__main__":
    run()
