import pytest

from harness.core.betaflight import Settings, Tune, load_tune, read_tune, tune_from_header
from harness.core.betaflight.cli_text import parse_tune
from harness.core.betaflight.settings import SPECS
from harness.core.betaflight.versions import RELEASES
from harness.core.errors import InputError
from harness.logs.read import read_log

DIFF = """\
# version
# Betaflight / STM32F7X2 (S7X2) 4.5.1 Jul 27 2024 / 05:02:16 (77d01ba3b) MSP API: 1.46
batch start
defaults nosave
feature -AIRMODE
set osd_vbat_pos = 2433
set dshot_bidir = ON
set rpm_filter_weights = 100,20,80

profile 0
set p_roll = 60
set vbat_sag_compensation = 100
profile 1
set p_roll = 52
set i_roll = 90
profile 2
set i_roll = 20
# restore original profile selection
profile 1

rateprofile 0
set roll_srate = 50
rateprofile 2
set roll_srate = 90
rateprofile 2
save
"""


def tune(version, *lines, target="STM32F405"):
    return parse_tune("\n".join([f"# Betaflight / {target} {version}", *lines]), "tune.txt")


def test_the_selected_profiles_are_read():
    read = parse_tune(DIFF, "diff")
    assert read.settings.differences(Settings()) == {
        "feature_airmode": "OFF",
        "dyn_notch_count": 3,
        "dshot_bidir": "ON",
        "rpm_filter_weights": (100, 20, 80),
        "p_roll": 52,
        "i_roll": 90,
        "roll_srate": 90,
    }
    assert read.facts()["warnings"] == []
    assert parse_tune(read.text(), "again") == parse_tune(parse_tune(read.text(), "").text(), "")
    assert parse_tune(read.text(), "again").values == read.values


@pytest.mark.parametrize(
    "pasted",
    [
        DIFF.replace("\n", "\r\n"),
        DIFF.replace("\n", "\r"),
        "\ufeff" + DIFF.upper(),
        DIFF.replace(" = ", "=").replace("set ", "  set\t").replace("52", "52  # was 45"),
        DIFF.replace(" ", "\xa0"),
        "Entering CLI Mode, type 'exit' to return\nset p_pitch = 1\n# diff all\n" + DIFF + "# ",
        DIFF.replace("batch start", "###ERROR IN diff: NO CONFIG FOUND###\nbatch start"),
        DIFF.replace("90\n", "90\nset d_roll = 9\n") + DIFF,  # an earlier listing in the window
        DIFF.replace("52", "50") + "# set p_roll = 52\np_roll set to 52\n",
    ],
)
def test_as_users_paste_it(pasted, tmp_path):
    path = tmp_path / "mön tune.txt"
    path.write_bytes(pasted.encode())
    assert read_tune(path).values == parse_tune(DIFF, "diff").values


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("set p_roll = 50", "no Betaflight version line"),
        ("# INAV/MATEKF405 7.1.0\nset mc_p_roll = 50", "no Betaflight version line"),
        ("\n# BetaFlight/NAZE 2.9.1 Jun 2016", "tune:2: Betaflight 2.9.1 is too old"),
        ("# Betaflight / X 2027.6.0", "too new"),
        (DIFF.replace("52", "520"), "tune:14: p_roll = 520: expected a whole number from 0 to 250"),
        (DIFF.replace("= 52", "52"), "tune:14: expected `set NAME = VALUE`"),
        (DIFF.replace("= ON", "= maybe"), "tune:7: dshot_bidir = maybe: expected one of: OFF, ON"),
        (DIFF.partition("# restore")[0], "tune:3: this listing stops before its `save`"),
        (DIFF + "simplified_tuning apply", "taken afterwards"),
        (DIFF + DIFF.replace("4.5.1", "4.4.3"), "a second firmware version"),
    ],
)
def test_refusals_name_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        parse_tune(text, "tune")


def test_each_version_has_its_own_defaults_and_meanings():
    assert tune("4.2.11").settings.axes("p_{}") == (42, 46, 45)
    assert tune("4.2.11").settings.rate_curve().rates_type == "BETAFLIGHT"
    assert tune("4.2.11", "set dterm_lowpass2_hz = 90").settings["dterm_lpf2_static_hz"] == 90
    assert tune("4.3.2", "set anti_gravity_gain = 7000").settings["anti_gravity_gain"] == 160
    assert tune("4.4.3").settings["tpa_low_rate"] == 0
    for version, d_and_minimum in (("4.5.0", (35, 30)), ("2025.12.1", (40, 35))):
        settings = tune(version, "set d_roll = 35").settings
        assert (settings["d_roll"], settings["d_min_roll"]) == d_and_minimum
    assert tune("2026.6.0-rc1", "set motor_idle = 800").settings.motor_range() == (0.08, 1)


def test_values_that_only_some_releases_take():
    assert tune("4.2.11", "set dterm_lowpass2_hz = 1500", "set gyro_notch1_hz = 2000").stated
    assert tune("2025.12.1", "set tpa_mode = PDS").settings["tpa_mode"] == "PDS"
    assert "DRONECAN" in tune("2026.6.1", "set motor_pwm_protocol = DRONECAN").unmodelled()[-1]
    with pytest.raises(InputError, match="tpa_mode = pds: expected one of: PD, D"):
        tune("4.5.1", "set tpa_mode = PDS")


@pytest.mark.parametrize("release", [(2025, 12), (2026, 6)])
def test_the_newer_defaults_have_names_and_fly_with_no_warning(release):
    named = load_tune("defaults_{}_{}".format(*release))
    assert (named.settings.release, named.facts()["warnings"]) == (release, [])
    board = tune("{}.{}.1".format(*release))
    assert named.differences(board) == {"dyn_notch_count": 0}


def test_tpa_was_in_the_rate_profile_until_4_4():
    lines = "profile 0", "rateprofile 0", "set tpa_rate = 10", "rateprofile 1"
    assert tune("4.3.0", *lines).settings["tpa_rate"] == 65
    assert tune("4.4.0", *lines).settings["tpa_rate"] == 10


@pytest.mark.parametrize("release", RELEASES, ids=str)
def test_every_setting_is_written_back_in_its_own_name(release):
    start = tune("{}.{}.0".format(*release), "profile 2", "rateprofile 1")
    changed = start.changed(
        {name: spec.high for name, spec in start.version.specs.items() if hasattr(spec, "high")}
    )
    again = parse_tune(changed.text(), "written")
    assert (again.values, again.selected) == (changed.values, start.selected)
    assert again.settings.keys() == SPECS.keys()
    assert not [line for line in again.unmodelled() if "not a known" in line]


def test_only_a_real_board_has_the_dynamic_notch_by_default():
    assert tune("4.5.5").settings["dyn_notch_count"] == 3
    assert tune("4.5.5", target="SITL").settings == Settings() == load_tune("Defaults").settings
    assert tune("4.2.0", "feature -DYNAMIC_FILTER").settings["dyn_notch_count"] == 0


def test_what_is_not_modelled_is_listed():
    lines = "set abs_control_gain = 5", "set acc_limit = 0", "mixer HEX6X", "set p_rol = 50"
    read = tune("2025.12.0", *lines, "set d_min_roll = 20", "set yaw_spin_recovery = OFF")
    assert [line.split()[0] for line in read.unmodelled()] == [
        *("runaway_takeoff_prevention", "abs_control_gain", "mixer", "p_rol", "d_min_roll"),
    ]
    assert "abs_control_gain = 5" in read.facts()["warnings"][0]
    assert parse_tune(read.text(), "again").unmodelled() == read.unmodelled()


def test_airmode_on_a_switch_is_listed():
    lines = "feature -AIRMODE", "aux 0 0 0 1700 2100 0 0", "aux 1 28 1 1300 2100 0 0"
    assert "airmode on a switch" in parse_tune(tune("4.5.0", *lines).text(), "").unmodelled()[-1]
    assert not tune("4.5.0", *lines[:2], "aux 1 28 1 900 900 0 0").facts()["warnings"]
    assert not tune("4.5.0", *lines[1:]).facts()["warnings"]


def test_overrides_are_checked():
    assert load_tune("defaults", {"P_roll": 60.0, "dshot_bidir": True}).differences(Tune()) == {
        "dshot_bidir": "ON",
        "p_roll": 60,
    }
    with pytest.raises(InputError, match="did you mean 'p_roll'"):
        load_tune("defaults", {"p_rol": 60})
    with pytest.raises(InputError, match="whole number"):
        load_tune("defaults", {"p_roll": 60.5})


@pytest.mark.parametrize(
    ("kind", "numbers", "firmware_dps"),
    [
        ("ACTUAL", (20, 80, 55), [22.7, -172.656, 574.076, 800]),
        ("BETAFLIGHT", (215, 70, 30), [65.226, -491.402, 1935.677, 2887.334]),
        ("RACEFLIGHT", (37, 80, 50), [20.18, -161.875, 518.348, 666]),
        ("KISS", (110, 72, 25), [17.839, -139.648, 535.781, 785.714]),
        ("QUICK", (100, 75, 40), [20.927, -134.529, 461.349, 750]),
        ("QUICK\nset quickrates_rc_expo = ON", (100, 75, 40), [13.036, -110.526, 489.176, 750]),
    ],
)
def test_rate_curves_give_what_a_build_of_4_5_5_gave(kind, numbers, firmware_dps):
    names = ("roll_rc_rate", "roll_srate", "roll_expo")
    read = tune("4.5.5", f"set rates_type = {kind}").changed(dict(zip(names, numbers, strict=True)))
    sticks = [[x, 0, 0] for x in (0.1, -0.5, 0.9, 1)]
    dps = read.settings.rate_curve().unlimited_dps(sticks)
    assert dps[:, 0] == pytest.approx(firmware_dps, abs=1e-3)


def test_a_comment_cannot_become_a_command():
    text = Tune().text("name\rset p_roll = 200\n\b\b\bsave")
    assert all(line.startswith("# ") and line.isprintable() for line in text.splitlines())


def test_header_of_2025():
    header = {"Firmware revision": "Betaflight 2025.12.1 (85d201376) STM32H743", "features": "0"}
    header |= dict.fromkeys(["rollPID", "pitchPID", "yawPID"], "50,90,32") | {"d_max": "44,0,0"}
    header |= {"ff_weight": "120,125,120", "gyro_lpf1_dyn_hz": "0,0", "dterm_lpf1_dyn_hz": "0,0"}
    header |= {f"{chain}_lpf{n}_static_hz": "150" for chain in ("gyro", "dterm") for n in (1, 2)}
    settings = tune_from_header(header).settings
    assert (settings.axes("d_{}"), settings.axes("d_min_{}")) == ((44, 32, 32), (32, 0, 0))
    assert not settings.on("feature_airmode")
    with pytest.raises(InputError, match="p_roll = 5x"):
        tune_from_header(header | {"rollPID": "5x,1,1"})
    with pytest.raises(InputError, match="lacks p_roll"):
        tune_from_header({"Firmware revision": header["Firmware revision"]})


def test_the_firmwares_own_dumps_hold_the_tabled_defaults(shared):
    for name in ("cli_dump_defaults.txt", "cli_dump_defaults_4.6.0-dev.txt"):
        dump = read_tune(shared / "data/betaflight" / name)
        assert len(dump.stated) > 100
        assert list(dump.differences(Tune(dump.version))) == ["motor_pwm_protocol"]
        assert not [line for line in dump.unmodelled() if "not a known" in line]


def test_public_tunes(shared):
    old, dump, racer, sitl = sorted((shared / "data/configs").iterdir())
    with pytest.raises(InputError, match=r"3\.1\.7 is too old"):
        read_tune(old)
    assert read_tune(dump).settings["d_max_gain"] == 27
    assert read_tune(racer).settings["roll_rc_rate"] == 202
    assert "vbat_sag_compensation = 100" in read_tune(racer).unmodelled()
    assert read_tune(sitl).settings["dyn_notch_count"] == 0


def test_real_headers(shared):
    def from_log(name):
        return tune_from_header(read_log(shared / "data/logs" / name)[0].header)

    new, old = from_log("bf4.5.1_erpm.bfl"), from_log("bf4.2.8_single.bbl")
    assert new.settings.axes("f_{}") == (270, 281, 270)
    assert (new.settings["feedforward_averaging"], new.settings["tpa_mode"]) == ("2_POINT", "D")
    assert new.settings.idle_rpm == 3500
    assert "set dterm_lowpass_type = BIQUAD" in old.text()
    # That header reports a cutoff of 100 Hz on its 250 Hz link.
    assert 1.5 * 250 / (1 + old.settings["rc_smoothing_auto_factor"] / 10) == pytest.approx(
        100, 0.02
    )


def test_a_blackbox_log_is_named_as_such(tmp_path):
    (tmp_path / "a.bbl").write_bytes(b"H Product:Blackbox flight data recorder\nI\xff\xfe")
    with pytest.raises(InputError, match="a blackbox log"):
        load_tune(tmp_path / "a.bbl")
