"""Common functions that follow a recipe when they are called again with like arguments.

Each gives a new array in C order, by ops that depend only on its operands' shapes and dtypes and on its options.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

from twinshade.core.arrays import Array
from twinshade.core.recipes import remembered
from twinshade.numpy.arrays import Scalar, ndarray
from twinshade.numpy.operands import value
from twinshade.numpy.ufuncs import is_turned

Function = Callable[..., Any]

_MOST_ITEMS = 16  # a longer list is data
_UNARY = "all any argmax argmin cumsum max mean min prod repeat std sum var concatenate hstack stack vstack"
OPERANDS = dict.fromkeys(_UNARY.split(), 1) | {"dot": 2, "outer": 2, "clip": 3, "where": 3}  # the first arguments


class _UnusualError(Exception):
    """An argument cannot be part of a recipe's signature."""


def _frozen(x: Any, arrays: list[Array] | None) -> tuple[Any, Any]:
    """An argument's type and a key for it. Arrays go to the list, if they are expected."""
    kind = type(x)
    if (kind is ndarray or kind is Scalar) and arrays is not None and not is_turned(x):
        arrays.append(x._held())
        return kind, len(arrays) - 1
    if (kind is tuple or kind is list) and len(x) <= _MOST_ITEMS:
        return kind, tuple([_frozen(item, arrays) for item in x])
    if kind is float and x == x:  # the text of a NaN leaves out its sign
        return kind, x.hex()
    if kind is int or kind is bool or x is None:
        return kind, x
    raise _UnusualError


def _thawed(frozen: tuple[Any, Any], arrays: tuple[Array, ...]) -> Any:
    kind, key = frozen
    if kind is tuple or kind is list:
        return kind(_thawed(item, arrays) for item in key)
    return kind._own(arrays[key]) if issubclass(kind, ndarray) else float.fromhex(key) if kind is float else key


def _called(signature: tuple[Any, ...], *arrays: Array) -> Array:
    function, args, options = signature
    return value(function(*(_thawed(x, arrays) for x in args), **{name: _thawed(x, ()) for name, x in options}))


def remembering(name: str, ours: Function) -> Function:
    count, without_axes = OPERANDS[name], ndarray if name == "where" else Scalar

    @wraps(ours)
    def function(*args: Any, **options: Any) -> Any:
        arrays: list[Array] = []
        try:
            given = tuple([_frozen(x, arrays if n < count else None) for n, x in enumerate(args)])
            named = tuple([(key, _frozen(x, None)) for key, x in options.items()])
        except _UnusualError:
            arrays = []
        if not arrays or len(args) < count:
            return ours(*args, **options)
        found = remembered(_called, (ours, given, named), *arrays)
        return (ndarray if found.shape else without_axes)._of(found)

    return function
