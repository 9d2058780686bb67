"""Between what a caller gives or gets, and the `Array`s that the engine's functions take."""

import warnings
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

import twinshade as ts
from twinshade.core.arrays import Array, as_array, scalar
from twinshade.core.host import to_numpy
from twinshade.core.trees import Holder
from twinshade.functions import promotion
from twinshade.numpy.arrays import Scalar, ndarray
from twinshade.shared import dtypes
from twinshade.shared.dtypes import BOOL, DType, HostArray
from twinshade.shared.errors import ArgumentError, DTypeError, ShapeError
from twinshade.shared.sizes import Size, is_size
from twinshade.transforms import checks

OP = "twinshade.numpy"
UNSET: Any = np._NoValue  # NumPy's own functions pass it on
NUMBERS = (int, float, complex, Size)  # weakly typed
_REFUSED = {"U": "strings", "S": "strings", "T": "strings", "M": "dates", "m": "dates", "V": "records", "O": "objects"}


def supported(dtype: Any) -> DType:
    """The engine's object for a dtype of NumPy's."""
    return _supported(dtype if isinstance(dtype, np.dtype) else np.dtype(dtype))


@cache
def _supported(dtype: DType) -> DType:
    if dtype.kind in _REFUSED:
        raise DTypeError(
            f"{OP}: {_REFUSED[dtype.kind]} are not supported, and the dtype is {dtype}; use NumPy for them"
        )
    if not dtype.isnative or dtype.itemsize > (16 if dtype.kind == "c" else 8):
        raise DTypeError(f"{OP}: dtype {dtype} is not supported; use at most 64 bits, in the machine's byte order")
    return dtypes.exact(dtype)


def _leaves(data: Any) -> Iterator[Any]:
    for item in data:
        yield from _leaves(item) if isinstance(item, list | tuple) else [item]


def holds_arrays(data: Any) -> bool:
    """Whether it is on the device, or nests something that is."""
    if not isinstance(data, list | tuple):
        return isinstance(data, Holder | Array)
    kinds = set(map(type, data))
    return not kinds.issubset(NUMBERS) and any(map(holds_arrays, data))


def has_own_rules(data: Any) -> bool:
    """Whether it is another library's array that answers NumPy's ufuncs itself, as a pandas Series does."""
    hook = getattr(type(data), "__array_ufunc__", None)
    return hook is not None and hook is not np.ndarray.__array_ufunc__ and not isinstance(data, ndarray)


def on_host(data: Any, dtype: Any = None) -> HostArray:
    if isinstance(data, np.ma.MaskedArray):
        raise DTypeError(f"{OP}: masked arrays are not supported; use filled(), or NumPy")
    if isinstance(data, np.matrix) or (isinstance(data, np.ndarray) and has_own_rules(data)):
        raise DTypeError(f"{OP}: {type(data).__name__} has its own arithmetic; convert it with asarray, or use NumPy")
    if dtype is not None and (np.isscalar(data) or isinstance(data, list | tuple | range)):
        return np.asarray(data, dtype.type)
    host = to_numpy(data, OP)
    return host if dtype is None else host.astype(dtype.type, copy=False)


def number(data: Any, dtype: DType, op: str) -> Array:
    """A Python number in one of the engine's dtypes."""
    if dtype.kind != "c":
        return scalar(bool(data) if dtype is BOOL else data, dtype, op)
    part = dtypes.floating(dtype)
    return Array(scalar(data.real, part, op)._node, scalar(data.imag, part, op)._node)


def number_type(x: Array) -> type:
    """Of the Python number that a weak array stands for."""
    return float if x.dtype.kind == "f" else int


def value(data: Any, dtype: Any = None) -> Array:
    """What `np.asarray(data, dtype)` holds. It may be a handle that writes rebind, so copy it to keep it."""
    wanted = None if dtype is None else supported(dtype)
    if isinstance(data, Holder):
        x = data._held()
    elif type(data) is Array:
        x = data
        wanted = supported(number_type(x)) if wanted is None and x._node.weak else wanted
    elif type(data) in (int, float) and wanted is not None and wanted.kind in "fc":
        return number(data, wanted, OP)
    elif is_size(data):
        x = as_array(data, OP).astype(dtypes.INT64)
    elif holds_arrays(data):
        common = wanted or np.result_type(*{dtype_of(leaf) for leaf in _leaves(data)})
        return ts.stack([value(item, common) for item in data])
    else:
        host = on_host(data, wanted)
        return as_array(host, OP, supported(host.dtype.newbyteorder("=")))
    return x if wanted is None else cast(x, wanted)


def cast(x: Array, dtype: DType) -> Array:
    if x._imag is not None and dtype.kind not in "cb":
        warnings.warn("Casting complex values to real discards the imaginary part", np.exceptions.ComplexWarning, 3)
        x = x.real
    return promotion.cast(x, dtype)


def dtype_of(data: Any) -> DType:
    return data.dtype if isinstance(data, ndarray) else np.dtype(value(data).dtype.type)


def _weak(data: Any) -> Any:
    """What stands for an operand in `np.result_type`."""
    if type(data) is Array and data._node.weak:
        return number_type(data)()
    return 0 if type(data) is Size else data if type(data) in NUMBERS else dtype_of(data)


def common(*operands: Any, weak: bool = False, inexact: bool = False) -> list[Array]:
    """The operands in one dtype. Python numbers count as 64-bit arrays unless they are `weak`."""
    given = [x if weak and (type(x) in NUMBERS or type(x) is Array) else array_of(x) for x in operands]
    dtype = np.result_type(*map(_weak, given))
    return [value(x, float if inexact and dtype.kind not in "fc" else dtype) for x in given]


def wrap(x: Array, outline: HostArray | None = None) -> ndarray:
    """A new array with this value, laid out as a fresh outline if one is given."""
    return ndarray._own(x, outline)


def array_of(data: Any) -> ndarray:
    if isinstance(data, ndarray):
        return data
    is_turned = type(data) is np.ndarray and not data.flags.c_contiguous
    x = value(data)
    return wrap(x, np.empty_like(data, x.dtype.type) if is_turned else None)


def floating(data: Any) -> ndarray:
    """Integers and bools become float64."""
    x = array_of(data)
    return x if x.dtype.kind in "fc" else x.astype(float)


def axes_of(x: Array | ndarray, axis: Any) -> tuple[int, ...]:
    return tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)


def flat_or_along(a: Any, axis: Any) -> tuple[ndarray, int]:
    a = array_of(a)
    if axis is None:
        return a.ravel(), 0
    a = a if a.ndim else a.ravel()
    return a, normalize_axis_index(axis, a.ndim)


def target(op: str, x: Any) -> ndarray:
    if type(x) is not ndarray:
        raise DTypeError(f"{op}: cannot write to {type(x).__name__}; make it an array of {OP} first")
    return x


def result(x: Array | ndarray, out: Any = None, casting: Any = "same_kind") -> Any:
    """A scalar if it has no axes, or else an array; or `out`, once it is written there."""
    held = value(x)
    if out is None:
        return (x if type(x) is ndarray else wrap(held)) if held.ndim else Scalar._own(held)
    if not isinstance(out, ndarray | np.ndarray) or type(out) is Scalar:
        raise DTypeError(f"{OP}: out must be an array, not {type(out).__name__}")
    if held.shape != out.shape:
        raise ShapeError(f"{OP}: a result of shape {held.shape} does not fit out, of shape {out.shape}")
    if not np.can_cast(held.dtype, out.dtype, casting):
        raise DTypeError(f"{OP}: cannot cast a {held.dtype} result to out's {out.dtype} with casting={casting!r}")
    out[...] = wrap(held) if isinstance(out, ndarray) else np.asarray(held)
    return out


def as_indices(x: Array) -> Any:
    """The engine's int32 indices and counts as NumPy's."""
    return result(cast(x, dtypes.INT64))


def tiny(x: Any, most: int = 1) -> HostArray:
    """A stand-in with the same dtype, rank and empty axes, on which NumPy decides dtypes and checks arguments."""
    return np.ones([most if n > most else int(n) for n in x.shape], x.dtype.type)


def refuse(op: str, **arguments: bool) -> None:
    """Each keyword names an argument, and says whether it has a value that we cannot honour."""
    for name, is_refused in arguments.items():
        if is_refused:
            raise ArgumentError(f"{op}: this value of {name} is not supported by {OP}; leave it out, or use NumPy")


def require(holds: Any, kind: type[Exception], message: str) -> None:
    checks.require(value(holds, BOOL), kind, message)


def to_host(data: Any) -> Any:
    """Arguments, with the arrays in them read."""
    if holds_arrays(data):
        if isinstance(data, list | tuple):
            return (list if isinstance(data, list) else tuple)(map(to_host, data))
        return np.array(data)[()] if type(data) is Scalar else np.array(data)
    return data
