"""List the bundled detectors, or print one's file as a start for your own."""

import argparse
import json
import re
import tomllib
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="print this detector's file, or check a .toml file")


def run(arguments: argparse.Namespace) -> None:
    from trackfit.io.detector_input import BUNDLED, bundled_names, load_detector

    if arguments.name is None:
        for name in bundled_names():
            keys = tomllib.loads((BUNDLED / f"{name}.toml").read_text(encoding="utf-8"))
            print(f"{name:14}{keys.get('description', '')}")
        return
    detector = load_detector(arguments.name)
    if arguments.name in bundled_names():
        print(_portable(BUNDLED / f"{arguments.name}.toml"), end="")
    else:
        print(f"{arguments.name} is valid: {detector}")


def _portable(path: Path) -> str:
    """The file's text, with the tables that lie beside it named by their full paths, so that a copy works anywhere."""

    def in_full(quoted: re.Match[str]) -> str:
        table = path.parent / quoted[1]
        return json.dumps(str(table), ensure_ascii=False) if table.is_file() else quoted[0]

    return re.sub(r'"([\w.-]+\.csv)"', in_full, path.read_text(encoding="utf-8"))
