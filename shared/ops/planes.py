"""Complex arithmetic inside an op, for arrays that keep their real and imaginary planes along an axis.

A real array has one plane, and its numbers no imaginary part, so one definition serves both at no cost.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

from twinshade.shared.definitions.forms import Input, Map
from twinshade.shared.expressions.expr import Expr, Index, Value, wrap
from twinshade.shared.expressions.simplify import binary, select


@dataclass(frozen=True, eq=False)
class Number:
    """A real or complex value. Operands of the arithmetic have the same number of parts."""

    parts: Index

    @property
    def real(self) -> Expr:
        return self.parts[0]

    @property
    def conjugate(self) -> Number:
        return Number((self.real, *(-part for part in self.parts[1:])))

    @property
    def squared_magnitude(self) -> Expr:
        return reduce(Expr.__add__, (part * part for part in self.parts))

    @property
    def size(self) -> Expr:
        """The larger part's magnitude, which is near enough to the number's and cannot overflow."""
        return reduce(lambda a, b: binary("max", a, b), map(abs, self.parts))

    @property
    def is_zero(self) -> Expr:
        return reduce(Expr.__and__, (part == 0 for part in self.parts))

    def like(self, real: Value) -> Number:
        """A real value with as many parts as this has."""
        return Number((wrap(real), wrap(0.0))[: len(self.parts)])

    def plane(self, which: Expr) -> Expr:
        return select(which == 0, self.real, self.parts[-1])

    def where(self, condition: Expr, other: Number) -> Number:
        """This number where the condition holds, else the other."""
        return self._zip(other, lambda a, b: select(condition, a, b))

    def _zip(self, other: Number, function: Callable[[Expr, Expr], Expr]) -> Number:
        return Number(tuple(map(function, self.parts, other.parts)))

    def __add__(self, other: Number) -> Number:
        return self._zip(other, Expr.__add__)

    def __sub__(self, other: Number) -> Number:
        return self._zip(other, Expr.__sub__)

    def __neg__(self) -> Number:
        return Number(tuple(-part for part in self.parts))

    def __mul__(self, other: Number | Value) -> Number:
        if not isinstance(other, Number):
            return Number(tuple(part * other for part in self.parts))
        if len(other.parts) == 1:
            return self * other.real
        (a, b), (c, d) = self.parts, other.parts
        return Number((a * c - b * d, a * d + b * c))

    def __truediv__(self, other: Number | Value) -> Number:
        if not isinstance(other, Number):
            return Number(tuple(part / other for part in self.parts))
        if len(other.parts) == 1:
            return self / other.real
        unit = other / other.size
        return self * unit.conjugate / (unit.real * other.real + unit.parts[1] * other.parts[1])


def number(x: Input, *index: Value) -> Number:
    """The number at an index of an array whose first axis is its planes."""
    return Number(tuple(x[plane, *index] for plane in range(x.shape[0])))


def update(x: Input, element: Callable[..., Number]) -> Map:
    """An array like `x`, whose number at an index is `element(*index)`."""
    return Map(x.shape, x.dtype, lambda plane, *index: element(*index).plane(plane))
