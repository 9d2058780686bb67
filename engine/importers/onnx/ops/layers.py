"""Matrix products and normalisations."""

from collections.abc import Sequence
from typing import Any

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.importers.arithmetic import plus
from twinshade.importers.onnx.lowering import lowers
from twinshade.importers.onnx.ops.casts import widened
from twinshade.shared.shapes import normal_axis


def _times(x: Array, factor: float) -> Array:
    return x if factor == 1 else x * factor


@lowers("MatMul")
def matmul(a: Array, b: Array) -> Array:
    return a @ b


@lowers("Gemm")
def gemm(
    a: Array,
    b: Array,
    c: Array | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Array:
    product = _times((a.mT if transA and a.ndim > 1 else a) @ (b.mT if transB and b.ndim > 1 else b), alpha)
    return ts.astype(plus(product, None if c is None or not beta else _times(c, beta)), a.dtype)


@lowers("com.microsoft.FusedMatMul", rest=gemm)
def fused_matmul(a: Array, b: Array, *, transBatchA: int = 0, transBatchB: int = 0, **options: Any) -> Array:
    """An operand whose batch is transposed has its rows first."""
    return gemm(ts.moveaxis(a, 0, -2) if transBatchA else a, ts.moveaxis(b, 0, -2) if transBatchB else b, **options)


@lowers("Einsum")
def einsum(*operands: Array, equation: str) -> Array:
    return ts.einsum(equation, *operands)


@lowers("Det")
def determinant(x: Array) -> Array:
    return ts.astype(ts.linalg.det(x), x.dtype)


@lowers("BatchNormalization")
def batch_norm(
    x: Array,
    scale: Array,
    bias: Array,
    mean: Array,
    variance: Array,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
    spatial: int = 1,
    outputs: Sequence[str],
) -> tuple[Array, ...]:
    """Without `spatial` the statistics have the shape of an image, and so broadcast.

    Before opset 14, a node is in training mode if it has more outputs than one.
    """
    running = []
    if training_mode or any(outputs[1:]):
        axes = (0, *range(2, x.ndim)) if spatial else 0
        measured = ts.mean(x, axis=axes), ts.var(x, axis=axes)
        running = [old * momentum + new * (1 - momentum) for old, new in zip((mean, variance), measured, strict=True)]
        mean, variance = measured
    y = ts.nn.batch_norm(x, mean, variance, scale, bias, epsilon=epsilon, axis=min(1, x.ndim - 1))
    return ts.astype(y, x.dtype), *running


def _trailing(x: Array, axis: int) -> tuple[int, ...]:
    return tuple(range(normal_axis("the normalisation", axis, x.ndim), x.ndim))


@lowers("LayerNormalization")
def layer_norm(
    x: Array,
    scale: Array,
    bias: Array | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
    outputs: Sequence[str] = (),
) -> tuple[Array, ...]:
    axes = _trailing(x, axis)
    y = ts.astype(ts.nn.layer_norm(x, scale, bias, epsilon=epsilon, axis=axes), x.dtype)
    if len(outputs) < 2:
        return (y,)
    mean, variance = (moment(widened(x), axis=axes, keepdims=True) for moment in (ts.mean, ts.var))
    return y, mean, 1 / ts.sqrt(variance + epsilon)


@lowers("RMSNormalization", "SimplifiedLayerNormalization")
def rms_norm(x: Array, scale: Array, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1) -> Array:
    return ts.astype(ts.nn.rms_norm(x, scale, epsilon=epsilon, axis=_trailing(x, axis)), scale.dtype)


@lowers("InstanceNormalization")
def instance_norm(x: Array, scale: Array, bias: Array, *, epsilon: float = 1e-5) -> Array:
    return ts.nn.instance_norm(x, scale, bias, epsilon=epsilon, channels_first=True)


@lowers("GroupNormalization")
def group_norm(
    x: Array, scale: Array, bias: Array, *, num_groups: int, epsilon: float = 1e-5, stash_type: int = 1
) -> Array:
    if scale.size != x.shape[1]:  # opset 18 has one for each group
        scale, bias = (ts.repeat(vector, x.shape[1] // num_groups) for vector in (scale, bias))
    return ts.astype(ts.nn.group_norm(x, num_groups, scale, bias, epsilon=epsilon, channels_first=True), x.dtype)


@lowers("LRN")
def local_response_norm(x: Array, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0) -> Array:
    return ts.nn.local_response_norm(x, size, alpha=alpha, beta=beta, bias=bias, axis=1)


@lowers("LpNormalization", p=(1, 2))
def lp_norm(x: Array, *, axis: int = -1, p: int = 2) -> Array:
    norm = ts.linalg.vector_norm(widened(x), axis=axis, keepdims=True, ord=p)
    return ts.astype(ts.where(norm == 0, 0, x / norm), x.dtype)
