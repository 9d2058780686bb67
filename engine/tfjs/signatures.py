"""A kernel is a function whose signature says how TF.js calls it.

Positional parameters are its inputs, `*arrays` a list of them, and keyword-only parameters its attributes,
whose annotations are checked. `**options: Unpack[SomeTypedDict]` adds a group of attributes that kernels share.
TF.js's names are the parameters' in camel case. So this takes the inputs `{"x": ..., "segmentIds": ...}` and
the attributes `{"numSegments": 3}`:

    def segment_sum(x: Array, segment_ids: Array, *, num_segments: int) -> Array: ...
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from inspect import Parameter, signature
from numbers import Real
from types import NoneType, UnionType
from typing import Any, Literal, TypeAlias, Union, get_args, get_origin, get_type_hints

import numpy as np

from twinshade.core.arrays import Array, as_array
from twinshade.shared.errors import ArgumentError

Kernels: TypeAlias = dict[str, Callable[..., Array | Sequence[Array]]]
Integers: TypeAlias = int | list[int]
Pairs: TypeAlias = list[list[int]]
DTypeName: TypeAlias = Literal["float32", "int32", "bool", "complex64"]

_Parameters: TypeAlias = dict[str, Parameter]


class Signature:
    """Turns a call in TF.js's terms into a kernel's arguments."""

    def __init__(self, name: str, kernel: Callable[..., Any]) -> None:
        parameters = list(_parameters(kernel))
        self.name = name
        self.takes_list = any(p.kind is p.VAR_POSITIONAL for p in parameters)
        self.inputs = {_camel_case(p.name): p for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD}
        self.attributes = {_camel_case(p.name): p for p in parameters if p.kind is p.KEYWORD_ONLY}

    def bind(self, inputs: Any, attrs: Any) -> tuple[list[Any], dict[str, Any]]:
        arrays: Sequence[Any]
        if self.takes_list:
            arrays = self._list("inputs", inputs)
        else:
            given = self._present("input", inputs, self.inputs)
            arrays = [self._input(key, given[key]) if key in given else None for key in self.inputs]
        options = self._present("attribute", attrs, self.attributes)
        return arrays, {self.attributes[key].name: self._attribute(key, value) for key, value in options.items()}

    def _present(self, noun: str, given: Any, parameters: _Parameters) -> dict[str, Any]:
        """The entries that are not None, which must be all that the kernel needs and none that it lacks."""
        advice = f"it takes {', '.join(parameters) or 'none'}"
        if not isinstance(given, Mapping | None):
            raise ArgumentError(f"{self.name}: give the {noun}s as a dict, not {type(given).__name__}; {advice}")
        present = {key: value for key, value in (given or {}).items() if value is not None}
        if unknown := [repr(key) for key in present if key not in parameters]:
            raise ArgumentError(f"{self.name}: unknown {noun} {', '.join(unknown)}; {advice}")
        if missing := [repr(key) for key, p in parameters.items() if p.default is p.empty and key not in present]:
            raise ArgumentError(f"{self.name}: missing {noun} {', '.join(missing)}; {advice}")
        return present

    def _input(self, key: str, value: Any) -> Array | list[Array]:
        if self.inputs[key].annotation == list[Array]:
            return self._list(key, value)
        return as_array(value, f"{self.name}: input {key!r}")

    def _list(self, key: str, values: Any) -> list[Array]:
        if not isinstance(values, list | tuple) or not values:
            raise ArgumentError(f"{self.name}: give {key} as a list of one or more arrays, not {type(values).__name__}")
        return [as_array(value, f"{self.name}: {key}") for value in values]

    def _attribute(self, key: str, value: Any) -> Any:
        plain, wanted = _plain(value), self.attributes[key].annotation
        if not _matches(plain, wanted):
            raise ArgumentError(f"{self.name}: attribute {key!r} must be {_describe(wanted)}, not {plain!r}")
        return plain


def _parameters(kernel: Callable[..., Any]) -> Iterator[Parameter]:
    for parameter in signature(kernel).parameters.values():
        if parameter.kind is not Parameter.VAR_KEYWORD:
            yield parameter
            continue
        (group,) = get_args(parameter.annotation)
        for name, annotation in get_type_hints(group).items():
            default = Parameter.empty if name in group.__required_keys__ else None
            yield Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _camel_case(name: str) -> str:
    return re.sub("_([a-z])", lambda match: match[1].upper(), name)


def _plain(value: Any) -> Any:
    """The value as JSON would hold it."""
    if isinstance(value, Array | np.ndarray | np.generic):
        return value.tolist()
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value


def _matches(value: Any, wanted: Any) -> bool:
    origin, parts = get_origin(wanted), get_args(wanted)
    if origin in (Union, UnionType):
        return any(_matches(value, part) for part in parts)
    if origin is Literal:
        return value in parts
    if origin is list:
        return isinstance(value, list) and all(_matches(item, parts[0]) for item in value)
    return value in (False, True) if wanted is bool else isinstance(value, Real if wanted is float else wanted)


def _describe(wanted: Any) -> str:
    origin, parts = get_origin(wanted), get_args(wanted)
    if origin in (Union, UnionType):
        return " or ".join(_describe(part) for part in parts if part is not NoneType)
    if origin is Literal:
        return " or ".join(map(repr, parts))
    return f"list[{_describe(parts[0])}]" if origin is list else wanted.__name__
