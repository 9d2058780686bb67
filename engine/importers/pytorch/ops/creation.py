"""Tensors made from sizes and numbers. Memory that PyTorch leaves unset holds zeros."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.importers.arithmetic import namespace
from twinshade.importers.limits import check_shape
from twinshade.importers.pytorch.lowering import as_tensor, lower_all, lowers
from twinshade.importers.values import Value, is_too_wide, on_device, size_of
from twinshade.shared.dtypes import DType, HostArray, is_wide
from twinshade.shared.sizes import is_size


@lowers("full")
def full(shape: Sequence[int], value: Any, *, dtype: DType) -> Value:
    if is_size(value):
        return ts.broadcast_to(ts.asarray(value, dtype), tuple(shape))
    number = np.array(value).astype(dtype)
    if is_too_wide(number):
        return namespace(number, shape=shape).full(shape, number)
    return ts.full(check_shape("the result", shape), number, dtype)


@lowers("scalar_tensor", "values")
def scalar(value: Any, *, dtype: DType) -> Value:
    return as_tensor(value) if isinstance(value, int | float | complex) else value


@lowers("arange")
def arange(*ends: Any, dtype: DType) -> Value:
    """Its overloads take what Python's `range` does."""
    if any(type(n) is int and abs(n) >= 2**31 for n in ends) and dtype.kind == "i":
        return np.arange(*ends, dtype=dtype)
    start, stop, step = (0, *ends, 1) if len(ends) == 1 else (*ends, 1)[:3]
    return ts.astype(ts.arange(start, stop, step, dtype if is_wide(dtype) else None), dtype)


lower_all(
    {
        "full_like fill.Scalar": lambda x, value, *, dtype: full(x.shape, _number(value), dtype=dtype),
        "empty_like": lambda x, *, dtype: full(x.shape, 0, dtype=dtype),
    },
    "values",
)
lower_all(
    {
        "empty empty_strided empty_permuted": lambda shape, *_, dtype: full(shape, 0, dtype=dtype),
        "new_empty_strided": lambda x, shape, strides, *, dtype: full(shape, 0, dtype=dtype),
        "tril_indices": lambda rows, columns, offset: np.stack(np.tril_indices(rows, offset, columns)),
        "triu_indices": lambda rows, columns, offset: np.stack(np.triu_indices(rows, offset, columns)),
        "fft_fftfreq": lambda n, spacing, *, dtype: ts.fft.fftfreq(n, d=spacing, dtype=dtype),
        "fft_rfftfreq": lambda n, spacing, *, dtype: ts.fft.rfftfreq(n, d=spacing, dtype=dtype),
        "bartlett_window": lambda n, periodic=True: _window(np.bartlett, n, periodic),
        "kaiser_window": lambda n, periodic=True, beta=12.0: _window(lambda n: np.kaiser(n, beta), n, periodic),
        "hann_window": lambda n, periodic=True: _window(np.hanning, n, periodic),
        "hamming_window": lambda n, periodic=True, alpha=0.54, beta=0.46: _window(
            lambda n: alpha + beta * (2 * np.hanning(n) - 1), n, periodic
        ),
        "blackman_window": lambda n, periodic=True: _window(np.blackman, n, periodic),
    }
)


def _number(value: Any) -> Any:
    return size_of(value) if type(value) is Array else value


def _window(symmetric: Callable[[int], HostArray], n: int, periodic: bool) -> Array:
    return ts.ones(n) if n < 2 else on_device(symmetric(int(n) + periodic)[: int(n)])
