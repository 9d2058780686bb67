"""What each primitive expression means, in NumPy. Constant folding and the cpu backend both use it.

Shaders agree with these only on ordinary values: `min` and `max` may drop NaN, a float is cast only
within the integer's range, integer `div` is unsigned and never by zero, and the transcendental
functions are as rough as the driver likes. `scalar` builds the careful functions on top.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from twinshade.shared.dtypes import DType

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": lambda a, b: a / b if a.dtype.kind == "f" else a // b,
    "rounded_div": np.divide,
    "fma": lambda a, b, c: a * b + c,
    "neg": np.negative,
    "abs": np.abs,
    "min": np.fmin,
    "max": np.fmax,
    "lt": np.less,
    "le": np.less_equal,
    "eq": np.equal,
    "not": np.invert,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "shl": np.left_shift,
    "shr": np.right_shift,
    "byte": lambda word, shift: (word >> shift).astype(f"{word.dtype.kind}1").astype(word.dtype),
    "select": np.where,
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "round": np.rint,
    "sqrt": np.sqrt,
    "rsqrt": lambda x: np.reciprocal(np.sqrt(x)),
    "exp": np.exp,
    "exp2": np.exp2,
    "low": lambda x: x.view(np.uint64).astype(np.uint32),
    "high": lambda x: (x.view(np.uint64) >> np.uint64(32)).astype(np.uint32),
}

# In float64 these are primitives too, and `shared/wide` gives shaders each as a function.
_EXPONENTIALS = ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "power", "sinh", "cosh", "tanh")
ELEMENTARY = {name: getattr(np, name) for name in (*_EXPONENTIALS, "sin", "cos", "atan2", "fmod")}
_FUNCTIONS |= ELEMENTARY


def apply(kind: str, dtype: DType, args: Sequence[Any]) -> Any:
    """The primitive on NumPy arrays or scalars. The caller silences floating-point warnings."""
    if kind == "cast":
        return args[0].astype(dtype)
    if kind == "bitcast":
        return args[0].view(dtype)
    if kind == "join":
        return (args[0].astype(np.uint64) | (args[1].astype(np.uint64) << np.uint64(32))).view(dtype)
    return _FUNCTIONS[kind](*args)
