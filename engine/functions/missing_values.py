"""Reductions that skip NaN, and replacing it."""

import math
from collections.abc import Callable
from typing import Any

from twinshade.core.arrays import Array, ArrayLike, as_array
from twinshade.functions import (
    arithmetic,
    comparisons,
    complexes,
    gathering,
    inspection,
    logic,
    shaping,
    sorting,
    statistics,
    summaries,
)
from twinshade.functions.promotion import cast
from twinshade.functions.statistics import averaged, gathered, real_dtype, sorted_axes, squared_size, widened
from twinshade.shared.dtypes import FLOAT64, floating, is_wide
from twinshade.shared.shapes import Axes

__all__ = ["nan_to_num", "nanmax", "nanmean", "nanmedian", "nanmin", "nanprod", "nanstd", "nansum", "nanvar"]


def _without_nan(op: str, x: ArrayLike, neutral: float) -> Array:
    x = as_array(x, op)
    return logic.where(comparisons.isnan(x), neutral, x) if x.dtype.kind in "fc" else x


def nansum(x: ArrayLike, /, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    """As `sum`, with NaN counting as 0.

    >>> ts.nansum([1, np.nan, 2])
    Array(3., dtype=float32)
    """
    return statistics.sum(_without_nan("nansum", x, 0), axis, dtype, keepdims=keepdims)


def nanprod(x: ArrayLike, /, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    """As `prod`, with NaN counting as 1.

    >>> ts.nanprod([3, np.nan, 2])
    Array(6., dtype=float32)
    """
    return statistics.prod(_without_nan("nanprod", x, 1), axis, dtype, keepdims=keepdims)


def _present(x: Array, axis: Axes, keepdims: bool) -> Array:
    return statistics.sum(~comparisons.isnan(x), axis, keepdims=keepdims)


def nanmean(x: ArrayLike, /, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    """The mean of the values that are not NaN.

    >>> ts.nanmean([1, np.nan, 2])
    Array(1.5, dtype=float32)
    """
    x = as_array(x, "nanmean")
    mean = nansum(widened(x), axis, keepdims=keepdims) / _present(x, axis, keepdims)
    return cast(mean, averaged("nanmean", x, dtype))


def _deviations(x: Array, axis: Axes) -> Array:
    """From the mean, and 0 for NaN. A second round takes out the mean's rounding, so a constant has none."""
    rough = widened(x) - nanmean(widened(x), axis, keepdims=True)
    return logic.where(comparisons.isnan(x), 0, rough - nanmean(rough, axis, keepdims=True))


def _freedom(x: Array, axis: Axes, ddof: float, keepdims: bool) -> Array:
    count = _present(x, axis, keepdims)
    freedom = (cast(count, FLOAT64) if is_wide(x.dtype) else count) - ddof
    return logic.where(freedom > 0, freedom, math.nan)


def nanvar(x: ArrayLike, /, axis: Axes = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Array:
    """The variance of the values that are not NaN.

    >>> ts.nanvar([1, np.nan, 5])
    Array(4., dtype=float32)
    """
    x = as_array(x, "nanvar")
    total = statistics.sum(squared_size(_deviations(x, axis)), axis, keepdims=keepdims)
    return cast(total / _freedom(x, axis, ddof, keepdims), real_dtype(averaged("nanvar", x, dtype)))


def nanstd(x: ArrayLike, /, axis: Axes = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Array:
    """The standard deviation of the values that are not NaN.

    >>> ts.nanstd([1, np.nan, 5])
    Array(2., dtype=float32)
    """
    x = as_array(x, "nanstd")
    total = statistics.length(_deviations(x, axis), sorted_axes("nanstd", x, axis), keepdims)
    return cast(total / arithmetic.sqrt(_freedom(x, axis, ddof, keepdims)), real_dtype(averaged("nanstd", x, dtype)))


def _extreme(op: str, reduce: Callable[..., Array], x: ArrayLike, loser: float, axis: Axes, keepdims: bool) -> Array:
    x = as_array(x, op)
    found = reduce(_without_nan(op, x, loser), axis, keepdims=keepdims)
    return logic.where(_present(x, axis, keepdims), found, math.nan) if x.dtype.kind == "f" else found


def nanmax(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The greatest value that is not NaN, or NaN if there is none.

    >>> ts.nanmax([1, np.nan, 2])
    Array(2., dtype=float32)
    """
    return _extreme("nanmax", statistics.max, x, -math.inf, axis, keepdims)


def nanmin(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The least value that is not NaN, or NaN if there is none.

    >>> ts.nanmin([1, np.nan, 2])
    Array(1., dtype=float32)
    """
    return _extreme("nanmin", statistics.min, x, math.inf, axis, keepdims)


def nan_to_num(x: ArrayLike, /, *, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None) -> Array:
    """The array with NaN replaced, and the infinities too, by default with the dtype's extremes.

    >>> ts.nan_to_num([np.nan, np.inf, 1], posinf=9)
    Array([0., 9., 1.], dtype=float32)
    """
    x = as_array(x, "nan_to_num")
    if x.dtype.kind == "c":
        return complexes.by_plane(lambda plane: nan_to_num(plane, nan=nan, posinf=posinf, neginf=neginf), x)
    if x.dtype.kind != "f":
        return x.copy()
    limits = inspection.finfo(x)
    high, low = limits.max if posinf is None else posinf, limits.min if neginf is None else neginf
    bounded = logic.where(comparisons.isposinf(x), high, logic.where(comparisons.isneginf(x), low, x))
    return cast(logic.where(comparisons.isnan(x), nan, bounded), x.dtype)


def nanmedian(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The median of the values that are not NaN.

    >>> ts.nanmedian([1, np.nan, 2])
    Array(1.5, dtype=float32)
    """
    op = "nanmedian"
    x = as_array(x, op)
    if not x.size:
        return summaries.median(x, axis, keepdims=keepdims)
    axes = sorted_axes(op, x, axis)
    rows = sorting.sort(cast(gathered(x, axes), floating(x.dtype)), axis=0)  # NaN sorts last
    count = _present(rows, 0, keepdims=True)
    below, above = (gathering.take_along_axis(rows, place, axis=0)[0] for place in ((count - 1) // 2, count // 2))
    middle = cast(below / 2 + above / 2, averaged(op, x, None))
    return shaping.expand_dims(middle, axes) if keepdims else middle
