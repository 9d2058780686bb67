"""Running on an application's wgpu device. Our work joins its queue, so it is ordered with the application's."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import wgpu

from twinshade.shared.contract.borrowed import BorrowedDevice, Picture, indices
from twinshade.shared.dtypes import UINT8, DType
from twinshade.shared.errors import ArgumentError, DTypeError, ShapeError
from twinshade.shared.shapes import round_up

from . import native
from .adapters import describe
from .device import WebGPUDevice

_ROW_ALIGNMENT = 256  # bytes, in a copy between a buffer and a texture
_FORMAT = re.compile(r"(r|rg|rgba|bgra)(8|16|32)(unorm|snorm|uint|sint|float)(-srgb)?")
_KINDS = {"unorm": "u", "snorm": "i", "uint": "u", "sint": "i", "float": "f"}
_BUFFER_USAGE = sum(wgpu.BufferUsage[use] for use in ("COPY_SRC", "COPY_DST", "STORAGE", "VERTEX", "INDEX", "UNIFORM"))
_TEXTURE_USAGE = "COPY_SRC|COPY_DST|TEXTURE_BINDING"


class BorrowedWebGPU(WebGPUDevice, BorrowedDevice):
    def __init__(self, gpu: Any) -> None:
        super().__init__(describe(gpu.adapter, next(indices)), gpu)

    def _check_resource(self, op: str, resource: Any, kind: Any, usages: Any, writing: bool) -> None:
        if not isinstance(resource, kind):
            raise ArgumentError(f"{op}: this device takes a wgpu.{kind.__name__}, not {type(resource).__name__}")
        if not native.may_belong(resource, self.gpu):
            raise ArgumentError(f"{op}: the {kind.__name__} belongs to another wgpu device")
        needed = "COPY_DST" if writing else "COPY_SRC"
        if not resource.usage & getattr(usages, needed):
            raise ArgumentError(f"{op}: the {kind.__name__} cannot be copied; create it with {needed} in its usage")

    def buffer_bytes(self, op: str, buffer: Any, writing: bool) -> int:
        self._check_resource(op, buffer, wgpu.GPUBuffer, wgpu.BufferUsage, writing)
        if buffer.map_state != "unmapped":  # submitting it would abort the process
            raise ArgumentError(f"{op}: the buffer is mapped; call its unmap() first")
        if buffer.size:
            _check_alive(op, lambda: self.gpu.queue.write_buffer(buffer, 0, bytes(1)))  # always refused: not a word
        return int(buffer.size)

    def picture(self, op: str, texture: Any, writing: bool) -> Picture:
        self._check_resource(op, texture, wgpu.GPUTexture, wgpu.TextureUsage, writing)
        if texture.dimension != "2d" or texture.depth_or_array_layers != 1 or texture.sample_count != 1:
            raise ArgumentError(f"{op}: the texture must be two-dimensional, with one layer and one sample")
        _check_alive(op, texture.create_view)
        parts = _FORMAT.fullmatch(texture.format)
        if parts is None:
            raise DTypeError(
                f"{op}: format {texture.format} is packed, compressed or for depth; use one like rgba8unorm"
            )
        channels, dtype = len(parts[1]), np.dtype(f"{_KINDS[parts[3]]}{int(parts[2]) // 8}")
        pitch = round_up(texture.width * channels, _ROW_ALIGNMENT // dtype.itemsize)
        return Picture(texture.height, texture.width, channels, dtype, pitch)

    def new_buffer(self, nbytes: int) -> Any:
        return self._buffer(round_up(nbytes, 4), _BUFFER_USAGE)

    def new_texture(self, height: int, width: int, channels: int, dtype: DType) -> Any:
        self.check_sides(height, width, self.gpu.limits["max-texture-dimension-2d"])
        if channels not in (1, 2, 4):
            raise ShapeError(
                f"to_texture: a WebGPU texture has 1, 2 or 4 channels, not {channels}; add one with ts.pad"
            )
        kind = "unorm" if dtype is UINT8 else {"u": "uint", "i": "sint", "f": "float"}[dtype.kind]
        name = f"{'rgba'[:channels]}{dtype.itemsize * 8}{kind}"
        return self.gpu.create_texture(size=(width, height, 1), format=name, usage=_TEXTURE_USAGE)

    def _copy(self, command: str, *arguments: Any) -> None:
        self._submissions.flush()
        encoder = self.gpu.create_command_encoder()
        getattr(encoder, command)(*arguments)
        self.gpu.queue.submit([encoder.finish()])

    def _words(self, op: str, buffer: Any, offset: int, nbytes: int, may_overrun: bool) -> int:
        """`nbytes` in the whole words that WebGPU copies."""
        whole = round_up(nbytes, 4)
        if offset % 4 or offset + whole > buffer.size or (whole > nbytes and not may_overrun):
            raise ArgumentError(f"{op}: WebGPU copies multiples of 4 bytes, not {nbytes} bytes at offset {offset}")
        return whole

    def copy_from_buffer(self, buffer: Any, offset: int, nbytes: int, block: Any) -> None:
        size = self._words("from_buffer", buffer, offset, nbytes, may_overrun=True)
        self._copy("copy_buffer_to_buffer", buffer, offset, block, 0, size)

    def copy_to_buffer(self, block: Any, buffer: Any, offset: int, nbytes: int) -> None:
        size = self._words("to_buffer", buffer, offset, nbytes, may_overrun=buffer.size - offset - nbytes < 4)
        self._copy("copy_buffer_to_buffer", block, 0, buffer, offset, size)

    def copy_from_texture(self, texture: Any, picture: Picture, block: Any) -> None:
        self._copy("copy_texture_to_buffer", {"texture": texture}, _rows(block, picture), texture.size)

    def copy_to_texture(self, block: Any, texture: Any, picture: Picture) -> None:
        self._copy("copy_buffer_to_texture", _rows(block, picture), {"texture": texture}, texture.size)


def _check_alive(op: str, harmless_use: Callable[[], object]) -> None:
    """A copy finds out that a resource was destroyed only when it is submitted, which aborts the process."""
    try:
        harmless_use()
    except wgpu.GPUValidationError as error:
        if "destroyed" in str(error):  # wgpu looks at this before it looks at usage or alignment
            raise ArgumentError(f"{op}: the resource has been destroyed") from None


def _rows(block: Any, picture: Picture) -> dict[str, Any]:
    return {"buffer": block, "offset": 0, "bytes_per_row": picture.pitch * picture.dtype.itemsize}
