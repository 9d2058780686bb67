"""Keras's layers at inference. Each builder takes a `Layer`, and returns the function that applies it.

A function that takes `**keywords` gets the call's keyword arguments, each as a list of arrays, and its `mask`.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from math import prod
from typing import Any

import twinshade as ts
from twinshade import Array
from twinshade.importers.tfjs import masks
from twinshade.importers.tfjs.layer import Layer, Run
from twinshade.shared.errors import UnsupportedModelError

Builder = Callable[[Layer], Run]


def on_images(build: Builder) -> Builder:
    """A layer that is written for channels-last, in the layout that its config names."""

    def laid_out(layer: Layer) -> Run:
        run = build(layer)
        if not layer.channels_first:
            return run
        return lambda x, **keywords: ts.moveaxis(run(ts.moveaxis(x, 1, -1)), -1, 1)

    return laid_out


def add_bias(y: Array, bias: Array | None) -> Array:
    return y if bias is None else y + bias


def _axes(given: int | Sequence[int], rank: int) -> tuple[int, ...]:
    return tuple(sorted(axis % rank for axis in ([given] if isinstance(given, int) else given)))


def _along(weight: Array | None, x: Array, axes: Sequence[int]) -> Array | None:
    return None if weight is None else ts.reshape(weight, [n if a in axes else 1 for a, n in enumerate(x.shape)])


def _dense(layer: Layer) -> Run:
    weights, activate = layer.weights(kernel=True, bias=layer.get("use_bias", True)), layer.activation()

    def run(x: Array) -> Array:
        kernel, bias = weights()
        return activate(add_bias(x @ kernel, bias))

    return run


def _einsum_dense(layer: Layer) -> Run:
    equation, biased = layer["equation"], layer.get("bias_axes", "")
    weights, activate = layer.weights(kernel=True, bias=bool(biased)), layer.activation()
    before, _, after = equation.partition("->")[2].partition("...")

    def run(x: Array) -> Array:
        kernel, bias = weights()
        y = ts.einsum(equation, x, kernel)
        axes = [before.index(a) if a in before else y.ndim - len(after) + after.index(a) for a in biased]
        return activate(add_bias(y, _along(bias, y, axes)))

    return run


def _embedding(layer: Layer) -> Run:
    weights = layer.weights(embeddings=True)
    return lambda x: ts.nn.embedding(ts.astype(x, ts.int32), *weights())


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
        return activate(add_bias(ts.nn.conv(y, pointwise) if is_separable else y, bias))

    return run


@on_images
def _transposed(layer: Layer) -> Run:
    weights, activate = layer.weights(kernel=True, bias=layer.get("use_bias", True)), layer.activation()

    def run(x: Array) -> Array:
        kernel, bias = weights()
        window, rank = _window(layer, kernel.shape), x.ndim - 2
        strides, gaps = (_per_axis(window[key], rank) for key in ("strides", "dilations"))
        spans = [(taps - 1) * gap + 1 for taps, gap in zip(kernel.shape, gaps, strict=False)]
        extra = layer.get("output_padding")
        if window["padding"] == "valid":
            window["output_padding"] = extra or [max(s - span, 0) for s, span in zip(strides, spans, strict=True)]
        elif extra is not None:
            sizes = zip(x.shape[1:-1], strides, spans, _per_axis(extra, rank), strict=True)
            window["output_shape"] = [(n - 1) * stride + span % 2 + more for n, stride, span, more in sizes]
        return activate(ts.nn.conv_transpose(x, kernel, bias, **window))

    return run


def _per_axis(given: Any, rank: int) -> list[Any]:
    return [given] * rank if isinstance(given, int) else list(given)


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
    per_axis = [given] if rank == 1 and not isinstance(given, int) and len(given) == 2 else _per_axis(given, rank)
    return [_per_axis(margin, 2) for margin in per_axis]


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
        factors = _per_axis(layer.get("size", 2), x.ndim - 2)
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


def _batch_norm(layer: Layer) -> Run:
    scaled, centred = layer.get("scale", True), layer.get("center", True)
    weights = layer.weights(gamma=scaled, beta=centred, moving_mean=True, moving_variance=True)

    def run(x: Array) -> Array:
        axes = _axes(layer.get("axis", -1), x.ndim)
        scale, offset, mean, variance = (_along(weight, x, axes) for weight in weights())
        return ts.nn.batch_norm(x, mean, variance, scale, offset, epsilon=layer.get("epsilon", 1e-3))

    return run


def _layer_norm(layer: Layer) -> Run:
    if layer.get("rms_scaling"):
        raise UnsupportedModelError("LayerNormalization with rms_scaling")
    weights = layer.weights(gamma=layer.get("scale", True), beta=layer.get("center", True))

    def run(x: Array) -> Array:
        axes = _axes(layer.get("axis", -1), x.ndim)
        scale, offset = (_along(weight, x, axes) for weight in weights())
        return ts.nn.layer_norm(x, scale, offset, epsilon=layer.get("epsilon", 1e-3), axis=axes)

    return run


def _rms_norm(layer: Layer) -> Run:
    weights, epsilon = layer.weights(scale=True), layer.get("epsilon", 1e-6)
    return lambda x: ts.nn.rms_norm(x, *weights(), epsilon=epsilon, axis=_axes(layer.get("axis", -1), x.ndim))


def _group_norm(layer: Layer) -> Run:
    weights, axis = layer.weights(gamma=layer.get("scale", True), beta=layer.get("center", True)), layer.get("axis", -1)

    def run(x: Array) -> Array:
        groups = x.shape[axis] if layer["groups"] == -1 else layer["groups"]
        y = ts.nn.group_norm(ts.moveaxis(x, axis, -1), groups, *weights(), epsilon=layer.get("epsilon", 1e-3))
        return ts.moveaxis(y, -1, axis)

    return run


def _unit(x: Array, axis: int | Sequence[int]) -> Array:
    return x / ts.sqrt(ts.maximum(ts.sum(x * x, axis=_axes(axis, x.ndim), keepdims=True), 1e-12))


def _normalization(layer: Layer) -> Run:
    given = [layer.get("mean"), layer.get("variance")]
    weights = layer.weights(mean=True, variance=True) if given[0] is None else lambda: list(map(ts.asarray, given))

    def run(x: Array) -> Array:
        axes = _axes(layer.get("axis", ()), x.ndim)
        mean, variance = (weight if weight.size == 1 else _along(weight, x, axes) for weight in weights())
        deviation = ts.maximum(ts.sqrt(variance), 1e-7)
        return mean + x * deviation if layer.get("invert") else (x - mean) / deviation

    return run


def _relu(layer: Layer) -> Run:
    top, slope, threshold = layer.get("max_value"), layer.get("negative_slope", 0), layer.get("threshold", 0)

    def run(x: Array) -> Array:
        y = ts.where(x > threshold, x, slope * (x - threshold)) if slope or threshold else ts.nn.relu(x)
        return y if top is None else ts.minimum(y, top)

    return run


def _prelu(layer: Layer) -> Run:
    weights = layer.weights(alpha=True)
    return lambda x: ts.nn.prelu(x, *weights())


def _softmax(layer: Layer) -> Run:
    def run(x: Array, given_mask: Array | None = None, **keywords: list[Array]) -> Array:
        mask = keywords["mask"][0] if layer.is_keras3 and "mask" in keywords else given_mask
        if mask is not None:
            x = ts.where(ts.astype(mask, ts.bool), x, -1e9)
        return ts.nn.softmax(x, axis=_axes(layer.get("axis", -1), x.ndim))

    return run


def _flatten(layer: Layer) -> Run:
    def run(x: Array) -> Array:
        ordered = ts.moveaxis(x, 1, -1) if layer.channels_first and x.ndim > 1 else x
        return ts.reshape(ordered, (x.shape[0], prod(x.shape[1:])))

    return run


def _merging(name: str) -> Builder:
    """Inputs of lower rank gain axes after the batch axis."""

    def run(*inputs: Array) -> Array:
        rank = max(x.ndim for x in inputs)
        lined_up = [ts.reshape(x, x.shape[:1] + (1,) * (rank - x.ndim) + x.shape[1:]) if x.ndim else x for x in inputs]
        return reduce(ts.add, lined_up) / len(inputs) if name == "mean" else reduce(getattr(ts, name), lined_up)

    return lambda layer: run


def _dot(layer: Layer) -> Run:
    def run(a: Array, b: Array) -> Array:
        first, second = _per_axis(layer["axes"], 2)
        if layer.get("normalize"):
            a, b = _unit(a, first), _unit(b, second)
        a, b = ts.moveaxis(a, first, -1), ts.moveaxis(b, second, 1)
        product = ts.reshape(a, (a.shape[0], -1, a.shape[-1])) @ ts.reshape(b, (*b.shape[:2], -1))
        return ts.reshape(product, (a.shape[0], *(a.shape[1:-1] + b.shape[2:] or (1,))))

    return run


def _category_encoding(layer: Layer) -> Run:
    mode = layer.get("output_mode", "multi_hot")

    def run(x: Array, **keywords: list[Array]) -> Array:
        hot = ts.nn.one_hot(ts.astype(x, ts.int32), layer["num_tokens"])
        if mode == "one_hot":
            return hot[..., 0, :] if x.ndim > 1 and x.shape[-1] == 1 else hot
        if "count_weights" in keywords:
            hot = hot * keywords["count_weights"][0][..., None]
        return ts.sum(hot, axis=-2) if mode == "count" else ts.max(hot, axis=-2)

    return run


def _simple(apply: Callable[..., Array]) -> Builder:
    """A layer without weights, from a function of the layer and its inputs."""
    return lambda layer: lambda *inputs: apply(layer, *inputs)


def _ranks(pattern: str, builder: Builder, ranks: str = "123") -> dict[str, Builder]:
    return {pattern.format(rank): builder for rank in ranks}


_IDLE = """ActivityRegularization AlphaDropout Dropout GaussianDropout GaussianNoise Identity RandomBrightness
    RandomContrast RandomFlip RandomHeight RandomRotation RandomTranslation RandomWidth RandomZoom SpatialDropout1D
    SpatialDropout2D SpatialDropout3D"""

LAYERS: dict[str, Builder] = {
    **dict.fromkeys(_IDLE.split(), _simple(lambda layer, x: x)),  # these act only in training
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
    **{name: _merging(name.lower()) for name in ("Add", "Maximum", "Minimum", "Multiply", "Subtract")},
    "Activation": lambda layer: layer.activation(),
    "Average": _merging("mean"),
    "BatchNormalization": _batch_norm,
    "CategoryEncoding": _category_encoding,
    "CenterCrop": _centre_crop,
    "Concatenate": _simple(lambda layer, *inputs: ts.concat(inputs, axis=layer.get("axis", -1))),
    "Dense": _dense,
    "Dot": _dot,
    "ELU": _simple(lambda layer, x: ts.nn.elu(x, layer.get("alpha", 1.0))),
    "EinsumDense": _einsum_dense,
    "Embedding": _embedding,
    "Flatten": _flatten,
    "GroupNormalization": _group_norm,
    "LayerNormalization": _layer_norm,
    "LeakyReLU": _simple(lambda layer, x: ts.nn.leaky_relu(x, layer.get("negative_slope", layer.get("alpha", 0.3)))),
    "Masking": _simple(lambda layer, x: x * masks.present(layer, x)[..., None]),
    "Normalization": _normalization,
    "PReLU": _prelu,
    "Permute": _simple(lambda layer, x: ts.permute_dims(x, (0, *layer["dims"]))),
    "RMSNormalization": _rms_norm,
    "RandomCrop": _centre_crop,
    "ReLU": _relu,
    "RepeatVector": _simple(lambda layer, x: ts.broadcast_to(x[:, None], (x.shape[0], layer["n"], x.shape[1]))),
    "Rescaling": _simple(lambda layer, x: ts.astype(x, ts.float32) * layer["scale"] + layer.get("offset", 0)),
    "Reshape": _simple(lambda layer, x: ts.reshape(x, (x.shape[0], *(n or -1 for n in layer["target_shape"])))),
    "Resizing": _resizing,
    "Softmax": _softmax,
    "ThresholdedReLU": _simple(lambda layer, x: ts.where(x > layer.get("theta", 1.0), x, 0)),
    "UnitNormalization": _simple(lambda layer, x: _unit(x, layer.get("axis", -1))),
    # Keras 3 writes these among the layers, for operators between tensors and for the masks that it passes.
    "Any": _simple(lambda layer, x: ts.any(x, axis=layer.get("axis"), keepdims=layer.get("keepdims", False))),
    "LogicalAnd": _merging("logical_and"),
    "LogicalOr": _merging("logical_or"),
    "NotEqual": _merging("not_equal"),
    "TrueDivide": _merging("divide"),
}
