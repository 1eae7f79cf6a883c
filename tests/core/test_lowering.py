"""Our short lowering against Python running the same source."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.core.compiled import LANES, F, block_dtype, kernel, new_blocks, per_lane, scalar, stage

INNER = block_dtype({"total": per_lane(2, dtype=np.float64)})
BLOCK = block_dtype(
    {
        "x": per_lane(3, 2),
        "count": per_lane(dtype=np.int32),
        "on": per_lane(dtype=np.uint8),
        "shared": (np.int16, 5),
        "inner": INNER,
    }
)


@scalar
def _corner(field, i):
    return field[-1, 0, i] + field.shape[0] + len(field[0])


@stage
def _work(b, row, lane, times):
    alias = b.x if times > 2 else b.x[::-1]
    for i in range(LANES):
        b.x[row, 1, i] += F(i)
        b.on[i] = b.count[i] > b.shared[row]
        b.inner.total[np.uint8(1), i] = _corner(b.x, i) + b.on[lane]
    for turn in range(times):
        b.count[lane] += turn + alias[row, -1, lane]
    for back in range(times, 0, -2):
        b.shared[-2] += back
    span = range(times)
    for a in span:
        for c in span:
            b.x[0][1][lane] += a * c


@kernel
def _work_on(blocks, row, lane, times):
    _work(blocks[0], row, lane, times)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(-3, 2), st.integers(-LANES, LANES - 1), st.integers(-2, 5))
def test_fields_and_loops_mean_what_they_do_in_python(row, lane, times):
    rng = np.random.default_rng(0)
    compiled = new_blocks(BLOCK, LANES)
    for name in ("x", "count", "shared"):
        compiled[name] = rng.integers(-9, 9, compiled[name].shape)
    plain = compiled.copy().view(np.recarray)
    _work_on(compiled, row, lane, times)
    source = _work.py_func
    in_python = type(source)(source.__code__, source.__globals__ | {"_corner": _corner.py_func})
    in_python(plain[0], row, lane, times)
    for name in ("x", "count", "on", "shared"):
        np.testing.assert_array_equal(compiled[name], plain[name])
    np.testing.assert_array_equal(compiled["inner"]["total"], plain["inner"]["total"])
