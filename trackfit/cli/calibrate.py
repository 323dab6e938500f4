"""Fit a detector's alignment, resolutions, material and beam to its hits.

It prints the constants, and writes a detector file that takes the same hits. Only the first events are read.
"""

import argparse

from trackfit.cli.reconstruct import add_input_arguments, field, input_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("hits", nargs="+", metavar="HITS", help="files of hits, patterns, folders or URLs")
    parser.add_argument("-o", "--output", required=True, metavar="FILE.toml", help="the calibrated detector file")
    parser.add_argument("--detector", metavar="NAME|FILE", help="the nominal description (default: inferred)")
    parser.add_argument("--field", type=field, metavar="T", help="Bz or Bx,By,Bz; required without a detector")
    advice = "layers or constants to hold, as in 0,3.turn_z,beam"
    parser.add_argument("--fixed", action="append", default=[], metavar="0,5,...", help=advice)
    parser.add_argument("--plot", metavar="PICTURE", help="also draw the residuals before and after")
    parser.add_argument("--quiet", action="store_true", help="no progress and no summary")
    add_input_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    from trackfit.api.calibration import calibrate, first_hits
    from trackfit.api.reading import iterate
    from trackfit.core.errors import TrackfitError
    from trackfit.display.saving import check_picture_name, save_picture

    if not arguments.output.lower().endswith(".toml"):
        raise TrackfitError(f"{arguments.output}: the name of a detector file must end in .toml.")
    if arguments.plot:
        check_picture_name(arguments.plot)
    hits = first_hits(iterate(arguments.hits, **input_options(arguments)))
    fixed = [entry for entries in arguments.fixed for entry in entries.split(",") if entry]
    calibration = calibrate(hits, arguments.detector, field=arguments.field, fixed=fixed, progress=not arguments.quiet)
    calibration.write(arguments.output)
    if arguments.plot:
        save_picture(calibration.plot, arguments.plot)
    if not arguments.quiet:
        print(f"{calibration}\n\nWrote {arguments.output}.")
