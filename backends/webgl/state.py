"""Borrowing an application's OpenGL state: all that our work changes, and all that would change our results.

moderngl cannot read most of it back, so these are direct calls. Depth and stencil tests need no care,
since our framebuffers have no such attachments.
"""

import ctypes
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from ctypes import c_int, c_ssize_t, c_ubyte, c_uint, c_void_p
from functools import partial
from types import SimpleNamespace
from typing import Any

_SIGNATURES = {  # the result, then the arguments
    "GetError": (c_uint,),
    "GetIntegerv": (None, c_uint, c_void_p),
    "GetIntegeri_v": (None, c_uint, c_uint, c_void_p),
    "IsEnabled": (c_ubyte, c_uint),
    "IsEnabledi": (c_ubyte, c_uint, c_uint),
    **dict.fromkeys(("Viewport", "Scissor"), (None, c_int, c_int, c_int, c_int)),
    "ColorMaski": (None, c_uint, c_ubyte, c_ubyte, c_ubyte, c_ubyte),
    "DrawArrays": (None, c_uint, c_int, c_int),
    "DepthMask": (None, c_ubyte),
    "FramebufferTextureLayer": (None, c_uint, c_uint, c_uint, c_int, c_int),
    "BindBufferBase": (None, c_uint, c_uint, c_uint),
    "BindBufferRange": (None, c_uint, c_uint, c_uint, c_ssize_t, c_ssize_t),
    **dict.fromkeys(("Enable", "Disable", "UseProgram", "BindVertexArray", "ActiveTexture"), (None, c_uint)),
    **dict.fromkeys(("Enablei", "Disablei", "PixelStorei", "PolygonMode", "ClampColor"), (None, c_uint, c_uint)),
    **dict.fromkeys(
        ("BindBuffer", "BindFramebuffer", "BindRenderbuffer", "BindTexture", "BindSampler"), (None, c_uint, c_uint)
    ),
}

# The values are those of the OpenGL registry, without the prefix GL_.
ACTIVE_TEXTURE, TEXTURE0, SAMPLER_BINDING = 0x84E0, 0x84C0, 0x8919
TEXTURE_2D, TEXTURE_BINDING_2D, TEXTURE_2D_ARRAY, TEXTURE_BINDING_2D_ARRAY = 0x0DE1, 0x8069, 0x8C1A, 0x8C1D
UNIFORM_BUFFER, UNIFORM_BUFFER_BINDING, UNIFORM_BUFFER_START, UNIFORM_BUFFER_SIZE = 0x8A11, 0x8A28, 0x8A29, 0x8A2A
BLEND, COLOR_WRITEMASK, VIEWPORT, SCISSOR_BOX, SCISSOR_TEST = 0x0BE2, 0x0C23, 0x0BA2, 0x0C10, 0x0C11
FRONT_AND_BACK, FILL, PROGRAM_POINT_SIZE = 0x0408, 0x1B02, 0x8642

# Each is a query, the function that sets it with its first arguments, and the value we need if there is one.
_SETTINGS: dict[str, tuple[int, str, tuple[int, ...], int | None]] = {
    "CURRENT_PROGRAM": (0x8B8D, "UseProgram", (), None),
    "VERTEX_ARRAY_BINDING": (0x85B5, "BindVertexArray", (), None),
    "ACTIVE_TEXTURE": (ACTIVE_TEXTURE, "ActiveTexture", (), None),
    "DEPTH_WRITEMASK": (0x0B72, "DepthMask", (), None),
    "CLAMP_READ_COLOR": (0x891C, "ClampColor", (0x891C,), None),
    "POLYGON_MODE": (0x0B40, "PolygonMode", (FRONT_AND_BACK,), FILL),
    "DRAW_FRAMEBUFFER_BINDING": (0x8CA6, "BindFramebuffer", (0x8CA9,), None),
    "READ_FRAMEBUFFER_BINDING": (0x8CAA, "BindFramebuffer", (0x8CA8,), None),
    "RENDERBUFFER_BINDING": (0x8CA7, "BindRenderbuffer", (0x8D41,), None),
    "ARRAY_BUFFER_BINDING": (0x8894, "BindBuffer", (0x8892,), None),
    "COPY_READ_BUFFER_BINDING": (0x8F36, "BindBuffer", (0x8F36,), None),
    "COPY_WRITE_BUFFER_BINDING": (0x8F37, "BindBuffer", (0x8F37,), None),
    "UNIFORM_BUFFER_BINDING": (UNIFORM_BUFFER_BINDING, "BindBuffer", (UNIFORM_BUFFER,), None),
    "PIXEL_PACK_BUFFER_BINDING": (0x88ED, "BindBuffer", (0x88EB,), 0),
    "PIXEL_UNPACK_BUFFER_BINDING": (0x88EF, "BindBuffer", (0x88EC,), 0),
    **{
        f"{direction}_{name}": (first + offset, "PixelStorei", (first + offset,), None if name == "ALIGNMENT" else 0)
        for direction, first in (("PACK", 0x0D00), ("UNPACK", 0x0CF0))
        for name, offset in {"SWAP_BYTES": 0, "ROW_LENGTH": 2, "SKIP_ROWS": 3, "SKIP_PIXELS": 4, "ALIGNMENT": 5}.items()
    },
}
_SWITCHED_OFF = {
    "CULL_FACE": 0x0B44,
    "POLYGON_SMOOTH": 0x0B41,
    "COLOR_LOGIC_OP": 0x0BF2,
    "RASTERIZER_DISCARD": 0x8C89,
    **{f"CLIP_DISTANCE{number}": 0x3000 + number for number in range(8)},
}
_DRAW_BUFFERS, _TEXTURE_UNITS = 8, 16  # OpenGL 3.3 has at least so many, and no draw of ours uses more


def gl_function(context: Any, name: str) -> Any:
    """One of the direct calls, for a moderngl context that is current."""
    prototype: Any = getattr(ctypes, "WINFUNCTYPE", ctypes.CFUNCTYPE)
    return prototype(*_SIGNATURES[name])(context.mglo._context.load_opengl_function(f"gl{name}"))


class State:
    """The state of a moderngl context, which must be current."""

    def __init__(self, context: Any) -> None:
        self._gl = SimpleNamespace(**{name: gl_function(context, name) for name in _SIGNATURES})
        self._answer = (c_int * 4)()

    def _get(self, query: int, index: int | None = None) -> list[int]:
        if index is None:
            self._gl.GetIntegerv(query, self._answer)
        else:
            self._gl.GetIntegeri_v(query, index, self._answer)
        return self._answer[:]

    @contextmanager
    def borrowed(self, upload_unit: int) -> Iterator[None]:
        """`upload_unit` is the texture unit on which moderngl makes, writes and reads textures."""
        with ExitStack() as undo:
            # An error left by the application would be taken for ours, and one of ours for its own.
            self._clear_errors()
            undo.callback(self._clear_errors)
            self._borrow_settings(undo)
            self._borrow_outputs(undo)
            self._borrow_inputs(undo, upload_unit)
            yield

    def _clear_errors(self) -> None:
        for _ in range(8):  # there is a flag for each kind, and a lost context may never stop reporting
            if not self._gl.GetError():
                return

    def _borrow_settings(self, undo: ExitStack) -> None:
        for query, name, first, needed in _SETTINGS.values():
            setter, value = getattr(self._gl, name), self._get(query)[0]
            if value != needed:
                undo.callback(partial(setter, *first, value))
                if needed is not None:
                    setter(*first, needed)

    def _borrow_outputs(self, undo: ExitStack) -> None:
        gl = self._gl
        for switch in _SWITCHED_OFF.values():
            if gl.IsEnabled(switch):
                undo.callback(gl.Enable, switch)
                gl.Disable(switch)
        if not gl.IsEnabled(PROGRAM_POINT_SIZE):  # so that a patch's points are of its own size, one texel
            undo.callback(gl.Disable, PROGRAM_POINT_SIZE)
            gl.Enable(PROGRAM_POINT_SIZE)
        undo.callback(gl.Viewport, *self._get(VIEWPORT))
        undo.callback(gl.Scissor, *self._get(SCISSOR_BOX))
        undo.callback(gl.Enable if gl.IsEnabled(SCISSOR_TEST) else gl.Disable, SCISSOR_TEST)
        gl.Disable(SCISSOR_TEST)
        for target in range(_DRAW_BUFFERS):
            undo.callback(gl.ColorMaski, target, *self._get(COLOR_WRITEMASK, target))
            if gl.IsEnabledi(BLEND, target):
                undo.callback(gl.Enablei, BLEND, target)
                gl.Disablei(BLEND, target)

    def _borrow_inputs(self, undo: ExitStack, upload_unit: int) -> None:
        gl = self._gl
        queries = UNIFORM_BUFFER_BINDING, UNIFORM_BUFFER_START, UNIFORM_BUFFER_SIZE
        buffer, start, size = (self._get(query, 0)[0] for query in queries)
        if buffer and size > 0:
            undo.callback(gl.BindBufferRange, UNIFORM_BUFFER, 0, buffer, start, size)
        else:
            undo.callback(gl.BindBufferBase, UNIFORM_BUFFER, 0, buffer)
        for unit in {*range(_TEXTURE_UNITS), upload_unit}:
            gl.ActiveTexture(TEXTURE0 + unit)
            undo.callback(
                self._bind_textures, unit, self._get(TEXTURE_BINDING_2D)[0], self._get(TEXTURE_BINDING_2D_ARRAY)[0]
            )
            if sampler := self._get(SAMPLER_BINDING)[0]:  # its filters could leave our textures incomplete
                undo.callback(gl.BindSampler, unit, sampler)
                gl.BindSampler(unit, 0)

    def _bind_textures(self, unit: int, texture: int, array: int) -> None:
        self._gl.ActiveTexture(TEXTURE0 + unit)
        self._gl.BindTexture(TEXTURE_2D, texture)
        self._gl.BindTexture(TEXTURE_2D_ARRAY, array)
