"""Which frequency each element of a transform stands for."""

from typing import Any

from twinshade import functions as xp
from twinshade.core.arrays import Array, ArrayLike, as_array
from twinshade.core.options import coefficient
from twinshade.runtime.placement import placed
from twinshade.shared import dtypes, shapes
from twinshade.shared.errors import ArgumentError, DTypeError
from twinshade.shared.shapes import Axes


def _per_unit(name: str, cycles: Array, n: int, d: float, dtype: Any) -> Array:
    """Cycles in `n` samples as cycles in one unit of their spacing `d`."""
    wanted = dtypes.FLOAT32 if dtype is None else dtypes.canonical(dtype, name)
    if wanted.kind != "f":
        raise DTypeError(f"{name}: frequencies are real floats, not {wanted}; use float32")
    spacing = coefficient(name, "d", d)
    if isinstance(spacing, float) and spacing == 0:
        raise ArgumentError(f"{name}: the spacing d cannot be 0; give the time between two samples")
    return xp.astype(xp.astype(cycles, dtypes.floating(wanted)) / (n * spacing), wanted)


def fftfreq(n: int, /, d: float = 1.0, *, dtype: Any = None, device: Any = None) -> Array:
    """The frequencies of `fft` for `n` samples that are `d` apart.

    >>> np.asarray(ts.fft.fftfreq(4)).tolist()
    [0.0, 0.25, -0.5, -0.25]
    """
    n = shapes.integer("fftfreq", "n", n, least=1)
    with placed(device):
        k = xp.arange(n)
        return _per_unit("fftfreq", xp.where(k < (n + 1) // 2, k, k - n), n, d, dtype)


def rfftfreq(n: int, /, d: float = 1.0, *, dtype: Any = None, device: Any = None) -> Array:
    """The frequencies of `rfft` for `n` samples that are `d` apart.

    >>> np.asarray(ts.fft.rfftfreq(4)).tolist()
    [0.0, 0.25, 0.5]
    """
    n = shapes.integer("rfftfreq", "n", n, least=1)
    with placed(device):
        return _per_unit("rfftfreq", xp.arange(n // 2 + 1), n, d, dtype)


def _roll_by_half(name: str, x: ArrayLike, axes: Axes, direction: int) -> Array:
    x = as_array(x, name)
    axes = shapes.normal_axes(name, axes, x.ndim)
    return xp.roll(x, tuple(direction * (x.shape[axis] // 2) for axis in axes), axis=axes) if axes else x[...]


def fftshift(x: ArrayLike, /, axes: Axes = None) -> Array:
    """A spectrum with its zero frequency moved to the middle of `axes`, by default all.

    >>> np.asarray(ts.fft.fftshift([0, 1, 2, -2, -1])).tolist()
    [-2, -1, 0, 1, 2]
    """
    return _roll_by_half("fftshift", x, axes, 1)


def ifftshift(x: ArrayLike, /, axes: Axes = None) -> Array:
    """The inverse of `fftshift`.

    >>> np.asarray(ts.fft.ifftshift([-2, -1, 0, 1, 2])).tolist()
    [0, 1, 2, -2, -1]
    """
    return _roll_by_half("ifftshift", x, axes, -1)
