"""Compile ahead of time, for a container or a farm.

The code is stored in the package if that can be written, or in NUMBA_CACHE_DIR if that is set. Later runs need only
read it. Code for a level serves every processor that has that level.
"""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    advice = "only what this detector needs; may be repeated (default: all bundled ones, and shapes)"
    parser.add_argument("--detector", action="append", default=[], metavar="NAME|FILE", help=advice)
    parser.add_argument("--level", help="x86-64-v2, x86-64-v3 (AVX2) or x86-64-v4 (AVX-512) (default: this processor)")
    parser.add_argument("--workers", type=int, metavar="N", help="processes (default: every core)")


def run(arguments: argparse.Namespace) -> None:
    from trackfit.api.compiling import fill_cache

    folder = fill_cache(arguments.detector, arguments.level, arguments.workers)
    print(f"Compiled for {arguments.level or 'this processor'} in {folder}.")
