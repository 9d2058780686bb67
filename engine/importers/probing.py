"""The shapes and dtypes of outputs that a file does not declare, learnt by tracing the model."""

from collections.abc import Sequence

import numpy as np

from twinshade.importers.program import TensorInfo
from twinshade.importers.runner import Route
from twinshade.importers.values import Value
from twinshade.runtime.choice import use_backend
from twinshade.shared.errors import TwinshadeError
from twinshade.transforms.replay import trace_call

_TRIALS = ((2, 64), (3, 96))  # sizes for a free first axis and for any other; a size that differs is free too
_MAX_ELEMENTS = 2**26


def described(route: Route, inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo]) -> tuple[TensorInfo, ...]:
    """`outputs`, filled in where that needs no data."""
    is_complete = all(info.shape is not None and info.dtype is not None for info in outputs)
    if is_complete or any(info.shape is None or info.dtype is None for info in inputs):
        return tuple(outputs)
    trials = {tuple(_shape(info, *sizes) for info in inputs) for sizes in _TRIALS}
    if any(np.prod(shape, dtype=float) > _MAX_ELEMENTS for shapes in trials for shape in shapes):
        return tuple(outputs)
    found: list[list[Value]] = []
    try:
        with use_backend("cpu"):
            for shapes in trials:
                arrays = [np.zeros(shape, info.dtype) for shape, info in zip(shapes, inputs, strict=True)]
                trace_call(lambda *given: found.append(route(given)), arrays)
    except TwinshadeError:
        return tuple(outputs)
    return tuple(map(_filled, outputs, found[0], found[-1]))


def _shape(info: TensorInfo, batch: int, other: int) -> tuple[int, ...]:
    return tuple(n if isinstance(n, int) else other if axis else batch for axis, n in enumerate(info.shape or ()))


def _filled(info: TensorInfo, first: Value, second: Value) -> TensorInfo:
    if not hasattr(first, "ndim") or first.ndim != second.ndim:
        return info
    shape = tuple(n if n == m else None for n, m in zip(first.shape, second.shape, strict=True))
    return TensorInfo(
        info.name, shape if info.shape is None else info.shape, first.dtype if info.dtype is None else info.dtype
    )
