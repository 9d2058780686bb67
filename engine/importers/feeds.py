"""Users' inputs, checked against what the model declares and brought to its dtypes."""

from typing import Any

import numpy as np

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.core.host import to_numpy
from twinshade.core.trees import Holder
from twinshade.importers.program import TensorInfo
from twinshade.importers.values import Value
from twinshade.importers.widths import device_dtype
from twinshade.shared.dtypes import DType, HostArray
from twinshade.shared.errors import InputError, RangeError


def conform(info: TensorInfo, given: Any) -> Value:
    """`given` as the input `info`. An array that is already right is not copied."""
    if info.dtype is None and (given is None or isinstance(given, list | tuple)):  # an optional, or a sequence
        return given and [conform(TensorInfo(info.name), item) for item in given]
    if isinstance(given, Holder):
        given = ts.asarray(given) if info.dtype is None else given._held()
    if type(given) is Array:
        _check_shape(info, given.shape)
        if info.dtype is None or given.dtype is device_dtype(info.dtype):
            return given
        if given.dtype.kind in "fc" and info.dtype.kind not in "fc":
            raise InputError(f"input {info.name!r} must be {info.dtype}, not {given.dtype}; convert it with astype")
        return ts.astype(given, device_dtype(info.dtype))
    try:
        host = to_numpy(given, f"input {info.name!r}")
    except ValueError as error:
        raise InputError(f"input {info.name!r} is not rectangular ({error})") from None
    if host.dtype.kind not in "biufc":
        raise InputError(f"input {info.name!r} must hold numbers, not {type(given).__name__} of dtype {host.dtype}")
    _check_shape(info, host.shape)
    return host if info.dtype is None or host.dtype == info.dtype else _convert(info.name, host, info.dtype)


def _check_shape(info: TensorInfo, shape: tuple[int, ...]) -> None:
    wanted = info.shape
    if wanted is None or shape == wanted:
        return
    if len(shape) != len(wanted) or any(type(n) is int and n != size for n, size in zip(wanted, shape, strict=True)):
        hint = "; add a batch axis with x[None]" if len(shape) + 1 == len(wanted) else ""
        raise InputError(f"input {info.name!r} has shape {shape}, but the model takes {info.shape_text}{hint}")


def _convert(name: str, host: HostArray, dtype: DType) -> HostArray:
    if host.dtype.kind == "c" and dtype.kind != "c":
        raise InputError(f"input {name!r} must be {dtype}, not complex; take its real part")
    with np.errstate(all="ignore"):
        converted = host.astype(dtype, order="C")
    if dtype.kind in "biu" and not np.can_cast(host.dtype, dtype) and (lost := converted != host).any():
        error = InputError if host.dtype.kind == "f" else RangeError
        raise error(f"input {name!r} must be {dtype}, which cannot hold its value {host[lost].flat[0]}")
    return converted
