"""TF.js's attributes for a sliding window, turned into the options of `ts.nn`."""

import math
from collections.abc import Callable
from typing import Literal, NotRequired, TypedDict

from twinshade.core.arrays import Array
from twinshade.nn.arguments import from_channels_last, to_channels_last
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
    """`pad` as pairs has one for every axis, in the order of `data_format`; only the spatial ones count."""

    strides: Integers
    pad: Literal["same", "valid"] | int | Pairs
    dilations: NotRequired[Integers]
    dim_rounding_mode: NotRequired[Literal["floor", "round", "ceil"]]
    data_format: NotRequired[Literal["NHWC", "NCHW", "NDHWC", "NCDHW"]]


def is_channels_first(window: Window) -> bool:
    return window.get("data_format") in ("NCHW", "NCDHW")


def slide(layer: Callable[..., Array], rank: int, x: Array, size: Integers | Shape, window: Window) -> Array:
    """A channels-last `layer(x, strides=, padding=, dilations=)` over `rank` spatial axes, in `x`'s own format.

    Where no window fits, the result is empty.
    """
    check_rank(rank + 2, x=x)
    x = to_channels_last("window", x, is_channels_first(window))
    sizes, strides, dilations = (
        shapes.integers("window", name, value, rank, least=1)
        for name, value in (("size", size), ("strides", window["strides"]), ("dilations", window.get("dilations", 1)))
    )
    mode = window.get("dim_rounding_mode")
    if mode is not None and isinstance(window["pad"], str):
        raise ArgumentError(f"dimRoundingMode {mode!r} needs numbers for pad, not {window['pad']!r}")
    padding, kept = [], [slice(None)]
    for axis, (before, after) in enumerate([] if window["pad"] == "same" else _pairs(window, rank)):
        room = before + x.shape[axis + 1] + after - (sizes[axis] - 1) * dilations[axis] - 1
        steps = _ROUNDINGS[mode or "floor"](room / strides[axis])
        # The last window gets the padding that it lacks. If there should be none at all, it is then dropped.
        padding.append((before, after + max(max(steps, 0) * strides[axis] - room, 0)))
        kept.append(slice(0 if steps < 0 else None))
    y = layer(x, strides=strides, padding=padding or "same", dilations=dilations)
    return from_channels_last(y[tuple(kept)], is_channels_first(window))


def _pairs(window: Window, rank: int) -> Pairs:
    """The padding before and after each spatial axis, unless it is "same"."""
    pad = window["pad"]
    if not isinstance(pad, list):
        return [[pad if isinstance(pad, int) else 0] * 2] * rank
    if [len(pair) for pair in pad] != [2] * (rank + 2):
        raise ArgumentError(f"pad is {pad}; give {rank + 2} pairs, those of the batch and the channels among them")
    return pad[2:] if is_channels_first(window) else pad[1:-1]
