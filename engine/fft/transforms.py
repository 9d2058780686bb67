"""The transforms along one axis and along several, which all come down to `one_axis.transform`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from twinshade import functions as xp
from twinshade.core.arrays import Array, ArrayLike, as_array
from twinshade.functions.promotion import cast
from twinshade.functions.statistics import widened
from twinshade.shared import shapes
from twinshade.shared.dtypes import complex_of
from twinshade.shared.errors import ArgumentError, DTypeError, ShapeError
from twinshade.shared.shapes import Axes

from .one_axis import transform

Sizes = Sequence[int] | None

_NORMS = {"backward": 0.0, "ortho": 0.5, "forward": 1.0}  # the power of the length that divides a forward transform


def _resized(x: Array, n: int, axis: int) -> Array:
    """An axis cut to `n`, or padded to it with zeros."""
    if (missing := n - x.shape[axis]) > 0:
        return xp.pad(x, [(0, missing if other == axis else 0) for other in range(x.ndim)])
    return x[(slice(None),) * axis + (slice(n),)] if missing else x


def _along(x: Array, n: int, axis: int, inverse: bool, scale: float, half: str | None) -> Array:
    """One transform of length `n`. `half` names the side, if any, that leaves out the negative frequencies."""
    bins = n // 2 + 1
    if half == "input":
        # A frequency and its negative add up to twice the real part of either.
        k = xp.reshape(xp.arange(bins), (bins, *(1,) * (x.ndim - 1 - axis)))
        x = _resized(x, bins, axis) * xp.where((k == 0) | (2 * k == n), 1.0, 2.0)
    y = transform(_resized(x, n, axis), axis, 1 if inverse else -1, scale)
    return xp.real(y) if half == "input" else _resized(y, bins, axis) if half else y


def _transform(
    name: str, x: ArrayLike, sizes: Any, axes: Axes, norm: str | None, inverse: bool = False, half: str | None = None
) -> Array:
    """Transforms along several axes. `half` applies to the last of them."""
    x = as_array(x, name)
    if half == "output" and x.dtype.kind == "c":
        raise DTypeError(
            f"{name}: the input must be real, not {x.dtype}; take ts.real of it, or use the full transform"
        )
    x = widened(x)
    power = _NORMS[shapes.option(name, "norm", "backward" if norm is None else norm, _NORMS)]
    steps = _lengths(name, x, sizes, axes, half)
    if half and not steps:
        raise ShapeError(
            f"{name}: there is no axis to transform in shape {x.shape} with axes={axes}; give at least one"
        )
    order = list(enumerate(steps))
    for number, (axis, n) in order if half == "input" else reversed(order):
        scale = n ** (power - 1 if inverse else -power)
        x = _along(x, n, axis, inverse, scale, half if number == len(steps) - 1 else None)
    return x if half else cast(x, complex_of(x.dtype)).copy()


def _lengths(name: str, x: Array, sizes: Any, axes: Axes, half: str | None) -> list[tuple[int, int]]:
    """Each axis to transform, with the length of its transform."""
    given = None if sizes is None else shapes.integers(name, "the length", sizes)
    if axes is None:
        axes = range(-(x.ndim if given is None else len(given)), 0)
    axes = [shapes.normal_axis(name, axis, x.ndim) for axis in shapes.integers(name, "axis", axes)]
    if given is None:
        lengths = [x.shape[axis] for axis in axes]
        if half == "input" and lengths:
            lengths[-1] = 2 * (lengths[-1] - 1)
    elif len(given) == len(axes):
        may_default = not isinstance(sizes, int | np.integer)  # -1 in `s` keeps the axis as it is
        lengths = [x.shape[axis] if n == -1 and may_default else n for axis, n in zip(axes, given, strict=True)]
    else:
        raise ArgumentError(f"{name}: s={given} and axes={tuple(axes)} differ in length; give one size for each axis")
    shapes.check_size(name, tuple(lengths))
    if any(n < 1 for n in lengths):
        raise ShapeError(f"{name}: a transform needs at least one point, not {min(lengths)}, for shape {x.shape}")
    return list(zip(axes, lengths, strict=True))


def fft(x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: str | None = "backward") -> Array:
    """The discrete Fourier transform along an axis, cut or padded with zeros to any length `n`.

    >>> np.asarray(ts.fft.fft([1, 2, 3, 4])).tolist()
    [(10+0j), (-2+2j), (-2+0j), (-2-2j)]
    """
    return _transform("fft", x, n, [axis], norm)


def ifft(x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: str | None = "backward") -> Array:
    """The inverse of `fft`.

    >>> np.asarray(ts.fft.ifft([10, -2 + 2j, -2, -2 - 2j])).real.tolist()
    [1.0, 2.0, 3.0, 4.0]
    """
    return _transform("ifft", x, n, [axis], norm, inverse=True)


def rfft(x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: str | None = "backward") -> Array:
    """The transform of real input, without the negative frequencies.

    >>> np.asarray(ts.fft.rfft([1, 2, 3, 4])).tolist()
    [(10+0j), (-2+2j), (-2+0j)]
    """
    return _transform("rfft", x, n, [axis], norm, half="output")


def irfft(x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: str | None = "backward") -> Array:
    """The inverse of `rfft`: `n` real points, by default an even number.

    >>> np.asarray(ts.fft.irfft([10, -2 + 2j, -2])).tolist()
    [1.0, 2.0, 3.0, 4.0]
    """
    return _transform("irfft", x, n, [axis], norm, inverse=True, half="input")


def hfft(x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: str | None = "backward") -> Array:
    """The real transform of a signal with Hermitian symmetry, given its first half.

    >>> np.asarray(ts.fft.hfft([1, 2, 3])).tolist()
    [8.0, -2.0, 0.0, -2.0]
    """
    return _transform("hfft", x, n, [axis], norm, half="input")


def ihfft(x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: str | None = "backward") -> Array:
    """The inverse of `hfft`.

    >>> np.asarray(ts.fft.ihfft([8, -2, 0, -2])).real.tolist()
    [1.0, 2.0, 3.0]
    """
    return _transform("ihfft", x, n, [axis], norm, inverse=True, half="output")


def fftn(x: ArrayLike, /, s: Sizes = None, axes: Axes = None, norm: str | None = "backward") -> Array:
    """The discrete Fourier transform along several axes, by default all, with lengths `s`.

    >>> float(ts.real(ts.fft.fftn(np.ones((2, 3, 4))))[0, 0, 0])
    24.0
    """
    return _transform("fftn", x, s, axes, norm)


def ifftn(x: ArrayLike, /, s: Sizes = None, axes: Axes = None, norm: str | None = "backward") -> Array:
    """The inverse of `fftn`.

    >>> ts.fft.ifftn(np.ones((2, 3, 4)), s=(8, 8), axes=(0, 1)).shape
    (8, 8, 4)
    """
    return _transform("ifftn", x, s, axes, norm, inverse=True)


def rfftn(x: ArrayLike, /, s: Sizes = None, axes: Axes = None, norm: str | None = "backward") -> Array:
    """`fftn` of real input, without the negative frequencies of the last of `axes`.

    >>> ts.fft.rfftn(np.ones((2, 3, 4))).shape
    (2, 3, 3)
    """
    return _transform("rfftn", x, s, axes, norm, half="output")


def irfftn(x: ArrayLike, /, s: Sizes = None, axes: Axes = None, norm: str | None = "backward") -> Array:
    """The inverse of `rfftn`.

    >>> ts.fft.irfftn(np.ones((2, 3, 3))).shape
    (2, 3, 4)
    """
    return _transform("irfftn", x, s, axes, norm, inverse=True, half="input")


def fft2(x: ArrayLike, /, s: Sizes = None, axes: Axes = (-2, -1), norm: str | None = "backward") -> Array:
    """The discrete Fourier transform along two axes, by default the last, with lengths `s`.

    >>> float(ts.real(ts.fft.fft2(np.ones((3, 4))))[0, 0])
    12.0
    """
    return _transform("fft2", x, s, axes, norm)


def ifft2(x: ArrayLike, /, s: Sizes = None, axes: Axes = (-2, -1), norm: str | None = "backward") -> Array:
    """The inverse of `fft2`.

    >>> ts.fft.ifft2(np.ones((3, 4)), s=(8, 8), axes=(0, 1)).shape
    (8, 8)
    """
    return _transform("ifft2", x, s, axes, norm, inverse=True)


def rfft2(x: ArrayLike, /, s: Sizes = None, axes: Axes = (-2, -1), norm: str | None = "backward") -> Array:
    """`fft2` of real input, without the negative frequencies of the last of `axes`.

    >>> ts.fft.rfft2(np.ones((3, 4))).shape
    (3, 3)
    """
    return _transform("rfft2", x, s, axes, norm, half="output")


def irfft2(x: ArrayLike, /, s: Sizes = None, axes: Axes = (-2, -1), norm: str | None = "backward") -> Array:
    """The inverse of `rfft2`.

    >>> ts.fft.irfft2(np.ones((3, 3))).shape
    (3, 4)
    """
    return _transform("irfft2", x, s, axes, norm, inverse=True, half="input")
