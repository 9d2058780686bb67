"""The fused ops that ONNX Runtime's optimiser writes. They are taken apart, since the compiler fuses for itself."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.importers.arithmetic import plus
from twinshade.importers.onnx.lowering import lowers
from twinshade.importers.onnx.ops import layers, windows
from twinshade.importers.onnx.ops.recurrent import ACTIVATIONS, named_activation


@lowers("com.microsoft.BiasGelu")
def bias_gelu(x: Array, bias: Array) -> Array:
    return ts.nn.gelu(x + bias)


@lowers("com.microsoft.FastGelu")
def fast_gelu(x: Array, bias: Array | None = None) -> Array:
    return ts.nn.gelu(plus(x, bias), approximate=True)


@lowers("com.microsoft.QuickGelu")
def quick_gelu(x: Array, *, alpha: float = 1.702) -> Array:
    return x * ts.nn.sigmoid(alpha * x)


@lowers("com.microsoft.BiasSplitGelu")
def bias_split_gelu(x: Array, bias: Array) -> Array:
    value, gate = ts.split(x + bias, 2, axis=-1)
    return value * ts.nn.gelu(gate)


@lowers("com.microsoft.BiasAdd")
def bias_add(x: Array, bias: Array, skip: Array) -> Array:
    return x + bias + skip


@lowers("com.microsoft.FusedConv", activation=(*ACTIVATIONS, "Clip"), rest=windows.conv)
def fused_conv(
    x: Array,
    weights: Array,
    bias: Array | None = None,
    skip: Array | None = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    **options: Any,
) -> Array:
    y = plus(windows.conv(x, weights, bias, **options), skip)
    if activation == "Clip":
        return ts.clip(y, *activation_params)
    return named_activation(activation, *activation_params)(y) if activation else y


@lowers("com.microsoft.FusedGemm", rest=layers.gemm, activation=ACTIVATIONS)
def fused_gemm(
    a: Array,
    b: Array,
    c: Array | None = None,
    *,
    activation: str,
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    **options: Any,
) -> Array:
    parameters = [value for value in (activation_alpha, activation_beta) if value is not None]
    return named_activation(activation, *parameters)(layers.gemm(a, b, c, **options))


@lowers("com.microsoft.GroupNorm")
def group_norm(
    x: Array, scale: Array, bias: Array, *, groups: int, activation: int, epsilon: float = 1e-5, channels_last: int = 1
) -> Array:
    y = ts.nn.group_norm(x, groups, scale, bias, epsilon=epsilon, channels_first=not channels_last)
    return ts.astype(ts.nn.silu(y) if activation else y, x.dtype)


@lowers("com.microsoft.SkipLayerNormalization")
def skip_layer_norm(
    x: Array,
    skip: Array,
    scale: Array,
    offset: Array | None = None,
    bias: Array | None = None,
    *,
    epsilon: float = 1e-12,
) -> tuple[Array | None, ...]:
    """The two outputs in the middle are statistics for training, which ONNX Runtime leaves unset too."""
    total = plus(x, bias, skip)
    return layers.layer_norm(total, scale, offset, epsilon=epsilon)[0], None, None, total


@lowers("com.microsoft.SkipSimplifiedLayerNormalization")
def skip_rms_norm(
    x: Array, skip: Array, scale: Array, bias: Array | None = None, *, epsilon: float = 1e-12
) -> tuple[Array | None, ...]:
    total = plus(x, bias, skip)
    return layers.rms_norm(total, scale, epsilon=epsilon), None, None, total


@lowers("com.microsoft.EmbedLayerNormalization")
def embed_layer_norm(
    ids: Array,
    segments: Array | None,
    word_table: Array,
    position_table: Array,
    segment_table: Array | None,
    scale: Array,
    offset: Array,
    mask: Array | None = None,
    positions: Array | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> tuple[Array, ...]:
    positions = ts.arange(ids.shape[1]) if positions is None else positions
    total = ts.nn.embedding(ids, word_table) + ts.nn.embedding(positions, position_table)
    if segments is not None:
        total = total + ts.nn.embedding(segments, segment_table)
    lengths = ts.zeros(ids.shape[0], dtype=np.int32) if mask is None else ts.sum(mask == 1, axis=1)
    return layers.layer_norm(total, scale, offset, epsilon=epsilon)[0], lengths, total
