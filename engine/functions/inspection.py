"""Questions about dtypes, arrays and the namespace itself. None of them touches an element."""

from dataclasses import dataclass
from math import e, inf, nan, pi
from typing import Any

import numpy as np

from twinshade.core.arrays import Array, ArrayLike, as_array
from twinshade.core.handles import API_VERSIONS
from twinshade.functions.promotion import WEAK, common_dtype
from twinshade.runtime.choice import Choice, choose, current_choice, devices
from twinshade.runtime.placement import Device
from twinshade.shared import dtypes, shapes
from twinshade.shared.dtypes import COMPLEX64, FLOAT16, FLOAT32, INT32, DType
from twinshade.shared.errors import ArgumentError, DTypeError

__all__ = [
    "__array_api_version__",
    "__array_namespace_info__",
    "can_cast",
    "e",
    "finfo",
    "iinfo",
    "inf",
    "iscomplexobj",
    "isdtype",
    "nan",
    "ndim",
    "newaxis",
    "pi",
    "result_type",
    "shape",
    "size",
]

__array_api_version__ = API_VERSIONS[-1]
newaxis = None

_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "iufc",
}


def _dtype_of(op: str, given: Any) -> DType:
    """The dtype of an array, or the one that is named."""
    return dtypes.canonical(given.dtype if isinstance(given, Array | np.ndarray | np.generic) else given, op)


def result_type(*arrays_and_dtypes: Any) -> DType:
    """The dtype that arrays, dtypes and Python numbers promote to together.

    >>> ts.result_type(ts.int8, ts.uint8, 1)
    dtype('int16')
    """
    if not arrays_and_dtypes:
        raise ArgumentError("result_type: nothing to promote; give at least one array or dtype")
    return common_dtype(
        [x if type(x) in WEAK else as_array(0, "result_type", _dtype_of("result_type", x)) for x in arrays_and_dtypes]
    )


def can_cast(from_: Any, to: Any, /) -> bool:
    """Whether a dtype, or an array's, holds no value that `to` cannot.

    >>> ts.can_cast(ts.int8, ts.int32), ts.can_cast(ts.int32, ts.float32)
    (True, False)
    """
    return np.can_cast(_dtype_of("can_cast", from_), dtypes.canonical(to, "can_cast"))


def isdtype(dtype: Any, kind: Any) -> bool:
    """Whether a dtype is another, or of a kind such as "integral" or "real floating", or of any in a tuple.

    >>> ts.isdtype(ts.uint8, ("bool", "integral"))
    True
    """
    dtype = dtypes.canonical(dtype, "isdtype")
    if isinstance(kind, tuple):
        return any(isdtype(dtype, one) for one in kind)
    if isinstance(kind, str):
        return dtype.kind in _KINDS[shapes.option("isdtype", "kind", kind, _KINDS)]
    return dtype is dtypes.canonical(kind, "isdtype")


@dataclass(frozen=True)
class FloatInfo:
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType

    @property
    def tiny(self) -> float:
        """NumPy's older name."""
        return self.smallest_normal


def finfo(type: Any, /) -> FloatInfo:
    """The limits of a float dtype, or of an array's. Those of float64 are float32's, which it stands for.

    >>> ts.finfo(ts.float16).max
    65504.0
    """
    dtype = _dtype_of("finfo", type)
    if dtype.kind not in "fc":
        raise DTypeError(f"finfo: {dtype} is not a float dtype; use iinfo for integers")
    info = np.finfo(dtype)
    return FloatInfo(
        info.bits, float(info.eps), float(info.max), float(info.min), float(info.tiny), dtypes.exact(info.dtype)
    )


def iinfo(type: Any, /) -> "np.iinfo[Any]":
    """The limits of an integer dtype, or of an array's. Those of int64 are int32's, which it stands for.

    >>> ts.iinfo(ts.uint8).max
    255
    """
    dtype = _dtype_of("iinfo", type)
    if dtype.kind not in "iu":
        raise DTypeError(f"iinfo: {dtype} is not an integer dtype; use finfo for floats")
    return np.iinfo(dtype)


def shape(x: ArrayLike, /) -> shapes.Shape:
    """The size of each axis.

    >>> ts.shape([[1, 2, 3]])
    (1, 3)
    """
    return as_array(x, "shape").shape


def ndim(x: ArrayLike, /) -> int:
    """The number of axes.

    >>> ts.ndim([[1, 2, 3]])
    2
    """
    return as_array(x, "ndim").ndim


def size(x: ArrayLike, /, axis: int | None = None) -> int:
    """The number of elements, in all or along one axis.

    >>> ts.size([[1, 2, 3]])
    3
    """
    x = as_array(x, "size")
    return x.size if axis is None else x.shape[shapes.normal_axis("size", axis, x.ndim)]


def iscomplexobj(x: ArrayLike, /) -> bool:
    """Whether the dtype is complex, whatever the values are.

    >>> ts.iscomplexobj([1 + 0j])
    True
    """
    return as_array(x, "iscomplexobj").dtype.kind == "c"


class NamespaceInfo:
    """The Array API's inspection functions. Every device has the same dtypes."""

    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 64}  # NumPy's, for reading

    def default_device(self) -> Choice:
        return current_choice()

    def devices(self) -> tuple[Choice, ...]:
        named = [choose(info.backend, None, "devices") for info in devices()]
        return tuple(dict.fromkeys([current_choice(), *named]))

    def default_dtypes(self, *, device: Device | None = None) -> dict[str, DType]:
        return {"real floating": FLOAT32, "complex floating": COMPLEX64, "integral": INT32, "indexing": INT32}

    def dtypes(self, *, device: Device | None = None, kind: Any = None) -> dict[str, DType]:
        standard = [dtype for dtype in dtypes.ALL if dtype is not FLOAT16]
        return {dtype.name: dtype for dtype in standard if kind is None or isdtype(dtype, kind)}


def __array_namespace_info__() -> NamespaceInfo:
    """The capabilities, devices and dtypes of this namespace, as the Array API standard has them.

    >>> ts.__array_namespace_info__().default_dtypes()["integral"]
    dtype('int32')
    """
    return NamespaceInfo()
