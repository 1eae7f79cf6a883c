import csv

import numpy as np
import pytest

from harness.core.csv_file import write_columns, write_csv


def test_text_never_becomes_a_formula_and_numbers_stay_numbers(tmp_path):
    text = ["=1+1", " @x", "-a", "a;=1", 'é,"b"']
    write_csv(tmp_path / "a.csv", text, [[-1.5, np.float32(0.1), np.nan, None, np.True_]])
    with (tmp_path / "a.csv").open(encoding="utf-8", newline="") as file:
        header, row = csv.reader(file)
    assert header == ["'=1+1", "' @x", "'-a", "a;'=1", 'é,"b"']
    assert row == ["-1.5", "0.1", "", "", "1"]


def test_columns_read_back_with_the_precision_of_their_type(tmp_path):
    random = np.random.default_rng(0)
    values = random.standard_normal(10_000) * 10.0 ** random.integers(-14, 14, 10_000)
    values = np.r_[values, 0.99999999, -9999999.7, 999999999999999.9, np.zeros(5000), np.nan, -1e30]
    t_us = 1.7e12 + 312.5 * np.arange(len(values))
    write_columns(tmp_path / "a.csv.gz", {"t_us": t_us, "x": values})
    read = np.loadtxt(tmp_path / "a.csv.gz", delimiter=",", skiprows=1)
    assert (read[:, 0] == t_us).all()
    assert read[:, 1] == pytest.approx(values, rel=2e-7, abs=0, nan_ok=True)


def test_numbers_are_short(tmp_path):
    columns = {"t": np.arange(3.0), "x": np.array([1500, -0.1, 1 / 3]), "on": np.arange(3) == 1}
    write_columns(tmp_path / "a.csv", columns)
    assert (tmp_path / "a.csv").read_text() == "t,x,on\n0,1500.0,0\n1,-0.1,1\n2,0.33333334,0\n"
