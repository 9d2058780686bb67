"""How many bits a model's int64 and float64 have on the device: 32, or with `precision="exact"` all of them."""

from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from typing import Any

import numpy as np

from twinshade.runtime.scopes import scoped
from twinshade.shared import dtypes
from twinshade.shared.dtypes import DType

is_exact = ContextVar("is_exact", default=False)


def widths_of(precision: str | None) -> AbstractContextManager[None]:
    """For a run in this precision. The body of a loop or a function has None, and so follows its model."""
    if precision is None or is_exact.get() == (precision == "exact"):
        return nullcontext()
    return scoped(is_exact, precision == "exact")


def device_dtype(declared: Any) -> DType:
    return dtypes.exact(np.dtype(declared)) if is_exact.get() else dtypes.canonical(declared)
