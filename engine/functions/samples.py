"""Vectors read as samples of a function."""

from twinshade.core.arrays import Array, ArrayLike, as_array
from twinshade.functions import (
    bounding,
    complexes,
    creation,
    joining,
    logic,
    padding,
    promotion,
    rearranging,
    scans,
    shaping,
    sorting,
    statistics,
)
from twinshade.functions.promotion import beside, promote
from twinshade.functions.slicing import slice_axis
from twinshade.shared import shapes
from twinshade.shared.dtypes import floating, unsigned
from twinshade.shared.errors import ArgumentError, ShapeError
from twinshade.shared.ops.views import along
from twinshade.shared.shapes import Axes

__all__ = ["convolve", "correlate", "gradient", "interp", "trapezoid"]


def interp(x: ArrayLike, xp: ArrayLike, fp: ArrayLike, left: ArrayLike = None, right: ArrayLike = None) -> Array:
    """The values at `x` of the lines that join the points (xp, fp), where `xp` ascends. There is no `period`.

    Beyond the points it gives `left` and `right`, or else the nearest value.

    >>> ts.interp([0.5, 9], [0, 1], [10, 20]).tolist()
    [15.0, 20.0]
    """
    fp = beside("interp", fp, x, xp)
    (x, xp), (fp,) = promote("interp", x, xp, inexact=True), promote("interp", fp, inexact=True)
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ShapeError(f"interp: xp and fp have shapes {xp.shape} and {fp.shape}; give vectors of one length above 0")
    passed = sorting.searchsorted(xp, x, side="right")
    below, above = bounding.maximum(passed - 1, 0), bounding.minimum(passed, xp.size - 1)
    fraction = (x - xp[below]) / logic.where(below == above, 1, xp[above] - xp[below])
    values = fp[below] + fraction * (fp[above] - fp[below])
    values = logic.where(x < xp[0], fp[0] if left is None else left, values)
    return logic.where(x > xp[-1], fp[-1] if right is None else right, values)


def _convolve(op: str, a: ArrayLike, v: ArrayLike, mode: str) -> Array:
    a, v = (shaping.atleast_1d(x) for x in promote(op, a, v))
    if a.ndim > 1 or v.ndim > 1 or not (a.size and v.size):
        raise ShapeError(f"{op}: cannot {op} shapes {a.shape} and {v.shape}; give two vectors that are not empty")
    signal, taps = (a, v) if a.size >= v.size else (v, a)
    reach = taps.size - 1
    margins = {"full": (reach, reach), "same": (reach - reach // 2, reach // 2), "valid": (0, 0)}
    before, after = margins[shapes.option(op, "mode", mode, margins)]
    padded, weights = padding.pad(signal, (before, after)), taps[::-1]
    places = creation.arange(padded.size - reach)[:, None] + creation.arange(taps.size)
    if before and a.dtype.kind in "fc":  # an infinite tap times the padding would be NaN
        weights = logic.where((places >= before) & (places < before + signal.size), weights, 0)
    return promotion.astype(statistics.sum(padded[places] * weights, axis=1), a.dtype)


def convolve(a: ArrayLike, v: ArrayLike, mode: str = "full") -> Array:
    """The convolution of two vectors: "full", "same" or "valid". `ts.nn.conv1d` takes batches and channels.

    >>> ts.convolve([1, 2, 3], [1, -1]).tolist()
    [1, 1, 1, -3]
    """
    return _convolve("convolve", a, v, mode)


def correlate(a: ArrayLike, v: ArrayLike, mode: str = "valid") -> Array:
    """The products of `a` with the conjugate of `v` at each shift, summed. The modes are those of `convolve`.

    >>> ts.correlate([1, 2, 3], [1, -1]).tolist()
    [-1, -1]
    """
    op = "correlate"
    a, v = promote(op, a, v)
    if a.size >= v.size:
        return _convolve(op, a, rearranging.flip(complexes.conj(v)), mode)
    # NumPy centres "same" from the other end here.
    return rearranging.flip(_convolve(op, rearranging.flip(a), complexes.conj(v), mode))


def separation(op: str, to: Array, start: Array) -> Array:
    """`to - start` as floats. Integers are subtracted first, since float32 cannot tell nearby timestamps apart."""
    if to.dtype.kind not in "iu":
        to, start = promote(op, to, start, inexact=True)
        return to - start
    high, low = (end(to, start).astype(unsigned(to.dtype)) for end in (bounding.maximum, bounding.minimum))
    size = (high - low).astype(floating(to.dtype))
    return logic.where(to < start, -size, size)


def _gaps(op: str, coordinates: ArrayLike, f: Array, axis: int) -> Array:
    """The distances between neighbouring samples of `f` along an axis, in a shape that broadcasts."""
    x = beside(op, coordinates, f)
    if x.ndim not in (1, f.ndim) or x.shape[axis if x.ndim > 1 else 0] != f.shape[axis]:
        raise ShapeError(
            f"{op}: coordinates of shape {x.shape} do not fit axis {axis} of shape {f.shape}; give {f.shape[axis]}"
        )
    left, right = _neighbours(x if x.ndim > 1 else x.reshape(along((1,) * f.ndim, axis, x.size)), axis)
    return separation(op, right, left)


def _neighbours(x: Array, axis: int) -> tuple[Array, Array]:
    return slice_axis(x, axis, 0, -1), slice_axis(x, axis, 1)


def trapezoid(y: ArrayLike, x: ArrayLike = None, dx: ArrayLike = 1.0, axis: int = -1) -> Array:
    """The integral along an axis by the trapezoid rule, of samples at the coordinates `x`, or else `dx` apart.

    `x` is a vector, or has as many axes as `y`.

    >>> ts.trapezoid([1, 2, 3], [0, 1, 3]).item()
    6.5
    """
    op = "trapezoid"
    (y,) = promote(op, y, inexact=True)
    axis = shapes.normal_axis(op, axis, y.ndim)
    left, right = _neighbours(y, axis)
    return statistics.sum((left + right) / 2 * (dx if x is None else _gaps(op, x, y, axis)), axis)


def _slope(f: Array, axis: int, spacing: ArrayLike) -> Array:
    if f.shape[axis] < 2:
        raise ShapeError(f"gradient: axis {axis} of shape {f.shape} is too short; give at least 2 samples")
    if as_array(spacing, "gradient").ndim:
        gaps = _gaps("gradient", spacing, f, axis)
        chords = scans.diff(f, axis=axis) / gaps
        (left, right), (before, after) = _neighbours(chords, axis), _neighbours(gaps, axis)
        central = (left * after + right * before) / (before + after)  # of the parabola through three samples
    else:
        chords = scans.diff(f, axis=axis) / spacing
        central = (slice_axis(f, axis, 2) - slice_axis(f, axis, 0, -2)) / 2 / spacing
    return joining.concat([slice_axis(chords, axis, 0, 1), central, slice_axis(chords, axis, -1)], axis=axis)


def gradient(f: ArrayLike, *spacings: ArrayLike, axis: Axes = None) -> Array | tuple[Array, ...]:
    """The slope of samples along each axis, by central differences. `ts.grad` differentiates functions.

    `spacings` are one number, or for each axis a number or the samples' coordinates. There is no `edge_order`.

    >>> ts.gradient([1, 2, 4, 7]).tolist()
    [1.0, 1.5, 2.5, 3.0]
    """
    op = "gradient"
    (f,) = promote(op, f, inexact=True)
    axes = shapes.normal_axes(op, axis, f.ndim)
    if len(spacings) not in (0, 1, len(axes)):
        raise ArgumentError(
            f"{op}: found {len(spacings)} spacings; give one number, or one for each of {len(axes)} axes"
        )
    spacings = spacings if len(spacings) == len(axes) else (spacings or (1,)) * len(axes)
    slopes = tuple(_slope(f, *pair) for pair in zip(axes, spacings, strict=True))
    return slopes[0] if len(slopes) == 1 else slopes
