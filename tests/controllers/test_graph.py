"""Graphs as compiled code, against ONNX Runtime."""

import gc
import logging
import re
import weakref
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from llvmlite import binding  # noqa: TID251

from firmware_bridge.policy.file import cpu_session, open_policy
from harness.controllers.base import load_controller
from harness.controllers.graph import assembly, compiled, maths
from harness.controllers.graph.assembly import compile_graph
from harness.controllers.graph.controller import GraphController
from harness.controllers.graph.machine import LinkedCode, Processor, this_processor
from harness.controllers.onnx import OnnxController
from harness.core.errors import InputError
from harness.core.shipped import locate
from harness.scenario.draw import draw
from harness.scenario.load import load_scenario
from harness.tasks.rate.loop import batch
from harness.tasks.rate.loop.stepped import fly_stepped
from tests.controllers.operators import DELEGATED, OWN, WIDTH, model_of
from tests.firmware_bridge import graphs
from tests.scenarios import small

LIBRARY = ["y = Sin(x)", "y = Cos(x)", "a = Abs(x) y = Log(a)"]
BAD = [np.nan, np.inf, -np.inf]


def both(cases, inputs):
    model = model_of(cases)
    session, state = cpu_session(model.SerializeToString()), np.zeros((1, 1), np.float32)
    wanted = np.vstack([session.run(None, {"x": x[None], "state": state})[1] for x in inputs])
    size = wanted.shape[1]
    widths = {"x": WIDTH, "state": size}, {"out": WIDTH, "next_state": size}
    code = LinkedCode(compile_graph(model, *widths, this_processor()))
    policy = SimpleNamespace(inputs=widths[0], outputs=widths[1], adapts_s=0)
    controller = GraphController(policy, 1, code)
    controller.reset({"x": inputs})
    controller.step({"x": inputs})
    return controller.states(), wanted


def test_operators_match_onnx_runtime():
    inputs = np.float32(np.random.default_rng(0).normal(0, 1.5, (50, WIDTH)))
    np.testing.assert_allclose(*both(OWN + LIBRARY, inputs), rtol=3e-6, atol=3e-6)


def test_nan_and_infinity_come_through_as_in_onnx_runtime():
    inputs = np.float32(np.random.default_rng(0).normal(0, 1.5, (4 * WIDTH, WIDTH)))
    for row, bad in enumerate(np.repeat(BAD, WIDTH)):
        inputs[row, row % WIDTH] = bad
    # In these ONNX Runtime may drop a NaN, which here is always passed on.
    stricter = [case for case in OWN if re.search(r"ReduceM(ax|in)|Clip\(x, a\)", case)]
    cases = [case for case in OWN + LIBRARY if case not in stricter]
    np.testing.assert_allclose(*both(cases, inputs), rtol=3e-6, atol=3e-6)
    found, _ = both(stricter, inputs[:WIDTH])
    assert (np.isnan(found).sum(1) == 2 + WIDTH).all()


def test_exponentials_hold_over_the_whole_range():
    sizes = np.append(np.geomspace(1e-30, 3e38, 20 * WIDTH), np.linspace(0, 110, 20 * WIDTH))
    x = np.float32([sizes, -sizes]).reshape(-1, WIDTH)
    found, _ = both(["y = Exp(x)", "y = Tanh(x)", "y = Sigmoid(x)"], x)
    with np.errstate(over="ignore"):
        exact = x.astype(float)
        wanted = np.float32(np.hstack([np.exp(exact), np.tanh(exact), 1 / (1 + np.exp(-exact))]))
    np.testing.assert_allclose(found, wanted, rtol=1e-6, atol=1e-38)


@pytest.mark.parametrize("case", [case for case in DELEGATED if "Sin" not in case][:3])
def test_other_operators_are_named(case):
    with pytest.raises(InputError, match=r"no kernel for its use of (Erf|Greater|ArgMax)"):
        both([case], np.ones((1, WIDTH), np.float32))


def random_policy(path, random):
    """Layers of any width and sparseness, with branches, a state and an extra output."""
    widths = {"observation": random.integers(1, 20), "state": random.integers(0, 20)}
    inputs, nodes, constants = {name: int(n) for name, n in widths.items()}, [], {}

    def node(kind, *given, width=None):
        nodes.append((name := f"n{len(nodes)}", kind, " ".join(given)))
        widths[name] = width or widths[given[0]]
        return name

    def constant(values):
        constants[name := f"c{len(constants)}"] = values
        return name

    def layer(source, width):
        shape = widths[source], width
        kept = random.random(shape) < random.choice([0, 0.1, 0.6, 1, 1])
        weights = constant(kept * random.normal(0, shape[0] ** -0.5, shape))
        return node("Gemm", source, weights, constant(random.normal(0, 0.3, width)), width=width)

    last = layer("observation", 9)
    if inputs["state"]:
        last = node("Add", last, layer("state", 9))
    for _ in range(6):
        other = layer(random.choice([name for name in widths if widths[name]]), widths[last])
        last = node(random.choice(["Add", "Sub", "Mul", "Max", "Min"]), last, other)
        last = node(random.choice(["Relu", "Tanh", "Sigmoid", "Elu", "Softmax", "Abs"]), last)
        last = layer(last, int(random.integers(1, 50)))
    kept = node("Tanh", layer(last, inputs["state"])) if inputs["state"] else "state"
    ends = {"action": layer(last, 3), "next_state": kept, "extra": last}
    nodes += [(name, "Identity", source) for name, source in ends.items()]
    outputs = {name: int(widths[source]) for name, source in ends.items()}
    return open_policy(graphs._save(path, nodes, inputs, outputs, constants))


@pytest.mark.parametrize("seed", range(8))
def test_random_graphs_match_and_each_row_is_its_own(seed, tmp_path):
    random = np.random.default_rng(seed)
    policy = random_policy(tmp_path / "p.onnx", random)
    # Every other one has the narrower tiles of a processor with fewer registers.
    features = this_processor().features
    processor = replace(
        this_processor(), features=features.replace("+avx512", "-+"[seed % 2] + "avx512")
    )
    code = LinkedCode(
        compile_graph(onnx.load(policy.path), policy.inputs, policy.outputs, processor)
    )
    ours, alone = (GraphController(policy, 1, code) for _ in range(2))
    theirs, count = OnnxController(policy, 1), int(random.integers(3, 70))
    steps = np.float32(random.normal(0, 1, (12, count, policy.inputs["observation"])))
    steps[6, -2, 0] = random.choice(BAD)  # beside the row that is also flown alone
    for controller, rows in ((ours, count), (theirs, count), (alone, 1)):
        controller.reset({"observation": steps[0, :rows]})
    for number, step in enumerate(steps):
        some = np.append(random.permutation(count - 1)[: count // 3], count - 1)
        rows = some if number % 2 else None
        observed = {"observation": step if rows is None else step[rows]}
        command = ours.step(observed, rows)
        close = {"rtol": 1e-4, "atol": 1e-5}
        np.testing.assert_allclose(command, theirs.step(observed, rows), **close)
        np.testing.assert_allclose(ours.extras["extra"], theirs.extras["extra"], **close)
        np.testing.assert_allclose(ours.states(), theirs.state, **close)
        np.testing.assert_array_equal(alone.step({"observation": step[-1:]}), command[-1:])


@pytest.mark.parametrize("seed", range(4))
def test_a_state_may_be_rearranged_in_any_way_while_outputs_read_it(seed):
    random = np.random.default_rng(seed)
    order = random.integers(0, 14, 12)
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 17]>
        moves (float[1, 2] x, float[1, 12] state)
            => (float[1, 2] out, float[1, 12] next_state, float[1, 12] before)
        <int64[12] order = {{{", ".join(map(str, order))}}}>
        {{
            out = Neg(x) before = Identity(state) known = Concat <axis = 1> (state, x)
            next_state = Gather <axis = 1> (known, order)
        }}
    """)
    widths = {"x": 2, "state": 12}, {"out": 2, "next_state": 12, "before": 12}
    code = LinkedCode(compile_graph(model, *widths, this_processor()))
    policy = SimpleNamespace(inputs=widths[0], outputs=widths[1], adapts_s=0)
    controller, state = GraphController(policy, 1, code), random.random((20, 12), np.float32)
    controller.reset({"x": state})
    controller.set_states(state)
    for x in random.random((3, 20, 2), np.float32):
        controller.step({"x": x})
        np.testing.assert_array_equal(controller.extras["before"], state)
        state = np.hstack([state, x])[:, order]
        np.testing.assert_array_equal(controller.states(), state)


@pytest.mark.parametrize(
    ("triple", "name"),
    [
        ("aarch64-unknown-linux-gnu", "cortex-a72"),
        ("arm64-apple-darwin", "apple-m1"),
        ("x86_64-pc-windows-msvc", "x86-64"),
    ],
)
def test_it_compiles_for_other_computers(triple, name):
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    try:
        binding.Target.from_triple(triple)
    except RuntimeError:
        pytest.skip(f"this llvmlite cannot compile for {triple}")
    widths = {"x": WIDTH, "state": 1}, {"out": WIDTH, "next_state": WIDTH + 9}
    model = model_of(["y = Tanh(x)", "y = MatMul(x, sparse)"])
    assert (
        b"step" in compile_graph(model, *widths, Processor(triple, name, "")).object_file.tobytes()
    )


@pytest.mark.parametrize(
    ("scenario", "policy"),
    [
        ("payload_163g", "raearl_nf1"),
        ("payload_163g", "raearl_general"),
        ("payload_163g", "dual_nf1"),
        ("position_learned", "raearl_position"),
        ("delivery", "rmaddpg_delivery"),
    ],
)
def test_shipped_policies_pass_the_check(scenario, policy):
    sets = [f"controllers={{it: {{policy: {policy}}}}}", "gates=[]"]
    assert isinstance(load_controller(load_scenario(scenario, sets), "it").start(), GraphController)


@pytest.fixture
def forget(monkeypatch, tmp_path):
    """An empty cache of graphs, and a function that does what starting a new process does."""
    monkeypatch.setattr(compiled, "cache_folder", lambda kind: tmp_path / kind)
    monkeypatch.setattr(compiled, "_kept", {})
    return compiled._kept.clear


def flying(policy, **keys):
    scenario = small(controllers={"it": {"policy": policy}}, **keys)
    return load_controller(scenario, "it"), draw(scenario)


@pytest.mark.parametrize("props_out", [False, True])
def test_flights_are_the_same_however_they_are_flown(props_out, forget, monkeypatch):
    loaded, episodes = flying("raearl_nf1", episodes=70, airframe__yaw_reversed=props_out)
    cold = loaded.fly(episodes).metrics
    forget()
    monkeypatch.setattr(assembly, "compile_graph", None)
    assert isinstance(loaded.start(), GraphController)
    np.testing.assert_equal(loaded.fly(episodes).metrics, cold)
    np.testing.assert_equal(fly_stepped(episodes, loaded.start()).metrics, cold)
    alone = loaded.fly(episodes.subset([37]), traced=True).metrics
    np.testing.assert_equal(alone, {name: values[[37]] for name, values in cold.items()})
    in_runtime = fly_stepped(episodes.subset([0, 69]), loaded.in_onnx_runtime()).metrics
    np.testing.assert_allclose(in_runtime["mae_dps"], cold["mae_dps"][[0, 69]], rtol=2e-3)


@pytest.mark.parametrize("most_rows", [10**6, 500])
def test_a_trace_has_the_extra_outputs_that_stepping_from_python_gives(most_rows, monkeypatch):
    monkeypatch.setattr(batch, "MAX_TRACE_ROWS", most_rows)
    loaded, episodes = flying("dual_nf1", episodes=2)
    found = loaded.fly(episodes, traced=True).traces[1].signals
    assert np.ptp(found["policy.blend"]) > 0
    wanted = fly_stepped(episodes, loaded.start(), traces=True).traces[1].signals
    np.testing.assert_equal(found, wanted)
    alone = loaded.fly(episodes.subset([1]), traced=True).traces[0].signals
    np.testing.assert_equal(alone, wanted)


@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_cached_graph_that_is_cut_short_is_compiled_again(kept, forget, tmp_path):
    loaded, _ = flying(counting(tmp_path / "p.onnx", ("motors", "Tanh", "state")))
    loaded.start()
    [file] = (tmp_path / "graphs").iterdir()
    whole = file.read_bytes()
    file.write_bytes(whole[: int(kept * len(whole))])
    forget()
    assert isinstance(loaded.start(), GraphController) and file.stat().st_size == len(whole)


def test_code_can_be_freed_by_the_garbage_collector():
    widths = {"x": WIDTH, "state": 1}, {"out": WIDTH, "next_state": WIDTH}
    code = LinkedCode(compile_graph(model_of(["y = Exp(x)"]), *widths, this_processor()))
    code.cycle, alive = code, weakref.ref(code)
    del code
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize(
    ("function", "wrong", "why"),
    [
        ("Relu", lambda x: x, "Its commands differ"),
        ("Mul", lambda a, b: a * b * 1.01, "differ"),
        ("Relu", lambda x: (x > 0).choose(x, 0), "NaN and infinity"),
    ],
)
def test_code_that_is_wrong_does_not_fly(
    function, wrong, why, forget, monkeypatch, caplog, tmp_path
):
    nodes = [
        ("error", "Sub", "setpoint_dps gyro_dps"),
        ("turn", "Mul", "error dt"),
        ("next_state", "Add", "state turn"),
        ("part", "Relu", "error"),
        ("motors", "MatMul", "part mix"),
    ]
    inputs = {"setpoint_dps": 3, "gyro_dps": 3, "throttle": 1, "state": 3}
    constants = {"dt": 0.002, "mix": graphs.P * graphs.MIX}
    outputs = {"motors": 4, "next_state": 3}
    path = graphs._save(tmp_path / "p.onnx", nodes, inputs, outputs, constants, loop_hz=500)
    monkeypatch.setitem(maths.FUNCTIONS, function, wrong)
    with caplog.at_level(logging.INFO, compiled.__name__):
        assert isinstance(flying(path)[0].start(), OnnxController)
    assert why in caplog.text


def counting(path, *nodes, **constants):
    inputs = {"setpoint_dps": 3, "gyro_dps": 3, "throttle": 1, "state": 4}
    nodes = [("next_state", "Add", "state tick"), *nodes]
    outputs = {"motors": 4, "next_state": 4}
    return graphs._save(path, nodes, inputs, outputs, {"tick": 1e-3, **constants}, loop_hz=1000)


def test_a_policy_that_breaks_late_is_lost(tmp_path):
    """Its root becomes NaN after 2 s, and reaches the motors only through weights of zero."""
    nodes = [("left", "Sub", "two state"), ("root", "Sqrt", "left"), ("none", "MatMul", "root w")]
    nodes += [("motors", "Add", "none throttle")]
    path = counting(tmp_path / "p.onnx", *nodes, two=2, w=np.zeros((4, 4)))
    loaded, episodes = flying(path, episodes=2)
    assert isinstance(loaded.start(), GraphController)
    ours, theirs = loaded.fly(episodes), fly_stepped(episodes, loaded.in_onnx_runtime())
    assert ours.diverged.all()
    np.testing.assert_equal(ours.metrics, theirs.metrics)


@pytest.mark.parametrize(
    "nodes",
    [
        [("gate", "Sigmoid", "fall"), ("y", "Log", "gate")],
        [("gate", "Sigmoid", "fall"), ("y", "Div", "gate gate")],
        [("gate", "Sigmoid", "fall"), ("sum", "Add", "gate tiny"), ("y", "Div", "gate sum")],
    ],
)
def test_a_policy_that_breaks_late_in_onnx_runtime_alone_flies_there(nodes, tmp_path):
    """Its sigmoid is 0 there within 2 s, and is still above 0 when compiled."""
    nodes = [("fall", "Mul", "state rate"), *nodes, ("motors", "Mul", "y throttle")]
    loaded, _ = flying(counting(tmp_path / "p.onnx", *nodes, rate=-10, tiny=1e-12))
    assert isinstance(loaded.start(), OnnxController)


def test_other_graphs_fly_in_onnx_runtime(tmp_path, forget, monkeypatch):
    loaded, _ = flying(counting(tmp_path / "p.onnx", ("motors", "Erf", "state")))
    assert isinstance(loaded.start(), OnnxController)
    monkeypatch.setattr(assembly, "MOST_PRODUCT_TERMS", 1000)
    assert isinstance(flying(locate("policy", "raearl_nf1"))[0].start(), OnnxController)


def test_a_graph_that_mixes_rows_is_refused(tmp_path):
    nodes = [("all", "ReduceSum", "throttle"), ("motors", "Add", "state all")]
    with pytest.raises(InputError, match="flown alone"):
        flying(counting(tmp_path / "p.onnx", *nodes))
