"""The C of single operators against ONNX Runtime."""

import numpy as np
import pytest

from firmware_bridge.policy.file import cpu_session
from harness.jobs.export.c.host import CompiledC
from harness.jobs.export.c.interface import StepFunction
from harness.jobs.export.c.source import write_c
from tests.controllers.operators import DELEGATED, OWN, SEQUENCE, WIDTH, model_of

RANDOM = np.random.default_rng(0)


def both(cases, inputs):
    """The C, and the results of it and of ONNX Runtime."""
    model = model_of(cases)
    session = cpu_session(model.SerializeToString())
    state = np.zeros((1, 1), np.float32)
    wanted = np.vstack([session.run(None, {"x": x[None], "state": state})[1] for x in inputs])
    limits = [-9.0] * WIDTH, [9.0] * WIDTH
    interface = StepFunction({"x": WIDTH}, "out", WIDTH, wanted.shape[1], limits, 1.0, False, "")
    source = write_c(model, interface)
    compiled = CompiledC(source, ["-pedantic"])
    found = compiled.run({"x": inputs, "state": np.zeros_like(wanted)})["next_state"]
    return source, found, wanted


@pytest.mark.parametrize(
    ("cases", "delegates"), [(OWN, False), (DELEGATED, True), ([SEQUENCE], True)]
)
def test_operators_match_onnx_runtime(cases, delegates):
    source, found, wanted = both(cases, np.float32(RANDOM.normal(0, 1.5, (50, WIDTH))))
    assert source.needs_c_library == delegates
    np.testing.assert_allclose(found, wanted, rtol=3e-6, atol=3e-6)


def test_no_operator_turns_a_nan_into_a_number():
    uses = [f"{name}(a)" for name in ("Relu", "Sigmoid", "Tanh", "Exp", "Elu", "ReduceMax")]
    uses += ["Clip(a, low, high)", "Max(a, low)", "Max(low, a)", "Min(a, low)", "Min(low, a)"]
    inputs = np.full((1, WIDTH), -1, np.float32)
    _, found, _ = both([f"a = Sqrt(x) y = {use}" for use in uses], inputs)
    assert np.isnan(found).all()
