"""Sorting, and binary search. NaN is greater than any number."""

from twinshade.shared.definitions.forms import Input, Map, Sort
from twinshade.shared.definitions.op import op
from twinshade.shared.dtypes import FLOAT32, INT32, UINT32, bounds, signed
from twinshade.shared.expressions.expr import Expr
from twinshade.shared.expressions.loops import count_while
from twinshade.shared.expressions.scalar import order_key
from twinshade.shared.expressions.simplify import bitcast, is_nan, select, words


def _key(x: Expr) -> Expr:
    return select(is_nan(x), bounds(signed(x.dtype))[1], order_key(x))


@op
def argsort(x: Input, descending: bool) -> Sort:
    return Sort(x.shape, lambda *index: -1 - _key(x[index]) if descending else _key(x[index]))


@op
def key_word(x: Input, is_high: bool) -> Map:
    """Half the key of a wide number."""
    return Map(x.shape, INT32 if is_high else UINT32, lambda *index: words(_key(x[index]))[is_high])


@op
def keys_of(x: Input) -> Map:
    return Map(x.shape, INT32, lambda *index: _key(x[index]))


@op
def with_keys(x: Input, keys: Input) -> Map:
    """The float32 elements of `x` that have these keys. They follow from the keys; `x` is here for the gradient."""

    def element(*index: Expr) -> Expr:
        size = bitcast(abs(keys[index]), FLOAT32)
        return select(keys[index] < 0, -size, size)

    return Map(keys.shape, FLOAT32, element)


@op
def searchsorted(ordered: Input, values: Input, side: str) -> Map:
    """Along the last axis. The other axes of `ordered` broadcast to those of `values`."""

    def element(*index: Expr) -> Expr:
        def is_before(place: Expr) -> Expr:
            other, key = _key(ordered.broadcast((*index[:-1], place))), _key(values[index])
            return other < key if side == "left" else other <= key

        return count_while(ordered.shape[-1], is_before)

    return Map(values.shape, INT32, element)
