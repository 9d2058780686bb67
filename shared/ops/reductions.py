"""Reductions over axes. Each drops the axes that it reduces."""

import math
import operator
from collections.abc import Callable
from typing import Any

from twinshade.shared import dtypes
from twinshade.shared.definitions.forms import Input, Map, Reduce
from twinshade.shared.definitions.op import Op, op, planewise_op
from twinshade.shared.dtypes import INT32, DType
from twinshade.shared.expressions import indices, maths, scalar
from twinshade.shared.expressions.expr import Expr, Index, wrap
from twinshade.shared.expressions.scalar import order_key
from twinshade.shared.expressions.simplify import cast, is_nan, select
from twinshade.shared.shapes import Shape


def over_axes(x: Input, axes: Shape, dtype: DType, term: Callable[[Expr, Expr], Any], *rest: Any) -> Reduce:
    """A reduction whose term is `term(element, its number along the axes)`. `axes` are ascending."""
    extents = [x.shape[axis] for axis in axes]

    def at(index: Index, k: Index) -> Any:
        kept, reduced = iter(index), iter(k)
        element = x[[next(reduced if axis in axes else kept) for axis in range(x.ndim)]]
        return term(element, indices.ravel(k, extents))

    return Reduce([n for axis, n in enumerate(x.shape) if axis not in axes], dtype, extents, at, *rest)


@planewise_op
def sum(x: Input, axes: Shape, dtype: DType) -> Reduce:
    return over_axes(x, axes, dtype, lambda element, _: element.astype(dtypes.register(dtype)))


@planewise_op
def mean(x: Input, axes: Shape, dtype: DType) -> Reduce:
    count = math.prod(x.shape[axis] for axis in axes)
    held = dtypes.promote(dtypes.floating(x.dtype), dtypes.floating(dtype))
    return over_axes(x, axes, dtype, lambda e, _: cast(e, held), 0, operator.add, lambda s: scalar.divide(s, count))


@planewise_op
def less_first(x: Input, axes: Shape) -> Map:
    """Each element less the first along the axes. It keeps them, and is a first step towards the mean."""

    def element(*index: Expr) -> Expr:
        return x[index] - x[[0 if axis in axes else i for axis, i in enumerate(index)]]

    return Map(x.shape, x.dtype, element)


@op
def length(x: Input, axes: Shape, divisor: float) -> Reduce:
    """The root of the sum of squares over `divisor`. Huge and tiny elements have scaled totals, as in Blue's method."""
    far, factor = (2.0**400, 2.0**600) if dtypes.is_wide(x.dtype) else (2.0**40, 2.0**80)

    def term(element: Expr, _: Expr) -> Index:
        is_huge, is_tiny = abs(element) > far, abs(element) < 1 / far
        scaled = element * select(is_huge, 1 / factor, select(is_tiny, factor, wrap(1, element.dtype)))
        square = scaled * scaled
        return select(is_huge, square, 0), select(is_huge | is_tiny, 0, square), select(is_tiny, square, 0)

    def merge(a: Index, b: Index) -> Index:
        return tuple(map(operator.add, a, b))

    def finish(totals: Index) -> Expr:
        huge, usual, tiny = (maths.sqrt(scalar.divide(total, divisor)) for total in totals)
        whole = maths.hypot(usual, select(huge > 0, huge * factor, tiny * (1 / factor)))
        return select((huge + tiny == 0) | is_nan(usual), usual, whole)

    return over_axes(x, axes, x.dtype, term, (0.0, 0.0, 0.0), merge, finish)


@op
def prod(x: Input, axes: Shape, dtype: DType) -> Reduce:
    return over_axes(x, axes, dtype, lambda element, _: element.astype(dtypes.register(dtype)), 1, operator.mul)


@op
def max(x: Input, axes: Shape) -> Reduce:
    return over_axes(x, axes, x.dtype, lambda element, _: element, dtypes.extremes(x.dtype)[0], scalar.maximum)


@op
def min(x: Input, axes: Shape) -> Reduce:
    return over_axes(x, axes, x.dtype, lambda element, _: element, dtypes.extremes(x.dtype)[1], scalar.minimum)


def _search(name: str, greatest: bool, skip_nan: bool) -> Op:
    """The place of an extreme. Comparing integer keys makes NaN and ties the same on every driver."""
    nowhere = 2**31 - 1

    def term(element: Expr, place: Expr) -> Index:
        key = order_key(element) if greatest else ~order_key(element)
        missing, (lowest, highest) = is_nan(element), dtypes.bounds(key.dtype)
        if skip_nan:
            return select(missing, lowest, key), select(missing, nowhere, place)
        return select(missing, highest, key), place

    def merge(a: Index, b: Index) -> Index:
        wins = (b[0] > a[0]) | ((b[0] == a[0]) & (b[1] < a[1]))
        return select(wins, b[0], a[0]), select(wins, b[1], a[1])

    def finish(best: Index) -> Expr:
        return select(best[1] == nowhere, -1, best[1]) if skip_nan else best[1]

    def build(x: Input, axes: Shape) -> Reduce:
        return over_axes(x, axes, INT32, term, (dtypes.bounds(dtypes.signed(x.dtype))[0], nowhere), merge, finish)

    return Op(build, name)


argmax = _search("argmax", greatest=True, skip_nan=False)
argmin = _search("argmin", greatest=False, skip_nan=False)
nanargmax = _search("nanargmax", greatest=True, skip_nan=True)
nanargmin = _search("nanargmin", greatest=False, skip_nan=True)
