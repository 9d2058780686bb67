"""Users' data as NumPy arrays of a supported dtype."""

from typing import Any

import numpy as np

from twinshade.shared import dtypes
from twinshade.shared.dtypes import DType, HostArray
from twinshade.shared.errors import DTypeError, RangeError, ShapeError, TwinshadeError
from twinshade.shared.shapes import check_size


def to_host(data: Any, dtype: DType | None = None, op: str = "asarray", copy: bool = True) -> HostArray:
    """C-contiguous data, in new memory if `copy`. It must fit an integer dtype, unless NumPy's is cast on purpose."""
    try:
        given = np.asarray(data)
    except TwinshadeError:
        raise
    except ValueError as error:
        raise ShapeError(f"{op}: the data is not rectangular ({error})") from None
    if given.dtype == object and given.size and all(isinstance(item, int) for item in given.flat):
        if dtype is None or dtype.kind in "iu":
            raise RangeError(f"{op}: {max(given.flat, key=abs)} does not fit 32 bits; convert it to a float")
        given = given.astype(np.float64)
    if given.dtype.kind not in "biufc":
        raise DTypeError(f"{op}: cannot make an array of {type(data).__name__} with dtype {given.dtype}; give numbers")
    check_size(op, given.shape)
    natural = dtypes.canonical(given.dtype)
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
    """Floats as the 32-bit integers through which the device casts them to `dtype`."""
    wide = dtypes.UINT32 if dtype is dtypes.UINT32 else dtypes.INT32
    return np.asarray(np.clip(np.nan_to_num(floats.astype(np.float64)), *dtypes.bounds(wide)), wide)


def _check_range(given: HostArray, dtype: DType, op: str) -> None:
    lo, hi = dtypes.bounds(dtype)
    for value in (given.min().item(), given.max().item()):
        if not lo - 1 < value < hi + 1:  # a float loses its fraction, and NaN fails both
            raise RangeError(
                f"{op}: {value} does not fit {dtype}, which holds {lo} to {hi}; integers have at most "
                "32 bits, so use a wider dtype or a float"
            )
