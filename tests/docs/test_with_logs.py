"""The docs' commands that need the reader's own files run, on files that are made here.

Each is run as it is written, with a small budget added where it would take minutes.
"""

from pathlib import Path

import pytest

from harness.jobs.tune import job, search
from tests.docs.pages import console_commands
from tests.logs import flights
from tests.logs.encoder import write_log
from tests.rigs import gymfc_double

PAGES = ("logs.md", "betaflight.md", "twin.md", "tune.md")  # the last tunes the twin before it
BUDGETS = {
    "tune": ["--generations", 2],
    "train": ["--steps", 2e4],
}
TRACE_HEADER = (
    "t_us,rc_frame,rc_roll,rc_pitch,rc_yaw,rc_throttle,"
    "gyro_counts_roll,gyro_counts_pitch,gyro_counts_yaw"
)
DIFF_ALL = "# Betaflight / STM32F405 4.5.1\nbatch start\nset dyn_notch_count = 0\nsave\n"


def write_readers_files():
    sticks = flights.wobble(Path("cruise.csv").resolve(), 15)
    flown = flights.simulated_flight(flights.simulated_scenario(sticks))
    Path("LOG00042.BFL").write_bytes(write_log(flown, flights.DEFAULT_TUNE))
    Path("diff_all.txt").write_text(DIFF_ALL)
    rows = (
        f"{1000 * n},{int(n % 4 == 0)},{1500 + n // 4},1500,1500,1400,0,0,0" for n in range(200)
    )
    Path("trace.csv").write_text("\n".join([TRACE_HEADER, *rows]))
    flight = flights.sine_flight(hz=250)
    new = write_log(flight, flights.DEFAULT_TUNE, hz=250)
    Path("new.bbl").write_bytes(new)
    Path("old.bbl").write_bytes(write_log({**flight, "gyroADC": flight["gyroADC"] - 9}, hz=250))
    Path("all.bbl").write_bytes(new * 7)


def test_the_commands_run(cli, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setattr(search, "FINAL_BLOCKS", 1)
    monkeypatch.setattr(job, "JUDGED_EPISODES", 128)
    write_readers_files()
    for page in PAGES:
        for words in console_commands(page):
            done = cli(*words, *BUDGETS.get(words[0], []))
            assert done.returncode == 0, (words, done.stdout, done.stderr)


def test_two_rigs_and_two_flights_are_compared(cli, tmp_path, monkeypatch):
    gymfc_double.install(tmp_path / "simulator", monkeypatch)
    for name in ("stock", "tuned"):
        Path(f"{name}.bbl").write_bytes(write_log(flights.sine_flight(hz=250), hz=250))
    for words in console_commands("compare.md"):
        done = cli(*words, *["--set", "episodes=1"] * (words[0] == "run"))
        assert done.returncode == 0, (words, done.stdout, done.stderr)
