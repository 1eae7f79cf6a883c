"""C for the operators that have no kernel here, from emx-onnx-cgen."""

import re
from functools import cache

import onnx
from emx_onnx_cgen.compiler import Compiler, CompilerOptions
from emx_onnx_cgen.errors import CompilerError

from harness.core.errors import InputError

_ENTRY = "policy_graph"
_DEFINED = re.compile(r"^(?:static|EMX_NODE_FN) [^(\[=;]*?(\w+) *[(\[=]", re.MULTILINE)


@cache
def _compiler() -> Compiler:
    # Thresholds of 0 put nothing in static memory, which aircraft would share, or in other files.
    return Compiler(
        CompilerOptions(model_name=_ENTRY, large_temp_threshold_bytes=0, large_weight_threshold=0)
    )


def subgraph_source(model: onnx.ModelProto, name: str) -> str:
    """A function of that name, which takes the model's inputs and then its outputs."""
    try:
        source: str = _compiler().compile(model)
    except CompilerError as error:
        raise InputError(f"this policy cannot be turned into C: {error}") from None
    # Only the interface is visible to the firmware's linker, which has no files to load from.
    source = re.sub(rf"_Bool {_ENTRY}_load\(.*?\n}}\n", "", source, flags=re.DOTALL)
    source = re.sub(r"^extern const .*\n", "", source, flags=re.MULTILINE)
    source = re.sub(rf"^(const |void {_ENTRY})", r"static \1", source, flags=re.MULTILINE)
    # The library's versions would turn a NaN into a plausible number.
    source = re.sub(r"\bf(max|min)f\(a, b\)", r"policy_\1(a, b)", source)
    # Before C23, an array of arrays becomes one of const arrays only by a cast.
    writable = "|".join(
        [r"tmp\d+_\w+(?<!__count)", *(output.name for output in model.graph.output)]
    )
    calls = re.compile(r"^ +node\d+_\w+\(.*\);$", re.MULTILINE)
    source = calls.sub(lambda call: re.sub(rf"\b({writable})\b", r"(void *)\1", call[0]), source)
    # Several of these share one file, so each has its own names.
    own = {each: f"{name}_{each}" for each in _DEFINED.findall(source)} | {_ENTRY: name}
    return re.sub(r"\w+", lambda word: own.get(word[0], word[0]), source)
