import numpy as np
import pytest

from harness import InputError
from harness.core.rates import RateCurve
from harness.logs.sticks import read_sticks

CLEAN = "t_s,roll,pitch,yaw,throttle\n0,0.5,-0.25,0,0.3\n0.004,0.1,-0.25,0.001,0.5\n"


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "sticks é.csv").write_bytes(text.encode())
        return read_sticks(tmp_path / "sticks é.csv", None, RateCurve())

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.upper().replace(",", ", ").replace("0.001", "1E-3"),
        "My flight,,,,\n,,,,\n" + CLEAN.replace("0.3\n", "0.3\n\n") + ",,,,\n",
        '"t_s","roll","pitch","yaw","throttle"\n0,"0,5","-0,25",0,"0,3"\n"0,004","0,1","−0,25","0,001","0,5"',
        '"a, b",t_s,roll,pitch,yaw,throttle\n9,0,0.5,-0.25,0,0.3\n9,0.004,0.1,-0.25,0.001,0.5',
        "note,throttle,yaw,pitch,roll,t_s\nup,0.3,0,-0.25,0.5,7\n,0.5,0.001,-0.25,0.1,7.004\n",
    ],
)
def test_every_way_of_saving_gives_the_same_sticks(read, text):
    expected = np.linspace([0.5, -0.25, 0, 0.3], [0.1, -0.25, 0.001, 0.5], 5)
    assert read(text) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace(".", ","), ":2: 8 values under 5 headings; with decimal commas"),
        (CLEAN.replace("yaw", "rudder"), ":1: no column yaw"),
        (CLEAN.replace("0.1,", "1500,"), ":3: roll: must be from -1 to 1, but is 1500"),
        (CLEAN.replace("0.3", "-0.3"), ":2: throttle: must be from 0 to 1"),
        (CLEAN.replace("0.004", "0"), ":3: t_s: must be later"),
        (CLEAN.replace("0.001", "nan"), ":3: yaw: expected a number, but found 'nan'"),
        (CLEAN.replace(",0.5\n", "\n"), ":3: throttle: expected a number"),
        (CLEAN.replace("0.004", "4000"), "is t_s in seconds"),
        (CLEAN.replace("0.004", "#REF!"), ":3: t_s: expected a number"),
        (CLEAN[:28], "no rows"),
    ],
)
def test_a_bad_file_is_refused_by_line(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_a_stick_file_has_no_second_flight(tmp_path):
    (tmp_path / "sticks.csv").write_text(CLEAN)
    with pytest.raises(InputError, match="no flight 2"):
        read_sticks(tmp_path / "sticks.csv", 2, RateCurve())
