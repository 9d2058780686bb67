"""Tensor lists and the older tensor arrays, as immutable values.

A tensor array is changed in place in TensorFlow, and a dummy *flow* value orders its reads and writes.
Here the flow is the array's contents, and the handle is what the array began as.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

import twinshade as ts
from twinshade.importers import limits
from twinshade.importers.tfjs.nodes import Node
from twinshade.importers.values import Value, is_known, known, on_device
from twinshade.shared.dtypes import DType
from twinshade.shared.errors import LimitError, ModelError


class TensorList(NamedTuple):
    """`items` is a tuple with None for what is unwritten, or one stacked array, which a traced index can address."""

    items: Value
    shape: tuple[int | None, ...] | None  # of an element, so far as it is declared
    dtype: DType
    grows: bool = False

    @property
    def length(self) -> int:
        return len(self.items) if isinstance(self.items, tuple) else int(self.items.shape[0])

    def elements(self) -> list[Value]:
        return list(self.items if isinstance(self.items, tuple) else ts.unstack(self.items))

    def holding(self, elements: Iterable[Value]) -> "TensorList":
        return self._replace(items=tuple(elements))

    def stacked(self, hint: Value = None) -> ts.Array:
        if not isinstance(self.items, tuple):
            return self.items
        if all(x is None for x in self.items):
            return ts.broadcast_to(zeros := self.zeros(hint), (self.length, *zeros.shape))
        return ts.stack([self.zeros(hint) if x is None else on_device(x) for x in self.items])

    def zeros(self, hint: Value) -> ts.Array:
        """What an unwritten element reads as."""
        written = (x.shape for x in self.items if x is not None)
        declared = [shape for shape in (self.shape, _shape(hint)) if shape is not None]
        shape = next(written, None) or next((s for s in declared if None not in s), declared[0] if declared else ())
        return ts.zeros(tuple(n or 0 for n in shape), dtype=self.dtype)

    def place(self, index: Value) -> int:
        number = int(known(index).item())
        if not 0 <= number < (limits.MAX_TRIPS if self.grows else self.length):
            raise ModelError(f"index {number} is outside a tensor list of {self.length} elements")
        return number

    def read(self, index: Value, hint: Value = None) -> Value:
        if not isinstance(self.items, tuple):  # an index given at run time lets every trip share its programs
            number = ts.asarray(self.place(index)) if is_known(index) else index
            return ts.take(self.items, ts.reshape(number, ()), axis=0)
        found = self.items[self.place(index)]
        return self.zeros(hint) if found is None else found

    def write(self, index: Value, x: Value) -> "TensorList":
        is_tuple = isinstance(self.items, tuple)
        shapes = {y.shape for y in self.items if y is not None} if is_tuple else {self.items.shape[1:]}
        if is_known(index) or self.grows or shapes - {x.shape}:
            return self.scatter([self.place(index)], [x])
        here = ts.reshape(ts.arange(self.length) == index, (self.length,) + (1,) * x.ndim)
        return self._replace(items=ts.where(here, on_device(x), self._replace(shape=x.shape).stacked()))

    def scatter(self, indices: Sequence[int], values: Sequence[Value]) -> "TensorList":
        elements = self.elements()
        for index, x in zip(indices, values, strict=True):
            elements += [None] * (self.place(np.asarray(index)) + 1 - len(elements))
            elements[index] = x
        return self.holding(elements)

    def scatter_rows(self, indices: Value, x: Value) -> "TensorList":
        places = known(indices).tolist()
        if places == list(range(x.shape[0])) and len(places) >= self.length:
            return self._replace(items=on_device(x))
        return self.scatter(places, ts.unstack(on_device(x)))

    def gather(self, indices: Value, hint: Value = None) -> ts.Array:
        if not isinstance(self.items, tuple):
            return ts.take(self.items, on_device(indices), axis=0)
        return self.holding(self.read(index, hint) for index in known(indices)).stacked(hint)

    def concatenated(self) -> list[Value]:
        elements = [on_device(x) for x in self.elements() if x is not None]
        joined = ts.concat(elements) if elements else ts.zeros((0, *self.zeros(None).shape[1:]), dtype=self.dtype)
        return [joined, np.array([x.shape[0] for x in elements], np.int32)]

    def split(self, x: Value, lengths: Value) -> "TensorList":
        ends = np.cumsum([0, *known(lengths)]).tolist()
        if ends[-1] != x.shape[0]:
            raise ModelError(f"lengths that add up to {ends[-1]} cannot split a tensor of shape {x.shape}")
        return self.holding(on_device(x)[start:end] for start, end in pairwise(ends))


def _shape(given: Value) -> tuple[int | None, ...] | None:
    """An element's shape given as a tensor: -1 is an unknown size, or if it stands alone, an unknown rank."""
    if given is None or not given.ndim:
        return None
    return tuple(None if n < 0 else n for n in known(given).tolist())


def _unwritten(size: Value) -> tuple[None, ...]:
    count = int(known(size).item())
    if count > limits.MAX_TRIPS:
        raise LimitError(f"a tensor list of {count:,} elements is past the limit of {limits.MAX_TRIPS:,}")
    return (None,) * count


def _list(node: Node, shape: Value, items: Value = (), grows: bool = False) -> TensorList:
    return TensorList(items, _shape(shape), node.dtype("element_dtype"), grows)


def _array(node: Node, size: Value) -> list[Value]:
    grows = node.get("dynamic_size", False)
    return [TensorList(_unwritten(size), node.get("element_shape"), node.dtype("dtype"), grows)] * 2


def _contents(handle: TensorList, flow: Value) -> TensorList:
    return flow if isinstance(flow, TensorList) else handle


def _scatter(node: Node, x: Value, indices: Value, shape: Value, size: Value = None) -> list[Value]:
    empty = _list(node, shape, () if size is None else _unwritten(size), grows=True)
    return [empty.scatter_rows(indices, x)._replace(grows=False)]


def _set_item(node: Node, items: TensorList, index: Value, x: Value) -> list[Value]:
    return [items._replace(grows=node.get("resize_if_index_out_of_bounds", False)).write(index, x)]


def _pop(node: Node, items: TensorList, shape: Value) -> list[Value]:
    return [items.holding(items.elements()[:-1]), items.read(np.asarray(items.length - 1), shape)]


def _resize(node: Node, items: TensorList, size: Value) -> list[Value]:
    blank = _unwritten(size)
    return [items.holding([*items.elements(), *blank][: len(blank)])]


OPS: dict[str, Callable[..., list[Value]]] = {
    "EmptyTensorList": lambda node, shape, most: [_list(node, shape)],
    "TensorListReserve": lambda node, shape, size: [_list(node, shape, _unwritten(size))],
    "TensorListFromTensor": lambda node, x, shape: [_list(node, shape, on_device(x))],
    "TensorListScatter": _scatter,
    "TensorListScatterV2": _scatter,
    "TensorListSplit": lambda node, x, shape, lengths: [_list(node, shape).split(x, lengths)],
    "TensorListGetItem": lambda node, items, index, shape=None: [items.read(index, shape)],
    "TensorListSetItem": _set_item,
    "TensorListGather": lambda node, items, indices, shape=None: [items.gather(indices, shape)],
    "TensorListStack": lambda node, items, shape=None: [items.stacked(shape)],
    "TensorListConcat": lambda node, items: items.concatenated(),
    "TensorListConcatV2": lambda node, items, *hints: items.concatenated(),
    "TensorListPushBack": lambda node, items, x: [items.holding([*items.elements(), x])],
    "TensorListPopBack": _pop,
    "TensorListLength": lambda node, items: [np.int32(items.length)],
    "TensorListResize": _resize,
    "TensorArrayV3": _array,
    "TensorArrayWriteV3": lambda node, handle, index, x, flow: [_contents(handle, flow).write(index, x)],
    "TensorArrayReadV3": lambda node, handle, index, flow: [_contents(handle, flow).read(index)],
    "TensorArrayGatherV3": lambda node, handle, indices, flow: [_contents(handle, flow).gather(indices)],
    "TensorArrayScatterV3": lambda node, handle, indices, x, flow: [_contents(handle, flow).scatter_rows(indices, x)],
    "TensorArrayConcatV3": lambda node, handle, flow: _contents(handle, flow).concatenated(),
    "TensorArraySplitV3": lambda node, handle, x, lengths, flow: [_contents(handle, flow).split(x, lengths)],
    "TensorArraySizeV3": lambda node, handle, flow: [np.int32(_contents(handle, flow).length)],
    "TensorArrayCloseV3": lambda node, handle: [None],
}
