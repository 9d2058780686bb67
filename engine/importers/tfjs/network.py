"""TensorFlow's products, convolutions, pools and norms, with the steps that its optimiser fuses onto them."""

from collections.abc import Callable, Sequence
from typing import Any

import twinshade as ts
from twinshade.importers.tfjs.nodes import Node
from twinshade.importers.values import Value, known, on_device

# Each fused step, from the result so far and the node's further inputs, of which it takes the ones that it needs.
_FUSED: dict[str, Callable[..., ts.Array]] = {
    "add": lambda node, y, rest: y + _channels_last(node, next(rest)),
    "biasadd": lambda node, y, rest: y + next(rest),
    "elu": lambda node, y, rest: ts.nn.elu(y),
    "fusedbatchnorm": lambda node, y, rest: _normalise(node, y, next(rest), next(rest), next(rest), next(rest)),
    "geluapproximate": lambda node, y, rest: ts.nn.gelu(y, approximate=True),
    "geluexact": lambda node, y, rest: ts.nn.gelu(y),
    "leakyrelu": lambda node, y, rest: ts.nn.leaky_relu(y, node.get("leakyrelu_alpha", 0.2)),
    "noop": lambda node, y, rest: y,
    "prelu": lambda node, y, rest: ts.nn.prelu(y, _channels_last(node, next(rest))),
    "relu": lambda node, y, rest: ts.nn.relu(y),
    "relu6": lambda node, y, rest: ts.nn.relu6(y),
    "sigmoid": lambda node, y, rest: ts.nn.sigmoid(y),
    "tanh": lambda node, y, rest: ts.tanh(y),
}


def unsupported_fusions(node: Node) -> list[str]:
    return [f"{node.op} fused with {name}" for name in node.get("fused_ops", ()) if name.lower() not in _FUSED]


def _fused(node: Node, y: ts.Array, inputs: Sequence[Value]) -> ts.Array:
    rest = (on_device(x) for x in (*inputs, None))  # the None is an error, if it is reached
    for name in node.get("fused_ops", ()):
        y = _FUSED[name.lower()](node, y, rest)
    return y


def _is_channels_first(node: Node) -> bool:
    return bool(node.get("data_format", "").upper().startswith("NC"))


def _channels_last(node: Node, x: ts.Array) -> ts.Array:
    """An image, with or without its batch axis."""
    return ts.moveaxis(x, -3, -1) if _is_channels_first(node) and x.ndim > 2 else x


def _on_images(op: Callable[..., ts.Array]) -> Callable[..., ts.Array]:
    """An op that is written for channels-last, in the node's own layout."""

    def laid_out(node: Node, x: Value, *rest: Value) -> ts.Array:
        if not _is_channels_first(node):
            return op(node, on_device(x), *rest)
        return ts.moveaxis(op(node, ts.moveaxis(on_device(x), 1, -1), *rest), -1, 1)

    return laid_out


def _spatial(node: Node, per_axis: Any) -> Any:
    """The spatial part of a list that has an entry for every axis."""
    if not isinstance(per_axis, list) or not per_axis:
        return per_axis or 1
    return per_axis[2:] if _is_channels_first(node) else per_axis[1:-1]


def _window(node: Node, dilations: str = "dilations") -> dict[str, Any]:
    padding = node["padding"].lower()
    if padding == "explicit":
        flat = node["explicit_paddings"]
        padding = _spatial(node, list(zip(flat[::2], flat[1::2], strict=True)))
    return {
        "strides": _spatial(node, node.get("strides", node.get("stride"))),
        "dilations": _spatial(node, node.get(dilations, node.get("dilation"))),
        "padding": padding,
    }


@_on_images
def _conv(node: Node, x: ts.Array, weights: Value, *rest: Value) -> ts.Array:
    groups = max(x.shape[-1] // weights.shape[-2], 1)
    return _fused(node, ts.nn.conv(x, on_device(weights), groups=groups, **_window(node)), rest)


@_on_images
def _depthwise(node: Node, x: ts.Array, weights: Value, *rest: Value) -> ts.Array:
    return _fused(node, ts.nn.depthwise_conv(x, on_device(weights), **_window(node)), rest)


@_on_images
def _transposed(node: Node, x: ts.Array, weights: Value, shape: Value) -> ts.Array:
    space = _spatial(node, known(shape).tolist())
    return ts.nn.conv_transpose(x, on_device(weights), output_shape=space, **_window(node))


@_on_images
def _max_pool(node: Node, x: ts.Array) -> ts.Array:
    return ts.nn.max_pool(x, _spatial(node, node["ksize"]), skip_nan=True, **_window(node))


@_on_images
def _average_pool(node: Node, x: ts.Array) -> ts.Array:
    return ts.nn.avg_pool(x, _spatial(node, node["ksize"]), **_window(node))


def _max_pool_with_places(node: Node, x: Value) -> list[ts.Array]:
    options = {
        "filterSize": _spatial(node, node["ksize"]),
        "strides": _spatial(node, node["strides"]),
        "pad": node["padding"].lower(),
        "includeBatchInIndex": node.get("include_batch_in_index", False),
    }
    return ts.tfjs.run_kernel("MaxPoolWithArgmax", {"x": on_device(x)}, options)


def _normalise(node: Node, x: ts.Array, *parameters: Value) -> ts.Array:
    scale, offset, mean, variance = map(on_device, parameters)
    if not mean.size:  # it was frozen in training mode, as instance norms are
        axes = tuple(range(x.ndim - 1))
        mean, variance = ts.mean(x, axis=axes), ts.var(x, axis=axes)
    return ts.nn.batch_norm(x, mean, variance, scale, offset, epsilon=node.get("epsilon", 1e-3))


def _local_response(node: Node, x: Value) -> list[ts.Array]:
    options = {name: node.get(name, default) for name, default in (("bias", 1.0), ("alpha", 1.0), ("beta", 0.5))}
    return ts.tfjs.run_kernel("LRN", {"x": on_device(x)}, {"depthRadius": node.get("depth_radius", 5), **options})


def _product(node: Node, a: Value, b: Value, *rest: Value) -> ts.Array:
    def operand(x: Value, transposed: str, adjoint: str) -> ts.Array:
        x = ts.conj(on_device(x)) if node.get(adjoint) and x.dtype.kind == "c" else on_device(x)
        return ts.matrix_transpose(x) if node.get(transposed) or node.get(adjoint) else x

    return _fused(node, operand(a, "transpose_a", "adj_x") @ operand(b, "transpose_b", "adj_y"), rest)


OPS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3", "MatMul", "_FusedMatMul"), _product),
    **dict.fromkeys(("Conv1D", "Conv2D", "Conv3D", "_FusedConv2D"), _conv),
    **dict.fromkeys(("DepthwiseConv2d", "DepthwiseConv2dNative", "FusedDepthwiseConv2dNative"), _depthwise),
    **dict.fromkeys(("Conv2DBackpropInput", "Conv3DBackpropInputV2"), lambda node, *v: _transposed(node, *v[::-1])),
    **dict.fromkeys(("AvgPool", "AvgPool3D"), _average_pool),
    **dict.fromkeys(("MaxPool", "MaxPool3D"), _max_pool),
    **dict.fromkeys(("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"), _on_images(_normalise)),
    "BiasAdd": _on_images(lambda node, x, bias: x + on_device(bias)),
    "Dilation2D": lambda node, x, weights: ts.nn.dilation(on_device(x), on_device(weights), **_window(node, "rates")),
    "Einsum": lambda node, *values: ts.einsum(node["equation"], *map(on_device, values)),
    "LRN": _local_response,
    "LogSoftmax": lambda node, x: ts.nn.log_softmax(on_device(x)),
    "MaxPoolWithArgmax": _max_pool_with_places,
    "Softmax": lambda node, x: ts.nn.softmax(on_device(x)),
    "Softsign": lambda node, x: ts.nn.softsign(on_device(x)),
    "SpaceToDepth": _on_images(lambda node, x: ts.nn.space_to_depth(x, node["block_size"])),
}
