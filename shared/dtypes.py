"""Dtypes are NumPy's, with 64 bits meaning 32.

An array is *stored* in its own dtype and *computed* in one of four register dtypes: float32, int32,
uint32 or bool. complex64 never reaches this layer's ops; the engine keeps it as two float32 planes.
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

ALL = (BOOL, INT8, INT16, INT32, UINT8, UINT16, UINT32, FLOAT16, FLOAT32, COMPLEX64)
_BY_KIND = {(dtype.kind, dtype.itemsize): dtype for dtype in ALL}
_WIDEST = {"i": INT32, "u": UINT32, "f": FLOAT32, "c": COMPLEX64}


def canonical(dtype: Any, op: str = "dtype") -> DType:
    """The supported dtype that `dtype` stands for. Results may be compared with `is`."""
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


def register(dtype: DType) -> DType:
    """The dtype in which values stored as `dtype` are computed."""
    if dtype.kind == "f":
        return FLOAT32
    return dtype if dtype is BOOL or dtype is UINT32 else INT32


@cache
def promote(a: DType, b: DType) -> DType:
    return canonical(np.promote_types(a, b))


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
