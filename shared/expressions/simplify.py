"""Constructors that simplify as they build.

Integers are rearranged freely, through their ranges and `indices`. Floats are only folded when
constant: NaN, infinity and rounding make every other identity false somewhere.
"""

from collections.abc import Sequence

import numpy as np

from twinshade.shared import dtypes
from twinshade.shared.dtypes import BOOL, FLOAT32, FLOAT64, INT32, INT64, UINT32, DType, is_wide
from twinshade.shared.errors import DTypeError
from twinshade.shared.expressions import indices, semantics
from twinshade.shared.expressions.expr import Expr, Index, Value, const, make, unify, wrap

_COMPARISONS = ("lt", "le", "eq")
_BITWISE = ("and", "or", "xor", "shl", "shr")
_ROUNDINGS = ("floor", "ceil", "trunc", "round")


def _primitive(kind: str, dtype: DType, args: Index, span: tuple[int, int] | None = None) -> Expr:
    if all(arg.kind == "const" for arg in args):
        with np.errstate(all="ignore"):
            return const(semantics.apply(kind, dtype, [a.dtype.type(a.value) for a in args]), dtype)
    return make(kind, dtype, args, None, span)


def _is(x: Expr, number: int) -> bool:
    return x.kind == "const" and x.value == number


def unary(kind: str, x: Value) -> Expr:
    """A primitive of one operand, such as "exp" or "floor", with the driver's own accuracy."""
    x = wrap(x)
    if x.dtype.kind == "f":
        return 1 / unary("sqrt", x) if kind == "rsqrt" and x.dtype is FLOAT64 else _primitive(kind, x.dtype, (x,))
    if kind == "neg":
        return binary("sub", 0, x)
    if kind == "abs":
        return x if x.lo >= 0 else binary("max", x, -x)
    return x if kind in _ROUNDINGS else unary(kind, cast(x, dtypes.floating(x.dtype)))


def binary(kind: str, a: Value, b: Value) -> Expr:
    if kind in ("shl", "shr") and isinstance(a, Expr) and a.dtype.kind in "iu" and is_wide(a.dtype):
        return _bitwise(kind, a, cast(wrap(b), UINT32))
    a, b = unify(a, b)
    if a.dtype.kind == "f":
        if kind in _BITWISE:
            raise DTypeError("bit operators need integers or bools; compare the floats first, in parentheses")
        if kind in ("mul", "div", "rounded_div") and _is(b, 1):
            return a
        return _primitive(kind, BOOL if kind in _COMPARISONS else a.dtype, (a, b))
    if a.dtype is BOOL:
        if kind in ("and", "or", "xor", "min", "max"):
            return _logical({"min": "and", "max": "or"}.get(kind, kind), a, b)
        a, b = cast(a, INT32), cast(b, INT32)
    if kind in _COMPARISONS:
        return _compare(kind, a, b)
    if kind in _BITWISE:
        return _bitwise(kind, a, b)
    if kind in ("min", "max"):
        if a is b or a.hi <= b.lo or b.hi <= a.lo:
            return a if (a.hi <= b.lo) == (kind == "min") else b
        pick = min if kind == "min" else max
        return make(kind, a.dtype, (a, b), None, (pick(a.lo, b.lo), pick(a.hi, b.hi)))
    return _arithmetic(kind, a, b)


def _arithmetic(kind: str, a: Expr, b: Expr) -> Expr:
    if a.dtype is not INT32:
        span = (0, a.hi // max(b.lo, 1)) if kind == "div" and not (a.data or b.data) else None
        return a if _is(b, int(kind in ("mul", "div"))) else _primitive(kind, a.dtype, (a, b), span)
    if kind != "mul":
        return indices.linear([(a, 1), (b, 1 if kind == "add" else -1)])
    if a.kind == "const" or b.kind == "const":
        return indices.linear([(b, a.value) if a.kind == "const" else (a, b.value)])
    corners = [p * q for p in (a.lo, a.hi) for q in (b.lo, b.hi)]
    return make("mul", INT32, (a, b), None, (min(corners), max(corners)))


def _logical(kind: str, a: Expr, b: Expr) -> Expr:
    if a.kind == "const":
        a, b = b, a
    if b.kind == "const":
        if kind == "xor":
            return invert(a) if b.value else a
        return a if b.value == (kind == "and") else b
    if a is b:
        return const(False, BOOL) if kind == "xor" else a
    return make(kind, BOOL, (a, b))


def _compare(kind: str, a: Expr, b: Expr) -> Expr:
    if kind == "le":
        return invert(_compare("lt", b, a))
    if a is b:
        return const(kind == "eq", BOOL)
    if kind == "eq":
        return const(False, BOOL) if a.hi < b.lo or b.hi < a.lo else _primitive("eq", BOOL, (a, b))
    if a.hi < b.lo or a.lo >= b.hi:
        return const(a.hi < b.lo, BOOL)
    if a.dtype is INT32 and a.lo - b.hi > -(2**31) and a.hi - b.lo < 2**31:
        found = indices.negative(a - b)
        if found is not None:
            return found
    return make("lt", BOOL, (a, b))


def _bitwise(kind: str, a: Expr, b: Expr) -> Expr:
    span = None
    if kind in ("shl", "shr") and not 0 <= b.lo <= b.hi < 8 * a.dtype.itemsize:
        b = b & (8 * a.dtype.itemsize - 1)  # WGSL does this by itself; GLSL leaves longer shifts undefined
    if _is(b, 0):
        return b if kind == "and" else a
    if kind in ("shl", "shr") and is_wide(a.dtype):
        b = cast(b, UINT32)
    if kind == "and" and (a.lo >= 0 or b.lo >= 0):
        span = 0, min(x.hi for x in (a, b) if x.lo >= 0)
    elif kind in ("or", "xor") and a.lo >= 0 and b.lo >= 0:
        span = 0, (1 << max(a.hi, b.hi).bit_length()) - 1
    elif kind == "shr":
        span = min(a.lo >> b.lo, a.lo >> b.hi), max(a.hi >> b.lo, a.hi >> b.hi)
    return _primitive(kind, a.dtype, (a, b), span)


def byte(word: Expr, shift: Value) -> Expr:
    """The eight bits from `shift` up, which is at most 24. They are signed if the 32-bit word is.

    NVIDIA's cards turn this primitive into a float in one step, but on a narrow unit. The outer bytes need only one
    plain operation each, so they go that way, and both units work: a product of Q4_K is 15% quicker on an H200.
    """
    shift, is_unsigned = wrap(shift), word.dtype is UINT32
    if _is(shift, 0):
        return word & 255 if is_unsigned else word << 24 >> 24
    if _is(shift, 24):
        return word >> 24
    return _primitive("byte", word.dtype, (word, shift), (0, 255) if is_unsigned else (-128, 127))


def is_nan(x: Expr) -> Expr:
    """Tests the bits, because drivers assume that a float equals itself."""
    if x.dtype.kind != "f":
        return const(False, BOOL)
    return size_bits(x) > size_bits(const(np.inf, x.dtype))


def size_bits(x: Expr) -> Expr:
    """The bits of a float without its sign. They order as the magnitudes do, with NaN above infinity."""
    return bitcast(x, dtypes.unsigned(x.dtype)) & dtypes.bounds(dtypes.signed(x.dtype))[1]


def _compares_floats(x: Expr) -> bool:
    return x.kind in _COMPARISONS and x.args[0].dtype.kind == "f"


def invert(x: Expr) -> Expr:
    if x.dtype.kind == "f":
        raise DTypeError("~ needs an integer or a bool; compare the float first, in parentheses")
    if x.kind == "not":
        return x.args[0]
    if x.dtype is BOOL and x.kind in ("and", "or") and any(map(_compares_floats, x.args)):
        return _logical("or" if x.kind == "and" else "and", *map(invert, x.args))
    opposite = _primitive("not", x.dtype, (x,))
    if _compares_floats(x):
        # Mesa turns !(a < b) into a >= b, which differs for NaN.
        return opposite | is_nan(x.args[0]) | is_nan(x.args[1])
    return opposite


def select(condition: Value, a: Value, b: Value) -> Expr:
    """`a` where the condition holds, else `b`. Both are computed; the other one may be anything."""
    condition = cast(wrap(condition), BOOL)
    a, b = unify(a, b)
    if condition.kind == "const":
        return a if condition.value else b
    if a is b:
        return a
    if condition.kind == "not":
        condition, a, b = condition.args[0], b, a
    return make("select", a.dtype, (condition, a, b), None, (min(a.lo, b.lo), max(a.hi, b.hi)))


def cast(x: Expr, dtype: DType) -> Expr:
    """Between register dtypes. A float must fit the integer; `scalar.convert` takes any."""
    if x.dtype is dtype:
        return x
    if dtype is BOOL:
        return x != 0
    is_whole = "f" not in (dtype.kind, x.dtype.kind)
    if x.kind == "cast" and x.args[0].dtype is dtype and is_whole and x.dtype.itemsize >= dtype.itemsize:
        return x.args[0]
    return _primitive("cast", dtype, (x,), (x.lo, x.hi) if is_whole else None)


def bitcast(x: Expr, dtype: DType) -> Expr:
    """The same bits as another dtype. A wide one has a narrow one's in its low word."""
    if "f" not in (dtype.kind, x.dtype.kind):
        return cast(x, dtype)
    if is_wide(x.dtype) != is_wide(dtype):
        return bitcast(cast(bitcast(x, dtypes.signed(x.dtype)), dtypes.signed(dtype)), dtype)
    if x.kind == "bitcast":
        return bitcast(x.args[0], dtype)
    return x if x.dtype is dtype else _primitive("bitcast", dtype, (x,))


def carrier(values: Sequence[Expr]) -> DType:
    """A dtype that can hold the bits of any of them."""
    return INT64 if any(is_wide(x.dtype) for x in values) else INT32


def words(x: Expr) -> tuple[Expr, Expr]:
    """The low and high halves of a wide number's bits."""
    if x.kind in ("join", "bitcast"):
        return (x.args[0], x.args[1]) if x.kind == "join" else words(x.args[0])
    return _primitive("low", UINT32, (x,)), _primitive("high", UINT32, (x,))


def join(low: Value, high: Value, dtype: DType) -> Expr:
    return _primitive("join", dtype, (cast(wrap(low, UINT32), UINT32), cast(wrap(high, UINT32), UINT32)))


def multiply_add(a: Expr, b: Expr, c: Expr) -> Expr:
    if c.dtype.kind != "f":
        return a * b + c
    dtype = FLOAT64 if FLOAT64 in (a.dtype, b.dtype, c.dtype) else FLOAT32
    return _primitive("fma", dtype, (cast(a, dtype), cast(b, dtype), cast(c, dtype)))


def rebuild(x: Expr, args: Sequence[Expr]) -> Expr:
    """`x` on other operands, simplified again."""
    kind = x.kind
    if kind == "sum":
        return indices.linear(zip(args, x.value[0], strict=True), x.value[1])
    if kind == "quotient":
        return indices.quotient(args[0], x.value)
    if kind == "remainder":
        return indices.remainder(args[0], x.value)
    if kind in ("fetch", "loop"):
        return make(kind, x.dtype, tuple(args), x.value)
    if kind in ("load", "lane", "result"):
        return make(kind, x.dtype, tuple(args), x.value, (x.lo, x.hi))
    if kind == "select":
        return select(*args)
    if kind == "byte":
        return byte(*args)
    if kind == "fma":
        return multiply_add(*args)
    if kind == "cast":
        return cast(args[0], x.dtype)
    if kind == "bitcast":
        return bitcast(args[0], x.dtype)
    if kind == "join":
        return join(args[0], args[1], x.dtype)
    if kind in ("low", "high"):
        return words(args[0])[kind == "high"]
    if kind == "not":
        is_guarded = _compares_floats(x.args[0])  # by the tests for NaN that `invert` put around it
        return _primitive("not", BOOL, (args[0],)) if is_guarded and args[0].kind != "not" else invert(args[0])
    return unary(kind, args[0]) if len(args) == 1 else binary(kind, *args)
