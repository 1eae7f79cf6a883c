"""The tune that a blackbox log was flown with: its header's, and the propellers' direction."""

import numpy as np

from harness.core.betaflight import Tune, tune_from_header
from harness.core.errors import InputError
from harness.core.flights import Trace
from harness.logs.airborne import Airborne, find_airborne
from harness.logs.log import Log
from harness.logs.twin.flight import on_grid
from harness.logs.twin.propellers import yaw_reversed

_ENOUGH_S = 300.0


def require_one_tune(log: Log) -> None:
    if "gains_changed" in log.notes:
        raise InputError(f"{log.notes['gains_changed']}, so no one tune flew it")


def header_tune(log: Log) -> Tune:
    """All of the tune but the propellers' direction, which headers do not state."""
    require_one_tune(log)
    if "header_damaged" in log.notes:
        raise InputError(f"{log.notes['header_damaged']}; give its `diff all` with --betaflight")
    return tune_from_header(log.header)


def with_propellers(tune: Tune, reverse: bool) -> Tune:
    return tune.changed({"yaw_motors_reversed": "ON" if reverse else "OFF"})


def flown_tune(log: Log, trace: Trace) -> Tune:
    tune = header_tune(log)
    if "yaw_motors_reversed" in tune.stated:
        return tune
    airborne = find_airborne(trace)
    if airborne.why_not:  # the controller answers a turn on the ground just the same
        airborne = Airborne(np.ones(len(trace.t_s), bool), float(trace.t_s[-1]), [])
    try:
        return with_propellers(tune, yaw_reversed(on_grid(trace, airborne, _ENOUGH_S)))
    except InputError as error:
        raise InputError(
            f"its propellers' direction is unknown: {error}; give its `diff all` with --betaflight"
        ) from None
