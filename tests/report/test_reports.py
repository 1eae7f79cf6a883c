import json
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import typer
from markdown_it import MarkdownIt

from harness.cli.finish import finish
from harness.core.flights import Trace
from harness.jobs.publish import publish
from harness.report import wording
from harness.report.html import render_html
from harness.report.junit import render_junit
from harness.report.markdown import render_markdown
from harness.scenario.load import to_data
from tests.judge.flights import errors, flights, gate, record, trace
from tests.report.browser import plots_of
from tests.scenarios import small

AWKWARD = '</script><img src=x> <a href="y">[red]|*é*[a](b) @c\x1b[2J\n# \x00'


@pytest.fixture(scope="module")
def awkward():
    extra = {f"policy.{AWKWARD}": np.zeros((4000, 1)), "disturbance_nm": np.ones(4000)}
    facts = {AWKWARD: AWKWARD, "warnings": [AWKWARD]}
    flown = {
        AWKWARD: flights(errors(), traces=[trace(AWKWARD, **extra)], facts=facts),
        "b": flights(np.r_[np.nan, errors(127)], diverged=[0], traces=[trace()]),
    }
    gates = [gate(controller=AWKWARD, max=limit) for limit in (0.1, 9)]
    return record(flown, gates, AWKWARD, parameters={AWKWARD: errors(seed=1)})


def test_names_stay_text_in_html_and_in_plots(awkward):
    page = render_html(awkward)
    assert "<img src=x" not in page
    assert "\x00" not in page[: page.index("<script")]
    assert page.count("</script>") == 2
    assert page.index("FAIL</strong>") < page.index("<section")


def test_the_page_plots_what_the_traces_have(awkward):
    page = render_html(awkward)
    for title in (
        "Flights",
        "Spectra",
        "Spread over",
        "ranged parameter",
        "What flew",
    ):
        assert re.search(f"<h2>[^<]*{title}", page)
    axes = [panel.y.label for panel in plots_of(awkward)[0].panels]
    assert {"roll, deg/s", "yaw, deg/s", "disturbance, N m"} < set(axes)
    assert any(label.startswith("motors") for label in axes)
    assert any(label.endswith("(inside the controller)") for label in axes)


def test_names_stay_text_in_a_browser(awkward, tmp_path, browser):
    publish(awkward, tmp_path)
    browser.check(tmp_path)
    legend = browser.call("() => document.querySelector('.legend').textContent")
    assert '</script><img src=x> <a href="y">' in legend
    assert browser.call("() => document.querySelectorAll('img, main a').length") == 0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e38])
@pytest.mark.parametrize("clock", [np.arange(4000) / 1000, np.arange(4000) // 9 / 100, np.zeros(0)])
def test_wrecked_flights_and_odd_clocks_still_get_a_report(bad, clock):
    signals = {
        name: each[: len(clock)].astype(np.float32) for name, each in trace().signals.items()
    }
    signals["rate_dps"][500:] = signals["motors"][500:] = bad
    wreck = flights(np.full(32, bad), diverged=range(32), traces=[Trace(clock, signals)])
    flown = {"a": wreck, "stopped": flights([]), "b": flights(errors(32))}
    page = render_html(record(flown, [gate(max=1)], parameters={"latency_ms": errors(32)}))
    assert "a lost the aircraft in 32 of 32 episodes" in page


def test_names_stay_text_in_markdown(awkward):
    rendered = MarkdownIt("js-default", {"html": True}).render(render_markdown(awkward))
    assert not re.search(r"<(img|a|em|h1|/script)\b|@c", rendered)
    assert rendered.count("<td>") == 2 * 5 + 2 * 2
    assert "[red]|*é*[a](b)" in rendered


def test_markdown_opens_with_the_answer_and_shows_what_is_typed_as_code():
    flown = {"a": flights(errors()), "b": flights(9 * errors())}
    text = render_markdown(record(flown, [gate(max=9)], headline="Use `harness run`, not `b`."))
    rendered = MarkdownIt("js-default", {"html": True}).render(text)
    assert "<p>a is best" in rendered and "<code>harness run</code>, not `b`" in rendered


def test_junit_has_a_test_for_each_gate(awkward):
    suite = ElementTree.fromstring(render_junit(awkward))[0]
    # The third is for b, which no gate judges, and which lost an aircraft.
    assert [suite.get(key) for key in ("tests", "failures", "errors")] == ["3", "2", "0"]
    assert "b lost the aircraft in 1 of 128" in suite[2].find("failure").get("message")
    assert "over the limit" in suite.find("testcase/failure").get("message")


@pytest.mark.parametrize(
    ("more", "element"),
    [({}, "skipped"), ({"error": "x"}, "error"), ({"verdict": "fail"}, "failure")],
)
def test_junit_carries_a_verdict_that_no_gate_has(more, element):
    suites = ElementTree.fromstring(render_junit(record({}, **more)))
    assert suites.find(f"testsuite/testcase/{element}") is not None


def finished(capsys, records, as_json=False):
    with pytest.raises(typer.Exit) as stop:
        finish(records, [Path("out")] * len(records), as_json)
    return stop.value.exit_code, capsys.readouterr().out


def test_the_terminal_ends_with_the_verdict(awkward, capsys):
    status, text = finished(capsys, [awkward])
    assert status == 1
    assert re.match(r"FAIL .*\[red].*1 of 2 gates failed\. b lost the", text.splitlines()[-1])
    assert "b lost the aircraft in 1 of 128 episodes" in text
    assert "\x1b" not in text


def test_several_records_give_one_summary_and_the_worst_status(capsys):
    flown = {"a": flights(errors())}
    passed, failed = (record(flown, [gate(max=limit)]) for limit in (9, 0.1))
    assert finished(capsys, [passed, record(flown)])[0] == 0
    assert finished(capsys, [failed, record(flown, error="link lost")])[0] == 3
    status, text = finished(capsys, [passed, failed])
    assert (status, text.splitlines()[-1]) == (1, "FAIL 1 passed, 1 failed.")
    assert json.loads(finished(capsys, [passed], as_json=True)[1]) == passed.to_data()


def test_only_a_lead_beyond_noise_is_marked_best():
    def marked(factor):
        return "**" in render_markdown(
            record({"a": flights(errors()), "b": flights(errors(seed=1) * factor)})
        )

    assert (marked(1.02), marked(2)) == (False, True)


def test_the_page_says_what_flew_where_and_in_what_conditions():
    scenario = small(airframe__rotor__lag_ms=30, faults__wind__speed_mps={"uniform": [2, 6]})
    page = render_html(record({}, scenario=to_data(scenario)))
    assert "harness run, in the built-in simulator" in page
    conditions = page[page.index("<h2>Conditions") : page.index("<h2>Provenance")]
    for words in ("name nf1_550g", "lag 30 ms", "wind (speed 2 to 6 m/s)", "Latency"):
        assert words in conditions
    assert "payload" not in conditions


def test_a_scatter_of_many_episodes_shows_their_bulk_and_their_worst():
    values = errors(20_000)
    result = record({"a": flights(values)}, parameters={"x": errors(20_000, seed=1)})
    drawn = plots_of(result)[-1].panels[0].series[0].y
    assert np.percentile(drawn, [25, 75]) == pytest.approx(np.percentile(values, [25, 75]), rel=0.1)
    assert drawn.max() == values.max()


def test_a_single_episode_says_so():
    assert "judged by its value" in render_markdown(record({"a": flights([1.0])}, [gate(max=2)]))


def test_a_near_miss_shows_enough_digits():
    result = record({"a": flights([2.13004])}, [gate(max=2.13)]).gates[0]
    assert wording.measured(result).text == "2.13004"


def test_a_record_is_short_in_a_shell_and_a_table_in_a_notebook(awkward):
    result = record({"a": flights(errors())}, [gate(max=9)])
    assert repr(result) == "<Record of run 'example': pass. The gate passed.>"
    table = awkward._repr_html_()
    assert "<table>" in table and "<img" not in table and "<script" not in table
