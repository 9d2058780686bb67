"""The array: a mutable handle to an immutable node. Its methods only forward to the public functions."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from math import prod
from typing import Any, TypeAlias

import numpy as np

from twinshade.evaluation import evaluate, read
from twinshade.graph import Node, data_node
from twinshade.host import to_host
from twinshade.shared import dtypes
from twinshade.shared.dtypes import COMPLEX64, DType, HostArray
from twinshade.shared.errors import ArgumentError, ShapeError
from twinshade.shared.shapes import Shape

__all__ = ["Array", "asarray", "compute"]

ArrayLike: TypeAlias = Any  # an Array, or whatever `asarray` takes


def _operator(name: str, reflected: bool = False) -> Callable[..., Array]:
    def method(self: Array, *other: ArrayLike) -> Array:
        function = getattr(twinshade, name)
        return function(*other, self) if reflected else function(self, *other)

    return method


class Array:
    """A lazy array. Make one with `asarray`, and read it with `np.asarray`."""

    __slots__ = ("__weakref__", "_imag", "_node")
    __array_priority__ = 100  # so that NumPy's operators defer to ours

    def __init__(self, node: Node, imag: Node | None = None) -> None:
        """A complex array has a second node for its imaginary plane."""
        self._node, self._imag = node, imag
        node.handles += 1

    def __del__(self) -> None:
        self._node.handles -= 1

    def _assign(self, other: Array) -> None:
        other._node.handles += 1
        self._node.handles -= 1
        self._node, self._imag = other._node, other._imag

    @property
    def _planes(self) -> tuple[Node, ...]:
        return (self._node,) if self._imag is None else (self._node, self._imag)

    @property
    def shape(self) -> Shape:
        return self._node.spec.shape

    @property
    def dtype(self) -> DType:
        return self._node.spec.dtype if self._imag is None else COMPLEX64

    @property
    def ndim(self) -> int:
        return len(self._node.spec.shape)

    @property
    def size(self) -> int:
        return prod(self._node.spec.shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> HostArray:
        if copy is False:
            raise ArgumentError("asarray: reading an array from its device always copies; leave out copy=False")
        if self._imag is None:
            values = read(self._node)
        else:
            evaluate(self._planes)
            values = np.empty(self.shape, COMPLEX64)
            values.real, values.imag = read(self._node), read(self._imag)
        return values if dtype is None else values.astype(dtype, copy=False)

    def item(self) -> Any:
        if self.size != 1:
            raise ShapeError(f"item: an array of shape {self.shape} is not one value; use any(), all() or an index")
        return self.__array__().item()

    def __bool__(self) -> bool:
        return bool(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", reflected=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", reflected=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", reflected=True)
    __matmul__, __rmatmul__ = _operator("matmul"), _operator("matmul", reflected=True)
    __neg__ = _operator("negative")


@lru_cache(maxsize=1024, typed=True)
def _scalar_data(value: Any, dtype: DType | None, op: str, _sign: bool) -> Node:
    return data_node(to_host(value, dtype, op))


def scalar(value: bool | int | float, dtype: DType | None, op: str) -> Array:
    """A Python number as an array of a real dtype. It will reach kernels as a uniform."""
    known = _scalar_data(value, dtype, op, value == 0 and str(value)[0] == "-")
    node = Node(known.spec)  # a node of its own, so that equal scalars do not change a plan's shape
    node.host, node.word = known.host, known.word
    return Array(node)


def as_array(data: ArrayLike, op: str, dtype: DType | None = None) -> Array:
    """An argument of the function `op` as an array. `dtype` applies to data that is not yet one."""
    if type(data) is Array:
        return data
    if type(data) in (float, int, bool) and dtype is not COMPLEX64:
        return scalar(data, dtype, op)
    host = to_host(data, dtype, op)
    if host.dtype.kind == "c":
        return Array(data_node(host.real.copy()), data_node(host.imag.copy()))
    return Array(data_node(host))


def asarray(obj: ArrayLike, /, dtype: Any = None) -> Array:
    """A snapshot of the data as a lazy array. float64 becomes float32, and int64 becomes int32 if it fits.

    >>> ts.asarray([[1, 2], [3, 4]]).shape
    (2, 2)
    """
    wanted = None if dtype is None else dtypes.canonical(dtype, "asarray")
    x = as_array(obj, "asarray", wanted)
    return x if wanted is None or x.dtype is wanted else twinshade.astype(x, wanted)


def compute(*arrays: Any, wait: bool = False) -> None:
    """Compute arrays together, in one plan, without reading them. With `wait`, return when that is done.

    >>> y = ts.asarray([1, 2]) + 1
    >>> ts.compute(y, wait=True)
    """
    nodes = [node for leaf in trees.flatten(arrays)[0] if type(leaf) is Array for node in leaf._planes]
    evaluate(nodes)
    for runtime in {runtime for node in nodes for runtime in node.buffers} if wait else ():
        runtime.wait()


import twinshade  # noqa: E402  (the functions that the methods forward to build on this module)
from twinshade import trees  # noqa: E402
