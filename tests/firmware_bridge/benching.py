"""Running the bench against a test device, as a job and as a process."""

import subprocess
import sys

from harness.jobs.bench.job import BenchRequest, run_bench
from tests.firmware_bridge.autopilot_double import Autopilot
from tests.firmware_bridge.betaflight_double import Betaflight
from tests.firmware_bridge.wires import Pty, Udp

FIRMWARES = ("px4", "ardupilot", "betaflight")
QUICK = "listen_s: 0.5\nmotor_test: {seconds: %s}\ngates: [{metric: gyro_noise_dps, max: 1}]\n"
# What an operator sees on a correctly built quad X, in each firmware's order.
SEEN = {
    "px4": ["front right", "rear left", "front left", "rear right"],
    "ardupilot": ["front right", "rear right", "rear left", "front left"],
    "betaflight": ["rear right", "front right", "rear left", "front left"],
}


def device(name, **state):
    if name == "betaflight":
        return Betaflight(Pty(), **state)
    return Autopilot(name, Pty() if name == "px4" else Udp(), **state)


class Watcher:
    """An operator with prepared answers; once they run out, nobody is there."""

    def __init__(self, places=()):
        self.answers, self.told = [], []
        for place in places:
            anticlockwise = place in ("front right", "rear left")
            self.answers += [place, "anticlockwise" if anticlockwise else "clockwise"]

    def tell(self, text):
        self.told.append(text)

    def ready(self):
        return True

    def choose(self, question, options):
        return self.answers.pop(0) if self.answers else None


def quick_bench(folder, spin_s=0.5):
    (folder / "quick.yaml").write_text(QUICK % spin_s)
    return str(folder / "quick.yaml")


def check(folder, url, operator=None, **request):
    request = BenchRequest(url, bench=quick_bench(folder), **request)
    return run_bench(request, operator or Watcher(), folder / "out")[0]


def metric(record, name):
    return record.controllers["vehicle"]["metrics"].get(name, {}).get("mean")


def motor_test_process(folder, url):
    arguments = [quick_bench(folder, 5), "--link", url, "--motor-test", "--props-off"]
    return subprocess.Popen(
        [sys.executable, "-m", "harness", "bench", *arguments],
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
