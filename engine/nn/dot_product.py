"""Scaled dot-product attention."""

from collections.abc import Callable
from math import prod

from twinshade import functions as xp
from twinshade.core.arrays import Array, ArrayLike, as_array
from twinshade.core.gradients import gradient
from twinshade.core.ops import apply
from twinshade.core.options import coefficient
from twinshade.functions.gathering import as_int32
from twinshade.functions.promotion import beside, cast
from twinshade.nn.arguments import fits, real
from twinshade.nn.shares import exponentials
from twinshade.shared import shapes
from twinshade.shared.definitions.forms import Input, Map
from twinshade.shared.definitions.op import op
from twinshade.shared.dtypes import BOOL, floating
from twinshade.shared.errors import DTypeError, ShapeError
from twinshade.shared.expansions import streams
from twinshade.shared.expressions.expr import Expr
from twinshade.shared.expressions.scalar import is_minus_inf
from twinshade.shared.expressions.simplify import select
from twinshade.shared.ops.elementwise import pointwise
from twinshade.shared.sizes import capacities, capacity
from twinshade.transforms import control
from twinshade.transforms.backward import pull_back
from twinshade.transforms.calls import Arrays, Flags, Partial
from twinshade.transforms.own_rules import WithRule


def attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    causal: bool = False,
    scale: float | None = None,
    softcap: float | None = None,
    offset: ArrayLike = 0,
    window: int | None = None,
) -> Array:
    """`softmax(query @ key.mT * scale + mask) @ value`, for arrays of (..., heads, positions, features).

    `scale` defaults to 1 / sqrt(features). A bool mask is True where a query may attend; a float mask is
    added. A query that may see nothing gives zeros. `key` and `value` may have fewer heads, each serving a run
    of query heads. `softcap` bounds the scores, by a scaled tanh, before masking.

    Query i stands at key i + `offset`, which is an integer, or integers that broadcast to (..., heads). `causal`
    hides the keys after that one, and `window` those that are so many places from it, or more.

    Memory grows with the lengths and not with their product, in the gradient too.

    >>> ts.nn.attention(ts.ones((2, 4)), ts.ones((2, 4)), [[1.0], [3.0]], causal=True).tolist()
    [[1.0], [2.0]]
    """
    given = real("attention", query, key, value, inexact=True)
    query, key, value = (cast(x, floating(x.dtype)) for x in given)
    if min(x.ndim for x in given) < 2 or query.shape[-1] != key.shape[-1] or key.shape[-2] != value.shape[-2]:
        raise ShapeError(
            f"attention: query {query.shape}, key {key.shape} and value {value.shape} do not fit; "
            "give (..., queries, features), (..., keys, features) and (..., keys, outputs)"
        )
    key, value = _shared_heads(key, query), _shared_heads(value, query)
    batch = shapes.broadcast("attention", query.shape[:-2], key.shape[:-2], value.shape[:-2])
    factor = max(query.shape[-1], 1) ** -0.5 if scale is None else coefficient("attention", "scale", scale)
    cap = 0 if softcap is None else coefficient("attention", "softcap", softcap)
    reach = None if window is None else shapes.integer("attention", "window", window, least=1)
    shape = (*shapes.broadcast("attention", query.shape[:-2], key.shape[:-2]), query.shape[-2], key.shape[-2])
    masks = [] if mask is None else [_checked_mask(as_array(mask, "attention"), shape)]
    is_capped = bool(cap)

    def whole(query: Array, key: Array, value: Array, offset: Array, factor: Array, cap: Array, *masks: Array) -> Array:
        scores = query @ xp.matrix_transpose(key) * factor
        if is_capped:
            scores = xp.tanh(scores / cap) * cap
        for mask in masks:
            scores = _masked(scores, mask)
        if causal or reach:
            scores = apply(hide_distant, scores, offset, bool(causal), reach, -xp.inf)
        return _shares(scores) @ value

    offset = _checked_offset(as_array(offset, "attention"), shape[:-2])
    arrays = [query, key, value, offset, *(beside("attention", x, query) for x in (factor, cap)), *masks]
    return cast(_within_memory(whole, arrays, prod(capacities((*batch, key.shape[-2])))), given[0].dtype)


@op
def hide_distant(scores: Input, offset: Input, causal: bool, window: int | None, fill: float) -> Map:
    def element(*index: Expr) -> Expr:
        ahead = index[-1] - index[-2] - offset.broadcast(index[:-2])
        is_seen = ahead < (1 if causal else window or 0)
        return select(is_seen & (ahead > -window) if window else is_seen, scores[index], fill)

    return Map(scores.shape, scores.dtype, element)


@gradient(hide_distant)
def _hide_gradient(g: Array, y: Array, x: Array, offset: Array, causal: bool, window: int | None, fill: float) -> Array:
    return apply(hide_distant, g, offset, causal, window, 0.0)


def _within_memory(whole: Callable[..., Array], arrays: Arrays, per_query: int) -> Array:
    """The compiler stores no scores that only one product reads. A gradient reads them again, so it goes by blocks."""
    queries = arrays[0].shape[-2]
    count, rows = per_query * capacity(queries), streams.rows_held(per_query)
    if count <= streams.HELD:
        return whole(*arrays)

    def by_blocks(arrays: Arrays) -> Arrays:
        query, key, value, offset, *others = arrays

        def block(carry: None, number: Array) -> tuple[None, Array]:
            own = xp.minimum(number * rows + xp.arange(rows), queries - 1)
            cut = (xp.take(x, own, axis=-2) if x.ndim > 1 and x.shape[-2] != 1 else x for x in others)
            return None, whole(xp.take(query, own, axis=-2), key, value, offset + number * rows, *cut)

        blocks = xp.moveaxis(control.scan(block, None, xp.arange(shapes.ceil_div(queries, rows)))[1], 0, -3)
        return [xp.reshape(blocks, (*blocks.shape[:-3], blocks.shape[-3] * rows, blocks.shape[-1]))[..., :queries, :]]

    def rule(inputs: Arrays, cotangents: Partial, wanted: Flags) -> Partial:
        return pull_back(by_blocks, inputs, wanted, cotangents)

    if count > shapes.MAX_ELEMENTS:
        return by_blocks(arrays)[0]
    return WithRule("attention", lambda arrays: [whole(*arrays)], rule)(arrays)[0]


def _checked_offset(offset: Array, heads: shapes.Shape) -> Array:
    if offset.dtype.kind not in "iu":
        raise DTypeError(f"attention: offset counts positions, so it must be an integer, not {offset.dtype}")
    if not fits(offset.shape, heads):
        raise ShapeError(f"attention: an offset of shape {offset.shape} does not fit; it must broadcast to {heads}")
    return as_int32(offset)


def _shared_heads(x: Array, query: Array) -> Array:
    """`x` with each head repeated for the query heads that it serves. This is a view."""
    if min(x.ndim, query.ndim) < 3 or not 1 < x.shape[-3] < query.shape[-3]:
        return x
    *batch, heads, positions, features = x.shape
    run, rest = divmod(query.shape[-3], heads)
    if rest:
        raise ShapeError(f"attention: {query.shape[-3]} query heads cannot share {heads} heads; use a divisor")
    repeated = xp.broadcast_to(xp.expand_dims(x, axis=-3), (*batch, heads, run, positions, features))
    return xp.reshape(repeated, (*batch, heads * run, positions, features))


def _checked_mask(mask: Array, shape: shapes.Shape) -> Array:
    if mask.dtype.kind not in "bf":
        raise DTypeError(f"attention: a mask of {mask.dtype} is ambiguous; give bools to keep, or floats to add")
    if not fits(mask.shape, shape):
        raise ShapeError(f"attention: a mask of shape {mask.shape} does not fit; it must broadcast to {shape}")
    return mask


_add_mask = pointwise("add_mask", lambda x, mask: select(is_minus_inf(mask), -xp.inf, x + mask))


@gradient(_add_mask, None)
def _add_mask_gradient(position: int, g: Array, y: Array, scores: Array, mask: Array) -> Array:
    return xp.where(xp.isneginf(mask), 0, g)


def _masked(scores: Array, mask: Array) -> Array:
    """Fast-math promises nothing of a sum with -inf, so that is never made."""
    return xp.where(mask, scores, -xp.inf) if mask.dtype is BOOL else apply(_add_mask, scores, cast(mask, scores.dtype))


def _shares(scores: Array) -> Array:
    """A softmax in which a row of nothing but -inf gives zeros, and so does its gradient."""
    if not scores.size:
        return scores
    powers, _ = exponentials(scores, (scores.ndim - 1,))
    total = xp.sum(powers, axis=-1, keepdims=True)
    return powers / xp.where(total == 0, 1, total)
