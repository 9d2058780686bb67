"""From a layer's size, strides, padding and dilations to its sliding window."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from twinshade.shared import shapes
from twinshade.shared.errors import ArgumentError, LimitError, ShapeError
from twinshade.shared.ops.windows import Slide, Window
from twinshade.shared.shapes import MAX_ELEMENTS, Shape, ceil_div

PerAxis: TypeAlias = int | Sequence[int]
Padding: TypeAlias = str | int | Sequence[int | Sequence[int]]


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
        if ceil_mode and span >= stride + after:  # then any last window starts in the image, whatever its size
            places = ceil_div(room, stride) + 1
        elif ceil_mode and room % stride and places * stride < before + n:  # an extra window must start in the image
            places += 1
        if places <= 0 < n:
            raise ShapeError(
                f"{op}: a window that spans {span} cells does not fit in {before + n + after} on spatial axis "
                f"{axis} of {space}; use a smaller window or more padding"
            )
        slides.append(Slide(n, max(places, 0), taps, stride, dilation, before, after))
    return Window(slides)
