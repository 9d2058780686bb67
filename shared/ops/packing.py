"""Numbers stored in few bits, and unpacked as they are read.

A format is the record in which a file holds one block of elements, and an expression for an element of a block. On
the device each field of the records is an array of its own, so that codes fill whole words and quads:

    file      scale codes codes  scale codes codes ...
    device    scale scale ...    codes codes codes codes ...
"""

import math
from collections.abc import Callable
from copy import copy
from functools import partial
from typing import NamedTuple

import numpy as np

from twinshade.shared.definitions.forms import Input, Map
from twinshade.shared.definitions.op import Definition, op
from twinshade.shared.dtypes import FLOAT32, INT8, INT32, UINT8, UINT32, DType
from twinshade.shared.expressions import indices
from twinshade.shared.expressions.expr import Expr, Value
from twinshade.shared.expressions.simplify import bitcast, byte, cast, select
from twinshade.shared.shapes import Shape

_ONES = 0x01010101  # in each byte of a word


class Field:
    """One block's share of a field: so many `items`, which are numbers or 32-bit words."""

    def __init__(self, array: Input, block: Expr, items: int) -> None:
        self._array, self._first = array, block * items

    def __getitem__(self, number: Value) -> Expr:
        return self._array[self._first + number]

    def after(self, items: int) -> "Field":
        """The rest of it. Two runs of codes that share a field take one of a kernel's few bindings."""
        rest = copy(self)
        rest._first += items
        return rest

    def code(self, number: Expr, bits: int, signed: bool = False) -> Expr:
        """One of the integers of so many bits that fill its words, from the lowest bit up."""
        word, shift = cast(self[number // (32 // bits)], INT32), number % (32 // bits) * bits
        if bits == 8 and signed:
            return byte(word, shift)
        return (word << (32 - bits - shift)) >> (32 - bits) if signed else (word >> shift) & (2**bits - 1)

    def stripe(self, number: Expr, bits: int, width: int) -> Expr:
        """GGUF's order: `width` codes take the lowest bits of as many bytes, the next `width` the bits above those.

        This is a word with that code and three neighbours, one in each byte, so they share whatever is done to it.
        """
        stripes = 8 // bits
        place = number // (width * stripes) * width + number % width
        return (cast(self[place // 4], INT32) >> (number // width % stripes * bits)) & ((2**bits - 1) * _ONES)

    def striped(self, number: Expr, bits: int, width: int) -> Expr:
        return _own_byte(number, self.stripe(number, bits, width))


def _own_byte(number: Expr, word: Expr) -> Expr:
    return cast(byte(cast(word, UINT32), number % 4 * 8), INT32)


class Format(NamedTuple):
    """`element(j, *fields)` is element j of a `record`, which holds `block` of them.

    Where elements share a scale, a block never straddles two rows.
    """

    record: DType
    block: int
    element: Callable[..., Expr]
    dtype: DType = FLOAT32

    @property
    def names(self) -> tuple[str, ...]:
        return self.record.names or ()

    @property
    def is_scaled(self) -> bool:
        return len(self.names) > 1


def _record(**fields: str) -> DType:
    return np.dtype(list(fields.items()))


def _integers(bits: int, signed: bool) -> Format:
    return Format(_record(codes="<u4"), 32 // bits, lambda j, q: q.code(j, bits, signed), INT8 if signed else UINT8)


def _float8(mantissa_bits: int, j: Expr, codes: Field) -> Expr:
    """With two bits of mantissa it has IEEE's infinities and NaNs; with three, only the last code is NaN."""
    code, bias = codes.code(j, 8), 2 ** (6 - mantissa_bits) - 1
    size = code & 127
    normal = bitcast((size << (23 - mantissa_bits)) + ((127 - bias) << 23), FLOAT32)
    value = select(size < 2**mantissa_bits, cast(size, FLOAT32) * 2.0 ** (1 - bias - mantissa_bits), normal)
    if mantissa_bits == 2:
        value = select(size == 124, math.inf, value)
    value = select(size > (124 if mantissa_bits == 2 else 126), math.nan, value)
    return bitcast(bitcast(value, INT32) | ((code & 128) << 24), FLOAT32)


def _nibble(j: Expr, codes: Field) -> Expr:
    return cast(codes.striped(j, 4, 16), FLOAT32)


def _five_bits(j: Expr, high: Field, low: Field) -> Expr:
    return cast(low.striped(j, 4, 16) | (high.code(j, 1) << 4), FLOAT32)


# GGUF's K formats hold 256 elements in groups of 16 or 32. A group's scale is a small integer times the block's `d`.


def _q2_k(j: Expr, scales: Field, codes: Field, d: Field) -> Expr:
    scale, least = scales.code(j // 16 * 2, 4), scales.code(j // 16 * 2 + 1, 4)
    return d[0] * scale * codes.striped(j, 2, 32) - d[1] * least


def _q3_k(j: Expr, codes: Field, scales: Field, d: Field) -> Expr:
    high, low = codes, codes.after(8)
    scale = scales.striped(j // 16, 4, 8) | (scales.striped(32 + j // 16, 2, 4) << 4)
    return d[0] * (scale - 32) * (_own_byte(j, low.stripe(j, 2, 32) | (high.stripe(j, 1, 32) << 2)) - 4)


def _on_line(j: Expr, d: Field, scales: Field, code: Expr) -> Expr:
    """Scales and minimums have six bits. The last four groups keep two of theirs in the first four's bytes."""
    group = j // 32
    *firsts, rest = (scales.code(4 * word + group % 4, 8) for word in range(3))
    scale, least = (
        select(group < 4, first & 63, (first >> 6 << 4) | low)
        for first, low in zip(firsts, (rest & 15, rest >> 4), strict=True)
    )
    return d[0] * scale * code - d[1] * least


def _q4_k(j: Expr, d: Field, scales: Field, codes: Field) -> Expr:
    return _on_line(j, d, scales, codes.striped(j, 4, 32))


def _q5_k(j: Expr, d: Field, scales: Field, codes: Field) -> Expr:
    high, low = codes, codes.after(8)
    return _on_line(j, d, scales, _own_byte(j, low.stripe(j, 4, 32) | (high.stripe(j, 1, 32) << 4)))


def _q6_k(j: Expr, codes: Field, scales: Field, d: Field) -> Expr:
    """A code is offset by 32. At the top of a signed byte, flipping its first bit takes that off for four at once."""
    low, high = codes, codes.after(32)
    word = ((low.stripe(j, 4, 64) << 2) | (high.stripe(j, 2, 32) << 6)) ^ (128 * _ONES)
    return d[0] * scales.code(j // 16, 8, signed=True) * 0.25 * byte(word, j % 4 * 8)


_LEVELS = np.array([-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113], np.int8)


def _level(j: Expr, codes: Field) -> Expr:
    """The IQ4 formats' codes choose among uneven levels, which four constant words hold."""
    code, (a, b, c, d) = codes.striped(j, 4, 16), _LEVELS.view("<i4").tolist()
    word = select(code < 8, select(code < 4, a, b), select(code < 12, c, d))
    return (word << (24 - (code & 3) * 8)) >> 24


def _iq4_xs(j: Expr, d: Field, high: Field, low: Field, codes: Field) -> Expr:
    scale = low.code(j // 32, 4) | (high.code(j // 32, 2) << 4)
    return d[0] * (scale - 32) * _level(j, codes)


FORMATS = {
    "float32": Format(_record(value="<f4"), 1, lambda j, value: value[0]),
    "float16": Format(_record(value="<f2"), 1, lambda j, value: value[0]),
    "bfloat16": Format(_record(bits="<u2"), 1, lambda j, bits: bitcast(bits[0] << 16, FLOAT32)),
    "float8_e4m3fn": Format(_record(codes="<u4"), 4, partial(_float8, 3)),
    "float8_e5m2": Format(_record(codes="<u4"), 4, partial(_float8, 2)),
    **{f"{'' if signed else 'u'}int{bits}": _integers(bits, signed) for bits in (8, 4, 2) for signed in (True, False)},
    "q8_0": Format(_record(scale="<f2", codes="(8,)<u4"), 32, lambda j, d, q: d[0] * q.code(j, 8, signed=True)),
    "q4_0": Format(_record(scale="<f2", codes="(4,)<u4"), 32, lambda j, d, q: d[0] * (_nibble(j, q) - 8)),
    "q4_1": Format(_record(line="(2,)<f2", codes="(4,)<u4"), 32, lambda j, line, q: line[0] * _nibble(j, q) + line[1]),
    "q5_0": Format(
        _record(scale="<f2", high="<u4", low="(4,)<u4"), 32, lambda j, d, *q: d[0] * (_five_bits(j, *q) - 16)
    ),
    "q5_1": Format(
        _record(line="(2,)<f2", high="<u4", low="(4,)<u4"), 32, lambda j, d, *q: d[0] * _five_bits(j, *q) + d[1]
    ),
    "q2_k": Format(_record(scales="(4,)<u4", codes="(16,)<u4", d="(2,)<f2"), 256, _q2_k),
    "q3_k": Format(_record(codes="(24,)<u4", scales="(3,)<u4", d="<f2"), 256, _q3_k),
    "q4_k": Format(_record(d="(2,)<f2", scales="(3,)<u4", codes="(32,)<u4"), 256, _q4_k),
    "q5_k": Format(_record(d="(2,)<f2", scales="(3,)<u4", codes="(40,)<u4"), 256, _q5_k),
    "q6_k": Format(_record(codes="(48,)<u4", scales="(4,)<u4", d="<f2"), 256, _q6_k),
    "iq4_nl": Format(_record(scale="<f2", codes="(4,)<u4"), 32, lambda j, d, q: d[0] * _level(j, q)),
    "iq4_xs": Format(_record(d="<f2", high="<u2", low="<u4", codes="(32,)<u4"), 256, _iq4_xs),
}


@op
def unpack(name: str, shape: Shape, *arrays: Input) -> Map:
    """Each of `arrays` is a vector that holds one field of every block."""
    record, block, element, dtype = FORMATS[name]

    def at(*index: Expr) -> Expr:
        number = indices.ravel(index, shape)
        fields = (Field(x, number // block, math.prod(record[n].shape)) for n, x in enumerate(arrays))
        return element(number % block, *fields)

    return Map(shape, dtype, at)


def unpacks(definition: Definition) -> bool:
    return bool(definition.origin) and definition.origin[0] is unpack
