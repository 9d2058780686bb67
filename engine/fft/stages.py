"""The discrete Fourier transform of rows, in stages that are matrix products.

A length is split into a few radices of about 32. Each stage transforms the leading digit of the position, by one
product with a small real matrix, and leaves the frequency's digit at the end:

    [t0, t1, t2]  ->  [t1, t2, f0]  ->  [t2, f0, f1]  ->  [f0, f1, f2]  ->  transposed to [f2, f1, f0]

So stages of equal radix share their programs, and run on the tuned contraction schedules. Every root of unity
comes from a table made in float64, because a GPU's own sine may be off by 2**-11.
"""

from functools import lru_cache
from math import ceil, isqrt, log

import numpy as np

import twinshade as ts
from twinshade.core.arrays import Array, as_array
from twinshade.core.gradients import gradient
from twinshade.core.ops import apply
from twinshade.shared.dtypes import COMPLEX64, UINT32, HostArray
from twinshade.shared.ops import fourier as ops
from twinshade.shared.shapes import Shape, ceil_div, power_of_two

USUAL_RADIX = 32
MAX_RADIX = 128  # a length with a greater prime factor is transformed as a convolution


@gradient(ops.twiddle)
def _twiddle_gradient(g: Array, y: Array, x: Array, roots: Array, done: Array, conjugate: bool) -> Array:
    return apply(ops.twiddle, g, roots, done, not conjugate)


def transform_rows(x: Array, inverse: bool, scale: float) -> Array:
    """The transform of each row of a float32 or complex matrix, times `scale`."""
    radices = _radices(x.shape[1])
    return _by_convolution(x, inverse, scale) if radices is None else _by_stages(x, radices, inverse, scale)


@lru_cache(maxsize=256)
def _radices(n: int) -> Shape | None:
    """Factors of `n` that are few and about equal, or None if it has too great a prime factor."""
    if n <= MAX_RADIX:
        return (n,)
    primes, rest = [], n
    for prime in range(2, MAX_RADIX):
        while rest % prime == 0:
            primes.append(prime)
            rest //= prime
    if rest > 1:
        return None
    radices = [1] * ceil(log(n, USUAL_RADIX) - 0.25)
    for prime in reversed(primes):
        if min(radices) * prime > MAX_RADIX:
            radices.append(1)
        radices[radices.index(min(radices))] *= prime
    return tuple(sorted(radix for radix in radices if radix > 1))


def _roots(powers: HostArray, n: int) -> HostArray:
    """Powers of exp(-2πi/n). Rounding makes the zeros exact."""
    return np.round(np.exp(-2j * np.pi / n * (powers % n)), 15)


@lru_cache(maxsize=64)
def _stage_matrix(radix: int, inverse: bool) -> HostArray:
    """A small transform as a real matrix, from real then imaginary parts to the same."""
    roots = _roots(np.outer(range(radix), range(radix)) * (-1 if inverse else 1), radix)
    return np.block([[roots.real, roots.imag], [-roots.imag, roots.real]])


@lru_cache(maxsize=64)
def _twiddle_table(n: int) -> HostArray:
    length = power_of_two(isqrt(n) + 1)
    roots = _roots(np.outer([1, length], range(length)), n)
    return np.stack([roots.real, roots.imag])


def _by_stages(x: Array, radices: Shape, inverse: bool, scale: float) -> Array:
    rows, n = x.shape
    state = ts.stack([ts.real(x), ts.imag(x)], axis=1) if x.dtype is COMPLEX64 else x[:, None]
    roots, done = as_array(_twiddle_table(n), "fft"), 1
    for radix in radices:
        is_last, terms = done * radix == n, state.shape[1] * radix
        matrix = _stage_matrix(radix, inverse)[:terms] * (scale if is_last else 1)
        state = ts.matrix_transpose(ts.reshape(state, (rows, terms, n // radix))) @ matrix
        state = ts.reshape(state, (rows, n // radix, 2, radix))
        if not is_last:
            state = apply(ops.twiddle, state, roots, as_array(done, "fft", UINT32), inverse)
        state, done = ts.permute_dims(state, (0, 2, 1, 3)), done * radix
    digits = ts.reshape(state, (rows, 2, *radices))
    ordered = ts.reshape(ts.permute_dims(digits, (1, 0, *range(len(radices) + 1, 1, -1))), (2, rows, n))
    return ts.complex(*ts.unstack(ordered))


def _by_convolution(x: Array, inverse: bool, scale: float) -> Array:
    """Bluestein's way: 2tf = t² + f² - (f - t)², so the transform is a convolution, which any longer length serves."""
    n = x.shape[1]
    length = min(odd * power_of_two(ceil_div(2 * n - 1, odd)) for odd in (1, 3, 5))
    chirp = as_array(_roots(np.arange(n, dtype=np.int64) ** 2 * (-1 if inverse else 1), 2 * n), "fft")
    kernel = ts.conj(ts.concat([ts.pad(chirp, (0, length - 2 * n + 1)), chirp[:0:-1]]))
    signal = ts.pad(x * chirp, ((0, 0), (0, length - n)))
    product = transform_rows(signal, False, 1) * transform_rows(kernel[None], False, 1)
    return transform_rows(product, True, scale / length)[:, :n] * chirp
