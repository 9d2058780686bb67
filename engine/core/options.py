"""Checks on options that are real numbers. Those on integers, axes and names are in `shared/shapes.py`."""

from math import inf
from numbers import Real
from typing import Any

import numpy as np

from twinshade.core.arrays import Array, as_array
from twinshade.core.host import to_numpy
from twinshade.shared.errors import ArgumentError, DTypeError, ShapeError, TwinshadeError
from twinshade.shared.shapes import Shape


def numbers(op: str, name: str, value: Any, shape: Shape = (), least: float = -inf, most: float = inf) -> Any:
    """An option that the host needs, broadcast to `shape`, as a float or lists of them. It is never NaN."""
    try:
        given = to_numpy(value, op)
        is_complex = given.dtype.kind == "c"  # which an unsafe cast would take, with only a warning
        found = np.broadcast_to(given.astype(np.float64, casting="safe" if is_complex else "unsafe"), shape)
    except TwinshadeError:  # such as the TraceError by which jit learns that a float must be fixed
        raise
    except (TypeError, ValueError):
        wanted = f"numbers of shape {shape}" if shape else "a number"
        raise ArgumentError(f"{op}: {name} must be {wanted}, not {value!r}") from None
    if not ((least <= found) & (found <= most)).all():
        raise ArgumentError(f"{op}: {name} must lie between {least} and {most}, not {value!r}")
    return found.tolist()


def coefficient(op: str, name: str, value: Any) -> float | Array:
    """An option that only enters arithmetic, and so may also be an array, traced or differentiated."""
    if isinstance(value, Real):
        return float(value)
    try:
        x = as_array(value, op)
    except (DTypeError, ShapeError):
        x = None
    if x is None or x.dtype.kind == "c":
        raise ArgumentError(f"{op}: {name} must be a real number, not {value!r}")
    return x


def share(op: str, name: str, value: Any) -> float | Array:
    """A number from 0 to 1, or an array, whose value may not be known yet."""
    return value if type(value) is Array else numbers(op, name, value, least=0, most=1)
