"""Which of a run's sizes are lengths, as its values pass from one segment to the next.

Between segments, an array with axes that vary is `Marked` with their names, and a `Sized` is a `Spread`. Sizes
with the same name and value are one length.
"""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from twinshade.core import context
from twinshade.core.arrays import Array
from twinshade.importers.sized import Sized, tensor_of
from twinshade.importers.values import Value
from twinshade.shared.dtypes import HostArray
from twinshade.shared.sizes import is_size
from twinshade.transforms.arguments import Marked

Names: TypeAlias = Sequence[Hashable]  # None for a size that does not vary
Key: TypeAlias = tuple[Hashable, int]  # a length's name and value

# Around a step that runs untraced, the names of its inputs' lengths by their values. Nothing says where those go, so
# any axis of the same size is taken for one. A wrong guess costs a plan, and changes no result.
around: ContextVar[dict[int, Hashable] | None] = ContextVar("lengths", default=None)


class Spread(NamedTuple):
    """A `Sized` as a nest of integers, which `jit` can take and return."""

    items: Sequence[Any]
    shape: tuple[int, ...]
    dtype: str


class Constant(BaseException):
    """The trace holds for only one value of each length in `args[0]`, which gives the reasons.

    It is not an `Exception`, which `jit` would answer by giving up all of the lengths.
    """


def declared(shape: Sequence[int | str | None] | None) -> Names:
    """The names of an input's axes. Those that have none are taken to match the same axes of other inputs."""
    names = [None if isinstance(n, int) else n or f"axis {axis}" for axis, n in enumerate(shape or ())]
    return names if any(names) else ()


def marked(value: Value, names: Names) -> Value:
    if type(value) is Spread:
        pairs = zip(value.items, names, strict=True)
        return value._replace(items=[n if name is None else Marked(n, [name]) for n, name in pairs])
    is_tensor = type(value) is Array or isinstance(value, np.ndarray)
    return Marked(value, names) if is_tensor and any(names) and len(names) == value.ndim else value


def as_lengths(host: HostArray, name: str) -> Value:
    """Integers that decide shapes."""
    return marked(Spread(host.reshape(-1).tolist(), host.shape, host.dtype.name), [name] * host.size)


def unmarked(value: Value) -> Value:
    if type(value) is Spread:
        return tensor_of(map(unmarked, value.items), value.shape, value.dtype)
    return value.value if type(value) is Marked else value


def keys_of(value: Value) -> list[Key]:
    if type(value) is Spread:
        return [key for item in value.items for key in keys_of(item)]
    if type(value) is not Marked:
        return []
    sizes = [value.value] if type(value.value) is int else value.value.shape
    return [(name, n) for name, n in zip(value.names, sizes, strict=True) if name is not None]


def without(value: Value, constant: Collection[Key]) -> Value:
    """`value`, with plain sizes for these lengths."""
    if type(value) is Spread:
        return value._replace(items=[without(item, constant) for item in value.items])
    if type(value) is not Marked:
        return value
    if type(value.value) is int:
        return value.value if (value.names[0], value.value) in constant else value
    keys = zip(value.names, value.value.shape, strict=True)
    return marked(value.value, [None if key in constant else key[0] for key in keys])


def guessed(value: Value) -> Value:
    """What enters the body of an untraced step or comes out of one, marked with the lengths around it."""
    names = around.get()
    return marked(value, list(map(names.get, value.shape))) if names and type(value) is Array else value


def found(count: int) -> None:
    """Say that the step under way gives so many of something, because of its data."""
    if (names := around.get()) is not None and not context.current().tracing:
        names[count] = "the number found"


def leaving(values: Mapping[str, Value]) -> tuple[dict[str, Value], dict[str, Names]]:
    """A trace's values as it can return them, and the names with which to mark them afterwards."""
    results, names = dict(values), {}
    for key, value in values.items():
        if type(value) is Sized:
            results[key], names[key] = Spread(value.items, value.shape, value.dtype.name), _names(value.items)
        elif type(value) is Array and any(own := _names(value.shape)):
            names[key] = own
    return results, names


def _names(sizes: Iterable[Any]) -> Names:
    """A size goes by the names of the lengths that it is made from."""
    return [
        " and ".join(sorted({str(n.scope.names[k]) for k in n.formula.lengths})) if is_size(n) else None for n in sizes
    ]


def refuse_constant() -> None:
    """End a trace that has lengths of only one value: as plain sizes they make quicker kernels, in less memory."""
    if (scope := context.current().sizes) is None:
        return
    equations = (guard.formula for guard in scope.guards if guard.test == "==")
    reasons = {number: "" for formula in equations if len(formula.lengths) == 1 for number in formula.lengths}
    reasons |= {number: asker for formula, asker in reversed(scope.pinned.items()) for number in formula.lengths}
    if reasons:
        raise Constant({(scope.names[number], scope.values[number]): why for number, why in reasons.items()})
