"""Sums of products."""

import operator
from collections.abc import Callable
from string import ascii_lowercase, ascii_uppercase
from typing import Any

import numpy as np

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.numpy.arrays import ndarray, xp
from twinshade.numpy.operands import array_of, common, result, tiny, to_host, value, wrap
from twinshade.shared.dtypes import BOOL, INT32
from twinshade.shared.errors import ArgumentError, ShapeError

__all__ = ["convolve", "correlate", "cross", "dot", "einsum", "inner", "kron", "outer", "tensordot", "trace", "vdot"]


def _contracted(function: Callable[..., Array], operands: list[Array]) -> Array:
    """Of bools, a sum of products is whether there is any."""
    if operands[0].dtype is BOOL:
        return function(*(x.astype(INT32) for x in operands)) != 0
    return value(function(*operands), operands[0].dtype)


def dot(a: Any, b: Any, out: Any = None) -> Any:
    return result(_contracted(ts.dot, common(a, b)), out, "no")


def vdot(a: Any, b: Any, /) -> Any:
    return dot(xp.ravel(a).conj(), xp.ravel(b))


def inner(a: Any, b: Any, /) -> Any:
    return result(_contracted(ts.inner, common(a, b)))


def outer(a: Any, b: Any, out: Any = None) -> Any:
    return xp.multiply(xp.ravel(a)[:, None], xp.ravel(b), out=out)


def tensordot(a: Any, b: Any, axes: Any = 2) -> ndarray:
    if np.iterable(axes):
        axes = tuple([tuple(np.atleast_1d(side).tolist()) for side in to_host(axes)])
    return wrap(_contracted(lambda x, y: ts.tensordot(x, y, axes), common(a, b)))


def kron(a: Any, b: Any) -> Any:
    return result(_contracted(ts.kron, common(a, b)))


def cross(a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: Any = None) -> Any:
    axisa, axisb, axisc = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    if not (np.ndim(a) and np.ndim(b)):
        raise ShapeError("cross: At least one array has zero dimension")
    x, y = (xp.moveaxis(wrap(v), k, -1) for v, k in zip(common(a, b), (axisa, axisb), strict=True))
    if not {x.shape[-1], y.shape[-1]} <= {2, 3}:
        raise ShapeError("cross: incompatible dimensions for cross product (dimension must be 2 or 3)")
    (p, q, r), (u, v, w) = ((*xp.unstack(side, axis=-1), 0)[:3] for side in (x, y))
    if x.shape[-1] == y.shape[-1] == 2:
        return xp.asarray(p * v - q * u)
    return xp.stack([q * w - r * v, r * u - p * w, p * v - q * u], axisc)


def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Any = None) -> Any:
    return xp.diagonal(a, offset, axis1, axis2).sum(-1, dtype, out)


def _letters(axes: Any) -> str:
    if not all(axis is ... or 0 <= operator.index(axis) < 52 for axis in axes):
        raise ArgumentError(f"einsum: a subscript is not within the valid range [0, 52) in {axes}")
    return "".join("..." if axis is ... else (ascii_uppercase + ascii_lowercase)[axis] for axis in axes)


def einsum(
    *operands: Any, out: Any = None, optimize: Any = False, dtype: Any = None, order: Any = "K", casting: Any = "safe"
) -> Any:
    """The order of its products is always chosen here, whatever `optimize` says."""
    if not operands:
        raise ArgumentError("einsum: give the subscripts and at least one operand")
    if isinstance(operands[0], str):
        subscripts, given = operands[0], operands[1:]
    else:
        given = operands[: len(operands) // 2 * 2 : 2]
        subscripts = ",".join(map(_letters, operands[1::2])) + ("->" + _letters(operands[-1])) * (len(operands) % 2)
    arrays = list(map(array_of, given))
    if dtype is None and out is not None:
        dtype = np.result_type(out.dtype, *(x.dtype for x in arrays))
    stand_ins = list(map(tiny, arrays))
    sample = np.einsum(subscripts, *stand_ins, dtype=dtype, order=order, casting=casting)
    if out is None and len(arrays) == 1 and np.shares_memory(sample, stand_ins[0]):  # nothing is summed
        return arrays[0]._view(np.einsum(subscripts, arrays[0]._outline))
    found = _contracted(lambda *xs: ts.einsum(subscripts, *xs), [value(x, sample.dtype) for x in arrays])
    return result(xp.asarray(found, order="F" if order == "F" else None), out, casting)


def correlate(a: Any, v: Any, mode: Any = "valid") -> ndarray:
    np.correlate(tiny(array_of(a)), tiny(array_of(v)), mode)
    return wrap(_contracted(lambda x, y: ts.correlate(x, y, mode), common(a, v)))


def convolve(a: Any, v: Any, mode: Any = "full") -> ndarray:
    np.convolve(tiny(array_of(a)), tiny(array_of(v)), mode)
    return wrap(_contracted(lambda x, y: ts.convolve(x, y, mode), common(xp.atleast_1d(a), xp.atleast_1d(v))))
