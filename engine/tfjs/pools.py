"""Pools and morphological dilation, with their gradients. A maximum skips NaN."""

from functools import partial
from math import inf, nan, prod
from typing import Any, Unpack

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.tfjs.conventions import check_rank, pull_back
from twinshade.tfjs.signatures import Integers, Kernels
from twinshade.tfjs.windows import Window, slide


def avg_pool(rank: int, x: Array, *, filter_size: Integers, **window: Unpack[Window]) -> Array:
    """A window wholly in padding gives NaN in an image, and 0 in a volume."""

    def means(images: Array, **options: Any) -> Array:
        y = ts.nn.avg_pool(images, filter_size, **options)
        if rank == 3 or isinstance(window["pad"], str):
            return y
        cells = ts.nn.sum_pool(ts.ones((1, *images.shape[1:-1], 1)), filter_size, **options)
        return ts.where(cells > 0, y, nan)

    return slide(means, rank, x, filter_size, window)


def max_pool(rank: int, x: Array, *, filter_size: Integers, **window: Unpack[Window]) -> Array:
    return slide(partial(ts.nn.max_pool, size=filter_size, skip_nan=True), rank, x, filter_size, window)


def max_pool_with_argmax(
    x: Array, *, filter_size: Integers, include_batch_in_index: bool = False, **window: Unpack[Window]
) -> tuple[Array, Array]:
    """An index counts the elements of one image, or of the batch, with the channels last."""

    def indices(images: Array, **options: Any) -> Array:
        batch, channels = images.shape[0], images.shape[-1]
        cells = ts.nn.max_pool_indices(images, filter_size, skip_nan=True, **options)
        found = cells * channels + ts.arange(channels)
        if include_batch_in_index:
            found = found + ts.reshape(ts.arange(batch), (batch, 1, 1, 1)) * prod(images.shape[1:])
        return ts.where(cells < 0, -1, found)

    return max_pool(2, x, filter_size=filter_size, **window), slide(indices, 2, x, filter_size, window)


def avg_pool_gradient(rank: int, dy: Array, input: Array, *, filter_size: Integers, **window: Unpack[Window]) -> Array:
    return pull_back(partial(avg_pool, rank, filter_size=filter_size, **window), input, dy)


def max_pool_gradient(
    dy: Array, input: Array, output: Array | None = None, *, filter_size: Integers, **window: Unpack[Window]
) -> Array:
    """The gradient goes to the first of equal values."""
    return pull_back(partial(max_pool, 2, filter_size=filter_size, **window), input, dy)


def max_pool_3d_gradient(
    dy: Array, input: Array, output: Array | None = None, *, filter_size: Integers, **window: Unpack[Window]
) -> Array:
    """In a volume the gradient goes to the last of equal values, so each window is pooled backwards."""

    def backwards(volumes: Array, **options: Any) -> Array:
        patches, is_inside = (ts.nn.unfold(x, filter_size, **options) for x in (volumes, ts.ones_like(volumes)))
        *places, taps, channels = patches.shape
        rows = ts.reshape(ts.where(is_inside > 0, patches, -inf)[..., ::-1, :], (prod(places), taps, channels))
        return ts.reshape(ts.nn.max_pool(rows, taps, skip_nan=True), (*places, channels))

    return pull_back(lambda x: slide(backwards, 3, x, filter_size, window), input, dy)


def dilation(x: Array, filter: Array, **window: Unpack[Window]) -> Array:
    check_rank(3, filter=filter)
    return slide(partial(ts.nn.dilation, weights=filter), 2, x, filter.shape[:2], window)


def dilation_input_gradient(x: Array, filter: Array, dy: Array, **window: Unpack[Window]) -> Array:
    return pull_back(partial(dilation, filter=filter, **window), x, dy)


def dilation_filter_gradient(x: Array, filter: Array, dy: Array, **window: Unpack[Window]) -> Array:
    return pull_back(partial(dilation, x, **window), filter, dy)


KERNELS: Kernels = {
    "AvgPool": partial(avg_pool, 2),
    "AvgPool3D": partial(avg_pool, 3),
    "AvgPool3DGrad": partial(avg_pool_gradient, 3),
    "AvgPoolGrad": partial(avg_pool_gradient, 2),
    "Dilation2D": dilation,
    "Dilation2DBackpropFilter": dilation_filter_gradient,
    "Dilation2DBackpropInput": dilation_input_gradient,
    "MaxPool": partial(max_pool, 2),
    "MaxPool3D": partial(max_pool, 3),
    "MaxPool3DGrad": max_pool_3d_gradient,
    "MaxPoolGrad": max_pool_gradient,
    "MaxPoolWithArgmax": max_pool_with_argmax,
}
