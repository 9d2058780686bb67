"""Keras's normalisations, at inference."""

from collections.abc import Sequence

import twinshade as ts
from twinshade import Array
from twinshade.importers.tfjs.layer import Builder, Layer, Run
from twinshade.importers.tfjs.operands import along, sorted_axes
from twinshade.shared.errors import UnsupportedModelError


def _batch_norm(layer: Layer) -> Run:
    scaled, centred = layer.get("scale", True), layer.get("center", True)
    weights = layer.weights(gamma=scaled, beta=centred, moving_mean=True, moving_variance=True)

    def run(x: Array) -> Array:
        axes = sorted_axes(layer.get("axis", -1), x.ndim)
        scale, offset, mean, variance = (along(weight, x, axes) for weight in weights())
        return ts.nn.batch_norm(x, mean, variance, scale, offset, epsilon=layer.get("epsilon", 1e-3))

    return run


def _layer_norm(layer: Layer) -> Run:
    if layer.get("rms_scaling"):
        raise UnsupportedModelError("LayerNormalization with rms_scaling")
    weights = layer.weights(gamma=layer.get("scale", True), beta=layer.get("center", True))

    def run(x: Array) -> Array:
        axes = sorted_axes(layer.get("axis", -1), x.ndim)
        scale, offset = (along(weight, x, axes) for weight in weights())
        return ts.nn.layer_norm(x, scale, offset, epsilon=layer.get("epsilon", 1e-3), axis=axes)

    return run


def _rms_norm(layer: Layer) -> Run:
    weights, epsilon = layer.weights(scale=True), layer.get("epsilon", 1e-6)
    return lambda x: ts.nn.rms_norm(x, *weights(), epsilon=epsilon, axis=sorted_axes(layer.get("axis", -1), x.ndim))


def _group_norm(layer: Layer) -> Run:
    weights, axis = layer.weights(gamma=layer.get("scale", True), beta=layer.get("center", True)), layer.get("axis", -1)

    def run(x: Array) -> Array:
        groups = x.shape[axis] if layer["groups"] == -1 else layer["groups"]
        y = ts.nn.group_norm(ts.moveaxis(x, axis, -1), groups, *weights(), epsilon=layer.get("epsilon", 1e-3))
        return ts.moveaxis(y, -1, axis)

    return run


def unit(x: Array, axis: int | Sequence[int]) -> Array:
    return x / ts.sqrt(ts.maximum(ts.sum(x * x, axis=sorted_axes(axis, x.ndim), keepdims=True), 1e-12))


def _normalization(layer: Layer) -> Run:
    given = [layer.get("mean"), layer.get("variance")]
    weights = layer.weights(mean=True, variance=True) if given[0] is None else lambda: list(map(ts.asarray, given))

    def run(x: Array) -> Array:
        axes = sorted_axes(layer.get("axis", ()), x.ndim)
        mean, variance = (weight if weight.size == 1 else along(weight, x, axes) for weight in weights())
        deviation = ts.maximum(ts.sqrt(variance), 1e-7)
        return mean + x * deviation if layer.get("invert") else (x - mean) / deviation

    return run


LAYERS: dict[str, Builder] = {
    "BatchNormalization": _batch_norm,
    "GroupNormalization": _group_norm,
    "LayerNormalization": _layer_norm,
    "Normalization": _normalization,
    "RMSNormalization": _rms_norm,
    "UnitNormalization": lambda layer: lambda x: unit(x, layer.get("axis", -1)),
}
