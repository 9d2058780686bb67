"""A loaded model, as its users see it."""

import difflib
import importlib
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np

from twinshade.core import trees
from twinshade.core.arrays import Array
from twinshade.importers.draws import drawing
from twinshade.importers.feeds import conform
from twinshade.importers.files import Files
from twinshade.importers.formats import format_of
from twinshade.importers.probing import described
from twinshade.importers.program import Program, TensorInfo
from twinshade.importers.runner import malformed
from twinshade.importers.sources import open_source
from twinshade.importers.values import Value, is_known, on_device
from twinshade.shared.dtypes import DType
from twinshade.shared.errors import ArgumentError, InputError, ModelError

_ROUTES = 8  # choices of inputs and outputs whose plans a model keeps
_PRECISIONS = ("float32", "float16")


class Model:
    """What `ts.load` returns. `inputs` and `outputs` are tuples of `TensorInfo`; print it for a summary.

    Threads may share a model. It pickles as the contents of its files, with no device state.
    """

    def __init__(self, files: Files, precision: str) -> None:
        self._files, self.precision = files, precision
        self._program = program = _read(files)
        self.format = program.format
        self.inputs = tuple(info for info in program.inputs if info.name not in program.weights)
        self._input_names = tuple(info.name for info in self.inputs)
        self._output_names = tuple(info.name for info in program.outputs)
        self._accepted = {info.name: info for info in program.inputs}
        self._dtypes = {info.name: info.dtype for info in (*program.inputs, *program.outputs)} | program.dtypes
        self._route = lru_cache(_ROUTES)(partial(program.route, half=precision == "float16"))

    @cached_property
    def outputs(self) -> tuple[TensorInfo, ...]:
        route = self._program.route(self._input_names, self._output_names)
        return described(route, self.inputs, self._program.outputs)

    def __reduce__(self) -> Any:
        return Model, (self._files, self.precision)

    def run(self, feed: Mapping[str, Any], outputs: str | Iterable[str] | None = None) -> dict[str, Any]:
        """NumPy arrays by name, in the dtypes that the model declares, from NumPy arrays by name.

        `outputs` may name any inner value, node or layer; the result is keyed by the names as given.
        """
        given = self._conform(feed)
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

    def __call__(self, *arrays: Any) -> Any:
        """The output as an array, or a tuple if there are several, from arrays in the order of `inputs`."""
        names = self._input_names
        if len(arrays) != len(names) or any(isinstance(x, Mapping) for x in arrays):
            raise InputError(
                f"the model takes one array for each of its inputs ({_listed(names)}), but was given {len(arrays)} "
                "arguments; to pass a dict, use model.run"
            )
        with drawing():
            results = self._route(names, self._output_names)(list(map(conform, self.inputs, arrays)))
        results = trees.map_leaves(lambda x: on_device(x) if is_known(x) else x, results)
        return results[0] if len(results) == 1 else tuple(results)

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
        kinds = Counter(step.kind for step in program.steps)
        common = [f"{count} {kind}" for kind, count in kinds.most_common(6)] + ["..."] * (len(kinds) > 6)
        count = sum(weight.size for weight in program.weights.values())
        return "\n".join(
            [
                f"{self._files.path.name}: {self.format} model, {count:,} weights, {self.precision}",
                *(f"  input   {info}" for info in self.inputs),
                *(f"  output  {info}" for info in self.outputs),
                f"  nodes   {len(program.steps)}: {', '.join(common)}",
            ]
        )


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names)) or "none"


def _to_numpy(name: str, value: Value, dtype: DType | None) -> Any:
    if type(value) is Array:
        return np.asarray(value, dtype)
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


def load(source: str | os.PathLike[str], *, precision: str = "float32") -> Model:
    """Open an ONNX file, a TF.js `model.json`, a folder that holds either, or `hf://owner/repo/path`.

    With `precision="float16"`, weights and activations are stored in half the memory; arithmetic stays in
    float32, and inputs and outputs keep their dtypes. Loading opens no device and runs no code from the file.

    >>> model = ts.load("hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx")  # doctest: +SKIP
    >>> [info.name for info in model.inputs]  # doctest: +SKIP
    ['input_ids', 'attention_mask', 'token_type_ids']
    """
    name = getattr(precision, "__name__", str(precision))  # ts.float16 will do too
    if name not in _PRECISIONS:
        raise ArgumentError(f"load: precision must be 'float32' or 'float16', not {precision!r}")
    return Model(open_source(source), name)
