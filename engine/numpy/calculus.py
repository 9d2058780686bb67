"""Functions of sampled curves: differences, slopes, areas, interpolation and polynomials."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from twinshade.numpy.arrays import ndarray, xp
from twinshade.numpy.operands import UNSET, array_of, axes_of, floating, result, tiny
from twinshade.shared.errors import ArgumentError, DTypeError, ShapeError

__all__ = ["diff", "ediff1d", "gradient", "interp", "polyfit", "polyval", "trapezoid", "unwrap"]


def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = UNSET, append: Any = UNSET) -> Any:
    if n == 0:
        return a
    np.diff(tiny(a := array_of(a)), min(n, 1), axis)
    axis = normalize_axis_index(axis, a.ndim)
    edge, before = (*a.shape[:axis], 1, *a.shape[axis + 1 :]), (slice(None),) * axis
    parts = [x if np.ndim(x) else xp.broadcast_to(x, edge) for x in (prepend, a, append) if x is not UNSET]
    a = xp.concatenate(parts, axis) if len(parts) > 1 else a
    for _ in range(n):
        a = (xp.not_equal if a.dtype == bool else xp.subtract)(a[*before, 1:], a[*before, :-1])
    return a


def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> ndarray:
    x = xp.ravel(ary)
    return xp.concatenate([xp.ravel(v) for v in (to_begin, x[1:] - x[:-1], to_end) if v is not None], dtype=x.dtype)


def _slopes(f: ndarray, spacing: Any, edge_order: int) -> ndarray:
    """Along the last axis. Those of second order are of the parabola through three neighbours."""
    n = f.shape[-1]
    if n <= edge_order:
        raise ShapeError(f"gradient: an axis of {n} is too small; at least (edge_order + 1) elements are required")
    is_even = np.ndim(spacing) == 0
    if not is_even and np.shape(spacing) != (n,):
        raise ShapeError(f"gradient: distances must be scalars, or 1d and match the axis of {n}")
    gaps = xp.full(n - 1, spacing) if is_even else diff(xp.asarray(spacing) + 0.0)
    chords = diff(f) / (spacing if is_even else gaps)
    bends = diff(chords) / (gaps[1:] + gaps[:-1])
    inner = (f[..., 2:] - f[..., :-2]) / (2.0 * (spacing if is_even else gaps[0]))
    if not is_even:  # between equal gaps, a NaN has no part in its own slope
        inner = xp.where(xp.all(gaps == gaps[0]), inner, chords[..., :-1] + bends * gaps[:-1])
    first, last = chords[..., :1], chords[..., -1:]
    if edge_order == 2:
        first, last = first - bends[..., :1] * gaps[0], last + bends[..., -1:] * gaps[-1]
    return xp.concatenate([first, inner, last], -1, dtype=f.dtype)


def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    f = floating(f)
    axes = axes_of(f, axis)
    spacings = (varargs or (1.0,)) * (len(axes) if len(varargs) < 2 and not any(map(np.ndim, varargs)) else 1)
    if len(spacings) != len(axes):
        raise DTypeError(f"gradient: {len(varargs)} spacings do not fit {len(axes)} axes")
    if edge_order not in (1, 2):
        raise ArgumentError(f"gradient: edge_order is 1 or 2, not {edge_order!r}")
    found = [_slopes(xp.moveaxis(f, k, -1), h, edge_order) for k, h in zip(axes, spacings, strict=True)]
    found = [xp.moveaxis(x, -1, k).copy() for x, k in zip(found, axes, strict=True)]
    return found[0] if len(found) == 1 else tuple(found)


def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = array_of(y)
    axis = normalize_axis_index(axis, y.ndim)
    if x is not None:
        dx = diff(x).reshape(-1, *(1,) * (y.ndim - axis - 1)) if np.ndim(x) == 1 else diff(x, axis=axis - y.ndim)
    before = (slice(None),) * axis
    return (dx * (y[*before, 1:] + y[*before, :-1]) / 2.0).sum(axis - y.ndim)


def unwrap(p: Any, discont: Any = None, axis: int = -1, *, period: Any = 2 * math.pi) -> ndarray:
    p = xp.moveaxis(p, axis, -1)
    steps = diff(p)
    dtype = xp.result_type(steps, period)
    half = period // 2 if dtype.kind in "iu" else period / 2
    wrapped = (steps + half) % period - half
    wrapped = xp.where((wrapped == -half) & (steps > 0) & (2 * half == period), half, wrapped)
    jumps = xp.where(abs(steps) < (period / 2 if discont is None else discont), 0, wrapped - steps)
    return xp.moveaxis(xp.concatenate([p[..., :1], p[..., 1:] + jumps.cumsum(-1)], -1, dtype=dtype), -1, axis)


def _interpolated(x: ndarray, knots: ndarray, values: ndarray) -> ndarray:
    if values.dtype.kind == "c":  # a part at a time, or an infinity in one would spoil the other
        both = xp.zeros(x.shape, values.dtype)
        both.real, both.imag = _interpolated(x, knots, values.real), _interpolated(x, knots, values.imag)
        return both
    place = xp.searchsorted(knots[1:], x, "right")
    x0, x1, y0, y1 = (line.take(place + n, mode="clip") for line in (knots, values) for n in (0, 1))
    slope = (y1 - y0) / (x1 - x0)
    found = slope * (x - x0) + y0
    found = xp.where(xp.isnan(found), xp.where(y0 == y1, y0, slope * (x - x1) + y1), found)  # between infinities
    return xp.where(xp.isnan(x) & (len(knots) > 1), x, xp.where(x == x0, y0, found))


def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Any:
    return _interp(array_of(x), array_of(xp), array_of(fp), left, right, period)


def _interp(x: ndarray, knots: ndarray, values: ndarray, left: Any, right: Any, period: Any) -> Any:
    dtype = np.interp(tiny(x), tiny(knots), tiny(values), period=None if period is None else float(period)).dtype
    if knots.shape != values.shape:
        raise ShapeError("interp: fp and xp are not of the same length.")
    x, knots, values = x.astype(float), knots.astype(float), values.astype(dtype)
    if period is not None:
        period, left, right = abs(period), None, None
        order = (knots % period).argsort()
        x, knots, values = x % period, (knots % period)[order], xp.pad(values[order], 1, "wrap")
        knots = xp.concatenate([knots[-1:] - period, knots, knots[:1] + period])
    found = _interpolated(x, knots, values)
    found = xp.where(x < knots[0], values[0] if left is None else left, found)
    return result(xp.where(x > knots[-1], values[-1] if right is None else right, found))


def polyval(p: Any, x: Any) -> Any:
    x = array_of(x)
    total = xp.zeros_like(x)
    for coefficient in array_of(p):
        total = total * x + coefficient
    return total


def polyfit(x: Any, y: Any, deg: int, rcond: Any = None, full: bool = False, w: Any = None, cov: Any = False) -> Any:
    x, y = array_of(x) + 0.0, array_of(y) + 0.0
    if deg < 0:
        raise ArgumentError("polyfit: expected deg >= 0")
    if (
        x.ndim != 1
        or not x.size
        or y.ndim not in (1, 2)
        or len(x) != len(y)
        or (w is not None and np.shape(w) != x.shape)
    ):
        raise DTypeError(f"polyfit: x and w must be vectors as long as y, not {x.shape} with {y.shape}")
    rcond = len(x) * np.finfo(x.dtype).eps if rcond is None else rcond
    powers = xp.vander(x, int(deg) + 1)
    if w is not None:
        powers, y = (powers.T * array_of(w)).T, (y.T * array_of(w)).T
    scales = xp.sqrt((powers * powers).sum(0))  # columns of one length make it better conditioned
    powers = powers / scales
    found, residuals, rank, values = xp.linalg.lstsq(powers, y, rcond)
    found = (found.T / scales).T
    if full or not cov:
        return (found, residuals, rank, values, rcond) if full else found
    if cov != "unscaled" and len(x) <= len(found):
        raise ArgumentError("polyfit: the number of data points must exceed order to scale the covariance matrix")
    spread = xp.linalg.inv(powers.T @ powers) / xp.outer(scales, scales)
    factor = 1 if cov == "unscaled" else residuals / (len(x) - len(found))
    return found, (spread if y.ndim == 1 else spread[..., None]) * factor
