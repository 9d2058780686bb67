"""Functions that call a user's function, from Python, for each part of an array."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from twinshade.numpy.arrays import ndarray, xp
from twinshade.numpy.hosted import host_step
from twinshade.numpy.operands import array_of
from twinshade.shared.errors import ArgumentError, ShapeError

__all__ = ["apply_along_axis", "apply_over_axes", "piecewise", "vectorize"]


def apply_along_axis(func1d: Callable[..., Any], axis: int, arr: Any, *args: Any, **kwargs: Any) -> ndarray:
    axis = normalize_axis_index(axis, np.ndim(arr))
    rows = xp.moveaxis(arr, axis, -1)
    found = [xp.array(func1d(rows[index], *args, **kwargs)) for index in np.ndindex(rows.shape[:-1])]
    if not found:
        raise ShapeError("Cannot apply_along_axis when any iteration dimensions are 0")
    first, outer = found[0], rows.ndim - 1
    stacked = xp.stack([xp.broadcast_to(x, first.shape) for x in found], dtype=first.dtype, casting="unsafe")
    inner = range(outer, outer + first.ndim)
    return xp.moveaxis(stacked.reshape(rows.shape[:-1] + first.shape), inner, range(axis, axis + first.ndim))


def apply_over_axes(func: Callable[..., Any], a: Any, axes: Any) -> ndarray:
    a = array_of(a)
    for axis in (normalize_axis_index(k, a.ndim) for k in np.atleast_1d(axes)):
        found = func(a, axis)
        if a.ndim - found.ndim not in (0, 1):
            raise ShapeError("apply_over_axes: function is not returning an array of the correct shape")
        a = found if found.ndim == a.ndim else xp.expand_dims(found, axis)
    return a


def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> ndarray:
    x = array_of(x)
    is_one = xp.isscalar(condlist) or (x.ndim and not isinstance(condlist[0], list | ndarray | np.ndarray))
    conditions = xp.array([condlist] if is_one or (x.ndim and xp.isscalar(condlist[0])) else condlist, bool)
    if len(funclist) not in (len(conditions), len(conditions) + 1):
        raise ArgumentError(f"with {len(conditions)} condition(s), as many functions or one more are expected")
    found = xp.zeros_like(x)
    for condition, piece in zip([*conditions, ~conditions.any(0)], funclist, strict=False):
        if not callable(piece):
            found[condition] = piece
        elif (chosen := x[condition]).size:
            found[condition] = piece(chosen, *args, **kw)
    return found


class vectorize(np.vectorize):
    """A host step: the function is called with Python's numbers, as NumPy calls it."""

    def __call__(self, *args: Any, **options: Any) -> Any:
        return host_step(super().__call__)(*args, **options)
