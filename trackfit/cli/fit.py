"""Find shapes or clusters, in files of events or in one table of points.

Events are read and run as by reconstruct, with no detector and no field, and -o names a folder or a .root or .parquet
file. A text file with no events, and no such output, is one table of points: its columns x, y and z are used, or else
all that hold numbers.
"""

import argparse
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path
from typing import Any

from trackfit.cli.reconstruct import (
    add_input_arguments,
    add_job_arguments,
    columns,
    input_options,
    job_options,
    run_job,
    text_options,
)
from trackfit.core.errors import TrackfitError

SETTINGS = ("sigma", "noise", "membership", "m", "optimizer", "seeding", "seed")
EVENT_OPTIONS = ("tree", "units", "events", "repeated_events", "keep", "scheduler", "step_size")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("hits", nargs="+", metavar="HITS", help="files of hits, patterns, folders or URLs; or a table of points")
    add("--shapes", required=True, help="circle=1,line=3, or line,circle to find the counts; also point, helix, spiral")
    add("--sigma", type=float, help="the scatter across a shape (default: estimated)")
    add("--no-noise", dest="noise", action="store_false", help="every point belongs to a shape: plain least squares")
    add("--bounds", action="append", default=[], metavar="NAME=LOW:HIGH", help="such as radius=4:8 or circle.radius=4:")
    add("--membership", choices=("hard", "fuzzy"), default="hard")
    add("-m", type=float, help="the exponent of fuzzy memberships, with --no-noise (default: 2)")
    add("--optimizer", default="default", help="default, pattern, genetic, evolution, swarm or annealing")
    add("--seeding", help="kmeans (the default), cmeans or mountain")
    add("--seed", type=int, default=0)
    add("--weights", metavar="COLUMN", help="the column of the points' weights")
    add("--plot", metavar="FILE", help="save a picture, of the first event if there are several")
    add("-o", "--output", metavar="OUT", help="a folder, .root or .parquet; for a table of points also .csv or .json")
    reading = add_input_arguments(parser, with_columns=False)
    reading.add_argument("--columns", metavar="A,B|x=NAME,...", help="the coordinates, by name or by place from 0")
    add_job_arguments(parser, reading)


def run(arguments: argparse.Namespace) -> None:
    from trackfit.display.saving import check_picture_name
    from trackfit.io.results.storage import FORMATS
    from trackfit.io.text.point_tables import SeveralEventsError

    settings = {name: getattr(arguments, name) for name in SETTINGS}
    settings |= {"shapes": _shapes(arguments.shapes), "bounds": _bounds(arguments.bounds)}
    if arguments.plot:
        check_picture_name(arguments.plot)
    output = Path(arguments.output).expanduser() if arguments.output else None
    if output and (output.suffix.lower() in ("", *FORMATS) or output.is_dir() or arguments.output[-1] == "/"):
        return _run_job(arguments, settings)
    if _may_be_a_table(arguments):
        with suppress(SeveralEventsError):
            return _fit_table(arguments, settings, output)
    if output:
        raise TrackfitError(f"{output}: a fit of events is several tables. Name a folder, or a .root or .parquet file.")
    return _fit_in_memory(arguments, settings)


def _may_be_a_table(arguments: argparse.Namespace) -> bool:
    from trackfit.io.events.paths import is_text_file

    is_for_events = any(getattr(arguments, name) for name in EVENT_OPTIONS) or "=" in (arguments.columns or "")
    return len(arguments.hits) == 1 and is_text_file(arguments.hits[0]) and not is_for_events


def _reading(arguments: argparse.Namespace) -> dict[str, Any]:
    """The arguments of `read_hits`. A plain list of columns names x, y and z in turn."""
    text = arguments.columns
    if text and "=" not in text:
        names = text.split(",")
        if len(names) not in (2, 3):
            raise TrackfitError(f"The hits of events have two or three coordinates, and --columns names {len(names)}.")
        text = ",".join(f"{axis}={name}" for axis, name in zip_longest("xyz", names, fillvalue=""))
    try:
        return input_options(argparse.Namespace(**vars(arguments) | {"columns": [columns(text)] if text else []}))
    except argparse.ArgumentTypeError as error:
        raise TrackfitError(f"--columns: {error}.") from None


def _run_job(arguments: argparse.Namespace, settings: dict[str, Any]) -> None:
    from trackfit.api.result import read_result
    from trackfit.api.shapes.shape_fitting import fit_files
    from trackfit.display.saving import save_picture

    options = settings | job_options(arguments) | _reading(arguments)
    run_job(lambda: fit_files(arguments.hits, weights=arguments.weights, **options), arguments.quiet)
    if arguments.plot:
        save_picture(read_result(arguments.output).plot, arguments.plot)


def _fit_in_memory(arguments: argparse.Namespace, settings: dict[str, Any]) -> None:
    """With no output, events are only summarised."""
    from trackfit.api.reading import read_hits
    from trackfit.api.shapes.shape_fitting import fit
    from trackfit.display.saving import save_picture

    if arguments.scheduler or arguments.step_size or arguments.keep:
        raise TrackfitError("--scheduler, --step-size and --keep belong to a job that writes. Name its output with -o.")
    hits = read_hits(arguments.hits, keep=arguments.weights or (), **_reading(arguments))
    result = fit(hits, weights=arguments.weights, workers=arguments.workers, **settings)
    print(f"{result}\nNothing was written: -o names an output.")
    if arguments.plot:
        save_picture(result.plot, arguments.plot)


def _fit_table(arguments: argparse.Namespace, settings: dict[str, Any], output: Path | None) -> None:
    from trackfit.api.shapes.shape_fitting import fit
    from trackfit.display.saving import save_picture
    from trackfit.io.request import Request
    from trackfit.io.results.fit_file import check_fit_output, write_fit
    from trackfit.io.text.point_tables import read_points

    source = Path(arguments.hits[0]).expanduser()
    if output:
        if output.exists() and source.exists() and output.samefile(source):
            raise TrackfitError(f"{arguments.output} is the input. Name another file to write.")
        check_fit_output(output)
    names = [name.strip() for name in arguments.columns.split(",")] if arguments.columns else None
    table = read_points(str(source), names, arguments.weights, Request(**text_options(arguments)))
    result = fit(table.points, weights=table.weights, **settings)
    if not arguments.quiet or not result.is_valid:
        print(f"{result}\nCoordinates: {', '.join(table.names)}")
    if output:
        write_fit(result, table.names, output)
    if arguments.plot:
        save_picture(lambda: _draw(result, table.names), arguments.plot)


def _draw(result: Any, names: list[str]) -> Any:
    ax = result.plot()
    for side, name in zip("xyz" if ax.name == "3d" else "xy", names, strict=False):
        getattr(ax, f"set_{side}label")(name, parse_math=False)
    return ax


def _shapes(text: str) -> dict[str, int | None]:
    shapes: dict[str, int | None] = {}
    for item in text.split(","):
        name, equals, count = (part.strip().lower() for part in item.partition("="))
        if name in shapes or (equals and not count.isdecimal()):
            raise TrackfitError(f'--shapes cannot read "{item}". Name each shape once, as in circle=1,line=3.')
        shapes[name] = int(count) if equals else None
    return shapes


def _bounds(items: list[str]) -> dict[str, Any]:
    bounds: dict[str, Any] = {}
    for item in items:
        name, _, interval = item.partition("=")
        shape, _, parameter = name.strip().rpartition(".")
        try:
            low, high = (float(end) if end.strip() else None for end in interval.split(":"))
        except ValueError:
            raise TrackfitError(f'--bounds cannot read "{item}". Write it as radius=4:8.') from None
        (bounds.setdefault(shape, {}) if shape else bounds)[parameter] = low, high
    return bounds
