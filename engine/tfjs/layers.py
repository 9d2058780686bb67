"""Products, convolutions and norms, with their fused forms and their gradients."""

from functools import partial
from typing import Literal, TypedDict, Unpack

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.shared.errors import ArgumentError
from twinshade.tfjs.conventions import check_rank, pull_back
from twinshade.tfjs.elementwise import LEAKY_SLOPE
from twinshade.tfjs.signatures import Kernels
from twinshade.tfjs.windows import Window, is_channels_first, slide

Activation = Literal["linear", "relu", "relu6", "elu", "sigmoid", "prelu", "leakyrelu"]


class Neighbours(TypedDict):
    depth_radius: int
    bias: float
    alpha: float
    beta: float


def batch_mat_mul(a: Array, b: Array, *, transpose_a: bool = False, transpose_b: bool = False) -> Array:
    return ts.matmul(ts.matrix_transpose(a) if transpose_a else a, ts.matrix_transpose(b) if transpose_b else b)


def fused_mat_mul(
    a: Array,
    b: Array,
    bias: Array | None = None,
    prelu_activation_weights: Array | None = None,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    activation: Activation = "linear",
    leakyrelu_alpha: float = LEAKY_SLOPE,
) -> Array:
    y = batch_mat_mul(a, b, transpose_a=transpose_a, transpose_b=transpose_b)
    return _finish(y, bias, activation, prelu_activation_weights, leakyrelu_alpha)


def einsum(*arrays: Array, equation: str) -> Array:
    return ts.einsum(equation, *arrays)


def conv(rank: int, is_depthwise: bool, x: Array, filter: Array, **window: Unpack[Window]) -> Array:
    """The filter is (*size, inputs, outputs) in either data format."""
    check_rank(rank + 2, filter=filter)
    layer = partial(ts.nn.depthwise_conv if is_depthwise else ts.nn.conv, weights=filter)
    return slide(layer, rank, x, filter.shape[:rank], window)


def fused_conv(
    is_depthwise: bool,
    x: Array,
    filter: Array,
    bias: Array | None = None,
    prelu_activation_weights: Array | None = None,
    *,
    activation: Activation = "linear",
    leakyrelu_alpha: float = LEAKY_SLOPE,
    **window: Unpack[Window],
) -> Array:
    bias, slopes = (
        ts.reshape(given, (-1, 1, 1)) if given is not None and given.ndim == 1 and is_channels_first(window) else given
        for given in (bias, prelu_activation_weights)
    )
    return _finish(conv(2, is_depthwise, x, filter, **window), bias, activation, slopes, leakyrelu_alpha)


def _finish(y: Array, bias: Array | None, activation: Activation, slopes: Array | None, alpha: float) -> Array:
    y = y if bias is None else y + bias
    if activation == "prelu":
        if slopes is None:
            raise ArgumentError("the activation 'prelu' needs the input 'preluActivationWeights'")
        return ts.nn.prelu(y, slopes)
    if activation == "leakyrelu":
        return ts.nn.leaky_relu(y, alpha)
    plain = {"relu": ts.nn.relu, "relu6": ts.nn.relu6, "elu": ts.nn.elu, "sigmoid": ts.nn.sigmoid}
    return y if activation == "linear" else plain[activation](y)


def conv_input_gradient(
    rank: int, is_depthwise: bool, dy: Array, filter: Array, *, input_shape: list[int], **window: Unpack[Window]
) -> Array:
    return pull_back(lambda x: conv(rank, is_depthwise, x, filter, **window), ts.zeros(input_shape), dy)


def conv_filter_gradient(
    rank: int, is_depthwise: bool, x: Array, dy: Array, *, filter_shape: list[int], **window: Unpack[Window]
) -> Array:
    return pull_back(lambda filter: conv(rank, is_depthwise, x, filter, **window), ts.zeros(filter_shape), dy)


def batch_norm(
    x: Array,
    mean: Array,
    variance: Array,
    scale: Array | None = None,
    offset: Array | None = None,
    *,
    variance_epsilon: float = 0.001,
) -> Array:
    return ts.nn.batch_norm(x, mean, variance, scale, offset, epsilon=variance_epsilon)


def response_norm(x: Array, **norm: Unpack[Neighbours]) -> Array:
    """`alpha` scales the sum of the squares, where `ts.nn`'s scales their mean."""
    size = 2 * norm["depth_radius"] + 1
    return ts.nn.local_response_norm(x, size, alpha=norm["alpha"] * size, beta=norm["beta"], bias=norm["bias"])


def response_norm_gradient(x: Array, y: Array, dy: Array, **norm: Unpack[Neighbours]) -> Array:
    return pull_back(partial(response_norm, **norm), x, dy)


def softmax(logits: Array, *, dim: int = -1) -> Array:
    return ts.nn.softmax(logits, axis=dim)


KERNELS: Kernels = {
    "BatchMatMul": batch_mat_mul,
    "Conv2D": partial(conv, 2, False),
    "Conv2DBackpropFilter": partial(conv_filter_gradient, 2, False),
    "Conv2DBackpropInput": partial(conv_input_gradient, 2, False),
    "Conv3D": partial(conv, 3, False),
    "Conv3DBackpropFilterV2": partial(conv_filter_gradient, 3, False),
    "Conv3DBackpropInputV2": partial(conv_input_gradient, 3, False),
    "DepthwiseConv2dNative": partial(conv, 2, True),
    "DepthwiseConv2dNativeBackpropFilter": partial(conv_filter_gradient, 2, True),
    "DepthwiseConv2dNativeBackpropInput": partial(conv_input_gradient, 2, True),
    "Einsum": einsum,
    "FusedBatchNorm": batch_norm,
    "FusedConv2D": partial(fused_conv, False),
    "FusedDepthwiseConv2D": partial(fused_conv, True),
    "LRN": response_norm,
    "LRNGrad": response_norm_gradient,
    "Softmax": softmax,
    "_FusedMatMul": fused_mat_mul,
}
