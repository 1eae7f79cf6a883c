"""A policy's machine code: from the cache or the compiler, and checked before it is trusted."""

import hashlib
import logging
from contextlib import suppress
from pathlib import Path
from threading import Lock
from zipfile import BadZipFile

import numpy as np
from numpy.lib.npyio import NpzFile

from firmware_bridge.policy.file import PolicyFile, Runner, Tensors
from harness.controllers.base import Interface
from harness.controllers.graph.agreement import COMMAND_TOLERANCE, Agreement, command_limits
from harness.controllers.graph.controller import GraphController
from harness.controllers.graph.machine import VECTOR_LANES, LinkedCode, MachineCode, this_processor
from harness.controllers.rows import ROUNDING, sample_inputs
from harness.core.errors import InputError
from harness.core.files import cache_folder, replacing

logger = logging.getLogger(__name__)

_ROWS, _STEPS = 3 * VECTOR_LANES + 1, 50  # of the check; a lone row has kernels of its own
_FAR_ROWS, _FAR_STATES = 1024, (0.1, 1000)
_MOST_KEPT = 32  # graphs in this process; a training run makes one at each evaluation
_kept: dict[str, LinkedCode | None] = {}
_lock = Lock()


def trusted_code(policy: PolicyFile, yaw_reversed: bool, interface: Interface) -> LinkedCode | None:
    """The policy for these propellers; None if it is to run in ONNX Runtime."""
    key = repr((policy.sha256, yaw_reversed, policy.task, policy.inputs, policy.outputs))
    with _lock:
        if key not in _kept:
            code = _cached(policy, yaw_reversed, key)
            linked = None if isinstance(code, str) else LinkedCode(code)
            why = disagreement(policy, yaw_reversed, interface, linked) if linked else code
            logger.info("%s runs %s", policy.path, f"in ONNX Runtime: {why}" if why else "compiled")
            if len(_kept) == _MOST_KEPT:
                del _kept[next(iter(_kept))]
            _kept[key] = None if why else linked
        return _kept[key]


def _cached(policy: PolicyFile, yaw_reversed: bool, key: str) -> MachineCode | str:
    """The code, or why there is none. Both are kept, so that the graph is read only once."""
    sources = [file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py"))]
    digest = hashlib.sha256(b"".join([repr((key, this_processor())).encode(), *sources]))
    file = cache_folder("graphs") / f"{digest.hexdigest()[:32]}.npz"
    with suppress(OSError, BadZipFile), file.open("rb") as opened, NpzFile(opened) as stored:
        return str(stored["why"]) if "why" in stored else MachineCode(**stored)
    try:
        code: MachineCode | str = _compiled(policy, yaw_reversed)
    except InputError as error:
        code = str(error)
    except Exception as error:  # ONNX Runtime can run it anyway. Not kept, as the cause may pass.
        return repr(error)
    with suppress(OSError):  # a cache that cannot be written costs only time
        file.parent.mkdir(parents=True, exist_ok=True)
        with replacing(file) as temporary:
            np.savez(temporary, **({"why": code} if isinstance(code, str) else vars(code)))
    return code


def _compiled(policy: PolicyFile, yaw_reversed: bool) -> MachineCode:
    import onnx

    from harness.controllers.graph.assembly import compile_graph
    from harness.controllers.graph.propellers import reverse_yaw

    model = onnx.load_model_from_string(policy.model)
    if yaw_reversed != policy.yaw_reversed:
        reverse_yaw(model, yaw_reversed)
    return compile_graph(model, policy.inputs, policy.outputs, this_processor())


def disagreement(
    policy: PolicyFile, yaw_reversed: bool, interface: Interface, code: LinkedCode
) -> str:
    """How the code differs from ONNX Runtime; empty if it does not.

    It keeps its own state through some steps, is given NaN and infinity, and is then put in
    states that only a longer flight would reach.
    """
    reference, controller = policy.for_propellers(yaw_reversed), GraphController(policy, 0, code)
    output, random = next(iter(policy.outputs)), np.random.default_rng(0)
    names = [name for name in policy.inputs if name != "state"]
    sizes = np.geomspace(1, 100, _ROWS, dtype=np.float32)[:, None]  # from a hover to a flip

    def inputs() -> Tensors:
        calm = sample_inputs(interface, random, _ROWS)
        return {name: calm[name] * sizes for name in names}

    def step(feeds: Tensors) -> Tensors:
        command = controller.step(feeds)
        return {output: command, "next_state": controller.states(), **controller.extras}

    controller.reset(inputs())
    agreement = Agreement(policy, reference)
    watched = agreement.watching(step)
    for _ in range(_STEPS):
        watched(inputs() | {"state": controller.states()})
    if problem := agreement.problem():
        return problem

    feeds = inputs() | {"state": controller.states()}
    for row, bad in enumerate([np.nan, np.inf, -np.inf] * (_ROWS // 4)):
        values = feeds[names[row // 3 % len(names)]]
        values[row, random.integers(values.shape[1])] = bad
    wanted, found = reference(feeds), step(feeds)
    for name in wanted:
        if not np.array_equal(np.isfinite(found[name]), np.isfinite(wanted[name])):
            return f"NaN and infinity reach its {name} in another way."
    for name in controller.extras:
        if not np.allclose(found[name], wanted[name], COMMAND_TOLERANCE, COMMAND_TOLERANCE, True):
            return f"Its {name} differs by over {COMMAND_TOLERANCE:g}."
    return _far_from_rest(policy, reference, interface, controller)


def _far_from_rest(
    policy: PolicyFile, reference: Runner, interface: Interface, controller: GraphController
) -> str:
    """Saturated functions round differently, which a quotient, root or logarithm can magnify.

    ONNX Runtime's sigmoid reaches 0 and its tanh passes 1, so it may give NaN where this does not.
    """
    output, random = next(iter(policy.outputs)), np.random.default_rng(0)
    calm = sample_inputs(interface, random, _FAR_ROWS)
    sizes = random.permutation(np.geomspace(1, 100, _FAR_ROWS, dtype=np.float32))[:, None]
    feeds = {name: calm[name] * sizes for name in policy.inputs if name != "state"}
    shares = random.uniform(-1, 1, (_FAR_ROWS, policy.inputs["state"]))
    shares[::2] = abs(shares[::2])  # as clocks and variances are
    states = (shares * np.geomspace(*_FAR_STATES, _FAR_ROWS)[:, None]).astype(np.float32)
    controller.reset(feeds)
    controller.set_states(states)
    found = {output: controller.step(feeds), "next_state": controller.states()}
    wanted = reference(feeds | {"state": states})
    for name, values in found.items():
        if (np.isfinite(values) & ~np.isfinite(wanted[name])).any():
            return f"Far from rest, its {name} can be finite where ONNX Runtime's is not."
    ours, theirs = np.clip([found[output], wanted[output]], *command_limits(policy))
    if not np.allclose(ours, theirs, ROUNDING, ROUNDING, True):
        return f"Far from rest, its commands differ by over {ROUNDING:g}."
    return ""
