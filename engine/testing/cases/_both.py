"""Cases that are written once, for a namespace that is ours or NumPy's."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import twinshade as ts
from twinshade.shared.dtypes import HostArray

from . import Case


def both(name: str, fn: Callable[..., Any], *args: HostArray, differentiable: tuple[int, ...] = ()) -> Case:
    """The case of `fn(xp, *args)`."""
    return Case(name, partial(fn, ts), partial(fn, np), args, differentiable)


def each(names: str, *args: HostArray, note: str = "", smooth: bool = False, **options: Any) -> Case:
    """The case of several functions on the same arguments. Stacking their results saves compiling each."""

    def fn(xp: Any, *arrays: Any) -> Any:
        return xp.stack([getattr(xp, name)(*arrays, **options) for name in names.split()])

    return both(f"{names} {note}".strip(), fn, *args, differentiable=tuple(range(len(args))) if smooth else ())
