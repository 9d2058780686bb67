"""Convolution, channels-last, in any number of dimensions: a matrix product whose rows are windows.

    images     (batch, *space, groups * depth)
    weights    (*size, depth, filters)
    features   (batch, *places, filters)

Each op computes one of the three from the other two, so each one's gradients are the other two ops.
Results keep the groups on an axis of their own, which makes it the product's batch.
"""

from twinshade.shared.definitions.forms import Contraction, Input
from twinshade.shared.definitions.op import op
from twinshade.shared.expressions.expr import Expr, Index
from twinshade.shared.expressions.simplify import select
from twinshade.shared.ops.windows import Window


@op
def conv(images: Input, weights: Input, window: Window, groups: int) -> Contraction:
    """The features, as (batch, *places, groups, filters / groups)."""
    depth, width = weights.shape[-2], weights.shape[-1] // groups

    def factors(index: Index, k: Index) -> tuple[Expr, Expr]:
        image, *place, group, own = index
        pixel = images.get((image, *window.source(tuple(place), k[:-1]), group * depth + k[-1]))
        return pixel, weights[*k, group * width + own]

    return Contraction((images.shape[0], *window.places, groups, width), images.dtype, (*window.size, depth), factors)


@op
def conv_transpose(features: Input, weights: Input, window: Window, groups: int) -> Contraction:
    """The images, as (batch, *space / strides, groups, *strides, depth).

    The cells within one stride read the same features through different taps, so they are columns of
    the product, and no time goes on the zeros between strides. The window's lengths and leading
    padding must be whole strides.
    """
    rank, depth, width = len(window), weights.shape[-2], weights.shape[-1] // groups

    def factors(index: Index, k: Index) -> tuple[Expr, Expr]:
        image, *block, group = index[: rank + 2]
        *phase, channel = index[rank + 2 :]
        cell = tuple(i * stride + r for i, r, stride in zip(block, phase, window.strides, strict=True))
        place, tap, falls = window.covering(cell, k[:-1])
        feature = group * width + k[-1]
        return features.get((image, *place, feature)), select(falls, weights[*tap, channel, feature], 0)

    blocks = [slide.length // slide.stride for slide in window]
    shape = (features.shape[0], *blocks, groups, *window.strides, depth)
    return Contraction(shape, features.dtype, (*window.overlaps, width), factors)


@op
def conv_weights(images: Input, features: Input, window: Window, groups: int) -> Contraction:
    """The weights, as (*size, depth, groups, filters / groups)."""
    depth, width = images.shape[-1] // groups, features.shape[-1] // groups

    def factors(index: Index, k: Index) -> tuple[Expr, Expr]:
        *tap, channel, group, own = index
        pixel = images.get((k[0], *window.source(k[1:], tuple(tap)), group * depth + channel))
        return pixel, features[*k, group * width + own]

    return Contraction((*window.size, depth, groups, width), images.dtype, features.shape[:-1], factors)
