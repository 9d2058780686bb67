"""What several of Keras's layers do with their axes and weights."""

from collections.abc import Sequence
from typing import Any

import twinshade as ts
from twinshade import Array


def sorted_axes(given: int | Sequence[int], rank: int) -> tuple[int, ...]:
    return tuple(sorted(axis % rank for axis in ([given] if isinstance(given, int) else given)))


def along(weight: Array | None, x: Array, axes: Sequence[int]) -> Array | None:
    return None if weight is None else ts.reshape(weight, [n if a in axes else 1 for a, n in enumerate(x.shape)])


def per_axis(given: Any, rank: int) -> list[Any]:
    return [given] * rank if isinstance(given, int) else list(given)
