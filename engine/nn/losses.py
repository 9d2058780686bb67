"""Losses. Each is worked out in 32 bits or more, and its `reduction` is "mean", "sum" or "none"."""

from numbers import Real

from twinshade import functions as xp
from twinshade.core.arrays import Array, ArrayLike, as_array
from twinshade.core.options import share
from twinshade.functions.gathering import as_int32
from twinshade.functions.promotion import cast
from twinshade.nn.activations import log_sigmoid
from twinshade.nn.arguments import fits, integer_array, widened
from twinshade.nn.encodings import one_hot
from twinshade.nn.normalization import log_softmax
from twinshade.shared import shapes
from twinshade.shared.dtypes import BOOL, DType
from twinshade.shared.errors import ArgumentError, IndexingError, ShapeError


def _reduced(op: str, losses: Array, reduction: str, dtype: DType, count: ArrayLike | None = None) -> Array:
    if shapes.option(op, "reduction", reduction, ("mean", "sum", "none")) == "sum":
        losses = xp.sum(losses)
    elif reduction == "mean":
        losses = xp.mean(losses) if count is None else xp.sum(losses) / count
    return cast(losses, dtype)


def _paired(op: str, predictions: ArrayLike, targets: ArrayLike) -> tuple[Array, Array, DType]:
    """Only the targets may broadcast, so that (n, 1) against (n,) is an error and not n × n losses."""
    (x, dtype), (t, _) = widened(op, predictions), widened(op, targets)
    if not fits(t.shape, x.shape):
        raise ShapeError(f"{op}: targets of shape {t.shape} do not fit predictions of shape {x.shape}; reshape them")
    return x, t, dtype


def _weighed(weights: Array, logs: Array) -> Array:
    """The product, in which a weight of 0 cancels a logarithm of -inf, as masked classes need."""
    return weights * xp.where((weights == 0) & xp.isinf(logs), 0.0, logs)


def _labelled(
    op: str, logs: Array, labels: ArrayLike, axis: int, ignore_index: int | None, smoothing: ArrayLike = 0.0
) -> tuple[Array, Array | None]:
    """The loss of each integer label, and how many of them count if that is not all."""
    labels, classes = integer_array(op, "labels", labels), logs.shape[axis]
    wanted = logs.shape[:axis] + logs.shape[axis + 1 :]
    if labels.shape != wanted:
        raise ShapeError(f"{op}: scores of shape {logs.shape} need labels of shape {wanted}, not {labels.shape}")
    ignored = None if ignore_index is None else shapes.integer(op, "ignore_index", ignore_index)
    if (known := labels._node.host) is not None:
        wrong = known[((known < 0) | (known >= classes)) & (known != ignored)]
        if wrong.size:
            raise IndexingError(f"{op}: label {wrong[0]} is not one of the {classes} classes; use 0 to {classes - 1}")
    labels = as_int32(labels)
    # A selection, and not a gather, so that the gradient is a map and not a scatter.
    chosen = one_hot(labels, classes, axis=axis, dtype=BOOL)
    losses = -xp.sum(xp.where(chosen, logs, 0.0), axis=axis)
    if type(smoothing) is Array or smoothing:
        losses = (1 - smoothing) * losses - smoothing * xp.mean(logs, axis=axis)
    losses = xp.where((labels >= 0) & (labels < classes), losses, float("nan"))
    if ignored is None:
        return losses, None
    counted = labels != ignored
    return xp.where(counted, losses, 0.0), xp.sum(counted)


def cross_entropy(
    logits: ArrayLike,
    labels: ArrayLike,
    *,
    axis: int = -1,
    label_smoothing: float = 0.0,
    ignore_index: int | None = None,
    reduction: str = "mean",
) -> Array:
    """The negative log-likelihood of `labels` under the softmax of `logits` along `axis`.

    Labels are integers without that axis, or probabilities with it. A label that is no class raises if it is
    known on the host, and otherwise makes the loss NaN.

    >>> round(float(ts.nn.cross_entropy([[0.0, 0.0], [0.0, 50.0]], [0, 1])), 4)
    0.3466
    """
    op = "cross_entropy"
    (x, dtype), labels = widened(op, logits), as_array(labels, op)
    axis = shapes.normal_axis(op, axis, x.ndim)
    smoothing = share(op, "label_smoothing", label_smoothing)
    logs = log_softmax(x, axis)
    if labels.shape != x.shape:
        losses, count = _labelled(op, logs, labels, axis, ignore_index, smoothing)
        return _reduced(op, losses, reduction, dtype, count)
    if ignore_index is not None:
        raise ArgumentError(f"{op}: ignore_index applies to integer labels, not to probabilities")
    targets = widened(op, labels)[0] * (1 - smoothing) + smoothing / max(x.shape[axis], 1)
    return _reduced(op, -xp.sum(_weighed(targets, logs), axis=axis), reduction, dtype)


def nll_loss(
    log_probabilities: ArrayLike,
    labels: ArrayLike,
    *,
    axis: int = -1,
    ignore_index: int | None = None,
    reduction: str = "mean",
) -> Array:
    """As `cross_entropy` with integer labels, for scores that have already been through `log_softmax`.

    >>> float(ts.nn.nll_loss([[-1.0, -2.0], [-3.0, -4.0]], [1, 0]))
    2.5
    """
    logs, dtype = widened("nll_loss", log_probabilities)
    losses, count = _labelled("nll_loss", logs, labels, shapes.normal_axis("nll_loss", axis, logs.ndim), ignore_index)
    return _reduced("nll_loss", losses, reduction, dtype, count)


def binary_cross_entropy_with_logits(logits: ArrayLike, targets: ArrayLike, *, reduction: str = "mean") -> Array:
    """The cross-entropy of targets from 0 to 1 under the sigmoid of `logits`, accurate at any size of logit.

    >>> float(ts.nn.binary_cross_entropy_with_logits([200.0, -200.0], [0, 0]))
    100.0
    """
    op = "binary_cross_entropy_with_logits"
    x, t, dtype = _paired(op, logits, targets)
    return _reduced(op, -_weighed(t, log_sigmoid(x)) - _weighed(1 - t, log_sigmoid(-x)), reduction, dtype)


def mse_loss(predictions: ArrayLike, targets: ArrayLike, *, reduction: str = "mean") -> Array:
    """The squared error.

    >>> float(ts.nn.mse_loss([1.0, 2.0], [1.0, 4.0]))
    2.0
    """
    x, t, dtype = _paired("mse_loss", predictions, targets)
    return _reduced("mse_loss", xp.square(x - t), reduction, dtype)


def l1_loss(predictions: ArrayLike, targets: ArrayLike, *, reduction: str = "mean") -> Array:
    """The absolute error.

    >>> float(ts.nn.l1_loss([1.0, 2.0], [1.0, 4.0]))
    1.0
    """
    x, t, dtype = _paired("l1_loss", predictions, targets)
    return _reduced("l1_loss", xp.abs(x - t), reduction, dtype)


def huber_loss(predictions: ArrayLike, targets: ArrayLike, *, delta: float = 1.0, reduction: str = "mean") -> Array:
    """Half the squared error up to `delta`, and from there on a straight line of slope `delta`.

    >>> float(ts.nn.huber_loss([0.0, 0.0], [1.0, 3.0], reduction="sum"))
    3.0
    """
    x, t, dtype = _paired("huber_loss", predictions, targets)
    if type(delta) is not Array and not (isinstance(delta, Real) and float(delta) > 0):
        raise ArgumentError(f"huber_loss: delta must be a number above 0, not {delta!r}")
    error = x - t
    clipped = xp.clip(error, -delta, delta)
    return _reduced("huber_loss", clipped * (error - clipped / 2), reduction, dtype)
