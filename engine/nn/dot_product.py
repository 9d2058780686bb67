"""Scaled dot-product attention."""

import twinshade as ts
from twinshade.core.arrays import Array, ArrayLike, as_array
from twinshade.core.options import coefficient
from twinshade.functions.promotion import cast
from twinshade.nn.arguments import fits, real
from twinshade.shared import shapes
from twinshade.shared.dtypes import BOOL, FLOAT32
from twinshade.shared.errors import DTypeError, ShapeError

_LOWEST = -3.4028234663852886e38  # of float32


def attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    causal: bool = False,
    scale: float | None = None,
    softcap: float | None = None,
) -> Array:
    """`softmax(query @ key.mT * scale + mask) @ value`, for arrays of (..., heads, positions, features).

    `scale` defaults to 1 / sqrt(features). A bool mask is True where a query may attend; a float mask is
    added. `causal` lets query i see keys 0 to i. A query that may see nothing gives zeros. `key` and `value`
    may have fewer heads, each serving a run of query heads. `softcap` bounds the scores, by a scaled tanh,
    before masking.

    >>> ts.nn.attention(ts.ones((2, 4)), ts.ones((2, 4)), [[1.0], [3.0]], causal=True).tolist()
    [[1.0], [2.0]]
    """
    given = real("attention", query, key, value, inexact=True)
    query, key, value = (cast(x, FLOAT32) for x in given)
    if min(x.ndim for x in given) < 2 or query.shape[-1] != key.shape[-1] or key.shape[-2] != value.shape[-2]:
        raise ShapeError(
            f"attention: query {query.shape}, key {key.shape} and value {value.shape} do not fit; "
            "give (..., queries, features), (..., keys, features) and (..., keys, outputs)"
        )
    key, value = _shared_heads(key, query), _shared_heads(value, query)
    shapes.broadcast("attention", query.shape[:-2], key.shape[:-2], value.shape[:-2])
    factor = max(query.shape[-1], 1) ** -0.5 if scale is None else coefficient("attention", "scale", scale)
    scores = query @ ts.matrix_transpose(key) * factor
    if softcap is not None and (cap := coefficient("attention", "softcap", softcap)):
        scores = ts.tanh(scores / cap) * cap
    if mask is not None:
        scores = _masked(scores, as_array(mask, "attention"))
    if causal:
        scores = _masked(scores, ts.arange(scores.shape[-1]) <= ts.arange(scores.shape[-2])[:, None])
    return cast(_shares(scores) @ value, given[0].dtype)


def _shared_heads(x: Array, query: Array) -> Array:
    """`x` with each head repeated for the query heads that it serves. This is a view."""
    if min(x.ndim, query.ndim) < 3 or not 1 < x.shape[-3] < query.shape[-3]:
        return x
    *batch, heads, positions, features = x.shape
    run, rest = divmod(query.shape[-3], heads)
    if rest:
        raise ShapeError(f"attention: {query.shape[-3]} query heads cannot share {heads} heads; use a divisor")
    repeated = ts.broadcast_to(ts.expand_dims(x, axis=-3), (*batch, heads, run, positions, features))
    return ts.reshape(repeated, (*batch, heads * run, positions, features))


def _masked(scores: Array, mask: Array) -> Array:
    if mask.dtype.kind not in "bf":
        raise DTypeError(f"attention: a mask of {mask.dtype} is ambiguous; give bools to keep, or floats to add")
    if not fits(mask.shape, scores.shape):
        raise ShapeError(f"attention: a mask of shape {mask.shape} does not fit; it must broadcast to {scores.shape}")
    return ts.where(mask, scores, -ts.inf) if mask.dtype is BOOL else scores + mask


def _shares(scores: Array) -> Array:
    """A softmax in which a row of nothing but -inf gives zeros, and so does its gradient."""
    if not scores.size:
        return scores
    powers = ts.exp(scores - ts.maximum(ts.max(ts.stop_gradient(scores), axis=-1, keepdims=True), _LOWEST))
    total = ts.sum(powers, axis=-1, keepdims=True)
    return powers / ts.where(total == 0, 1, total)
