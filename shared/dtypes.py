"""Dtypes are NumPy's, with 64 bits meaning 32, unless they are this module's own *wide* objects.

An array is *stored* in its own dtype and *computed* in a register dtype: float32, int32, uint32, bool or a wide one.
Complex dtypes never reach this layer's ops; the engine keeps such an array as two planes.
"""

from functools import cache
from typing import Any, TypeAlias

import numpy as np

from twinshade.shared.errors import DTypeError

DType: TypeAlias = np.dtype[Any]
HostArray: TypeAlias = np.ndarray[Any, np.dtype[Any]]

BOOL: DType = np.dtype("bool")
INT8: DType = np.dtype("int8")
INT16: DType = np.dtype("int16")
INT32: DType = np.dtype("int32")
UINT8: DType = np.dtype("uint8")
UINT16: DType = np.dtype("uint16")
UINT32: DType = np.dtype("uint32")
FLOAT16: DType = np.dtype("float16")
FLOAT32: DType = np.dtype("float32")
COMPLEX64: DType = np.dtype("complex64")

# Each equals NumPy's, but is another object. So `x.dtype` keeps its width wherever it is passed, and a user's does not.
INT64, UINT64, FLOAT64, COMPLEX128 = WIDE = tuple[DType, ...](
    np.dtype(name).newbyteorder("=") for name in ("int64", "uint64", "float64", "complex128")
)

ALL = (BOOL, INT8, INT16, INT32, UINT8, UINT16, UINT32, FLOAT16, FLOAT32, COMPLEX64)
_BY_KIND = {(dtype.kind, dtype.itemsize): dtype for dtype in ALL}
_EXACT = _BY_KIND | {(dtype.kind, dtype.itemsize): dtype for dtype in WIDE}
_WIDE_IDS = frozenset(map(id, WIDE))
_WIDEST = {"i": INT32, "u": UINT32, "f": FLOAT32, "c": COMPLEX64}


def canonical(dtype: Any, op: str = "dtype") -> DType:
    """The supported dtype that `dtype` stands for. Results may be compared with `is`."""
    if id(dtype) in _WIDE_IDS:
        return dtype
    try:
        given = np.dtype(dtype)
    except (TypeError, ValueError):
        raise DTypeError(f"{op}: {dtype!r} is not a dtype; use one of {_names()}") from None
    found = _BY_KIND.get((given.kind, given.itemsize), _WIDEST.get(given.kind))
    if found is None:
        raise DTypeError(f"{op}: dtype {given} is not supported; convert to one of {_names()}")
    return found


def _names() -> str:
    return ", ".join(dtype.name for dtype in ALL)


def exact(dtype: DType) -> DType:
    """The supported dtype that equals a NumPy one, whatever its width. A long double counts as a double."""
    return _EXACT.get((dtype.kind, dtype.itemsize)) or (COMPLEX128 if dtype.kind == "c" else FLOAT64)


def is_wide(dtype: DType) -> bool:
    return id(dtype) in _WIDE_IDS


def narrow(dtype: DType) -> DType:
    return _WIDEST[dtype.kind] if is_wide(dtype) else dtype


def floating(dtype: DType) -> DType:
    """The real float dtype in which to compute with values of this one."""
    return FLOAT64 if is_wide(dtype) else FLOAT32


def complex_of(dtype: DType) -> DType:
    return COMPLEX128 if is_wide(dtype) else COMPLEX64


def signed(dtype: DType) -> DType:
    """The integers as wide as its registers."""
    return INT64 if is_wide(dtype) else INT32


def unsigned(dtype: DType) -> DType:
    return UINT64 if is_wide(dtype) else UINT32


def as_stored(dtype: DType, count: int) -> tuple[DType, int]:
    """A device holds a wide number as two words, the low one first."""
    return (UINT32, 2 * count) if is_wide(dtype) else (dtype, count)


def register(dtype: DType) -> DType:
    """The dtype in which values stored as `dtype` are computed."""
    if dtype.kind == "f":
        return floating(dtype)
    return dtype if dtype is BOOL or dtype is UINT32 or is_wide(dtype) else INT32


@cache
def promote(a: DType, b: DType) -> DType:
    """It is wide only if one of them is."""
    return (exact if is_wide(a) or is_wide(b) else canonical)(np.promote_types(a, b))


@cache
def bounds(dtype: DType) -> tuple[int, int]:
    """The least and greatest value of an integer or bool dtype; (0, 0) for floats, which have no range."""
    if dtype.kind not in "iu":
        return 0, int(dtype is BOOL)
    info = np.iinfo(dtype)
    return int(info.min), int(info.max)


def extremes(dtype: DType) -> tuple[float, float]:
    """The values that nothing of this dtype is below, and above."""
    return (-np.inf, np.inf) if dtype.kind == "f" else bounds(dtype)
