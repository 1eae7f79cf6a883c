"""Whether a blackbox log's sticks, through the rates in its header, give its setpoint."""

import numpy as np

from harness.core.arrays import Array, Floats
from harness.core.rates import RateCurve
from harness.logs.blackbox.header import (
    betaflight_version,
    header_number,
    header_numbers,
    header_rates,
)
from harness.logs.log import OFF_THE_CURVE

_PT3_CORRECTION = 1.961459177
_WINDOW_S = 0.1  # longer than any smoothing delays the setpoint
_ROUNDING_DPS, _ROUNDING_SHARE = 2.0, 0.02  # sticks and setpoint are logged as whole numbers
_MOST_STRAY_WINDOWS = 2  # a damaged frame or a gap can spoil this many


def settle_setpoint(
    form: str, header: dict[str, str], t_s: Floats, signals: dict[str, Array], notes: dict[str, str]
) -> None:
    """Check a logged setpoint against the sticks, or work it out from them if that is certain."""
    rates = header_rates(header)
    if rates is None or "header_damaged" in notes:
        return
    if "setpoint_dps" in signals:
        if _strays_from_curve(t_s, signals, rates):
            notes["other_rates"] = "its setpoint does not follow the rates in its header"
            signals["off_curve"] = np.ones(len(t_s), bool)
    elif doubt := _unstated(form, header, rates):
        notes["rates_unknown"] = doubt
    elif not notes.keys() & OFF_THE_CURVE:
        signals["setpoint_dps"] = _setpoint_from_sticks(header, t_s, signals["sticks"], rates)
        notes["setpoint_from_sticks"] = "its setpoint is worked out from sticks and rates"


def _unstated(form: str, header: dict[str, str], rates: RateCurve) -> str:
    """What decides the setpoint and is not in the log; empty if there is nothing."""
    version = betaflight_version(header) or (0, 0)
    if form == "blackbox_csv":
        return "a CSV export leaves out changes of rates in flight, so give the original log"
    if version >= (3, 3) and not header_numbers(header, "rates_type"):
        return "its header does not state `rates_type`, as none does before Betaflight 4.2"
    if version >= (4, 3) and rates.rates_type == "QUICK" and any(rates.expo):
        return "it has QUICK rates with expo, and no header states `quickrates_rc_expo`"
    return ""


def _strays_from_curve(t_s: Floats, signals: dict[str, Array], rates: RateCurve) -> bool:
    """Whether the setpoint leaves the range that the recent sticks ask for, in acro flight."""
    starts = np.flatnonzero(np.diff(t_s // _WINDOW_S, prepend=np.nan))

    def lately(extreme: np.ufunc, values: Array) -> Array:
        """Over each window and the one before it."""
        each = extreme.reduceat(values, starts)
        return np.asarray(extreme(each[1:], each[:-1]))

    # A curve only rises, so the sticks' extremes give the setpoint's.
    low, high = (rates.setpoint_dps(lately(f, signals["sticks"])) for f in (np.fmin, np.fmax))
    logged = signals["setpoint_dps"][np.r_[starts[1:], len(t_s)] - 1][1:]  # at each window's end
    slack = _ROUNDING_DPS + _ROUNDING_SHARE * np.abs(logged)
    strays = ((logged < low - slack) | (logged > high + slack)).any(axis=1)
    if "off_curve" in signals:
        strays &= ~lately(np.logical_or, signals["off_curve"])
    return int(strays.sum()) > _MOST_STRAY_WINDOWS


def _setpoint_from_sticks(
    header: dict[str, str], t_s: Floats, sticks: Array, rates: RateCurve
) -> Floats:
    """The rate curve, and from 4.3 on the smoothing that follows it, whose cutoff is logged."""
    from scipy.signal import lfilter

    setpoint = rates.setpoint_dps(sticks)
    # As in `rc_smoothing_active_cutoffs_ff_sp_thr:60,60,93`, which from 2025.12 lacks the first.
    key = next((key for key in header if key.startswith("rc_smoothing_active_cutoffs_")), "")
    from_last = zip(key.split("_")[::-1], header_numbers(header, key)[::-1], strict=False)
    cutoff_hz = dict(from_last).get("sp", 0)
    if cutoff_hz <= 0 or len(t_s) < 2 or header_number(header, "rc_smoothing", 1) == 0:
        return setpoint
    w = 2 * np.pi * _PT3_CORRECTION * cutoff_hz * max(float(np.median(np.diff(t_s))), 1e-6)
    gain, first = w / (1 + w), setpoint[0]
    for _ in range(3):
        setpoint = lfilter([gain], [1, gain - 1], setpoint - first, axis=0) + first
    return np.asarray(setpoint)
