"""Draw an event: a result, a simulation's truth, or a file of hits.

With --detector or --field, a file of hits is reconstructed first. An output that ends in .html is an interactive page.
"""

import argparse
from pathlib import Path
from typing import Any

from trackfit.cli.reconstruct import add_input_arguments, field, input_options
from trackfit.core.errors import TrackfitError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="what reconstruct, fit or simulate wrote, or a file of hits")
    parser.add_argument("--event", type=int, metavar="N", help="the event's number (default: the first)")
    parser.add_argument(
        "-o", "--output", default="event.png", metavar="OUT", help=".png, .pdf, .svg or .html (default: event.png)"
    )
    parser.add_argument("--view", nargs="+", metavar="VIEW", help="any of xy, zx, zr, 3d and the like (default: three)")
    parser.add_argument("--hits", nargs="+", metavar="HITS", help="a result's hits, if they are not where it says")
    parser.add_argument("--detector", metavar="NAME|FILE", help="reconstruct the event in this detector")
    parser.add_argument("--field", type=field, metavar="T", help="reconstruct the event in this field")
    parser.add_argument("--sigma", type=float, metavar="MM", help="the error of every hit, for that reconstruction")
    add_input_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    from trackfit.display.event import plot_event
    from trackfit.display.interactive import interactive_figure
    from trackfit.display.saving import check_picture_name, save_picture
    from trackfit.io.atomic import atomic_file

    is_page = arguments.output.lower().endswith((".html", ".htm"))
    if is_page and arguments.view:
        raise TrackfitError("The interactive page is always in 3D. Leave out --view, or save a .png.")
    if not is_page:
        check_picture_name(arguments.output)
    scene = _scene(arguments)
    if is_page:
        with atomic_file(arguments.output) as draft:
            interactive_figure(scene).write_html(draft, config={"displaylogo": False, "showSendToCloud": False})
    else:
        views = "all" if arguments.view in (None, ["all"]) else arguments.view
        save_picture(lambda: plot_event(scene, views), arguments.output)
    print(f"{scene.title}. Saved {arguments.output}")


def _scene(arguments: argparse.Namespace) -> Any:
    from trackfit.api.reading import iterate
    from trackfit.api.reconstructing import reconstruct
    from trackfit.api.result import read_result
    from trackfit.display.gathering import find_event
    from trackfit.display.scene import bare_scene, one_event, true_scene
    from trackfit.io.detector_input import load_detector
    from trackfit.io.results.joining_jobs import read_tables
    from trackfit.io.results.storage import table_names

    path, event, options = Path(arguments.file).expanduser(), arguments.event, input_options(arguments)
    stored = [] if path.suffix.lower() in (".csv", ".gz") else table_names(path)
    physics = {"detector": arguments.detector, "field": arguments.field, "sigma": arguments.sigma}
    reconstructs = any(value is not None for value in physics.values())

    if "labels" in stored:
        if reconstructs or (any(options.values()) and not arguments.hits):
            raise TrackfitError(f"{path} is a result, with its own detector and settings. Leave those options out.")
        reco = read_result(path)
        if "prototypes" in stored:
            if arguments.hits:
                raise TrackfitError(f"{path} is a fit of shapes, which holds its hits. Leave out --hits.")
            return reco._scene(event)
        event = int(one_event(reco.tables["labels"], event).events[0])
        if arguments.hits:
            reco.hit_table = find_event(iterate(arguments.hits, **options), event, arguments.hits[0])
        return reco._scene(event)
    if arguments.hits:
        raise TrackfitError(f"--hits goes with a result of reconstruct, and {path} is not one.")
    if "truth" in stored and not reconstructs and not any(options.values()):
        tables, meta = read_tables(path)
        return true_scene(tables, load_detector(meta["detector"]), event)
    hits = find_event(iterate(arguments.file, **options), event, arguments.file)
    if not reconstructs:
        return bare_scene(hits, None, event)
    return reconstruct(hits, **physics)._scene(event)
