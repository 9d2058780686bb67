"""Keras's core layers at inference: products, activations, merges and changes of shape."""

from collections.abc import Callable
from functools import reduce
from math import prod

import twinshade as ts
from twinshade import Array
from twinshade.importers.arithmetic import plus
from twinshade.importers.tfjs import masks
from twinshade.importers.tfjs.layer import Builder, Layer, Run
from twinshade.importers.tfjs.norms import unit
from twinshade.importers.tfjs.operands import along, per_axis, sorted_axes


def _dense(layer: Layer) -> Run:
    weights, activate = layer.weights(kernel=True, bias=layer.get("use_bias", True)), layer.activation()

    def run(x: Array) -> Array:
        kernel, bias = weights()
        return activate(plus(x @ kernel, bias))

    return run


def _einsum_dense(layer: Layer) -> Run:
    equation, biased = layer["equation"], layer.get("bias_axes", "")
    weights, activate = layer.weights(kernel=True, bias=bool(biased)), layer.activation()
    before, _, after = equation.partition("->")[2].partition("...")

    def run(x: Array) -> Array:
        kernel, bias = weights()
        y = ts.einsum(equation, x, kernel)
        axes = [before.index(a) if a in before else y.ndim - len(after) + after.index(a) for a in biased]
        return activate(plus(y, along(bias, y, axes)))

    return run


def _embedding(layer: Layer) -> Run:
    weights = layer.weights(embeddings=True)
    return lambda x: ts.nn.embedding(ts.astype(x, ts.int32), *weights())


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
        return ts.nn.softmax(x, axis=sorted_axes(layer.get("axis", -1), x.ndim))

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
        first, second = per_axis(layer["axes"], 2)
        if layer.get("normalize"):
            a, b = unit(a, first), unit(b, second)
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


_IDLE = """ActivityRegularization AlphaDropout Dropout GaussianDropout GaussianNoise Identity RandomBrightness
    RandomContrast RandomFlip RandomHeight RandomRotation RandomTranslation RandomWidth RandomZoom SpatialDropout1D
    SpatialDropout2D SpatialDropout3D"""

LAYERS: dict[str, Builder] = {
    **dict.fromkeys(_IDLE.split(), _simple(lambda layer, x: x)),  # these act only in training
    **{name: _merging(name.lower()) for name in ("Add", "Maximum", "Minimum", "Multiply", "Subtract")},
    "Activation": lambda layer: layer.activation(),
    "Average": _merging("mean"),
    "CategoryEncoding": _category_encoding,
    "Concatenate": _simple(lambda layer, *inputs: ts.concat(inputs, axis=layer.get("axis", -1))),
    "Dense": _dense,
    "Dot": _dot,
    "ELU": _simple(lambda layer, x: ts.nn.elu(x, layer.get("alpha", 1.0))),
    "EinsumDense": _einsum_dense,
    "Embedding": _embedding,
    "Flatten": _flatten,
    "LeakyReLU": _simple(lambda layer, x: ts.nn.leaky_relu(x, layer.get("negative_slope", layer.get("alpha", 0.3)))),
    "Masking": _simple(lambda layer, x: x * masks.present(layer, x)[..., None]),
    "PReLU": _prelu,
    "Permute": _simple(lambda layer, x: ts.permute_dims(x, (0, *layer["dims"]))),
    "ReLU": _relu,
    "RepeatVector": _simple(lambda layer, x: ts.broadcast_to(x[:, None], (x.shape[0], layer["n"], x.shape[1]))),
    "Rescaling": _simple(lambda layer, x: ts.astype(x, ts.float32) * layer["scale"] + layer.get("offset", 0)),
    "Reshape": _simple(lambda layer, x: ts.reshape(x, (x.shape[0], *(n or -1 for n in layer["target_shape"])))),
    "Softmax": _softmax,
    "ThresholdedReLU": _simple(lambda layer, x: ts.where(x > layer.get("theta", 1.0), x, 0)),
    # Keras 3 writes these among the layers, for operators between tensors and for the masks that it passes.
    "Any": _simple(lambda layer, x: ts.any(x, axis=layer.get("axis"), keepdims=layer.get("keepdims", False))),
    "LogicalAnd": _merging("logical_and"),
    "LogicalOr": _merging("logical_or"),
    "NotEqual": _merging("not_equal"),
    "TrueDivide": _merging("divide"),
}
