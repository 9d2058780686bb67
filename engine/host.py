"""Users' data as NumPy arrays of a supported dtype."""

from typing import Any

import numpy as np

from twinshade.shared import dtypes
from twinshade.shared.dtypes import DType, HostArray
from twinshade.shared.errors import DTypeError, RangeError, ShapeError, TwinshadeError
from twinshade.shared.shapes import check_size


def to_host(data: Any, dtype: DType | None = None, op: str = "asarray", copy: bool = True) -> HostArray:
    """C-contiguous data, in new memory if `copy`. Integers must fit, unless a NumPy array is cast on purpose."""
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
    narrows = given.dtype.kind in "iu" and wanted.kind in "iu" and not np.can_cast(given.dtype, wanted)
    if (
        narrows
        and given.size
        and (not isinstance(data, np.ndarray | np.generic) or given.itemsize > wanted.itemsize == 4)
    ):
        _check_range(given, wanted, op)
    if given.dtype == wanted:
        # An unpickled dtype equals ours but is another object, and dtypes are compared with `is`.
        return np.array(given, wanted, order="C", copy=copy or None).view(wanted)
    with np.errstate(over="ignore", invalid="ignore"):
        return given.astype(wanted, order="C")


def _check_range(given: HostArray, dtype: DType, op: str) -> None:
    lo, hi = dtypes.bounds(dtype)
    for value in (int(given.min()), int(given.max())):
        if not lo <= value <= hi:
            raise RangeError(
                f"{op}: {value} does not fit {dtype}, which holds {lo} to {hi}; integers have at most "
                "32 bits, so use a wider dtype or a float"
            )
