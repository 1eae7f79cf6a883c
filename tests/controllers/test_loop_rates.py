import pytest

import harness
from harness.controllers.base import load_controller
from harness.core.errors import InputError


@pytest.mark.parametrize("loop_hz", [500, 8000])
def test_a_scenario_rate_that_a_policy_cannot_fly_is_refused_unless_it_has_its_own(loop_hz):
    scenario = harness.load("payload_163g", {"loop_hz": loop_hz})
    with pytest.raises(InputError, match="give this controller `loop_hz: 1000`"):
        load_controller(scenario, "raearl")
    scenario = harness.load(scenario, {"controllers.raearl.loop_hz": 1000})
    rates = [load_controller(scenario, name).loop_hz for name in scenario.controllers]
    assert rates == [1000, loop_hz, loop_hz]


def test_a_sweep_over_such_rates_is_refused_before_it_flies(cli, tmp_path):
    result = cli("sweep", "payload_163g", "--over", "loop_hz=1000,500", "--out", "out")
    assert (result.returncode, "made for 1000 Hz" in result.stderr) == (2, True)
    assert not (tmp_path / "out").exists()
