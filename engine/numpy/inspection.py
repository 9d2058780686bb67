"""Questions about arrays that read no element, and the state that NumPy keeps."""

from collections.abc import Callable
from typing import Any

import numpy as np

from twinshade.core.arrays import Array
from twinshade.functions.inspection import NamespaceInfo
from twinshade.numpy.arrays import Scalar, ndarray
from twinshade.numpy.operands import array_of, holds_arrays, number_type
from twinshade.shared.errors import ArgumentError

__all__ = [
    "can_cast",
    "common_type",
    "errstate",
    "finfo",
    "iinfo",
    "iscomplexobj",
    "isfortran",
    "isrealobj",
    "isscalar",
    "ndim",
    "result_type",
    "seterr",
    "shape",
    "size",
]


def _stand_in(x: Any) -> Any:
    if type(x) is Array and x._node.weak:
        return number_type(x)()
    if not holds_arrays(x):
        return x
    x = array_of(x)
    return np.broadcast_to(np.zeros((), x.dtype), x.shape)


def _asking(own: Any) -> Callable[..., Any]:
    """Ours, for a function that looks only at shapes and dtypes."""

    def function(*args: Any, **options: Any) -> Any:
        return own(*map(_stand_in, args), **{name: _stand_in(x) for name, x in options.items()})

    function.__name__, function.__doc__ = own.__name__, f"As NumPy's `{own.__name__}`."
    return function


shape, ndim, size, result_type, can_cast = map(_asking, (np.shape, np.ndim, np.size, np.result_type, np.can_cast))
iscomplexobj, isrealobj, common_type = map(_asking, (np.iscomplexobj, np.isrealobj, np.common_type))


def finfo(dtype: Any) -> Any:
    return np.finfo(dtype.dtype if isinstance(dtype, ndarray) else dtype)


def iinfo(int_type: Any) -> Any:
    return np.iinfo(int_type.dtype if isinstance(int_type, ndarray) else int_type)


def isscalar(element: Any) -> bool:
    return type(element) is Scalar or np.isscalar(element)


def isfortran(a: Any) -> bool:
    return a.flags.fnc


def _quiet(own: Callable[..., Any]) -> Callable[..., Any]:
    def function(*args: Any, **options: Any) -> Any:
        if asked := {"raise", "call", "log", "print"} & {x for x in (*args, *options.values()) if isinstance(x, str)}:
            raise ArgumentError(
                f"{own.__name__}: a device has no floating-point flags to {asked.pop()} on; use isfinite"
            )
        return own(*args, **options)

    return function


errstate, seterr = _quiet(np.errstate), _quiet(np.seterr)


class _Info(NamespaceInfo):
    """The engine's devices, with NumPy's dtypes."""

    def default_dtypes(self, *, device: Any = None) -> Any:
        return np.__array_namespace_info__().default_dtypes()

    def dtypes(self, *, device: Any = None, kind: Any = None) -> Any:
        return np.__array_namespace_info__().dtypes(kind=kind)


def __array_namespace_info__() -> NamespaceInfo:
    return _Info()
