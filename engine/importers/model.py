"""A loaded model, as its users see it."""

import difflib
import importlib
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache, partial
from types import MappingProxyType
from typing import Any

import numpy as np

from twinshade.core import trees
from twinshade.core.arrays import Array, as_array, as_exact
from twinshade.core.gradients import GradientError
from twinshade.importers import lengths
from twinshade.importers.draws import drawing
from twinshade.importers.feeds import conform
from twinshade.importers.files import Files
from twinshade.importers.formats import format_of
from twinshade.importers.probing import described
from twinshade.importers.program import Program, TensorInfo
from twinshade.importers.runner import malformed
from twinshade.importers.sized import Sized
from twinshade.importers.sources import open_source
from twinshade.importers.values import Value, is_known, on_device
from twinshade.importers.widths import widths_of
from twinshade.shared.dtypes import DType
from twinshade.shared.errors import ArgumentError, InputError, ModelError, TraceError
from twinshade.transforms.replay import trace_call
from twinshade.transforms.tracing import Trace

_ROUTES = 8  # choices of inputs and outputs whose plans a model keeps
PRECISIONS = ("float32", "float16", "float16-compute", "exact")


class Model:
    """What `ts.load` and `ts.from_torch` return. `inputs` and `outputs` are tuples of `TensorInfo`.

    Print it for a summary. Threads may share a model. It pickles as the contents of its files, with no device state.
    """

    def __init__(self, files: Files, precision: str, dynamic: bool = True) -> None:
        self._files, self.precision, self._is_dynamic = files, precision, dynamic
        self._name = files.path.name
        self._adopt(_read(files))

    def _adopt(self, program: Program) -> None:
        self._program = program
        self.format = program.format
        self.inputs = tuple(info for info in program.inputs if info.name not in program.weights)
        self._input_names = tuple(info.name for info in self.inputs)
        self._output_names = tuple(info.name for info in program.outputs)
        self._accepted = {info.name: info for info in program.inputs}
        self._dtypes = {info.name: info.dtype for info in (*program.inputs, *program.outputs)} | program.dtypes
        self._route = lru_cache(_ROUTES)(partial(program.route, precision=self.precision, is_dynamic=self._is_dynamic))

    @cached_property
    def outputs(self) -> tuple[TensorInfo, ...]:
        route = self._program.route(self._input_names, self._output_names, self.precision)
        return described(route, self.inputs, self._program.outputs)

    def __reduce__(self) -> Any:
        return Model, (self._files, self.precision, self._is_dynamic)

    def run(self, feed: Mapping[str, Any], outputs: str | Iterable[str] | None = None) -> dict[str, Any]:
        """NumPy arrays by name, in the dtypes that the model declares, from NumPy arrays by name.

        `outputs` may name any inner value, node or layer; the result is keyed by the names as given.
        """
        given = self._conform(feed)
        self._check_sizes(given)
        if outputs is None:
            keys = wanted = self._output_names
        else:
            keys = tuple(outputs) if isinstance(outputs, Iterable) and not isinstance(outputs, str) else (outputs,)
            wanted = tuple(map(self._value_named, keys))
        with drawing():
            results = self._route(tuple(given), wanted)(list(given.values()))
        return {
            key: _to_numpy(key, x, self._dtypes.get(name)) for key, name, x in zip(keys, wanted, results, strict=True)
        }

    def __call__(self, /, *arrays: Any, **named: Any) -> Any:
        """The output as an array, or a tuple if there are several, from arrays in the order of `inputs` or by name."""
        return self._nested(self._outputs_of(self._in_order(arrays, named)))

    @property
    def parameters(self) -> dict[str, Array]:
        """The weights that training changes, by the source's names."""
        return self._weights(is_trained=True)

    @property
    def buffers(self) -> dict[str, Array]:
        """The other weights that `apply` can replace, such as a batch norm's statistics."""
        return self._weights(is_trained=False)

    def _weights(self, is_trained: bool) -> dict[str, Array]:
        program = self._program
        chosen = ((name, own) for name, own in program.replaceable.items() if own.is_trained == is_trained)
        with widths_of(self.precision):
            return {name: on_device(program.weights[own.value]) for name, own in chosen}

    def apply(
        self,
        parameters: Mapping[str, Any],
        /,
        *arrays: Any,
        random_key: Array | None = None,
        return_buffers: bool = False,
        **named: Any,
    ) -> Any:
        """As calling the model, with these parameters or buffers in place of its own. It changes nothing.

        Random nodes, such as dropout, draw from `random_key` if it is given. With `return_buffers` the result is a
        pair: the outputs, and a dict of the new values of the buffers that a PyTorch module would have updated.
        """
        if not isinstance(parameters, Mapping):
            raise InputError(f"apply takes a dict of parameters and then the inputs, not {type(parameters).__name__}")
        given = dict(self._replacement(name, value) for name, value in parameters.items())
        updates = self._program.updates if return_buffers else {}
        results = self._outputs_of(self._in_order(arrays, named), given, tuple(updates.values()), random_key)
        count = len(self._output_names)
        outputs = self._nested(results[:count])
        return (outputs, dict(zip(updates, results[count:], strict=True))) if return_buffers else outputs

    def _replacement(self, name: str, value: Any) -> tuple[str, Array]:
        program = self._program
        own = program.replaceable.get(name) or program.replaceable.get(program.aliases.get(name, ""))
        if own is None:
            close = difflib.get_close_matches(str(name), program.replaceable)
            hint = f"did you mean {_listed(close)}?" if close else "see model.parameters"
            raise InputError(f"the model has no parameter or buffer {name!r}; {hint}")
        host = program.weights[own.value]
        x = (as_exact if self.precision == "exact" else as_array)(value, f"the parameter {name!r}")
        if x.shape != host.shape:
            raise InputError(f"the parameter {name!r} has shape {host.shape}, but was given shape {x.shape}")
        with widths_of(self.precision):
            return own.value, conform(TensorInfo(name, host.shape, host.dtype), x)

    def _in_order(self, arrays: Sequence[Any], named: Mapping[str, Any]) -> Sequence[Any]:
        """A call's arguments, as one array for each of `inputs`."""
        names = self._input_names
        if (
            len(arrays) > len(names)
            or any(isinstance(x, Mapping) for x in arrays)
            or (not named and len(arrays) < len(names))
        ):
            raise InputError(
                f"the model takes one array for each of its inputs ({_listed(names)}), but was given {len(arrays)} "
                "arguments; to pass a dict, use model.run"
            )
        if not named:
            return arrays
        if twice := [name for name in names[: len(arrays)] if name in named]:
            raise InputError(f"input {twice[0]!r} is given both by position and by name")
        given = self._conform({**dict(zip(names, arrays, strict=False)), **named})
        if defaults := [name for name in given if name not in names]:
            raise InputError(f"input {defaults[0]!r} has a default, which only model.run and model.apply replace")
        return list(given.values())

    def _check_sizes(self, given: Mapping[str, Value]) -> None:
        """Where the source says more of its inputs' sizes than their shapes do."""

    def _nested(self, results: Sequence[Any]) -> Any:
        return results[0] if len(results) == 1 else tuple(results)

    def _outputs_of(
        self,
        arrays: Sequence[Any],
        weights: Mapping[str, Array] = MappingProxyType({}),
        more: tuple[str, ...] = (),
        key: Array | None = None,
    ) -> list[Any]:
        """An array for each of `outputs`, and for `more` values, from one for each of `inputs`."""
        route = self._route((*self._input_names, *weights), (*self._output_names, *more))
        with widths_of(self.precision):
            given = dict(zip(self._input_names, map(conform, self.inputs, arrays), strict=True))
            self._check_sizes(given)
            with drawing(key):
                results = route([*given.values(), *weights.values()])
            return trees.map_leaves(lambda x: on_device(x) if is_known(x) or type(x) is Sized else x, results)

    def _for_jit(self, inputs: Any) -> Any:
        """The same inputs, nested or not, in a form that `jit` does not narrow if the model would not."""
        return trees.map_leaves(as_exact, inputs) if self.precision == "exact" else inputs

    def _trace_as_run(self, arrays: Sequence[Any]) -> Trace:
        """For `ts.explain`: the trace with the lengths that a run would have."""

        def call(*given: Any) -> Any:
            results = self._outputs_of(given)
            lengths.refuse_constant()
            return results

        arrays = self._for_jit(self._in_order(arrays, {}))
        axes = [lengths.declared(info.shape) for info in self.inputs if self._is_dynamic] + [()] * len(arrays)
        arrays = [lengths.marked(x, names) for x, names in zip(arrays, axes, strict=False)]
        constant: dict[lengths.Key, str] = {}
        while True:
            try:
                trace = trace_call(call, [lengths.without(x, constant) for x in arrays])
            except lengths.Constant as found:
                constant |= found.args[0]
            else:
                trace.notes += tuple(
                    f"planned for {name} = {n} alone, since {asker} needs its value"
                    for (name, n), asker in constant.items()
                    if asker
                )
                return trace

    def _conform(self, feed: Mapping[str, Any]) -> dict[str, Value]:
        """The inputs in the model's own order, by its own names."""
        if not isinstance(feed, Mapping):
            example = ", ".join(f"{info.name!r}: ..." for info in self.inputs)
            raise InputError(f"run takes a dict of inputs, such as {{{example}}}, not {type(feed).__name__}")
        given = {}
        for key, value in feed.items():
            name = key if key in self._accepted else self._program.resolve(key)
            if name not in self._accepted:
                raise InputError(f"the model has no input {key!r}; it takes {_listed(self._input_names)}")
            if name in given:
                raise InputError(f"input {name!r} is given twice, the second time as {key!r}")
            with widths_of(self.precision):
                given[name] = conform(self._accepted[name], value)
        if missing := [str(info) for info in self.inputs if info.name not in given]:
            raise InputError(f"inputs are missing: {'; '.join(missing)}")
        return {name: given[name] for name in self._accepted if name in given}

    def _value_named(self, key: Any) -> str:
        name = self._program.resolve(key)
        if name is None:
            close = difflib.get_close_matches(str(key), self._program.makers)
            hint = f"did you mean {_listed(close)}?" if close else f"it gives {_listed(self._output_names)}"
            raise InputError(f"the model has no output, node or layer {key!r}; {hint}")
        return name

    def __repr__(self) -> str:
        program = self._program
        kinds = Counter(step.kind for step in program.steps if not step.is_prelude)
        common = [f"{count} {kind}" for kind, count in kinds.most_common(6)] + ["..."] * (len(kinds) > 6)
        count = sum(weight.size for weight in program.weights.values())
        return "\n".join(
            [
                f"{self._name}: {self.format} model, {count:,} weights, {self.precision}",
                *(f"  input   {info}" for info in self.inputs),
                *(f"  output  {info}" for info in self.outputs),
                f"  nodes   {kinds.total()}: {', '.join(common)}",
            ]
        )


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names)) or "none"


def _to_numpy(name: str, value: Value, dtype: DType | None) -> Any:
    if type(value) is Array:
        try:
            return np.asarray(value, dtype)
        except (TraceError, GradientError) as error:
            error.add_note("model.run gives NumPy arrays; under jit, grad or vmap, call model(x) instead")
            raise
    if isinstance(value, Sequence):
        return [_to_numpy(name, item, dtype) for item in value]
    if value is not None and not is_known(value):
        raise InputError(f"{name!r} is not a tensor, or lies on a branch that was not taken")
    return None if value is None else np.array(value, dtype)


def _read(files: Files) -> Program:
    importer = importlib.import_module(f"twinshade.importers.{format_of(files)}")
    with malformed(str(files.path)):
        program: Program = importer.read(files)
        if program.captures:
            raise ModelError(f"the graph uses values that nothing defines: {_listed(program.captures[:8])}")
        if not program.outputs:
            raise ModelError("the graph has no outputs; the file may be truncated")
    return program


def precision_named(op: str, precision: Any) -> str:
    name = getattr(precision, "__name__", str(precision))  # ts.float16 will do too
    if name not in PRECISIONS:
        raise ArgumentError(f"{op}: precision must be one of {_listed(PRECISIONS)}, not {precision!r}")
    return name


def load(source: str | os.PathLike[str], *, precision: str = "float32", dynamic: bool = True) -> Model:
    """Open an ONNX file, a TF.js `model.json`, a folder that holds either, or `hf://owner/repo/path`.

    With `precision="float16"`, weights and activations are stored in half the memory; arithmetic stays in
    float32, and inputs and outputs keep their dtypes. "float16-compute" also lets large matrix products multiply in
    float16, on a WebGPU device that can. With "exact", int64 and float64 keep their 64 bits on the device.

    Loading opens no device and runs no code from the file. With `dynamic=False`, each shape of the inputs gets a plan
    of its own, which takes less memory.

    >>> model = ts.load("hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx")  # doctest: +SKIP
    >>> [info.name for info in model.inputs]  # doctest: +SKIP
    ['input_ids', 'attention_mask', 'token_type_ids']
    """
    name = precision_named("load", precision)
    return Model(open_source(source), name, bool(dynamic))
