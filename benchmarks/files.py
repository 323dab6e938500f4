"""The command on long files: time, memory, the share of reading and writing, and the gain from a second core.

The events of pp20 are repeated to make the files. Every run is a process of its own, so run this on an idle machine.

    python benchmarks/files.py DATA [EVENTS]
"""

import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

import awkward as ak
import numpy as np
import pyarrow.csv
import uproot
from clock import Usage, command, timed

import trackfit as tf

EVENTS = 100_000
EVENTS_PER_BASKET = 1200
OUTPUTS = {".root": "out.root", ".csv": "out"}  # for each kind of input


def make_files(data: Path, stem: Path, events: int) -> None:
    """A CSV file with a row for each hit, and a zlib-compressed TTree with a list of floats for each event."""
    sample = tf.read_hits(data / "pp20" / "hits.csv.gz")
    with uproot.recreate(stem.with_suffix(".root")) as root, stem.with_suffix(".csv").open("wb") as text:
        for start in range(0, events, EVENTS_PER_BASKET):
            numbers = np.arange(start, min(start + EVENTS_PER_BASKET, events))
            hits = ak.to_packed(ak.without_field(sample, "event")[numbers % len(sample)])
            narrow = {name: ak.values_astype(hits[name], "f4" if name in "xyz" else "i4") for name in hits.fields}
            branches = {"event": numbers, "hit": ak.zip(narrow)}
            root["hits"].extend(branches) if start else root.mktree("hits", branches)
            rows = {"event": np.repeat(numbers, ak.num(hits))} | {n: ak.flatten(hits[n]).to_numpy() for n in narrow}
            pyarrow.csv.write_csv(pyarrow.table(rows), text, pyarrow.csv.WriteOptions(include_header=not start))


def reconstruction_seconds(path: Path) -> float:
    """CPU time for all events of a file, without reading, writing or start-up."""
    tf.reconstruct(tf.read_hits(path, events=1), "generic")
    return sum(timed(partial(tf.reconstruct, hits, "generic", workers=1))[1] for hits in tf.iterate(path))


def reconstruct(hits: Path, output: Path, workers: int) -> Usage:
    usage = command("reconstruct", hits, "--detector", "generic", "-o", output, "--workers", workers, "--quiet")
    shutil.rmtree(output) if output.is_dir() else output.unlink()
    return usage


def run(data: Path, events: int = EVENTS) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for count in (1, events // 10, events):
            make_files(data, folder / str(count), count)
        for suffix, output in OUTPUTS.items():  # each format's first run may have to compile
            reconstruct(folder / f"1{suffix}", folder / output, 1)
        alone = reconstruction_seconds(folder / f"{events}.root")
        print(f"Reconstruction alone {alone:.1f} s, {1e3 * alone / events:.3f} ms an event")
        print("format   events  threads  clock s   CPU s  peak MB")
        for suffix, output in OUTPUTS.items():
            start_up = reconstruct(folder / f"1{suffix}", folder / output, 1).cpu
            results = {}
            for count, workers in ((events // 10, 2), (events, 2), (events, 1)):
                seconds, cpu, peak = results[workers] = reconstruct(
                    folder / f"{count}{suffix}", folder / output, workers
                )
                print(f"{suffix:6} {count:8} {workers:8} {seconds:8.1f} {cpu:7.1f} {peak:8.0f}", flush=True)
            share = (results[1].cpu - start_up - alone) / results[1].cpu
            gain = results[1].wall / results[2].wall
            print(
                f"  start-up {start_up:.1f} s; reading and writing: {share:.0%} of the run; two cores: {gain:.2f} x one"
            )


if __name__ == "__main__":
    run(Path(sys.argv[1]), *map(int, sys.argv[2:]))
