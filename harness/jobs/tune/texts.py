"""The files of CLI text that a search leaves."""

import textwrap
from dataclasses import replace

from harness.core.betaflight import Tune, load_tune
from harness.core.betaflight.cli_text import LIMIT_MB
from harness.core.betaflight.settings import AXES
from harness.core.betaflight.tune import APPLY_REMARK, UNDO_REMARK
from harness.core.betaflight.versions import SLIDERS
from harness.core.files import read_text
from harness.core.shipped import locate

_SLIDER_OF = {"gyro": "simplified_gyro_filter", "dterm": "simplified_dterm_filter"}


def without_sliders(tuned: Tune, start: Tune) -> Tune:
    """Turn off the Configurator's sliders that would overwrite a changed setting."""
    chains = {name.partition("_")[0] for name in tuned.differences(start)}
    sliders = [slider for chain, slider in _SLIDER_OF.items() if chain in chains]
    sliders += ["simplified_pids_mode"] if chains & set("pidf") else []
    return tuned.changed({name: "OFF" for name in sliders if name in SLIDERS.keys() & start.values})


def is_listing(reference: str) -> bool:
    """Whether a tune is what an aircraft's CLI printed, the only proof of what the aircraft holds.

    The tunes that the harness writes are not: a log's header lacks the profile and some settings,
    and an earlier search's result may never have been applied.
    """
    if reference.lower() == "defaults" or not (path := locate("tune", reference)).is_file():
        return False
    text = read_text(path, LIMIT_MB).lower()
    return ("batch start" in text or "msp api" in text) and "profile" in load_tune(path).selected


def tune_files(
    start: Tune, tuned: Tune, command: str, caveat: str, *, on_aircraft: bool = True
) -> dict[str, str]:
    """`tune.txt` is for scenarios. The others are for the CLI, if `start` is `on_aircraft`."""
    made_by = "\n  ".join(textwrap.wrap(f"Made by: {command}", 96, break_on_hyphens=False))
    made_by = "\n".join([*textwrap.wrap(caveat, 96), made_by])
    if tuned.simulation_only:
        return {"tune.txt": tuned.text(made_by)}
    whole = "The whole tune, for scenarios. Do not paste it into an aircraft."
    files = {"tune.txt": tuned.text(f"{whole}\n{made_by}")}
    if on_aircraft and (names := _to_write(start, tuned)):
        advice = (
            f"Only for Betaflight {start.version}, on the tune that the search started from.\n"
            "It has flown only in simulation. Hover briefly, then feel the motors for heat.\n"
            + APPLY_REMARK
        )
        files["undo.txt"] = _batch(start, names, UNDO_REMARK)
        files["apply.txt"] = _batch(tuned, names, f"{advice}\n{made_by}")
    return files


def _to_write(start: Tune, tuned: Tune) -> list[str]:
    """What changed, and with either of an axis's two D gains the other.

    On saving, the firmware zeroes a `d_min` above D, or from 2025.12 a `d_max` below it. The pair
    also stops the batch on firmware from the other side of 2025.12, where D has the other meaning.
    """
    names = set(tuned.differences(start))
    for axis in AXES:
        gains = {f"d_{axis}", f"d_min_{axis}", f"d_max_{axis}"}
        names |= gains if names & gains else set()
    return [name for name in start.values if name in names]


def _batch(tune: Tune, names: list[str], comment: str) -> str:
    """In a batch, `save` refuses after any line has failed."""
    # Selecting a profile also makes it the one that flies, so only one that changes is selected.
    scopes = {tune.version.scope(name) for name in names}
    tune = replace(tune, selected={s: n for s, n in tune.selected.items() if s in scopes})
    comment += "\nIf a line fails, nothing is saved: type `exit`, which drops the other lines too."
    # Below the version line, `batch start` would mark the file as a whole listing.
    return f"batch start\n{tune.commands({n: tune.values[n] for n in names}, comment)}\nsave\n"
