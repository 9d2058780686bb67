"""Convolutions and pools."""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.importers.pytorch.lowering import lower_all, lowers, pulled_back

Ints = Sequence[int]


def _each(numbers: Ints | int, rank: int) -> tuple[int, ...]:
    """One number serves every axis."""
    numbers = [numbers] if isinstance(numbers, int) else numbers
    return tuple(numbers) * (rank // len(numbers))


@lowers("convolution", "promoted")
def convolution(
    x: Array, weights: Array, bias: Array | None, strides: Ints, padding: Ints, dilations: Ints, transposed: bool,
    extra: Ints, groups: int,
) -> Array:  # fmt: skip
    given = {"strides": strides, "padding": padding, "dilations": dilations} | (
        {"output_padding": extra} if transposed else {}
    )
    options: dict[str, Any] = {name: _each(numbers, x.ndim - 2) for name, numbers in given.items()}
    return (ts.nn.conv_transpose if transposed else ts.nn.conv)(
        x, weights, bias, groups=groups, channels_first=True, **options
    )


@lowers("convolution_backward")
def convolution_backward(g: Array, x: Array, weights: Array, bias_shape: Any, *rest: Any) -> tuple[Array | None, ...]:
    *options, wanted = rest
    return (
        pulled_back(lambda x: convolution(x, weights, None, *options), x, g) if wanted[0] else None,
        pulled_back(lambda weights: convolution(x, weights, None, *options), weights, g) if wanted[1] else None,
        ts.sum(g, axis=(0, *range(2, g.ndim))) if wanted[2] else None,
    )


def _pooled(
    pool: Callable[..., Array], rank: int, x: Array, size: Ints, strides: Ints, padding: Ints, **options: Any
) -> Array:
    """`x` may lack its batch axis."""
    window = {"strides": _each(strides or size, rank), "padding": _each(padding, rank), "channels_first": True}
    if x.ndim == rank + 1:
        return pool(x[None], _each(size, rank), **window, **options)[0]
    return pool(x, _each(size, rank), **window, **options)


def max_pool(rank: int, x: Array, *window: Any, used: Sequence[bool] = (True, False)) -> list[Array | None]:
    *common, dilations, ceil_mode = window
    options = {"dilations": _each(dilations, rank), "ceil_mode": ceil_mode}
    pools = ts.nn.max_pool, ts.nn.max_pool_indices
    return [
        _pooled(pool, rank, x, *common, **options) if wanted else None for pool, wanted in zip(pools, used, strict=True)
    ]


def max_pool_backward(rank: int, g: Array, x: Array, *rest: Any) -> Array:
    """It finds the maxima again, and so does without their indices, which come last."""
    return pulled_back(lambda x: max_pool(rank, x, *rest[:-1])[0], x, g)  # type: ignore[arg-type, return-value]


def average_pool(rank: int, x: Array, *window: Any) -> Array:
    *common, ceil_mode, include_padding, divisor = window
    if divisor:
        return _pooled(ts.nn.sum_pool, rank, x, *common, ceil_mode=ceil_mode) / divisor
    return _pooled(ts.nn.avg_pool, rank, x, *common, ceil_mode=ceil_mode, count_include_pad=include_padding)


def average_pool_backward(rank: int, g: Array, x: Array, *window: Any) -> Array:
    return pulled_back(lambda x: average_pool(rank, x, *window), x, g)


def adaptive_pool(x: Array, size: Ints) -> Array:
    axes = tuple(range(x.ndim - len(size), x.ndim))
    if not x.size:
        return ts.zeros((*x.shape[: axes[0]], *size), x.dtype)
    return ts.image.resize(x, tuple(size), "area", axes=axes)


def adaptive_max_pool(x: Array, size: Ints) -> tuple[Array, Array]:
    """One axis at a time from the last, so that the first of equal values wins."""
    space = x.shape[x.ndim - len(size) :]
    places = ts.broadcast_to(ts.arange(prod(space)).reshape(space), x.shape)
    for axis in range(x.ndim - 1, x.ndim - 1 - len(size), -1):
        count = size[axis - x.ndim]
        edges = np.arange(count + 1)[:, None] * x.shape[axis]
        first, end = edges[:-1] // count, -(-edges[1:] // count)
        cells = np.minimum(first + np.arange((end - first).max()), end - 1)
        x, places = ts.take(x, cells, axis=axis), ts.take(places, cells, axis=axis)
        best = ts.argmax(x, axis=axis + 1, keepdims=True)
        x, places = (ts.squeeze(ts.take_along_axis(y, best, axis=axis + 1), axis + 1) for y in (x, places))
    return x, places


def adaptive_max_pool_backward(rank: int, g: Array, x: Array, places: Array) -> Array:
    zeros, places, g = (y.reshape((*y.shape[:-rank], -1)) for y in (ts.zeros_like(x), places, g))
    return ts.scatter_along_axis(zeros, places, g, -1, "add").reshape(x.shape)


for _rank in (2, 3):
    lower_all(
        {
            f"max_pool{_rank}d_with_indices": partial(max_pool, _rank),
            f"max_pool{_rank}d_with_indices_backward": partial(max_pool_backward, _rank),
            f"avg_pool{_rank}d": partial(average_pool, _rank),
            f"avg_pool{_rank}d_backward": partial(average_pool_backward, _rank),
            f"_adaptive_avg_pool{_rank}d": adaptive_pool,
            f"_adaptive_avg_pool{_rank}d_backward": lambda g, x, rank=_rank: pulled_back(
                lambda x: adaptive_pool(x, g.shape[-rank:]), x, g
            ),
            f"adaptive_max_pool{_rank}d": adaptive_max_pool,
            f"adaptive_max_pool{_rank}d_backward": partial(adaptive_max_pool_backward, _rank),
        }
    )
