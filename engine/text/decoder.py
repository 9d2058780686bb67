"""The decoder that all the families share, as functions of arrays.

Activations are (batch, tokens, width). A layer's cache is (batch, capacity, key heads then value heads, head size), so
a token is one unbroken write. `end` is how much of it is filled once the new tokens are in. The prompts of a batch are
padded on the left, by `pads`, so they all share it.
"""

from typing import Any

import numpy as np

import twinshade as ts
from twinshade.text.config import Config, Rope
from twinshade.text.weights import Layer, Matrix, Weights


def embed(c: Config, table: Matrix, tokens: ts.Array) -> ts.Array:
    x, first = table[0][tokens], len(table[0])
    for rows in table[1:]:
        x = ts.where(tokens[..., None] < first, x, rows[tokens - first])
        first += len(rows)
    return x * c.width**0.5 if c.is_gemma else x


def turns(c: Config, rope: Rope, count: int, end: int) -> ts.Array:
    """A cosine and a sine for each token, head and pair of features. The heads of values turn by nothing."""
    is_turned = np.arange(c.heads + 2 * c.kv_heads)[:, None, None] < c.heads + c.kv_heads
    frequencies = np.array(rope.frequencies, np.float32)[:, None] * is_turned
    angles = (ts.arange(count) + (end - count)).astype(ts.float32)[:, None, None, None] * frequencies
    return ts.concat([ts.cos(angles), ts.sin(angles)], axis=-1) * np.where(is_turned, rope.gain, 1.0)


def rotate(x: ts.Array, turn: ts.Array) -> ts.Array:
    """Neighbouring features turn together, so the kernel that makes a pair can turn it too."""
    a, b = ts.split(x.reshape((*x.shape[:-1], x.shape[-1] // 2, 2)), 2, axis=-1)
    cos, sin = ts.split(turn, 2, axis=-1)
    return ts.concat([a * cos - b * sin, a * sin + b * cos], axis=-1).reshape(x.shape)


def product(x: ts.Array, matrix: Matrix, bias: ts.Array | None = None, start: int = 0, stop: int = 2**31) -> ts.Array:
    """`x @ matrix[start:stop].T + bias[start:stop]`."""
    parts, first = [], 0
    for rows in matrix:
        if start < first + len(rows) and first < stop:
            parts.append(x @ rows[max(start - first, 0) : stop - first].T)
        first += len(rows)
    y = ts.concat(parts, axis=-1) if len(parts) > 1 else parts[0]
    return y if bias is None else y + bias[start:stop]


def layer(
    c: Config, w: Layer, x: ts.Array, cache: ts.Array, turn: ts.Array, end: int, pads: Any, window: int | None
) -> tuple[ts.Array, ts.Array]:
    def norm(name: str, x: ts.Array) -> ts.Array:
        return ts.nn.rms_norm(x, w[name], epsilon=c.epsilon) if name in w else x

    def linear(name: str, x: ts.Array, *rows: int) -> ts.Array:
        return product(x, w[name], w.get(f"{name}_bias"), *rows)

    def heads(*rows: int) -> ts.Array:
        return linear("qkv", h, *rows).reshape((batch, count, -1, c.head_size))

    batch, count, _ = x.shape
    h, turned = norm("before_attention", x), c.heads + c.kv_heads
    if len(w["qkv"]) == 1 and "q_norm" not in w:  # one product makes all three
        q, kv = ts.split(rotate(heads(), turn), [c.heads], axis=2)
    else:
        qk = heads(0, turned * c.head_size)
        if "q_norm" in w:
            scales = ts.where(ts.arange(turned)[:, None] < c.heads, w["q_norm"], w["k_norm"])
            qk = ts.nn.rms_norm(qk, epsilon=c.epsilon) * scales
        q, k = ts.split(rotate(qk, turn[:, :turned]), [c.heads], axis=2)
        kv = ts.concat([k, heads(turned * c.head_size)], axis=2)
    cache[:, end - count : end] = kv

    keys, values = ts.split(ts.moveaxis(cache[:, :end], 1, 2), 2, axis=1)
    mask = None if pads is None else ts.arange(end) >= pads[:, None, None, None]
    q = ts.moveaxis(q, 1, 2)
    seen = ts.nn.attention(q, keys, values, mask, causal=True, scale=c.score_scale, offset=end - count, window=window)
    seen = ts.moveaxis(seen, 1, 2).reshape((batch, count, c.heads * c.head_size))
    x = x + norm("after_attention", linear("out", seen))

    h = norm("before_mlp", x)
    gate, up = linear("gate_up", h, 0, c.hidden), linear("gate_up", h, c.hidden)
    gate = ts.nn.gelu(gate, approximate=True) if c.is_gemma else ts.nn.silu(gate)
    return x + norm("after_mlp", linear("down", gate * up)), cache


def logits(c: Config, weights: Weights, x: ts.Array) -> ts.Array:
    y = product(ts.nn.rms_norm(x, weights.norm, epsilon=c.epsilon), weights.head)
    return y if c.logit_cap is None else ts.tanh(y / c.logit_cap) * c.logit_cap
