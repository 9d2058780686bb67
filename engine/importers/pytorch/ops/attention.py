"""Attention, and the fused layers that `torch.nn` calls when no gradient is needed."""

from typing import Any

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.importers.pytorch.lowering import lowers, refuse

Maybe = Array | None

_PADDING = 1  # the kind of mask that has a row for each sequence


def _weights(q: Array, k: Array, mask: Maybe, causal: bool = False, scale: float | None = None) -> Array:
    """Attention's own, where they must be seen. A row that is wholly hidden has zeros."""
    scores = q @ k.mT * (q.shape[-1] ** -0.5 if scale is None else scale)
    if mask is not None:
        scores = ts.where(mask, scores, -ts.inf) if mask.dtype == bool else scores + mask
    if causal:
        scores = ts.where(ts.arange(q.shape[-2])[:, None] >= ts.arange(k.shape[-2]), scores, -ts.inf)
    is_hidden = ts.all(scores == -ts.inf, axis=-1, keepdims=True)
    return ts.where(is_hidden, 0, ts.nn.softmax(ts.where(is_hidden, 0, scores)))


@lowers("scaled_dot_product_attention.default")
def attention(
    q: Array,
    k: Array,
    v: Array,
    mask: Maybe,
    rate: float,
    causal: bool,
    *,
    scale: float | None,
    enable_gqa: bool = True,
) -> Array:
    if rate:
        raise refuse("dropout inside fused attention")
    return ts.nn.attention(q, k, v, mask, causal=causal, scale=scale)


@lowers("scaled_dot_product_attention.dropping")
def dropping_attention(
    q: Array, k: Array, v: Array, mask: Maybe, rate: float, causal: bool, *, scale: float | None, enable_gqa: bool,
    key: Array,
) -> Array:  # fmt: skip
    if enable_gqa:
        k, v = (ts.repeat(x, q.shape[-3] // x.shape[-3], axis=-3) for x in (k, v))
    return ts.nn.dropout(_weights(q, k, mask, causal, scale), rate, key) @ v


@lowers("_scaled_dot_product_flash_attention_for_cpu")
def fused_attention(
    q: Array, k: Array, v: Array, dropout: float, causal: bool, *, attn_mask: Maybe, scale: float | None
) -> Array:
    """What autograd makes of attention. Its second result is for PyTorch's backward kernel, and ours does without."""
    return attention(q, k, v, attn_mask, dropout, causal, scale=scale)


@lowers("_scaled_dot_product_flash_attention_for_cpu_backward")
def fused_attention_backward(
    g: Array, q: Array, k: Array, v: Array, y: Any, totals: Any, *options: Any, **named: Any
) -> Any:
    return ts.vjp(lambda *qkv: fused_attention(*qkv, *options, **named), q, k, v)[1](g)


@lowers("_native_multi_head_attention")
def multi_head_attention(
    q: Array, k: Array, v: Array, width: int, heads: int, weights: Array, bias: Array, out_weights: Array,
    out_bias: Array, mask: Maybe, with_scores: bool, averaged: bool, kind: int | None,
) -> tuple[Array, Maybe]:  # fmt: skip
    """Its mask hides wherever it is not zero."""
    parts = zip((q, k, v), ts.split(weights, 3), ts.split(bias, 3), strict=True)
    q, k, v = (ts.moveaxis((x @ w.T + b).reshape(*x.shape[:2], heads, width // heads), 1, 2) for x, w, b in parts)
    shown = None if mask is None else (mask[:, None, None] if kind == _PADDING else mask) == 0
    y = ts.moveaxis(ts.nn.attention(q, k, v, shown), 1, 2).reshape(q.shape[0], q.shape[2], width) @ out_weights.T
    if not with_scores:
        return y + out_bias, None
    scores = _weights(q, k, shown)
    return y + out_bias, ts.mean(scores, axis=1) if averaged else scores


@lowers("_transformer_encoder_layer_fwd")
def encoder_layer(x: Array, width: int, heads: int, *rest: Any) -> Array:
    projections, (gelu, norm_first, epsilon), (mask, kind) = rest[:4], rest[4:7], rest[15:]
    first, second, (up, up_bias, down, down_bias) = rest[7:9], rest[9:11], rest[11:15]

    def attended(x: Array) -> Array:
        arguments: Any = (x, x, x, width, heads, *projections, mask, False, False, kind)
        return multi_head_attention(*arguments)[0]

    def fed_forward(x: Array) -> Array:
        hidden = x @ up.T + up_bias
        return (ts.nn.gelu(hidden, False) if gelu else ts.nn.relu(hidden)) @ down.T + down_bias

    for block, (scale, offset) in ((attended, first), (fed_forward, second)):
        if norm_first:
            x = x + block(ts.nn.layer_norm(x, scale, offset, epsilon=epsilon))
        else:
            x = ts.nn.layer_norm(x + block(x), scale, offset, epsilon=epsilon)
    return x
