"""Products and normalisations."""

from collections.abc import Sequence
from typing import Any

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.importers.arithmetic import plus
from twinshade.importers.pytorch.lowering import lower_all, lowers, refuse
from twinshade.shared.dtypes import DType

Maybe = Array | None


def _add_product(c: Array, product: Array, beta: Any, alpha: Any) -> Array:
    """With a `beta` of 0, not even NaN in `c` counts."""
    return plus(product if alpha == 1 else product * alpha, None if beta == 0 else c if beta == 1 else c * beta)


lower_all(
    {
        "mm bmm mv dot matmul.default _int_mm": lambda a, b: a @ b,
        "linear.default": lambda x, weights, bias: plus(x @ weights.T, bias),
        "addmm baddbmm": lambda c, a, b, *, beta, alpha: _add_product(c, a @ b, beta, alpha),
        "addbmm": lambda c, a, b, *, beta, alpha: _add_product(c, ts.sum(a @ b, axis=0), beta, alpha),
    },
    "promoted",
)


@lowers("_trilinear", "promoted")
def trilinear(a: Array, b: Array, c: Array, *lists: Any) -> Array:
    """Each operand lacks the axes in one of the first three lists, and the product is summed over the fourth."""
    rank = a.ndim + len(lists[0])
    labels = [[axis for axis in range(rank) if axis not in absent] for absent in lists[:4]]
    return ts.einsum(a, labels[0], b, labels[1], c, labels[2], labels[3])


@lowers("grouped_mm_fallback", namespace="transformers")
@lowers("_grouped_mm")
def grouped_product(x: Array, weights: Array, ends: Maybe, bias: Maybe = None, name: str | None = None) -> Array:
    """A mixture of experts, in which each run of rows has its own matrix. Every row meets all, so no size is read."""
    if ends is None or bias is not None or (x.ndim, weights.ndim) != (2, 3):
        raise refuse("a grouped product with a bias, or whose groups are not runs of rows,")
    groups = ts.searchsorted(ends, ts.arange(x.shape[0]), side="right")
    return ts.sum(ts.where((groups == ts.arange(ends.size)[:, None])[..., None], x @ weights, 0), axis=0)


@lowers("grouped_mm_fallback_backward", namespace="transformers")
def grouped_product_backward(x: Array, weights: Array, ends: Array, g: Array) -> Any:
    return ts.vjp(lambda x, weights: grouped_product(x, weights, ends), x, weights)[1](g)


def _last(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(range(-len(shape), 0))


def _statistics(x: Array, axes: Any, epsilon: float) -> tuple[Array, Array]:
    return ts.mean(x, axis=axes, keepdims=True), ts.rsqrt(ts.var(x, axis=axes, keepdims=True) + epsilon)


@lowers("native_layer_norm", "promoted")
def layer_norm(
    x: Array, shape: Sequence[int], scale: Maybe, offset: Maybe, epsilon: float, *, used: Sequence[bool]
) -> tuple[Array, ...]:
    y = ts.nn.layer_norm(x, scale, offset, epsilon=epsilon, axis=_last(shape))
    return y, *(_statistics(x, _last(shape), epsilon) if any(used[1:]) else ())


@lowers("rms_norm.default", "promoted")
def rms_norm(x: Array, shape: Sequence[int], scale: Maybe, epsilon: float | None, *, dtype: DType) -> Array:
    default = 2.0**-52 if dtype.itemsize == 8 else 2.0**-23
    return ts.nn.rms_norm(x, scale, epsilon=default if epsilon is None else epsilon, axis=_last(shape))


@lowers("native_group_norm", "promoted")
def group_norm(
    x: Array, scale: Maybe, offset: Maybe, batch: int, channels: int, cells: int, groups: int, epsilon: float,
    *, used: Sequence[bool],
) -> tuple[Array, ...]:  # fmt: skip
    y = ts.nn.group_norm(x, groups, scale, offset, epsilon=epsilon, channels_first=True)
    statistics = _statistics(x.reshape(batch, groups, channels // groups * cells), 2, epsilon) if any(used[1:]) else ()
    return y, *(own[..., 0] for own in statistics)


def _around_channels(x: Array) -> tuple[int, ...]:
    return 0, *range(2, x.ndim)


@ts.custom_vjp
def _normalised(x: Array, scale: Array, offset: Array, centre: Array, inverse: Array) -> Array:
    """The statistics must be those of `x`. Then the gradient needs two sums and a map, and the chain rule five sums."""
    return (x - centre) * (inverse * scale) + offset


def _normalised_backward(arguments: Sequence[Array], g: Array) -> tuple[Maybe, ...]:
    x, scale, _, centre, inverse = arguments
    standard, count = (x - centre) * inverse, x.size // max(centre.size, 1)
    total, along = (ts.sum(term, axis=_around_channels(x), keepdims=True) for term in (g, g * standard))
    return (g - (total + standard * along) / count) * (inverse * scale), along, total, None, None


_normalised.defvjp(lambda *arguments: (_normalised(*arguments), arguments), _normalised_backward)


@lowers("_native_batch_norm_legit_functional native_batch_norm _native_batch_norm_legit.default", "promoted")
def batch_norm(
    x: Array, scale: Maybe, offset: Maybe, mean: Maybe, variance: Maybe, training: bool, momentum: float, epsilon: float
) -> tuple[Maybe, ...]:
    """The result, the statistics that a backward pass takes, and the new running ones."""
    if not training:
        assert mean is not None and variance is not None
        y = ts.nn.batch_norm(x, mean, variance, scale, offset, epsilon=epsilon, axis=1)
        return y, ts.zeros(0), ts.zeros(0), mean, variance
    axes, count = _around_channels(x), x.size // max(x.shape[1], 1)
    centre = ts.mean(x, axis=axes, keepdims=True)
    spread = ts.mean(ts.square(x - centre), axis=axes, keepdims=True)
    inverse = ts.rsqrt(spread + epsilon)
    scale, offset = (
        ts.full(centre.shape, n) if w is None else w.reshape(centre.shape) for w, n in ((scale, 1.0), (offset, 0.0))
    )
    pairs = (mean, centre), (variance, spread * count / (count - 1))
    running = [None if old is None else old + momentum * (ts.stop_gradient(new).ravel() - old) for old, new in pairs]
    return _normalised(x, scale, offset, centre, inverse), centre.ravel(), inverse.ravel(), *running


lower_all(
    {
        "_native_batch_norm_legit.no_stats": lambda x, scale, offset, *rest: batch_norm(
            x, scale, offset, None, None, *rest
        ),
        "_native_batch_norm_legit_no_training": lambda x, scale, offset, mean, variance, *rest: batch_norm(
            x, scale, offset, mean, variance, False, *rest
        ),
    },
    "promoted",
)


@lowers("_weight_norm_interface_backward")
def weight_norm_backward(g: Array, direction: Array, length: Array, norms: Array, dim: int) -> tuple[Array, Array]:
    along = ts.sum(g * direction, axis=tuple(set(range(g.ndim)) - {dim % g.ndim}), keepdims=True) / norms
    return length / norms * (g - direction * along / norms), along
