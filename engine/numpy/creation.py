"""New arrays. They are generated on the device, and usually inside the kernel that reads them."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.core.recipes import remembered
from twinshade.numpy import operands
from twinshade.numpy.arrays import Scalar, ndarray, xp
from twinshade.numpy.operands import array_of, common, supported, tiny, to_host, value, wrap
from twinshade.runtime.placement import placed
from twinshade.shared.dtypes import HostArray
from twinshade.shared.errors import ArgumentError, DTypeError, ShapeError
from twinshade.shared.sizes import is_size

__all__ = [
    "arange",
    "array",
    "asanyarray",
    "asarray",
    "asarray_chkfinite",
    "ascontiguousarray",
    "asfortranarray",
    "astype",
    "copy",
    "diag",
    "diagflat",
    "empty",
    "empty_like",
    "eye",
    "from_dlpack",
    "fromfunction",
    "full",
    "full_like",
    "geomspace",
    "identity",
    "indices",
    "linspace",
    "logspace",
    "meshgrid",
    "mgrid",
    "ogrid",
    "ones",
    "ones_like",
    "require",
    "tri",
    "tril",
    "triu",
    "vander",
    "zeros",
    "zeros_like",
]


def _outline_like(x: ndarray, dtype: Any, order: Any, shape: Any = None) -> HostArray | None:
    if x._drawn is None and order in ("C", "K", "A", None):
        return None
    return np.empty_like(x._outline, dtype, order or "K", shape=shape)


def array(
    object: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", subok: bool = False, ndmin: int = 0
) -> ndarray:
    if isinstance(object, np.ndarray) and not (subok or isinstance(object, np.ma.MaskedArray)):
        object = np.asarray(object)  # the caller asks to drop a subclass
    x = array_of(object) if dtype is None or isinstance(object, ndarray | np.ndarray) else wrap(value(object, dtype))
    is_laid_out = order in ("K", "A", None) or x.flags[str(order).upper()]
    is_right = is_laid_out and type(x) is not Scalar and (dtype is None or x.dtype == supported(dtype))
    if copy is False and not (is_right and x is object):
        raise ArgumentError("Unable to avoid copy while creating an array as requested; leave out copy=False")
    if not is_right or (copy and x is object):
        x = wrap(value(x, dtype), _outline_like(x, dtype, order))
    return x if x.ndim >= ndmin else x[(None,) * (ndmin - x.ndim)]


def asarray(a: Any, dtype: Any = None, order: Any = None, *, device: Any = None, copy: Any = None) -> ndarray:
    x = array(a, dtype, copy=copy, order=order)
    if device is None or device == x.device:
        return x
    if copy is False:
        raise ArgumentError("asarray: moving an array to another device copies it; leave out copy=False")
    return x.to_device(device)


def asanyarray(a: Any, dtype: Any = None, order: Any = None, *, device: Any = None, copy: Any = None) -> ndarray:
    return asarray(array(a, dtype, copy=copy, order=order, subok=True), device=device, copy=copy and None)


def ascontiguousarray(a: Any, dtype: Any = None) -> ndarray:
    return array(a, dtype, copy=None, order="C", ndmin=1)


def asfortranarray(a: Any, dtype: Any = None) -> ndarray:
    return array(a, dtype, copy=None, order="F", ndmin=1)


def asarray_chkfinite(a: Any, dtype: Any = None, order: Any = None) -> ndarray:
    x = asarray(a, dtype, order)
    operands.require(xp.isfinite(x), ArgumentError, "array must not contain infs or NaNs")
    return x


def require(a: Any, dtype: Any = None, requirements: Any = None) -> ndarray:
    x, flags = array_of(a), {flag.upper()[0] for flag in requirements or ()}
    np.require(tiny(x), dtype, requirements)
    x = asarray(x, dtype, "F" if "F" in flags else "C" if "C" in flags else None)
    return x if all(x.flags[flag] for flag in flags - {"E"}) else x.copy("A")


def copy(a: Any, order: Any = "K", subok: bool = False) -> ndarray:
    return array(a, order=order)


def astype(x: Any, dtype: Any, /, *, copy: bool = True, device: Any = None) -> ndarray:
    found = array_of(x).astype(dtype, copy=copy)
    return found if device is None else asarray(found, device=device)


def from_dlpack(x: Any, /, *, device: Any = None, copy: Any = None) -> ndarray:
    if copy is False and not isinstance(x, ndarray):
        raise BufferError("from_dlpack: another library's array is always copied; leave out copy=False")
    return asarray(x, device=device, copy=copy)


def _filled(shape: Any, fill: Any, dtype: Any, device: Any, outline: HostArray | None) -> ndarray:
    if dtype is not None and type(fill) is int and fill in (0, 1):
        fill = operands.number(fill, supported(dtype), "full")
    elif dtype is not None and type(fill) in (int, float, complex):  # as NumPy casts it
        fill = np.full((), fill, supported(dtype))
    sizes = tuple([n if is_size(n) else operator.index(n) for n in (shape if np.iterable(shape) else (shape,))])
    with placed(device):
        return wrap(remembered(ts.full, sizes, value(fill, dtype)), outline)


def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C", *, device: Any = None) -> ndarray:
    x = _filled(shape, fill_value, dtype, device, None)
    return x if order in ("C", None) else wrap(value(x), np.empty(x.shape, x.dtype, order))


def zeros(shape: Any, dtype: Any = None, order: Any = "C", *, device: Any = None) -> ndarray:
    return full(shape, 0, np.dtype(dtype), order, device=device)


def ones(shape: Any, dtype: Any = None, order: Any = "C", *, device: Any = None) -> ndarray:
    return full(shape, 1, np.dtype(dtype), order, device=device)


def full_like(
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: Any = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> ndarray:
    a, shape = array_of(a), to_host(shape)
    dtype = a.dtype if dtype is None else np.dtype(supported(dtype).type)
    return _filled(
        a.shape if shape is None else shape, fill_value, dtype, device, _outline_like(a, dtype, order, shape)
    )


def zeros_like(
    a: Any, dtype: Any = None, order: Any = "K", subok: bool = True, shape: Any = None, *, device: Any = None
) -> ndarray:
    return full_like(a, 0, dtype, order, subok, shape, device=device)


def ones_like(
    a: Any, dtype: Any = None, order: Any = "K", subok: bool = True, shape: Any = None, *, device: Any = None
) -> ndarray:
    return full_like(a, 1, dtype, order, subok, shape, device=device)


empty, empty_like = zeros, zeros_like


def arange(start: Any = None, stop: Any = None, step: Any = None, dtype: Any = None, *, device: Any = None) -> ndarray:
    start, stop = (0, start) if stop is None else (0 if start is None else start, stop)
    start, stop, step = to_host((start, stop, 1 if step is None else step))
    if dtype is None:
        dtype = np.result_type(int, *(np.asarray(n).dtype for n in (start, stop, step)))
    start, stop, step = (np.asarray(n).item() for n in (start, stop, step))
    is_whole = all(isinstance(n, int) for n in (start, stop, step))
    length = -((start - stop) // step) if is_whole else math.ceil((stop - start) / step)
    if length <= 2 or supported(dtype).kind == "b":
        return asarray(np.arange(start, stop, step, dtype=supported(dtype).type), device=device)
    ends = np.array([start, start + step], supported(dtype).type)
    ends = ends.astype(np.float32) if ends.dtype == np.float16 else ends
    with placed(device):
        steps = wrap(value(ts.arange(length), ends.dtype))
        return (steps if (start, step) == (0, 1) else ends[0] + steps * np.diff(ends)[0]).astype(dtype)


def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: Any = None,
) -> Any:
    if (num := operator.index(num)) < 0:
        raise ArgumentError(f"linspace: Number of samples, {num}, must be non-negative.")
    first, last = map(wrap, common(start, stop, weak=True, inexact=True))
    span, gaps = last - first, num - bool(endpoint)
    step = span / gaps if gaps > 0 else math.nan
    with placed(device):
        counts = arange(num, dtype=first.real.dtype).reshape(num, *(1,) * span.ndim)
        x = (xp.where(step == 0, counts / gaps * span, counts * step) if gaps > 0 else counts * span) + first
        x = xp.moveaxis(xp.where(arange(num).reshape(counts.shape) == gaps, last, x) if gaps > 0 else x, 0, axis)
        if dtype is not None:
            x = (xp.floor(x) if np.issubdtype(dtype, np.integer) else x).astype(dtype)
    return (x, step) if retstep else x


def logspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, base: Any = 10.0, dtype: Any = None, axis: int = 0
) -> ndarray:
    if np.ndim(base):
        start, stop, base = xp.broadcast_arrays(start, stop, base)
    return asarray(xp.moveaxis(xp.power(base, linspace(start, stop, num, endpoint)), 0, axis), dtype)


def geomspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True, dtype: Any = None, axis: int = 0) -> ndarray:
    first, last = map(wrap, common(start, stop, zeros((), np.result_type(float, np.dtype(dtype))))[:2])
    operands.require((first != 0) & (last != 0), ArgumentError, "Geometric sequence cannot include zero")
    sign = xp.sign(first)
    x = logspace(xp.log10(first / sign), xp.log10(last / sign), num, endpoint) * sign
    x[:1] = first
    if num > 1 and endpoint:
        x[-1] = last
    return asarray(xp.moveaxis(x, 0, axis), dtype)


def _offsets(rows: int, columns: int | None) -> Any:
    """How far each element is above the main diagonal."""
    return ts.arange(operator.index(rows if columns is None else columns)) - ts.arange(operator.index(rows))[:, None]


def eye(
    N: int, M: int | None = None, k: int = 0, dtype: Any = float, order: Any = "C", *, device: Any = None
) -> ndarray:
    np.empty((min(N, 0), min(M or 0, 0)))  # refuses a negative size
    with placed(device):
        return array(_offsets(N, M) == operator.index(k), np.dtype(dtype), order=order)


def identity(n: int, dtype: Any = None) -> ndarray:
    return eye(n, dtype=dtype)


def tri(N: int, M: int | None = None, k: int = 0, dtype: Any = float) -> ndarray:
    return array(_offsets(N, M) <= operator.index(k), np.dtype(dtype))


def _triangle(options: tuple[int, bool], x: Array) -> Array:
    """What lies on and under a diagonal, or else over it. A vector counts as every row of a square."""
    k, is_lower = options
    if not x.ndim:
        raise DTypeError("a triangle needs an array with at least one axis")
    is_under, zero = _offsets(x.shape[-2:][0], x.shape[-1]) <= k, ts.zeros((), x.dtype)
    return ts.where(is_under, *((x, zero) if is_lower else (zero, x)))


def tril(m: Any, k: int = 0) -> ndarray:
    return wrap(remembered(_triangle, (operator.index(k), True), value(m)))


def triu(m: Any, k: int = 0) -> ndarray:
    return wrap(remembered(_triangle, (operator.index(k) - 1, False), value(m)))


def diag(v: Any, k: int = 0) -> ndarray:
    v = array_of(v)
    if v.ndim not in (1, 2):
        raise ShapeError(f"diag: the input must be 1- or 2-d, not of shape {v.shape}")
    return v.diagonal(k) if v.ndim == 2 else wrap(ts.diag(value(v), operator.index(k)))


def diagflat(v: Any, k: int = 0) -> ndarray:
    return diag(xp.ravel(v), k)


def vander(x: Any, N: int | None = None, increasing: bool = False) -> ndarray:
    x = array_of(x)
    dtype, n = np.vander(tiny(x), N).dtype, len(x) if N is None else N
    powers = xp.where(arange(n) == 0, ones((), dtype), x[:, None]).cumprod(1, dtype)
    return powers if increasing else powers[:, ::-1].copy()


def indices(dimensions: Any, dtype: Any = int, sparse: bool = False) -> Any:
    lines = meshgrid(*(arange(n).astype(dtype) for n in dimensions), indexing="ij", sparse=sparse)
    return lines if sparse else xp.stack(lines) if lines else zeros(0, dtype)


def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> tuple[ndarray, ...]:
    if indexing not in ("xy", "ij"):
        raise ArgumentError(f"meshgrid: indexing must be 'xy' or 'ij', not {indexing!r}")
    axes = [1, 0, *range(2, len(xi))] if indexing == "xy" and len(xi) > 1 else range(len(xi))
    grids = [xp.reshape(x, [-1 if k == n else 1 for k in range(len(xi))]) for x, n in zip(xi, axes, strict=True)]
    return tuple([x.copy() if copy else x for x in (grids if sparse else xp.broadcast_arrays(*grids))])


def fromfunction(function: Callable[..., Any], shape: Any, *, dtype: Any = float, **kwargs: Any) -> Any:
    return function(*indices(shape, dtype), **kwargs)


def line_of(span: slice) -> ndarray:
    """The numbers of a slice. An imaginary step is their count, and then they include the stop."""
    start = 0 if span.start is None else span.start
    if isinstance(span.step, complex | np.complexfloating):
        return linspace(start, span.stop, int(abs(complex(span.step))))
    return arange(start, span.stop, span.step)


class _Grid:
    def __init__(self, sparse: bool) -> None:
        self._sparse = sparse

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return line_of(key)
        grids = meshgrid(*map(wrap, common(*map(line_of, key))), indexing="ij", sparse=self._sparse)
        return grids if self._sparse else xp.stack(grids)


mgrid, ogrid = _Grid(sparse=False), _Grid(sparse=True)
