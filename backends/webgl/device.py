"""A moderngl context: textures, programs and draws."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import moderngl
import numpy as np

from twinshade.backends.common import gl_binding
from twinshade.backends.common.programs import ProgramCache, compile_error
from twinshade.shared.contract.device import Device, DeviceInfo, UniformData
from twinshade.shared.contract.plan import Launch, Plan, Storage
from twinshade.shared.dtypes import DType, HostArray
from twinshade.shared.errors import BackendError, DeviceLostError, OutOfMemoryError
from twinshade.shared.shapes import ceil_div

from .capabilities import LLVMPIPE, Capabilities
from .state import gl_function
from .target import WebGLTarget
from .vertices import INNER_TRIANGLE, VERSION, vertex_shader

_FRAMEBUFFER, _COLOR_ATTACHMENT0 = 0x8D40, 0x8CE0
_MAX_FRAMEBUFFERS = 1024


class Loaded(NamedTuple):
    plan: Plan
    programs: list[Any]  # vertex arrays, each of which holds its program
    uniforms: UniformData
    buffer: Any


class Texture:
    """A block. moderngl's own objects hash by identity but compare by handle, which drivers reuse."""

    __slots__ = ("texture",)

    def __init__(self, texture: Any) -> None:
        self.texture = texture


class WebGLDevice(Device):
    def __init__(self, info: DeviceInfo, context: Any) -> None:
        self.info, self.context = info, context
        with self.current():
            # Objects dropped on any thread are queued, and released while we hold the context.
            context.gc_mode = "context_gc"
            limits = context.info
            side = min(limits["GL_MAX_TEXTURE_SIZE"], *limits["GL_MAX_VIEWPORT_DIMS"], 2**14)
            self._is_llvmpipe, self._side = "llvmpipe" in info.name, side
            known = LLVMPIPE if self._is_llvmpipe else Capabilities(info.hardware)
            self.target = WebGLTarget(replace(known, texture_side=side, draw_buffers=limits["GL_MAX_DRAW_BUFFERS"]))
            self._alignment = limits["GL_UNIFORM_BUFFER_OFFSET_ALIGNMENT"]
            has_es = context.version_code >= 430 or "GL_ARB_ES3_compatibility" in context.extensions
            self._version = VERSION if has_es else "#version 330 core"
            self._attach_layer = gl_function(context, "FramebufferTextureLayer")
            # moderngl binds the last framebuffer used again after many calls, even one since released.
            self._parked = context.simple_framebuffer((1, 1))
        self._programs = ProgramCache(self._compile)
        self._work = 0.0  # queued since the last wait
        self._framebuffers: dict[tuple[Texture, ...], Any] = {}

    @contextmanager
    def current(self) -> Iterator[None]:
        with gl_binding.set_aside(), self.context:
            self.context.gc()
            yield

    def _check(self, doing: str) -> None:
        """OpenGL raises nothing by itself."""
        error = self.context.error
        if error == "GL_OUT_OF_MEMORY":
            raise OutOfMemoryError(f"webgl: out of memory while {doing}")
        if error in ("GL_CONTEXT_LOST", "GL_UNKNOWN_ERROR"):
            raise DeviceLostError(f"webgl: the context was lost while {doing}")
        if error != "GL_NO_ERROR":
            raise BackendError(f"webgl: {error} while {doing}")

    def allocate(self, storage: Storage) -> Texture:
        code = f"{storage.dtype.kind}{storage.dtype.itemsize}"
        if storage.layers > 1:
            texture = self.context.texture_array((storage.width, storage.height, storage.layers), 4, dtype=code)
        else:
            texture = self.context.texture((storage.width, storage.height), 4, dtype=code)
        texture.filter = (moderngl.NEAREST, moderngl.NEAREST)
        texture.repeat_y = False
        self._check(f"allocating {storage.nbytes:,} bytes")
        return Texture(texture)

    def free(self, blocks: Sequence[Texture]) -> None:
        gone = set(blocks)
        self._parked.use()
        for key in [key for key in self._framebuffers if not gone.isdisjoint(key)]:
            del self._framebuffers[key]
        for block in blocks:
            block.texture = None
        self.context.gc()

    def _framebuffer(self, targets: tuple[Texture, ...]) -> Any:
        if targets not in self._framebuffers:
            if len(self._framebuffers) >= _MAX_FRAMEBUFFERS:
                self._parked.use()
                self._framebuffers.clear()
            textures = [block.texture for block in targets]
            is_layered = isinstance(textures[0], moderngl.TextureArray)
            self._framebuffers[targets] = self._layered(*textures) if is_layered else self.context.framebuffer(textures)
        return self._framebuffers[targets]

    def _layered(self, texture: Any) -> Any:
        """A framebuffer with a target for each layer. moderngl cannot attach one, so they replace stand-ins."""
        stand_ins = [self.context.renderbuffer((1, 1)) for _ in range(texture.layers)]
        framebuffer = self.context.framebuffer(stand_ins)
        framebuffer.use()
        for layer in range(texture.layers):
            self._attach_layer(_FRAMEBUFFER, _COLOR_ATTACHMENT0 + layer, texture.glo, 0, layer)
        return framebuffer

    def write(self, block: Texture, data: HostArray) -> None:
        width = block.texture.width
        rows, rest = divmod(data.size, width * 4)
        if rows:
            block.texture.write(data[: rows * width * 4].view(np.uint8), (0, 0, width, rows))
        if rest:
            last = np.zeros(ceil_div(rest, 4) * 4, data.dtype)
            last[:rest] = data[-rest:]
            block.texture.write(last.view(np.uint8), (0, rows, last.size // 4, 1))
        self._check("uploading")

    def read(self, block: Texture, dtype: DType, count: int) -> HostArray:
        width = block.texture.width
        rows = ceil_div(count, width * 4)
        result = np.empty(rows * width * 4, dtype)
        viewport = (0, 0, width, rows)
        self._framebuffer((block,)).read_into(result.view(np.uint8), viewport, 4, dtype=block.texture.dtype)
        self._check("reading a result")
        self._work = 0
        return result[:count]

    def wait(self) -> None:
        self.context.finish()
        self._work = 0

    def load(self, plan: Plan) -> Loaded:
        programs = self._programs.get([launch.source for launch in plan.launches])
        uniforms = UniformData(plan, self._alignment)
        return Loaded(plan, programs, uniforms, self.context.buffer(reserve=uniforms.words.nbytes, dynamic=True))

    def forget_programs(self) -> None:
        self._programs.clear()

    def _compile(self, source: str) -> Any:
        vertex, fragment = (text.replace(VERSION, self._version, 1) for text in (vertex_shader(source), source))
        try:
            program = self.context.program(vertex, fragment)
        except moderngl.Error as error:
            raise compile_error("webgl", error, source) from None
        for name in program:  # the compiler drops whatever it finds unused
            if name.startswith("input"):
                program[name].value = int(name.removeprefix("input"))
            elif name == "Uniforms":
                program[name].binding = 0
        return self.context.vertex_array(program, [])

    def run(self, loaded: Loaded, blocks: tuple[Texture, ...], scalars: Sequence[int], timed: bool) -> list[float]:
        self.progress = 0
        loaded.uniforms.refresh(scalars, loaded.buffer.write)
        seconds = []
        for launch, program, span in zip(loaded.plan.launches, loaded.programs, loaded.uniforms.spans, strict=True):
            loaded.buffer.bind_to_uniform_block(0, offset=span[0], size=span[1])
            if self._work + launch.share > 1:  # a watchdog may time all that is queued as one
                self.wait()
            self._work += launch.share
            first = self._bind(launch, blocks)
            draw = (moderngl.POINTS, launch.points) if launch.points else (moderngl.TRIANGLES, 3, first)
            if timed:
                seconds.append(self.clock(partial(program.render, *draw)))
            else:
                program.render(*draw)
            self.progress += 1
        self._check("drawing")
        return seconds

    def _bind(self, launch: Launch, blocks: tuple[Texture, ...]) -> int:
        """Returns the first vertex of the triangle to draw.

        llvmpipe clips a triangle larger than the viewport into two, and shades the blocks along their seam twice.
        So there it gets one that fits a viewport of twice the size, and a scissor.
        """
        framebuffer = self._framebuffer(tuple(blocks[number] for number in launch.writes))
        x, y, width, height = framebuffer.viewport = launch.grid
        is_inner = self._is_llvmpipe and not launch.points and 2 * max(width, height) <= self._side
        if is_inner:
            framebuffer.viewport = x, y, 2 * width, 2 * height
        if self._is_llvmpipe:
            framebuffer.scissor = launch.grid
        framebuffer.use()
        for unit, number in enumerate(launch.reads):
            blocks[number].texture.use(unit)
        return INNER_TRIANGLE if is_inner else 0
