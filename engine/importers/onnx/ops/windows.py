"""Convolution and pooling. Images are (batch, channels, *space)."""

from collections.abc import Sequence
from math import prod
from typing import Any

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.importers.arithmetic import as_int64, plus
from twinshade.importers.limits import check_shape
from twinshade.importers.onnx.lowering import Ints, lowers
from twinshade.importers.onnx.ops.casts import widened
from twinshade.importers.onnx.ops.movement import along
from twinshade.shared.errors import UnsupportedModelError
from twinshade.shared.shapes import strides as strides_of

_PADDINGS = {"VALID": "valid", "SAME_UPPER": "same", "SAME_LOWER": "same_lower"}
_AUTO_PADS = ("", "NOTSET", *_PADDINGS)


@lowers(auto_pad=_AUTO_PADS)
def placement(*, auto_pad: str = "NOTSET", pads: Ints = (), strides: Ints = (), dilations: Ints = ()) -> dict[str, Any]:
    """The attributes that place a window, as `ts.nn` takes them."""
    padding = _PADDINGS.get(auto_pad) or _pairs(pads) or 0
    return {"padding": padding, "strides": strides or 1, "dilations": dilations or 1}


def _pairs(pads: Ints) -> list[tuple[int, int]]:
    return list(zip(pads[: len(pads) // 2], pads[len(pads) // 2 :], strict=True))


@lowers("Conv", rest=placement)
def conv(
    x: Array, weights: Array, bias: Array | None = None, *, group: int = 1, kernel_shape: Ints = (), **window: Any
) -> Array:
    return ts.nn.conv(x, weights, bias, groups=group, channels_first=True, **placement(**window))


@lowers("ConvTranspose", auto_pad=_AUTO_PADS)
def conv_transpose(
    x: Array,
    weights: Array,
    bias: Array | None = None,
    *,
    group: int = 1,
    kernel_shape: Ints = (),
    output_padding: Ints = (),
    output_shape: Ints = (),
    auto_pad: str = "NOTSET",
    pads: Ints = (),
    strides: Ints = (),
    dilations: Ints = (),
) -> Array:
    rank, padding = x.ndim - 2, []
    strides, dilations = strides or [1] * rank, dilations or [1] * rank
    for axis, (n, size) in enumerate(zip(x.shape[2:], weights.shape[2:], strict=True)):
        extra = output_padding[axis] if output_padding else 0
        before, after = _pairs(pads)[axis] if pads and auto_pad not in _PADDINGS else (0, 0)
        if output_shape or auto_pad.startswith("SAME"):
            wanted = output_shape[axis - rank] if output_shape else n * strides[axis]
            excess = (n - 1) * strides[axis] + (size - 1) * dilations[axis] + 1 + extra - wanted
            before = max(excess + (auto_pad != "SAME_UPPER"), 0) // 2
            after = excess - before
        padding.append((before, after - extra))
    return ts.nn.conv_transpose(
        x, weights, bias, strides=strides, padding=padding, dilations=dilations, groups=group, channels_first=True
    )


@lowers(rest=placement)
def _pooling(kernel_shape: Ints, ceil_mode: int = 0, **window: Any) -> dict[str, Any]:
    rounds_up = bool(ceil_mode) and window.get("auto_pad") not in _PADDINGS
    return {"size": kernel_shape, "ceil_mode": rounds_up, "channels_first": True, **placement(**window)}


@lowers("MaxPool", rest=_pooling)
def max_pool(x: Array, *, storage_order: int = 0, outputs: Sequence[str], **window: Any) -> tuple[Array, ...]:
    y = ts.nn.max_pool(x, **_pooling(**window))
    if len(outputs) < 2:
        return (y,)
    cell, space = ts.nn.max_pool_indices(x, **_pooling(**window)), x.shape[2:]
    if storage_order:
        digits = [cell // stride % n for stride, n in zip(strides_of(space), space, strict=True)]
        cell = plus(*(digit * prod(space[:axis]) for axis, digit in enumerate(digits)))
    image = ts.arange(prod(x.shape[:2])).reshape(x.shape[:2] + (1,) * len(space))
    return y, as_int64(image * prod(space) + cell)


@lowers("AveragePool", rest=_pooling)
def average_pool(x: Array, *, count_include_pad: int = 0, **window: Any) -> Array:
    if count_include_pad and window.get("ceil_mode") and max(window.get("dilations", [1])) > 1:
        # ONNX's own test counts the cells by which the last window overhangs, and ONNX Runtime does not.
        raise UnsupportedModelError("dilations with both ceil_mode and count_include_pad have no agreed meaning")
    return ts.nn.avg_pool(x, count_include_pad=bool(count_include_pad), **_pooling(**window))


@lowers("LpPool", rest=_pooling)
def lp_pool(x: Array, *, p: int = 2, **window: Any) -> Array:
    return ts.astype(ts.nn.sum_pool(abs(widened(x)) ** p, **_pooling(**window)) ** (1 / p), x.dtype)


@lowers("GlobalAveragePool")
def global_average_pool(x: Array) -> Array:
    return ts.mean(x, axis=tuple(range(2, x.ndim)), keepdims=True)


@lowers("GlobalMaxPool")
def global_max_pool(x: Array) -> Array:
    return ts.max(x, axis=tuple(range(2, x.ndim)), keepdims=True)


@lowers("GlobalLpPool")
def global_lp_pool(x: Array, *, p: int = 2) -> Array:
    return ts.astype(ts.linalg.vector_norm(widened(x), axis=tuple(range(2, x.ndim)), keepdims=True, ord=p), x.dtype)


@lowers("MaxUnpool")
def max_unpool(
    x: Array, indices: Array, shape: Ints | None = None, *, kernel_shape: Ints, pads: Ints = (), strides: Ints = ()
) -> Array:
    rank = x.ndim - 2
    axes = zip(x.shape[2:], kernel_shape, strides or [1] * rank, _pairs(pads or [0, 0] * rank), strict=True)
    shape = shape or [*x.shape[:2], *((n - 1) * stride + size - sum(pair) for n, size, stride, pair in axes)]
    empty = ts.zeros(prod(check_shape("the result", shape)), dtype=x.dtype)
    return ts.scatter_nd(empty, indices[..., None], x).reshape(tuple(shape))


@lowers("Col2Im", rest=placement)
def col2im(columns: Array, image_shape: Ints, block_shape: Ints, **window: Any) -> Array:
    options, batch, taps = placement(**window), columns.shape[0], prod(block_shape)
    places = ts.nn.unfold(ts.zeros((1, *image_shape, 1)), block_shape, **options).shape[1:-2]
    patches = ts.permute_dims(columns.reshape((batch, -1, taps, prod(places))), (0, 3, 2, 1))
    images = ts.nn.fold(patches.reshape((batch, *places, taps, -1)), image_shape, block_shape, **options)
    return ts.moveaxis(images, -1, 1)


@lowers("DeformConv")
def deform_conv(
    x: Array,
    weights: Array,
    offsets: Array,
    bias: Array | None = None,
    mask: Array | None = None,
    *,
    group: int = 1,
    offset_group: int = 1,
    kernel_shape: Ints = (),
    pads: Ints = (0, 0, 0, 0),
    strides: Ints = (1, 1),
    dilations: Ints = (1, 1),
) -> Array:
    """Samples each tap where its offset says, and then weighs the samples by a convolution of size 1."""
    (batch, channels, *space), size, places = x.shape, weights.shape[2:], offsets.shape[2:]
    offsets = offsets.reshape((batch * offset_group, *size, 2, *places))
    grid = []
    for axis in (1, 0):
        tap, place = along(ts.arange(size[axis]), axis, 4), along(ts.arange(places[axis]), 2 + axis, 4)
        position = place * strides[axis] + tap * dilations[axis] - pads[axis] + offsets[:, :, :, axis]
        grid.append((2 * position.reshape((offsets.shape[0], prod(size), -1)) + 1) / space[axis] - 1)
    images = x.reshape((offsets.shape[0], channels // offset_group, *space))
    samples = ts.image.grid_sample(images, ts.stack(grid, axis=-1), channels_first=True)
    if mask is not None:
        samples = samples * mask.reshape((offsets.shape[0], 1, prod(size), -1))
    return conv(samples.reshape((batch, -1, *places)), weights.reshape((len(weights), -1, 1, 1)), bias, group=group)
