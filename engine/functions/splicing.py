"""Leaving out or adding places along an axis."""

from typing import Any

import numpy as np

from twinshade.core.arrays import Array, ArrayLike, as_array
from twinshade.functions import gathering, joining, shaping
from twinshade.functions.gathering import host_indices
from twinshade.functions.scattering import as_values
from twinshade.functions.shaping import flat_or_along, stretch, with_rank
from twinshade.shared import shapes
from twinshade.shared.dtypes import BOOL
from twinshade.shared.errors import IndexingError
from twinshade.shared.ops.views import along

__all__ = ["delete", "insert"]


def delete(x: ArrayLike, obj: Any, axis: int | None = None) -> Array:
    """The array without some slices along an axis, or flattened without some elements. `obj` is read on the host.

    >>> ts.delete([5, 6, 7, 8], [0, -2]).tolist()
    [6, 8]
    """
    op = "delete"
    x = as_array(x, op)
    n = x.size if axis is None else x.shape[shapes.normal_axis(op, axis, x.ndim)]
    unwanted = obj if isinstance(obj, slice) else np.asarray(host_indices(op, obj))
    try:
        kept = np.delete(np.arange(n), unwanted)
    except (IndexError, TypeError, ValueError) as error:
        raise IndexingError(f"{op}: {error}; give a slice, integers within {n} places, or a mask of {n}") from None
    return gathering.take(x, kept, axis=axis)


def insert(x: ArrayLike, obj: Any, values: ArrayLike, axis: int | None = None) -> Array:
    """The array with `values` before some places along an axis, or in the flattened array. `obj` is read on the host.

    >>> ts.insert([5, 6, 7], [0, 2], [1, 2]).tolist()
    [1, 5, 6, 2, 7]
    """
    op = "insert"
    x, axis = flat_or_along(op, x, axis)
    n, values = x.shape[axis], with_rank(as_values(op, values, x), x.ndim)
    places = np.arange(n)[obj] if isinstance(obj, slice) else np.asarray(host_indices(op, obj))
    if places.dtype == BOOL and places.ndim == 1:
        places = np.flatnonzero(places)
    if not places.ndim:
        values = shaping.moveaxis(values, 0, axis)  # so that a vector fills one new row or column
    count = values.shape[axis] if places.size == 1 and values.ndim == x.ndim else places.size
    try:
        order = np.insert(np.arange(n), places, np.arange(n, n + count))
    except (IndexError, TypeError, ValueError) as error:
        raise IndexingError(f"{op}: {error}; give a slice, or integers from {-n} to {n}") from None
    return gathering.take(joining.concat([x, stretch(op, values, along(x.shape, axis, count))], axis), order, axis=axis)
