"""The weights manifest. The shards of a group are one run of bytes, in which its weights lie end to end."""

from functools import partial
from math import prod
from typing import Any

import numpy as np

import twinshade as ts
from twinshade.importers.files import Files
from twinshade.importers.limits import check_shape
from twinshade.importers.values import stays_narrow
from twinshade.shared.dtypes import HostArray
from twinshade.shared.errors import ModelError, UnsupportedModelError
from twinshade.shared.shapes import Shape

_STORED = {"float32": "<f4", "int32": "<i4", "bool": "u1", "complex64": "<c8"}
_QUANTISED = {"uint8": "u1", "uint16": "<u2", "float16": "<f2"}


def read_weights(manifest: list[dict[str, Any]], files: Files) -> dict[str, HostArray]:
    """By name. Strings are passed over, so that the ops that use them can be refused by name."""
    weights = {}
    for group in manifest:
        if len(set(group["paths"])) < len(group["paths"]):
            raise ModelError("the weights manifest lists a shard twice")
        shards = _Shards(group["paths"], files)
        for entry in group["weights"]:
            shape = check_shape(f"weight {entry['name']!r}", entry["shape"])
            if entry["dtype"] == "string":
                for _ in range(prod(shape)):
                    shards.take(int.from_bytes(shards.take(4, entry["name"]), "little"), entry["name"])
            else:
                weights[entry["name"]] = _decode(entry, shape, shards)
    return weights


class _Shards:
    def __init__(self, names: list[str], files: Files) -> None:
        self.names, self.taken = names, 0
        self.left = [memoryview(files.beside(name)) for name in reversed(names)]
        self.size = sum(map(len, self.left))

    def take(self, count: int, weight: str) -> bytes | memoryview:
        """The next bytes, copied only if they span shards."""
        self.taken += count
        if self.taken > self.size:
            raise ModelError(
                f"weight {weight!r} ends at byte {self.taken:,}, but its shards ({', '.join(self.names)}) hold only "
                f"{self.size:,}; a shard is truncated, so download it again"
            )
        pieces = []
        while count:
            shard = self.left.pop()
            pieces.append(shard[:count])
            if count < len(shard):
                self.left.append(shard[count:])
            count -= len(pieces[-1])
        return pieces[0] if len(pieces) == 1 else b"".join(pieces)


def _decode(entry: dict[str, Any], shape: Shape, shards: _Shards) -> HostArray:
    dtype, quantization = entry["dtype"], entry.get("quantization")
    kind, table = (quantization["dtype"], _QUANTISED) if quantization else (dtype, _STORED)
    if dtype not in _STORED or kind not in table:
        raise UnsupportedModelError(f"weight {entry['name']!r} is {dtype} stored as {kind}, which TF.js does not have")
    stored = np.dtype(table[kind])
    codes = values = np.frombuffer(shards.take(prod(shape) * stored.itemsize, entry["name"]), stored).reshape(shape)
    line = [float(quantization[key]) for key in ("scale", "min")] if quantization and stored.kind == "u" else []
    with np.errstate(all="ignore"):
        if line:
            values = values * line[0] + line[1]
            if dtype == "int32":
                values = np.floor(values + 0.5)
        host = np.require(values, dtype, "A")
    if not quantization or dtype != "float32":
        return host

    def finish(x: ts.Array) -> ts.Array:
        x = ts.astype(x, np.float32)
        return x * line[0] + line[1] if line else x

    return stays_narrow(host, partial(ts.asarray, codes), finish)
