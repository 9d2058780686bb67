"""A reduction, as definitions and kernels both hold it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

from twinshade.shared.expressions import rewrite
from twinshade.shared.expressions.expr import Expr, Index, const, variable
from twinshade.shared.expressions.simplify import binary, select


class ByValue:
    """Equal when the fields are. They are compared as a tuple, since `==` on an expression builds another."""

    @cached_property
    def _values(self) -> tuple[Any, ...]:
        return tuple(getattr(self, field.name) for field in fields(self))  # type: ignore[arg-type]

    @cached_property
    def _hash(self) -> int:
        return hash(self._values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ByValue) and self._hash == other._hash and self._values == other._values

    def __hash__(self) -> int:
        return self._hash


def variables(word: str, like: Sequence[Expr]) -> Index:
    return tuple(variable(f"{word}{n}", x.dtype) for n, x in enumerate(like))


@dataclass(frozen=True, eq=False)
class Fold(ByValue):
    """A reduction. `merged` combines the variables `left` and `right`; `totals` stand for the outcome."""

    terms: Index
    starts: Index
    left: Index
    right: Index
    merged: Index
    totals: Index
    is_rough: bool = False  # whether a schedule may multiply a contraction's factors, and sum short runs, in float16

    @staticmethod
    def of(terms: Sequence[Expr], starts: Sequence[float], merge: Callable[[Index, Index], Sequence[Expr]]) -> "Fold":
        left, right, totals = (variables(word, terms) for word in ("left", "right", "total"))
        firsts = tuple(const(start, term.dtype) for start, term in zip(starts, terms, strict=True))
        return Fold(tuple(terms), firsts, left, right, tuple(merge(left, right)), totals)

    @staticmethod
    def sum(*terms: Expr) -> "Fold":
        return Fold.of(terms, [0] * len(terms), lambda a, b: [x + y for x, y in zip(a, b, strict=True)])

    def keyed(self, key: Expr) -> "Fold":
        """The fold of just the terms with the greatest `key`, which comes first. A negative key counts for nothing."""

        def merge(a: Index, b: Index) -> Index:
            rows = zip(self.merge(a[1:], b[1:]), a[1:], b[1:], strict=True)
            return binary("max", a[0], b[0]), *(select(a[0] == b[0], x, select(a[0] < b[0], z, y)) for x, y, z in rows)

        return Fold.of((key, *self.terms), (-1, *(x.value for x in self.starts)), merge)

    def merge(self, a: Sequence[Expr], b: Sequence[Expr]) -> Index:
        return rewrite.spread(self.merged, [dict(zip((*self.left, *self.right), (*a, *b), strict=True))])[0]

    def with_terms(self, terms: Sequence[Expr]) -> "Fold":
        return replace(self, terms=tuple(terms))
