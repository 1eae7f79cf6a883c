"""Reading a policy's graph for a batch of one: constants are folded, and the rest is operations."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial, reduce

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from firmware_bridge.policy.file import cpu_session
from harness.controllers.graph.operations import Addresses, Product, Program, Subgraph
from harness.core.errors import InputError

Values = Mapping[str, NDArray[np.generic]]

_REARRANGING = (
    *("Concat", "Expand", "Flatten", "Gather", "Identity", "Reshape", "Slice", "Split"),
    *("Squeeze", "Tile", "Transpose", "Unsqueeze"),
)
_UNARY = ("Abs", "Exp", "Neg", "Reciprocal", "Relu", "Sigmoid", "Sqrt", "Tanh")
_BINARY = ("Add", "Div", "Max", "Min", "Mul", "Sub")
_DEFAULT_ALPHA = {"Elu": 1.0, "LeakyRelu": 0.01}
_REDUCING = {"ReduceMax": "Max", "ReduceMean": "Add", "ReduceMin": "Min", "ReduceSum": "Add"}
_MOST_TERMS = 1024  # of a product of two variables, each of which has its own addresses


def read_graph(
    model: onnx.ModelProto,
    inputs: dict[str, int],
    outputs: dict[str, int],
    more_unary: Collection[str] = (),
) -> Program:
    """The tensors are given by their widths. `more_unary` are further operators not to delegate."""
    rows = {name: np.zeros((1, n), np.float32) for name, n in (inputs | outputs).items()}
    model = _anonymous(model, list(inputs), list(outputs))
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    reader = _GraphReader(model, {**stored, **rows}, set(stored), inputs, more_unary)
    if reader.sample():
        for node in model.graph.node:
            reader.read(node)
    else:
        reader.delegate(model.graph.node, [*inputs, *stored], outputs)
    program = reader.program
    program.outputs = {name: program.apply("Identity", reader.tensor(name)) for name in outputs}
    return program


def _anonymous(model: onnx.ModelProto, inputs: list[str], outputs: list[str]) -> onnx.ModelProto:
    """What these outputs need, with none of its author's text, which would reach the C."""
    extractor = onnx.utils.Extractor(onnx.shape_inference.infer_shapes(model))
    model = extractor.extract_model(inputs, outputs)
    names = {name: name for name in ["", *inputs, *outputs]}

    def plain(name: str) -> str:
        return names.setdefault(name, f"t{len(names)}")

    for tensor in model.graph.initializer:
        tensor.name = plain(tensor.name)
    for node in model.graph.node:
        node.name = node.doc_string = ""
        node.input[:], node.output[:] = map(plain, node.input), map(plain, node.output)
        for attribute in node.attribute:
            if attribute.HasField("g") or not re.fullmatch(rb"\w*", attribute.s):
                raise InputError(f"the policy's {node.op_type} node cannot be compiled")
            if attribute.HasField("t"):
                attribute.t.name = ""
    return model


def _attribute(node: onnx.NodeProto, name: str, default: float) -> float:
    return next((helper.get_attribute_value(a) for a in node.attribute if a.name == name), default)


class _GraphReader:
    def __init__(
        self,
        model: onnx.ModelProto,
        values: Values,
        constants: set[str],
        inputs: Iterable[str],
        more_unary: Collection[str],
    ) -> None:
        self._unary = {*_UNARY, *more_unary}
        self.program, self._model, self._constants = Program(), model, constants
        self._values = dict(values)  # a constant's own, and for any other tensor a sample
        self._tensors = {n: self.program.new(values[n].shape, argument=n) for n in inputs}
        self._opset = max(o.version for o in model.opset_import if o.domain in ("", "ai.onnx"))

    def sample(self) -> bool:
        """Run the graph to learn every tensor. False unless all are plain arrays of fixed shape."""
        nodes = self._model.graph.node
        names = [name for node in nodes for name in node.output if name]
        zeros = {name: self._values[name] for name in self._tensors}
        random = np.random.default_rng(0)
        others = {name: random.random(zero.shape, np.float32) for name, zero in zeros.items()}
        try:
            model = self._model_of(nodes, zeros, self._constants, dict.fromkeys(names))
            session = cpu_session(model.SerializeToString())
            first, second = session.run(names, zeros), session.run(names, others)
        except Exception:  # ONNX Runtime's errors have no narrower common base
            return False
        for one, other in zip(first, second, strict=True):
            if not isinstance(one, np.ndarray) or one.dtype.kind not in "biuf":
                return False
            if one.shape != other.shape:
                return False
        self._values.update(zip(names, first, strict=True))
        return True

    def tensor(self, name: str) -> Addresses:
        if name not in self._tensors:
            self._tensors[name] = self.program.constant(self._values[name].astype(np.float32))
        return self._tensors[name]

    def read(self, node: onnx.NodeProto) -> None:
        given, made = [n for n in node.input if n], [n for n in node.output if n]
        variables = [name for name in given if name not in self._constants]
        if not variables or node.op_type in ("Shape", "Size"):
            self._constants.update(made)
            return
        if not node.domain and all(self._values[n].dtype == np.float32 for n in variables + made):
            if node.op_type in _REARRANGING:
                self._rearrange(node, given, made)
                return
            if len(made) == 1 and all(self._values[name].size for name in given):
                result = self._compute(node)
                if result is not None:
                    self._tensors[made[0]] = result.reshape(self._values[made[0]].shape)
                    return
        self.delegate([node], given, made)

    def delegate(
        self, nodes: Sequence[onnx.NodeProto], given: Iterable[str], made: Iterable[str]
    ) -> None:
        """Leave these nodes as they are, for a general compiler."""
        program, names = self.program, dict.fromkeys(given)
        inputs = {name: self._values[name] for name in names if name not in self._constants}
        outputs = {name: self._values[name] for name in made}
        model = self._model_of(nodes, inputs, [n for n in names if n in self._constants], outputs)
        sources = [program.contiguous(self.tensor(name)) for name in inputs]
        results = {name: program.new(value.shape, value.dtype) for name, value in outputs.items()}
        self._tensors |= results
        program.operations.append(Subgraph(model, (*sources, *results.values())))

    def _model_of(
        self,
        nodes: Sequence[onnx.NodeProto],
        inputs: Values,
        constants: Iterable[str],
        outputs: Mapping[str, NDArray[np.generic] | None],
    ) -> onnx.ModelProto:
        def described(name: str, like: NDArray[np.generic] | None) -> onnx.ValueInfoProto:
            if like is None:
                return helper.make_empty_tensor_value_info(name)
            element = helper.np_dtype_to_tensor_dtype(like.dtype)
            return helper.make_tensor_value_info(name, element, like.shape)

        ends = ([described(*each) for each in end.items()] for end in (inputs, outputs))
        stored = [numpy_helper.from_array(self._values[name], name) for name in constants]
        return helper.make_model(
            helper.make_graph(nodes, "policy", next(ends), next(ends), stored),
            opset_imports=self._model.opset_import,
            ir_version=max(self._model.ir_version, 4),  # before 4, constants were inputs too
        )

    def _rearrange(self, node: onnx.NodeProto, given: list[str], made: list[str]) -> None:
        """Run the node on addresses in place of numbers."""
        moved = {n: self.tensor(n) for n in given if self._values[n].dtype == np.float32}
        model = self._model_of([node], moved, set(given) - set(moved), dict.fromkeys(made))
        results = cpu_session(model.SerializeToString()).run(made, moved)
        self._tensors.update(zip(made, results, strict=True))

    def _compute(self, node: onnx.NodeProto) -> Addresses | None:
        """None for an operator, or a use of one, that is not broken down here."""
        kind, program, source = node.op_type, self.program, self.tensor(node.input[0])
        if kind in self._unary:
            return program.apply(kind, source)
        if kind in _BINARY:
            return reduce(partial(program.apply, kind), map(self.tensor, node.input))
        if kind in _DEFAULT_ALPHA:
            alpha = _attribute(node, "alpha", _DEFAULT_ALPHA[kind])
            return program.apply(kind, source, program.constant(alpha))
        if kind == "Clip" and self._opset >= 11:  # its bounds were attributes before
            return self._clip(source, node.input[1:])
        if kind in _REDUCING:
            return self._reduce(node, source)
        if kind == "Softmax" and self._opset >= 13:  # it flattened its input before
            axes = (int(_attribute(node, "axis", -1)) % source.ndim,)
            shifted = program.apply("Sub", source, program.reduce("Max", source, axes))
            powers = program.apply("Exp", shifted)
            return program.apply("Div", powers, program.reduce("Add", powers, axes))
        if kind == "LayerNormalization":
            return self._normalize(node, source)
        return self._multiply(node, source) if kind in ("Gemm", "MatMul") else None

    def _clip(self, source: Addresses, bounds: Sequence[str]) -> Addresses:
        program, largest = self.program, float(np.finfo(np.float32).max)
        low, high = (
            self.tensor(name) if name else program.constant(default)
            for name, default in zip([*bounds, "", ""], (-largest, largest), strict=False)
        )
        if self._constants.issuperset(filter(None, bounds)):
            return program.apply("Clip", source, low, high)
        return program.apply("Min", program.apply("Max", source, low), high)  # a bound may be NaN

    def _mean(self, tensor: Addresses, axes: tuple[int, ...]) -> Addresses:
        total = self.program.reduce("Add", tensor, axes)
        return self.program.apply("Div", total, self.program.constant(tensor.size / total.size))

    def _reduce(self, node: onnx.NodeProto, source: Addresses) -> Addresses | None:
        stated = [axis for each in node.attribute if each.name == "axes" for axis in each.ints]
        stated += [int(axis) for name in node.input[1:] if name for axis in self._values[name].flat]
        if not stated and _attribute(node, "noop_with_empty_axes", 0):
            return None
        axes = tuple(axis % source.ndim for axis in stated or range(source.ndim))
        if node.op_type == "ReduceMean":
            return self._mean(source, axes)
        return self.program.reduce(_REDUCING[node.op_type], source, axes)

    def _normalize(self, node: onnx.NodeProto, source: Addresses) -> Addresses:
        apply, constant = self.program.apply, self.program.constant
        axes = tuple(range(int(_attribute(node, "axis", -1)) % source.ndim, source.ndim))
        centred = apply("Sub", source, self._mean(source, axes))
        rows = centred.reshape(*source.shape[: axes[0]], -1)
        variance = apply("Div", self.program.dot(rows, rows), constant(rows.shape[-1]))
        spread = apply("Sqrt", apply("Add", variance, constant(_attribute(node, "epsilon", 1e-5))))
        scaled = apply("Mul", rows, apply("Reciprocal", spread)).reshape(source.shape)
        gain, *bias = (self.tensor(name) for name in node.input[1:] if name)
        return apply("MultiplyAdd" if bias else "Mul", scaled, gain, *bias)

    def _multiply(self, node: onnx.NodeProto, left: Addresses) -> Addresses | None:
        program, name = self.program, node.input[1]
        if name not in self._constants or self._values[name].ndim != 2:
            right = self.tensor(name)
            if node.op_type == "Gemm" or min(left.ndim, right.ndim) < 2:
                return None
            factors = np.broadcast_arrays(
                left[..., None, :], right.swapaxes(-1, -2)[..., None, :, :]
            )
            if factors[0].size > _MOST_TERMS:
                return None
            return program.dot(*factors)
        weights = self._values[name].astype(np.float32) * np.float32(_attribute(node, "alpha", 1))
        weights = weights.T if _attribute(node, "transB", 0) else weights
        left = left.T if _attribute(node, "transA", 0) else left
        bias = np.zeros(weights.shape[1], np.float32)
        for added in filter(None, node.input[2:]):
            values = self._values[added].astype(np.float32)
            if added not in self._constants or np.prod(values.shape[:-1]) != 1:
                return None
            bias += values.ravel() * np.float32(_attribute(node, "beta", 1))
        source = program.contiguous(left.reshape(-1, len(weights)))
        result = program.new((len(source), len(bias)))
        program.operations.append(Product(result, source, weights, bias))
        return result
