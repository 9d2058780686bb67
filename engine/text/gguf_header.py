"""The header of a GGUF file. The gguf package's reader makes arrays for each token, which takes seconds.

"GGUF"  version  tensor count  key count  (key, type, value)...  (name, sizes, type, offset)...  padding  data
"""

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import twinshade as ts
from twinshade.shared.ops.packing import FORMATS
from twinshade.text.checkpoint import packed_bytes

_NUMBERS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_STRING, _ARRAY = 8, 9
_LENGTH = struct.Struct("<Q")
_MOST_ENTRIES, _MOST_ITEMS, _MOST_BYTES = 2**16, 2**22, 2**28  # far above what models have
_TYPES = {0: "float32", 1: "float16", 2: "q4_0", 3: "q4_1", 6: "q5_0", 7: "q5_1", 8: "q8_0", 10: "q2_k", 11: "q3_k"}
_TYPES |= {12: "q4_k", 13: "q5_k", 14: "q6_k", 20: "iq4_nl", 23: "iq4_xs", 30: "bfloat16"}
_OTHER_TYPES = {16: "IQ2_XXS", 17: "IQ2_XS", 18: "IQ3_XXS", 19: "IQ1_S", 21: "IQ3_S", 22: "IQ2_S", 29: "IQ1_M"}
_OTHER_TYPES |= {34: "TQ1_0", 35: "TQ2_0", 39: "MXFP4"}


class Entry(NamedTuple):
    format: str
    shape: tuple[int, ...]  # in NumPy's order
    start: int
    nbytes: int


class Header:
    """Reads forwards: take all of `metadata`, and then `tensors`. `data` is the file's bytes, or a map of them."""

    def __init__(self, data: Any, name: str) -> None:
        self._data, self._name, self._at = data, name, 0
        self._end = min(len(data), _MOST_BYTES)
        if self._take(4) != b"GGUF":
            raise ts.ModelError(f"{name} is not a GGUF file; give one, or a folder of safetensors with its config.json")
        if (version := self._number("I")) not in (2, 3):
            raise ts.UnsupportedModelError(f"{name} is GGUF version {version}; only little-endian 2 and 3 are read")
        self._tensors, self._keys = self._count("tensors", _MOST_ENTRIES), self._count("keys", _MOST_ENTRIES)

    def metadata(self) -> Iterator[tuple[str, Any]]:
        for _ in range(self._keys):
            yield self._string(), self._value(self._number("I"))

    def tensors(self, alignment: Any) -> dict[str, Entry]:
        if type(alignment) is not int or alignment < 1:
            raise self._damaged(f"its alignment is {alignment!r:.40}")
        entries = [self._entry() for _ in range(self._tensors)]
        first = self._at + -self._at % alignment
        for name, entry in entries:
            if (end := first + entry.start + entry.nbytes) > len(self._data):
                raise self._damaged(f"the tensor {name!r:.80} ends at byte {end:,}, but it has {len(self._data):,}")
        return {name: entry._replace(start=first + entry.start) for name, entry in entries}

    def _entry(self) -> tuple[str, Entry]:
        name = self._string()
        if not 1 <= (rank := self._number("I")) <= 4:
            raise self._damaged(f"the tensor {name!r:.80} claims {rank} axes")
        shape = tuple(self._number("Q") for _ in range(rank))[::-1]
        if (kind := self._number("I")) not in _TYPES:
            raise ts.UnsupportedModelError(
                f"{self._name} holds {name!r:.80} as {_OTHER_TYPES.get(kind, f'type {kind}')}, which is not read; "
                "choose another quantisation, such as Q4_K_M"
            )
        format = _TYPES[kind]
        if shape[-1] % FORMATS[format].block or 0 in shape:
            raise self._damaged(f"the tensor {name!r:.80} cannot have the shape {shape} as {format}")
        return name, Entry(format, shape, self._number("Q"), packed_bytes(format, shape))

    def _value(self, kind: int) -> Any:
        if kind in _NUMBERS:
            return self._number(_NUMBERS[kind])
        if kind == _STRING:
            return self._string()
        if kind == _ARRAY:
            kind, count = self._number("I"), self._count("items in a list", _MOST_ITEMS)
            if kind == _STRING:
                return self._strings(count)
            if kind in _NUMBERS:
                dtype = np.dtype(f"<{_NUMBERS[kind]}")
                return np.frombuffer(self._take(count * dtype.itemsize), dtype).tolist()
        raise self._damaged(f"it has a value, or a list of values, of type {kind}")

    def _count(self, what: str, most: int) -> int:
        if (count := self._number("Q")) > most:
            raise self._damaged(f"it claims {count:,} {what}, and the limit is {most:,}")
        return count

    def _string(self) -> str:
        return self._strings(1)[0]

    def _strings(self, count: int) -> list[str]:
        """One tight loop, since a vocabulary has hundreds of thousands."""
        found: list[str] = []
        data, at, last = self._data, self._at, self._end - 8
        while len(found) < count and at <= last:
            start = at + 8
            at = start + _LENGTH.unpack_from(data, at)[0]
            found.append(data[start : at if at <= self._end else start].decode(errors="replace"))
        self._skip(at - self._at + 8 * (count - len(found)))
        return found

    def _number(self, code: str) -> Any:
        return struct.unpack(f"<{code}", self._take(struct.calcsize(f"<{code}")))[0]

    def _take(self, count: int) -> bytes:
        self._skip(count)
        return self._data[self._at - count : self._at]

    def _skip(self, count: int) -> None:
        self._at += count
        if self._at > self._end:
            raise self._damaged(f"its header claims to go on to byte {self._at:,}, and it has {len(self._data):,}")

    def _damaged(self, reason: str) -> ts.ModelError:
        return ts.ModelError(f"{self._name} is truncated or damaged: {reason}; download it again")
