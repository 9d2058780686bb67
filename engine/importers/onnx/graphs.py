"""Graphs and function bodies as programs, with a step for each node.

A node is computed by the first of these that exists: the user's registered op, a lowering, a function in the
model, or the body that ONNX's schema gives the op. What has none is noted, so that all is refused at once.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from twinshade.importers.files import Files
from twinshade.importers.limits import check_nesting
from twinshade.importers.onnx import tensors
from twinshade.importers.onnx.lowering import Lowering, Run, find_lowering
from twinshade.importers.onnx.messages import package, proto
from twinshade.importers.onnx.ops.control import Body
from twinshade.importers.onnx.sizes import rule_for
from twinshade.importers.parameters import replaceable
from twinshade.importers.program import Program, TensorInfo
from twinshade.importers.registry import is_registered, refuse_unsupported, registered_op
from twinshade.importers.runner import Step, malformed
from twinshade.importers.sized import keeping_sizes
from twinshade.importers.values import Value
from twinshade.shared.dtypes import HostArray
from twinshade.shared.errors import LimitError, ModelError
from twinshade.shared.sizes import is_size

MAX_NODES = 1_000_000  # with every function expanded where it is called
_TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype")


class Scope(NamedTuple):
    """What a node's meaning depends on. `arguments` are the attributes of the call whose body it is in."""

    opsets: Mapping[str, int]
    arguments: Mapping[str, proto.AttributeProto]
    depth: int


def opsets_of(owner: proto.ModelProto | proto.FunctionProto) -> dict[str, int]:
    return {_domain(opset.domain): opset.version for opset in owner.opset_import}


def has_body(schema: Any) -> bool:
    return bool(schema.has_function or schema.has_context_dependent_function)


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


class Reader:
    def __init__(self, files: Files, functions: Iterable[proto.FunctionProto]) -> None:
        self.files = files
        self.functions = {(_domain(f.domain), f.name, f.overload): f for f in functions}
        self.unsupported: list[str] = []
        self._widened: dict[str, int] = {}  # the stored types of the weights that were read as wider ones
        self._calls: dict[Hashable, tuple[Run, int]] = {}  # each with the number of nodes that it expands to
        self._nodes = 0

    def note_types(self, stored: Iterable[proto.TensorProto]) -> None:
        self._widened |= {tensor.name: tensor.data_type for tensor in stored if tensor.data_type in tensors.WIDENED}

    def graph(self, graph: proto.GraphProto, scope: Scope, weights: dict[str, HostArray]) -> Program:
        self.note_types(graph.initializer)
        weights |= {tensor.name: tensors.read_tensor(tensor, self.files) for tensor in graph.initializer}
        weights |= {t.values.name: tensors.read_sparse_tensor(t, self.files) for t in graph.sparse_initializer}
        for value in (*graph.input, *graph.output):
            if (number := value.type.tensor_type.elem_type) and number not in tensors.DTYPES:
                self.unsupported.append(f"{tensors.type_name(number)} inputs or outputs")
        # Old files list every weight as an input. A body's caller gives none of those.
        inputs = [tensors.read_info(x) for x in graph.input if not scope.depth or x.name not in weights]
        outputs = [tensors.read_info(value) for value in graph.output]
        declared = (*graph.value_info, *graph.input, *graph.output)
        dtypes = {value.name: dtype for value in declared if (dtype := tensors.element_dtype(value.type))}
        initializers = dict(weights)
        steps = self._steps(graph.node, scope, weights)
        return Program("onnx", inputs, outputs, weights, steps, dtypes, replaceable=replaceable(initializers, steps))

    def _steps(self, nodes: Sequence[proto.NodeProto], scope: Scope, weights: dict[str, HostArray]) -> list[Step]:
        """The nodes' steps. Constants join the `weights` instead."""
        check_nesting(scope.depth)
        self._count(len(nodes))
        steps = []
        for node in nodes:
            domain = _domain(node.domain)
            kind = f"{domain}.{node.op_type}" if domain else node.op_type
            name = node.name or next(filter(None, node.output), kind)
            with malformed(f"node {name!r} ({kind})"):
                given = _resolve(node.attribute, scope)
                if kind == "Constant":
                    weights[node.output[0]] = self._constant(node.output[0], given, scope)
                else:
                    step = Step(name, kind, *self._implement(node, kind, given, scope))
                    steps += self._with_prelude(step, node, given, scope)
        return steps

    def _with_prelude(
        self, step: Step, node: proto.NodeProto, given: Mapping[str, proto.AttributeProto], scope: Scope
    ) -> list[Step]:
        lowering = find_lowering(step.kind, scope.opsets.get(_domain(node.domain), 1))
        if not (lowering and lowering.prelude and any(step.outputs)) or is_registered("onnx", step.kind):
            return [step]
        attributes = {name: self._attribute(attribute, scope) for name, attribute in given.items()}
        count, made = len(step.inputs), f"the prelude of {step.outputs[0]}"
        return [
            step._replace(outputs=[made], run=lowering.prelude.bind(attributes, count, ()), is_prelude=True),
            step._replace(inputs=[made, *step.inputs], run=lowering.bind(attributes, count + 1, step.outputs)),
        ]

    def _count(self, nodes: int) -> None:
        self._nodes += nodes
        if self._nodes > MAX_NODES:
            raise LimitError(f"with its functions expanded the model has over {MAX_NODES:,} nodes, which is the limit")

    def _constant(self, name: str, given: Mapping[str, proto.AttributeProto], scope: Scope) -> HostArray:
        ((key, attribute),) = given.items()
        if key.startswith("value_string") or attribute.t.data_type == proto.TensorProto.STRING:
            self.unsupported.append("Constant (string)")
            return np.zeros(())
        if attribute.t.data_type in tensors.WIDENED:
            self._widened[name] = attribute.t.data_type
        value = self._attribute(attribute, scope)
        return np.asarray(value, np.float32 if "float" in key else np.int64 if "int" in key else None)

    def _attribute(self, attribute: proto.AttributeProto, scope: Scope) -> Any:
        match attribute.type:
            case proto.AttributeProto.TENSOR:
                return tensors.read_tensor(attribute.t, self.files)
            case proto.AttributeProto.SPARSE_TENSOR:
                return tensors.read_sparse_tensor(attribute.sparse_tensor, self.files)
            case proto.AttributeProto.GRAPH:
                return self.graph(attribute.g, scope._replace(depth=scope.depth + 1), {})
            case proto.AttributeProto.STRING:
                return attribute.s.decode(errors="replace")
            case proto.AttributeProto.STRINGS:
                return [text.decode(errors="replace") for text in attribute.strings]
            case proto.AttributeProto.INT:
                return attribute.i
            case proto.AttributeProto.FLOAT:
                return attribute.f
            case proto.AttributeProto.INTS | proto.AttributeProto.FLOATS:
                return [*attribute.ints, *attribute.floats]
        return package().helper.get_attribute_value(attribute)

    def _implement(
        self, node: proto.NodeProto, kind: str, given: Mapping[str, proto.AttributeProto], scope: Scope
    ) -> tuple[Sequence[str], Sequence[str], Run]:
        """A step's inputs, outputs and `run`."""
        inputs, outputs, domain = list(node.input), tuple(node.output), _domain(node.domain)
        while inputs and not inputs[-1]:
            inputs.pop()
        version = scope.opsets.get(domain, 1)
        user = next((name for name in (kind, node.op_type) if is_registered("onnx", name)), None)
        lowering = find_lowering(kind, version)
        if not (user or lowering):
            if function := self.functions.get((domain, node.op_type, node.overload)):
                return inputs, outputs, self._call(function, given, outputs, scope)
            defs = package().defs
            if defs.has(node.op_type, version, domain) and has_body(
                schema := defs.get_schema(node.op_type, version, domain)
            ):
                return inputs, outputs, self._call_schema(schema, node, given, scope)
        attributes = {name: self._attribute(attribute, scope) for name, attribute in given.items()}
        if user:
            return inputs, outputs, registered_op("onnx", user, attributes)
        refused = self._refused(lowering, kind, inputs, attributes) if lowering else [kind]
        if refused or not lowering:
            self.unsupported += refused
            return inputs, outputs, lambda *_: ()
        if bodies := {name: value for name, value in attributes.items() if isinstance(value, Program)}:
            captures = list(dict.fromkeys(name for body in bodies.values() for name in body.captures))
            count = len(inputs)

            def run(*values: Value) -> Sequence[Value]:
                captured = dict(zip(captures, values[count:], strict=True))
                closed = {name: Body(body, captured) for name, body in bodies.items()}
                return lowering.bind(attributes | closed, count, outputs)(*values[:count])

            return inputs + captures, outputs, run
        return (
            inputs,
            outputs,
            keeping_sizes(rule_for(kind, attributes), lowering.bind(attributes, len(inputs), outputs)),
        )

    def _refused(self, lowering: Lowering, kind: str, inputs: Sequence[str], attributes: dict[str, Any]) -> list[str]:
        reasons = list(lowering.refused(attributes))
        if not lowering.takes(len(inputs)):
            reasons.append(f"{len(inputs)} inputs")
        types = [attributes.get(name) for name in _TYPE_ATTRIBUTES]
        if kind.endswith(("QuantizeLinear", "CastLike")):  # whose last input's type is the result's
            types += [self._widened.get(name) for name in inputs[-1:]]
        reasons += [f"to {tensors.type_name(number)}" for number in types if number and number not in tensors.DTYPES]
        return [f"{kind} ({reason})" for reason in reasons]

    def _call(
        self,
        function: proto.FunctionProto,
        given: Mapping[str, proto.AttributeProto],
        outputs: Sequence[str],
        scope: Scope,
    ) -> Run:
        """Calls of one of the model's functions with equal attributes share a program."""
        signature = tuple((name, attribute.SerializeToString()) for name, attribute in given.items())
        key = function.domain, function.name, function.overload, signature, tuple(map(bool, outputs))
        if key in self._calls:
            self._count(self._calls[key][1])
        else:
            before = self._nodes
            self._calls[key] = self._expand(function, given, outputs, scope), self._nodes - before
        return self._calls[key][0]

    def _expand(
        self,
        function: proto.FunctionProto,
        given: Mapping[str, proto.AttributeProto],
        outputs: Sequence[str],
        scope: Scope,
    ) -> Run:
        arguments = {**{attribute.name: attribute for attribute in function.attribute_proto}, **given}
        inner = Scope({**scope.opsets, **opsets_of(function)}, arguments, scope.depth + 1)
        weights: dict[str, HostArray] = {}
        steps = self._steps(function.node, inner, weights)
        results = [TensorInfo(name if used else "") for name, used in zip(function.output, outputs, strict=False)]
        program = Program("onnx", [TensorInfo(name) for name in function.input], results, weights, steps)
        if program.captures:
            raise ModelError(f"nothing in the function {function.name!r} defines {program.captures[0]!r}")
        return lambda *values: program(*values, *[None] * (len(program.inputs) - len(values)))

    def _call_schema(
        self, schema: Any, node: proto.NodeProto, given: Mapping[str, proto.AttributeProto], scope: Scope
    ) -> Run:
        """A standard op by its body, which may depend on the types of its inputs and so waits for them."""
        version = scope.opsets.get(_domain(node.domain), 1)
        call = proto.NodeProto(op_type=node.op_type, input=node.input, output=node.output, domain=node.domain)
        for name, attribute in given.items():
            call.attribute.append(attribute)
            call.attribute[-1].name = name
        defaults = {name: a.default_value for name, a in schema.attributes.items() if a.default_value.type}

        @lru_cache(maxsize=16)
        def expand(*types: bytes) -> Run:
            if schema.has_function:
                body = schema.get_function_with_opset_version(_nearest(schema.function_opset_versions, version))
            else:
                opset = _nearest(schema.context_dependent_function_opset_versions, version)
                body = schema.get_context_dependent_function_with_opset_version(opset, call.SerializeToString(), types)
            if not body:
                refuse_unsupported([f"{call.op_type} (with these types and attributes)"])
            reader = Reader(self.files, ())
            run = reader._expand(proto.FunctionProto.FromString(body), defaults | dict(given), call.output, scope)
            refuse_unsupported([f"{call.op_type} (needs {name})" for name in reader.unsupported])
            return run

        return lambda *values: expand(*map(_serialized_type, values))(*values)


def _resolve(attributes: Iterable[proto.AttributeProto], scope: Scope) -> dict[str, proto.AttributeProto]:
    """Attributes by name, with references to a function's own replaced by their values."""
    found = {a.name: scope.arguments.get(a.ref_attr_name) if a.ref_attr_name else a for a in attributes}
    return {name: attribute for name, attribute in found.items() if attribute is not None}


def _nearest(versions: Sequence[int], version: int) -> int:
    return max((n for n in versions if n <= version), default=min(versions))


def _serialized_type(value: Value) -> bytes:
    if value is None:
        return b""
    helper, shape = package().helper, [None if is_size(n) else n for n in value.shape]
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(value.dtype), shape).SerializeToString()
