"""Pools, and whatever else reduces the patches under a sliding window. Patches are a view, never stored."""

from math import prod

from twinshade import functions as xp
from twinshade.core.arrays import Array, ArrayLike, as_array
from twinshade.core.gradients import gradient
from twinshade.core.ops import apply
from twinshade.functions.promotion import cast
from twinshade.nn.arguments import from_channels_last, real, to_channels_last, widened
from twinshade.nn.windows import Padding, PerAxis, sliding_window
from twinshade.shared import dtypes, shapes
from twinshade.shared.definitions.op import Op
from twinshade.shared.errors import ShapeError
from twinshade.shared.ops import reductions, windows
from twinshade.shared.ops.windows import Slide, Window
from twinshade.shared.shapes import Shape

_TAPS = -2  # the axis of the patches that a pool reduces
_NOWHERE = 2**31 - 1
_MAX_TAPS = 32  # past this, windows that overlap are pooled an axis at a time


def max_pool(
    x: ArrayLike,
    size: PerAxis,
    *,
    strides: PerAxis | None = None,
    padding: Padding = "valid",
    dilations: PerAxis = 1,
    ceil_mode: bool = False,
    skip_nan: bool = False,
    channels_first: bool = False,
) -> Array:
    """The greatest value under a window, over any number of spatial axes.

    `strides` defaults to `size`; the other options are `conv`'s. `ceil_mode` keeps a last window that
    overhangs the padding, if it starts in the image. NaN wins unless `skip_nan`. The gradient goes to the
    first of equal values.

    >>> ts.nn.max_pool([[[1], [5], [2], [3]]], 2).tolist()
    [[[5], [3]]]
    """
    x, window = _layout("max_pool", x, size, strides, padding, dilations, ceil_mode, channels_first)
    for stage in _stages(window):
        x = _greatest(_candidates(x, stage, skip_nan))
    return from_channels_last(x, channels_first)


def max_pool_indices(
    x: ArrayLike,
    size: PerAxis,
    *,
    strides: PerAxis | None = None,
    padding: Padding = "valid",
    dilations: PerAxis = 1,
    ceil_mode: bool = False,
    skip_nan: bool = False,
    channels_first: bool = False,
) -> Array:
    """Where `max_pool` finds each value: its row-major number among the spatial cells, as in PyTorch.

    The first of equal values wins, and a window wholly in padding gives -1.

    >>> ts.nn.max_pool_indices([[[1], [5], [2], [3]]], 2).tolist()
    [[[1], [3]]]
    """
    x, window = _layout("max_pool_indices", x, size, strides, padding, dilations, ceil_mode, channels_first)
    values = _candidates(x, window, skip_nan)
    cells = _patches(xp.reshape(xp.arange(prod(window.space)), (1, *window.space, 1)), window, _NOWHERE)
    wins = (values == xp.expand_dims(_greatest(values), axis=_TAPS)) | xp.isnan(values)
    first = xp.min(xp.where(wins, cells, _NOWHERE), axis=_TAPS)
    return from_channels_last(xp.where(first == _NOWHERE, -1, first), channels_first)


def avg_pool(
    x: ArrayLike,
    size: PerAxis,
    *,
    strides: PerAxis | None = None,
    padding: Padding = "valid",
    dilations: PerAxis = 1,
    ceil_mode: bool = False,
    count_include_pad: bool = False,
    channels_first: bool = False,
) -> Array:
    """The mean under a window, with `max_pool`'s options.

    Padding counts as zeros with `count_include_pad`, and otherwise not at all. A window wholly in padding
    gives 0.

    >>> ts.nn.avg_pool([[[1.0], [5.0], [2.0]]], 2, padding="same").tolist()
    [[[3.0], [2.0]]]
    """
    x, dtype = widened("avg_pool", x)
    x, window = _layout("avg_pool", x, size, strides, padding, dilations, ceil_mode, channels_first)
    mean = _sums(x, window) / apply(windows.tap_counts, window, bool(count_include_pad))
    return from_channels_last(cast(mean, dtype), channels_first)


def sum_pool(
    x: ArrayLike,
    size: PerAxis,
    *,
    strides: PerAxis | None = None,
    padding: Padding = "valid",
    dilations: PerAxis = 1,
    ceil_mode: bool = False,
    channels_first: bool = False,
) -> Array:
    """The sum under a window, with `max_pool`'s options.

    >>> ts.nn.sum_pool([[[1], [5], [2]]], 2, strides=1).tolist()
    [[[6], [7]]]
    """
    x, window = _layout("sum_pool", x, size, strides, padding, dilations, ceil_mode, channels_first)
    return from_channels_last(_sums(x, window), channels_first)


def dilation(
    x: ArrayLike, weights: ArrayLike, *, strides: PerAxis = 1, padding: Padding = "valid", dilations: PerAxis = 1
) -> Array:
    """Grey-scale morphological dilation: the greatest of pixel plus weight under a window.

    `x` is (batch, *space, channels) and `weights` is (*size, channels). Integers give float32.

    >>> ts.nn.dilation([[[1.0], [5.0], [2.0]]], [[0.0], [1.0]]).tolist()
    [[[6.0], [5.0]]]
    """
    x, weights = real("dilation", x, weights, inexact=True)
    if weights.ndim != x.ndim - 1 or weights.shape[-1:] != x.shape[-1:]:
        raise ShapeError(
            f"dilation: weights of shape {weights.shape} do not fit an input of shape {x.shape}; "
            "give (*size, channels) for (batch, *space, channels)"
        )
    x, window = _layout("dilation", x, weights.shape[:-1], strides, padding, dilations)
    return _greatest(_candidates(x, window) + xp.reshape(weights, (prod(window.size), x.shape[-1])))


def unfold(
    x: ArrayLike, size: PerAxis, *, strides: PerAxis = 1, padding: Padding = "valid", dilations: PerAxis = 1
) -> Array:
    """The patches under a window: (batch, *space, channels) becomes (batch, *places, taps, channels).

    >>> ts.nn.unfold([[[1], [2], [3]]], 2)[0, :, :, 0].tolist()
    [[1, 2], [2, 3]]
    """
    return _patches(*_layout("unfold", x, size, strides, padding, dilations))


def fold(
    patches: ArrayLike,
    output_shape: PerAxis,
    size: PerAxis,
    *,
    strides: PerAxis = 1,
    padding: Padding = "valid",
    dilations: PerAxis = 1,
) -> Array:
    """The adjoint of `unfold`: adds patches up into images of the spatial `output_shape`.

    >>> ts.nn.fold(ts.nn.unfold([[[1], [2], [3]]], 2), 3, 2).tolist()
    [[[1], [4], [3]]]
    """
    patches = as_array(patches, "fold")
    space = shapes.integers("fold", "output_shape", output_shape, max(patches.ndim - 3, 1), least=0)
    window = sliding_window("fold", space, size, strides, padding, dilations)
    wanted = (*window.places, prod(window.size))
    if patches.shape[1:-1] != wanted:
        raise ShapeError(
            f"fold: patches of shape {patches.shape} do not fit {space}; give (batch, *{wanted}, channels)"
        )
    return apply(windows.overlap_add, patches, window)


def _layout(
    op: str,
    x: ArrayLike,
    size: PerAxis,
    strides: PerAxis | None,
    padding: Padding,
    dilations: PerAxis,
    ceil_mode: bool = False,
    channels_first: bool = False,
) -> tuple[Array, Window]:
    x = to_channels_last(op, real(op, x)[0], channels_first)
    return x, sliding_window(
        op, x.shape[1:-1], size, size if strides is None else strides, padding, dilations, ceil_mode
    )


def _patches(x: Array, window: Window, fill: float = 0) -> Array:
    return apply(windows.patches, x, as_array(fill, "unfold", x.dtype), window)


def _stages(window: Window) -> list[Window]:
    """Windows whose pools in turn make this one's. The last axis goes first, so ties break in row-major order."""
    if prod(window.size) <= _MAX_TAPS or prod(window.overlaps) == 1:
        return [window]

    def still(length: int) -> Slide:
        return Slide(length, places=length, size=1, stride=1, dilation=1, before=0, after=0)

    return [
        Window((*map(still, window.space[:axis]), window[axis], *map(still, window.places[axis + 1 :])))
        for axis in reversed(range(len(window)))
    ]


def _sums(x: Array, window: Window) -> Array:
    for stage in _stages(window):
        x = xp.sum(_patches(x, stage), axis=_TAPS)
    return x


def _candidates(x: Array, window: Window, skip_nan: bool = False) -> Array:
    """Patches in which what must not be the greatest is the least value there is."""
    least = dtypes.extremes(x.dtype)[0]
    values = _patches(x, window, least)
    return xp.where(xp.isnan(values), least, values) if skip_nan and x.dtype.kind == "f" else values


_max_pool = Op(reductions.max.build, "max_pool")  # an op of its own because `max` shares its gradient among ties


def _greatest(patches: Array) -> Array:
    return apply(_max_pool, patches, (patches.ndim + _TAPS,))


@gradient(_max_pool)
def _max_pool_gradient(g: Array, y: Array, patches: Array, axes: Shape) -> Array:
    is_first = xp.argmax(patches, axis=_TAPS, keepdims=True) == xp.arange(patches.shape[_TAPS])[:, None]
    return xp.where(is_first, xp.expand_dims(g, axis=_TAPS), 0)


@gradient(windows.patches, None)
def _patches_gradient(position: int, g: Array, y: Array, x: Array, fill: Array, window: Window) -> Array:
    return g * _patches(xp.zeros_like(x), window, 1) if position else apply(windows.overlap_add, g, window)


@gradient(windows.overlap_add)
def _overlap_add_gradient(g: Array, y: Array, patches: Array, window: Window) -> Array:
    return _patches(g, window)
