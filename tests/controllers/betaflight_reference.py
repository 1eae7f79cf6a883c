"""Betaflight 4.5's acro loop a second time, in plain float64, one sample at a time.

It is checked against the firmware's recordings, and then checks the compiled model on tunes and
links that no recording has.
"""

import math

import numpy as np

CORRECTION = {1: 1.0, 2: 1.553773974, 3: 1.961459177}
MIX = np.array([[-1, 1, 1], [-1, -1, -1], [1, 1, -1], [1, -1, 1]])


class Cascade:
    def __init__(self, order, hz, dt, start=0.0, corrected=True):
        self.stages, self.dt = [start] * order, dt
        self.correction = CORRECTION[order] if corrected else 1
        self.tune(hz)

    def tune(self, hz):
        w = 2 * math.pi * self.correction * hz * self.dt
        self.k = w / (1 + w)

    def __call__(self, x):
        for n, y in enumerate(self.stages):
            x = self.stages[n] = y + self.k * (x - y)
        return x


class Biquad:
    def __init__(self, hz, dt, notch_cutoff_hz=0):
        self.dt, self.cutoff, self.past = dt, notch_cutoff_hz, [0.0] * 4
        self.tune(hz)

    def tune(self, hz):
        w = 2 * math.pi * hz * self.dt
        cos = math.cos(w)
        q = hz * self.cutoff / (hz**2 - self.cutoff**2) if self.cutoff else math.sqrt(0.5)
        alpha = math.sin(w) / (2 * q)
        top = (1, -2 * cos, 1) if self.cutoff else ((1 - cos) / 2, 1 - cos, (1 - cos) / 2)
        self.weights = [c / (1 + alpha) for c in (*top, 2 * cos, alpha - 1)]

    def __call__(self, x):
        y = sum(c * v for c, v in zip(self.weights, (x, *self.past), strict=True))
        self.past = [x, self.past[0], y, self.past[2]]
        return y


def lowpass(s, name, dt):
    dynamic_hz = s.get(f"{name}_dyn_min_hz", 0)
    dynamic_hz *= dynamic_hz <= s.get(f"{name}_dyn_max_hz", 0)
    hz, kind = dynamic_hz or s[f"{name}_static_hz"], s[f"{name}_type"]
    if not hz:
        return None
    if kind == "BIQUAD":
        return Biquad(hz, dt)
    return Cascade(int(kind[2]), hz, dt, corrected=bool(dynamic_hz) or name.startswith("dterm"))


def notch(s, name, dt):
    return Biquad(s[f"{name}_hz"], dt, s[f"{name}_cutoff"]) if s[f"{name}_hz"] else None


def through(filters, x):
    for each in filters:
        x = each(x) if each else x
    return x


def throttle_command(s, channel):
    mid, expo, low = s["thr_mid"], s["thr_expo"], s["min_check"]

    def entry(i):
        d = 10 * i - mid
        z = 100 - mid if d > 0 else mid if d < 0 else 1
        return 1000 + 10 * mid + int(d * (100 - expo + int(expo * d * d / z**2)) / 10)

    row, part = divmod(int((min(max(channel, low), 2000) - low) * 1000 / (2000 - low)), 100)
    return entry(row) + int(part * (entry(row + 1) - entry(row)) / 100)


class Feedforward:
    def __init__(self, s, axis, top):
        self.s, self.axis, self.top = s, axis, top
        self.c = self.setpoint = self.move = self.v = self.a = 0.0
        self.recent = [0.0] * (
            1 + ["OFF", "2_POINT", "3_POINT", "4_POINT"].index(s["feedforward_averaging"])
        )

    def __call__(self, c, x, setpoint, intervals):
        s, move, f, z = self.s, abs(c - self.c), 1 / intervals[-1], 0
        if move and self.move:
            v0, z = (setpoint - self.setpoint) * f, 1
        elif move:
            f = 1 / (intervals[-1] + intervals[-2])
            v0 = (setpoint - self.setpoint) * f
        elif self.move:
            v0 = self.v + self.a * (abs(setpoint) < 0.95 * self.top)
        else:
            v0 = self.v = 0
        k, jitter = 1 - s["feedforward_smooth_factor"] / 100, s["feedforward_jitter_factor"]
        v = self.v + k * (v0 - self.v)
        a = z * (self.a + k * (0.01 * f * (v - self.v) - self.a))
        j = 1 - max(0, 1 - (move + self.move) / (2 * jitter)) ** 2 if move < jitter else 1
        value, transition = (
            v + a * j * s["feedforward_boost"] / 10,
            s["feedforward_transition"] / 100,
        )
        if abs(x) < transition:
            value *= abs(x) / transition
        self.recent = [*self.recent[1:], value]
        value = j * sum(self.recent) / len(self.recent)
        if self.axis < 2 and s["feedforward_max_rate_limit"] and value * setpoint > 0:
            room = max(0, self.top - abs(setpoint)) * s["feedforward_max_rate_limit"]
            value = min(max(value, -room), room)
        self.c, self.setpoint, self.move, self.v, self.a = c, setpoint, move, v, a
        return value


def fly(s, gyro_hz, link_hz, frames, channels, gyro):
    """Rows of P, I, D and F (three each) and four motors in µs, at each gyro sample."""
    every, curve = s["pid_process_denom"], s.rate_curve()
    dt, not_yaw = every / gyro_hz, np.array([1, 1, 0])
    p, i, d, d_min, f = (
        np.array(s.axes(term + "_{}"), float) for term in ("p", "i", "d", "d_min", "f")
    )
    least = np.where((d_min > 0) & (d_min < d), d_min / np.maximum(d, 1), 1)
    deadband = np.array([s["deadband"], s["deadband"], s["yaw_deadband"]])
    limits = np.array([s["pidsum_limit"], s["pidsum_limit"], s["pidsum_limit_yaw"]])
    relaxed = np.array([axis in s["iterm_relax"] for axis in "RPY"])
    command = throttle_command(s, channels[0, 3])
    t = (command - 1000) / 1000

    lpf2, lpf1 = (
        lowpass(s, "gyro_lpf2", 1 / gyro_hz),
        {n: lowpass(s, f"{n}_lpf1", dt) for n in ("gyro", "dterm")},
    )
    gyro_chain = [notch(s, "gyro_notch1", dt), notch(s, "gyro_notch2", dt), lpf1["gyro"]]
    d_chain = [notch(s, "dterm_notch", dt), lpf1["dterm"], lowpass(s, "dterm_lpf2", dt)]
    smooth = {name: Cascade(3, 1, dt) for name in ("setpoint", "feedforward")}
    smooth["throttle"] = Cascade(3, 1, dt, command)
    forward = [Feedforward(s, a, top) for a, top in enumerate(curve.unlimited_dps(np.ones(3)))]
    yaw_p = Cascade(1, s["yaw_lowpass_hz"], dt) if s["yaw_lowpass_hz"] else None
    relax, d_range, d_boost = (
        Cascade(1, s["iterm_relax_cutoff"], dt),
        Cascade(2, 85, dt),
        Cascade(2, 35, dt, least),
    )
    jolt, boost = (
        Cascade(2, s["anti_gravity_cutoff_hz"], dt),
        Cascade(1, s["throttle_boost_cutoff"], dt, t),
    )
    beta, lam = s["tpa_breakpoint"] / 1000 - 1, s["tpa_low_breakpoint"] / 1000 - 1

    def move_cutoffs(q):
        for name, each in lpf1.items():
            low, high, expo = (
                s[f"{name}_lpf1_dyn_{part}"] for part in ("min_hz", "max_hz", "expo")
            )
            if 0 < low <= high and expo:
                each.tune(low + (high - low) * (q + q * (1 - q) * expo / 10))
            elif 0 < low <= high:
                each.tune(max(low, high * 1.5 * q * (1 - q * q / 3)))

    def tpa_at(t):
        if t < lam and (s.on("tpa_low_always") or not raised):
            return 1 - s["tpa_low_rate"] / 100 * (lam - t) / lam
        return 1 - s["tpa_rate"] / 100 * max(0, t - beta) / (1 - beta)

    raised, latched, pending = t >= lam, False, None
    tpa, q, cutoffs_at, last_frame = tpa_at(t), round(100 * t) / 100, -math.inf, None
    move_cutoffs(q)
    intervals, samples, rows = [1 / link_hz] * 2, [], []
    setpoint = raw_forward = g = last_y = integral = np.zeros(3)
    anti_gravity = spread = 0
    row, channel = None, channels[0, 3]
    for n in range(len(gyro)):
        if frames[n]:
            seconds = 1 / link_hz if last_frame is None else (n - last_frame) / gyro_hz
            intervals, last_frame, pending = (
                [*intervals[-1:], min(max(seconds, 0.95e-3), 65.5e-3)],
                n,
                channels[n],
            )
        samples.append(lpf2(gyro[n]) if lpf2 else gyro[n])
        if (n + 1) % every == 0:
            g, samples = through(gyro_chain, samples[-1] if lpf2 else np.mean(samples, 0)), []
        if (n + 1) % every != every // 2:
            rows.append(row)
            continue

        if pending is not None:
            offset = pending[:3] - s["mid_rc"]
            c = (
                np.sign(offset)
                * np.maximum(np.minimum(abs(offset), 500) - deadband, 0)
                * [1, 1, -1]
            )
            x, channel, pending = c / (500 - deadband), pending[3], None
            setpoint, command = curve.setpoint_dps(x), throttle_command(s, channel)
            raw_forward = np.array(
                [forward[a](c[a], x[a], setpoint[a], intervals) for a in range(3)]
            )
            link_hz += 0.1 * (1 / intervals[-1] - link_hz)
        for name, each in smooth.items():
            factor = s["rc_smoothing_auto_factor" + "_throttle" * (name == "throttle")]
            auto_hz = max(15, math.floor(1.5 * link_hz / (1 + factor / 10) + 1e-3))
            each.tune(s[f"rc_smoothing_{name}_cutoff"] or auto_hz)
        percent = int(max(0, channel - s["min_check"]) * 100 / (2000 - s["min_check"]))
        latched |= s.on("feature_airmode") and percent >= s["airmode_start_throttle_percent"]
        sp, u, smoothed = setpoint, np.zeros(3), command
        if s.on("rc_smoothing"):
            sp, u, smoothed = (
                each(v) for each, v in zip(smooth.values(), (sp, raw_forward, command), strict=True)
            )

        error = sp - g
        p_term = 0.032029 * p * error * (tpa if s["tpa_mode"] == "PD" else 1)
        p_term[2] = through([yaw_p], p_term[2])
        p_term *= 1 + not_yaw * 0.0034 * anti_gravity * s["anti_gravity_p_gain"] / 100 / np.maximum(
            1, abs(sp) / 50
        )
        slow = relax(sp)
        h = abs(sp - slow)
        eased = error * np.maximum(0, 1 - h / 40)
        if s["iterm_relax_type"] == "GYRO":
            eased = np.sign(slow - g) * np.maximum(abs(slow - g) - h, 0)
        eased = np.where(
            relaxed & ~(s["iterm_relax"].endswith("INC") & (integral * error < 0)), eased, error
        )
        windup = (
            1
            if s["iterm_windup"] == 100
            else min(max((1 - spread) / (1 - s["iterm_windup"] / 100), 0), 1)
        )
        ki = 0.244381 * i * [1, 1, 2.5] + 0.34 * anti_gravity * not_yaw
        integral = np.clip(integral + ki * windup * eased * dt, -s["iterm_limit"], s["iterm_limit"])
        y = through(d_chain, g)
        delta, last_y = -(y - last_y) / dt, y
        sharp = (
            0.00008
            * s["d_max_gain"]
            / 35
            * np.maximum(abs(d_range(delta)), abs(u) * s["d_max_advance"] / 100)
        )
        d_term = 0.000529 * d * delta * np.minimum(1, d_boost(least + (1 - least) * sharp)) * tpa
        f_term = 0.013754 * f / 100 * u
        sums = np.clip(p_term + integral + d_term + f_term, -limits, limits)
        if channel < s["min_check"] and not latched:
            integral = np.zeros(3)

        m = MIX @ (sums * [1, 1, -1 if s.on("yaw_motors_reversed") else 1]) / 1000
        spread, last_t, t = np.ptp(m), t, min(max((smoothed - 1000) / 1000, 0), 1)
        rate = abs(t - last_t) / dt * (1 - t) ** 2 * ((1 - t) / 2 if t > last_t else 1)
        anti_gravity = s["anti_gravity_gain"] * s.on("feature_anti_gravity") * jolt(rate)
        raised |= t >= lam
        tpa = tpa_at(t)
        if round(100 * t) / 100 != q and (n - cutoffs_at) / gyro_hz >= 0.005 - 1e-9:
            q, cutoffs_at = round(100 * t) / 100, n
            move_cutoffs(q)
        linear = s["thrust_linear"] / 100
        mean = min(max(t + s["throttle_boost"] / 10 * (t - boost(t)), 0), 1)
        mean /= 1 + (linear - linear**2 / 2) * (1 - mean) ** 2
        m *= (1 if s.on("feature_airmode") else min(1, 0.5 + mean)) / max(1, spread)
        out = m + min(max(mean, -m.min()), 1 - m.max())
        low, high = s.motor_range()
        out = np.clip(low + (high - low) * out * (1 + linear * (1 - out) ** 2), low, high)
        row = np.concatenate([p_term, integral, d_term, f_term, 1000 + 1000 * out])
        rows.append(row)
    return np.array([np.full(16, np.nan) if each is None else each for each in rows])
