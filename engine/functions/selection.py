"""The elements that a sort would put at a few places, found without sorting."""

import numpy as np

from twinshade.core.arrays import Array, as_array
from twinshade.core.gradients import gradient
from twinshade.core.ops import apply
from twinshade.functions import creation, gathering, joining, logic, sorting, statistics
from twinshade.functions.shaping import moveaxis
from twinshade.shared.dtypes import INT32, HostArray, is_wide
from twinshade.shared.ops import sorting as ops
from twinshade.shared.shapes import MAX_ELEMENTS

_LONG = 2**21  # elements along the axis; a sort of fewer is quicker than so many launches
_FEW = 4  # distinct ranks


def ranked(rows: Array, ranks: HostArray) -> Array:
    """`sort(rows, axis=0)[ranks]`, for floats of 32 bits or 64."""
    distinct, places = np.unique(ranks.astype(INT32), return_inverse=True)
    fits = 0 < len(distinct) <= _FEW and 8 * len(distinct) * rows.size <= MAX_ELEMENTS  # of the comparisons below
    if len(rows) < _LONG or is_wide(rows.dtype) or not fits:
        return gathering.take(sorting.sort(rows, axis=0), ranks.astype(INT32), axis=0)
    keys = apply(ops.keys_of, rows)[..., None]
    if len(distinct) % 2 == 0 and np.all(np.diff(distinct)[::2] == 1):  # neighbours, as a quantile lies between
        lower = _search(keys, distinct[::2])
        is_tied = statistics.sum(keys <= lower, 0) > as_array(distinct[1::2], "rank")
        upper = logic.where(is_tied, lower, statistics.min(logic.where(keys > lower, keys, 2**31 - 1), 0))
        found = joining.stack([lower, upper], -1).reshape(*rows.shape[1:], len(distinct))
    else:
        found = _search(keys, distinct)
    return gathering.take(apply(ops.with_keys, rows, moveaxis(found, -1, 0)), places.astype(INT32), axis=0)


def _search(keys: Array, ranks: HostArray) -> Array:
    """The keys at `ranks`, along a last axis. Each pass fixes three more bits, by counting below eight candidates."""
    least, wanted = -(2**31), as_array(ranks[:, None], "rank")
    found = creation.full((*keys.shape[1:-1], len(ranks)), least, INT32)
    for shift in range(30, -1, -3):
        bounds = found[..., None] + (creation.arange(4 if shift == 30 else 8) << shift)
        found = statistics.max(logic.where(statistics.sum(keys[..., None] < bounds, 0) <= wanted, bounds, least), -1)
    return found


@gradient(ops.with_keys, 0)
def _with_keys_gradient(g: Array, y: Array, x: Array, keys: Array) -> Array:
    """Ties share it, as they do in `max`."""
    is_found = apply(ops.keys_of, x)[:, None] == keys
    return statistics.sum(logic.where(is_found, g / statistics.sum(is_found, 0), 0), 1)
