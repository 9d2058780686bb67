"""The values that flow through a model.

A tensor is an `Array`, or a NumPy array where it is known on the host: a weight, or shape arithmetic in true
int64. Shape arithmetic on run-time lengths is a `Sized`. Lists and tuples of values stand for sequences, and None for
an absent one. No value is ever changed.
"""

import weakref
from collections.abc import Callable, Container, Hashable, Sequence
from typing import Any, TypeAlias

import numpy as np

from twinshade.compiler import costs
from twinshade.core.arrays import Array, as_array, as_exact
from twinshade.core.graph import Node, data_node, walk
from twinshade.core.host import to_host
from twinshade.functions.packing import from_bytes
from twinshade.importers.sized import Sized, items_of
from twinshade.importers.widths import is_exact
from twinshade.shared import dtypes
from twinshade.shared.dtypes import HostArray
from twinshade.shared.errors import ModelError, TraceError
from twinshade.shared.shapes import Shape

Value: TypeAlias = Any

SMALL = 64  # elements; shapes, axes and paddings have no more

_weights: "weakref.WeakValueDictionary[int, Weight]" = weakref.WeakValueDictionary()
_in_files: dict[int, tuple[Callable[[], Array], Callable[[Array], Array] | None]] = {}


class Weight:
    """For as long as this lives, its NumPy array stands for one node, which each device receives once."""

    def __init__(self, host: HostArray) -> None:
        self.host = host
        self._nodes: dict[Hashable, Node] = {}

    @staticmethod
    def of(host: HostArray) -> "Weight":
        return _weights.setdefault(id(host), Weight(host))

    def array(self) -> Array:
        make, finish = _in_files.get(id(self.host), (self._plain, None))
        x = self._shared(is_exact.get() and self.host.itemsize == 8, make)
        return finish(x) if finish else x

    def unpacked(self, format: str, shape: Shape) -> Array:
        """The array whose packed bytes it holds."""
        raw = self.host.reshape(-1)
        return self._shared((format, shape), lambda: from_bytes(raw.view(np.uint8), format, shape, op="weight"))

    def _plain(self) -> Array:
        return Array(data_node(to_host(self.host, op="weight", copy=False, exact=is_exact.get())))

    def _shared(self, key: Hashable, make: Callable[[], Array]) -> Array:
        if key not in self._nodes:
            self._nodes.setdefault(key, make()._node)
        return Array(self._nodes[key])


def stays_narrow(
    host: HostArray, make: Callable[[], Array], finish: Callable[[Array], Array] | None = None
) -> HostArray:
    """A widened weight, noted so that devices get what its file holds: the data from `make`, which `finish` decodes.

    Neither may refer to `host`. A small weight is not worth decoding again in every kernel.
    """
    if host.nbytes > costs.SMALL:
        _in_files[id(host)] = make, finish
        weakref.finalize(host, _in_files.pop, id(host))
    return host


class ValueNeeded(TraceError):
    """A step asked for the value of an array that is being traced."""

    array: Array
    as_sizes = False  # whether run-time lengths would do


def is_known(value: Value) -> bool:
    return isinstance(value, np.ndarray | np.generic)


def is_too_wide(value: Value) -> bool:
    """Whether it holds integers that only the host can, such as the int64 that means 'to the end'."""
    if type(value) is Sized:
        return value.dtype.kind == "i" and not value.is_within(2**31)
    if not is_known(value) or value.dtype.kind not in "iu" or value.itemsize < 8 or not value.size or is_exact.get():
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
    if type(value) is Sized:
        return value.array()
    weight = _weights.get(id(value))
    if weight is not None and value.dtype.kind != "c":
        return weight.array()
    return (as_exact if is_exact.get() else as_array)(value, "model")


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


def sizes_of(value: Value) -> Sequence[Any]:
    """As `known`, but a flat list in which a run-time length stays one."""
    try:
        return items_of(value if type(value) is Sized else known(value))
    except ValueNeeded as error:
        error.as_sizes = True
        raise


def size_of(value: Value) -> Any:
    """The one element of a tensor, likewise."""
    (size,) = sizes_of(value)
    return size


def sources_of(x: Array, given: Container[Node] = ()) -> tuple[list[Node], bool]:
    """The traced arguments behind an array, and whether all on the way from them is as small as shape arithmetic."""
    nodes = walk([x._node], given.__contains__)
    sources = [node for node, source in nodes.items() if source is None and node.abstract]
    return sources, all(node.size <= SMALL for node in nodes)
