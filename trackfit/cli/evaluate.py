"""Compare a reconstruction with the truth: efficiency, fakes, duplicates, resolutions and pulls."""

import argparse
import json
from math import isfinite


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("result", metavar="RESULT", help="what reconstruct wrote, or a folder with labels.csv")
    parser.add_argument("truth", metavar="TRUTH", help="what simulate wrote, or a folder with truth.csv")
    parser.add_argument("--population", metavar="NAME", help="the particles behind resolutions and curves")
    parser.add_argument("--vertex-distance", type=float, default=1.0, metavar="MM", help="for a match (default: 1)")
    parser.add_argument("--plot", metavar="FILE", help="save curves against pT and eta, as .png, .pdf or .svg")
    parser.add_argument("--json", action="store_true", help="print values and errors as JSON, in mm and rad")


def run(arguments: argparse.Namespace) -> None:
    from trackfit.api.evaluating import evaluate
    from trackfit.display.saving import check_picture_name, save_picture

    if arguments.plot:
        check_picture_name(arguments.plot)
    result = evaluate(
        arguments.result, arguments.truth, population=arguments.population, vertex_distance=arguments.vertex_distance
    )
    if arguments.plot:
        save_picture(result.plot, arguments.plot)
    if arguments.json:
        rows = result.table.to_dict("index").items()
        figures = {name: {key: x if isfinite(x) else None for key, x in row.items()} for name, row in rows}
        print(json.dumps(figures, indent=1))
    else:
        print(result)
