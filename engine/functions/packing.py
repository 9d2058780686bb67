"""Arrays that keep a file's few bits for each element, and arrays that keep no copy on the host."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from math import prod
from typing import Any

import numpy as np

from twinshade.core.arrays import Array, ArrayLike, as_array
from twinshade.core.evaluation import buffer_on, evaluate
from twinshade.core.graph import Node, data_node
from twinshade.core.host import to_host
from twinshade.core.keeping import Packing, packing_of
from twinshade.runtime.choice import current_choice
from twinshade.shared import shapes
from twinshade.shared.definitions.op import define
from twinshade.shared.dtypes import FLOAT32, HostArray
from twinshade.shared.errors import DTypeError, RangeError, ShapeError
from twinshade.shared.ops.packing import FORMATS, unpack
from twinshade.shared.shapes import Shape, ceil_div

_SLAB = 2**18  # elements that are encoded at once, which bounds the temporaries
_COPIED = 2**20  # bytes that a thread takes at a time


def packed(data: Any, format: str, shape: int | Shape) -> Array:
    """A snapshot of a file's bytes as an array that keeps their size on the device, and is unpacked as it is read.

    `data` is bytes, a memoryview, an mmap or a contiguous NumPy array. The formats "float32", "float16", "bfloat16",
    "float8_e4m3fn" and "float8_e5m2" give float32, as do GGUF's "q8_0", "q4_0", "q4_1", "q5_0", "q5_1", "q2_k" to
    "q6_k", "iq4_nl" and "iq4_xs". "int8", "int4" and "int2" give int8, and "uint8", "uint4" and "uint2" give uint8;
    these fill each byte from its lowest bit.

    >>> w = ts.packed(bytes([0x80, 0x3F, 0x00, 0xC0]), "bfloat16", (1, 2))
    >>> w.tolist(), (w @ ts.ones(2)).tolist()
    ([[1.0, -2.0]], [-1.0])
    """
    try:
        raw = np.frombuffer(data, np.uint8)
    except (TypeError, ValueError, BufferError):
        raise DTypeError(
            f"packed: cannot read this {type(data).__name__} as one run of bytes; give bytes, a memoryview, an mmap "
            "or a contiguous NumPy array, or use quantize to pack numbers"
        ) from None
    return from_bytes(raw, format, shape, is_lent=type(data) is not bytes)


def from_bytes(raw: HostArray, name: str, shape: int | Shape, is_lent: bool = False, op: str = "packed") -> Array:
    """Bytes that are not lent never change, and so need no copy."""
    format, shape = FORMATS[shapes.option(op, "format", name, tuple(FORMATS))], shapes.as_shape(op, shape)
    shapes.check_size(op, shape)
    _check_rows(op, name, shape)
    record, size = format.record, prod(shape)
    if raw.size != (wanted := ceil_div(size * record.itemsize, format.block)):
        raise ShapeError(f"{op}: the shape {shape} takes {wanted:,} bytes as {name}, but the data has {raw.size:,}")
    if not size:
        return Array(data_node(np.empty(shape, format.dtype)))
    records = (np.pad(raw, (0, -raw.size % record.itemsize)) if raw.size % record.itemsize else raw).view(record)
    is_one_run = len(format.names) == 1 and records.flags.aligned and not is_lent
    fields = [records[format.names[0]]] if is_one_run else _fields(records, format.names)
    parts = [data_node(field.reshape(-1)) for field in fields]
    definition = define(unpack, name, shape, *(part.spec for part in parts))
    return Array(Packing(((definition, len(parts)),)).of(iter(parts), current_choice()))


def _fields(records: HostArray, names: Sequence[str]) -> list[HostArray]:
    """A copy of each. Threads take slabs, since one would spend most of a model's loading here, on page faults."""
    fields = [np.empty_like(records[name], order="C") for name in names]
    step = _COPIED // records.itemsize

    def copy(first: int) -> None:
        for name, field in zip(names, fields, strict=True):
            field[first : first + step] = records[name][first : first + step]

    firsts = range(0, len(records), step)
    if len(firsts) > 1 and threading.main_thread().is_alive():  # a pool takes no work once Python is exiting
        with ThreadPoolExecutor(4, "twinshade-pack") as threads:
            list(threads.map(copy, firsts))
    else:
        list(map(copy, firsts))
    return fields


def _check_rows(op: str, name: str, shape: Shape) -> None:
    format = FORMATS[name]
    if format.is_scaled and (not shape or shape[-1] % format.block):
        raise ShapeError(
            f"{op}: {name} holds rows in blocks of {format.block}, but the shape is {shape}; "
            f"pad its last axis to a multiple of {format.block}"
        )


def quantize(x: ArrayLike, format: str) -> Array:
    """The packed array nearest to `x`, in "float16", "bfloat16", "q8_0", "q4_0" or "q4_1". It is made on the host.

    The last three scale each block of 32 along the last axis, as GGUF files do.

    >>> w = ts.quantize(np.linspace(-1, 1, 64).reshape(2, 32), "q8_0")
    >>> w.shape, round(float(w[0, 0]), 3)
    ((2, 32), -1.0)
    """
    encode = _ENCODERS[shapes.option("quantize", "format", format, tuple(_ENCODERS))]
    values, layout = to_host(x, FLOAT32, "quantize", copy=False), FORMATS[format]
    _check_rows("quantize", format, values.shape)
    records = np.empty(values.size // layout.block, layout.record)
    blocks, step = values.reshape(-1, layout.block), _SLAB // layout.block
    with np.errstate(all="ignore"):
        for first in range(0, len(blocks), step):
            slab = records[first : first + step]
            for field, part in zip(layout.names, encode(blocks[first : first + step]), strict=True):
                slab[field] = part.reshape(slab[field].shape)
    if layout.is_scaled and not np.isfinite(records[layout.names[0]]).all():
        raise RangeError(
            f"quantize: the scales of {format} are finite float16 numbers, but the data holds NaN, an infinity or "
            "numbers too large for that; use bfloat16"
        )
    return from_bytes(records.view(np.uint8), format, values.shape, op="quantize")


def _bfloat16(values: HostArray) -> list[HostArray]:
    """Ties go to even, and NaN stays NaN."""
    bits = values.view(np.uint32)
    return [np.where(np.isnan(values), (bits >> 16) | 0x40, (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16)]


def _steps(values: HostArray, scale: HostArray) -> HostArray:
    return values * np.where(scale == 0, 0, 1 / scale)


def _nibbles(steps: HostArray) -> HostArray:
    codes = np.clip(steps, 0, 15).astype(np.uint8)
    return (codes[:, :16] | (codes[:, 16:] << 4)).view("<u4")


def _q8_0(blocks: HostArray) -> list[HostArray]:
    scale = np.abs(blocks).max(1, keepdims=True) / 127
    return [scale, np.rint(_steps(blocks, scale)).astype(np.int8).view("<u4")]


def _q4_0(blocks: HostArray) -> list[HostArray]:
    """The element of greatest magnitude becomes -8, the one code that has no opposite."""
    scale = np.take_along_axis(blocks, np.abs(blocks).argmax(1, keepdims=True), 1) / -8
    return [scale, _nibbles(_steps(blocks, scale) + 8.5)]


def _q4_1(blocks: HostArray) -> list[HostArray]:
    least = blocks.min(1, keepdims=True)
    scale = (blocks.max(1, keepdims=True) - least) / 15
    return [np.hstack([scale, least]), _nibbles(_steps(blocks - least, scale) + 0.5)]


_ENCODERS: dict[str, Callable[[HostArray], list[HostArray]]] = {  # from rows of one block each, to the fields
    "float16": lambda values: [values],
    "bfloat16": _bfloat16,
    "q8_0": _q8_0,
    "q4_0": _q4_0,
    "q4_1": _q4_1,
}


def upload(data: ArrayLike) -> Array:
    """The data, sent to the current device now, as an array that keeps no copy on the host. What is packed stays so.

    If that device is lost, the array is lost with it: using it raises `DeviceLostError`, and it must be uploaded
    again from its source. An array from `asarray` would be sent again by itself.

    >>> ts.upload(np.arange(3)).tolist()
    [0, 1, 2]
    """
    if isinstance(data, np.ndarray) and data.ndim and data.dtype.kind != "c":
        host = to_host(data, op="upload", copy=not data.size)
        return Array(_uploaded(data_node(host)))
    x = as_array(data, "upload")
    x._read()
    return Array(*map(_uploaded, x._planes))


def _uploaded(node: Node) -> Node:
    if node.abstract or node.word is not None or not node.size:
        return node
    choice = current_choice()
    if (found := packing_of(node)) is not None:
        return found[0].of(map(_uploaded, found[1]), choice)
    if node.host is None:
        evaluate([node])
        buffer_on(choice.runtime(), node)
        return node
    copy = Node(node.spec, choice)
    copy.settle(choice.runtime(), buffer_on(choice.runtime(), node, keep=False))
    return copy
