"""Cases written once, for both NumPy's namespace and ours."""

from collections.abc import Callable
from typing import Any

import numpy as np

import twinshade as ts
from twinshade.shared.dtypes import HostArray

from . import Case


def like_numpy(name: str, fn: Callable[..., Any], *args: HostArray, differentiable: bool = True) -> Case:
    """`fn(ts, *args)` should equal `fn(np, *args)`, and be `differentiable` in its float32 arguments."""
    floats = tuple(position for position, arg in enumerate(args) if differentiable and arg.dtype == np.float32)
    return Case(name, lambda *arrays: fn(ts, *arrays), lambda *arrays: fn(np, *arrays), args, floats)
