"""What an export is called with: its inputs, the lengths among their sizes, and its state."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

import twinshade as ts
from twinshade.core import trees
from twinshade.core.arrays import as_array
from twinshade.core.host import is_array, to_host
from twinshade.core.tree_paths import named_leaves
from twinshade.functions.promotion import has_wide
from twinshade.importers.feeds import conform
from twinshade.importers.widths import widths_of
from twinshade.shared.dtypes import FLOAT16, FLOAT32, DType, HostArray
from twinshade.shared.errors import ArgumentError, InputError
from twinshade.shared.shapes import Shape, power_of_two
from twinshade.transforms.arguments import Marked, Options
from twinshade.transforms.replay import Jitted

Call = tuple[Callable[..., Any], dict[str, Any]]  # a function, and its arguments by name


class Tensor(NamedTuple):
    """An input, an output or a part of the state. `example` is in the form in which it crosses.

    `lengths` name the axes that vary, or the value of an integer that does.
    """

    name: str
    dtype: DType
    shape: Shape
    example: HostArray
    lengths: tuple[str | None, ...] = ()

    @property
    def is_length(self) -> bool:
        return bool(self.lengths) and not self.shape


class Span(NamedTuple):
    """The values that a length may have, and the example's."""

    least: int
    most: int
    example: int


class Signature:
    """`leaves` are the flattened arguments. `feeds` name the output that replaces each of those that are state."""

    def __init__(self, fn: Callable[..., Any], example_args: Any, dynamic: Any, state: Any) -> None:
        is_model = isinstance(fn, ts.Model)
        self.fn, arguments = _model_call(fn, example_args) if isinstance(fn, ts.Model) else _call(fn, example_args)
        try:
            marked = (_model_marked if is_model else _marked)(fn, arguments, dynamic)
        except ArgumentError as error:
            raise ArgumentError(f"export: {str(error).removeprefix('jit: ')}") from None
        self.structure = trees.flatten(list(arguments.values()))[1]
        named = list(named_leaves(dict(zip(arguments, marked, strict=True))))
        self.names = [name for name, _ in named]
        self.feeds = _feeds(state, list(arguments), named)
        self.leaves = [(_as_state if n in self.feeds else _as_input)(*pair) for n, pair in enumerate(named)]
        self.lengths: dict[str, Span] = {}
        for leaf in self.leaves:
            if type(leaf) is Tensor and leaf.lengths:
                self._add_lengths(leaf)

    def _add_lengths(self, x: Tensor) -> None:
        sizes = [int(x.example)] if x.is_length else x.shape
        if min(sizes) < 1:
            shown = f"is {sizes[0]}" if x.is_length else f"has shape {x.shape}"
            raise ArgumentError(f"export: the example sets how large {x.name!r} may be, but {shown}; give the largest")
        for name, n in zip(x.lengths, sizes, strict=True):
            if name is not None:
                known = self.lengths.get(name, Span(0, power_of_two(n), n))
                if known.example != n:
                    raise ArgumentError(
                        f"export: the length {name!r} is {n} in {x.name!r}, but {known.example} before that"
                    )
                self.lengths[name] = known if x.is_length else known._replace(least=1)

    def inputs(self, floats: DType | None) -> dict[int, Tensor]:
        """By their places among the leaves. Python floats count too, in the dtype `floats`, unless that is None."""
        leaves = (
            tensor_of(name, as_array(leaf, "export", floats)) if type(leaf) is float and floats is not None else leaf
            for name, leaf in zip(self.names, self.leaves, strict=True)
        )
        return {n: leaf for n, leaf in enumerate(leaves) if type(leaf) is Tensor and n not in self.feeds}

    @property
    def state(self) -> list[Tensor]:
        return [self.leaves[n] for n in self.feeds]


def tensor_of(name: str, value: Any) -> Tensor:
    host = to_host(value, op="export", exact=has_wide([value]))
    crossing = np.stack([host.real, host.imag], -1) if host.dtype.kind == "c" else host
    return Tensor(name, host.dtype, host.shape, crossing.astype(FLOAT32) if host.dtype == FLOAT16 else crossing)


def _as_input(name: str, leaf: Any) -> Any:
    if type(leaf) is Marked:
        return tensor_of(name, leaf.value)._replace(lengths=tuple(leaf.names) if any(leaf.names) else ())  # type: ignore[arg-type]
    return tensor_of(name, leaf) if is_array(leaf) else leaf


def _as_state(name: str, leaf: Any) -> Tensor:
    """float16 keeps its width, so that a part can be written alone. A scalar is a vector, so that it has a buffer."""
    if type(leaf) is Marked and any(leaf.names):
        raise ArgumentError(f"export: {name!r} is state, which keeps one shape, so it cannot be dynamic too")
    value = leaf.value if type(leaf) is Marked else leaf
    if not (is_array(value) or isinstance(value, int | float | complex)):
        raise ArgumentError(f"export: state must be arrays or numbers, but {name!r} is of type {type(value).__name__}")
    x = tensor_of(name, value)
    return x._replace(example=np.atleast_1d(x.example.astype(FLOAT16) if x.dtype == FLOAT16 else x.example))


def _feeds(state: Any, arguments: Sequence[str], leaves: Sequence[tuple[str, Any]]) -> dict[int, str]:
    if state is not None and not isinstance(state, Mapping):
        raise ArgumentError(
            f"export: state is a dict from arguments to the outputs that replace them, as in {{'cache': 1}}, "
            f"not {state!r}"
        )
    feeds: dict[int, str] = {}
    for key, output in (state or {}).items():
        start = arguments[key] if type(key) is int and 0 <= key < len(arguments) else str(key)
        found = [n for n, (name, x) in enumerate(leaves) if f"{name}.".startswith(f"{start}.") and x is not None]
        if not found:
            raise ArgumentError(f"export: state names {key!r}, but the example has ({', '.join(arguments)})")
        for n in found:
            if n in feeds:
                raise ArgumentError(f"export: state names {leaves[n][0]!r} twice")
            feeds[n] = f"{output}{leaves[n][0].removeprefix(start)}"
    return dict(sorted(feeds.items()))


def _marked(fn: Any, arguments: dict[str, Any], dynamic: Any) -> list[Any]:
    """The arguments, with marks for `dynamic` or else for what `jit` was told."""
    is_method = type(fn) is functools.partial and type(fn.func) is Jitted and not fn.keywords
    if dynamic is None and (is_method or type(fn) is Jitted):
        options, first = (fn.func._options, len(fn.args)) if is_method else (fn._options, 0)
    else:
        options, first = Options(fn, (), dynamic), 0
        for key in dynamic or ():
            if key not in arguments and key not in range(len(arguments)):
                raise ArgumentError(f"dynamic names {key!r}, but the example has ({', '.join(arguments)})")
    return [options.marked(*pair) for pair in enumerate(arguments.values(), first)]


def _model_marked(model: Any, arguments: dict[str, Any], dynamic: Any) -> list[Any]:
    """An axis that the model names varies in every input that has it."""
    declared = {info.name: info.shape or (None,) * np.ndim(arguments[info.name]) for info in model.inputs}
    offered = list(dict.fromkeys(n for shape in declared.values() for n in shape if isinstance(n, str)))
    own: dict[tuple[str, int], Any] = {}  # the user's names for axes that have none
    if isinstance(dynamic, Mapping):
        chosen = _chosen_by_input(declared, arguments, dynamic, own)
    else:
        keys = offered if dynamic is True else dynamic if isinstance(dynamic, list | tuple | set) else [dynamic]
        chosen = {key: key for key in keys if key is not None}
        if unknown := [key for key in chosen if key not in offered]:
            raise ArgumentError(f"dynamic names the axis {unknown[0]!r}, but the model's named axes are {offered}")
    names = {key: [chosen.get(n, own.get((key, axis))) for axis, n in enumerate(declared[key])] for key in declared}
    return [Marked(value, names[key]) if any(names[key]) else value for key, value in arguments.items()]


def _chosen_by_input(
    declared: dict[str, Any], arguments: dict[str, Any], dynamic: Mapping[Any, Any], own: dict[tuple[str, int], Any]
) -> dict[Any, Any]:
    """The model's named axes that `dynamic` picks, each with what to call it. Its other axes are added to `own`."""
    chosen = {}
    for key, axes in dynamic.items():
        name = list(declared)[key] if type(key) is int and 0 <= key < len(declared) else key
        if name not in declared:
            raise ArgumentError(f"dynamic names {key!r}, but the model takes the inputs {list(declared)}")
        marked = Options(lambda **_: None, (), {name: axes}).marked(name, arguments[name])
        for axis, (given, size) in enumerate(zip(getattr(marked, "names", ()), declared[name], strict=False)):
            if given is not None and isinstance(size, int):
                raise ArgumentError(f"axis {axis} of {name!r} cannot be dynamic, since the model fixes it at {size}")
            if given is not None and size is not None:
                chosen[size] = given if isinstance(axes, Mapping) else size
            own[name, axis] = given
    return chosen


def _sequence(example_args: Any) -> Sequence[Any]:
    return example_args if isinstance(example_args, list | tuple) else [example_args]


def _call(fn: Callable[..., Any], example_args: Any) -> Call:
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


def _model_call(model: "ts.Model", example_args: Any) -> Call:
    names = [info.name for info in model.inputs]
    is_named = isinstance(example_args, Mapping)
    given = list(example_args if is_named else _sequence(example_args))
    if set(given) != set(names) if is_named else len(given) != len(names):
        raise InputError(f"export: the model takes the inputs {names}, not {given if is_named else len(given)}")
    values = [example_args[name] for name in names] if is_named else given

    def by_name(*arrays: Any) -> dict[str, Any]:
        return dict(zip([info.name for info in model.outputs], model._outputs_of(arrays), strict=True))

    with widths_of(model.precision):
        feed = {info.name: conform(info, value) for info, value in zip(model.inputs, values, strict=True)}
    return by_name, model._for_jit(feed)
