"""Sizes that vary between the runs of one plan.

A `Size` stands in a shape where an integer would. It is a formula, and it also knows its value in the call being
traced, so Python can always get an answer from it. An answer that might differ at another length is noted in
the size's `Scope` as a *guard*, and the trace serves only those lengths at which all of its guards hold.
"""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from twinshade.shared.formulas import Formula, Length

TESTS: dict[str, Callable[[int, int], bool]] = {">=": operator.ge, "==": operator.eq, "!=": operator.ne}
_WHOLE, _NUMBERS = (int, np.integer), (int, float, complex, np.generic, np.ndarray)
_PROBES = 8  # lengths at each end of a range


class Guard(NamedTuple):
    """A comparison of a formula with 0."""

    formula: Formula
    test: str

    def holds(self, lengths: Sequence[int]) -> bool:
        return TESTS[self.test](self.formula.at(lengths), 0)


class Scope:
    """The lengths of one trace, with their values in it. Once it is closed, its sizes are plain numbers."""

    def __init__(self) -> None:
        self.values: list[int] = []
        self.names: Sequence[Hashable] = ()  # where a call's arguments gave them any
        self._ranges: list[tuple[int, int]] = []
        self.guards: dict[Guard, None] = {}
        self.pinned: dict[Formula, str] = {}  # the formulas whose values were needed, each with who needed it
        self.definitions: dict[Hashable, Any] = {}
        self.is_open = True

    def length(self, value: int, lo: int, hi: int) -> Any:
        self.values.append(value)
        self._ranges.append((lo, hi))
        return self.size(Formula.of(Length(len(self.values) - 1, lo, hi) if lo < hi else value))

    def size(self, formula: Formula) -> Any:
        """A `Size`, or an int if it has only one value."""
        lo, hi = formula.bounds
        return lo if lo == hi else Size(formula, self) if self.is_open else formula.at(self.values)

    def decide(self, formula: Formula, test: str) -> bool:
        """Whether `formula >= 0`, or `formula == 0`."""
        (lo, hi), holds = formula.bounds, TESTS[test](formula.at(self.values), 0)
        if self.is_open and lo < hi and (lo < 0 <= hi if test == ">=" else lo <= 0 <= hi):
            opposite = Guard(formula.times(-1).plus(-1), ">=") if test == ">=" else Guard(formula, "!=")
            self.guards[Guard(formula, test) if holds else opposite] = None
        return holds

    def assume(self, formula: Formula) -> bool:
        """Guard that `formula >= 0`, unless a length is found at which that would cost another trace."""
        if Guard(formula, ">=") in self.guards:
            return True
        for number in formula.lengths:
            (lo, hi), lengths = self._ranges[number], self.values.copy()
            for lengths[number] in (*range(lo, hi)[:_PROBES], *range(hi, lo, -1)[:_PROBES]):
                if formula.at(lengths) < 0 and all(guard.holds(lengths) for guard in self.guards):
                    return False
        return formula.at(self.values) >= 0 and self.decide(formula, ">=")

    def pin(self, formula: Formula) -> int:
        value = formula.at(self.values)
        if self.is_open and formula not in self.pinned:
            self.pinned[formula] = _asker()
            self.decide(formula.plus(-value), "==")
        return value

    def close(self) -> None:
        self.is_open = False
        self.definitions.clear()


def _asker() -> str:
    """The outermost function of ours on the way to here, or the line of a user's code."""
    frame, name = sys._getframe(2), ""
    while frame.f_back and (module := frame.f_globals.get("__name__", "")).startswith(("twinshade.", "numpy.")):
        if module.startswith(("twinshade.importers", "twinshade.transforms")) and name:
            return name
        name = name if module == __name__ or frame.f_code.co_name[0] in "_<" else frame.f_code.co_name
        frame = frame.f_back
    return f"{name + ' at ' if name else ''}{frame.f_code.co_filename}:{frame.f_lineno}"


def _operators(plain: Callable[[Any, Any], Any], rule: Callable[[Scope, Formula, Formula], Any] | None = None) -> Any:
    """An operator and its reflection. Where `rule` gives None, they work on the values."""

    def method(self: Size, other: Any, reflected: bool = False) -> Any:
        if not isinstance(other, _NUMBERS):
            return NotImplemented
        a, b = (other, self) if reflected else (self, other)
        if rule and self.scope.is_open and isinstance(other, _WHOLE):
            found = rule(self.scope, formula_of(a), formula_of(b))
            if found is not None:
                return self.scope.size(found) if type(found) is Formula else found
        return plain(*(int(x) if type(x) is Size else x for x in (a, b)))

    return method, lambda self, other: method(self, other, True)


def _quotient(scope: Scope, a: Formula, b: Formula) -> Formula | None:
    lo, hi = b.bounds
    if lo == hi:
        return a.over(lo) if lo > 0 else a.times(-1).over(-lo) if lo else None
    return None if scope.decide(b, "==") else a.exactly_over(b)


def _remainder(scope: Scope, a: Formula, b: Formula) -> Formula | None:
    if any(product for product, _ in b):  # as when an index is counted from the end
        for rest in (a, a.plus(b)):
            if 0 <= rest.at(scope.values) < b.at(scope.values) and a.exactly_over(b) is None:
                return rest if scope.decide(rest, ">=") and not scope.decide(rest.plus(b, -1), ">=") else None
    whole = _quotient(scope, a, b)
    return None if whole is None else a.plus(b.times(whole), -1)


class Size:
    """An integer that is known at run time. Using it as a Python number ties the trace to its present value."""

    __slots__ = ("formula", "scope")
    __array_ufunc__ = None  # so that NumPy's scalars defer to us

    def __init__(self, formula: Formula, scope: Scope) -> None:
        self.formula, self.scope = formula, scope

    __add__, __radd__ = _operators(operator.add, lambda _, a, b: a.plus(b))
    __sub__, __rsub__ = _operators(operator.sub, lambda _, a, b: a.plus(b, -1))
    __mul__, __rmul__ = _operators(operator.mul, lambda _, a, b: a.times(b))
    __floordiv__, __rfloordiv__ = _operators(operator.floordiv, _quotient)
    __mod__, __rmod__ = _operators(operator.mod, _remainder)
    __ge__, __le__ = _operators(operator.ge, lambda scope, a, b: scope.decide(a.plus(b, -1), ">="))
    __lt__, __gt__ = _operators(operator.lt, lambda scope, a, b: not scope.decide(a.plus(b, -1), ">="))
    __eq__ = _operators(operator.eq, lambda scope, a, b: scope.decide(a.plus(b, -1), "=="))[0]
    __ne__ = _operators(operator.ne, lambda scope, a, b: not scope.decide(a.plus(b, -1), "=="))[0]
    __truediv__, __rtruediv__ = _operators(operator.truediv)
    __pow__, __rpow__ = _operators(operator.pow)
    __lshift__, __rlshift__ = _operators(operator.lshift)
    __rshift__, __rrshift__ = _operators(operator.rshift)
    __and__, __rand__ = _operators(operator.and_)
    __or__, __ror__ = _operators(operator.or_)

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    def __neg__(self) -> Any:
        return self * -1

    def __abs__(self) -> Any:
        return self if self >= 0 else -self

    def __bool__(self) -> bool:
        return self != 0

    def __index__(self) -> int:
        return self.scope.pin(self.formula)

    __int__ = __index__

    def __float__(self) -> float:
        return float(int(self))

    def __hash__(self) -> int:
        return hash(int(self))

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(int(self), dtype)

    def bit_length(self) -> int:
        return int(self).bit_length()

    def __repr__(self) -> str:
        return str(self.formula.at(self.scope.values))

    def __format__(self, spec: str) -> str:
        return format(int(self), spec)

    def __str__(self) -> str:
        return str(int(self))

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """So that code which asks `isinstance(n, int)` takes the branch that it would at an exact size."""
        return int


def is_size(n: Any) -> bool:
    return type(n) is Size and n.scope.is_open


def varies(shape: Sequence[Any]) -> bool:
    return Size in map(type, shape)


def is_dense(shape: Sequence[Any]) -> bool:
    """Whether an array has all of its padding at its end, since no axis varies but its first that is longer than 1."""
    return not varies([n for n in shape if type(n) is not int or n != 1][1:])


def capacity(n: Any) -> int:
    """The most that a size can be. Strides and buffers follow it."""
    return n if type(n) is int else n.formula.bounds[1] if is_size(n) else int(n)


def capacities(shape: Sequence[Any]) -> tuple[int, ...]:
    return tuple(map(capacity, shape))


def formula_of(n: Any) -> Formula:
    return n.formula if type(n) is Size and n.scope.is_open else Formula.of(int(n))


def is_same(a: Any, b: Any) -> bool:
    """Whether two sizes are equal at every length. Unlike `==`, it needs no guard, so it suits a shortcut."""
    return a == b if type(a) is type(b) is int else formula_of(a) == formula_of(b)


def as_key(item: Any) -> Any:
    """`item` with formulas for the sizes in its tuples, so that hashing it pins none."""
    if isinstance(item, tuple):
        parts = [as_key(part) for part in item]
        return item if all(map(operator.is_, parts, item)) else (type(item), *parts)
    return item.formula if is_size(item) else item
