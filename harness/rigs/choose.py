"""From `--rig` and its companions on the command line to a rig's typed options."""

from pathlib import Path

from harness.core.errors import InputError, suggest
from harness.core.shipped import locate, refuse_namesake, shipped
from harness.rigs import RIGS
from harness.rigs.config import RigConfig
from harness.scenario.reading import blame, read_keys, validate


def choose_rig(rig: str = "builtin", **options: object) -> RigConfig:
    """`rig` is a rig's name, a shipped rig file's name, or a rig file.

    `options` override the file's. One that is None or False counts as not given.
    """
    given = {key: each for key, each in options.items() if each is not None and each is not False}
    if rig.lower() in RIGS:
        if rig != "builtin":  # which is the default, and so may not have been typed at all
            refuse_namesake("rig", rig)
        return validate(RIGS[rig.lower()], {"rig": rig.lower(), **given})
    if rig.lower() not in shipped("rig") and not Path(rig).is_file():
        raise InputError(f"--rig: no rig or file '{rig}'; {suggest(rig, [*RIGS, *shipped('rig')])}")

    path = locate("rig", rig)
    keys = read_keys(path)
    if "props_off" in keys:
        message = "a file cannot know that; confirm it for each run with --props-off"
        raise InputError(blame(keys, ("props_off",), message))
    if "rig" not in keys:
        raise InputError(blame(keys, ("rig",), "this key is required"))
    keys["rig"] = name = str(keys["rig"]).lower()
    if name not in RIGS:
        raise InputError(blame(keys, ("rig",), f"unknown value '{name}'; {suggest(name, RIGS)}"))
    keys.update(given)
    config = validate(RIGS[name], keys)
    beside_the_file = {
        key: path.parent / value.expanduser()
        for key, value in config
        if isinstance(value, Path) and key not in given
    }
    return config.model_copy(update=beside_the_file)
