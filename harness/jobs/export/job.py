"""Make an export, fly it beside the policy that it came from, and keep it only if it holds up."""

import hashlib
import json
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import onnx

from firmware_bridge.policy.envelope import EXPORTED_FOR, outside
from firmware_bridge.policy.file import (
    REJECTED,
    PolicyFile,
    Runner,
    Tensors,
    cpu_session,
    open_policy,
)
from firmware_bridge.runtimes import tensorrt as runtime_tensorrt
from firmware_bridge.runtimes.gpu import Gpu
from firmware_bridge.runtimes.runtime import ENGINE, onnx_runtime_name
from harness.controllers.compiler import c_compiler
from harness.controllers.graph.agreement import Agreement
from harness.controllers.graph.propellers import reverse_yaw
from harness.core.arrays import Floats32
from harness.core.errors import InputError, RigError, require_extra, suggest
from harness.core.files import new_output_folder, write_whole
from harness.core.flights import Flights
from harness.core.json_data import plain
from harness.core.shipped import locate
from harness.jobs.export import precision as precisions
from harness.jobs.export.c.chips import CHIPS
from harness.jobs.export.c.host import NATIVE, CompiledC
from harness.jobs.export.c.interface import interface_of
from harness.jobs.export.c.source import CExport, write_c
from harness.jobs.export.trial import EXPORT, ORIGINAL, Trial, default_scenario
from harness.jobs.publish import publish
from harness.jobs.run import provenance
from harness.judge.record import Record, build_record
from harness.scenario.common import Scenario
from harness.scenario.draw import draw
from harness.scenario.load import to_data

CALIBRATION_EPISODES = 32
_PRECISIONS = ("fp32", "fp16", "int8")


@dataclass
class _Artefact:
    """What a target makes of a graph."""

    files: dict[str, str | bytes]
    start: Callable[[], tuple[str, Runner]]  # the runtime that flies these files, and its name
    facts: dict[str, str] = field(default_factory=dict)
    threads: bool = True  # whether several may call that runtime at once
    c: CExport | None = None


def export(
    policy: Path | str,
    to: str,
    precision: str = "fp32",
    scenario: Scenario | None = None,
    sets: Sequence[str] = (),
    out: Path | None = None,
    mcu: str | None = None,
) -> tuple[Record, Path]:
    """The record of the check, and the folder with the export. One that fails is set aside.

    Without a `scenario` it flies in its task's own, changed by `sets`. With `mcu`, the C must
    also fit that processor, and fly alike on it.
    """
    for option, word, valid in (("--to", to, _TARGETS), ("--precision", precision, _PRECISIONS)):
        if word not in valid:
            raise InputError(f"{option} {word}: {suggest(word, valid)}")
    if to == "c" and precision != "fp32":
        raise InputError("the C export is float32, which a flight controller's FPU computes in")
    if mcu is not None:
        _require_chip(mcu := mcu.lower(), to)
    if to == "tensorrt":
        runtime_tensorrt.library()
    place = locate("policy", policy)
    original = open_policy(place)
    trial = Trial(original, scenario or default_scenario(original, sets))
    model = _graph(original, trial, precision)
    made = _TARGETS[to](model, original, trial)
    folder = new_output_folder(out, f"{place.stem}-{to}-{precision}")

    flights: dict[str, Flights] = {}
    details: dict[str, object] = {"to": to, "precision": precision, **made.facts}
    if trial.commands_motors:
        details["yaw_reversed"] = trial.yaw_reversed
    reference = original.for_propellers(trial.yaw_reversed)
    agreement, error, differs = Agreement(original, reference), None, ""
    try:
        runtime, run = made.start()
        episodes = draw(trial.scenario)
        flights[ORIGINAL] = trial.fly(episodes, lambda: reference, threads=True)
        flights[EXPORT] = trial.fly(episodes, lambda: agreement.watching(run), threads=made.threads)
        flights[EXPORT].facts |= {"kind": "policy", "runtime": runtime}
        if warnings := outside(original.trained_for, trial.envelope):
            flights[EXPORT].facts["warnings"] = warnings
        flights |= trial.fly_baselines(episodes)
        details["largest_difference"] = agreement.command_gap
        details["largest_state_difference"] = agreement.state_gap
        differs = agreement.problem() if precision == "fp32" else ""
        if mcu is not None and made.c is not None:
            from harness.jobs.export.c.mcu import check_on_chip

            on_chip = check_on_chip(made.c, mcu, original, trial)
            details["mcu"], differs = on_chip.details, f"{differs} {on_chip.problem}".strip()
            made.files["policy.h"] = on_chip.comment + made.c.files["policy.h"]
    except RigError as problem:
        error = f"the export was made but could not be flown, so it is unchecked: {problem}"
    record = build_record(
        f"{place.stem} to {to}, {precision}",
        "export",
        flights,
        trial.gates,
        scenario=to_data(trial.scenario),
        provenance=provenance(trial.scenario),
        error=error,
        verdict="fail" if differs else "ungated",
        headline=differs,
    )
    passed = record.verdict == "pass"
    kept = folder if passed else folder / REJECTED
    kept.mkdir(exist_ok=True)
    files = {}
    for name, content in made.files.items():
        write_whole(kept / name, content if passed else _unfit(name, content))
        digest = hashlib.sha256((kept / name).read_bytes()).hexdigest()
        files[(kept / name).relative_to(folder).as_posix()] = digest
    record = replace(record, details=plain(details | {"files": files}))
    publish(record, folder)
    return record, folder


def _require_chip(mcu: str, to: str) -> None:
    if mcu not in CHIPS:
        raise InputError(f"--mcu {mcu}: {suggest(mcu, CHIPS)}")
    if to != "c":
        raise InputError("--mcu checks the C export, so it needs --to c")
    require_extra("mcu", "unicorn")
    from harness.jobs.export.c.cortex_m import require_compiler

    require_compiler()


def _unfit(name: str, content: str | bytes) -> str | bytes:
    """A file that can be studied but not flown by mistake, wherever it is copied to.

    An engine needs no mark: it is loaded only beside the very graph that it was built from.
    """
    if isinstance(content, str):
        return f'#error "This export did not pass its check. Do not fly it."\n{content}'
    if name == ENGINE:
        return content
    model = onnx.load_model_from_string(content)
    model.metadata_props.add(key=REJECTED, value="true")
    return model.SerializeToString()


def _graph(original: PolicyFile, trial: Trial, precision: str) -> onnx.ModelProto:
    """The policy for the trial's rate and propellers, at this precision."""
    model = onnx.load_model_from_string(original.model)
    stated = {each.key: each.value for each in model.metadata_props}
    for earlier in (REJECTED, EXPORTED_FOR):  # this check decides anew
        stated.pop(earlier, None)
    if outside(original.trained_for, trial.envelope):  # so that `serve` can say so too
        stated[EXPORTED_FOR] = json.dumps(trial.envelope)
    onnx.helper.set_model_props(model, stated)
    if original.loop_hz is None:
        model.metadata_props.add(key="loop_hz", value=repr(trial.loop_hz))
    if trial.yaw_reversed != original.yaw_reversed:
        reverse_yaw(model, trial.yaw_reversed)
    if precision == "fp16":
        return precisions.to_fp16(model)
    if precision == "int8":
        return precisions.to_int8(model, _calibrate(model, original, trial))
    return model


def _calibrate(model: onnx.ModelProto, original: PolicyFile, trial: Trial) -> dict[str, Floats32]:
    """The largest size of each layer's inputs, on episodes that the check does not fly."""
    layers = precisions.layers_of(model)
    peaks = {layer.source: np.zeros(len(layer.weights), np.float32) for layer in layers}
    session = cpu_session(precisions.with_outputs(model, peaks).SerializeToString())
    names = list(dict.fromkeys([*original.outputs, *peaks]))

    def recording(feeds: Tensors) -> Tensors:
        values = dict(zip(names, session.run(names, feeds), strict=True))
        for name, peak in peaks.items():
            np.fmax(peak, np.abs(values[name]).reshape(-1, len(peak)).max(0), out=peak)
        return {name: values[name] for name in original.outputs}

    episodes = draw(trial.scenario, np.arange(CALIBRATION_EPISODES), training=True)
    if trial.fly(episodes, lambda: recording, threads=False).diverged.any():
        raise InputError(
            f"the policy diverges in {trial.scenario.name}, so it cannot be calibrated"
        )
    return peaks


def _onnx(model: onnx.ModelProto, original: PolicyFile, trial: Trial) -> _Artefact:
    graph = model.SerializeToString()

    def start() -> tuple[str, Runner]:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "policy.onnx").write_bytes(graph)
            return onnx_runtime_name(), open_policy(Path(folder), original.task).run

    return _Artefact({"policy.onnx": graph}, start)


def _tensorrt(model: onnx.ModelProto, original: PolicyFile, trial: Trial) -> _Artefact:
    graph = model.SerializeToString()
    sha256 = hashlib.sha256(graph).hexdigest()
    engine = runtime_tensorrt.build_engine(graph, sha256)

    def start() -> tuple[str, Runner]:
        gpu = Gpu()
        on_gpu = runtime_tensorrt.TensorRT(engine, sha256, gpu)
        return f"{on_gpu.name} on {gpu.name}", on_gpu.run

    facts = {"built_by": runtime_tensorrt.library_name()}
    return _Artefact({ENGINE: engine, "policy.onnx": graph}, start, facts, threads=False)


def _c(model: onnx.ModelProto, original: PolicyFile, trial: Trial) -> _Artefact:
    c_compiler()
    interface = interface_of(original, trial.loop_hz, trial.yaw_reversed)
    source = write_c(model, interface)

    def start() -> tuple[str, Runner]:
        compiled = CompiledC(source, NATIVE)
        return compiled.name, compiled.run

    return _Artefact(dict(source.files), start, c=source)


_TARGETS = {"onnx": _onnx, "tensorrt": _tensorrt, "c": _c}
