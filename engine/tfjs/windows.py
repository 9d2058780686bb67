"""TF.js's attributes for a sliding window, turned into the options of `ts.nn`."""

import math
from collections.abc import Callable
from typing import Literal, NotRequired, TypedDict

from twinshade.arrays import Array
from twinshade.nn.arguments import Padding, from_channels_last, to_channels_last
from twinshade.shared import shapes
from twinshade.shared.errors import ArgumentError
from twinshade.shared.shapes import Shape
from twinshade.tfjs.conventions import check_rank
from twinshade.tfjs.signatures import Integers, Pairs

_ROUNDINGS: dict[str, Callable[[float], int]] = {
    "floor": math.floor,
    "ceil": math.ceil,
    "round": lambda value: math.floor(value + 0.5),
}


class Window(TypedDict):
    """`pad` as pairs has one for every axis, in the order of `data_format`."""

    strides: Integers
    pad: Literal["same", "valid"] | int | Pairs
    dilations: NotRequired[Integers]
    dim_rounding_mode: NotRequired[Literal["floor", "round", "ceil"]]
    data_format: NotRequired[Literal["NHWC", "NCHW", "NDHWC", "NCDHW"]]


def is_channels_first(window: Window) -> bool:
    return window.get("data_format") in ("NCHW", "NCDHW")


def slide(layer: Callable[..., Array], rank: int, x: Array, size: Integers | Shape, window: Window) -> Array:
    """A channels-last `layer(x, strides=, padding=, dilations=)` over `rank` spatial axes, in `x`'s own format."""
    check_rank(rank + 2, x=x)
    x = to_channels_last("window", x, is_channels_first(window))
    sizes, strides, dilations = (
        shapes.integers("window", name, value, rank, least=1)
        for name, value in (("size", size), ("strides", window["strides"]), ("dilations", window.get("dilations", 1)))
    )
    spans = tuple((n - 1) * dilation + 1 for n, dilation in zip(sizes, dilations, strict=True))
    y = layer(x, strides=strides, padding=_padding(window, x.shape[1:-1], spans, strides), dilations=dilations)
    return from_channels_last(y, is_channels_first(window))


def _padding(window: Window, space: Shape, spans: Shape, strides: Shape) -> Padding:
    """Where the number of windows is rounded up, the last one gets the padding that it lacks."""
    pad, mode = window["pad"], window.get("dim_rounding_mode")
    if isinstance(pad, str):
        if mode is not None:
            raise ArgumentError(f"dimRoundingMode {mode!r} needs numbers for pad, not {pad!r}")
        return pad
    pairs = [[pad, pad]] * len(space) if isinstance(pad, int) else _spatial_pairs(pad, len(space), window)
    padding = []
    for n, span, stride, (before, after) in zip(space, spans, strides, pairs, strict=True):
        room = before + n + after - span
        padding.append((before, after + max(_ROUNDINGS[mode or "floor"](room / stride) * stride - room, 0)))
    return padding


def _spatial_pairs(pad: Pairs, rank: int, window: Window) -> Pairs:
    first = 2 if is_channels_first(window) else 1
    if [len(pair) for pair in pad] != [2] * (rank + 2) or pad[:first] + pad[first + rank :] != [[0, 0]] * 2:
        raise ArgumentError(f"pad is {pad}; give {rank + 2} pairs, with [0, 0] for the batch and the channels")
    return pad[first : first + rank]
