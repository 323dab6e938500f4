"""Find shapes or clusters in a table of points.

POINTS is a CSV file. Its columns x, y and z are used, or else all that hold numbers.
"""

import argparse
from pathlib import Path
from typing import Any

from trackfit.cli.reconstruct import add_text_arguments, text_options
from trackfit.core.errors import TrackfitError

SETTINGS = ("sigma", "noise", "membership", "m", "optimizer", "seeding", "seed")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("points", metavar="POINTS")
    add("--shapes", required=True, help="circle=1,line=3, or line,circle to find the counts; also point, helix, spiral")
    add("--sigma", type=float, help="the scatter across a shape (default: estimated)")
    add("--no-noise", dest="noise", action="store_false", help="every point belongs to a shape: plain least squares")
    add("--bounds", action="append", default=[], metavar="NAME=LOW:HIGH", help="such as radius=4:8 or circle.radius=4:")
    add("--membership", choices=("hard", "fuzzy"), default="hard")
    add("-m", type=float, help="the exponent of fuzzy memberships, with --no-noise (default: 2)")
    add("--optimizer", default="default", help="default, pattern, genetic, evolution, swarm or annealing")
    add("--seeding", help="kmeans (the default), cmeans or mountain")
    add("--seed", type=int, default=0)
    add("--columns", metavar="A,B", help="the coordinates, by name or by place from 0")
    add("--weights", metavar="COLUMN", help="the column of the points' weights")
    add_text_arguments(parser)
    add("--plot", metavar="FILE", help="save a picture")
    add("-o", "--output", metavar="FILE", help=".csv for the labelled points, or .json for the whole fit")


def run(arguments: argparse.Namespace) -> None:
    from trackfit.api.shapes import fit
    from trackfit.display.saving import check_picture_name, save_picture
    from trackfit.io.request import Request
    from trackfit.io.results.fit_file import check_fit_output, write_fit
    from trackfit.io.text.point_tables import read_points

    shapes, bounds = _shapes(arguments.shapes), _bounds(arguments.bounds)
    source = Path(arguments.points).expanduser()
    if arguments.plot:
        check_picture_name(arguments.plot)
    if arguments.output:
        target = Path(arguments.output).expanduser()
        if target.exists() and source.exists() and target.samefile(source):
            raise TrackfitError(f"{arguments.output} is the input. Name another file to write.")
        check_fit_output(target)
    columns = [name.strip() for name in arguments.columns.split(",")] if arguments.columns else None
    table = read_points(str(source), columns, arguments.weights, Request(**text_options(arguments)))
    settings = {name: getattr(arguments, name) for name in SETTINGS}
    result = fit(table.points, shapes, weights=table.weights, bounds=bounds, **settings)
    print(f"{result}\nCoordinates: {', '.join(table.names)}")
    if arguments.output:
        write_fit(result, table.names, target)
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
