"""What a Betaflight log says of who was flying, and of settings that changed in flight."""

import numpy as np

from harness.core.arrays import Array, Bools

MODES, FAILSAFE_PHASE = "flightModeFlags", "failsafePhase"  # fields of the slow frames

# The modes in which the rate curve does not give the setpoint, by their bit in MODES, from each
# release on. The field holds the mode switches, in the order of the firmware's `boxId_e`.
_LEVELLING = {"angle mode": 1, "horizon mode": 2}
_GPS_3_3 = {"heading hold": 3, "altitude hold": 4, "GPS home": 5, "GPS hold": 6, "headfree": 7}
_GPS_4_6 = {"heading hold": 3, "altitude hold": 4, "headfree": 5, "chirp": 6, "failsafe": 8}
_GPS_4_6 |= {"position hold": 9, "GPS rescue": 10}
_BITS = {
    (3, 1): {"altitude hold": 3, "heading hold": 5, "headfree": 6, "GPS home": 10, "GPS hold": 11}
    | {"failsafe": 27, "FPV angle mix": 30},
    (3, 3): _GPS_3_3 | {"failsafe": 10, "FPV angle mix": 30},
    (3, 4): _GPS_3_3 | {"failsafe": 10, "GPS rescue": 11, "FPV angle mix": 31},
    (3, 5): _GPS_3_3 | {"failsafe": 9, "GPS rescue": 10, "FPV angle mix": 25},
    (4, 0): {"heading hold": 3, "headfree": 4, "failsafe": 6, "GPS rescue": 7, "FPV angle mix": 22},
    (4, 6): _GPS_4_6 | {"FPV angle mix": 25},  # released as 2025.12
    (2026, 6): _GPS_4_6 | {"autopilot": 11, "FPV angle mix": 26},
}
SET_THE_THROTTLE = ("altitude hold", "GPS rescue", "failsafe", "autopilot")

# In-flight adjustments, by their number in the firmware's `adjustmentFunction_e`.
_RATES = {1, 2, 4, 5, 12, 13, 14, 21}  # 12 is the rate profile
_RATES_OR_FEEDFORWARD = {25, 26, 27, 28}  # rates until 2026.6 numbered them anew
_OUTSIDE_THE_RATE_LOOP = {0, 24}


def assisting_modes(version: tuple[int, int] | None, columns: dict[str, Array]) -> dict[str, Bools]:
    """The samples of each mode that was used and is not plain acro."""
    modes: dict[str, Bools] = {}
    if MODES in columns:
        since = max((each for each in _BITS if version and each <= version), default=None)
        for name, bit in (_LEVELLING | (_BITS[since] if since else {})).items():
            modes[name] = columns[MODES] >> bit & 1 == 1
    if FAILSAFE_PHASE in columns:  # a lost link moves no switch
        modes["failsafe"] = modes.get("failsafe", False) | (columns[FAILSAFE_PHASE] != 0)
    return {name: np.asarray(used) for name, used in modes.items() if used.any()}


def first_changes(
    version: tuple[int, int] | None, adjusted_s: dict[int, float]
) -> tuple[float | None, float | None]:
    """When the rates were first changed, and when the gains, given each adjustment's first time."""
    rates = _RATES | _RATES_OR_FEEDFORWARD
    not_gains = _OUTSIDE_THE_RATE_LOOP | (_RATES if version and version >= (2026, 6) else rates)
    return (
        min((t_s for number, t_s in adjusted_s.items() if number in rates), default=None),
        min((t_s for number, t_s in adjusted_s.items() if number not in not_gains), default=None),
    )
