"""Running on an application's moderngl context. Data crosses through pixel buffers, which stay on the device."""

import copy
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import moderngl
import numpy as np

from twinshade.backends.common import gl_binding
from twinshade.shared.contract.borrowed import BorrowedDevice, Picture, indices
from twinshade.shared.dtypes import UINT8, DType
from twinshade.shared.errors import ArgumentError, BackendError, ShapeError
from twinshade.shared.shapes import ceil_div

from .context import describe
from .device import Texture, WebGLDevice
from .state import State

_NORMALISED = {"f1": "u1", "nu1": "u1", "nu2": "u2", "ni1": "i1", "ni2": "i2"}  # they hold these integers


def _is_released(resource: Any) -> bool:
    return isinstance(resource.mglo, moderngl.InvalidObject)


def _binding_of(context: Any) -> gl_binding.Binding:
    if _is_released(context):
        raise ArgumentError("attach: this moderngl context has been released")
    with gl_binding.set_aside(), context:
        binding = gl_binding.current_binding()
    # A context from moderngl.get_context() only stands for the current one, and entering it does nothing.
    binding = binding or (None if context.screen is None else gl_binding.current_binding())
    if binding is None:
        raise BackendError("attach: the context cannot be made current here; attach it on the thread that holds it")
    return binding


class BorrowedWebGL(WebGLDevice, BorrowedDevice):
    def __init__(self, context: Any) -> None:
        self._owner, self._binding, self._lost = context, _binding_of(context), False
        # Our objects belong to a second handle, so that the application keeps its own way of collecting garbage.
        handle = copy.copy(context)
        handle.gc_mode, handle._objects = None, deque()
        with gl_binding.made_current(self._binding):
            self._state = State(context)
            self._parked: Any = None
            super().__init__(describe(handle, next(indices)), handle)

    @property
    def lost(self) -> bool:
        return self._lost or _is_released(self._owner)

    @lost.setter
    def lost(self, lost: bool) -> None:
        self._lost = lost

    @contextmanager
    def current(self) -> Iterator[None]:
        native = self.context.mglo
        with gl_binding.made_current(self._binding), self._state.borrowed(native.default_texture_unit):
            framebuffer = native.fbo  # moderngl's own note of what is bound, which it binds again after many calls
            try:
                if self._parked is not None:
                    native.fbo = self._parked.mglo
                self.context.gc()
                yield
            finally:
                native.fbo = framebuffer

    def _check_resource(self, op: str, resource: Any, kind: type) -> None:
        if not isinstance(resource, kind):
            raise ArgumentError(f"{op}: this device takes a moderngl.{kind.__name__}, not {type(resource).__name__}")
        if _is_released(resource) or resource.ctx.mglo is not self.context.mglo:  # type: ignore[attr-defined]
            raise ArgumentError(f"{op}: the {kind.__name__} is released, or belongs to another context")

    def buffer_bytes(self, op: str, buffer: Any, writing: bool) -> int:
        self._check_resource(op, buffer, moderngl.Buffer)
        return int(buffer.size)

    def picture(self, op: str, texture: Any, writing: bool) -> Picture:
        self._check_resource(op, texture, moderngl.Texture)
        if texture.samples:
            raise ArgumentError(f"{op}: the texture is multisampled; resolve it with ctx.copy_framebuffer first")
        dtype = np.dtype(_NORMALISED.get(texture.dtype, texture.dtype))
        return Picture(texture.height, texture.width, texture.components, dtype, texture.width * texture.components)

    def new_buffer(self, nbytes: int) -> Any:
        buffer = self._owner.buffer(reserve=nbytes)
        self._check(f"allocating {nbytes:,} bytes")
        return buffer

    def new_texture(self, height: int, width: int, channels: int, dtype: DType) -> Any:
        self.check_sides(height, width, self.context.info["GL_MAX_TEXTURE_SIZE"])
        if channels > 4:
            raise ShapeError(f"to_texture: a texture has 1 to 4 channels, not {channels}")
        code = "f1" if dtype is UINT8 else f"{dtype.kind}{dtype.itemsize}"
        texture = self._owner.texture((width, height), channels, dtype=code)
        self._check("allocating a texture")
        return texture

    @contextmanager
    def _staging(self, block: Texture, nbytes: int) -> Iterator[tuple[Any, tuple[int, ...]]]:
        """A buffer for the whole rows of a block that hold its first `nbytes`, and those rows as a viewport."""
        texture = block.texture
        row = texture.width * 4 * np.dtype(texture.dtype).itemsize
        rows = ceil_div(nbytes, row)
        yield self.context.buffer(reserve=rows * row), (0, 0, texture.width, rows)
        self._check("copying the application's data")

    def copy_from_buffer(self, buffer: Any, offset: int, nbytes: int, block: Texture) -> None:
        with self._staging(block, nbytes) as (staging, viewport):
            self.context.copy_buffer(staging, buffer, nbytes, read_offset=offset)
            block.texture.write(staging, viewport)

    def copy_to_buffer(self, block: Texture, buffer: Any, offset: int, nbytes: int) -> None:
        with self._staging(block, nbytes) as (staging, viewport):
            self._framebuffer((block,)).read_into(staging, viewport, 4, dtype=block.texture.dtype)
            self.context.copy_buffer(buffer, staging, nbytes, write_offset=offset)

    def copy_from_texture(self, texture: Any, picture: Picture, block: Texture) -> None:
        with self._staging(block, picture.height * picture.pitch * picture.dtype.itemsize) as (staging, viewport):
            texture.read_into(staging)
            block.texture.write(staging, viewport)

    def copy_to_texture(self, block: Texture, texture: Any, picture: Picture) -> None:
        with self._staging(block, picture.height * picture.pitch * picture.dtype.itemsize) as (staging, viewport):
            self._framebuffer((block,)).read_into(staging, viewport, 4, dtype=block.texture.dtype)
            texture.write(staging)
