from pathlib import Path

import numpy as np
import pytest

import harness
from harness.controllers.betaflight.configure import new_loops
from harness.controllers.betaflight.controller import BetaflightController
from harness.controllers.betaflight.playback import COLUMNS, play
from harness.core.betaflight import Settings, load_tune
from harness.core.betaflight.cli_text import parse_tune
from harness.core.betaflight.settings import PROFILE, SPECS, Choice
from harness.core.inputs import RateInputs
from harness.core.rates import RateCurve
from harness.jobs.replay.inputs import read_trace
from harness.jobs.replay.job import replay_betaflight
from harness.logs.read import read_log
from harness.scenario.draw import draw
from harness.tasks.rate.loop.fused import fly_betaflight
from harness.tasks.rate.loop.stepped import fly_stepped
from tests.controllers import betaflight_reference as reference

DATA = Path(__file__).parents[1] / "data" / "betaflight"
TERMS = [COLUMNS.index(f"{term}_{axis}") for term in "pidf" for axis in ("roll", "pitch", "yaw")]
MOTORS = [COLUMNS.index(f"motor_{m}") for m in range(1, 5)]
GYRO = COLUMNS.index("gyro_filt_roll")


def tune_of(trace):
    return str(trace).replace(".csv.gz", ".cli.txt")


def recorded(trace):
    return np.loadtxt(trace, delimiter=",", skiprows=1)[:, -len(COLUMNS) :]


def worst_difference(trace):
    outputs = np.column_stack(list(replay_betaflight(trace, tune_of(trace)).outputs.values()))
    return np.abs(outputs - recorded(trace)).max()


def run(settings, gyro_dps, hz=1000, channels=1500, rpm=0, link_hz=250):
    rows = len(gyro_dps)
    return play(
        settings,
        gyro_hz=hz,
        link_hz=link_hz,
        frame=np.arange(rows) % (hz // link_hz) == 0,
        channels_us=np.broadcast_to(channels, (rows, 4)),
        gyro_dps=np.asarray(gyro_dps)[:, None] * np.ones(3),
        rpm=np.broadcast_to(rpm, (rows, 4)),
        phase=1,
    )


@pytest.mark.parametrize("trace", sorted(DATA.glob("*.csv.gz")), ids=lambda path: path.name)
def test_model_and_reference_match_the_start_of_two_recordings(trace):
    assert worst_difference(trace) < 0.05
    r = read_trace(trace)
    settings = load_tune(tune_of(trace)).settings
    second = reference.fly(settings, r.sample_hz, r.link_hz, r.frame, r.channels_us, r.gyro_dps)
    assert np.abs(second - recorded(trace)[:, TERMS + MOTORS]).max() < 0.05


@pytest.mark.parametrize("trace", sorted(DATA.glob("since_2025/*.gz")), ids=lambda path: path.name)
def test_the_newer_laws_match_their_firmware(trace):
    assert worst_difference(trace) < 0.05


@pytest.mark.parametrize(
    "change", [{"serialrx_provider": "SBUS"}, {"feedforward_yaw_hold_gain": 15}, {"thr_hover": 40}]
)
def test_a_recording_tells_the_newer_settings_apart(change, tmp_path):
    trace = DATA / "since_2025/2025.12.5_crsf.csv.gz"
    (tmp_path / "tune.txt").write_text(load_tune(tune_of(trace), change).text())
    outputs = replay_betaflight(trace, str(tmp_path / "tune.txt")).outputs
    assert np.abs(outputs["motor_1"] - recorded(trace)[:, MOTORS[0]]).max() > 5


@pytest.mark.parametrize(("hz", "notched"), [(1000, False), (2000, True)])
def test_a_slow_loop_has_no_dynamic_notch(hz, notched):
    tune = load_tune("defaults", {"dyn_notch_count": 2})
    blocks = new_loops(tune.settings, hz, np.array([250]), np.array([0.4]), RateCurve())
    assert bool(blocks["dynamic_notch"]["count"][0]) == notched
    assert ("dynamic notch was off" in str(tune.facts(hz)["warnings"])) != notched


def test_all_ten_recordings(shared):
    traces = sorted((shared / "data/betaflight").glob("*.csv.gz"))
    assert len(traces) == 10
    assert max(map(worst_difference, traces)) < 0.05


def random_tune(random, loop_hz):
    def whole(low, high):
        return int(random.integers(low, high + 1))

    def any_value(spec):
        if isinstance(spec, Choice):
            return random.choice(spec.options)
        return whole(spec.low, min(spec.high, max(2 * spec.default, 40)))

    names = [name for name in PROFILE if not name.startswith(("ez_", "dyn_idle"))]
    names += ["thr_mid", "thr_expo", "deadband", "yaw_deadband", "yaw_motors_reversed"]
    names += [name for name in SPECS if name.startswith(("feature", "gyro_lpf", "rc_smoothing_"))]
    changes = {name: any_value(SPECS[name]) for name in names}
    for name in changes:
        if "lpf" in name and name.endswith("hz"):
            off = random.random() < 0.35 and not name.endswith("max_hz")
            changes[name] = 0 if off else whole(80, min(900, 0.45 * loop_hz))
    for name in ("gyro_notch1", "gyro_notch2", "dterm_notch"):
        hz = whole(200, 400) * (random.random() < 0.5)
        changes |= {f"{name}_hz": hz, f"{name}_cutoff": int(0.7 * hz)}
    if random.random() < 0.5:
        changes |= {"rates_type": "BETAFLIGHT", "roll_rc_rate": 215, "pitch_rc_rate": 90}
        changes |= {"roll_srate": 30, "roll_expo": 40, "pitch_rate_limit": 300}
    changes |= {"tpa_breakpoint": whole(1300, 1700), "tpa_low_breakpoint": whole(1020, 1290)}
    return Settings().changed(changes | {"rc_smoothing": random.random() < 0.85})


@pytest.mark.parametrize("seed", range(24))
def test_random_tunes_on_an_uneven_link_match_the_reference(seed):
    random = np.random.default_rng(seed)
    gyro_hz, every = [(1000, 1), (2000, 1), (4000, 2), (8000, 4), (3200, 3), (8000, 1)][seed % 6]
    settings = random_tune(random, gyro_hz / every).changed({"pid_process_denom": every})
    link_hz, rows = [50, 150, 250, 500][seed % 4], 700 * every
    t = np.arange(rows) / gyro_hz
    frame = (np.diff(np.floor(t * link_hz), prepend=-1) > 0) & (random.random(rows) > 0.1)
    waves = np.sin(t[:, None] * random.uniform(5, 25, 4))
    channels = np.rint(1500 + np.clip(560 * waves * (np.sin(40 * t) > -0.6)[:, None], -510, 510))
    channels[:, 3] = np.rint(1400 - 420 * np.cos(t * 15 + seed % 2))
    channels = channels[np.maximum.accumulate(np.arange(rows) * frame)]
    gyro = 200 * np.sin(t[:, None] * random.uniform(5, 60, 3)) + random.normal(0, 3, (rows, 3))

    ours = play(
        settings,
        gyro_hz=gyro_hz,
        link_hz=link_hz,
        frame=frame,
        channels_us=channels,
        gyro_dps=gyro,
        rpm=np.zeros((rows, 4)),
        phase=1,
    )[every:, TERMS + MOTORS]
    theirs = reference.fly(settings, gyro_hz, link_hz, frame, channels, gyro)[every:]
    np.testing.assert_allclose(ours, theirs, atol=0.05, rtol=1e-4)


def test_an_episode_does_not_depend_on_its_neighbours_links():
    random = np.random.default_rng(0)
    count, ticks = 70, 200
    link_hz = random.choice([50, 125, 250, 500], count)
    sticks = np.rint(random.normal(0, 4, (ticks, count, 3)).cumsum(0))
    gyro, throttle = random.normal(0, 20, (ticks, count, 3)), random.random((count, 1))

    def fly(rows):
        settings = Settings().changed({"dyn_notch_count": 2, "dshot_bidir": True})
        controller, motors = BetaflightController(settings, 1000, RateCurve()), []
        for tick in range(ticks):
            setpoint, frame = (
                RateCurve().setpoint_dps(sticks[tick] / 500),
                tick * link_hz % 1000 == 0,
            )
            signals = (
                setpoint,
                gyro[tick],
                throttle,
                sticks[tick],
                frame,
                2e4 * throttle * np.ones(4),
                link_hz,
            )
            inputs = RateInputs(*(np.float32(signal[rows]) for signal in signals))
            if tick == 0:
                controller.reset(inputs)
            motors.append(controller.step(inputs))
        return np.array(motors)

    np.testing.assert_array_equal(fly(np.arange(count))[:, [3, 68]], fly([3, 68]))


def test_at_rest_the_motors_are_the_throttle_above_idle():
    throttle = np.linspace(0, 1, 101, dtype=np.float32)[:, None]
    zeros, ones = np.zeros((101, 3), np.float32), np.ones(101, np.float32)
    inputs = RateInputs(
        zeros, zeros, throttle, zeros, ones, np.zeros((101, 4), np.float32), 250 * ones
    )
    controller = BetaflightController(Settings().changed({"min_check": 1010}), 1000, RateCurve())
    controller.reset(inputs)
    for _ in range(2):
        assert np.abs(controller.step(inputs) - (0.055 + 0.945 * throttle)).max() < 0.0011


@pytest.mark.parametrize(("kind", "expected"), [("SCALE", 0.3), ("CLIP", 0.5), ("OFF", 0.6)])
def test_throttle_limit(kind, expected):
    settings = Settings().changed({"throttle_limit_type": kind, "throttle_limit_percent": 50})
    out = run(settings, np.zeros(10), channels=[1500, 1500, 1500, 1620])
    assert out[:, COLUMNS.index("mixer_throttle")] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("link_hz", [50, 250])
def test_4_2_boosts_feedforward_by_the_change_in_a_frame_on_any_link(link_hz):
    """Under a steady acceleration, the boost and each filter only shift feedforward in time."""

    def shift_ms(*lines):
        rates = ["set roll_srate = 0", "set ff_interpolate_sp = ON", "set ff_smooth_factor = 50"]
        settings = parse_tune("\n".join(["# Betaflight / STM32F405 4.2.9", *rates, *lines]), "")
        channels = 1500 + np.outer((np.arange(500) / 25) ** 2, [1, 0, 0, 0])
        out = run(settings.settings, np.zeros(500), channels=channels, link_hz=link_hz)
        f_a_ms = 0.013754 * 0.9 * 0.4 * 2000 / 25**2
        return out[300:, COLUMNS.index("f_roll")].mean() / f_a_ms

    frame_ms = 1000 / link_hz
    assert shift_ms() - shift_ms("set ff_boost = 0") == pytest.approx(1.5 * frame_ms, rel=0.1)
    slower = shift_ms("set rc_smoothing_derivative_hz = 20")
    assert shift_ms() - slower == pytest.approx(1000 / (2 * np.pi) * (1 / 20 - 1 / 90), rel=0.1)


def test_2025_meanings():
    def tune(version, *lines):
        return parse_tune("\n".join([f"# Betaflight / SITL {version}", *lines]), "tune").settings

    stuck = np.full(1500, 300.0)
    integrals = run(tune("2025.12.0", "set iterm_windup = 50"), stuck)[-1, TERMS[3:6]]
    assert integrals.tolist() == [-250, -250, -200]

    at_cutoff = np.sin(2 * np.pi * 100 * np.arange(8000) / 8000)
    lines = "set gyro_lpf1_dyn_min_hz=0", "set gyro_lpf1_static_hz=0", "set gyro_lpf2_type=PT2"
    old, new = (
        run(tune(version, *lines, "set gyro_lpf2_static_hz=100"), at_cutoff, 8000)[
            4000:, GYRO
        ].max()
        for version in ("4.5.0", "2025.12.0")
    )
    assert (old, new) == pytest.approx((0.5, 0.707), abs=0.03)


@pytest.mark.parametrize("hz", [1000, 8000])
def test_notches_follow_vibration_and_pass_the_motion(hz):
    t = np.arange(2 * hz) / hz
    rotor_hz = 170 + 20 * t
    turns = 2 * np.pi * np.cumsum(rotor_hz) / hz
    vibration, motion = 10 * np.sin(turns) + 5 * np.sin(2 * turns), 100 * np.sin(2 * np.pi * 2 * t)
    plain = run(Settings(), motion, hz)[hz:, GYRO]

    def left_over(changes):
        out = run(Settings().changed(changes), motion + vibration, hz, rpm=60 * rotor_hz[:, None])
        return np.std(out[hz:, GYRO] - plain)

    unfiltered = left_over({})
    assert left_over({"dyn_notch_count": 2}) < unfiltered / 4
    assert left_over({"dshot_bidir": True}) < unfiltered / 3
    assert left_over({"dshot_bidir": True, "rpm_filter_weights": "0,0,0"}) == unfiltered


def test_rpm_filter_fades_out_at_its_lowest_frequency():
    tone = np.sin(2 * np.pi * 100 * np.arange(1000) / 1000)
    settings = Settings().changed({"dshot_bidir": True, "rpm_filter_harmonics": 1})
    np.testing.assert_allclose(run(settings, tone, rpm=6000), run(Settings(), tone), atol=1e-3)


def test_filters_and_smoothing_against_a_real_board(shared):
    path = shared / "data/logs/bf4.5.1_erpm.bfl"
    replay, log = replay_betaflight(path, str(path)), read_log(path)[0].trace
    for column, signal in (("gyro_filt", "rate_dps"), ("setpoint", "setpoint_dps")):
        for a, axis in enumerate(("roll", "pitch", "yaw")):
            logged = np.interp(replay.recording.t_us / 1e6, log.t_s, log.signals[signal][:, a])
            # The log's rounding to whole deg/s alone gives 0.25.
            assert np.abs(replay.outputs[f"{column}_{axis}"] - logged).mean() < 0.5


def test_a_trace_holds_the_terms_alike_in_both_loops():
    scenario = harness.load("steps", {"episodes": 2, "gates": []})
    episodes, settings = draw(scenario), load_tune("defaults_2026_6").settings
    controller = BetaflightController(settings, 1000, scenario.rates.curve)
    fused = fly_betaflight(episodes, settings, 1000, traces=True).traces[1].signals
    stepped = fly_stepped(episodes, controller, traces=True).traces[1].signals
    for name in (f"policy.{term}_term" for term in "pidf"):
        assert np.abs(fused[name]).max() > 1
        np.testing.assert_allclose(fused[name], stepped[name], atol=0.01)
