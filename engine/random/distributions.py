"""Distributions made from random bits. Where `shape` is left out, it is that of the parameters."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from twinshade import functions as xp
from twinshade.core.arrays import Array, ArrayLike, as_array, as_exact
from twinshade.core.ops import apply
from twinshade.functions.promotion import cast
from twinshade.functions.shaping import stretch
from twinshade.random.keys import wide_words, words
from twinshade.shared import dtypes, shapes
from twinshade.shared.dtypes import FLOAT32, INT32, DType, floating, is_wide, unsigned
from twinshade.shared.errors import ArgumentError, DTypeError, RangeError, ShapeError
from twinshade.shared.ops import random as ops
from twinshade.shared.shapes import Shape


def _shape(op: str, shape: Any, *parameters: Array) -> Shape:
    if shape is None:
        return shapes.broadcast(op, *(parameter.shape for parameter in parameters))
    sizes = shapes.as_shape(op, shape)
    for parameter in parameters:
        stretch(op, parameter, sizes)
    return sizes


def _dtype(op: str, dtype: Any, kinds: str, noun: str) -> DType:
    found = dtypes.canonical(dtype, op)
    if found.kind not in kinds:
        raise DTypeError(f"{op}: cannot draw {found}; give {noun} dtype")
    return found


def _refuse_numpy_call(op: str, key: ArrayLike, parameters: str) -> None:
    """NumPy's function of the same name starts with a number, where ours has the key."""
    if isinstance(key, int | float | np.number):
        raise ArgumentError(
            f"{op}: the first argument is a key, not {key}; write ts.random.default_rng().{op}({parameters}, size), "
            f"or ts.random.{op}(ts.random.key(seed), size, {parameters})"
        )


def _words(op: str, key: ArrayLike, shape: Shape, dtype: DType) -> tuple[Array, Array]:
    return (wide_words if is_wide(dtype) else words)(op, key, shape)


def _spare_bits(word: Array) -> int:
    return 11 if is_wide(word.dtype) else 8


def _fraction(word: Array) -> Array:
    """A multiple of 2⁻²⁴ in [0, 1), or from a wide word of 2⁻⁵³. Each step is exact."""
    return cast(word >> _spare_bits(word), floating(word.dtype)) * 2.0 ** (_spare_bits(word) - 8 * word.itemsize)


def _open_fraction(word: Array) -> Array:
    """A fraction that is neither 0 nor 1, so that its logarithm is finite and negative."""
    return _fraction(word | 2 ** _spare_bits(word))


def _floats(op: str, dtype: DType, *parameters: ArrayLike) -> list[Array]:
    return [cast(as_array(x, op, floating(dtype)), floating(dtype)) for x in parameters]


def uniform(
    key: ArrayLike, shape: Any = None, low: ArrayLike = 0.0, high: ArrayLike = 1.0, *, dtype: Any = FLOAT32
) -> Array:
    """Floats spread evenly over [low, high).

    >>> round(float(ts.random.uniform(ts.random.key(0))), 4)
    0.4185
    """
    _refuse_numpy_call("uniform", key, "low, high")
    op, dtype = "uniform", _dtype("uniform", dtype, "f", "a float")
    low, high = _floats(op, dtype, low, high)
    drawn = cast(low + (high - low) * _fraction(_words(op, key, _shape(op, shape, low, high), dtype)[0]), dtype)
    return xp.where(drawn == cast(high, dtype), cast(low, dtype), drawn)  # rounding can reach the open end


def normal(
    key: ArrayLike, shape: Any = None, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, *, dtype: Any = FLOAT32
) -> Array:
    """Floats from a normal distribution, by the Box-Muller transform. Backends agree up to rounding.

    >>> round(float(ts.random.normal(ts.random.key(0), 10_000, loc=3).mean()), 1)
    3.0
    """
    _refuse_numpy_call("normal", key, "loc, scale")
    op, dtype = "normal", _dtype("normal", dtype, "f", "a float")
    loc, scale = _floats(op, dtype, loc, scale)
    radial, angular = _words(op, key, _shape(op, shape, loc, scale), dtype)
    standard = xp.sqrt(-2 * xp.log(_open_fraction(radial))) * xp.cos(math.pi * _open_fraction(angular))
    return cast(loc + scale * standard, dtype)


def _check_interval(op: str, low: Any, high: Any, dtype: DType) -> None:
    least, greatest = dtypes.bounds(dtype)
    if np.any(low >= high):
        raise ArgumentError(f"{op}: there is no integer in [{low}, {high}); high must be above low")
    if np.any(low < least) or np.any(high > greatest + 1):
        raise RangeError(f"{op}: [{low}, {high}) does not fit {dtype}, which holds {least} to {greatest}")


def _bounds(op: str, low: ArrayLike, high: ArrayLike, dtype: DType) -> list[Array]:
    """The ends of an interval of integers, modulo 2³² or 2⁶⁴. They are checked wherever the host knows them."""
    if not any(isinstance(bound, Array | Sequence) or getattr(bound, "ndim", 0) for bound in (low, high)):
        low, high = shapes.integer(op, "low", low), shapes.integer(op, "high", high)
        _check_interval(op, low, high, dtype)
        return [as_array(bound % 256 ** unsigned(dtype).itemsize, op, unsigned(dtype)) for bound in (low, high)]
    low, high = ((as_exact if is_wide(dtype) else as_array)(bound, op) for bound in (low, high))
    if low.dtype.kind not in "iu" or high.dtype.kind not in "iu":
        raise DTypeError(f"{op}: low and high must be integers, not {low.dtype} and {high.dtype}")
    shapes.broadcast(op, low.shape, high.shape)
    if low._node.host is not None and high._node.host is not None:
        _check_interval(op, low._node.host, high._node.host, dtype)
    return [low, high]


def integers(key: ArrayLike, shape: Any, low: ArrayLike, high: ArrayLike = None, *, dtype: Any = INT32) -> Array:
    """Integers spread evenly over [low, high), or over [0, low) if there is no `high`.

    >>> np.asarray(ts.unique(ts.random.integers(ts.random.key(0), 100, 1, 4)))
    array([1, 2, 3], dtype=int32)
    """
    op, dtype = "integers", _dtype("integers", dtype, "iu", "an integer")
    low, high = (0, low) if high is None else (low, high)
    low, high = (cast(bound, unsigned(dtype)) for bound in _bounds(op, low, high, dtype))
    return cast(low + apply(ops.scale_bits, *_words(op, key, _shape(op, shape, low, high), dtype), high - low), dtype)


def bernoulli(key: ArrayLike, p: ArrayLike = 0.5, shape: Any = None) -> Array:
    """Bools that are true with probability `p`.

    >>> np.asarray(ts.random.bernoulli(ts.random.key(0), [0.0, 1.0])).tolist()
    [False, True]
    """
    p = as_array(p, "bernoulli")
    return _fraction(_words("bernoulli", key, _shape("bernoulli", shape, p), p.dtype)[0]) < p


def permutation(key: ArrayLike, x: ArrayLike, axis: int = 0) -> Array:
    """The array's slices along an axis in random order, or the numbers below `x` if that is an integer.

    >>> sorted(np.asarray(ts.random.permutation(ts.random.key(0), 4)).tolist())
    [0, 1, 2, 3]
    """
    op = "permutation"
    given = as_array(x, op)
    n = given.shape[shapes.normal_axis(op, axis, given.ndim)] if given.ndim else shapes.integer(op, "x", x, least=0)
    # Ties would keep their order. Among this many they become likely, so a second word breaks them.
    order = xp.lexsort(words(op, key, (n,))[: 1 if n < 2**10 else 2])
    return xp.take(given, order, axis=axis) if given.ndim else order


def categorical(key: ArrayLike, logits: ArrayLike, axis: int = -1, shape: Any = None) -> Array:
    """int32 indices along an axis of `logits`, each drawn with its softmax as the probability.

    The other axes of `logits` broadcast to `shape`. Backends differ only where rounding decides a near tie.

    >>> np.asarray(ts.random.categorical(ts.random.key(0), [-np.inf, 0.0], shape=3))
    array([1, 1, 1], dtype=int32)
    """
    op = "categorical"
    logits = cast(as_array(logits, op), FLOAT32)
    logits = xp.moveaxis(logits, shapes.normal_axis(op, axis, logits.ndim), -1)
    if not logits.shape[-1]:
        raise ShapeError(f"{op}: axis {axis} of the logits is empty; give at least one category")
    sizes = _shape(op, None if shape is None else (*shapes.as_shape(op, shape), logits.shape[-1]), logits)
    # The largest of the logits plus Gumbel noise has just this distribution.
    return xp.argmax(logits - xp.log(-xp.log(_open_fraction(words(op, key, sizes)[0]))), axis=-1)
