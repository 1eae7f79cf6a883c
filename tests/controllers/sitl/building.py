"""Builds of the stand-in for Betaflight SITL."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest


def stand_in(folder, year=26, *flags):
    """`year` is 26 for the ways of 2026.6, and 24 for those of 4.5."""
    if sys.platform != "linux" or not shutil.which("cc"):
        pytest.skip("needs Linux and a C compiler")
    binary, source = folder / f"sitl {year}.elf", Path(__file__).with_name("stand_in.c")
    subprocess.run(["cc", f"-DYEAR={year}", *flags, source, "-pthread", "-o", binary], check=True)
    return binary
