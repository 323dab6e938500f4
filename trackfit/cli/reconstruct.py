"""Find and fit tracks and vertices in files of hits.

Any number of events is read in bounded memory. The output appears only when it is complete; after an interruption, the
same command goes on from the chunks that were finished.
"""

import argparse
import signal
import threading
from collections.abc import Callable
from typing import Any

PHYSICS = ("detector", "field", "sigma", "membership", "vertices", "calibrate", "check")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("hits", nargs="+", metavar="HITS", help="files of hits, patterns, folders or URLs")
    parser.add_argument("-o", "--output", required=True, metavar="OUT", help="a folder, or a .root or .parquet file")
    physics = parser.add_argument_group("reconstruction")
    physics.add_argument("--detector", metavar="NAME|FILE", help="a bundled name or a .toml file (default: inferred)")
    physics.add_argument("--field", type=field, metavar="T", help="Bz or Bx,By,Bz; required without a detector")
    physics.add_argument("--sigma", type=float, metavar="MM", help="the error of every hit")
    physics.add_argument("--membership", choices=["hard", "fuzzy"], default="hard", help="default: hard")
    physics.add_argument("--no-vertices", dest="vertices", action="store_false", help="tracks alone")
    physics.add_argument("--calibrate", action="store_true", help="first fit the detector to the first events")
    physics.add_argument("--no-check", dest="check", action="store_false", help="take the detector as it is")
    add_job_arguments(parser, add_input_arguments(parser))


def add_job_arguments(parser: argparse.ArgumentParser, reading: Any) -> None:
    """The options of a job over files; `job_options` turns them into its arguments."""
    reading.add_argument("--keep", action="append", default=[], metavar="NAME,...", help="columns to copy to labels")
    running = parser.add_argument_group("running")
    running.add_argument("--workers", type=int, metavar="N", help="threads (default: every core)")
    running.add_argument("--scheduler", metavar="ADDRESS", help="run on the Dask cluster with this scheduler")
    running.add_argument("--step-size", type=int, metavar="N", help="events in a chunk (default: 100,000 hits' worth)")
    running.add_argument("--quiet", action="store_true", help="no progress bar, and a summary only of problems")


def add_input_arguments(parser: argparse.ArgumentParser, with_columns: bool = True) -> Any:
    """The options of every command that reads hits; `input_options` turns them into arguments of `read_hits`."""
    group = parser.add_argument_group("input")
    group.add_argument("--units", metavar="UNIT", help="um, mm, cm or m (default: as in the header, else mm)")
    group.add_argument("--tree", metavar="NAME", help="the TTree or RNTuple, where several could hold the hits")
    if with_columns:
        advice = "names or places from 0; x=A+B joins two"
        group.add_argument("--columns", type=columns, action="append", metavar="x=NAME,...", help=advice)
    group.add_argument("--events", type=event_range, metavar="N|A:B", help="the first N, or those at places A to B-1")
    group.add_argument(
        "--repeated-events", choices=["separate", "merge"], help="rows that repeat an event's number (default: judged)"
    )
    group.add_argument("--sep", metavar="CHAR", help="a text file's separator, or tab or space (default: guessed)")
    group.add_argument("--decimal", metavar="CHAR", help="its decimal mark (default: guessed)")
    group.add_argument("--header", metavar="N|none|NAME,...", help="its header's line from 0, or the columns' names")
    return group


def input_options(arguments: argparse.Namespace) -> dict[str, Any]:
    chosen = {key: name for pairs in arguments.columns or () for key, name in pairs.items()}
    options = {name: getattr(arguments, name) for name in ("tree", "units", "events", "repeated_events")}
    return options | {"columns": chosen} | text_options(arguments)


def job_options(arguments: argparse.Namespace) -> dict[str, Any]:
    keep = [name.strip() for names in arguments.keep for name in names.split(",")]
    running = {"step_size": arguments.step_size, "workers": arguments.workers, "client": arguments.scheduler}
    return running | {"output": arguments.output, "keep": keep, "progress": not arguments.quiet}


def run_job(job: Callable[[], Any], quiet: bool) -> None:
    """Call a function that returns a job's summary, and print that."""
    if threading.current_thread() is threading.main_thread():  # a batch system's stop is as orderly as Ctrl-C
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    summary = job()
    if summary.problems or not quiet:
        print(summary)


def text_options(arguments: argparse.Namespace) -> dict[str, Any]:
    options, header = {"sep": arguments.sep, "decimal": arguments.decimal}, arguments.header
    if header is not None:
        names = [name.strip() for name in header.split(",")]
        options["header"] = int(header) if header.isdecimal() else None if header.lower() == "none" else names
    return options


def field(text: str) -> float | list[float]:
    return [float(part) for part in text.split(",")] if "," in text else float(text)


def columns(text: str) -> dict[str, Any]:
    pairs = [pair.partition("=") for pair in text.split(",")]
    if not all(key and equals for key, equals, _ in pairs):
        raise argparse.ArgumentTypeError(f'"{text}" is not like x=pix_x,y=pix_y,z=pix_z')
    lists = {key.strip(): [part.strip() for part in name.split("+")] for key, _, name in pairs}
    return {key: names if len(names) > 1 and all(names) else "+".join(names) or None for key, names in lists.items()}


def event_range(text: str) -> slice:
    start, _, stop = text.rpartition(":")
    try:
        return slice(int(start or 0), int(stop) if stop else None)
    except ValueError:
        raise argparse.ArgumentTypeError(f'"{text}" is not a count such as 100 or a range such as 100:200') from None


def run(arguments: argparse.Namespace) -> None:
    from trackfit.api.reconstructing import reconstruct_files

    physics = {name: getattr(arguments, name) for name in PHYSICS}
    options = physics | job_options(arguments) | input_options(arguments)
    run_job(lambda: reconstruct_files(arguments.hits, **options), arguments.quiet)
