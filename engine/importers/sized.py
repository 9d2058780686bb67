"""Shape arithmetic on sizes that are known only at run time.

A tensor such as the result of `Shape` holds a `Size` for each axis that varies. A node with a rule here computes on
such tensors as they are. Any other takes them as data on the device, or asks for their values.
"""

from collections.abc import Callable, Iterable, Sequence
from math import prod
from typing import Any, TypeAlias

import numpy as np

import twinshade as ts
from twinshade.importers.widths import device_dtype
from twinshade.shared.dtypes import DType, HostArray
from twinshade.shared.sizes import formula_of, is_size

Run: TypeAlias = Callable[..., Sequence[Any]]
Rule: TypeAlias = Callable[[Run, Sequence[Any]], Sequence[Any] | None]  # None leaves the node to its usual way

_MOST = 256  # elements
_WHOLE = {"int64": 2**63, "int32": 2**31, "float64": 2**53, "float32": 2**24}  # below these, every integer is held


class Sized:
    """A small tensor of whole numbers on the host, some of which are sizes. Reading it ties the plan to them."""

    def __init__(self, items: Sequence[int], shape: tuple[int, ...], dtype: DType) -> None:
        self.items, self.shape, self.dtype = items, shape, dtype
        self.ndim, self.size = len(shape), len(items)

    def __array__(self, dtype: Any = None, copy: Any = None) -> HostArray:
        return np.array([int(n) for n in self.items], dtype or self.dtype).reshape(self.shape)

    def reshape(self, shape: Any) -> "Sized":
        return Sized(self.items, np.empty(self.shape).reshape(shape).shape, self.dtype)

    def is_within(self, bound: int) -> bool:
        return all(-bound <= end < bound for n in self.items for end in formula_of(n).bounds)

    def array(self) -> ts.Array:
        dtype = device_dtype(self.dtype)
        return ts.stack([ts.asarray(n, dtype) for n in self.items]).reshape(self.shape)


def tensor_of(items: Iterable[Any], shape: Sequence[int], dtype: Any) -> Any:
    """A `Sized`, or a NumPy array if no item varies."""
    items, dtype = list(items), np.dtype(dtype)
    if not any(map(is_size, items)):
        return np.array(items, dtype).reshape(shape)
    sized = Sized(items, tuple(shape), dtype)
    return sized if sized.is_within(_WHOLE[dtype.name]) else np.asarray(sized)


def items_of(value: Any) -> Sequence[Any]:
    return value.items if type(value) is Sized else value.reshape(-1).tolist()


def keeping_sizes(rule: Rule | None, run: Run) -> Run:
    """A step's `run`, which tries the rule where its inputs are all small and on the host, and one holds sizes."""
    if rule is None:
        return run

    def by_rule(*values: Any) -> Sequence[Any]:
        applies = Sized in map(type, values) and all(x is None or _is_small(x) for x in values)
        return (applies and rule(run, values)) or run(*values)

    return by_rule


def _is_small(value: Any) -> bool:
    return isinstance(value, Sized | np.ndarray | np.generic) and value.size <= _MOST


def moving(data: slice = slice(1)) -> Rule:
    """For a node that only moves the elements of its `data` inputs. It is run on their numbers instead."""

    def rule(run: Run, values: Sequence[Any]) -> Sequence[Any] | None:
        pool: list[Any] = []
        numbered = list(values)
        for position in range(len(values))[data]:
            x = values[position]
            if x.dtype.kind == "f" and type(x) is not Sized:
                return None
            numbered[position] = np.arange(len(pool), len(pool) + x.size).astype(x.dtype).reshape(x.shape)
            pool += items_of(x)
        if Sized in map(type, numbered):
            return None
        results = run(*numbered)
        if not all(map(_is_small, results)):
            return None
        return [tensor_of([pool[int(n)] for n in y.flat], y.shape, y.dtype) for y in results]

    return rule


def mapping(function: Callable[..., Any], dtype: Any = None) -> Rule:
    """For a node that applies `function` to integers, element by element."""

    def rule(_: Run, values: Sequence[Any]) -> Sequence[Any] | None:
        if any(x is None or x.dtype.kind not in "bi" for x in values):
            return None
        numbers = np.broadcast_arrays(*(np.arange(x.size).reshape(x.shape) for x in values))
        columns = [map(items_of(x).__getitem__, own.flat) for x, own in zip(values, numbers, strict=True)]
        return [tensor_of(map(function, *columns), numbers[0].shape, dtype or values[-1].dtype)]

    return rule


def reducing(function: Callable[[Sequence[Any]], Any]) -> Rule:
    """For a node that reduces its first input, where one number is left."""

    def rule(run: Run, values: Sequence[Any]) -> Sequence[Any] | None:
        x, *axes = values
        if x.dtype.kind != "i" or Sized in map(type, axes):
            return None
        (y,) = run(np.ones(x.shape, x.dtype), *axes)
        return [tensor_of([function(x.items)], y.shape, x.dtype)] if y.size == 1 else None

    return rule


def converted(x: Sized, dtype: DType) -> Sequence[Any] | None:
    """The results of a cast, if it changes no number."""
    fits = dtype.name in _WHOLE and x.is_within(_WHOLE[dtype.name])
    return [Sized(x.items, x.shape, dtype)] if fits else None


PRODUCT, SUM = reducing(prod), reducing(sum)
