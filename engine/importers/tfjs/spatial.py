"""Keras's layers over space: convolutions, pools, margins and resizing."""

from collections.abc import Sequence
from typing import Any

import twinshade as ts
from twinshade import Array
from twinshade.importers.arithmetic import plus
from twinshade.importers.tfjs.layer import Builder, Layer, Run
from twinshade.importers.tfjs.operands import per_axis
from twinshade.shared.errors import UnsupportedModelError


def on_images(build: Builder) -> Builder:
    """A layer that is written for channels-last, in the layout that its config names."""

    def laid_out(layer: Layer) -> Run:
        run = build(layer)
        if not layer.channels_first:
            return run
        return lambda x, **keywords: ts.moveaxis(run(ts.moveaxis(x, 1, -1)), -1, 1)

    return laid_out


def _window(layer: Layer, size: Sequence[int]) -> dict[str, Any]:
    padding, dilations = layer.get("padding", "valid"), layer.get("dilation_rate", 1)
    if padding == "causal":
        padding = [((size[0] - 1) * (dilations if isinstance(dilations, int) else dilations[0]), 0)]
    return {"strides": layer.get("strides", 1), "padding": padding, "dilations": dilations}


@on_images
def _conv(layer: Layer) -> Run:
    weights, activate = layer.weights(kernel=True, bias=layer.get("use_bias", True)), layer.activation()

    def run(x: Array) -> Array:
        kernel, bias = weights()
        return activate(ts.nn.conv(x, kernel, bias, groups=layer.get("groups", 1), **_window(layer, kernel.shape)))

    return run


@on_images
def _separable(layer: Layer) -> Run:
    """A depthwise convolution, with or without a pointwise one after it."""
    is_separable, activate = layer.kind.startswith("Separable"), layer.activation()
    weights = layer.weights(depthwise_kernel=True, pointwise_kernel=is_separable, bias=layer.get("use_bias", True))

    def run(x: Array) -> Array:
        depthwise, pointwise, bias = weights()
        y = ts.nn.depthwise_conv(x, depthwise, **_window(layer, depthwise.shape))
        return activate(plus(ts.nn.conv(y, pointwise) if is_separable else y, bias))

    return run


@on_images
def _transposed(layer: Layer) -> Run:
    weights, activate = layer.weights(kernel=True, bias=layer.get("use_bias", True)), layer.activation()

    def run(x: Array) -> Array:
        kernel, bias = weights()
        window, rank = _window(layer, kernel.shape), x.ndim - 2
        strides, gaps = (per_axis(window[key], rank) for key in ("strides", "dilations"))
        spans = [(taps - 1) * gap + 1 for taps, gap in zip(kernel.shape, gaps, strict=False)]
        extra = layer.get("output_padding")
        if window["padding"] == "valid":
            window["output_padding"] = extra or [max(s - span, 0) for s, span in zip(strides, spans, strict=True)]
        elif extra is not None:
            sizes = zip(x.shape[1:-1], strides, spans, per_axis(extra, rank), strict=True)
            window["output_shape"] = [(n - 1) * stride + span % 2 + more for n, stride, span, more in sizes]
        return activate(ts.nn.conv_transpose(x, kernel, bias, **window))

    return run


@on_images
def _pool(layer: Layer) -> Run:
    pool = ts.nn.max_pool if layer.kind.startswith("Max") else ts.nn.avg_pool
    size, strides, padding = layer.get("pool_size", 2), layer.get("strides"), layer.get("padding", "valid")
    return lambda x: pool(x, size, strides=strides, padding=padding)


def _global_pool(layer: Layer) -> Run:
    is_max, keepdims = "Max" in layer.kind, layer.get("keepdims", False)

    def run(x: Array, **keywords: list[Array]) -> Array:
        axes = tuple(range(2, x.ndim) if layer.channels_first else range(1, x.ndim - 1))
        if "mask" in keywords and x.ndim == 3 and layer.is_keras3 and not is_max:
            mask = ts.expand_dims(keywords["mask"][0], axis=1 if layer.channels_first else 2)
            return ts.sum(x * mask, axis=axes, keepdims=keepdims) / ts.sum(mask, axis=axes, keepdims=keepdims)
        return (ts.max if is_max else ts.mean)(x, axis=axes, keepdims=keepdims)

    return run


def _margins(given: Any, rank: int) -> list[list[int]]:
    """(before, after) for each spatial axis. With one axis, a pair is that axis's."""
    margins = [given] if rank == 1 and not isinstance(given, int) and len(given) == 2 else per_axis(given, rank)
    return [per_axis(margin, 2) for margin in margins]


@on_images
def _zero_padding(layer: Layer) -> Run:
    return lambda x: ts.pad(x, [[0, 0], *_margins(layer.get("padding", 1), x.ndim - 2), [0, 0]])


@on_images
def _cropping(layer: Layer) -> Run:
    def run(x: Array) -> Array:
        margins = zip(x.shape[1:-1], _margins(layer["cropping"], x.ndim - 2), strict=True)
        return x[:, *(slice(before, n - after) for n, (before, after) in margins)]

    return run


def _resize(x: Array, size: Sequence[int], method: str, **options: bool) -> Array:
    kernel = "ResizeBilinear" if method == "bilinear" else "ResizeNearestNeighbor"
    options = {"alignCorners": False, "halfPixelCenters": False} | options
    return ts.tfjs.run_kernel(kernel, {"images": x}, {"size": list(size), **options})[0]


def _method(layer: Layer, default: str) -> str:
    method: str = layer.get("interpolation", default)
    if method not in ("nearest", "bilinear"):
        raise UnsupportedModelError(f"{layer.kind} with {method} interpolation")
    return method


@on_images
def _up_sampling(layer: Layer) -> Run:
    method = _method(layer, "nearest")

    def run(x: Array) -> Array:
        factors = per_axis(layer.get("size", 2), x.ndim - 2)
        if method == "bilinear":
            size = [n * factor for n, factor in zip(x.shape[1:-1], factors, strict=True)]
            return _resize(x, size, method, halfPixelCenters=layer.is_keras3)
        for axis, factor in enumerate(factors, start=1):
            x = ts.repeat(x, factor, axis=axis)
        return x

    return run


def _centre(x: Array, height: int, width: int) -> Array:
    top, left = (x.shape[1] - height) // 2, (x.shape[2] - width) // 2
    return x[:, top : top + height, left : left + width]


def _fill_frame(x: Array, height: int, width: int, method: str) -> Array:
    """The largest centred piece that has the frame's proportions, resized to it."""
    rows, columns = x.shape[1:3]
    piece = _centre(x, max(min(rows, columns * height // width), 1), max(min(columns, rows * width // height), 1))
    return _resize(piece, (height, width), method, halfPixelCenters=True)


@on_images
def _resizing(layer: Layer) -> Run:
    size, method, crops = (
        (layer["height"], layer["width"]),
        _method(layer, "bilinear"),
        layer.get("crop_to_aspect_ratio"),
    )
    if layer.get("pad_to_aspect_ratio") or layer.get("antialias"):
        raise UnsupportedModelError("Resizing with padding or antialiasing")
    if not layer.is_keras3:
        return lambda x: _resize(x, size, method, alignCorners=not crops)
    return lambda x: _fill_frame(x, *size, method) if crops else _resize(x, size, method, halfPixelCenters=True)


@on_images
def _centre_crop(layer: Layer) -> Run:
    height, width = layer["height"], layer["width"]

    def run(x: Array) -> Array:
        fits = height <= x.shape[1] and width <= x.shape[2]
        return _centre(x, height, width) if fits else _fill_frame(x, height, width, "bilinear")

    return run


def _ranks(pattern: str, builder: Builder, ranks: str = "123") -> dict[str, Builder]:
    return {pattern.format(rank): builder for rank in ranks}


LAYERS: dict[str, Builder] = {
    **_ranks("AveragePooling{}D", _pool),
    **_ranks("Conv{}D", _conv),
    **_ranks("Conv{}DTranspose", _transposed),
    **_ranks("Cropping{}D", _cropping),
    **_ranks("DepthwiseConv{}D", _separable, "12"),
    **_ranks("GlobalAveragePooling{}D", _global_pool),
    **_ranks("GlobalMaxPooling{}D", _global_pool),
    **_ranks("MaxPooling{}D", _pool),
    **_ranks("SeparableConv{}D", _separable, "12"),
    **_ranks("UpSampling{}D", _up_sampling),
    **_ranks("ZeroPadding{}D", _zero_padding),
    "CenterCrop": _centre_crop,
    "RandomCrop": _centre_crop,
    "Resizing": _resizing,
}
