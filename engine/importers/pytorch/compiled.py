"""One graph of `torch.compile`, as a function from PyTorch's tensors to PyTorch's tensors.

Weights start as constants of the plan, like a loaded model's, so that they are repacked and folded once. One that is
seen to change becomes an argument of the plan for good.
"""

import threading
import weakref
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import fx

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.core.host import to_numpy
from twinshade.importers.pytorch import resident
from twinshade.importers.pytorch.listing import CHECKS, Call, Listing, Made, Use
from twinshade.importers.pytorch.lowering import as_tensor, numpy_dtype
from twinshade.importers.pytorch.reading import Reader, dtype_name, info_of, memory_order
from twinshade.importers.pytorch.steps import KEY, program_of
from twinshade.importers.runner import Route
from twinshade.importers.values import Value, is_known, is_too_wide, on_device
from twinshade.importers.widths import widths_of

written: ContextVar[list[tuple[torch.Tensor, Array]]] = ContextVar("written")  # by the call under way
_STEERED = (*CHECKS, "higher_order.", "aten._local_scalar_dense")  # by values: on stale ones they may fail or never end


class Roles(NamedTuple):
    """What a graph's inputs and outputs are, by their positions."""

    weights: Collection[int] = ()  # inputs that stay on the device between calls
    steady: Collection[int] = ()  # those of them that are not expected to change
    changed: Sequence[int] = ()  # the inputs whose new values are the first outputs
    views: Collection[int] = ()  # outputs of which only the strides are read
    first_saved: int | None = None  # outputs from here on are for the backward graph


class _Bound(NamedTuple):
    """The graph with the values of its steady weights."""

    route: Route
    given: Sequence[int]  # the other inputs
    steady: Sequence[int]
    watch: resident.Watch
    storages: Sequence[Any]  # weak references


class CompiledGraph:
    def __init__(self, module: fx.GraphModule, roles: Roles, fallback: bool, precision: str = "float32") -> None:
        self._boxed_call = True  # so AOTAutograd passes the arguments as one list
        self._roles, self._fallback, self._precision = roles, fallback, precision
        self._steady, self._lock = set(roles.steady), threading.RLock()
        self._bound: _Bound | None = None
        placeholders, reader = module.graph.find_nodes(op="placeholder"), Reader(module, {})
        self._names = list(map(reader.name_of, placeholders))
        examples = [node.meta.get("val") for node in placeholders]
        self._places = _places_of_sizes(examples)
        measured = {n: self._places[str(x)] for n, x in enumerate(examples) if isinstance(x, torch.SymInt)}
        measured = {n: place for n, place in measured.items() if place[1] is not None}
        calls = [
            Call(self._names[n], "aten.sym_size.int", (Use(self._names[other]), axis), {}, [Made(self._names[n])])
            for n, (other, axis) in measured.items()
        ]
        self._inputs = [n for n, node in enumerate(placeholders) if node.users and n not in measured]
        self._inputs += sorted({other for other, _ in measured.values()} - set(self._inputs))
        outputs: dict[str, str] = {}
        self._finishers: list[Callable[[dict[str, Value], Sequence[Any]], Any]] = []
        for number, node in enumerate(module.graph.output_node().args[0]):
            self._finishers.append(self._finisher(number, node, reader, outputs))
        inputs = [info_of(self._names[n], examples[n]) for n in self._inputs]
        self._listing = Listing(inputs, reader.weights, [*calls, *reader.calls], outputs)
        self._is_random = KEY in program_of(self._listing, fallback).makers  # which also refuses what we lack
        self._may_start_early = not fallback and not any(call.op.startswith(_STEERED) for call in reader.calls)

    def _finisher(self, number: int, node: Any, reader: Reader, outputs: dict[str, str]) -> Callable[..., Any]:
        """What makes an output from the results and the arguments. What it needs is added to `outputs`."""
        if not isinstance(node, fx.Node):
            return lambda *_: node
        example, key, first_saved = node.meta["val"], str(number), self._roles.first_saved
        if number in self._roles.views:
            geometry = example.shape, example.stride(), [example.storage_offset()]
            formulas = [[getattr(getattr(n, "node", None), "expr", n) for n in part] for part in geometry]
            return partial(_view, formulas, example.dtype, self._places)
        outputs[key] = reader.name_of(node)
        if not isinstance(example, torch.Tensor):
            return lambda results, _: np.asarray(results[key]).item()
        dtype, device = example.dtype, example.device
        if first_saved is not None and number >= first_saved:
            return lambda results, _: resident.stand_in(on_device(results[key]), dtype)
        order = None if number < len(self._roles.changed) else memory_order(example)
        if order is None or order == sorted(order):
            return lambda results, _: _tensor(results[key], dtype, device)
        name, back = f"%stored {number}", np.argsort(order).tolist()  # so that it has the strides that PyTorch's would
        made = Made(name, dtype_name(dtype), example.ndim)
        reader.calls.append(Call(name, "aten.permute.default", (Use(outputs[key]), order), {}, [made]))
        outputs[key] = name
        return lambda results, _: _tensor(results[key], dtype, device).permute(back).detach()

    def __call__(self, arguments: list[Any]) -> list[Any]:
        with widths_of(self._precision):
            return self._run(arguments)

    def _run(self, arguments: list[Any]) -> list[Any]:
        # From PyTorch's generator, so that torch.manual_seed repeats a run.
        key = [ts.random.key(int(torch.randint(2**62, ())))] if self._is_random else []

        def start(bound: _Bound) -> list[Value]:
            return bound.route([*(self._value(n, arguments[n]) for n in bound.given), *key])

        early, values = self._bound, None
        if early is not None and self._may_start_early:  # the weights are then checked while the device runs
            with suppress(Exception):  # stale weights may not fit the arguments; any other fault comes again below
                values = start(early)
        with self._lock:
            bound = self._current(arguments)
        if values is None or bound is not early:
            values = start(bound)
        results = dict(zip(self._listing.outputs, values, strict=True))
        for number, n in enumerate(self._roles.changed):
            if n in self._roles.weights and type(new := results[str(number)]) is Array and _is_kept(arguments[n]):
                written.get().append((arguments[n], new))
        return [finish(results, arguments) for finish in self._finishers]

    def _value(self, position: int, x: Any) -> Value:
        if not isinstance(x, torch.Tensor):
            return as_tensor(x)
        if x.is_meta:
            return resident.saved(x)
        if position not in self._roles.weights or x.is_inference():
            value = to_numpy(x, "torch.compile")
            if self._roles.first_saved is None:  # else the backward graph may share its upload
                return value
        else:
            value = resident.value_of(x)
        return value if is_too_wide(value) else on_device(value)

    def _current(self, arguments: Sequence[Any]) -> _Bound:
        if (bound := self._bound) is not None:
            changed = bound.watch.changed(list(map(arguments.__getitem__, bound.steady)))
            if not changed:
                return bound
            self._steady -= {bound.steady[n] for n in changed}
        steady = [n for n in self._inputs if n in self._steady and not arguments[n].is_inference()]
        hosts = {n: value for n in steady if is_known(value := resident.value_of(arguments[n]))}
        weights = {**self._listing.weights, **{self._names[n]: host for n, host in hosts.items()}}
        given = [n for n in self._inputs if n not in hosts]
        program = program_of(self._listing._replace(weights=weights), self._fallback)
        names = [self._names[n] for n in given] + [KEY] * self._is_random
        forget = partial(_forget, weakref.ref(self))
        self._bound = _Bound(
            program.route(names, list(self._listing.outputs), self._precision),
            given,
            list(hosts),
            resident.Watch([arguments[n] for n in hosts]),
            [weakref.ref(arguments[n].untyped_storage(), partial(forget, n)) for n in hosts],
        )
        return self._bound


def _forget(graph: "weakref.ref[CompiledGraph]", position: int, _: Any) -> None:
    """A steady weight's storage is gone, so another may take its address, and the device's copies can go."""
    if (alive := graph()) is not None:
        alive._bound, alive._steady = None, alive._steady - {position}


def _is_kept(tensor: torch.Tensor) -> bool:
    """Whether the device's value is just what the tensor will hold, and a change of that can be seen."""
    return tensor.dtype is not torch.bfloat16 and not tensor.is_inference()


def _places_of_sizes(examples: Sequence[Any]) -> dict[str, tuple[int, int | None]]:
    """Where each size that varies is found among the arguments: best as an axis, which is a run-time length."""
    places: dict[str, tuple[int, int | None]] = {}
    for position, x in enumerate(examples):
        if isinstance(x, torch.SymInt):
            places.setdefault(str(x), (position, None))
        for axis, n in enumerate(x.shape if isinstance(x, torch.Tensor) else ()):
            if isinstance(n, torch.SymInt):
                places[str(n)] = position, axis
    return places


def _tensor(value: Value, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    wanted = numpy_dtype(dtype_name(dtype))
    host = np.asarray(value, wanted) if type(value) is Array else np.array(value, wanted)
    return torch.from_numpy(host).to(device, dtype)


def _view(formulas: Any, dtype: torch.dtype, places: Any, _: Any, arguments: Sequence[Any]) -> torch.Tensor:
    """A tensor with no data, and with this shape, strides and offset."""

    def size(symbol: Any) -> int:
        position, axis = places[str(symbol)]
        return int(arguments[position] if axis is None else arguments[position].shape[axis])

    shape, strides, (offset,) = (
        [n if type(n) is int else int(n.xreplace({s: size(s) for s in n.free_symbols})) for n in part]
        for part in formulas
    )
    return torch.empty(2**48, dtype=dtype, device="meta").as_strided(shape, strides, offset).detach()
