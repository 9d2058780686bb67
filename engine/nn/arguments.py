"""The argument handling that layers share: precision, layouts and window options."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

import twinshade as ts
from twinshade.arrays import Array, ArrayLike, as_array
from twinshade.functions.promotion import cast, promote
from twinshade.shared import shapes
from twinshade.shared.dtypes import FLOAT32, INT32, DType
from twinshade.shared.errors import ArgumentError, DTypeError, LimitError, ShapeError
from twinshade.shared.ops.windows import Slide, Window
from twinshade.shared.shapes import MAX_ELEMENTS, Shape, ceil_div

PerAxis: TypeAlias = int | Sequence[int]
Padding: TypeAlias = str | int | Sequence[int | Sequence[int]]


def real(op: str, *operands: ArrayLike, inexact: bool = False) -> list[Array]:
    """The operands in their common dtype, which must not be complex."""
    arrays = promote(op, *operands, inexact=inexact)
    if arrays[0].dtype.kind == "c":
        raise DTypeError(f"{op}: complex arrays are not supported; use ts.real, ts.imag or ts.abs first")
    return arrays


def widened(op: str, x: ArrayLike) -> tuple[Array, DType]:
    """`x` as float32, and the dtype of the result, so that float16 is rounded only once."""
    (given,) = real(op, x, inexact=True)
    return cast(given, FLOAT32), given.dtype


def integer_array(op: str, name: str, value: ArrayLike) -> Array:
    x = as_array(value, op)
    if x.dtype.kind not in "iu" and x.size:
        raise DTypeError(f"{op}: {name} must be integers, not {x.dtype}; convert them with astype(ts.int32)")
    return x if x.dtype.kind in "iu" else cast(x, INT32)


def numbers(op: str, name: str, value: Any, shape: Shape = (), most: float = np.inf) -> Any:
    """An option known on the host, broadcast to `shape`, as a float or lists of them no larger than `most`."""
    try:
        found = np.broadcast_to(np.asarray(value, np.float64), shape)
    except ValueError:
        wanted = f"numbers of shape {shape}" if shape else "a number"
        raise ArgumentError(f"{op}: {name} must be {wanted}, not {value!r}") from None
    if not (abs(found) <= most).all():
        raise ArgumentError(f"{op}: {name} must lie between {-most} and {most}, not {value!r}")
    return found.tolist()


def per_channel(op: str, name: str, value: ArrayLike, shape: Shape, axis: int) -> Array:
    """A vector laid along `axis` of `shape`. A value of another rank must broadcast to `shape` as it is."""
    given = as_array(value, op)
    laid = ts.reshape(given, (given.size, *[1] * (len(shape) - 1 - axis))) if given.ndim == 1 else given
    if not fits(laid.shape, shape):
        raise ShapeError(
            f"{op}: {name} of shape {given.shape} does not fit {shape}; "
            f"give one value for each of the {shape[axis]} channels on axis {axis}"
        )
    return laid


def fits(shape: Shape, whole: Shape) -> bool:
    """Whether `shape` broadcasts to `whole`."""
    return len(shape) <= len(whole) and all(n in (1, m) for n, m in zip(shape[::-1], whole[::-1], strict=False))


def to_channels_last(op: str, x: Array, channels_first: bool, rank: int | None = None) -> Array:
    """A batch of images as (batch, *space, channels). `rank` is the number of spatial axes, if it is fixed."""
    if x.ndim < 3 or rank not in (None, x.ndim - 2):
        layout = "(batch, channels, *space)" if channels_first else "(batch, *space, channels)"
        advice = "; x[None] makes a batch of one" if x.ndim == (rank or 1) + 1 else ""
        raise ShapeError(
            f"{op}: the input has shape {x.shape}; give {layout} with {rank or 'one or more'} spatial axes{advice}"
        )
    return ts.permute_dims(x, (0, *range(2, x.ndim), 1)) if channels_first else x


def from_channels_last(x: Array, channels_first: bool) -> Array:
    return ts.permute_dims(x, (0, x.ndim - 1, *range(1, x.ndim - 1))) if channels_first else x


def padding_pairs(op: str, padding: Padding, rank: int, least: int | None = 0) -> list[Shape] | None:
    """(before, after) for each axis, or None where that depends on the sizes."""
    if isinstance(padding, str):
        mode = shapes.option(op, "padding", padding, ("valid", "same", "same_lower"))
        return [(0, 0)] * rank if mode == "valid" else None
    entries: list[Any] = [padding] * rank
    if isinstance(padding, Iterable) and getattr(padding, "ndim", 1) != 0:
        entries = list(padding)
    if len(entries) != rank:
        raise ArgumentError(
            f"{op}: padding {padding} does not fit {rank} spatial axes; give each a number or a (before, after) pair"
        )
    return [shapes.integers(op, "padding", entry, 2, least) for entry in entries]


def sliding_window(
    op: str,
    space: Shape,
    size: PerAxis,
    strides: PerAxis,
    padding: Padding,
    dilations: PerAxis,
    ceil_mode: bool = False,
    least_padding: int | None = 0,
) -> Window:
    """The window that a layer's options describe."""
    rank = len(space)
    options = {"the window's size": size, "strides": strides, "dilations": dilations}
    columns = [shapes.integers(op, name, value, rank, least=1) for name, value in options.items()]
    pairs = padding_pairs(op, padding, rank, least_padding)
    slides = []
    for axis, (n, taps, stride, dilation) in enumerate(zip(space, *columns, strict=True)):
        span = (taps - 1) * dilation + 1
        if pairs is None:
            total = max((ceil_div(n, stride) - 1) * stride + span - n, 0)
            before = (total + (padding == "same_lower")) // 2
            after = total - before
        else:
            before, after = pairs[axis]
        if (reach := abs(before) + n + abs(after) + stride + span) > MAX_ELEMENTS:
            raise LimitError(
                f"{op}: spatial axis {axis} reaches {reach:,} cells, past the limit of {MAX_ELEMENTS:,}; "
                "use smaller padding, strides and dilations"
            )
        room = before + n + after - span
        places = room // stride + 1
        if ceil_mode and room % stride and places * stride < before + n:  # an extra window must start in the image
            places += 1
        if places <= 0 < n:
            raise ShapeError(
                f"{op}: a window that spans {span} cells does not fit in {before + n + after} on spatial axis "
                f"{axis} of {space}; use a smaller window or more padding"
            )
        slides.append(Slide(n, max(places, 0), taps, stride, dilation, before, after))
    return Window(slides)
