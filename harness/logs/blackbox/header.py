"""Numbers from a blackbox log's header, which is its `H name:value` lines."""

import re

from harness.core.rates import RateCurve, RatesType

DSHOT_ZERO, DSHOT_FULL = 48, 2047
_RATES_TYPES: tuple[RatesType, ...] = ("BETAFLIGHT", "RACEFLIGHT", "KISS", "ACTUAL", "QUICK")
_USUAL_LINK_HZ = 250.0


def header_numbers(header: dict[str, str], *keys: str) -> list[float]:
    """The numbers of the first of `keys` that the header has, or none if they are damaged."""
    text = next((header[key] for key in keys if key in header), "")
    parts = [part.strip() for part in text.split(",")]
    if all(re.fullmatch(r"-?[0-9]{1,10}(\.[0-9]+)?", part) for part in parts):
        return [float(part) for part in parts]
    return []


def header_number(header: dict[str, str], key: str, default: float) -> float:
    return next(iter(header_numbers(header, key)), default)


def betaflight_version(header: dict[str, str]) -> tuple[int, int] | None:
    found = re.match(r"(?i)betaflight (\d{1,4})\.(\d{1,2})", header.get("Firmware revision", ""))
    return (int(found[1]), int(found[2])) if found else None


def header_rates(header: dict[str, str]) -> RateCurve | None:
    """The rate curve that a Betaflight log was flown with, if its header has one."""

    def per_axis(names: tuple[str, ...], yaw_names: tuple[str, ...]) -> tuple[float, ...]:
        # Before 3.3, roll and pitch shared a number and yaw had a header of its own.
        numbers = header_numbers(header, *names)
        return tuple(
            numbers * 2 + header_numbers(header, *yaw_names) if numbers[1:] == [] else numbers
        )

    rc_rate = per_axis(("rc_rates", "rc_rate", "rcRate"), ("rc_rate_yaw", "rcYawRate"))
    expo = per_axis(("rc_expo", "rcExpo"), ("rc_expo_yaw", "rcYawExpo"))
    srate = tuple(header_numbers(header, "rates"))
    limit = tuple(header_numbers(header, "rate_limits")) or RateCurve().rate_limit
    kind = int(header_number(header, "rates_type", 0))
    complete = all(len(numbers) == 3 for numbers in (rc_rate, expo, srate, limit))
    if not (complete and betaflight_version(header) and 0 <= kind < len(_RATES_TYPES)):
        return None
    return RateCurve(_RATES_TYPES[kind], rc_rate, srate, expo, limit)


def header_link_hz(header: dict[str, str]) -> float:
    """Radio frames a second, as the firmware had measured them when it was armed, or as usual."""
    period_us = header_number(header, "rc_smoothing_rx_average", 0)
    hz = header_number(header, "rc_smoothing_rx_smoothed", 1e6 / period_us if period_us else 0)
    return float(round(hz)) if 15 <= round(hz) <= 1000 else _USUAL_LINK_HZ


def header_loop_hz(header: dict[str, str]) -> float:
    """The rate of the PID loop, or the usual 8 kHz if the header does not state it."""
    period_us = header_number(header, "looptime", 0) * header_number(header, "pid_process_denom", 1)
    return 1e6 / period_us if period_us > 0 else 8000.0


def header_motor_range(header: dict[str, str]) -> tuple[float, float]:
    """The lowest and highest command that the mixer gives, as fractions of full scale."""
    ends = header_numbers(header, "motorOutput")
    if len(ends) != 2:
        return 0.0, 1.0
    zero, full = motor_scale(ends[0])
    return (ends[0] - zero) / (full - zero), min((ends[1] - zero) / (full - zero), 1.0)


def motor_scale(lowest: float) -> tuple[int, int]:
    """Zero and full scale. The lowest output usually includes idle, so only tells the protocol."""
    return (DSHOT_ZERO, DSHOT_FULL) if lowest < 900 else (1000, 2000)
