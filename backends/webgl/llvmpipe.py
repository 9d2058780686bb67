"""Our own context on llvmpipe, which compiles programs ahead of their first draw, and on several cores."""

import re
from collections.abc import Iterator
from typing import Any

import moderngl

from twinshade.shared import dtypes
from twinshade.shared.contract.device import DeviceInfo
from twinshade.shared.contract.plan import Launch, Plan

from .context import create
from .device import Loaded, Texture, WebGLDevice
from .rehearsals import Rehearsals, Rehearse
from .state import gl_function

_HEADING = re.compile(r"// .*")
_TEXTURES = re.compile(r"(Array)? (input|result)\d+;  // (\w+)")
_DTYPES = {dtype.name: dtype for dtype in dtypes.ALL}
_MOST_UNIFORM_BYTES = 2**14


class LlvmpipeDevice(WebGLDevice):
    def __init__(self, info: DeviceInfo, context: Any) -> None:
        super().__init__(info, context)
        self._rehearsals = Rehearsals(self._second_context)
        with self.current():
            # moderngl's own draw holds the interpreter's lock, for as long as it compiles.
            self._draw_arrays = gl_function(context, "DrawArrays")
            self._zeros = context.buffer(bytes(_MOST_UNIFORM_BYTES))

    def _second_context(self) -> Rehearse:
        other = LlvmpipeDevice(self.info, create(self.info.index))

        def rehearse(sources: Iterator[str]) -> None:
            with other.current():  # once for all, since each of its calls waits for the interpreter's lock again
                for source in sources:
                    other._compile(source)

        return rehearse

    def expect(self, source: str) -> None:
        self._rehearsals.expect(source)

    def load(self, plan: Plan) -> Loaded:
        for source in self._rehearsals.unclaimed([launch.source for launch in plan.launches]):
            self._programs.get([source])
        return super().load(plan)

    def _compile(self, source: str) -> Any:
        """The machine code depends on the formats of the textures, so it takes a draw over stand-ins for them."""
        program = super()._compile(_HEADING.sub("", source, 1))  # Mesa's cache would tell headings apart
        textures = _TEXTURES.findall(source)
        if textures and "gl_PointSize" not in source:
            blocks = tuple(self._stand_in(dtype, bool(is_array)) for is_array, _, dtype in textures)
            reads, writes = (tuple(n for n, x in enumerate(textures) if x[1] == role) for role in ("input", "result"))
            first = self._bind(Launch((), "", source, (0, 0, 1, 1), reads, writes), blocks)
            self._zeros.bind_to_uniform_block(0)
            program.render(moderngl.TRIANGLES, 0)  # which binds it
            self._draw_arrays(moderngl.TRIANGLES, first, 3)
            self.free(blocks)
        return program

    def _stand_in(self, dtype: str, is_array: bool) -> Texture:
        least = self.target.storage(_DTYPES[dtype], 1)
        return self.allocate(least._replace(layers=2 if is_array else 1))
