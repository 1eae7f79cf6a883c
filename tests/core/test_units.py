import os
import subprocess
import sys

MODULE = """
from harness.core.compiled import kernel, stage, unit

@unit
def add(b, amount):
    b.x += amount

@unit
def double(b):
    b.x *= 2

@stage
def both(b):
    add(b, 1)
    double(b)

@kernel
def work(first, second):
    both(first[0])
    both(second[0])
"""
RUN = """
import numpy as np, pieces
first, second = np.ones(1, [("x", "f4")]), np.ones(1, [("before", "i8"), ("x", "i8")])
second["x"] = 5
pieces.work(first, second)
print(first.tolist(), second.tolist())
"""


def test_units_compiled_side_by_side_serve_each_type_fresh_cached_and_after_a_loss(tmp_path):
    (tmp_path / "pieces.py").write_text(MODULE)
    environment = {**os.environ, "HARNESS_CACHE": "cache", "NUMBA_NUM_THREADS": "2"}

    def compiled():
        said = subprocess.check_output([sys.executable, "-c", RUN], cwd=tmp_path, env=environment)
        assert said.strip() == b"[(4.0,)] [(1, 12)]"
        return {file: file.stat().st_mtime_ns for file in tmp_path.glob("cache/**/*.nbc")}

    fresh = compiled()
    assert len(fresh) == 5 and compiled() == fresh
    lost, cut = (file for file in fresh if "double" in file.name)
    lost.unlink()
    cut.write_bytes(cut.read_bytes()[:999])
    assert len(compiled()) == 5 and cut.stat().st_size > 999
