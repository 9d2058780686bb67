"""Sequences, which are lists, and optional values, which may be None."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from twinshade.importers.arithmetic import namespace, placed
from twinshade.importers.limits import trips
from twinshade.importers.onnx.lowering import Number, lowers
from twinshade.importers.onnx.ops.movement import split
from twinshade.importers.values import Value, known
from twinshade.shared.errors import IndexingError
from twinshade.shared.shapes import ceil_div


@lowers("Identity", "Optional", "OptionalGetElement")
def identity(value: Value = None, *, type: Any = None) -> Value:
    return (value,)


@lowers("OptionalHasElement")
def optional_has_element(value: Value = None) -> Value:
    return np.array(value is not None)


@lowers("SequenceConstruct", "SequenceEmpty")
def sequence_construct(*items: Value, dtype: int = 0) -> list[Value]:
    return list(items)


@lowers("SequenceLength")
def sequence_length(sequence: Sequence[Value]) -> Value:
    return np.array(len(sequence))


def _position(position: int, sequence: Sequence[Value], beyond: int = 0) -> int:
    if not -len(sequence) <= position < len(sequence) + beyond:
        raise IndexingError(f"position {position} is outside a sequence of length {len(sequence)}")
    return position + len(sequence) if position < 0 else position


@lowers("SequenceAt")
def sequence_at(sequence: Sequence[Value], position: Number) -> Value:
    return sequence[_position(position, sequence)]


@lowers("SequenceInsert")
def sequence_insert(sequence: Sequence[Value], item: Value, position: Number = None) -> list[Value]:
    at = len(sequence) if position is None else _position(position, sequence, beyond=1)
    return [*sequence[:at], item, *sequence[at:]]


@lowers("SequenceErase")
def sequence_erase(sequence: Sequence[Value], position: Number = -1) -> list[Value]:
    at = _position(position, sequence)
    return [*sequence[:at], *sequence[at + 1 :]]


@lowers("ConcatFromSequence")
def concat_from_sequence(sequence: Sequence[Value], *, axis: int, new_axis: int = 0) -> Value:
    xp = namespace(*sequence)
    return (xp.stack if new_axis else xp.concat)([placed(xp, x) for x in sequence], axis=axis)


@lowers("SplitToSequence")
def split_to_sequence(x: Value, sizes: Value = None, *, axis: int = 0, keepdims: int = 1) -> list[Value]:
    xp, length = namespace(x), x.shape[axis]
    chunk = np.array(1) if sizes is None else known(sizes)
    if chunk.ndim == 0:
        chunk = np.array([min(chunk, length - n * chunk) for n in trips(ceil_div(length, int(chunk)))])
    pieces = split(placed(xp, x), chunk.tolist(), axis=axis, outputs=())
    return [piece if keepdims or sizes is not None else xp.squeeze(piece, axis=axis) for piece in pieces]
