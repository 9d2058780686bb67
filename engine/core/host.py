"""Users' data as NumPy arrays of a supported dtype."""

import sys
from contextlib import suppress
from typing import Any

import numpy as np

from twinshade.shared import dtypes
from twinshade.shared.dtypes import DType, HostArray
from twinshade.shared.errors import DTypeError, RangeError, ShapeError, TwinshadeError
from twinshade.shared.shapes import check_size

_UNREADABLE = (BufferError, RuntimeError, TypeError)  # how libraries refuse to hand an array to NumPy


def is_array(data: Any) -> bool:
    """Whether it is an array of any library's."""
    return hasattr(type(data), "__array__") or hasattr(type(data), "__dlpack__")


def to_numpy(data: Any, op: str) -> HostArray:
    """As `np.asarray`, but also of any DLPack producer or PyTorch tensor. Types that NumPy lacks are widened."""
    if type(data) is np.ndarray:
        given = data
    elif _is_tensor(data) or (hasattr(data, "__dlpack__") and not hasattr(data, "__array__")):
        return through_dlpack(data, op)
    elif isinstance(data, list | tuple):
        given = _from_items(data, op)
    else:
        given = np.asarray(data)
    if given.dtype.isbuiltin != 2:  # the mark of another package's dtype, such as the bfloat16 that JAX uses
        return given
    wider = [dtype for dtype in (dtypes.UINT8, dtypes.INT8, dtypes.FLOAT32) if np.can_cast(given.dtype, dtype)]
    return given.astype(wider[0]) if wider else given


def through_dlpack(data: Any, op: str) -> HostArray:
    """A producer's elements. PyTorch is asked directly, as it exports no parameter and NumPy imports no bfloat16."""
    try:
        if _is_tensor(data):
            tensor = data.detach()
            if tensor.is_floating_point() and tensor.element_size() < 4 and tensor.dtype != sys.modules["torch"].half:
                tensor = tensor.float()
            return tensor.numpy(force=True)
        try:
            return np.from_dlpack(data)
        except (BufferError, RuntimeError):  # it may lie on another device
            with suppress(TypeError):  # from an older producer, which cannot be asked to move it
                return np.from_dlpack(data, device="cpu")
            raise
    except _UNREADABLE as error:
        raise DTypeError(
            f"{op}: cannot read this {type(data).__name__} ({error}); "
            "give a dense array in host memory, of a dtype that NumPy has"
        ) from error


def _is_tensor(data: Any) -> bool:
    return isinstance(data, getattr(sys.modules.get("torch"), "Tensor", ()))


def _from_items(items: list[Any] | tuple[Any, ...], op: str) -> HostArray:
    """Lists of numbers are long, so the items are looked at only where NumPy cannot read them."""
    try:
        if (given := np.asarray(items)).dtype != object:
            return given
    except TwinshadeError:
        raise
    except _UNREADABLE:
        pass
    return np.asarray([to_numpy(x, op) if isinstance(x, list | tuple) or is_array(x) else x for x in items])


def to_host(
    data: Any, dtype: DType | None = None, op: str = "asarray", copy: bool = True, exact: bool = False
) -> HostArray:
    """C-contiguous data, in new memory if `copy`. It must fit an integer dtype, unless NumPy's is cast on purpose.

    With no `dtype`, 64 bits become 32 unless `exact`.
    """
    try:
        given = to_numpy(data, op)
    except TwinshadeError:
        raise
    except ValueError as error:
        raise ShapeError(f"{op}: the data is not rectangular ({error})") from None
    if given.dtype == object and given.size and all(isinstance(item, int) for item in given.flat):
        if dtype is None or dtype.kind in "iu":
            bits = 64 if exact or (dtype is not None and dtypes.is_wide(dtype)) else 32
            raise RangeError(f"{op}: {max(given.flat, key=abs)} does not fit {bits} bits; convert it to a float")
        given = given.astype(np.float64)
    if given.dtype.kind not in "biufc":
        raise DTypeError(f"{op}: cannot make an array of {type(data).__name__} with dtype {given.dtype}; give numbers")
    check_size(op, given.shape)
    if dtype is dtypes.UINT64 and given.dtype.kind == "f" and isinstance(data, list | tuple):
        given = np.array(data, object)  # NumPy reads integers on both sides of 2⁶³ as floats, which lose digits
        _check_range(given, dtype, op)
        return given.astype(dtype)
    natural = (dtypes.exact if exact else dtypes.canonical)(given.dtype)
    wanted = natural if dtype is None else dtype
    if given.dtype.kind == "c" and wanted.kind not in "cb":
        raise DTypeError(f"{op}: complex data cannot become {wanted}; take its real or imaginary part")
    if given.size and wanted.kind in "iu" and not np.can_cast(given.dtype, wanted):
        on_purpose = isinstance(data, np.ndarray | np.generic)
        if not on_purpose or (given.dtype.kind in "iu" and given.itemsize > wanted.itemsize == 4):
            _check_range(given, wanted, op)
        elif given.dtype.kind == "f":
            given = _saturated(given, wanted)
    if given.dtype == wanted:
        # An unpickled dtype equals ours but is another object, and dtypes are compared with `is`.
        return np.array(given, wanted, order="C", copy=copy or None).view(wanted)
    with np.errstate(over="ignore", invalid="ignore"):
        return given.astype(wanted, order="C")


def _saturated(floats: HostArray, dtype: DType) -> HostArray:
    """Floats as the integers through which the device casts them to `dtype`."""
    held, values = dtypes.register(dtype), np.nan_to_num(floats.astype(np.float64))
    lo, hi = dtypes.bounds(held)
    return np.where(values >= hi + 1, held.type(hi), np.clip(values, lo, np.nextafter(float(hi + 1), 0)).astype(held))


def _check_range(given: HostArray, dtype: DType, op: str) -> None:
    lo, hi = dtypes.bounds(dtype)
    for value in (given.min(keepdims=True).item(), given.max(keepdims=True).item()) if given.size else ():
        if not lo - 1 < value < hi + 1:  # a float loses its fraction, and NaN fails both
            advice = (
                "use a float"
                if dtypes.is_wide(dtype)
                else "integers have at most 32 bits, so use a wider dtype or a float"
            )
            raise RangeError(f"{op}: {value} does not fit {dtype}, which holds {lo} to {hi}; {advice}")
