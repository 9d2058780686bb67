"""Views, and the other ops that only move elements."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from math import prod
from typing import Any

import numpy as np

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.importers.pytorch.lowering import lower_all, lowers, pulled_back, refuse
from twinshade.importers.values import Value
from twinshade.shared.dtypes import DType
from twinshade.shared.sizes import is_same

_END = 2**62  # a slice's end that is beyond this means "to the end"


def _xp(x: Value) -> Any:
    return ts if type(x) is Array else np


def at(x: Value, dim: int, part: Any) -> tuple[Any, ...]:
    """The index that takes a part of one axis."""
    return (*[slice(None)] * (dim % x.ndim), part)


def _span(start: int | None, end: int | None, step: int) -> slice:
    return slice(start, None if type(end) is int and end >= _END else end, step)


def _written(x: Value, index: Any, values: Value) -> Value:
    x = x.copy()
    x[index] = values.astype(x.dtype)
    return x


lower_all({"alias clone lift lift_fresh lift_fresh_copy _lazy_clone": lambda x: x}, "values")
lower_all(
    {
        "view _unsafe_view": lambda x, shape: x.reshape(tuple(shape)),
        "permute": lambda x, dims: _xp(x).permute_dims(x, tuple(dims)) if x.ndim else x,
        "unsqueeze": lambda x, dim: _xp(x).expand_dims(x, axis=dim),
        "flip": lambda x, dims: _xp(x).flip(x, axis=tuple(dims)) if x.ndim and dims else x,
        "slice": lambda x, dim, *span: x[at(x, dim, _span(*span))],
        "select": lambda x, dim, index: x[at(x, dim, index)],
        "slice_scatter": lambda x, values, dim, *span: _written(x, at(x, dim, _span(*span)), values),
        "select_scatter": lambda x, values, dim, index: _written(x, at(x, dim, index), values),
        "copy": lambda x, values, non_blocking: _xp(x).broadcast_to(values, x.shape),
        "repeat": lambda x, counts: _xp(x).tile(x, tuple(counts)),
        "diagonal": lambda x, offset, first, second: _xp(x).diagonal(x, offset, first, second),
        "roll": lambda x, shifts, dims: _xp(x).roll(x, tuple(shifts) if dims else shifts[0], tuple(dims) or None),
        "tril": lambda x, diagonal: _xp(x).tril(x, diagonal),
        "triu": lambda x, diagonal: _xp(x).triu(x, diagonal),
    },
    "either",
)
lowers("detach.default", "either")(lambda x: ts.stop_gradient(x) if type(x) is Array else x)


@lowers("squeeze.dims squeeze.dim", "either")
def squeeze(x: Value, dims: int | Sequence[int]) -> Value:
    """A length stays even when it is 1, as it did in PyTorch's trace."""
    chosen = {dim % max(x.ndim, 1) for dim in ([dims] if isinstance(dims, int) else dims)}
    return x.reshape(tuple(n for axis, n in enumerate(x.shape) if axis not in chosen or not is_same(n, 1)))


@lowers("expand", "either")
def expand(x: Value, sizes: Sequence[int], *, implicit: bool) -> Value:
    own = (1,) * (len(sizes) - x.ndim) + x.shape
    return _xp(x).broadcast_to(x, tuple(old if is_same(n, -1) else n for n, old in zip(sizes, own, strict=True)))


@lowers("cat", "either")
def concatenate(tensors: Sequence[Value], dim: int, *, dtype: DType) -> Value:
    kept = [x for x in tensors if x.ndim > 1 or not is_same(x.size, 0)]  # an empty vector joins anything
    return _xp(tensors[0]).concat([x.astype(dtype) for x in kept], axis=dim) if kept else tensors[0]


@lowers("split_with_sizes", "either")
def split(x: Value, sizes: Sequence[int], dim: int) -> list[Value]:
    return [x[at(x, dim, slice(end - n, end))] for n, end in zip(sizes, accumulate(sizes), strict=True)]


def _padded(mode: str, x: Array, widths: Sequence[int], value: Any = 0) -> Array:
    """`widths` has a pair for each axis, from the last. Those that are negative cut."""
    pairs = [(0, 0)] * (x.ndim - len(widths) // 2) + list(zip(widths[::2], widths[1::2], strict=True))[::-1]
    number = np.array(value).astype(x.dtype)
    y = ts.pad(x, [(max(before, 0), max(after, 0)) for before, after in pairs], mode, number) if x.ndim else x
    return y[tuple(slice(-before if before < 0 else None, after if after < 0 else None) for before, after in pairs)]


def _padded_backward(mode: str, g: Array, x: Array, widths: Sequence[int]) -> Array:
    return pulled_back(lambda x: _padded(mode, x, widths), x, g)


lowers("constant_pad_nd")(partial(_padded, "constant"))
for _name, _mode in (("reflection", "reflect"), ("replication", "edge")):
    for _rank in (1, 2, 3):
        lowers(f"{_name}_pad{_rank}d")(partial(_padded, _mode))
        lowers(f"{_name}_pad{_rank}d_backward")(partial(_padded_backward, _mode))


@lowers("diagonal_scatter")
def diagonal_scatter(x: Array, values: Array, offset: int, first: int, second: int) -> Array:
    matrices = ts.moveaxis(x, (first, second), (-2, -1))
    rows, columns = ts.arange(x.shape[first])[:, None], ts.arange(x.shape[second])
    if values.size:
        along = ts.take(values, ts.minimum(ts.minimum(rows, columns), values.shape[-1] - 1), axis=-1)
        matrices = ts.where(columns - rows == offset, along, matrices)
    return ts.moveaxis(matrices, (-2, -1), (first, second))


@lowers("unfold", "lifted")
def unfold(x: Array, dim: int, size: int, step: int, *, rank: int) -> Array:
    dim %= x.ndim
    starts = ts.arange((x.shape[dim] - size) // step + 1) * step
    y = ts.moveaxis(ts.take(x, starts[:, None] + ts.arange(size), axis=dim), dim + 1, -1)
    return y if y.ndim == rank else y[0]


def _memory(x: Array, order: Sequence[int]) -> Array:
    return ts.permute_dims(x, tuple(order)).reshape(-1)


def _places(shape: Sequence[int], strides: Sequence[int], offset: int | None) -> Array:
    counts = ts.indices(tuple(shape), sparse=True)
    return sum((count * stride for count, stride in zip(counts, strides, strict=True)), ts.asarray(offset or 0))


@lowers("as_strided as_strided_copy")
def as_strided(x: Array, shape: Sequence[int], strides: Sequence[int], offset: int, *, order: Sequence[int]) -> Array:
    """`order` lists the axes of `x` as PyTorch stores them."""
    stored = ts.permute_dims(x, tuple(order))
    wanted = sorted(range(len(shape)), key=lambda axis: -strides[axis])
    sizes = [shape[axis] for axis in wanted]
    is_dense = all(sizes[n] == 1 or strides[axis] == prod(sizes[n + 1 :]) for n, axis in enumerate(wanted))
    if is_dense and prod(sizes) == x.size and not offset:
        return ts.permute_dims(stored.reshape(tuple(sizes)), tuple(np.argsort(wanted).tolist()))
    if 0 not in shape and offset + sum((n - 1) * stride for n, stride in zip(shape, strides, strict=True)) >= x.size:
        raise refuse("a view of memory beyond its tensor")
    return ts.take(stored.reshape(-1), _places(shape, strides, offset))


@lowers("as_strided_scatter")
def as_strided_scatter(x: Array, values: Array, *view: Any, order: Sequence[int]) -> Array:
    stored = _written(_memory(x, order), _places(*view), values).reshape(tuple(x.shape[axis] for axis in order))
    return ts.permute_dims(stored, tuple(np.argsort(order).tolist()))


@lowers("resize")
def resize(x: Array, shape: Sequence[int], *, order: Sequence[int]) -> Array:
    if tuple(shape) == x.shape:
        return x
    return ts.pad(_memory(x, order), (0, max(prod(shape) - x.size, 0)))[: prod(shape)].reshape(tuple(shape))


@lowers("sym_stride.int")
def stride(x: Array, dim: int, *, order: Sequence[int]) -> int:
    return prod(x.shape[axis] for axis in order[order.index(dim % x.ndim) + 1 :])


lowers("sym_storage_offset.default")(lambda x, *, order: 0)
