"""A function's graph, with inputs and outputs in forms that JavaScript's typed arrays can hold.

complex64 crosses as float32 pairs and float16 as float32, converted within the plan. Every output is
computed by the plan, even one that is an input or a constant, so the runtime has no special cases.
"""

import inspect
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

import twinshade as ts
from twinshade.core import trees
from twinshade.core.arrays import Array, as_array
from twinshade.core.evaluation import read
from twinshade.core.host import to_host
from twinshade.core.ops import apply
from twinshade.core.tree_paths import named_leaves
from twinshade.importers.feeds import conform
from twinshade.runtime.choice import choose
from twinshade.shared.dtypes import COMPLEX64, FLOAT16, FLOAT32, DType, HostArray
from twinshade.shared.errors import ArgumentError, InputError, TraceError
from twinshade.shared.ops import views
from twinshade.shared.shapes import Shape
from twinshade.transforms.constants import compute_constants
from twinshade.transforms.replay import Replay, trace_call

_NUMBERS = (Array, np.ndarray, np.generic, float, int, complex)


class Tensor(NamedTuple):
    """An input or an output. `example` is in the form in which it crosses."""

    name: str
    dtype: DType
    shape: Shape
    example: HostArray


class Capture:
    """One trace, with its constants computed on the cpu backend."""

    def __init__(self, fn: Callable[..., Any], example_args: Any) -> None:
        self._fn, arguments = _model_call(fn, example_args) if isinstance(fn, ts.Model) else _call(fn, example_args)
        self._structure = trees.flatten(list(arguments.values()))[1]
        self._leaves = [(name, _as_input(name, leaf)) for name, leaf in named_leaves(arguments)]
        self._returned: list[tuple[str, Array]] = []
        self._cpu = choose("cpu", None, "export")
        with ts.use_backend(self._cpu):
            try:
                given = [leaf.example if type(leaf) is Tensor else leaf for _, leaf in self._leaves]
                self.trace = trace_call(self._traced, given)
            except TraceError as error:
                raise _refusal(error) from error
            compute_constants(self.trace.constants, self._cpu.runtime())
        self.inputs = [leaf for _, leaf in self._leaves if type(leaf) is Tensor]
        if len(self.trace.placeholders) > len(self.inputs):  # the function does not need its floats' values
            tensors = (_tensor(name, leaf) if type(leaf) is float else leaf for name, leaf in self._leaves)
            self.inputs = [leaf for leaf in tensors if type(leaf) is Tensor]
        self._replay = Replay(self.trace, self._cpu.runtime(), ())
        self.graph, self._arrays, self._scalars = self.trace.graph()
        self._numbers = {node: number for number, node in enumerate(self.trace.placeholders)}

    def _traced(self, *given: Any) -> list[Array]:
        pairs = zip(given, self._leaves, strict=True)
        leaves = (_from_crossing(x, leaf.dtype) if type(leaf) is Tensor else x for x, (_, leaf) in pairs)
        result = self._fn(*trees.unflatten(self._structure, leaves))
        returned = [(name or "output", leaf) for name, leaf in named_leaves(result) if leaf is not None]
        if not returned or not all(isinstance(leaf, _NUMBERS) for _, leaf in returned):
            raise ArgumentError(
                "export: the function must return arrays or numbers, alone or in lists, tuples or dicts"
            )
        self._returned = [(name, as_array(leaf, "export")) for name, leaf in returned]
        return [_computed(_to_crossing(x)) for _, x in self._returned]

    def outputs(self) -> list[Tensor]:
        """With what the cpu backend computes from the example."""
        values = self._replay([x.example for x in self.inputs], self._cpu)
        return [
            Tensor(name, x.dtype, x.shape, np.asarray(value))
            for (name, x), value in zip(self._returned, values, strict=True)
        ]

    def operands(self) -> list[int | HostArray]:
        """What fills each of a plan's first buffers: the input with this number, or these weights."""
        return [self._numbers[node] if node in self._numbers else read(node) for node in self._arrays]

    def scalar(self, number: int) -> int | dict[str, int]:
        """A plan's scalar: its 32 bits, or the input that gives them."""
        node = self._scalars[number]
        return {"input": self._numbers[node]} if node.abstract else node.word or 0

    def results(self) -> list[int | None]:
        """For each output, its number among a plan's results, or None if it is empty."""
        numbers = {node: number for number, node in enumerate(self.trace.outputs)}
        return [numbers.get(planes[0]) for planes in self.trace.returned if isinstance(planes, tuple)]


def _sequence(example_args: Any) -> Sequence[Any]:
    return example_args if isinstance(example_args, list | tuple) else [example_args]


def _call(fn: Callable[..., Any], example_args: Any) -> tuple[Callable[..., Any], dict[str, Any]]:
    """The function, and its arguments by the names of its parameters."""
    args = _sequence(example_args)
    try:
        signature = inspect.signature(fn)
        signature.bind(*args)
    except ValueError:  # Python cannot tell what it takes
        signature = inspect.Signature()
    except TypeError as error:
        raise ArgumentError(f"export: the function cannot take these {len(args)} example arguments: {error}") from None
    names = [p.name for p in signature.parameters.values() if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return fn, {names[n] if n < len(names) else str(n): value for n, value in enumerate(args)}


def _model_call(model: "ts.Model", example_args: Any) -> tuple[Callable[..., Any], dict[str, Any]]:
    names = [info.name for info in model.inputs]
    is_named = isinstance(example_args, Mapping)
    given = list(example_args if is_named else _sequence(example_args))
    if set(given) != set(names) if is_named else len(given) != len(names):
        raise InputError(f"export: the model takes the inputs {names}, not {given if is_named else len(given)}")
    values = [example_args[name] for name in names] if is_named else given

    def by_name(*arrays: Any) -> dict[str, Any]:
        results = model(*arrays)
        keys = [info.name for info in model.outputs]
        return dict(zip(keys, results if len(keys) > 1 else [results], strict=True))

    return by_name, {info.name: conform(info, value) for info, value in zip(model.inputs, values, strict=True)}


def _as_input(name: str, leaf: Any) -> Any:
    return _tensor(name, leaf) if isinstance(leaf, Array | np.ndarray | np.generic) else leaf


def _tensor(name: str, value: Any) -> Tensor:
    host = to_host(value, op="export")
    crossing = np.stack([host.real, host.imag], -1) if host.dtype == COMPLEX64 else host
    return Tensor(name, host.dtype, host.shape, crossing.astype(FLOAT32) if host.dtype == FLOAT16 else crossing)


def _from_crossing(x: Array, dtype: DType) -> Array:
    if dtype == COMPLEX64:
        return ts.complex(x[..., 0], x[..., 1])
    return ts.astype(x, dtype) if dtype == FLOAT16 else x


def _to_crossing(x: Array) -> Array:
    if x.dtype == COMPLEX64:
        return ts.stack([ts.real(x), ts.imag(x)], axis=-1)
    return ts.astype(x, FLOAT32) if x.dtype == FLOAT16 else x


def _computed(x: Array) -> Array:
    return x if x._node.abstract and x._node.source else apply(views.reshape, x, x.shape)


def _refusal(error: TraceError) -> TraceError:
    """The error names the op whose result was wanted. This adds the public function that wanted it, if one did."""
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    ours = (frame for frame in frames if frame.f_globals.get("__name__", "").startswith("twinshade."))
    public = (frame.f_code.co_name for frame in ours if frame.f_code.co_name in frame.f_globals.get("__all__", ()))
    culprit = next(public, "the function")
    return TraceError(f"export: a plan has fixed shapes and no branches, but {culprit} depends on the data: {error}")
