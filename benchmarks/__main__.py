"""Time the product beside its peers, and then through every interface that users call."""

import argparse
import re
import sys
from pathlib import Path

from benchmarks import inference, interfaces, peers, release

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument(
    "--crazyflow",
    metavar="PYTHON",
    default=sys.executable,
    help="A Python that has crazyflow, which pins its own JAX and MuJoCo.",
)
parser.add_argument("--release", metavar="PYTHON", help="A Python that has an earlier release.")
parser.add_argument("--log", type=Path, help="A blackbox log of a flight, for the log commands.")
parser.add_argument("--only", default="", help="A pattern for `peers`, or for rows' names.")
options = parser.parse_args()
if re.search(options.only, "peers"):
    peers.main(options.crazyflow)
    inference.flights()
    print()
    if options.release:
        release.main(options.release)
        print()
if options.only != "peers":
    interfaces.main(options.log, options.only)
