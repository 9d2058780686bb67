"""Reductions over axes. float16 is accumulated in float32, and small integers in 32 bits."""

import builtins
import math
from typing import Any

from twinshade import functions as xp  # for the families that build on this one
from twinshade.core.arrays import Array, ArrayLike, as_array
from twinshade.core.gradients import gradient
from twinshade.core.ops import apply
from twinshade.functions import arithmetic, creation, joining, logic, shaping
from twinshade.functions.promotion import cast
from twinshade.shared import dtypes, shapes
from twinshade.shared.definitions.op import Op
from twinshade.shared.dtypes import BOOL, INT32, UINT32, DType, floating
from twinshade.shared.errors import ArgumentError, ShapeError
from twinshade.shared.ops import reductions as ops
from twinshade.shared.ops import views
from twinshade.shared.shapes import Axes, Shape

__all__ = [
    "all",
    "any",
    "argmax",
    "argmin",
    "count_nonzero",
    "max",
    "mean",
    "min",
    "nanargmax",
    "nanargmin",
    "prod",
    "std",
    "sum",
    "var",
]


def sorted_axes(op: str, x: Array, axis: Axes) -> Shape:
    return tuple(sorted(shapes.normal_axes(op, axis, x.ndim)))


def _restored(reduced: Array, x: Array, axes: Shape) -> Array:
    """A reduction of `x` with its axes put back, at size 1."""
    return apply(views.reshape, reduced, tuple(1 if axis in axes else n for axis, n in enumerate(x.shape)))


def _reduce(op: Op, x: Array, axis: Axes, keepdims: bool, *options: Any) -> Array:
    axes = sorted_axes(op.name, x, axis)
    reduced = apply(op, x, axes, *options)
    return _restored(reduced, x, axes) if keepdims else reduced


def _extreme(op: Op, x: ArrayLike, axis: Axes, keepdims: bool) -> Array:
    x = as_array(x, op.name)
    if 0 in x.shape and builtins.any(x.shape[n] == 0 for n in sorted_axes(op.name, x, axis)):
        raise ShapeError(f"{op.name}: shape {x.shape} has no elements along axis {axis}; reduce an axis that has some")
    return _reduce(op, x, axis, keepdims)


def accumulated(op: str, x: ArrayLike, dtype: Any) -> tuple[Array, DType]:
    """The terms of a sum or a product, and the dtype of its result."""
    x = as_array(x, op)
    if dtype is None:
        return x, x.dtype if x.dtype.kind in "fc" or x.itemsize >= 4 else UINT32 if x.dtype.kind == "u" else INT32
    dtype = dtypes.canonical(dtype, op)
    return cast(x, dtype), dtype


def real_dtype(dtype: DType) -> DType:
    return floating(dtype) if dtype.kind == "c" else dtype


def sum(x: ArrayLike, /, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    """The sum over axes. Integers wrap at 32 bits, so give a float `dtype` for a total beyond that.

    >>> ts.sum([[1, 2], [3, 4]], axis=0)
    Array([4, 6], dtype=int32)
    """
    x, dtype = accumulated("sum", x, dtype)
    return _reduce(ops.sum, x, axis, keepdims, real_dtype(dtype))


@gradient(ops.sum)
def _sum_gradient(g: Array, y: Array, x: Array, axes: Shape, dtype: DType) -> Array:
    return apply(views.broadcast_to, _restored(g, x, axes), x.shape)


def prod(x: ArrayLike, /, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    """The product over axes. Integers wrap at 32 bits.

    >>> ts.prod([[1, 2], [3, 4]], axis=1)
    Array([ 2, 12], dtype=int32)
    """
    x, dtype = accumulated("prod", x, dtype)
    if dtype.kind != "c":
        return _reduce(ops.prod, x, axis, keepdims, dtype)
    axes = sorted_axes("prod", x, axis)
    product = _complex_product(gathered(x, axes))
    return _restored(product, x, axes) if keepdims else product


def gathered(x: Array, axes: Shape) -> Array:
    """`x` with these axes made into one, which comes first."""
    moved = shaping.moveaxis(x, axes, tuple(range(len(axes))))
    return moved.reshape(_count(x, axes), *moved.shape[len(axes) :])


def _complex_product(rows: Array) -> Array:
    """By halves, because a reduction has one real result."""
    while len(rows) != 1:
        if len(rows) % 2 or not len(rows):
            rows = joining.concat([rows, creation.ones((1, *rows.shape[1:]), rows.dtype)])
        else:
            rows = rows[: len(rows) // 2] * rows[len(rows) // 2 :]
    return rows[0]


@gradient(ops.prod)
def _prod_gradient(g: Array, y: Array, x: Array, axes: Shape, dtype: DType) -> Array:
    """The product of the others, as those before times those after. Dividing would fail at zero, and near it."""
    rows = gathered(x, axes)
    before, after = (xp.cumulative_prod(side[:-1], axis=0, include_initial=True) for side in (rows, rows[::-1]))
    others = (before * after[::-1]).reshape(*(x.shape[axis] for axis in axes), *y.shape)
    return _restored(g, x, axes) * shaping.moveaxis(others, tuple(range(len(axes))), axes)


def _count(x: Array, axes: Shape) -> int:
    return math.prod(x.shape[axis] for axis in axes)


def averaged(op: str, x: Array, dtype: Any) -> DType:
    """The dtype of a mean of `x`."""
    if dtype is not None:
        return dtypes.canonical(dtype, op)
    return x.dtype if x.dtype.kind in "fc" else floating(x.dtype)


def mean(x: ArrayLike, /, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    """The average over axes, which is NaN where there are no elements.

    >>> ts.mean([[1, 2], [3, 4]], axis=1)
    Array([1.5, 3.5], dtype=float32)
    """
    x = as_array(x, "mean")
    dtype = averaged("mean", x, dtype)
    return cast(_reduce(ops.mean, x, axis, keepdims, real_dtype(dtype)), dtype)


@gradient(ops.mean)
def _mean_gradient(g: Array, y: Array, x: Array, axes: Shape, dtype: DType) -> Array:
    return _sum_gradient(widened(g) / _count(x, axes), y, x, axes, dtype)


def squared_size(x: Array) -> Array:
    return xp.square(x.real) + xp.square(x.imag) if x.dtype.kind == "c" else xp.square(x)


def widened(x: Array) -> Array:
    return x if x.dtype.kind == "c" else cast(x, floating(x.dtype))


def centered(x: Array, axes: Shape) -> Array:
    """`x` less its mean. Counting from the first element keeps a mean that rounds from giving a constant a spread."""
    rest = mean(apply(ops.less_first, x, axes), axes, keepdims=True)
    return apply(ops.less_first, x, axes) - rest  # applied twice, since a map with two readers would be stored


@gradient(ops.less_first)
def _less_first_gradient(g: Array, y: Array, x: Array, axes: Shape) -> Array:
    """The first element counts as a constant, since `centered` gives the same for any shift."""
    return g


def length(x: Array, axes: Shape, keepdims: bool, divisor: float = 1) -> Array:
    """The root of the sum of squared magnitudes over `divisor`, in 32 bits or more. No square leaves the range."""
    if x.dtype.kind == "c":
        root = apply(ops.length, joining.stack([x.real, x.imag], axis=-1), (*sorted(axes), x.ndim), divisor)
    else:
        root = apply(ops.length, widened(x), tuple(sorted(axes)), divisor)
    return _restored(root, x, axes) if keepdims else root


@gradient(ops.length)
def _length_gradient(g: Array, y: Array, x: Array, axes: Shape, divisor: float) -> Array:
    return _restored(g / divisor, x, axes) * arithmetic.over_length(x, _restored(y, x, axes))


def _deviations(op: str, x: Array, axis: Axes, correction: float, ddof: float) -> tuple[Array, Shape, float]:
    """In 32 bits or more, with their axes and their degrees of freedom. A mean of plain squares would cancel."""
    if correction and ddof:
        raise ArgumentError(f"{op}: correction={correction} and ddof={ddof} are the same option; give one")
    axes = sorted_axes(op, x, axis)
    return centered(widened(x), axes), axes, builtins.max(_count(x, axes) - (correction or ddof), 0)


def var(
    x: ArrayLike,
    /,
    axis: Axes = None,
    dtype: Any = None,
    *,
    correction: float = 0,
    ddof: float = 0,
    keepdims: bool = False,
) -> Array:
    """The variance over axes. The divisor is their size less `correction`, which NumPy calls `ddof`.

    >>> ts.var([30001, 30002, 30003], correction=1)
    Array(1., dtype=float32)
    """
    x = as_array(x, "var")
    deviations, axes, freedom = _deviations("var", x, axis, correction, ddof)
    variance = sum(squared_size(deviations), axes, keepdims=keepdims) / freedom
    return cast(variance, real_dtype(averaged("var", x, dtype)))


def std(
    x: ArrayLike,
    /,
    axis: Axes = None,
    dtype: Any = None,
    *,
    correction: float = 0,
    ddof: float = 0,
    keepdims: bool = False,
) -> Array:
    """The standard deviation over axes: the square root of `var`.

    >>> ts.std([1, 5])
    Array(2., dtype=float32)
    """
    x = as_array(x, "std")
    deviations, axes, freedom = _deviations("std", x, axis, correction, ddof)
    spread = length(deviations, axes, keepdims, freedom) if freedom else length(deviations, axes, keepdims) / 0
    return cast(spread, real_dtype(averaged("std", x, dtype)))


def max(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The greatest value over axes, or NaN if there is one.

    >>> ts.max([-7, -5, -9])
    Array(-5, dtype=int32)
    """
    return _extreme(ops.max, x, axis, keepdims)


def min(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The least value over axes, or NaN if there is one.

    >>> ts.min([[1, 5], [3, 2]], axis=0)
    Array([1, 2], dtype=int32)
    """
    return _extreme(ops.min, x, axis, keepdims)


@gradient(ops.max)
@gradient(ops.min)
def _extreme_gradient(g: Array, y: Array, x: Array, axes: Shape) -> Array:
    """Ties share it equally."""
    chosen = x == _restored(y, x, axes)
    return logic.where(chosen, _restored(g / sum(chosen, axes), x, axes), 0)


def _truths(op: str, x: ArrayLike, axis: Axes) -> tuple[Array, Shape]:
    x = cast(as_array(x, op), BOOL)
    return x, sorted_axes(op, x, axis)


def all(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """Whether every value over the axes is nonzero.

    >>> ts.all([[1, 0], [1, 1]], axis=1)
    Array([False,  True], dtype=bool)
    """
    return _reduce(ops.min, *_truths("all", x, axis), keepdims)


def any(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """Whether some value over the axes is nonzero.

    >>> ts.any([[1, 0], [0, 0]], axis=1)
    Array([ True, False], dtype=bool)
    """
    return _reduce(ops.max, *_truths("any", x, axis), keepdims)


def count_nonzero(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """How many values over the axes are nonzero.

    >>> ts.count_nonzero([0, 3, np.nan])
    Array(2, dtype=int32)
    """
    return sum(*_truths("count_nonzero", x, axis), keepdims=keepdims)


def _place(op: Op, x: ArrayLike, axis: int | None, keepdims: bool) -> Array:
    x, axis = as_array(x, op.name), None if axis is None else shapes.integer(op.name, "axis", axis)
    return _extreme(op, x, None if not x.ndim and axis in (0, -1) else axis, keepdims)  # NumPy lends a scalar one axis


def argmax(x: ArrayLike, /, axis: int | None = None, keepdims: bool = False) -> Array:
    """The int32 index of the first greatest value, or of the first NaN. With no axis it counts all elements.

    >>> ts.argmax([1, 8, 8])
    Array(1, dtype=int32)
    """
    return _place(ops.argmax, x, axis, keepdims)


def argmin(x: ArrayLike, /, axis: int | None = None, keepdims: bool = False) -> Array:
    """The int32 index of the first least value, or of the first NaN. With no axis it counts all elements.

    >>> ts.argmin([[4, 2], [1, 3]], axis=1)
    Array([1, 0], dtype=int32)
    """
    return _place(ops.argmin, x, axis, keepdims)


def nanargmax(x: ArrayLike, /, axis: int | None = None, keepdims: bool = False) -> Array:
    """As `argmax`, ignoring NaN. Where all is NaN it gives -1, and NumPy raises.

    >>> ts.nanargmax([[np.nan, 1], [np.nan, np.nan]], axis=1)
    Array([ 1, -1], dtype=int32)
    """
    return _place(ops.nanargmax, x, axis, keepdims)


def nanargmin(x: ArrayLike, /, axis: int | None = None, keepdims: bool = False) -> Array:
    """As `argmin`, ignoring NaN. Where all is NaN it gives -1, and NumPy raises.

    >>> ts.nanargmin([np.nan, 3, 2])
    Array(2, dtype=int32)
    """
    return _place(ops.nanargmin, x, axis, keepdims)
