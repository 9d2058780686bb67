"""Softmax and the norms. They are plain reductions and maps, in 32 bits or more, which the compiler fuses by rows."""

from math import prod

from twinshade import functions as xp
from twinshade.core.arrays import Array, ArrayLike
from twinshade.core.options import coefficient
from twinshade.functions.promotion import cast
from twinshade.functions.statistics import centered
from twinshade.nn.arguments import fits, per_channel, widened
from twinshade.nn.pooling import sum_pool
from twinshade.nn.shares import exponentials
from twinshade.shared import shapes
from twinshade.shared.errors import ShapeError
from twinshade.shared.shapes import Axes, Shape


def softmax(x: ArrayLike, axis: Axes = -1) -> Array:
    """Exponentials scaled to sum to 1 along `axis`.

    >>> ts.nn.softmax([1000.0, 1000.0]).tolist()
    [0.5, 0.5]
    """
    x, dtype = widened("softmax", x)
    axes = shapes.normal_axes("softmax", axis, x.ndim)
    powers, _ = exponentials(x, axes)
    return cast(powers / xp.sum(powers, axis=axes, keepdims=True), dtype)


def log_softmax(x: ArrayLike, axis: Axes = -1) -> Array:
    """The logarithm of `softmax`, which stays finite where that underflows.

    >>> ts.nn.log_softmax([0.0, -500.0]).tolist()
    [0.0, -500.0]
    """
    x, dtype = widened("log_softmax", x)
    axes = shapes.normal_axes("log_softmax", axis, x.ndim)
    powers, top = exponentials(x, axes)
    return cast(x - top - xp.log(xp.sum(powers, axis=axes, keepdims=True)), dtype)


def batch_norm(
    x: ArrayLike,
    mean: ArrayLike,
    variance: ArrayLike,
    scale: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    *,
    epsilon: float = 1e-5,
    axis: int = -1,
) -> Array:
    """`(x - mean) / sqrt(variance + epsilon) * scale + offset`, by the statistics given.

    Vectors lie along `axis`; arguments of another rank broadcast against `x`. To train, pass the batch's
    own `ts.mean` and `ts.var`.

    >>> ts.nn.batch_norm([[3.0, 8.0]], [1.0, 2.0], [4.0, 4.0], epsilon=0).tolist()
    [[1.0, 3.0]]
    """
    x, dtype = widened("batch_norm", x)
    axis = shapes.normal_axis("batch_norm", axis, x.ndim)

    def vector(name: str, value: ArrayLike) -> Array:
        return cast(per_channel("batch_norm", name, value, x.shape, axis), x.dtype)

    # The slope and the shift involve no pixel, so jit computes them once.
    deviation = xp.sqrt(vector("variance", variance) + coefficient("batch_norm", "epsilon", epsilon))
    slope = (1 if scale is None else vector("scale", scale)) / deviation
    shift = (0 if offset is None else vector("offset", offset)) - vector("mean", mean) * slope
    return cast(x * slope + shift, dtype)


def layer_norm(
    x: ArrayLike,
    scale: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    *,
    epsilon: float = 1e-5,
    axis: Axes = -1,
) -> Array:
    """Gives `x` mean 0 and variance 1 along `axis`, then applies `scale` and `offset`.

    These have the shape of the normalised axes, or else broadcast against `x`.

    >>> ts.nn.layer_norm([1.0, 5.0], epsilon=0).tolist()
    [-1.0, 1.0]
    """
    x, dtype = widened("layer_norm", x)
    axes = shapes.normal_axes("layer_norm", axis, x.ndim)
    return cast(_affine("layer_norm", _standardized("layer_norm", x, axes, epsilon), scale, offset, axes), dtype)


def rms_norm(x: ArrayLike, scale: ArrayLike | None = None, *, epsilon: float = 1e-5, axis: Axes = -1) -> Array:
    """Divides `x` by its root mean square along `axis`, then applies `scale` as `layer_norm` does.

    >>> ts.nn.rms_norm([2.0, -2.0], epsilon=0).tolist()
    [1.0, -1.0]
    """
    x, dtype = widened("rms_norm", x)
    axes = shapes.normal_axes("rms_norm", axis, x.ndim)
    return cast(_affine("rms_norm", _over_root_mean_square("rms_norm", x, axes, epsilon), scale, None, axes), dtype)


def group_norm(
    x: ArrayLike,
    groups: int,
    scale: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    *,
    epsilon: float = 1e-5,
    channels_first: bool = False,
) -> Array:
    """Normalises each image over space and each group of channels. `scale` and `offset` are per channel.

    >>> ts.nn.group_norm([[1.0, 5.0, 30.0, 10.0]], 2, epsilon=0).tolist()
    [[-1.0, 1.0, 1.0, -1.0]]
    """
    groups = shapes.integer("group_norm", "groups", groups, least=1)
    return _by_groups("group_norm", x, groups, scale, offset, epsilon, channels_first)


def instance_norm(
    x: ArrayLike,
    scale: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    *,
    epsilon: float = 1e-5,
    channels_first: bool = False,
) -> Array:
    """`group_norm` with a group for each channel.

    >>> ts.nn.instance_norm([[[1.0], [5.0]]], epsilon=0).tolist()
    [[[-1.0], [1.0]]]
    """
    return _by_groups("instance_norm", x, None, scale, offset, epsilon, channels_first)


def local_response_norm(
    x: ArrayLike, size: int, *, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0, axis: int = -1
) -> Array:
    """`x / (bias + alpha / size * s) ** beta`, where `s` sums the squares of `size` neighbours along `axis`.

    An even window reaches further forward than back, as in ONNX.

    >>> ts.nn.local_response_norm([1.0, 1.0], 3, alpha=3, beta=1, bias=2).tolist()
    [0.25, 0.25]
    """
    name = "local_response_norm"
    x, dtype = widened(name, x)
    axis, size = shapes.normal_axis(name, axis, x.ndim), shapes.integer(name, "size", size, least=1)
    rows = xp.reshape(x, (prod(x.shape[:axis]), x.shape[axis], prod(x.shape[axis + 1 :])))
    energy = xp.reshape(sum_pool(rows * rows, size, strides=1, padding="same"), x.shape)
    base = coefficient(name, "bias", bias) + coefficient(name, "alpha", alpha) / size * energy
    return cast(x * base ** -coefficient(name, "beta", beta), dtype)


def _by_groups(
    op: str,
    x: ArrayLike,
    groups: int | None,
    scale: ArrayLike | None,
    offset: ArrayLike | None,
    epsilon: float,
    channels_first: bool,
) -> Array:
    x, dtype = widened(op, x)
    if x.ndim < 2:
        raise ShapeError(f"{op}: the input has shape {x.shape}; give it a batch axis and a channel axis")
    axis = 1 if channels_first else x.ndim - 1
    channels = x.shape[axis]
    groups = groups or max(channels, 1)
    if channels % groups:
        raise ShapeError(f"{op}: {channels} channels do not split into {groups} groups; use a divisor")
    grouped = xp.reshape(x, (*x.shape[:axis], groups, channels // groups, *x.shape[axis + 1 :]))
    y = _standardized(op, grouped, tuple(a for a in range(1, grouped.ndim) if a != axis), epsilon)
    return cast(_affine(op, xp.reshape(y, x.shape), scale, offset, (axis,)), dtype)


def _over_root_mean_square(op: str, x: Array, axes: Shape, epsilon: float) -> Array:
    root = xp.sqrt(xp.mean(x * x, axis=axes, keepdims=True) + coefficient(op, "epsilon", epsilon))
    return x * (1 / root)  # a correctly rounded division costs as much as a dozen products


def _standardized(op: str, x: Array, axes: Shape, epsilon: float) -> Array:
    return _over_root_mean_square(op, centered(x, axes), axes, epsilon)


def _affine(op: str, x: Array, scale: ArrayLike | None, offset: ArrayLike | None, axes: Shape) -> Array:
    own = tuple(x.shape[axis] for axis in sorted(axes))

    def laid(name: str, value: ArrayLike) -> Array:
        value, _ = widened(op, value)
        if value.shape == own:
            return xp.reshape(value, [n if axis in axes else 1 for axis, n in enumerate(x.shape)])
        if not fits(value.shape, x.shape):
            raise ShapeError(f"{op}: {name} of shape {value.shape} does not fit {x.shape}; give it shape {own}")
        return value

    x = x if scale is None else x * laid("scale", scale)
    return x if offset is None else x + laid("offset", offset)
