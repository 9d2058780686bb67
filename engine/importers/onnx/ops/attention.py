"""ONNX Runtime's attention ops. ONNX's own Attention and RotaryEmbedding run from their schemas' bodies.

Between projections, tensors are (batch, heads, positions, features).
"""

from functools import partial
from typing import Any

import numpy as np

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.importers.onnx.lowering import Count, Ints, lowers
from twinshade.importers.onnx.ops.indexing import tensor_scatter
from twinshade.importers.onnx.ops.layers import plus
from twinshade.importers.onnx.ops.movement import split
from twinshade.importers.onnx.ops.quantisation import matmul_to_float
from twinshade.shared.errors import UnsupportedModelError


def _split_heads(x: Array, heads: int) -> Array:
    return x if x.ndim == 4 else ts.moveaxis(x.reshape((*x.shape[:2], heads, x.shape[2] // heads)), 2, 1)


def _merge_heads(x: Array) -> Array:
    batch, heads, positions, features = x.shape
    return ts.moveaxis(x, 1, 2).reshape((batch, positions, heads * features))


def _visible(mask: Array, batch: int, keys: int) -> Array:
    """A mask is 1 for each key that may be seen, or gives each row's end, and perhaps then each row's start."""
    if mask.ndim > 1:
        return (mask[:, None, None] if mask.ndim == 2 else mask[:, None]) > 0
    if mask.shape[0] not in (batch, 2 * batch):
        raise UnsupportedModelError("a mask of cumulative sequence lengths is not supported")
    bounds, key = mask.reshape((-1, batch, 1, 1, 1)), ts.arange(keys)
    return key < bounds[0] if len(bounds) == 1 else (key < bounds[0]) & (key >= bounds[1])


def _only(visible: Array, score_bias: Array | None) -> Array:
    """The mask that biases the visible keys and hides the rest."""
    return visible if score_bias is None else ts.where(visible, score_bias, -np.inf)


@lowers("com.microsoft.MultiHeadAttention")
def multi_head_attention(
    query: Array,
    key: Array | None = None,
    value: Array | None = None,
    bias: Array | None = None,
    mask: Array | None = None,
    score_bias: Array | None = None,
    past_key: Array | None = None,
    past_value: Array | None = None,
    *,
    num_heads: int,
    scale: float = 0.0,
    unidirectional: int = 0,
    mask_filter_value: float = -10000.0,
) -> tuple[Array, Array, Array]:
    if key is None:
        query, key, value = (ts.moveaxis(x, 2, 1) for x in ts.unstack(query, axis=3))
    elif value is None:
        key, value = (ts.moveaxis(x, 2, 1) for x in ts.unstack(key, axis=3))
    cached = key.ndim == 4 and query.ndim == 3  # such keys and values have had their bias
    q, k, v = (_split_heads(x, num_heads) for x in (query, key, value))
    if bias is not None:
        parts = split(bias, [num_heads * x.shape[3] for x in (q, k, v)], outputs=())
        q_bias, k_bias, v_bias = (part.reshape((num_heads, 1, -1)) for part in parts)
        q, k, v = q + q_bias, k if cached else k + k_bias, v if cached else v + v_bias
    if past_key is not None:
        k, v = ts.concat([past_key, k], axis=2), ts.concat([past_value, v], axis=2)
    queries, keys = q.shape[2], k.shape[2]
    if mask is not None:
        score_bias = plus(ts.where(_visible(mask, q.shape[0], keys), 0.0, mask_filter_value), score_bias)
    if unidirectional:
        earlier = ts.arange(keys) <= ts.arange(keys - queries, keys)[:, None]
        score_bias = _only(earlier, score_bias)
    return ts.astype(_merge_heads(ts.nn.attention(q, k, v, score_bias, scale=scale or None)), q.dtype), k, v


@lowers(rest=multi_head_attention, do_rotary=(0,), past_present_share_buffer=(0,))
def _self_attention(
    projected: Array,
    mask: Array | None,
    past: Array | None,
    score_bias: Array | None,
    *,
    qkv_hidden_sizes: Ints = (),
    **options: Any,
) -> tuple[Array, ...]:
    """Queries, keys and values lie side by side in `projected`, and keys and values are stacked in `past`."""
    q, k, v = split(projected, qkv_hidden_sizes or [projected.shape[2] // 3] * 3, axis=2, outputs=())
    y, k, v = multi_head_attention(q, k, v, None, mask, score_bias, *(() if past is None else past), **options)
    return (y, ts.stack([k, v])) if k.shape == v.shape else (y,)


@lowers("com.microsoft.Attention", rest=_self_attention)
def attention(
    x: Array,
    weights: Array,
    bias: Array | None = None,
    mask: Array | None = None,
    past: Array | None = None,
    score_bias: Array | None = None,
    **options: Any,
) -> tuple[Array, ...]:
    return _self_attention(plus(x @ weights, bias), mask, past, score_bias, **options)


@lowers("com.microsoft.QAttention", rest=_self_attention)
def quantised_attention(
    x: Array,
    weights: Array,
    bias: Array,
    x_scale: Array,
    weight_scale: Array,
    mask: Array | None = None,
    x_zero: Array | None = None,
    weight_zero: Array | None = None,
    past: Array | None = None,
    **options: Any,
) -> tuple[Array, ...]:
    projected = matmul_to_float(x, weights, x_scale, weight_scale, x_zero, weight_zero, bias)
    return _self_attention(projected, mask, past, None, **options)


def _rotate(x: Array, positions: Array, cos_table: Array, sin_table: Array, interleaved: int) -> Array:
    """Turns pairs of the first features by each position's angles. `positions` is (batch, positions)."""
    cos, sin = (ts.take(table, positions, axis=0)[:, None] for table in (cos_table, sin_table))
    half = cos.shape[-1]
    a, b = (
        (x[..., : 2 * half : 2], x[..., 1 : 2 * half : 2]) if interleaved else (x[..., :half], x[..., half : 2 * half])
    )
    turned = ts.stack([a * cos - b * sin, a * sin + b * cos], axis=-1 if interleaved else -2)
    return ts.concat([turned.reshape((*x.shape[:3], 2 * half)), x[..., 2 * half :]], axis=-1)


@lowers("com.microsoft.RotaryEmbedding", scale=(1.0,), is_packed_batching=(0,))
def rotary_embedding(
    x: Array,
    positions: Array,
    cos: Array,
    sin: Array,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Array:
    heads = _split_heads(x, num_heads or x.shape[-1] // (2 * cos.shape[1]))
    if positions.ndim < 2:  # the first position alone
        positions = positions + ts.arange(heads.shape[2])[None]
    half = rotary_embedding_dim // 2 or None
    y = _rotate(heads, positions, cos[:, :half], sin[:, :half], interleaved)
    return y if x.ndim == 4 else _merge_heads(y)


@lowers(
    "com.microsoft.GroupQueryAttention",
    causal=(1,),
    qk_output=(0,),
    sliding_window_cache=(0,),
    k_quant_type=("NONE",),
    v_quant_type=("NONE",),
)
def group_query_attention(
    query: Array,
    key: Array | None,
    value: Array | None,
    past_key: Array | None,
    past_value: Array | None,
    last_positions: Array,
    total: Count,
    cos: Array | None = None,
    sin: Array | None = None,
    positions: Array | None = None,
    score_bias: Array | None = None,
    sinks: Array | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    smooth_softmax: int = 0,
    scale: float = 0.0,
    softcap: float = 0.0,
    local_window_size: int = -1,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    qk_norm_epsilon: float = 1e-6,
) -> tuple[Array, Array, Array]:
    """The cache either grows at each run, or has room to spare. Each row is written from its own length on.

    A layer that shares another's cache gives an empty key, and writes nothing. A smooth softmax has sinks of 0.
    The epsilon concerns norms whose weights are further inputs, which are refused.
    """
    if key is None or value is None:
        packed = _split_heads(query, num_heads + 2 * kv_num_heads)
        q, k, v = split(packed, [num_heads, kv_num_heads, kv_num_heads], axis=1, outputs=())
    else:
        q, k, v = _split_heads(query, num_heads), _split_heads(key, kv_num_heads), _split_heads(value, kv_num_heads)
    new, last_positions = q.shape[2], last_positions.reshape(-1)
    starts = ts.zeros_like(last_positions) if new == total else last_positions + 1 - new
    own = starts[:, None] + ts.arange(new)
    if do_rotary and cos is not None and sin is not None:
        turned = partial(_rotate, positions=own if positions is None else positions, cos_table=cos, sin_table=sin)
        q, k = (turned(x, interleaved=rotary_interleaved) if x.shape[2] else x for x in (q, k))
    if past_key is not None and past_value is not None:
        room = [(0, 0), (0, 0), (0, max(total - past_key.shape[2], 0)), (0, 0)]
        pairs = (ts.pad(past_key, room), k), (ts.pad(past_value, room), v)
        k, v = (tensor_scatter(past, x, starts) if x.shape[2] else past for past, x in pairs)
    keys, values, window = k[:, :, :total], v[:, :, :total], local_window_size if local_window_size > 0 else None
    attend = partial(ts.nn.attention, q, scale=scale or None, softcap=softcap or None)
    if sinks is None and smooth_softmax != 1:
        return _merge_heads(attend(keys, values, score_bias, causal=True, offset=starts[:, None], window=window)), k, v
    # A sink is a further key of zeros that every query sees, and whose bias is its score.
    one_more, age = [(0, 0), (0, 0), (0, 1), (0, 0)], own[:, None, :, None] - ts.arange(total + 1)
    bias = 0.0 if score_bias is None else ts.pad(score_bias, [(0, 0), (0, 0), (0, 0), (0, 1)])
    mask = ts.where((age >= 0) & (age < (window or total)), bias, -np.inf)
    mask = ts.where(ts.arange(total + 1) < total, mask, 0.0 if sinks is None else sinks[:, None, None])
    return _merge_heads(attend(ts.pad(keys, one_more), ts.pad(values, one_more), mask)), k, v
