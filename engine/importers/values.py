"""The values that flow through a model.

A tensor is an `Array`, or a NumPy array where it is known on the host: a weight, or shape arithmetic in true
int64. Lists and tuples of values stand for sequences, and None for an absent one. No value is ever changed.
"""

import weakref
from typing import Any, TypeAlias

import numpy as np

from twinshade.core.arrays import Array, as_array
from twinshade.core.graph import Node, data_node
from twinshade.core.host import to_host
from twinshade.shared import dtypes
from twinshade.shared.dtypes import HostArray
from twinshade.shared.errors import ModelError, TraceError

Value: TypeAlias = Any

_weights: "weakref.WeakValueDictionary[int, Weight]" = weakref.WeakValueDictionary()


class Weight:
    """For as long as this lives, its NumPy array stands for one node, which each device receives once."""

    def __init__(self, host: HostArray) -> None:
        self.host = host
        self._nodes: dict[None, Node] = {}

    @staticmethod
    def of(host: HostArray) -> "Weight":
        return _weights.setdefault(id(host), Weight(host))

    def array(self) -> Array:
        if not self._nodes:
            self._nodes.setdefault(None, data_node(to_host(self.host, op="weight", copy=False)))
        return Array(self._nodes[None])


class ValueNeeded(TraceError):
    """A step asked for the value of an array that is being traced."""

    array: Array


def is_known(value: Value) -> bool:
    return isinstance(value, np.ndarray | np.generic)


def is_too_wide(value: Value) -> bool:
    """Whether it holds integers that only the host can, such as the int64 that means 'to the end'."""
    if not is_known(value) or value.dtype.kind not in "iu" or value.itemsize < 8 or not value.size:
        return False
    lo, hi = dtypes.bounds(dtypes.canonical(value.dtype))
    return int(value.min()) < lo or int(value.max()) > hi


def is_weight(value: Value) -> bool:
    return id(value) in _weights


def on_device(value: Value) -> Array:
    """A tensor as an `Array`. Convert a weight before reshaping or transposing it, and all plans share it."""
    if type(value) is Array:
        return value
    if value is None:
        raise ModelError("a required input is absent")
    weight = _weights.get(id(value))
    return as_array(value, "model") if weight is None or value.dtype.kind == "c" else weight.array()


def known(value: Value) -> HostArray:
    """A tensor's elements, where they decide a shape or a branch.

    If they depend on the model's inputs, the runner arranges to have them and calls the step again.
    """
    if value is None:
        raise ModelError("a required input is absent")
    if type(value) is Array and value._node.abstract:
        error = ValueNeeded(
            f"a value of shape {value.shape} decides a shape or a branch, but depends on the data, so the model "
            "cannot be traced as a whole; call it outside ts.jit"
        )
        error.array = value
        raise error
    return np.asarray(value)
