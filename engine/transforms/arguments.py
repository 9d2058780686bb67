"""A jitted call's arguments: which are traced, which of their sizes vary, and which are given away."""

import inspect
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from numbers import Integral
from types import SimpleNamespace
from typing import Any

import numpy as np

from twinshade.core import trees
from twinshade.core.arrays import Array
from twinshade.core.graph import Node
from twinshade.core.host import is_array, to_host
from twinshade.core.keeping import packing_of
from twinshade.functions.promotion import has_wide
from twinshade.shared import dtypes
from twinshade.shared.definitions.op import Spec
from twinshade.shared.dtypes import DType, HostArray
from twinshade.shared.errors import ArgumentError
from twinshade.shared.formulas import Length
from twinshade.shared.shapes import integer, integers, power_of_two

_PLAIN = frozenset((type(None), bool, int, str, float))
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8  # among a class's __flags__


def is_python_class(kind: type) -> bool:
    return kind.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE


def is_transparent(value: Any) -> bool:
    """Whether all of an object's state is in its attributes."""
    return type(value) is SimpleNamespace or all(map(is_python_class, type(value).__mro__[:-1]))


class Marked:
    """An argument with lengths known at run time: an array with a name or None for each axis, or a named integer."""

    __slots__ = ("names", "value")

    def __init__(self, value: Any, names: Sequence[Hashable]) -> None:
        self.value, self.names = value, names


def unmarked(leaf: Any) -> Any:
    return leaf.value if type(leaf) is Marked else leaf


def holds_wide(leaves: Iterable[Any]) -> bool:
    """Beside a wide array, other libraries' arrays keep their 64 bits."""
    return has_wide(map(unmarked, leaves))


class Options:
    """What `jit` was told, with each argument known by its position and by its name."""

    def __init__(self, fn: Callable[..., Any], donate: Any = (), dynamic: Any = None) -> None:
        self.given = donate, dynamic
        self.ranges: Mapping[Hashable, tuple[int, int]] = {}  # for lengths that do not follow their capacities
        if dynamic is not None and not isinstance(dynamic, Mapping):
            raise ArgumentError(
                f"jit: dynamic is a dict from arguments to their axes, as in {{0: 1, 'mask': (0, 1)}}, not {dynamic!r}"
            )
        keys = [donate] if isinstance(donate, int | str) else donate
        if not isinstance(keys, Sequence | set | frozenset):
            raise ArgumentError(f"jit: donate holds positions or names of arguments, not {donate!r}")
        self.donated = {same for key in keys for same in _known_as(fn, "donate", key)}
        self.dynamic = {
            same: _named_axes(key, axes)
            for key, axes in (dynamic or {}).items()
            for same in _known_as(fn, "dynamic", key)
        }

    def marked(self, key: int | str, argument: Any) -> Any:
        if key not in self.dynamic:
            return argument
        name, axes = self.dynamic[key]

        def mark(leaf: Any) -> Any:
            if axes is None:
                return Marked(int(leaf), [name]) if isinstance(leaf, Integral) else leaf
            rank = len(leaf.shape) if type(leaf) is Array or is_array(leaf) else 0
            return Marked(leaf, [axes.get(axis, axes.get(axis - rank)) for axis in range(rank)]) if rank else leaf

        result = trees.map_leaves(mark, argument)
        found = {name for leaf in trees.flatten(result)[0] if type(leaf) is Marked for name in leaf.names}
        if argument is not None and not found.issuperset([name] if axes is None else axes.values()):
            wanted = "an integer" if axes is None else f"an array with the axes {list(axes)}"
            raise ArgumentError(f"jit: dynamic asks that argument {key!r} be or hold {wanted}, and it does not")
        return result


def _named_axes(key: int | str, axes: Any) -> tuple[str, dict[int, str] | None]:
    """The name of an integer argument, or else the names of an array's axes."""
    if axes is True or isinstance(axes, str):
        return f"argument {key!r}" if axes is True else axes, None
    if isinstance(axes, Mapping):
        return "", {integer("jit", "an axis in dynamic", axis): str(name) for axis, name in axes.items()}
    return "", {axis: f"axis {axis} of argument {key!r}" for axis in integers("jit", "an axis in dynamic", axes)}


def _known_as(fn: Callable[..., Any], option: str, key: Any) -> list[int | str]:
    """The position and the name under which an argument may come."""
    try:
        parameters = list(inspect.signature(fn).parameters.values())
    except ValueError:  # Python cannot tell what it takes
        return [key]
    kinds = {p.kind for p in parameters}
    positional = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    if type(key) is int and 0 <= key < len(positional):
        return [key, positional[key]]
    if key in positional:
        return [positional.index(key), key]
    is_keyword = any(p.name == key and p.kind is p.KEYWORD_ONLY for p in parameters)
    is_extra = type(key) is int and key >= 0 and inspect.Parameter.VAR_POSITIONAL in kinds
    if is_extra or is_keyword or (type(key) is str and inspect.Parameter.VAR_KEYWORD in kinds):
        return [key]
    raise ArgumentError(
        f"jit: {option} names {key!r}, but the function takes ({', '.join(p.name for p in parameters)})"
    )


NO_OPTIONS = Options(print)


class Arguments:
    """A call's arguments, divided into the `planes` that are traced and a hashable `signature`.

    A plane is a node, or host data that need not outlive the call. A complex array has two. `objects` are the
    other arguments that may have attributes. A length stands in the signature by its capacity, unless the call is
    to be `exact`, for the reason given. Python floats are traced in the dtype `floats`, or with None count by value.
    """

    def __init__(
        self, args: Sequence[Any], kwargs: dict[str, Any], options: Options, floats: DType | None, exact: str = ""
    ) -> None:
        self._given, self.floats, self.exact = (args, kwargs, options), floats, exact
        self.leaves, self.structure = trees.flatten((args, kwargs))
        if options.dynamic:
            args = tuple([options.marked(*pair) for pair in enumerate(args)])
            kwargs = {name: options.marked(name, value) for name, value in kwargs.items()}
            self.leaves = trees.flatten((args, kwargs))[0]
        self.planes: list[Node | HostArray] = []
        self.objects: list[Any] = []
        self.lengths: dict[tuple[Hashable, int], Length] = {}  # by name and value
        self.things: Sequence[Any] = ()  # all that those lead to, once a trace is chosen
        self.loose: list[int] = []  # the planes whose shapes vary
        self.donated: list[tuple[Any, Sequence[int]]] = []  # leaves, with the numbers of their planes
        if options.donated:
            parts = (*enumerate(args), *kwargs.items())
            given = [key in options.donated for key, part in parts for _ in trees.flatten(part)[0]]
            self.kinds = [(self._donate if flag else self.take)(x) for x, flag in zip(self.leaves, given, strict=True)]
        else:
            self.kinds = list(map(self.take, self.leaves))
        self.signature = self.structure, tuple(self.kinds)

    def again(self, exact: str = "") -> "Arguments":
        return Arguments(*self._given, self.floats, exact or self.exact)

    def with_floats(self, floats: DType | None) -> "Arguments":
        return Arguments(*self._given, floats, self.exact)

    def _donate(self, leaf: Any) -> tuple[Any, ...]:
        first, kind = len(self.planes), self.take(leaf)
        self.donated.append((unmarked(leaf), range(first, len(self.planes))))
        return *kind, "donated"

    def take(self, leaf: Any) -> tuple[Any, ...]:
        kind = type(leaf)
        if kind is Array:
            nodes = leaf._planes
            if nodes[0].source is not None and len(nodes) == 1 and (found := packing_of(nodes[0])) is not None:
                self.planes += found[1]
                return "packed", found[0], tuple([(x.spec, x.word is not None) for x in found[1]])
            self.planes += nodes
            return "array", nodes[0].spec, tuple([node.word is not None for node in nodes])
        is_float = kind is float and self.floats is not None
        if kind in _PLAIN and not is_float:
            return "static", kind, leaf.hex() if kind is float else leaf
        if kind is Marked:
            return self._take_marked(leaf)
        if is_float or isinstance(leaf, np.ndarray) or is_array(leaf):
            dtype, exact = (self.floats, False) if is_float else (None, self._is_wide)
            host = to_host(leaf, dtype, "jit", copy=False, exact=exact)
            planes = [host.real.copy(), host.imag.copy()] if host.dtype.kind == "c" else [host]
            self.planes += planes
            spec = Spec(host.shape, dtypes.exact(planes[0].dtype))
            is_uniform = not (host.shape or dtypes.is_wide(spec.dtype))
            return "float" if is_float else "array", spec, (is_uniform,) * len(planes)
        self.objects.append(leaf)
        try:
            hash(leaf)
        except TypeError:
            if is_transparent(leaf):
                return "static", kind
            raise ArgumentError(
                f"jit: an argument of type {kind.__name__} is neither an array nor hashable; pass arrays, "
                "numbers, strings, plain objects, or lists, tuples and dicts of them"
            ) from None
        return "static", kind, leaf

    @cached_property
    def _is_wide(self) -> bool:
        return holds_wide(self.leaves)

    def _take_marked(self, leaf: Marked) -> tuple[Any, ...]:
        if type(leaf.value) is int:
            return "size", self._length(leaf.names[0], leaf.value)
        first = len(self.planes)
        if type(leaf.value) is Array and packing_of(leaf.value._node):
            raise ArgumentError("jit: the axes of a packed array cannot be dynamic; leave it out of dynamic")
        role, (shape, dtype), uniforms = self.take(leaf.value)
        if 0 not in shape:
            shape = tuple(
                [n if name is None else self._length(name, n) for name, n in zip(leaf.names, shape, strict=True)]
            )
        if Length in map(type, shape):
            self.loose += range(first, len(self.planes))
        return role, Spec(shape, dtype), uniforms

    def _length(self, name: Hashable, n: int) -> Any:
        """Capacities are the powers of two. So 1 and 2 are each alone in theirs, and plain numbers."""
        span = self._given[2].ranges.get(name) or ((n, n) if n <= 2 else (power_of_two(n) // 2 + 1, power_of_two(n)))
        if span[0] == span[1] or self.exact:
            return n
        if (name, n) not in self.lengths:
            self.lengths[name, n] = Length(len(self.lengths), *span)
        return self.lengths[name, n]

    @property
    def values(self) -> tuple[int, ...]:
        """Of the lengths."""
        return tuple([n for _, n in self.lengths])

    @property
    def has_floats(self) -> bool:
        return any(kind[0] == "float" for kind in self.kinds)
