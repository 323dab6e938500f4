"""Every benchmark, or the named ones, each in a process of its own with the libraries held to one thread.

python benchmarks DATA [AREA ...]
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

AREAS = [
    "tracking",
    "strips",
    "wires",
    "calibration",
    "vertices",
    "full_simulation",
    "species",
    "gas",
    "shapes",
    "simulation",
    "files",
    "interfaces",
]
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, help="the folder of data sets that docs/performance.md lists")
parser.add_argument("areas", nargs="*", default=AREAS, help=", ".join(AREAS))
arguments = parser.parse_args()
failed = []
for area in arguments.areas:
    print(f"\n== {area}", flush=True)
    script = Path(__file__).with_name(f"{area}.py")
    if subprocess.run([sys.executable, script, arguments.data], env=os.environ | ONE_THREAD).returncode:
        failed.append(area)
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
