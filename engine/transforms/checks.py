"""Errors that depend on values. Where those are traced, the error's number leaves the trace as one more result."""

from collections.abc import Callable
from functools import reduce
from typing import Any

from twinshade import functions as xp
from twinshade.core import context
from twinshade.core.arrays import Array
from twinshade.shared.errors import TraceError

_errors: dict[tuple[type[Exception], str], int] = {}  # numbered from 1


def require(holds: Array, kind: type[Exception], message: str) -> None:
    """Raise unless every element is true: now, or else when the traced function has run."""
    if not holds._node.abstract:
        if not (xp.all(holds) if holds.ndim else holds):
            raise kind(message)
    else:
        report(xp.where(xp.all(holds), 0, _errors.setdefault((kind, message), len(_errors) + 1)))


def report(fault: Array | None) -> None:
    """Raise the error of this number, unless it is 0."""
    if fault is None:
        return
    if not fault._node.abstract:
        if number := int(fault):
            kind, message = list(_errors)[number - 1]
            raise kind(message)
        return
    state = context.current()
    if state.faults is None or state.faults[0] != state.sealed:
        raise TraceError(
            "twinshade.numpy checks indices, integer powers and matrices, which jit, vmap and loops can report, but a "
            "branch, a custom gradient, remat and an export cannot; use take(mode='clip'), or the function of twinshade"
        )
    state.faults[1].append(fault)


def checked(fn: Callable[..., Any], *args: Any) -> tuple[Any, Array | None]:
    """A traced function's result, and the number to report if it checked anything."""
    faults: list[Array] = []
    with context.changed(faults=(context.current().sealed, faults)):
        result = fn(*args)
    return result, reduce(xp.maximum, faults) if faults else None
