"""One tick of Betaflight's acro loop, in the firmware's order."""

import numpy as np

from harness.controllers.betaflight.feedforward import feed_forward
from harness.controllers.betaflight.filters import apply_filter, move_cutoff
from harness.controllers.betaflight.mixer import mix
from harness.controllers.betaflight.notches import (
    TICKS_PER_SEARCH,
    dynamic_notch,
    follow_peaks,
    follow_rotors,
    rpm_filter,
)
from harness.controllers.betaflight.pid import (
    derivative_and_feedforward,
    follow_throttle,
    proportional_and_integral,
)
from harness.controllers.betaflight.rc import (
    FASTEST_DPS,
    LONGEST_INTERVAL_S,
    TINY,
    read_frames,
    smooth,
)
from harness.core.compiled import LANES, Block, F, blend, clip, scalar, unit

# The parts of a tick. With `pid_process_denom` above 1, a gyro sample may run neither or one.
GYRO_FILTERS, PID = 1, 2
WHOLE_TICK = GYRO_FILTERS | PID


@scalar
def throttle_channel(throttle: float, min_check: float) -> float:
    """The channel, in µs, that gives the mixer `throttle` (0 to 1) on a straight throttle curve."""
    thousandths = np.rint(throttle * F(1000))
    channel = min_check + np.ceil(thousandths * (F(2000) - min_check) / F(1000))
    return channel if thousandths > 0 else min(min_check, F(1000))


@unit
def step(b: Block, parts: int) -> None:
    """Read the block's inputs and write its `motors`. `parts` is usually `WHOLE_TICK`."""
    sample_dt, shortest = b.sample_dt, b.shortest_interval_s
    frames = False
    for i in range(LANES):
        frame, samples = F(b.frame[i] > 0), b.samples_since_frame[i] + F(1)
        last, before = b.interval_s[0, i], b.interval_s[1, i]
        # Before the first frame the count is negative, and the link's nominal interval stands.
        interval = (
            clip(samples * sample_dt, shortest, F(LONGEST_INTERVAL_S)) if samples > 0 else last
        )
        b.interval_s[0, i] = blend(frame, interval, last)
        b.interval_s[1, i] = blend(frame, last, before)
        b.samples_since_frame[i] = F(0) if frame > 0 else samples
        b.pending[i] = max(b.pending[i], frame)
        frames |= b.pending[i] > 0

    # Without the second low-pass, the samples since the last tick are averaged.
    keep = F(b.gyro_lpf2.kind == 0 and b.samples > 0)
    b.samples = keep * b.samples + F(1)
    for a in range(3):
        for i in range(LANES):
            sample = clip(b.gyro_dps[a, i], F(-FASTEST_DPS), F(FASTEST_DPS)) + F(TINY)
            b.sampled[a, i] = keep * b.sampled[a, i] + sample
    apply_filter(b.gyro_lpf2, b.sampled)

    if parts & GYRO_FILTERS:
        share = F(1) / b.samples
        b.samples = 0
        for a in range(3):
            for i in range(LANES):
                b.filtered[a, i] = share * b.sampled[a, i]
        if b.reads_rpm:
            follow_rotors(b)
        if b.rpm_filter.harmonics:
            rpm_filter(b)
        move_cutoff(b.gyro_lpf1, b.cutoff_throttle)
        apply_filter(b.gyro_notch1, b.filtered)
        apply_filter(b.gyro_notch2, b.filtered)
        apply_filter(b.gyro_lpf1, b.filtered)
        if b.dynamic_notch.count:
            dynamic_notch(b)
            if b.dynamic_notch.tick % TICKS_PER_SEARCH == 0:
                follow_peaks(b.dynamic_notch, b.dt)
    if not parts & PID:
        return

    if frames:
        read_frames(b)
        feed_forward(b)
        for i in range(LANES):
            b.pending[i] = 0
    smooth(b)

    b.dterm = b.filtered
    move_cutoff(b.dterm_lpf1, b.cutoff_throttle)
    apply_filter(b.dterm_notch, b.dterm)
    apply_filter(b.dterm_lpf1, b.dterm)
    apply_filter(b.dterm_lpf2, b.dterm)
    proportional_and_integral(b)
    derivative_and_feedforward(b)
    mix(b)
    follow_throttle(b)  # the PID sees these one tick late
