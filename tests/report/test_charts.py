"""What the charts draw, in a real browser."""

import json
import re

import numpy as np
import pytest

from harness.core.flights import Trace
from harness.jobs.publish import publish
from harness.report import plots
from harness.report.packing import ChartData
from tests.judge.flights import flights, record

# Notes the corners of each line that is stroked from now on.
SPY = """async () => {
  const figure = document.querySelector("[data-plot]"), pen = CanvasRenderingContext2D.prototype;
  window.chart = await chartOf(figure);
  window.strokes = [];
  let path;
  const spies = {
    beginPath: () => { path = []; },
    moveTo: (x, y) => path.push([x, y]),
    lineTo: (x, y) => path.push([x, y]),
    stroke: () => path.length > 2 && strokes.push(path),
  };
  for (const [name, spy] of Object.entries(spies)) {
    const real = pen[name];
    pen[name] = function (...given) { spy(...given); return real.apply(this, given); };
  }
  chart.canvas.scrollIntoView();
  await new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)));
}"""
ON_SCREEN = """t => {
  const {left, top} = chart.canvas.getBoundingClientRect();
  return [left + chart.views[0].x.px(t), top + 60];
}"""
# The first panel's curves, read off its axes.
DRAWN = """() => {
  strokes.length = 0;
  chart.draw();
  const {x, y} = chart.views[0];
  return strokes.slice(0, 2).map(path => path.map(([px, py]) => [x.value(px), y.value(py)]));
}"""


def test_zoomed_curves_are_the_samples_in_traces_npz(tmp_path, browser):
    rng = np.random.default_rng(0)
    t_s = (np.arange(30_000) + rng.uniform(-0.1, 0.1, 30_000)) / 498  # a log's uneven clock
    setpoint = 300 * np.sin(t_s[:, None] * [7, 5, 3])
    rate = setpoint + rng.normal(0, 5, setpoint.shape)
    rate[12_345, 0] = 1500
    trace = Trace(t_s, {"setpoint_dps": setpoint, "rate_dps": rate}, "typical")
    publish(record({"a": flights([1.0], traces=[trace])}), tmp_path)
    with np.load(tmp_path / "traces.npz") as stored:
        t_s = stored["a/0/t_s"]
        wanted = [stored[f"a/0/{signal}"][:, 0] for signal in ("setpoint_dps", "rate_dps")]
    browser.open(tmp_path)
    browser.call(SPY)
    assert np.max(browser.call(DRAWN)[1]) == pytest.approx(1500, abs=0.05)

    start, end = (browser.call(ON_SCREEN, at_s) for at_s in (30, 31))
    for action, place in (("Pressed", start), ("Moved", end), ("Released", end)):
        browser.mouse(action, *place)
    for curve, values in zip(browser.call(DRAWN), wanted, strict=True):
        times, drawn = np.transpose(curve)
        assert times[[0, -1]] == pytest.approx([30, 31], abs=0.1)
        rows = np.abs(t_s - times[0]).argmin() + np.arange(len(times))
        assert times == pytest.approx(t_s[rows], abs=1e-5)
        assert drawn == pytest.approx(values[rows], abs=0.051)

    browser.mouse("Moved", *browser.call(ON_SCREEN, 30.5), button="none")
    readout = browser.call("() => chart.readout.innerText")
    at_s, *shown = map(float, re.findall(r"-?\d+\.?\d*", readout))
    row = np.abs(t_s - at_s).argmin()
    assert "roll, deg/s" in readout and at_s == pytest.approx(30.5, abs=0.01)
    assert shown == pytest.approx([values[row] for values in wanted], abs=0.11)
    assert browser.console() == []


def test_gaps_wrecks_and_tiny_values_reach_the_page(tmp_path, browser):
    calm = np.sin(np.arange(3000) / 50)
    gaps = np.where(np.arange(3000) % 9, calm, np.nan)
    arrays = [gaps, 1e-9 * calm, np.r_[calm, 1e6], np.r_[calm, 1e35], np.r_[calm, np.inf], 0 * calm]
    data = ChartData()
    data.add(plots.chart([plots.line(each, each, "") for each in arrays], "", ""))
    publish(record({}), tmp_path)
    browser.open(tmp_path)
    for packed, values in zip(json.loads(data.to_json())["arrays"], arrays, strict=True):
        found = browser.call("async a => JSON.stringify([...await unpackArray(a)])", packed)
        wanted = np.where(np.isfinite(values), values, np.nan)
        close = pytest.approx(wanted, rel=1e-6, abs=0.01 * np.nanmax(wanted[:3000]), nan_ok=True)
        assert np.array(json.loads(found), float) == close
