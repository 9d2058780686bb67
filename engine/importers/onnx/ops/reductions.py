"""Reductions and scans along axes."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.importers.arithmetic import as_int64, convert, namespace
from twinshade.importers.onnx.lowering import Ints, Number, Tensor, lowers
from twinshade.importers.onnx.ops.casts import widened
from twinshade.importers.onnx.ops.movement import along, distinct_axes, part
from twinshade.shared import dtypes

Reduction = Callable[..., Tensor]  # of a namespace, a tensor, and the keywords `axis` and `keepdims`


def _extreme(name: str, xp: Any, x: Tensor, axis: tuple[int, ...], keepdims: bool) -> Tensor:
    if x.size:
        return getattr(xp, name)(x, axis=axis, keepdims=keepdims)
    shape = xp.sum(x, axis=axis, keepdims=keepdims).shape
    return xp.full(shape, dtypes.extremes(x.dtype)[name == "min"], dtype=x.dtype)


def _mean(xp: Any, x: Tensor, axis: tuple[int, ...], keepdims: bool) -> Tensor:
    if x.dtype.kind == "f":
        return xp.mean(x, axis=axis, keepdims=keepdims)
    total = xp.sum(x, axis=axis, keepdims=keepdims)
    return xp.sign(total) * (abs(total) // prod(x.shape[a] for a in axis))


def _log_sum_exp(xp: Any, x: Tensor, axis: tuple[int, ...], keepdims: bool) -> Tensor:
    x = widened(x)
    peak = _extreme("max", xp, x, axis, True)
    peak = xp.where(xp.isfinite(peak), peak, 0)
    result = xp.log(xp.sum(xp.exp(x - peak), axis=axis, keepdims=True)) + peak
    return result if keepdims else xp.squeeze(result, axis=axis)


_REDUCTIONS: dict[str, Reduction] = {
    "Sum": lambda xp, x, **axes: xp.sum(x, **axes),
    "Prod": lambda xp, x, **axes: xp.prod(x, **axes),
    "Mean": _mean,
    "Max": partial(_extreme, "max"),
    "Min": partial(_extreme, "min"),
    "L1": lambda xp, x, **axes: xp.sum(abs(x), **axes),
    "L2": lambda xp, x, **axes: xp.sqrt(xp.sum(xp.square(widened(x)), **axes)),
    "SumSquare": lambda xp, x, **axes: xp.sum(xp.square(widened(x)), **axes),
    "LogSum": lambda xp, x, **axes: xp.log(xp.sum(widened(x), **axes)),
    "LogSumExp": _log_sum_exp,
}


def _reduce(
    reduction: Reduction, x: Tensor, axes: Ints | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Tensor:
    axis = distinct_axes(axes or (() if noop_with_empty_axes else range(x.ndim)), x.ndim)
    return convert(reduction(namespace(x), x, axis=axis, keepdims=bool(keepdims)), x.dtype)


def _find(name: str, x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
    xp = namespace(x)
    found = getattr(xp, name)(xp.flip(x, axis=axis) if select_last_index else x, axis=axis, keepdims=bool(keepdims))
    return as_int64(x.shape[axis] - 1 - found if select_last_index else found)


def _accumulate(name: str, x: Tensor, axis: Number, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
    xp = namespace(x)
    result = getattr(xp, name)(xp.flip(x, axis=axis) if reverse else x, axis=axis, include_initial=bool(exclusive))
    result = convert(part(result, axis, 0, x.shape[axis]), x.dtype)
    return xp.flip(result, axis=axis) if reverse else result


for _kind, _reduction in _REDUCTIONS.items():
    lowers(f"Reduce{_kind}")(partial(_reduce, _reduction))
lowers("ArgMax")(partial(_find, "argmax"))
lowers("ArgMin")(partial(_find, "argmin"))
lowers("CumSum")(partial(_accumulate, "cumulative_sum"))
lowers("CumProd")(partial(_accumulate, "cumulative_prod"))


def softmax(x: Array, *, axis: int = -1) -> Array:
    return ts.nn.softmax(x, axis)


def log_softmax(x: Array, *, axis: int = -1) -> Array:
    return ts.nn.log_softmax(x, axis)


def hardmax(x: Array, *, axis: int = -1) -> Array:
    return ts.astype(ts.argmax(x, axis=axis, keepdims=True) == along(ts.arange(x.shape[axis]), axis, x.ndim), x.dtype)


def over_trailing_axes(function: Callable[..., Array], x: Array, *, axis: int = 1) -> Array:
    """Before opset 13, all axes from `axis` on count as one."""
    return function(x.reshape((*x.shape[:axis], prod(x.shape[axis:])))).reshape(x.shape)


for _kind, _function in (("Softmax", softmax), ("LogSoftmax", log_softmax), ("Hardmax", hardmax)):
    lowers(_kind, since=13)(_function)
    lowers(_kind)(partial(over_trailing_axes, _function))
