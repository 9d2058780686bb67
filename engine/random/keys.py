"""Keys, and the raw bits that they give. A key is two uint32 words."""

from typing import Any

import numpy as np

from twinshade import functions as xp
from twinshade.core.arrays import Array, ArrayLike, as_array
from twinshade.core.ops import apply
from twinshade.functions.promotion import cast
from twinshade.shared import shapes
from twinshade.shared.dtypes import INT32, UINT32, is_wide
from twinshade.shared.errors import ArgumentError, RangeError
from twinshade.shared.ops import random as ops
from twinshade.shared.shapes import Shape

# Each use of a key counts in a stream of its own, so that a draw never repeats the bits of a new key.
_DRAW, _SPLIT, _FOLD, _DRAW_MORE = range(4)


def as_key(op: str, key: ArrayLike) -> Array:
    key = as_array(key, op)
    if key.shape != (2,) or key.dtype is not UINT32:
        raise ArgumentError(
            f"{op}: a key is two uint32 words, not {key.dtype} of shape {key.shape}; make one with ts.random.key(seed)"
        )
    return key


def words(op: str, key: ArrayLike, shape: Shape, stream: int = _DRAW, first: ArrayLike = 0) -> tuple[Array, Array]:
    """Two independent arrays of random bits. Used together, they cost no more than one."""
    key = as_key(op, key)
    counter = as_array(stream, op, UINT32), cast(as_array(first, op, UINT32), UINT32)
    return apply(ops.threefry, key, *counter, shape, 0), apply(ops.threefry, key, *counter, shape, 1)


def wide_words(op: str, key: ArrayLike, shape: Shape) -> tuple[Array, Array]:
    """As `words`, in uint64."""
    first, second = (apply(ops.joined, *words(op, key, shape, stream)) for stream in (_DRAW, _DRAW_MORE))
    return first, second


def _check_scalar(op: str, name: str, value: Array) -> None:
    if value.ndim or value.dtype.kind not in "iu":
        raise ArgumentError(f"{op}: {name} must be one integer, not {value.dtype} of shape {value.shape}")


def key(seed: ArrayLike) -> Array:
    """The key for a seed, which is an integer from 0 to 2⁶⁴ - 1.

    >>> np.asarray(ts.random.key(7))
    array([0, 7], dtype=uint32)
    """
    if type(seed) is Array:
        _check_scalar("key", "seed", seed)
        return xp.stack([cast(seed >> 32, UINT32) if is_wide(seed.dtype) else 0, cast(seed, UINT32)])
    number = shapes.integer("key", "seed", seed, least=0)
    if number >= 2**64:
        raise RangeError(f"key: seed {number} does not fit 64 bits; use seed % 2**64")
    return as_array(np.array(divmod(number, 2**32), UINT32), "key")


def split(key: ArrayLike, num: int = 2) -> Array:
    """`num` new keys, a row for each, that are independent of one another and of draws from `key`.

    >>> first, second = ts.random.split(ts.random.key(0))
    >>> first.shape
    (2,)
    """
    return xp.stack(words("split", key, (shapes.integer("split", "num", num, least=0),), _SPLIT), axis=1)


def fold_in(key: ArrayLike, data: ArrayLike) -> Array:
    """A new key for each 32-bit integer, such as the number of a step.

    >>> ts.random.fold_in(ts.random.key(0), 5).shape
    (2,)
    """
    if type(data) is Array:
        _check_scalar("fold_in", "data", data)
    else:
        number = shapes.integer("fold_in", "data", data)
        data = as_array(number, "fold_in", INT32 if number < 0 else UINT32)
    return xp.stack(words("fold_in", key, (), _FOLD, data))


def bits(key: ArrayLike, shape: Any = ()) -> Array:
    """Random uint32 words. Element `i` is the first word of Threefry-2x32 for the counter (0, i).

    >>> hex(int(ts.random.bits(ts.random.key(0))))
    '0x6b200159'
    """
    return words("bits", key, shapes.as_shape("bits", shape))[0]
