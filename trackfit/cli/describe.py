"""Print a detector file inferred from hits, ready to edit.

Layers or gas, resolutions, material and the beam are estimated from the first events.
"""

import argparse
import sys

from trackfit.cli.reconstruct import add_input_arguments, field, input_options

NO_FIELD_GIVEN = "Hits do not show the field, so the file has none: fill it in, or give --field."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("hits", nargs="+", metavar="HITS", help="files of hits, patterns, folders or URLs")
    parser.add_argument("--field", type=field, metavar="T", help="Bz or Bx,By,Bz; 0 for none")
    parser.add_argument("--sigma", type=float, metavar="MM", help="the resolution, if it is known")
    add_input_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    from trackfit.api.describing import describe, describe_without_field
    from trackfit.api.reading import iterate

    hits: object = next(iter(iterate(arguments.hits, **input_options(arguments))), [])
    if arguments.field is None:
        print(describe_without_field(hits, arguments.sigma), end="")
        print(f"trackfit: {NO_FIELD_GIVEN}", file=sys.stderr)
    else:
        print(describe(hits, field=arguments.field, sigma=arguments.sigma).to_toml(), end="")
