"""Limits on a nest of gradients. One that is None stays None."""

from collections.abc import Callable
from typing import Any

from twinshade import functions as xp
from twinshade.core import trees
from twinshade.core.arrays import Array, as_array
from twinshade.core.options import numbers
from twinshade.functions.statistics import widened
from twinshade.shared.errors import DTypeError


def _gradient(op: str, given: Any) -> Array:
    g = as_array(given, op)
    if g.dtype.kind != "f":
        raise DTypeError(f"{op}: gradients must be real floats, not {g.dtype}")
    return g


def _changed(op: str, change: Callable[[Array], Array], grads: Any) -> Any:
    def one(g: Array) -> Array:
        return xp.astype(change(widened(g)), g.dtype)

    return trees.map_leaves(lambda g: None if g is None else one(_gradient(op, g)), grads)


def _norm(op: str, grads: Any) -> Array:
    arrays = [widened(_gradient(op, g)) for g in trees.flatten(grads)[0] if g is not None]
    return xp.sqrt(xp.sum(xp.stack([xp.sum(g * g) for g in arrays]))) if arrays else xp.zeros(())


def global_norm(grads: Any) -> Array:
    """The Euclidean length of all the arrays of a nest, taken as one vector.

    >>> float(ts.optim.global_norm({"w": 3.0, "b": 4.0}))
    5.0
    """
    return _norm("global_norm", grads)


def clip_by_norm(grads: Any, max_norm: float) -> Any:
    """The gradients, scaled down together if their `global_norm` is above `max_norm`, as by `clip_grad_norm_`.

    >>> [round(float(g), 4) for g in ts.optim.clip_by_norm([3.0, 4.0], 1.0)]
    [0.6, 0.8]
    """
    limit = numbers("clip_by_norm", "max_norm", max_norm, least=0)
    scale = xp.minimum(limit / (_norm("clip_by_norm", grads) + 1e-6), 1.0)
    return _changed("clip_by_norm", lambda g: g * scale, grads)


def clip_by_value(grads: Any, limit: float) -> Any:
    """The gradients with each element held between `-limit` and `limit`, as by `clip_grad_value_`.

    >>> [float(g) for g in ts.optim.clip_by_value([0.5, -4.0], 1.0)]
    [0.5, -1.0]
    """
    bound = numbers("clip_by_value", "limit", limit, least=0)
    return _changed("clip_by_value", lambda g: xp.clip(g, -bound, bound), grads)
