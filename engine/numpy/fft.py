"""Fourier transforms. As in NumPy, float32 stays single and integers become double."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

import twinshade as ts
from twinshade.numpy.arrays import ndarray, xp
from twinshade.numpy.naming import name_functions
from twinshade.numpy.operands import array_of, result, to_host, value, wrap
from twinshade.runtime.placement import placed
from twinshade.shared.errors import ArgumentError, ShapeError

__all__ = [
    "fft",
    "fft2",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "ihfft",
    "irfft",
    "irfft2",
    "irfftn",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
]

Function = Callable[..., Any]


def _along_one(name: str) -> Function:
    def transform(a: Any, n: Any = None, axis: int = -1, norm: Any = None, out: Any = None) -> Any:
        a = array_of(a)
        dtype = getattr(np.fft, name)(np.ones(2, a.dtype), norm=norm).dtype
        x = value(a, np.result_type(a.dtype, np.float32) if a.dtype.kind in "fc" else float)
        found = getattr(ts.fft, name)(
            x, n and operator.index(n), normalize_axis_index(axis, a.ndim), norm or "backward"
        )
        return result(value(found, dtype), out)

    return transform


fft, ifft, rfft, irfft, hfft, ihfft = map(_along_one, ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft"))


def _along_many(last: Function, others: Function, default: Any) -> Function:
    def transform(a: Any, s: Any = None, axes: Any = default, norm: Any = None, out: Any = None) -> Any:
        a = array_of(a)
        axes = list(range(-(a.ndim if s is None else len(s)), 0) if axes is None else axes)
        if s is not None and len(s) != len(axes):
            raise ShapeError("Shape and axes have different lengths.")
        sizes = (
            [None] * len(axes) if s is None else [a.shape[k] if n == -1 else n for n, k in zip(s, axes, strict=True)]
        )
        steps = [(others, n, axis) for n, axis in zip(sizes, axes, strict=True)]
        if last is not others:
            steps[-1] = last, sizes[-1], axes[-1]
        for step, n, axis in steps if last is irfft else steps[::-1]:
            a = step(a, n, axis, norm)
        return result(a, out)

    return transform


_KINDS = (fft, fft), (ifft, ifft), (rfft, fft), (irfft, ifft)
fftn, ifftn, rfftn, irfftn = (_along_many(*kind, None) for kind in _KINDS)
fft2, ifft2, rfft2, irfft2 = (_along_many(*kind, (-2, -1)) for kind in _KINDS)


def _frequencies(steps: Function, n: int, d: Any, dtype: Any, device: Any) -> ndarray:
    if not isinstance(n := to_host(n), int | np.integer):
        raise ArgumentError("n should be an integer")
    with placed(device):
        return (steps(int(n)) * (1.0 / (n * d))).astype(dtype)


def fftfreq(n: int, d: Any = 1.0, device: Any = None, *, dtype: Any = None) -> ndarray:
    return _frequencies(lambda n: (xp.arange(n) + n // 2) % n - n // 2, n, d, dtype, device)


def rfftfreq(n: int, d: Any = 1.0, device: Any = None, *, dtype: Any = None) -> ndarray:
    return _frequencies(lambda n: xp.arange(n // 2 + 1), n, d, dtype, device)


def fftshift(x: Any, axes: Any = None) -> ndarray:
    return wrap(ts.fft.fftshift(value(x), axes))


def ifftshift(x: Any, axes: Any = None) -> ndarray:
    return wrap(ts.fft.ifftshift(value(x), axes))


name_functions(globals())
