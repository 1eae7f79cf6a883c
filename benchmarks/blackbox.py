"""Speed and memory of reading blackbox logs: those named, or else a synthetic one.

python -m benchmarks.blackbox [LOG…]
"""

import sys
import time
import tracemalloc
from pathlib import Path

import numpy as np

from harness.logs.blackbox.binary import read_blackbox
from tests.logs.encoder import write_log
from tests.logs.flights import sine_flight


def measure(name: str, data: bytes) -> None:
    read_blackbox(data)  # loads the compiled decoder
    start = time.process_time()
    for _ in range(5):
        read_blackbox(data)
    speed = 5 * len(data) / 1e6 / (time.process_time() - start)
    peaks = []
    for copies in (1, 10):
        repeated = data * copies
        tracemalloc.start()
        read_blackbox(repeated)
        peaks.append(tracemalloc.get_traced_memory()[1] / len(repeated))
        tracemalloc.stop()
    print(
        f"{name}: {len(data) / 1e6:.1f} MB, {speed:.0f} MB per CPU-second, from bytes to signals; "
        f"peak memory {peaks[0]:.1f} times its size, and {peaks[1]:.1f} for ten copies"
    )


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        measure(path.name, path.read_bytes())
    if not sys.argv[1:]:
        rng = np.random.default_rng(0)
        noisy = {k: v + rng.normal(0, 3, v.shape) for k, v in sine_flight(100).items()}
        measure("synthetic", write_log(noisy))
