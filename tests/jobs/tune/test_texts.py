"""apply.txt and undo.txt, pasted into a model of Betaflight's CLI."""

import copy

import numpy as np
import pytest

from harness.core.betaflight.cli_text import parse_tune
from harness.core.betaflight.versions import RELEASES
from harness.jobs.tune.space import TuneSpace
from harness.jobs.tune.texts import tune_files, without_sliders


class Aircraft:
    """Three profiles of each kind, batches, and what the firmware corrects on saving."""

    def __init__(self, tune):
        self.version = tune.version
        self.saved = {
            (name, slot): value for name, value in tune.values.items() for slot in range(3)
        }
        self.saved |= {"profile": 0, "rateprofile": 0, "master": 0}

    def paste(self, text):
        live, in_batch, failed = copy.copy(self.saved), False, False
        for line in text.splitlines():
            match line.partition("#")[0].split():
                case []:
                    pass
                case ["batch", "start"]:
                    in_batch = True
                case ["profile" | "rateprofile" as scope, number]:
                    live[scope] = int(number)
                case ["set", name, "=", value] if name in self.version.specs:
                    live[name, live[self.version.scope(name)]] = self.version.specs[name].parse(
                        value
                    )
                case ["save"] if not (in_batch and failed):
                    self.saved = live | dict.fromkeys(self._zeroed(live), 0)
                case _:
                    failed = True

    def _zeroed(self, live):
        least_excess = 0 if self.version.release == (4, 2) else 1
        for slot in range(3):
            for axis in ("roll", "pitch", "yaw"):
                d, low, high = ((f"{term}_{axis}", slot) for term in ("d", "d_min", "d_max"))
                if low in live and live[low] - live[d] >= least_excess:
                    yield low
                if high in live and live[high] < live[d]:
                    yield high
            for chain in ("gyro", "dterm"):
                low, high = (
                    (self.version.own_name(f"{chain}_lpf1_dyn_{end}_hz"), slot)
                    for end in ("min", "max")
                )
                if live[low] > live[high]:
                    yield low


def listing(release):
    return parse_tune("# Betaflight / F405 {}.{}.0\nprofile 2\nrateprofile 1".format(*release), "")


def files(start, tuned):
    return tune_files(start, without_sliders(tuned, start), "harness tune", "")


@pytest.mark.parametrize("release", RELEASES, ids=str)
def test_apply_changes_one_profile_and_undo_restores_every_value(release):
    start, random = listing(release), np.random.default_rng(0)
    space = TuneSpace(start, full=False)
    # D alone passes its partner, which the firmware then zeroes.
    crossing = start.changed({"d_roll": 22 if release < (4, 6) else 41})
    points = random.choice([0, 0.5, 1], (10, len(space.knobs)))
    for tuned in [crossing, *map(space.tune_at, points)]:
        aircraft, texts = Aircraft(start), files(start, tuned)
        before = aircraft.saved | {"profile": 2}
        aircraft.paste(texts["apply.txt"])
        assert aircraft.saved["d_roll", 2] == tuned.values["d_roll"]
        for key in (key for key in before if aircraft.saved[key] != before[key]):
            assert key[1] == {"master": 0, "profile": 2}[start.version.scope(key[0])]
        aircraft.saved["profile"] = 1
        aircraft.paste(texts["undo.txt"])
        assert aircraft.saved == before


@pytest.mark.parametrize("name", ["apply.txt", "undo.txt"])
@pytest.mark.parametrize("releases", [((4, 5), (2025, 12)), ((2025, 12), (4, 5))], ids=str)
def test_nothing_is_saved_on_firmware_where_d_means_something_else(releases, name):
    start, other = map(listing, releases)
    aircraft = Aircraft(other)
    before = aircraft.saved
    aircraft.paste(files(start, start.changed({"d_roll": 38}))[name])
    assert aircraft.saved == before
