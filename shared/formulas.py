"""Integers known only at run time, as polynomials in a plan's lengths and in floors of other such polynomials.

A formula has one normal form, so equal ones are equal tuples, and sizes such as `batch * tokens * 384` divide exactly.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache
from math import gcd
from typing import Any, NamedTuple

_remember = lru_cache(maxsize=4096)


class Length(NamedTuple):
    """The length with this number, among those that a run is given. It lies in [lo, hi]."""

    number: int
    lo: int
    hi: int


class Floor(NamedTuple):
    dividend: Formula
    divisor: int


Product = tuple[Length | Floor, ...]


class Formula(tuple[tuple[Product, int], ...]):
    """A sum of products, each with its coefficient. The empty product is 1."""

    __slots__ = ()

    @staticmethod
    @_remember
    def of(item: int | Length | Floor) -> Formula:
        return _normal([((), item) if isinstance(item, int) else ((item,), 1)])

    def at(self, lengths: Sequence[int]) -> int:
        total = 0
        for product, term in self:
            for x in product:
                term *= lengths[x.number] if isinstance(x, Length) else x.dividend.at(lengths) // x.divisor
            total += term
        return total

    def plus(self, other: Formula | int, times: int = 1) -> Formula:
        return _plus(self, Formula.of(other) if isinstance(other, int) else other, times)

    def times(self, other: Formula | int) -> Formula:
        return _times(self, Formula.of(other) if isinstance(other, int) else other)

    def over(self, divisor: int) -> Formula:
        """Rounded down. The divisor is positive."""
        return _over(self, divisor)

    def exactly_over(self, divisor: Formula) -> Formula | None:
        """The quotient, if long division leaves nothing."""
        quotient, rest, (leading, scale) = Formula(), self, divisor[0]
        for _ in range(4 * len(self) + 4):
            if not rest:
                return quotient
            left, coefficient = list(rest[0][0]), rest[0][1]
            for x in leading:
                if x not in left:
                    return None
                left.remove(x)
            if coefficient % scale:
                return None
            step = Formula([(tuple(left), coefficient // scale)])
            quotient, rest = quotient.plus(step), rest.plus(divisor.times(step), -1)
        return None

    @staticmethod
    def from_lists(lists: Sequence[Any]) -> Formula:
        """The formula that JSON has turned into nested lists."""

        def factor(x: Sequence[Any]) -> Length | Floor:
            return Length(*x) if len(x) == 3 else Floor(Formula.from_lists(x[0]), x[1])

        return Formula((tuple(map(factor, product)), coefficient) for product, coefficient in lists)

    @property
    def lengths(self) -> set[int]:
        """The numbers of those that it depends on."""
        factors = [x for product, _ in self for x in product]
        return {n for x in factors for n in ({x.number} if isinstance(x, Length) else x.dividend.lengths)}

    @property
    def bounds(self) -> tuple[int, int]:
        return _bounds(self)


def _normal(terms: Iterable[tuple[Product, int]]) -> Formula:
    summed: dict[Product, int] = {}
    for product, coefficient in terms:
        summed[product] = summed.get(product, 0) + coefficient
    order = sorted(summed, key=lambda product: (-len(product), list(map(repr, product))))
    return Formula((product, summed[product]) for product in order if summed[product])


@_remember
def _plus(a: Formula, b: Formula, times: int) -> Formula:
    return _normal([*a, *((product, coefficient * times) for product, coefficient in b)])


@_remember
def _times(a: Formula, b: Formula) -> Formula:
    return _normal((tuple(sorted(p + q, key=repr)), c * d) for p, c in a for q, d in b)


@_remember
def _over(x: Formula, divisor: int) -> Formula:
    whole = _normal((p, c // divisor) for p, c in x if c % divisor == 0 or not p)
    rest = x.plus(whole, -divisor)
    lo, hi = rest.bounds
    if lo // divisor == hi // divisor:
        return whole.plus(lo // divisor)
    common = gcd(divisor, *(c for p, c in rest if p))
    return whole.plus(Formula.of(Floor(_normal((p, c // common) for p, c in rest), divisor // common)))


@_remember
def _bounds(x: Formula) -> tuple[int, int]:
    lo = hi = 0
    for product, coefficient in x:
        ends = [coefficient]
        for item in product:
            own = item[1:] if isinstance(item, Length) else [n // item.divisor for n in item.dividend.bounds]
            ends = [end * n for end in (min(ends), max(ends)) for n in own]
        lo, hi = lo + min(ends), hi + max(ends)
    return lo, hi
