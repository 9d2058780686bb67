"""A lowering is a function that computes one type of node with the public functions.

It takes the node's inputs by position and its attributes by keyword, so an attribute that a later opset made
an input needs no second version. Its signature is also what it supports: a node with any other attribute is
refused at load time, unless `**` gathers it for a function that takes it. A parameter
named `outputs` gets the names of the node's outputs.

An input's annotation says how it arrives:

    Array          on the device
    Tensor         on the host or on the device, as `namespace` says of all the node's Tensors
    Ints, Number   as Python numbers, which decide a shape or a branch
    Sizes, Count   likewise, but they may be run-time lengths
    anything else  as it is
"""

import inspect
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Annotated, Any, TypeAlias, TypeVar

import numpy as np

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.importers.arithmetic import namespace, placed
from twinshade.importers.sized import Sized
from twinshade.importers.values import Value, is_known, known, on_device, size_of, sizes_of
from twinshade.importers.widths import device_dtype
from twinshade.shared.sizes import is_size

Tensor: TypeAlias = Annotated[Any, "tensor"]
Ints: TypeAlias = Annotated[Sequence[int], "ints"]
Number: TypeAlias = Annotated[Any, "number"]
Sizes: TypeAlias = Annotated[Sequence[int], "sizes"]
Count: TypeAlias = Annotated[Any, "count"]
Run: TypeAlias = Callable[..., Sequence[Value]]
Function = TypeVar("Function", bound=Callable[..., Any])

_CONVERSIONS: dict[Any, Callable[[Value], Any]] = {
    Array: on_device,
    Ints: lambda value: [int(n) for n in known(value).flat],
    Number: lambda value: known(value).item(),
    Sizes: lambda value: [n if is_size(n) else int(n) for n in sizes_of(value)],
    Count: size_of,
}
_CONVERSIONS |= {kind | None: convert for kind, convert in _CONVERSIONS.items()}


def _computed(value: Value) -> Array:
    """As `on_device`. A table that only counts, as of a transformer's positions, takes none of a kernel's buffers."""
    is_table = is_known(value) and value.dtype.kind == "i" and value.size > 1
    if is_table and np.array_equal(value.reshape(-1), np.arange(value.size)):
        return ts.arange(value.size, dtype=device_dtype(value.dtype)).reshape(value.shape)
    return on_device(value)


class Lowering:
    def __init__(
        self,
        function: Callable[..., Any],
        since: int,
        choices: Mapping[str, Collection[Any]],
        rest: "Lowering | None" = None,
        prelude: "Lowering | None" = None,
    ) -> None:
        self.function, self.since, self.choices, self.rest, self.prelude = function, since, choices, rest, prelude

    @cached_property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        return inspect.signature(self.function).parameters

    @cached_property
    def _inputs(self) -> list[inspect.Parameter]:
        return [p for p in self.parameters.values() if p.kind not in (p.KEYWORD_ONLY, p.VAR_KEYWORD)]

    def takes(self, count: int) -> bool:
        """Whether it implements a node with so many inputs."""
        count += self.prelude is not None
        return count <= len(self._inputs) or any(p.kind is p.VAR_POSITIONAL for p in self._inputs)

    def _reads(self, attribute: str) -> bool:
        return attribute in self.parameters or (self.rest is not None and self.rest._reads(attribute))

    def refused(self, attributes: Mapping[str, Any]) -> Iterator[str]:
        """The attributes, or values of them, that it does not implement."""
        for name, value in attributes.items():
            if name in self.choices:
                items = value if isinstance(value, list) else [value]
                yield from (f"{name}={item}" for item in items if item not in self.choices[name])
            elif name not in self.parameters and not (self.prelude and self.prelude._reads(name)):
                yield from self.rest.refused({name: value}) if self.rest else [name]

    def bind(self, attributes: Mapping[str, Any], count: int, outputs: Sequence[str]) -> Run:
        """A step's `run`, for a node with `count` inputs."""
        parameters = self._inputs[:count]
        parameters += parameters[-1:] * (count - len(parameters))
        keywords = {name: value for name, value in attributes.items() if self._reads(name)}
        if "outputs" in self.parameters:
            keywords["outputs"] = outputs
        defaults = [None if p.default is p.empty else p.default for p in parameters]
        conversions = [_CONVERSIONS.get(p.annotation) for p in parameters]
        tensors = [position for position, p in enumerate(parameters) if p.annotation is Tensor]
        sizes = [position for position, p in enumerate(parameters) if p.annotation in (Sizes, Sizes | None)]

        def run(*values: Value) -> Sequence[Value]:
            arguments = [
                default if value is None else convert(value) if convert else value
                for default, convert, value in zip(defaults, conversions, values, strict=True)
            ]
            has_lengths = any(type(values[position]) is Sized for position in sizes)
            place = _computed if has_lengths else partial(placed, namespace(*(values[n] for n in tensors)))
            for position in tensors:
                arguments[position] = place(values[position])
            result = self.function(*arguments, **keywords)
            return result if isinstance(result, tuple) else (result,)  # a list is one value, a sequence

        return run


LOWERINGS: dict[str, list[Lowering]] = {}
_by_function: dict[Callable[..., Any], Lowering] = {}


def lowers(
    *kinds: str,
    since: int = 0,
    rest: Callable[..., Any] | None = None,
    prelude: Callable[..., Any] | None = None,
    **choices: Collection[Any],
) -> Callable[[Function], Function]:
    """Register a lowering from opset `since` on.

    `choices` are the values that it supports for some attributes; it needs no parameter for one that it does not
    read. `rest` is the function to which it passes the attributes that it does not name. With no `kinds`, this
    describes a function that only serves as a `rest`.

    A `prelude` is a step before the node, with the same inputs, whose result becomes the lowering's first input. The
    run can split between the two, so that all of the node's real work is traced.
    """

    def register(function: Function) -> Function:
        passed_to = _by_function.get(rest, Lowering(rest, since, {})) if rest else None
        before = Lowering(prelude, since, {}) if prelude else None
        lowering = _by_function[function] = Lowering(function, since, choices, passed_to, before)
        for kind in kinds:
            LOWERINGS.setdefault(kind, []).append(lowering)
        return function

    return register


def find_lowering(kind: str, version: int) -> Lowering | None:
    fitting = (lowering for lowering in LOWERINGS.get(kind, ()) if lowering.since <= version)
    return max(fitting, key=lambda lowering: lowering.since, default=None)
