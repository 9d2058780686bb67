"""The algebra of int32 indices: sums of terms, and division by constants.

Views compose by chains of `//` and `%`, and the rules here turn those back into plain strides. That
is what lets four lanes share one load. Sums are exact modulo 2³², so they are always safe to
rearrange; every other rule first checks that the value cannot have wrapped.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import product
from math import gcd, prod

from twinshade.shared.dtypes import BOOL, INT32, UINT32
from twinshade.shared.expressions.expr import Expr, Index, const, limit_of, make, wrap
from twinshade.shared.formulas import Formula
from twinshade.shared.shapes import ceil_div, strides
from twinshade.shared.sizes import formula_of, is_size, varies

Terms = dict[Expr, int]
_remember = lru_cache(maxsize=4096)  # the lanes of a tile ask the same questions many times


def bounded(x: Expr) -> bool:
    """Whether `x` is small enough that no rearrangement of it wraps."""
    return x.lo > -(2**31) and x.hi < 2**31 - 1


def terms_of(x: Expr) -> tuple[Terms, int]:
    """`x` as coefficients by term, and a constant."""
    if x.kind == "const":
        return {}, x.value
    if x.kind == "sum":
        return dict(zip(x.args, x.value[0], strict=True)), x.value[1]
    return {x: 1}, 0


def linear(parts: Iterable[tuple[Expr, int]], constant: int = 0) -> Expr:
    """The sum of each part times its coefficient."""
    return _linear(tuple(parts), constant)


@_remember
def _linear(parts: tuple[tuple[Expr, int], ...], constant: int) -> Expr:
    terms: Terms = {}
    for part, scale in parts:
        if part.kind == "const":
            constant += part.value * scale
        elif part.kind == "sum":
            constant += part.value[1] * scale
            for term, coefficient in zip(part.args, part.value[0], strict=True):
                terms[term] = terms.get(term, 0) + coefficient * scale
        else:
            terms[part] = terms.get(part, 0) + scale
    terms = {term: wrapped for term, c in terms.items() if (wrapped := _wrap(c))}
    constant = _wrap(constant)
    if len(terms) > 1 and (joined := _rejoin(terms, constant)) is not None:
        return joined
    if not terms:
        return const(constant)
    args = tuple(sorted(terms, key=lambda term: (-abs(terms[term]), term.rank)))
    coefficients = tuple(terms[term] for term in args)
    if coefficients == (1,) and constant == 0:
        return args[0]
    return make("sum", INT32, args, (coefficients, constant), _span(terms, constant))


def _wrap(number: int) -> int:
    return (number + 2**31) % 2**32 - 2**31


def _span(terms: Terms, constant: int) -> tuple[int, int]:
    lo = hi = constant
    for term, c in terms.items():
        lo += c * (term.lo if c > 0 else term.hi)
        hi += c * (term.hi if c > 0 else term.lo)
    return lo, hi


def _rejoin(terms: Terms, constant: int) -> Expr | None:
    """Undo a split: x%m + m*(x//m) is x, and x%m + m*(x//m % n) is x % (m*n)."""
    for low, c in terms.items():
        if low.kind != "remainder":
            continue
        x, m = low.args[0], low.value
        highs = [t for t, k in terms.items() if k == c * m and t.kind in ("quotient", "remainder")]
        if not highs:
            continue
        above = quotient(x, m)
        for high in highs:
            if high is above:
                whole = x
            elif high.kind == "remainder" and m * high.value < 2**31 and high is remainder(above, high.value):
                whole = remainder(x, m * high.value, split=False)
            else:
                continue
            rest = [(t, k) for t, k in terms.items() if t is not low and t is not high]
            return linear([*rest, (whole, c)], constant)
    return None


def _factorings(terms: Terms, constant: int, divisor: int) -> Iterator[tuple[int, Expr, Expr]]:
    """Ways to write a sum as g*high + low with 0 <= low < g, where g divides `divisor`."""
    g = divisor
    for coefficient in terms.values():
        g, last = gcd(g, coefficient), g
        if g == 1:
            return
        if g == last:
            continue
        small = {term: c for term, c in terms.items() if c % g}
        lo, hi = _span(small, constant)
        if lo // g == hi // g:
            high = linear([(term, c // g) for term, c in terms.items() if c % g == 0], lo // g)
            if bounded(high):
                yield g, high, linear(small.items(), constant - lo // g * g)


@_remember
def quotient(x: Expr, divisor: int) -> Expr:
    """x // divisor, for a positive divisor."""
    if divisor == 1:
        return x
    if x.lo // divisor == x.hi // divisor:
        return const(x.lo // divisor)
    if bounded(x):
        terms, constant = terms_of(x)
        whole = [(term, c // divisor) for term, c in terms.items() if c % divisor == 0]
        if whole or not 0 <= constant < divisor:
            rest = linear([(term, c) for term, c in terms.items() if c % divisor], constant % divisor)
            if bounded(rest):
                return linear([*whole, (quotient(rest, divisor), 1)], constant // divisor)
        for g, high, _ in _factorings(terms, constant, divisor):
            return quotient(high, divisor // g)
        if x.kind == "quotient" and x.value * divisor < 2**31:
            return quotient(x.args[0], x.value * divisor)
        if x.kind == "remainder" and x.value % divisor == 0:
            return remainder(quotient(x.args[0], divisor), x.value // divisor)
    return make("quotient", INT32, (x,), divisor, (x.lo // divisor, x.hi // divisor))


@_remember
def remainder(x: Expr, divisor: int, split: bool = True) -> Expr:
    """x % divisor, for a positive divisor."""
    if divisor == 1:
        return const(0)
    if x.lo // divisor == x.hi // divisor:
        return linear([(x, 1)], -(x.lo // divisor) * divisor)
    if bounded(x):
        terms, constant = terms_of(x)
        kept = [
            (term.args[0] if term.kind == "remainder" and term.value * c % divisor == 0 else term, c)
            for term, c in terms.items()
            if c % divisor
        ]
        rest = linear(kept, constant % divisor)
        if rest is not x and bounded(rest):
            return remainder(rest, divisor, split)
        for g, high, low in _factorings(terms, constant, divisor) if split else ():
            return linear([(remainder(high, divisor // g), g), (low, 1)])
    return make("remainder", INT32, (x,), divisor, (0, divisor - 1))


@_remember
def negative(x: Expr) -> Expr | None:
    """x < 0 as `terms < bound` or its negation, so that equal tests meet. None if `x` may wrap."""
    terms, constant = terms_of(x)
    if not bounded(x) or not terms:
        return const(x.value < 0, BOOL) if x.kind == "const" else None
    if x.hi < 0 or x.lo >= 0:
        return const(x.hi < 0, BOOL)
    leading = next(iter(terms.values()))
    if leading < 0:
        opposite = negative(linear([(x, -1)], -1))
        return None if opposite is None else ~opposite
    for _, high, _ in _factorings(terms, constant, 0):
        return negative(high)
    g = gcd(*terms.values())
    left = linear([(term, c // g) for term, c in terms.items()])
    return make("lt", BOOL, (left, const(ceil_div(-constant, g)))) if bounded(left) else None


def ravel(index: Sequence[Expr], shape: Sequence[int]) -> Expr:
    """The row-major number of an index."""
    if varies(shape[1:]):
        return linear((i * stride, 1) for i, stride in zip(index, strides(shape), strict=True))
    return linear(zip(index, strides(shape), strict=True))


def unravel(number: Expr, shape: Sequence[int]) -> Index:
    """The index with a row-major number. A number past the end overflows the first axis longer than 1."""
    if not varies(shape):
        return _unravel(number, tuple(shape))
    first = next(axis for axis, n in enumerate(shape) if type(n) is not int or n != 1)
    index = []
    for n in reversed(shape[first + 1 :]):
        above = _over_size(number, n) if is_size(n) else number // n
        index.append(number - above * n if is_size(n) else number % n)
        number = above
    return (*(const(0),) * first, number, *index[::-1])


def _over_size(number: Expr, n: int) -> Expr:
    """The quotient of a number that is not negative wherever it matters."""
    dividend, divisor = (simplify.binary("max", x, least).astype(UINT32) for x, least in ((number, 0), (wrap(n), 1)))
    return simplify.binary("div", dividend, divisor).astype(INT32)


def reshaped(index: Sequence[Expr], shape: Sequence[int], other: Sequence[int]) -> Index:
    """The index in the `other` shape of the same element. Axes that correspond need no division by a length."""
    for ours, theirs in product(range(1, len(shape)), range(1, len(other))):
        sides = ((shape[:ours], other[:theirs]), (shape[ours:], other[theirs:]))
        if any(formula_of(prod(a)) == formula_of(prod(b)) for a, b in sides):
            return (*reshaped(index[:ours], *sides[0]), *reshaped(index[ours:], *sides[1]))
    return unravel(ravel(index, shape), other)


def extreme(x: Expr, greatest: bool) -> Formula:
    """A bound on `x` over the indices that a run needs."""
    if x.kind == "length":
        return x.value
    if greatest and (limit := limit_of(x)) is not None:
        return limit.plus(-1)
    if x.kind == "sum" and bounded(x):
        total = Formula.of(x.value[1])
        for term, c in zip(x.args, x.value[0], strict=True):
            total = total.plus(extreme(term, greatest == (c > 0)), c)
        return total
    if x.kind == "quotient":
        return extreme(x.args[0], greatest).over(x.value)
    if x.kind == "mul" and x.dtype is INT32 and bounded(x) and min(arg.lo for arg in x.args) >= 0:
        return extreme(x.args[0], greatest).times(extreme(x.args[1], greatest))
    if x.kind == ("min" if greatest else "max") and not x.args[1].free and not x.args[1].data:
        return extreme(x.args[1], greatest)
    return Formula.of(x.hi if greatest else x.lo)


@_remember
def _unravel(number: Expr, shape: tuple[int, ...]) -> Index:
    index = []
    for axis, (n, stride) in enumerate(zip(shape, strides(shape), strict=True)):
        if n <= 1 or stride == 0:
            index.append(const(0))
        else:
            above = quotient(number, stride)
            index.append(above if prod(shape[:axis]) == 1 else remainder(above, n))
    return tuple(index)


def stride_of(position: Expr, var: Expr) -> int:
    """About how far `position` moves for a step of `var`: exact if it is linear, 0 if it does not move."""
    found = []
    for term, c in terms_of(position)[0].items():
        if var in term.free:
            if term.kind == "remainder":
                c *= stride_of(term.args[0], var)
            found.append((term.kind == "quotient", abs(c)))
    return min(found)[1] if found else 0


from twinshade.shared.expressions import simplify  # noqa: E402  (it builds on this module)
