"""Making arrays of what users give, and computing them."""

import copyreg
from functools import lru_cache
from typing import Any

import numpy as np

from twinshade import functions  # for the families that build on this module
from twinshade.core import trees
from twinshade.core.evaluation import evaluate
from twinshade.core.graph import Node, data_node, twin
from twinshade.core.handles import Array
from twinshade.core.handles import ArrayLike as ArrayLike
from twinshade.core.host import to_host
from twinshade.runtime.choice import choose
from twinshade.runtime.placement import Device
from twinshade.shared import dtypes
from twinshade.shared.dtypes import FLOAT32, FLOAT64, INT32, DType, HostArray
from twinshade.shared.errors import ArgumentError
from twinshade.shared.sizes import Size, is_size

__all__ = ["Array", "array", "asarray", "compute"]


@lru_cache(maxsize=1024, typed=True)
def _scalar_data(value: Any, dtype: DType | None, op: str, _sign: bool) -> Node:
    is_plain = dtype is FLOAT32 or dtype is FLOAT64 or (dtype is INT32 and type(value) is int)
    return data_node(np.array(value, dtype) if is_plain and abs(value) < 2**31 else to_host(value, dtype, op))


def scalar_node(value: bool | int | float, dtype: DType | None, op: str) -> Node:
    """A Python number in a real dtype. It will reach kernels as a uniform."""
    return twin(_scalar_data(value, dtype, op, value == 0 and str(value)[0] == "-"))


def scalar(value: bool | int | float, dtype: DType | None, op: str) -> Array:
    return Array(scalar_node(value, dtype, op))


def _holds_arrays(data: Any) -> bool:
    """Whether nested lists have an array in them, which reading would cut off from traces and gradients."""
    if not isinstance(data, list | tuple):
        return False
    kinds = set(map(type, data))
    if Array in kinds or Size in kinds or any(issubclass(kind, trees.Holder) for kind in kinds):
        return True
    return not kinds.isdisjoint((list, tuple)) and any(map(_holds_arrays, data))


def as_array(data: ArrayLike, op: str, dtype: DType | None = None) -> Array:
    """An argument of the function `op` as an array. `dtype` applies to data that is not yet one."""
    if type(data) is Array:
        return data
    if type(data) in (float, int, bool) and (dtype is None or dtype.kind != "c"):
        return scalar(data, dtype, op)
    if is_size(data):
        return functions.creation.size_as_array(data, dtype)
    if isinstance(data, trees.Holder):
        held = data._held()
        return held.astype(dtypes.narrow(held.dtype) if dtype is None or held.dtype.kind == "c" else dtype)
    if _holds_arrays(data):
        return functions.stack([as_array(item, op, dtype) for item in data])
    return _from_host(to_host(data, dtype, op))


def as_exact(data: ArrayLike, op: str = "asarray") -> Array:
    """As `as_array`, but data of 64 bits keeps them."""
    if type(data) is Array or is_size(data):
        return as_array(data, op)
    if _holds_arrays(data):
        return functions.stack([as_exact(item, op) for item in data])
    return _from_host(to_host(data, op=op, exact=True))


def _from_host(host: HostArray) -> Array:
    if host.dtype.kind == "c":
        return Array(data_node(host.real.copy()), data_node(host.imag.copy()))
    return Array(data_node(host))


def asarray(obj: ArrayLike, /, dtype: Any = None, *, device: Device | None = None, copy: bool | None = None) -> Array:
    """A snapshot of the data as a lazy array. float64 becomes float32, and int64 becomes int32 if it fits.

    >>> ts.asarray([[1, 2], [3, 4]]).shape
    (2, 2)
    """
    wanted = None if dtype is None else dtypes.canonical(dtype, "asarray")
    x = as_array(obj, "asarray", wanted)
    if wanted is not None and x.dtype is not wanted:
        x = x.astype(wanted)
    if device is not None and choose(device, None, "asarray") != x.device:
        x = x.to_device(device)
    if copy is False and x is not obj:
        raise ArgumentError("asarray: only an Array that keeps its dtype and device needs no copy; drop copy=False")
    return x.copy() if copy and x is obj else x


def array(
    obj: ArrayLike, /, dtype: Any = None, *, device: Device | None = None, copy: bool | None = True, ndmin: int = 0
) -> Array:
    """As `asarray`, but a copy by default, with leading axes added until there are `ndmin`.

    >>> ts.array([1, 2], ndmin=2)
    Array([[1, 2]], dtype=int32)
    """
    x = asarray(obj, dtype, device=device, copy=copy)
    return x if x.ndim >= ndmin else x.reshape((1,) * (ndmin - x.ndim) + x.shape)


def compute(*arrays: Any, wait: bool = False) -> None:
    """Compute arrays together, in one plan, without reading them. With `wait`, return when that is done.

    >>> y = ts.asarray([1, 2]) + 1
    >>> ts.compute(y, wait=True)
    """
    nodes = [node for leaf in trees.flatten(arrays)[0] if type(leaf) is Array for node in leaf._planes]
    evaluate(nodes)
    for runtime in {runtime for node in nodes for runtime in node.buffers} if wait else ():
        runtime.wait()


copyreg.pickle(Array, lambda x: (as_exact if dtypes.is_wide(x.dtype) else asarray, (x.__array__(),)))
