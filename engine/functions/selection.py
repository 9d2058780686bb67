"""The elements that a sort would put at a few places, found without sorting."""

import numpy as np

from twinshade.core.arrays import Array, as_array
from twinshade.core.gradients import gradient
from twinshade.core.ops import apply
from twinshade.functions import creation, gathering, logic, sorting, statistics
from twinshade.functions.shaping import moveaxis
from twinshade.shared.dtypes import INT32, HostArray, is_wide
from twinshade.shared.ops import sorting as ops
from twinshade.shared.shapes import MAX_ELEMENTS

_LONG = 2**21  # elements along the axis; a sort of fewer is quicker than so many launches
_FEW = 4  # distinct ranks


def ranked(rows: Array, ranks: HostArray) -> Array:
    """`sort(rows, axis=0)[ranks]`, for floats of 32 bits or 64."""
    distinct, places = np.unique(ranks.astype(INT32), return_inverse=True)
    fits = 0 < len(distinct) <= _FEW and 4 * len(distinct) * rows.size <= MAX_ELEMENTS  # of the comparisons below
    if len(rows) < _LONG or is_wide(rows.dtype) or not fits:
        return gathering.take(sorting.sort(rows, axis=0), ranks.astype(INT32), axis=0)
    # Each pass fixes two more bits of the keys sought, by counting the keys below four candidates.
    keys, least = apply(ops.keys_of, rows)[..., None, None], -(2**31)
    found, wanted = creation.full((*rows.shape[1:], len(distinct)), least, INT32), as_array(distinct[:, None], "rank")
    for shift in range(30, -1, -2):
        bounds = found[..., None] + (creation.arange(4) << shift)
        found = statistics.max(logic.where(statistics.sum(keys < bounds, 0) <= wanted, bounds, least), -1)
    return gathering.take(apply(ops.with_keys, rows, moveaxis(found, -1, 0)), places.astype(INT32), axis=0)


@gradient(ops.with_keys, 0)
def _with_keys_gradient(g: Array, y: Array, x: Array, keys: Array) -> Array:
    """Ties share it, as they do in `max`."""
    is_found = apply(ops.keys_of, x)[:, None] == keys
    return statistics.sum(logic.where(is_found, g / statistics.sum(is_found, 0), 0), 1)
