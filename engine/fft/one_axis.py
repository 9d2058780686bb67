"""The discrete Fourier transform along one axis, of any length."""

from functools import partial
from typing import Any

import numpy as np

from twinshade import functions as xp
from twinshade.core.arrays import Array, as_array
from twinshade.core.ops import apply
from twinshade.functions.promotion import cast
from twinshade.shared.dtypes import complex_of, floating
from twinshade.shared.expansions.butterflies import MAX_RADIX
from twinshade.shared.ops import fourier as ops
from twinshade.shared.shapes import ceil_div, even_factors, power_of_two
from twinshade.transforms.autodiff import custom_vjp


def transform(x: Array, axis: int, sign: int, scale: float) -> Array:
    """That of a real or complex array, times `scale`. The exponent's `sign` is -1, or 1 for an inverse."""
    n = int(x.shape[axis])
    if n == 1:
        return cast(x, complex_of(x.dtype))
    if even_factors(n, MAX_RADIX) is None:
        return xp.moveaxis(_by_convolution(xp.moveaxis(x, axis, -1), sign, scale), -1, axis)
    return _directly(x, axis % x.ndim, sign, scale)


@partial(custom_vjp, nondiff_argnums=(1, 2, 3))
def _directly(x: Array, axis: int, sign: int, scale: float) -> Array:
    parts = (xp.real(x), xp.imag(x)) if x.dtype.kind == "c" else (x, None)
    return xp.complex(*xp.unstack(apply(ops.fft, *parts, as_array(float(scale), "fft", floating(x.dtype)), axis, sign)))


def _forward(x: Array, *options: Any) -> tuple[Array, bool]:
    return _directly(x, *options), x.dtype.kind == "c"


def _backward(axis: int, sign: int, scale: float, is_complex: bool, g: Array) -> tuple[Array]:
    """The transform's matrix is symmetric. A rule of the op's own would apply it once for each plane."""
    gradient = _directly(g, axis, sign, scale)
    return (gradient if is_complex else xp.real(gradient),)


_directly.defvjp(_forward, _backward)


def _by_convolution(x: Array, sign: int, scale: float) -> Array:
    """Bluestein's way: 2tf = t² + f² - (f - t)², so the transform is a convolution, which any longer length serves."""
    n = x.shape[-1]
    length = min(odd * power_of_two(ceil_div(2 * n - 1, odd)) for odd in (1, 3, 5))
    chirp = as_array(
        np.exp(sign * 1j * np.pi / n * (np.arange(n, dtype=np.int64) ** 2 % (2 * n))), "fft", complex_of(x.dtype)
    )
    kernel = xp.conj(xp.concat([xp.pad(chirp, (0, length - 2 * n + 1)), chirp[:0:-1]]))
    signal = xp.pad(x * chirp, [(0, 0)] * (x.ndim - 1) + [(0, length - n)])
    product = transform(signal, -1, -1, 1) * transform(kernel, -1, -1, 1)
    return transform(product, -1, 1, scale / length)[..., :n] * chirp
