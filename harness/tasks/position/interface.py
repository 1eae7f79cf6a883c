"""What the position task gives its controllers, and takes from them."""

from dataclasses import replace
from functools import partial

import numpy as np

from harness.controllers.base import Controller, Interface
from harness.controllers.betaflight.kind import AcroInterface
from harness.controllers.cascade import SETPOINT, CascadeInterface
from harness.core.arrays import Floats32
from harness.core.betaflight import Tune
from harness.core.position_inputs import INPUTS, OPTIONAL_INPUTS, WIDTHS
from harness.sim.envelope import envelope
from harness.tasks import TASKS
from harness.tasks.position.envelope import position_envelope
from harness.tasks.position.scenario import PositionScenario

BASELINES = ("geometric", "indi")


def interface(scenario: PositionScenario) -> CascadeInterface:
    def baselines(gives_rates: bool) -> dict[str, partial[Controller]]:
        return {name: partial(_baseline, name, gives_rates) for name in BASELINES}

    rate_task = TASKS["rate_tracking"]
    inner = rate_task.interface(
        rate_task.schema.model_construct(airframe=scenario.airframe, loop_hz=scenario.loop_hz)  # type: ignore[call-arg]
    )
    assert isinstance(inner, AcroInterface)
    outer = Interface(
        task=scenario.task,
        inputs=INPUTS,
        optional_inputs=OPTIONAL_INPUTS,
        output=SETPOINT,
        output_width=4,
        sample=_sample,
        scripted=baselines(gives_rates=True),
        aircraft=partial(position_envelope, scenario),
    )
    return CascadeInterface(
        task=scenario.task,
        inputs=INPUTS,
        optional_inputs=OPTIONAL_INPUTS,
        output="motors",
        output_width=4,
        sample=_sample,
        scripted=baselines(gives_rates=False),
        loop_hz=scenario.loop_hz,
        yaw_reversed=scenario.airframe.yaw_reversed,
        aircraft=partial(position_envelope, scenario),
        warnings=inner.warnings,
        outer=outer,
        inner=replace(
            inner, aircraft=partial(envelope, scenario), tune_notes=_no_notes, warnings=()
        ),
    )


def _no_notes(tune: Tune) -> list[str]:
    """A position loop asks for rates, so a tune's stick curve has no bearing on it."""
    return []


def _baseline(name: str, gives_rates: bool, hz: float) -> Controller:
    # Imported late, so that `harness check` does not wait for Numba.
    from harness.tasks.position.baselines.controller import Baseline

    return Baseline(hz, incremental=name == "indi", gives_rates=gives_rates)


def _sample(random: np.random.Generator, rows: int) -> dict[str, Floats32]:
    """Near a hover, since saturated motors would look alike whatever the other rows held."""
    near = {name: random.normal(0, 0.03, (rows, width)) for name, width in WIDTHS.items()}
    attitude = near["attitude"] + [1, 0, 0, 0]
    near["attitude"] = attitude / np.linalg.norm(attitude, axis=1, keepdims=True)
    near["accel_mps2"] += [0, 0, 9.8]
    near["rotor_rpm"] = 10_000 * (1 + near["rotor_rpm"])
    return {name: values.astype(np.float32) for name, values in near.items()}
