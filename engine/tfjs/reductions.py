"""Kernels that work along an axis: reductions, scans and Fourier transforms."""

from functools import partial

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.tfjs.signatures import Integers, Kernels


def reduction(function: str, x: Array, *, axis: Integers | None = None, keep_dims: bool = False) -> Array:
    result: Array = getattr(ts, function)(x, axis=axis, keepdims=keep_dims)
    return result


def max_(x: Array, *, reduction_indices: Integers | None = None, keep_dims: bool = False) -> Array:
    return ts.max(x, axis=reduction_indices, keepdims=keep_dims)


def arg_max(x: Array, *, axis: int = 0) -> Array:
    return ts.maximum(ts.nanargmax(x, axis=axis), 0)


def arg_min(x: Array, *, axis: int = 0) -> Array:
    return ts.maximum(ts.nanargmin(x, axis=axis), 0)


def scan(function: str, x: Array, *, axis: int = 0, exclusive: bool = False, reverse: bool = False) -> Array:
    totals: Array = getattr(ts, function)(ts.flip(x, axis=axis) if reverse else x, axis=axis, include_initial=exclusive)
    if exclusive:
        totals = totals[(slice(None),) * (axis % x.ndim) + (slice(-1),)]
    return ts.flip(totals, axis=axis) if reverse else totals


KERNELS: Kernels = {
    "All": partial(reduction, "all"),
    "Any": partial(reduction, "any"),
    "ArgMax": arg_max,
    "ArgMin": arg_min,
    "Cumprod": partial(scan, "cumulative_prod"),
    "Cumsum": partial(scan, "cumulative_sum"),
    "FFT": lambda input: ts.fft.fft(input),
    "IFFT": lambda input: ts.fft.ifft(input),
    "Max": max_,
    "Mean": partial(reduction, "mean"),
    "Min": partial(reduction, "min"),
    "Prod": partial(reduction, "prod"),
    "Sum": partial(reduction, "sum"),
}
