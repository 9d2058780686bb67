"""What a jitted call can reach through its objects, and whether that is still as a trace found it."""

import functools
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import is_dataclass
from itertools import islice
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from twinshade.core import trees
from twinshade.core.arrays import Array
from twinshade.core.host import is_array, to_numpy
from twinshade.shared.dtypes import FLOAT32
from twinshade.transforms.arguments import NO_OPTIONS, Arguments, is_python_class, is_transparent

ABSENT = object()
_BY_VALUE = frozenset((type(None), bool, int, complex, str, bytes, range, frozenset))
_COMPARED = 2**14  # elements of a NumPy array; of a larger one, only `_SAMPLED` are
_SAMPLED = 2**10  # and a list or dict that holds more counts by its length, its identity and its first items'
_CONTAINERS = (tuple, list, dict, set, deque)


def stored(owner: Any, name: str) -> Any:
    try:
        return object.__getattribute__(owner, name)
    except AttributeError:
        return ABSENT


def is_open(value: Any) -> bool:
    """Whether it is a user's object, whose attributes we watch."""
    kind = type(value)
    is_ours = kind.__module__.startswith("twinshade.") and not is_dataclass(kind)
    return kind is SimpleNamespace or (
        is_python_class(kind) and not (is_ours or isinstance(value, type) or is_array(value))
    )


def items_of(container: Any) -> Any:
    return container.values() if isinstance(container, dict) else container


def _is_bulky(container: Any) -> bool:
    """Whether it holds too much to compare at every call, and no array of ours is among the first of that."""
    stack, budget = [iter(items_of(container))], _SAMPLED
    while stack and budget >= 0:
        if (item := next(stack[-1], ABSENT)) is ABSENT:
            stack.pop()
        elif type(item) is Array or isinstance(item, trees.Holder):
            return False
        elif isinstance(item, _CONTAINERS):
            stack.append(iter(items_of(item)))
        budget -= 1 + (min(item.size, _COMPARED) // 64 if isinstance(item, np.ndarray) else 0)
    return budget < 0


def objects_behind(fn: Any) -> Iterator[Any]:
    """Those that a callable is, or is bound to, through any wrappers."""
    kind = type(fn)
    if kind is MethodType or kind is functools.partial or kind is FunctionType:
        inner = fn.__self__ if kind is MethodType else getattr(fn, "__wrapped__", None)
        for part in trees.flatten((fn.func, fn.args, fn.keywords) if kind is functools.partial else inner)[0]:
            yield from objects_behind(part)
    elif is_open(fn):
        yield fn


class Read(NamedTuple):
    """An attribute of the thing numbered `owner`. With no owner, `name` numbers an argument, or is the value itself."""

    owner: int | None
    name: Any
    is_input: bool = False  # whether its arrays are given to the plan, and not constants of it

    def value(self, objects: Sequence[Any], things: Sequence[Any]) -> Any:
        if self.owner is not None:
            return stored(things[self.owner], self.name)
        return objects[self.name] if type(self.name) is int else self.name


class Survey:
    """Numbers the `things` that could change as it meets them: objects, lists, dicts and arrays.

    So a trace can name them in a later call, which may bring others in their places.
    """

    def __init__(self, bulky: set[int] | None = None) -> None:
        self._is_first = bulky is None
        self.bulky = set() if bulky is None else bulky  # containers, by the order in which they are met
        self._containers = 0
        self.things: list[Any] = []
        self.numbers: dict[int, int] = {}  # by id
        self.named: list[Any] = []  # what marks name by its id, which must outlive them
        self.inputs: dict[int, tuple[Any, range]] = {}  # for each array that is one, its kind and its `planes`
        self.taken: Arguments | None = None

    def mark(self, value: Any, is_input: bool = False) -> Any:
        """What must stay equal."""
        kind = type(value)
        if kind in _BY_VALUE:
            return kind, value
        if isinstance(value, float):
            return value.hex()
        if id(value) in self.numbers:
            return self.numbers[id(value)]
        if kind is Array:
            self._add(value)
            return self._take(value) if is_input else [node.serial for node in value._planes]
        if isinstance(value, trees.Holder):
            whole, part = value._watched()
            return part, self.mark(whole, is_input)
        if isinstance(value, _CONTAINERS):
            self._containers += 1
            if self._is_first and _is_bulky(value):
                self.bulky.add(self._containers)
            if self._containers in self.bulky:
                return self._identity(value), len(value), list(map(self._identity, islice(items_of(value), 64)))
            if isinstance(value, list | dict | deque):
                self._add(value)
            return kind, isinstance(value, dict) and list(value), [self.mark(x, is_input) for x in items_of(value)]
        if is_open(value):
            return self._object(value)
        if isinstance(value, np.ndarray | np.generic) or is_array(value):
            return self._foreign(value)
        own = value.__func__ if kind is MethodType else value
        return self._identity(own), [self.mark(x) for x in objects_behind(value)]

    def _add(self, thing: Any) -> None:
        self.numbers[id(thing)] = len(self.things)
        self.things.append(thing)

    def _identity(self, value: Any) -> Any:
        self.named.append(value)
        return (id(value),)

    def _take(self, x: Array) -> Any:
        taken = self.taken = self.taken or Arguments((), {}, NO_OPTIONS, FLOAT32)
        first, kind = len(taken.planes), taken.take(x)
        self.inputs[self.numbers[id(x)]] = kind, range(first, len(taken.planes))
        return kind

    def _object(self, value: Any) -> Any:
        """One that has no hash, as a dataclass may not, is no more than its attributes."""
        self._add(value)
        try:
            hash(value)
        except TypeError:
            return type(value) if is_transparent(value) else self._identity(value)
        return type(value), value

    def _foreign(self, value: Any) -> Any:
        if hasattr(type(value), "_version"):  # PyTorch counts a tensor's writes
            return self._identity(value), value._version, value.data_ptr()
        host = to_numpy(value, "jit")
        if host.size <= _COMPARED:
            return host.shape, host.dtype, host.tobytes()
        return self._identity(value), host.shape, host.flat[:: host.size // _SAMPLED | 1].tobytes()


class Findings:
    """The reads of one trace, each with its mark and the number of things met by then."""

    def __init__(self, named: list[Any], bulky: set[int]) -> None:
        self.rows: list[tuple[Read, Any, int]] = []
        self._named, self._bulky = named, bulky

    def match(self, objects: Sequence[Any]) -> Survey | None:
        survey = Survey(self._bulky)
        for read, mark, _ in self.rows:
            if survey.mark(read.value(objects, survey.things), read.is_input) != mark:
                return None
        return survey

    def changes(self, objects: Sequence[Any]) -> Iterator[tuple[Read, bool]]:
        """The attributes that differ, and whether each holds arrays, for as long as the things keep their numbers."""
        survey = Survey(self._bulky)
        for read, mark, count in self.rows:
            first = len(survey.things)
            if survey.mark(read.value(objects, survey.things), read.is_input) != mark and read.owner is not None:
                yield read, Array in map(type, survey.things[first:])
            if len(survey.things) != count:
                return
