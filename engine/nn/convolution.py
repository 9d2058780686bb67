"""Convolutions, ordinary and transposed. They run channels-last; the other layout is a view on each side."""

from twinshade import functions as xp
from twinshade.core.arrays import Array, ArrayLike
from twinshade.core.gradients import gradient
from twinshade.core.ops import apply
from twinshade.functions.promotion import cast
from twinshade.nn.arguments import from_channels_last, per_channel, real, to_channels_last
from twinshade.nn.windows import Padding, PerAxis, padding_pairs, sliding_window
from twinshade.shared import shapes
from twinshade.shared.dtypes import BOOL, INT32
from twinshade.shared.errors import ShapeError
from twinshade.shared.ops import convolution as ops
from twinshade.shared.ops.windows import Window
from twinshade.shared.shapes import Shape, round_up


def conv(
    x: ArrayLike,
    weights: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    strides: PerAxis = 1,
    padding: Padding = "valid",
    dilations: PerAxis = 1,
    groups: int = 1,
    channels_first: bool = False,
) -> Array:
    """Cross-correlates a batch of images with filters, over any number of spatial axes.

    `x` is (batch, *space, channels) and `weights` is (*size, channels / groups, filters). With
    `channels_first` they are PyTorch's (batch, channels, *space) and (filters, channels / groups, *size).
    `padding` is "valid", "same" (an odd cell goes at the end), "same_lower" (at the start), a number, or
    for each axis a number or a (before, after) pair.

    >>> ts.nn.conv(ts.ones((1, 8, 8, 4)), ts.ones((3, 3, 2, 6)), strides=2, padding="same", groups=2).shape
    (1, 4, 4, 6)
    """
    return _convolve("conv", None, x, weights, bias, strides, padding, dilations, groups, channels_first)


def conv1d(
    x: ArrayLike,
    weights: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    strides: PerAxis = 1,
    padding: Padding = "valid",
    dilations: PerAxis = 1,
    groups: int = 1,
    channels_first: bool = False,
) -> Array:
    """`conv` of (batch, width, channels) by (width, channels / groups, filters).

    >>> ts.nn.conv1d([[[1.0], [2.0], [4.0]]], [[[-1.0]], [[1.0]]]).tolist()
    [[[1.0], [2.0]]]
    """
    return _convolve("conv1d", 1, x, weights, bias, strides, padding, dilations, groups, channels_first)


def conv2d(
    x: ArrayLike,
    weights: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    strides: PerAxis = 1,
    padding: Padding = "valid",
    dilations: PerAxis = 1,
    groups: int = 1,
    channels_first: bool = False,
) -> Array:
    """`conv` of NHWC images by HWIO weights, or with `channels_first` of NCHW by OIHW.

    >>> ts.nn.conv2d(ts.ones((1, 3, 8, 8)), ts.ones((16, 3, 3, 3)), padding=1, channels_first=True).shape
    (1, 16, 8, 8)
    """
    return _convolve("conv2d", 2, x, weights, bias, strides, padding, dilations, groups, channels_first)


def conv3d(
    x: ArrayLike,
    weights: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    strides: PerAxis = 1,
    padding: Padding = "valid",
    dilations: PerAxis = 1,
    groups: int = 1,
    channels_first: bool = False,
) -> Array:
    """`conv` of NDHWC volumes by DHWIO weights, or with `channels_first` of NCDHW by OIDHW.

    >>> ts.nn.conv3d(ts.ones((1, 4, 4, 4, 2)), ts.ones((3, 3, 3, 2, 5))).shape
    (1, 2, 2, 2, 5)
    """
    return _convolve("conv3d", 3, x, weights, bias, strides, padding, dilations, groups, channels_first)


def depthwise_conv(
    x: ArrayLike,
    weights: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    strides: PerAxis = 1,
    padding: Padding = "valid",
    dilations: PerAxis = 1,
    channels_first: bool = False,
) -> Array:
    """`conv` with a group for each channel.

    `weights` is (*size, channels, multiplier), or with `channels_first` (channels * multiplier, 1, *size).

    >>> ts.nn.depthwise_conv(ts.ones((1, 5, 5, 3)), ts.ones((3, 3, 3, 2))).shape
    (1, 3, 3, 6)
    """
    name = "depthwise_conv"
    x, weights = real(name, x, weights)
    channels = to_channels_last(name, x, channels_first).shape[-1]
    if not channels_first:
        if weights.ndim != x.ndim or weights.shape[-2] != channels:
            raise ShapeError(
                f"{name}: weights of shape {weights.shape} do not fit an input of shape {x.shape}; "
                f"give (*size, {channels}, multiplier)"
            )
        weights = xp.reshape(weights, (*weights.shape[:-2], 1, channels * weights.shape[-1]))
    return _convolve(name, None, x, weights, bias, strides, padding, dilations, channels, channels_first)


def conv_transpose(
    x: ArrayLike,
    weights: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    strides: PerAxis = 1,
    padding: Padding = "valid",
    dilations: PerAxis = 1,
    groups: int = 1,
    output_padding: PerAxis = 0,
    output_shape: PerAxis | None = None,
    channels_first: bool = False,
) -> Array:
    """The adjoint of `conv` with the same weights and options, over any number of spatial axes.

    So `weights` is (*size, outputs / groups, inputs), or with `channels_first` (inputs, outputs / groups,
    *size). Padding crops the result, and negative padding extends it. A strided `conv` maps several sizes
    to one: choose among them by the spatial `output_shape`, or add `output_padding` to the default, which
    is the input's size times the stride for "same" and otherwise the smallest. Beside `output_shape`,
    `output_padding` is ignored.

    >>> ts.nn.conv_transpose([[[1.0], [2.0]]], ts.ones((3, 1, 1)), strides=2)[0, :, 0].tolist()
    [1.0, 1.0, 3.0, 2.0, 2.0]
    """
    name = "conv_transpose"
    x, weights, groups = _operands(name, None, x, weights, groups, channels_first)
    places, size, rank = x.shape[1:-1], weights.shape[:-2], x.ndim - 2
    if x.shape[-1] != weights.shape[-1]:
        raise ShapeError(
            f"{name}: the input has {x.shape[-1]} channels but the weights take {weights.shape[-1]}; "
            f"give weights whose {'first' if channels_first else 'last'} axis is {x.shape[-1]}"
        )
    if output_shape is None:
        smallest = _transposed_shape(name, places, size, strides, padding, dilations)
        extra = shapes.integers(name, "output_padding", output_padding, rank, least=0)
        space = tuple(n + more for n, more in zip(smallest, extra, strict=True))
        window = sliding_window(name, smallest, size, strides, padding, dilations, least_padding=None)
        window = Window(s._replace(length=n, places=m) for s, n, m in zip(window, space, places, strict=True))
    else:
        space = shapes.integers(name, "output_shape", output_shape, rank, least=0)
        window = sliding_window(name, space, size, strides, padding, dilations, least_padding=None)
        if window.places != places:
            raise ShapeError(
                f"{name}: conv maps output_shape {space} to {window.places}, not to the input's {places}; "
                "change it, or the padding"
            )
    return _finish(name, _images(x, weights, window, groups), bias, channels_first)


def _transposed_shape(
    op: str, places: Shape, size: Shape, strides: PerAxis, padding: Padding, dilations: PerAxis
) -> Shape:
    rank = len(places)
    steps = shapes.integers(op, "strides", strides, rank, least=1)
    gaps = shapes.integers(op, "dilations", dilations, rank, least=1)
    pairs = padding_pairs(op, padding, rank, least=None)
    if pairs is None:
        return tuple(n * stride for n, stride in zip(places, steps, strict=True))
    space = tuple(
        (n - 1) * stride + (taps - 1) * gap + 1 - sum(pair) if n else 0
        for n, taps, stride, gap, pair in zip(places, size, steps, gaps, pairs, strict=True)
    )
    if min(space) < 0:
        raise ShapeError(f"{op}: padding {padding} leaves a result of size {space}; use less")
    return space


def _convolve(
    op: str,
    rank: int | None,
    x: ArrayLike,
    weights: ArrayLike,
    bias: ArrayLike | None,
    strides: PerAxis,
    padding: Padding,
    dilations: PerAxis,
    groups: int,
    channels_first: bool,
) -> Array:
    x, weights, groups = _operands(op, rank, x, weights, groups, channels_first)
    if x.shape[-1] != weights.shape[-2] * groups:
        layout = "(filters, channels / groups, *size)" if channels_first else "(*size, channels / groups, filters)"
        raise ShapeError(
            f"{op}: the input has {x.shape[-1]} channels but the weights take {weights.shape[-2]} in each of "
            f"{groups} groups; with channels_first={channels_first}, give weights as {layout}"
        )
    window = sliding_window(op, x.shape[1:-1], weights.shape[:-2], strides, padding, dilations)
    return _finish(op, _features(x, weights, window, groups), bias, channels_first)


def _operands(
    op: str, rank: int | None, x: ArrayLike, weights: ArrayLike, groups: int, channels_first: bool
) -> tuple[Array, Array, int]:
    """The input and the weights, channels-last and of one dtype, and the number of groups."""
    x, weights = (cast(a, INT32) if a.dtype is BOOL else a for a in real(op, x, weights))
    x = to_channels_last(op, x, channels_first, rank)
    if weights.ndim != x.ndim:
        raise ShapeError(f"{op}: the weights have shape {weights.shape}; give them {x.ndim} axes, as the input has")
    if channels_first:
        weights = xp.permute_dims(weights, (*range(2, x.ndim), 1, 0))
    groups = shapes.integer(op, "groups", groups, least=1)
    if weights.shape[-1] % groups:
        raise ShapeError(f"{op}: {weights.shape[-1]} filters do not split into {groups} groups; use a divisor")
    return x, weights, groups


def _finish(op: str, y: Array, bias: ArrayLike | None, channels_first: bool) -> Array:
    if bias is not None:
        y = y + per_channel(op, "bias", bias, y.shape, y.ndim - 1)
    return from_channels_last(y, channels_first)


def _join_groups(x: Array) -> Array:
    return xp.reshape(x, (*x.shape[:-2], x.shape[-2] * x.shape[-1]))


def _features(images: Array, weights: Array, window: Window, groups: int) -> Array:
    return _join_groups(apply(ops.conv, *real("conv", images, weights), window, groups))


def _weights(images: Array, features: Array, window: Window, groups: int) -> Array:
    return _join_groups(apply(ops.conv_weights, *real("conv", images, features), window, groups))


def _images(features: Array, weights: Array, window: Window, groups: int) -> Array:
    """The transposed convolution, computed out to whole strides and then cropped."""
    extras = [s.before % s.stride for s in window]
    whole = Window(
        s._replace(length=round_up(s.length + extra, s.stride), before=s.before - extra)
        for s, extra in zip(window, extras, strict=True)
    )
    images = _interleave(apply(ops.conv_transpose, *real("conv", features, weights), whole, groups), whole)
    return images[:, *(slice(extra, extra + n) for extra, n in zip(extras, window.space, strict=True))]


def _interleave(phases: Array, window: Window) -> Array:
    """(batch, *blocks, groups, *strides, depth) as (batch, *space, channels)."""
    rank, (batch, *_, depth) = len(window), phases.shape
    pairs = (axis for block in range(1, rank + 1) for axis in (block, block + rank + 1))
    ordered = xp.permute_dims(phases, (0, *pairs, rank + 1, phases.ndim - 1))
    return xp.reshape(ordered, (batch, *window.space, phases.shape[rank + 1] * depth))


@gradient(ops.conv, None)
def _conv_gradient(position: int, g: Array, y: Array, x: Array, weights: Array, window: Window, groups: int) -> Array:
    g = _join_groups(g)
    return _weights(x, g, window, groups) if position else _images(g, weights, window, groups)


@gradient(ops.conv_transpose, None)
def _conv_transpose_gradient(
    position: int, g: Array, y: Array, features: Array, weights: Array, window: Window, groups: int
) -> Array:
    g = _interleave(g, window)
    return _weights(g, features, window, groups) if position else _features(g, weights, window, groups)


@gradient(ops.conv_weights, None)
def _conv_weights_gradient(
    position: int, g: Array, y: Array, x: Array, features: Array, window: Window, groups: int
) -> Array:
    g = _join_groups(g)
    return _features(x, g, window, groups) if position else _images(features, g, window, groups)
