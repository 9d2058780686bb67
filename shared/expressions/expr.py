"""The expression language in which ops state one element.

Expressions are immutable and interned, so equal structure is the same object and common
subexpressions merge by themselves. `==` builds a comparison: test identity with `is`, and keep
expressions in sets and dicts rather than searching lists for them.

    kind                    args                value
    const                                       the number
    var                                         (name, serial, limit); see `counter`
    length                                      a formula: one product of the lengths that a run is given
    uniform                                     whatever names the scalar
    load                    indices             whatever names the array
    fetch, lane             quad | fetch        the array | 0 to 3
    sum                     int32 terms         (coefficients, constant)
    quotient, remainder     int32               a positive divisor; both round down
    loop                    starts + updates    (counter, *carried), all variables
    result                  loop                which carried value
    join, low, high         words | wide        None; they pass between a wide number and its two words
    call                    operands            a function of them; only within `shared/wide`
    any other               operands            None; `semantics` gives the meaning
"""

from __future__ import annotations

import itertools
import threading
import weakref
import zlib
from collections.abc import Hashable
from functools import cache, lru_cache
from typing import Any, NoReturn, TypeAlias

import numpy as np

from twinshade.shared import dtypes
from twinshade.shared.dtypes import BOOL, FLOAT32, INT32, DType
from twinshade.shared.errors import DTypeError, TraceError
from twinshade.shared.formulas import Formula
from twinshade.shared.sizes import Size, capacity, is_size


class Expr:
    """One value inside a kernel. It supports Python's arithmetic, comparison and bit operators."""

    __slots__ = ("__weakref__", "args", "data", "dtype", "free", "hi", "kind", "lo", "rank", "value")
    __array_ufunc__ = None  # so that a NumPy scalar on the left defers to us

    kind: str
    dtype: DType
    args: tuple[Expr, ...]
    value: Any
    lo: int  # an integer lies in [lo, hi]
    hi: int
    free: frozenset[Expr]  # the variables it depends on
    data: bool  # whether it depends on anything but indices
    rank: int  # orders the terms of a sum in the same way in every process

    __hash__ = object.__hash__

    def __repr__(self) -> str:
        if self.kind == "var":
            return str(self.value[0])
        if self.kind == "const":
            return repr(self.value)
        detail = [] if self.value is None else [repr(self.value)]
        return f"{self.kind}({', '.join([*map(repr, self.args), *detail])})"

    def __bool__(self) -> NoReturn:
        raise TraceError(
            "a value inside an op is known only on the device, so Python cannot branch on it. Write "
            "select(condition, a, b) for `if`, & | ~ for `and` `or` `not`, minimum and maximum for "
            "`min` and `max`, and loop(trips, start, step, until) for `while`"
        )

    def __index__(self) -> NoReturn:
        raise TraceError(
            "a value inside an op is known only on the device, so Python cannot use it as a number. "
            "Write ts.lang.exp(value) for math.exp and its like, value.astype(dtype) for int and float, and "
            "loop(trips, start, step, until) with a fixed bound on trips for `range`"
        )

    __int__ = __float__ = __index__

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TraceError(
            "a value inside an op is one element, known only on the device, so array functions cannot take it. "
            "Write ts.lang.exp(value) for ts.exp and its like, and pass any array that it indexes to the op"
        )

    def astype(self, dtype: Any) -> Expr:
        return scalar.convert(self, dtypes.canonical(dtype, "astype"))

    def __add__(self, other: Value) -> Expr:
        return simplify.binary("add", self, other)

    def __radd__(self, other: Value) -> Expr:
        return simplify.binary("add", other, self)

    def __sub__(self, other: Value) -> Expr:
        return simplify.binary("sub", self, other)

    def __rsub__(self, other: Value) -> Expr:
        return simplify.binary("sub", other, self)

    def __mul__(self, other: Value) -> Expr:
        return simplify.binary("mul", self, other)

    def __rmul__(self, other: Value) -> Expr:
        return simplify.binary("mul", other, self)

    def __truediv__(self, other: Value) -> Expr:
        return simplify.binary("div", *floats(self, other))

    def __rtruediv__(self, other: Value) -> Expr:
        return simplify.binary("div", *floats(other, self))

    def __floordiv__(self, other: Value) -> Expr:
        return scalar.floor_divide(*unify(self, other))

    def __rfloordiv__(self, other: Value) -> Expr:
        return scalar.floor_divide(*unify(other, self))

    def __mod__(self, other: Value) -> Expr:
        return scalar.remainder(*unify(self, other))

    def __rmod__(self, other: Value) -> Expr:
        return scalar.remainder(*unify(other, self))

    def __pow__(self, other: Value) -> Expr:
        return scalar.power(*unify(self, other))

    def __rpow__(self, other: Value) -> Expr:
        return scalar.power(*unify(other, self))

    def __neg__(self) -> Expr:
        return simplify.unary("neg", self)

    def __abs__(self) -> Expr:
        return simplify.unary("abs", self)

    def __invert__(self) -> Expr:
        return simplify.invert(self)

    def __and__(self, other: Value) -> Expr:
        return simplify.binary("and", self, other)

    def __or__(self, other: Value) -> Expr:
        return simplify.binary("or", self, other)

    def __xor__(self, other: Value) -> Expr:
        return simplify.binary("xor", self, other)

    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__

    def __lshift__(self, other: Value) -> Expr:
        return simplify.binary("shl", self, other)

    def __rlshift__(self, other: Value) -> Expr:
        return simplify.binary("shl", other, self)

    def __rshift__(self, other: Value) -> Expr:
        return simplify.binary("shr", self, other)

    def __rrshift__(self, other: Value) -> Expr:
        return simplify.binary("shr", other, self)

    def __lt__(self, other: Value) -> Expr:
        return simplify.binary("lt", self, other)

    def __gt__(self, other: Value) -> Expr:
        return simplify.binary("lt", other, self)

    def __le__(self, other: Value) -> Expr:
        return simplify.binary("le", self, other)

    def __ge__(self, other: Value) -> Expr:
        return simplify.binary("le", other, self)

    def __eq__(self, other: Value) -> Expr:  # type: ignore[override]
        return simplify.binary("eq", self, other)

    def __ne__(self, other: Value) -> Expr:  # type: ignore[override]
        return ~simplify.binary("eq", self, other)


Value: TypeAlias = Expr | float
Index: TypeAlias = tuple[Expr, ...]


class _Entry(weakref.ref[Expr]):
    """Those of a `WeakValueDictionary` are made in Python, which took a fifth of the time to plan."""

    __slots__ = ("key",)
    key: Hashable


_NONE: frozenset[Expr] = frozenset()
_interned: dict[Hashable, _Entry] = {}
_interning = threading.RLock()  # the collector may drop an entry while this thread adds one
_serials = itertools.count(1)


def _drop(entry: _Entry, interned: dict[Hashable, _Entry] = _interned, lock: Any = _interning) -> None:
    """The defaults outlive the module's names when the interpreter exits."""
    with lock:
        if interned.get(entry.key) is entry:
            del interned[entry.key]


@cache
def _checksum(word: str) -> int:
    return zlib.crc32(word.encode())


def make(kind: str, dtype: DType, args: Index = (), value: Any = None, span: tuple[int, int] | None = None) -> Expr:
    """The expression exactly as given. A `span` past the dtype's range means that it may wrap."""
    # 0.0 equals -0.0 and NaN equals nothing, so floats are told apart by their text.
    label = value.hex() if type(value) is float else value
    key = (kind, dtype, label, span, *map(id, args))
    if (entry := _interned.get(key)) is not None and (found := entry()) is not None:
        return found
    new = Expr()
    new.kind, new.dtype, new.args, new.value = kind, dtype, args, value
    lo, hi = dtypes.bounds(dtype)
    new.lo, new.hi = span if span and lo <= span[0] and span[1] <= hi else (lo, hi)
    free, data = _NONE, dtype.kind == "f" or kind in ("load", "fetch", "uniform", "loop")
    rank = _checksum(value[0] if kind == "var" else kind)
    for arg in args:
        if not arg.free <= free:
            free = free | arg.free if free else arg.free
        data |= arg.data
        rank = (rank * 1000003 + arg.rank) & 0xFFFFFFFF
    if kind == "var":
        free, data = frozenset((new,)), span is None
    elif kind == "loop":
        free = free.difference(value)
    new.free, new.data, new.rank = free, data, rank
    entry = _Entry(new, _drop)
    entry.key = key
    with _interning:
        if (found := _interned.setdefault(key, entry)()) is not None:  # it may be another thread's
            return found
        _interned[key] = entry
    return new


def const(number: Any, dtype: DType = INT32) -> Expr:
    """A constant of a register dtype. Integers wrap into its range."""
    if dtype.kind != "f":
        return _integer(bool(number) if dtype is BOOL else int(number), dtype)
    return _float(float(number), dtype) if number != 0 else make("const", dtype, (), float(number))


@lru_cache(maxsize=1024)
def _float(number: float, dtype: DType) -> Expr:
    with np.errstate(over="ignore"):
        return make("const", dtype, (), float(dtype.type(number)))


@lru_cache(maxsize=4096)
def _integer(number: int, dtype: DType) -> Expr:
    if dtype is not BOOL:
        lo = dtypes.bounds(dtype)[0]
        number = (number - lo) % 256**dtype.itemsize + lo
    return make("const", dtype, (), number, (number, number))


def variable(name: str, dtype: DType) -> Expr:
    """A named value of which nothing is known."""
    return make("var", dtype, (), (name, 0, None))


def counter(name: str, extent: int, limit: Formula | None = None) -> Expr:
    """A named index in [0, extent). With a `limit`, or an extent that is a `Size`, a run needs only those below it."""
    if type(extent) is Size:
        extent, limit = capacity(extent), extent.formula if is_size(extent) else None
    return make("var", INT32, (), (name, 0, limit), (0, max(extent - 1, 0)))


def coordinate(name: str, extent: int, limit: Formula | None = None) -> Expr:
    """As `counter`, but plain 0 where there is no other value."""
    return counter(name, extent, limit) if capacity(extent) > 1 else const(0)


def limit_of(index: Expr) -> Formula | None:
    return index.value[2] if index.kind == "var" else None


def from_formula(formula: Formula) -> Expr:
    total = const(0)
    for product, coefficient in formula:
        own = Formula([(product, 1)])
        total += make("length", INT32, (), own, own.bounds) * coefficient if product else coefficient
    return total


def fresh(var: Expr) -> Expr:
    """A variable like `var` and distinct from every other."""
    return make(
        "var", var.dtype, (), (var.value[0], next(_serials), var.value[2]), None if var.data else (var.lo, var.hi)
    )


def wrap(value: Value, like: DType = BOOL) -> Expr:
    """`value` as an expression. A Python number takes the dtype `like` if it is of no higher kind."""
    if isinstance(value, Expr):
        return value
    if isinstance(value, bool | np.bool_):
        return const(value, like)
    if type(value) is Size and is_size(value) and -(2**31) <= value < 2**31:
        return simplify.cast(from_formula(value.formula), INT32 if like is BOOL else like)
    if isinstance(value, int | np.integer):
        return const(value, INT32 if like is BOOL else like)
    if isinstance(value, float | np.floating):
        return const(value, dtypes.floating(like))
    raise DTypeError(f"inside an op, values are numbers or single elements such as x[i, j], not {type(value).__name__}")


def unify(a: Value, b: Value) -> tuple[Expr, Expr]:
    """Two values in their common dtype."""
    if not isinstance(a, Expr):
        a = wrap(a, b.dtype if isinstance(b, Expr) else BOOL)
    b = wrap(b, a.dtype)
    if a.dtype is b.dtype:
        return a, b
    dtype = dtypes.promote(a.dtype, b.dtype)
    return simplify.cast(a, dtype), simplify.cast(b, dtype)


def floats(a: Value, b: Value) -> tuple[Expr, Expr]:
    """Two values in their common float dtype."""
    dtype = dtypes.FLOAT64 if any(isinstance(x, Expr) and dtypes.is_wide(x.dtype) for x in (a, b)) else FLOAT32
    return simplify.cast(wrap(a, dtype), dtype), simplify.cast(wrap(b, dtype), dtype)


# The operators above are the front of these two modules, which build on this one.
from twinshade.shared.expressions import scalar, simplify  # noqa: E402
