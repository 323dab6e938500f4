"""The entry point. Each command is a module with `add_arguments(parser)` and `run(arguments)`.

Those modules import the package's heavy parts inside `run`, which keeps `--help` quick.
"""

import argparse
import atexit
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from trackfit import __version__
from trackfit.core.cores import available_cores
from trackfit.core.errors import TrackfitError

COMMANDS = [
    "demo",
    "reconstruct",
    "fit",
    "simulate",
    "evaluate",
    "show",
    "calibrate",
    "describe",
    "detectors",
    "compile",
]
INTERRUPTED = 130  # the shell's status for Ctrl-C


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("trackfit", description="Particle tracks, vertices and shapes from hits.")
    parser.add_argument("--version", action="version", version=f"trackfit {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in COMMANDS:
        module = import_module(f"trackfit.cli.{name}")
        summary = (module.__doc__ or "").partition("\n")[0]
        command = commands.add_parser(name, help=summary, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    atexit.register(gc.freeze)  # or Python ends with a search for garbage, which takes a fifth of a small job
    arguments = build_parser().parse_args(argv)
    # polars starts a thread for each core that it sees, unless it is told otherwise before it is imported.
    os.environ.setdefault("POLARS_MAX_THREADS", str(max(getattr(arguments, "workers", None) or available_cores(), 1)))
    try:
        return arguments.run(arguments) or 0
    except (TrackfitError, OSError) as error:
        print(f"trackfit: {error}", *getattr(error, "__notes__", ()), file=sys.stderr)
        return 1
    except KeyboardInterrupt as error:
        print("trackfit: interrupted.", *getattr(error, "__notes__", ()), file=sys.stderr)
        return INTERRUPTED
