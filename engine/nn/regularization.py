"""Dropout."""

from twinshade import functions as xp
from twinshade.core.arrays import Array, ArrayLike
from twinshade.core.options import share
from twinshade.functions.promotion import beside, cast
from twinshade.nn.arguments import widened
from twinshade.random import uniform


def dropout(x: ArrayLike, rate: float, key: ArrayLike, *, training: bool = True) -> Array:
    """Zero each element with probability `rate`, and scale the rest so that the expected value stays.

    The same `key` from `ts.random` drops the same elements on every backend. Unless `training`, nothing changes.

    >>> sorted(set(ts.nn.dropout(ts.ones(100), 0.5, ts.random.key(0)).tolist()))
    [0.0, 2.0]
    """
    x, dtype = widened("dropout", x)
    lost = share("dropout", "rate", rate)
    if training:
        kept = beside("dropout", 1 - lost, x)
        scale = 1 / xp.where(lost < 1, kept, 1.0)  # finite, so that a rate of 1 has a gradient of 0 and not NaN
        x = xp.where(uniform(key, x.shape) >= lost, x * scale, 0.0)
    return cast(x, dtype).copy()
