"""Activations. Each keeps NaN, overflows nowhere inside its formula, and has PyTorch's gradient at its kinks."""

import math

from twinshade import functions as xp
from twinshade.core.arrays import Array, ArrayLike
from twinshade.core.gradients import gradient
from twinshade.core.ops import apply
from twinshade.core.options import coefficient
from twinshade.functions.pointwise import ANY, elementwise
from twinshade.functions.promotion import cast
from twinshade.functions.transcendental import logistic
from twinshade.nn.arguments import real, widened
from twinshade.shared import shapes
from twinshade.shared.errors import ShapeError
from twinshade.shared.expressions import maths, scalar
from twinshade.shared.ops.elementwise import pointwise

_relu = pointwise("relu", lambda x: scalar.maximum(x, 0))
# `x > 0` without its test for NaN, which costs the cpu backend a third more, where either answer will do.
# It must not choose between `x` and 0: Mesa makes that a `min`, which drops NaN.
_is_positive = elementwise("is_positive", lambda x: x > 0, takes=ANY)


def relu(x: ArrayLike) -> Array:
    """`maximum(x, 0)`.

    >>> ts.nn.relu([-1.0, 2.0]).tolist()
    [0.0, 2.0]
    """
    return apply(_relu, *real("relu", x))


@gradient(_relu)
def _relu_gradient(g: Array, y: Array, x: Array) -> Array:
    return xp.where(_is_positive(y), g, 0)  # from the result, so that the input need not be stored


def relu6(x: ArrayLike) -> Array:
    """`x` held between 0 and 6.

    >>> ts.nn.relu6([-1.0, 2.0, 9.0]).tolist()
    [0.0, 2.0, 6.0]
    """
    return _held(real("relu6", x)[0], 6)


def _held(x: Array, most: int) -> Array:
    return xp.where(x >= most, most, relu(x))  # both test the same x for NaN


def leaky_relu(x: ArrayLike, alpha: float = 0.01) -> Array:
    """`x` where it is positive, and `alpha * x` elsewhere.

    >>> ts.nn.leaky_relu([-4.0, 2.0], 0.25).tolist()
    [-1.0, 2.0]
    """
    return prelu(*real("leaky_relu", x, alpha, inexact=True))


def prelu(x: ArrayLike, alpha: ArrayLike) -> Array:
    """`leaky_relu` with an array of slopes, which broadcasts against `x`.

    >>> ts.nn.prelu([-4.0, -4.0], [0.25, 0.5]).tolist()
    [-1.0, -2.0]
    """
    x, alpha = real("prelu", x, alpha)
    shapes.broadcast("prelu", x.shape, alpha.shape)
    return xp.where(_is_positive(x), x, alpha * x)


def elu(x: ArrayLike, alpha: float = 1.0) -> Array:
    """`x` where it is positive, and `alpha * expm1(x)` elsewhere.

    >>> ts.nn.elu([-100.0, 2.0]).tolist()
    [-1.0, 2.0]
    """
    x, dtype = widened("elu", x)
    slope = coefficient("elu", "alpha", alpha)
    is_positive = x > 0
    return cast(xp.where(is_positive, x, slope * xp.expm1(xp.where(is_positive, 0, x))), dtype)


def celu(x: ArrayLike, alpha: float = 1.0) -> Array:
    """`x` where it is positive, and `alpha * expm1(x / alpha)` elsewhere.

    >>> ts.nn.celu([-100.0, 2.0], 2.0).tolist()
    [-2.0, 2.0]
    """
    x, dtype = widened("celu", x)
    width = coefficient("celu", "alpha", alpha)
    is_positive = x > 0
    return cast(xp.where(is_positive, x, width * xp.expm1(xp.where(is_positive, 0, x) / width)), dtype)


def selu(x: ArrayLike, alpha: float = 1.6732632423543772, scale: float = 1.0507009873554805) -> Array:
    """`scale * elu(x, alpha)`, by default with the constants that keep a layer's mean and variance.

    >>> round(float(ts.nn.selu(1.0)), 4)
    1.0507
    """
    x, dtype = widened("selu", x)
    return cast(coefficient("selu", "scale", scale) * elu(x, alpha), dtype)


_sigmoid = pointwise("sigmoid", maths.sigmoid)


def sigmoid(x: ArrayLike) -> Array:
    """`1 / (1 + exp(-x))`.

    >>> ts.nn.sigmoid([-200.0, 0.0, 200.0]).tolist()
    [0.0, 0.5, 1.0]
    """
    return apply(_sigmoid, *real("sigmoid", x, inexact=True))


@gradient(_sigmoid)
def _sigmoid_gradient(g: Array, y: Array, x: Array) -> Array:
    return g * y * (1 - y)


def log_sigmoid(x: ArrayLike) -> Array:
    """The logarithm of `sigmoid`, which stays finite where that underflows.

    >>> float(ts.nn.log_sigmoid(-200.0))
    -200.0
    """
    return -softplus(-real("log_sigmoid", x, inexact=True)[0])


def hard_sigmoid(x: ArrayLike, alpha: float = 1 / 6, beta: float = 0.5) -> Array:
    """`alpha * x + beta` held between 0 and 1.

    >>> ts.nn.hard_sigmoid([-4.0, 0.0, 4.0]).tolist()
    [0.0, 0.5, 1.0]
    """
    x, dtype = widened("hard_sigmoid", x)
    line = coefficient("hard_sigmoid", "alpha", alpha) * x + coefficient("hard_sigmoid", "beta", beta)
    return cast(_held(line, 1), dtype)


def silu(x: ArrayLike) -> Array:
    """`x * sigmoid(x)`, also known as swish.

    >>> ts.nn.silu([0.0, 200.0]).tolist()
    [0.0, 200.0]
    """
    x, dtype = widened("silu", x)
    return cast(x * sigmoid(x), dtype)


def hard_swish(x: ArrayLike) -> Array:
    """`x * hard_sigmoid(x)`.

    >>> ts.nn.hard_swish([0.0, 4.0]).tolist()
    [0.0, 4.0]
    """
    x, dtype = widened("hard_swish", x)
    return cast(x * hard_sigmoid(x), dtype)


_normal_cdf = pointwise("normal_cdf", maths.normal_cdf)


@gradient(_normal_cdf)
def _normal_cdf_gradient(g: Array, y: Array, x: Array) -> Array:
    return g * (xp.exp(-0.5 * x * x) / math.sqrt(math.tau))


_LINEAR, _CUBIC = math.sqrt(8 / math.pi), 0.044715
_tanh_cdf = pointwise("tanh_cdf", lambda x: maths.sigmoid(_LINEAR * x * (1 + _CUBIC * x * x)))


@gradient(_tanh_cdf)
def _tanh_cdf_gradient(g: Array, y: Array, x: Array) -> Array:
    held = xp.clip(x, -20, 20)  # the slope is 0 by there, and must not meet a square that overflows
    return g * (y * (1 - y) * (_LINEAR + 3 * _LINEAR * _CUBIC * xp.square(held)))


def gelu(x: ArrayLike, approximate: bool = False) -> Array:
    """`x` times the normal distribution function of `x`, or with `approximate` its tanh form.

    >>> round(float(ts.nn.gelu(1.0)), 4)
    0.8413
    """
    x, dtype = widened("gelu", x)
    if approximate and approximate != "none":  # PyTorch's word for the exact form is truthy
        return cast(x * apply(_tanh_cdf, x), dtype)
    return cast(x * apply(_normal_cdf, x), dtype)


_softplus = pointwise("softplus", maths.softplus)


def softplus(x: ArrayLike) -> Array:
    """`log(1 + exp(x))`.

    >>> ts.nn.softplus([-200.0, 200.0]).tolist()
    [0.0, 200.0]
    """
    return apply(_softplus, *real("softplus", x, inexact=True))


@gradient(_softplus)
def _softplus_gradient(g: Array, y: Array, x: Array) -> Array:
    return g * logistic(x)


def mish(x: ArrayLike) -> Array:
    """`x * tanh(softplus(x))`.

    >>> round(float(ts.nn.mish(1.0)), 4)
    0.8651
    """
    x, dtype = widened("mish", x)
    return cast(x * xp.tanh(softplus(x)), dtype)


_softsign = pointwise("softsign", lambda x: scalar.divide(x, 1 + abs(x)))


def softsign(x: ArrayLike) -> Array:
    """`x / (1 + abs(x))`.

    >>> ts.nn.softsign([-1.0, 3.0]).tolist()
    [-0.5, 0.75]
    """
    x, dtype = widened("softsign", x)
    return cast(apply(_softsign, x), dtype)


@gradient(_softsign)
def _softsign_gradient(g: Array, y: Array, x: Array) -> Array:
    divisor = 1 + xp.abs(x)
    return g / divisor / divisor  # the two terms of the quotient's own rule cancel for a large x


def glu(x: ArrayLike, axis: int = -1) -> Array:
    """The first half of `x` along `axis`, times the sigmoid of the second half.

    >>> ts.nn.glu([4.0, 0.0]).tolist()
    [2.0]
    """
    x, dtype = widened("glu", x)
    axis = shapes.normal_axis("glu", axis, x.ndim)
    if x.shape[axis] % 2:
        raise ShapeError(f"glu: axis {axis} of {x.shape} has no halves; give it an even length")
    values, gates = xp.split(x, 2, axis=axis)
    return cast(values * sigmoid(gates), dtype)
