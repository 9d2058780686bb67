"""A Keras model as a program, with one step for each call of a layer. Inner models are laid out flat.

A layer's output has the layer's name; further outputs have `:1` and so on after it, and later calls of a shared
layer `#2` and so on. A layer of an inner model is `model/layer`. A mask is a value like any other.
"""

from collections.abc import Mapping, Sequence
from inspect import getfullargspec
from typing import Any, NamedTuple

import numpy as np

import twinshade as ts
from twinshade.core import trees
from twinshade.importers import limits
from twinshade.importers.parameters import Replaceable
from twinshade.importers.program import Program, TensorInfo
from twinshade.importers.registry import is_registered, refuse_unsupported, registered_op
from twinshade.importers.runner import Step, malformed
from twinshade.importers.tfjs import attention, layers, masks, norms, recurrent, spatial
from twinshade.importers.tfjs.layer import MODELS, Layer, Run, current, given_weights, is_model
from twinshade.importers.tfjs.nodes import MAX_OUTPUTS, value_name
from twinshade.importers.values import Value, on_device
from twinshade.runtime.scopes import scoped
from twinshade.shared.dtypes import HostArray
from twinshade.shared.errors import ModelError, UnsupportedModelError

_BUILDERS = layers.LAYERS | spatial.LAYERS | norms.LAYERS | recurrent.LAYERS | attention.LAYERS
SUPPORTED = frozenset({*_BUILDERS, *MODELS, "InputLayer", "TimeDistributed"})


class _Source(NamedTuple):
    """An output of one call of a layer."""

    layer: str
    call: int
    output: int


class _Call(NamedTuple):
    """Arguments, each a `_Source`, a value's name or a constant."""

    positional: list[Any]
    keywords: dict[str, list[Any]]


def read(topology: dict[str, Any], weights: dict[str, HostArray]) -> Program:
    entry = topology.get("model_config", topology)
    if not is_model(entry):
        raise UnsupportedModelError(
            f"it is a subclassed Keras model, {entry['class_name']}; convert it as a graph model"
        )
    stored = {tuple(name.split("/")): weight for name, weight in weights.items()}
    is_keras3 = str(topology.get("keras_version", "")).startswith("3") or _has_keras3_inputs(entry)
    model = Layer(entry["class_name"], entry["config"], stored, is_keras3)
    names = {id(weight): f"{name} (weight)" for name, weight in weights.items()}
    inputs, builder = _inputs(model), _Builder(names)
    outputs = builder.model(model, [info.name for info in inputs], "", 0)
    refuse_unsupported(builder.missing)
    aliases = {step.name.rpartition("/")[2]: step.outputs[0] for step in reversed(builder.steps)}
    constants = {names[id(weight)]: weight for weight in weights.values()} | builder.constants
    offered = {
        name: Replaceable(names[id(weight)], id(weight) not in builder.statistics)
        for name, weight in weights.items()
        if weight.dtype.kind == "f"
    }
    results = list(map(TensorInfo, outputs))
    return Program("tfjs layers", inputs, results, constants, builder.steps, aliases=aliases, replaceable=offered)


def _entries(config: Any) -> list[dict[str, Any]]:
    """The oldest sequential models have the bare list for a config."""
    return config if isinstance(config, list) else config["layers"]


def _name(entry: Mapping[str, Any]) -> str:
    return str(entry.get("name") or entry["config"]["name"])


def _has_keras3_inputs(model: Mapping[str, Any]) -> bool:
    return any("batch_shape" in entry["config"] for entry in _entries(model["config"]))


def _inputs(model: Layer) -> list[TensorInfo]:
    entries = _entries(model.config)
    if model.kind != "Sequential":
        by_name = {_name(entry): entry for entry in entries}
        return [_input(s.layer, by_name[s.layer]["config"]) for s in _arguments(model["input_layers"])]
    first = entries[0]
    name = _name(first) if first["class_name"] == "InputLayer" else f"{_name(first)}_input"
    while is_model(first):
        first = _entries(first["config"])[0]
    return [_input(name, first["config"])]


def _input(name: str, config: Mapping[str, Any]) -> TensorInfo:
    shape = config.get("batch_input_shape") or config.get("batch_shape")
    dtype = config.get("dtype")
    if dtype == "string":
        raise UnsupportedModelError(f"input {name!r} takes strings, which are not supported")
    sizes = tuple(n if type(n) is int and n > 0 else None for n in shape) if shape else None
    is_integral = isinstance(dtype, str) and dtype.startswith(("int", "uint", "bool"))
    return TensorInfo(name, sizes, np.dtype(dtype if is_integral else np.float32))


def _arguments(tree: Any) -> list[Any]:
    """The sources and constants in a nest of lists and dicts, in order."""
    if isinstance(tree, dict):
        if tree.get("class_name") == "__keras_tensor__":
            return [_Source(*tree["config"]["keras_history"])]
        return _arguments(tree["config"] if "class_name" in tree else list(tree.values()))
    if not isinstance(tree, list):
        return [tree] if isinstance(tree, int | float) else []
    if len(tree) in (3, 4) and isinstance(tree[0], str):
        return [_Source(*tree[:3])]
    return [argument for item in tree for argument in _arguments(item)]


def _call(node: Any) -> _Call:
    """From an entry of `inbound_nodes`. Keras 2 keeps the keywords at the end of each source."""
    if isinstance(node, dict):
        positional, keywords = node["args"], node.get("kwargs", {})
    else:
        first = node[0] if node and isinstance(node, list) and isinstance(node[0], list) else node
        positional, keywords = node, first[3] if len(first) == 4 and isinstance(first[3], dict) else {}
    given = {key: _arguments(value) for key, value in keywords.items() if key != "training"}
    return _Call(_arguments(positional), {key: values for key, values in given.items() if values})


class _Builder:
    def __init__(self, names: Mapping[int, str]) -> None:
        self.names = names  # of the stored weights, by their ids
        self.statistics: set[int] = set()  # the ids of those that are measured rather than trained
        self.steps: list[Step] = []
        self.constants: dict[str, HostArray] = {}
        self.masks: dict[str, str] = {}  # by the value that each goes with
        self.missing: list[str] = []

    def model(self, model: Layer, inputs: list[str], prefix: str, depth: int) -> list[str]:
        limits.check_nesting(depth)
        entries = _entries(model.config)
        members = dict(zip(map(_name, entries), model.members(entries), strict=True))
        if len(members) < len(entries):
            raise ModelError("two layers have the same name")
        if model.kind != "Sequential":
            return self._functional(model, members, inputs, prefix, depth)
        for name, layer in members.items():
            if layer.kind != "InputLayer":
                inputs = self.layer(layer, prefix + name, _Call(inputs, {}), 1, depth)
        return inputs

    def _functional(
        self, model: Layer, members: dict[str, Layer], inputs: list[str], prefix: str, depth: int
    ) -> list[str]:
        calls = {
            (_name(entry), number): _call(node)
            for entry in model["layers"]
            for number, node in enumerate(entry.get("inbound_nodes") or [])
            if entry["class_name"] != "InputLayer"
        }
        ends = _arguments(model["output_layers"])
        sources = {key: _sources(call) for key, call in calls.items()}
        used = [*ends, *(source for found in sources.values() for source in found)]
        counts: dict[str, int] = {}
        for source in used:
            counts[source.layer] = max(counts.get(source.layer, 1), min(source.output + 1, MAX_OUTPUTS))
        # Keras counts an inner model's own construction as its call 0, and does not write that call out.
        called_first = {source.layer for source in used if source.call == 0}
        made = {(s.layer, 0): [name] for s, name in zip(_arguments(model["input_layers"]), inputs, strict=True)}

        def key_of(source: _Source) -> tuple[str, int]:
            is_shifted = source.layer not in called_first and members[source.layer].kind in MODELS
            return source.layer, source.call - is_shifted

        def named(arguments: list[Any]) -> list[Any]:
            return [made[key_of(x)][x.output] if isinstance(x, _Source) else x for x in arguments]

        if unknown := sorted({source.layer for source in used} - members.keys()):
            raise ModelError(f"the model refers to layers that it does not have: {', '.join(unknown)}")
        while calls:
            waiting = len(calls)
            for (name, number), call in list(calls.items()):
                if all(key_of(source) in made for source in sources[name, number]):
                    given = _Call(named(call.positional), {key: named(x) for key, x in call.keywords.items()})
                    label = prefix + (f"{name}#{number + 1}" if number else name)
                    made[name, number] = self.layer(members[name], label, given, counts.get(name, 1), depth)
                    del calls[name, number]
            if len(calls) == waiting:
                stuck = ", ".join(repr(name) for name, _ in list(calls)[:8])
                raise ModelError(f"the graph has a cycle, or uses a call that is never made, among the layers {stuck}")
        return named(ends)

    def layer(self, layer: Layer, name: str, call: _Call, used: int, depth: int) -> list[str]:
        """Add one call, of whose outputs the model refers to the first `used`. Returns their names."""
        with malformed(f"layer {name!r} ({layer.kind})"):
            inputs = [self._value(x, f"{name} (argument {n})") for n, x in enumerate(call.positional)]
            if layer.kind in MODELS:
                return self._inner_model(layer, name, inputs, depth)
            outputs = [value_name(name, number) for number in range(used)]
            keywords = {
                key: [self._value(x, f"{name} ({key} {n})") for n, x in enumerate(given)]
                for key, given in call.keywords.items()
            }
            if implied := [self.masks[x] for x in inputs if x in self.masks]:
                keywords.setdefault("mask", implied)
            try:
                run = self._run(layer, depth)
            except UnsupportedModelError as error:
                self.missing.append(str(error))
                return outputs
            self.statistics.update(map(id, _statistics(layer)))
            keywords_read = keywords if getfullargspec(run).varkw else {}
            self._add(name, layer.kind, inputs, keywords_read, outputs, run, list(map(id, layer.stored.values())))
            if mask := masks.rule(layer, bool(keywords.get("mask"))):
                self.masks[name] = f"{name} (mask)"
                self._add(
                    self.masks[name], "Mask", inputs, {"mask": keywords.get("mask", [])}, [self.masks[name]], mask
                )
            return outputs

    def _value(self, argument: Any, name: str) -> str:
        if isinstance(argument, str):
            return argument
        self.constants[name] = np.asarray(argument)
        return name

    def _inner_model(self, model: Layer, name: str, inputs: list[str], depth: int) -> list[str]:
        results = self.model(model, inputs, f"{name}/", depth + 1)
        outputs = [value_name(name, number) for number in range(len(results))]
        self.steps.append(Step(name, model.kind, results, outputs, lambda *values: values))
        self.masks |= {output: self.masks[x] for output, x in zip(outputs, results, strict=True) if x in self.masks}
        return outputs

    def _run(self, layer: Layer, depth: int) -> Run:
        if is_registered("tfjs", layer.kind):
            common = ("name", "trainable", "dtype", "batch_input_shape")
            run = registered_op("tfjs", layer.kind, {k: v for k, v in layer.config.items() if k not in common})
            return lambda *arrays: run(*arrays, *map(current, layer.stored.values()))
        if layer.kind == "TimeDistributed":
            return self._time_distributed(layer.wrapping(layer["layer"]), depth + 1)
        if layer.kind not in _BUILDERS:
            raise UnsupportedModelError(layer.kind)
        return _BUILDERS[layer.kind](layer)

    def _time_distributed(self, layer: Layer, depth: int) -> Run:
        limits.check_nesting(depth)
        inner = _Builder(self.names)
        outputs = inner.layer(layer, layer.kind, _Call(["steps"], {}), 1, depth)
        self.missing += inner.missing
        self.statistics |= inner.statistics
        stored = {self.names[id(weight)]: weight for weight in layer.stored.values()}
        program = Program("tfjs layers", [TensorInfo("steps")], [TensorInfo(outputs[0])], inner.constants, inner.steps)

        def run(x: ts.Array) -> ts.Array:
            weights = [current(stored[name]) for name in program.captures]
            (y,) = program(ts.reshape(x, (x.shape[0] * x.shape[1], *x.shape[2:])), *weights)
            return ts.reshape(y, (*x.shape[:2], *y.shape[1:]))

        return run

    def _add(
        self,
        name: str,
        kind: str,
        inputs: list[str],
        keywords: dict[str, list[str]],
        outputs: list[str],
        run: Run,
        weights: Sequence[int] = (),
    ) -> None:
        names, structure = trees.flatten((inputs, keywords))

        def step(*values: Value) -> Sequence[Value]:
            positional, named = trees.unflatten(structure, map(on_device, values[: len(names)]))
            with scoped(given_weights, dict(zip(weights, values[len(names) :], strict=True))):
                result = run(*positional, **named)
            return result if isinstance(result, list | tuple) else [result]

        self.steps.append(Step(name, kind, [*names, *map(self.names.__getitem__, weights)], outputs, step))


def _statistics(layer: Layer) -> list[HostArray]:
    """Keras 3 may number a layer's weights, and then a batch norm's statistics are its last two."""
    if layer.kind == "Normalization":
        return list(layer.stored.values())
    if layer.kind != "BatchNormalization":
        return []
    count = len(layer.stored)
    last = ("moving_mean", "moving_variance", str(count - 2), str(count - 1))
    return [weight for path, weight in layer.stored.items() if path[-1] in last]


def _sources(call: _Call) -> list[_Source]:
    arguments = [*call.positional, *(x for given in call.keywords.values() for x in given)]
    return [x for x in arguments if isinstance(x, _Source)]
