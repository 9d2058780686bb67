"""GLSL ES 3.00: its spelling, the samplers, and the frame that every schedule fills."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from twinshade.backends.common.source import Writer, bare, is_long, pieces
from twinshade.backends.webgl.capabilities import Capabilities
from twinshade.shared import dtypes
from twinshade.shared.contract.kernel import Kernel
from twinshade.shared.contract.plan import Launch, Storage
from twinshade.shared.dtypes import BOOL, FLOAT32, INT32, UINT32, DType
from twinshade.shared.expressions.expr import Expr, counter
from twinshade.shared.shapes import ceil_div

LAUNCH_WORK = 2**33  # as in a product of 2048³
VERSION = "#version 300 es"
VERTEX_SHADER = f"""{VERSION}
void main() {{  // one triangle that covers the viewport
  gl_Position = vec4(float(gl_VertexID & 1) * 4.0 - 1.0, float(gl_VertexID >> 1) * 4.0 - 1.0, 0.0, 1.0);
}}
"""

_TYPES = {FLOAT32: ("float", ""), INT32: ("int", "i"), UINT32: ("uint", "u"), BOOL: ("bool", "b")}
_PREFIXES = {"f": "", "i": "i", "u": "u", "b": "u"}  # of a texture's sampler and texel types
_RENAMED = {"rsqrt": "inversesqrt", "round": "roundEven"}
_HELPERS = {
    "divide": """float divide(float a, float b) {
  ivec3 bits = floatBitsToInt(vec3(a, b, a / b));
  ivec3 e = (bits >> 23) & 255;
  ivec3 m = (bits & 0x7fffff) | 0x800000;
  int rest = (m.x << ((e.x - e.y - e.z + 150) & 31)) - m.y * m.z;
  bool normal = min(e.x, min(e.y, e.z)) > 0 && max(e.x, max(e.y, e.z)) < 255;
  return intBitsToFloat(bits.z + (normal ? int(roundEven(float(rest) / float(m.y))) : 0));
}""",
    "texel_step": "vec2 texel_step(ivec2 size) { return 1.0 / vec2(size.x, size.x * size.y); }",
    "small_quotient": "int small_quotient(int a, int b) { return int((float(a) + 0.5) / float(b)); }",
    "small_remainder": "int small_remainder(int a, int b) { return a - b * small_quotient(a, b); }",
    "quotient": "int quotient(int a, int b) { return int(uint(a) / uint(b)); }",
    "remainder": "int remainder(int a, int b) { return int(uint(a) % uint(b)); }",
    "floor_quotient": "int floor_quotient(int a, int b) { int s = a >> 31; return int(uint(a ^ s) / uint(b)) ^ s; }",
    "floor_remainder": (
        "int floor_remainder(int a, int b) { int s = a >> 31; return (int(uint(a ^ s) % uint(b)) ^ s) + (b & s); }"
    ),
}


class GLSL(Writer):
    """One draw. It reads the kernel's inputs that it uses, and any textures of `scratch`."""

    def __init__(self, kernel: Kernel, once: bool, capabilities: Capabilities) -> None:
        # llvmpipe spends its time on fetches and on compiling, so baked numbers gain it nothing.
        super().__init__(kernel, once or not capabilities.hardware, capabilities.hardware)
        if not capabilities.hardware:
            self.baked_strides = ()
        self.textures = {
            number: (operand.dtype, capabilities.storage(operand.dtype, operand.layout.quads))
            for number, operand in enumerate(kernel.inputs)
        }
        self._sampled_quads = capabilities.sampled_quads
        self._outputs: list[str] = []
        self._prologue: list[str] = []  # statements that go first in main, known only once the rest is written
        self._viewport = (1, 1)

    def type_name(self, dtype: DType, width: int = 1) -> str:
        return _TYPES[dtype][0] if width == 1 else f"{_TYPES[dtype][1]}vec{width}"

    def declaration(self, name: str, dtype: DType, width: int, mutable: bool) -> str:
        return f"{self.type_name(dtype, width)} {name}"

    def special(self, x: Expr, args: Sequence[str]) -> str | None:
        if x.kind == "select":
            return f"({args[0]} ? {args[1]} : {args[2]})"
        if x.kind == "fma":
            return f"({args[0]} * {args[1]} + {args[2]})"
        if x.kind == "bitcast":
            old, new = _TYPES[x.args[0].dtype][0], _TYPES[x.dtype][0]
            return f"{old}BitsTo{new.capitalize()}({bare(args[0])})"
        return f"{_RENAMED[x.kind]}({bare(args[0])})" if x.kind in _RENAMED else None

    @contextmanager
    def main(self, texels: int, target: Storage) -> Iterator[Expr]:
        """The entry point, with the number of the texel that this fragment writes."""
        self._viewport = (min(texels, target.width), ceil_div(texels, target.width))
        with self.block("void main()"):
            width = self.uniforms.add("width", INT32, target.width)
            self.line(f"int texel = int(gl_FragCoord.y) * {width} + int(gl_FragCoord.x);")
            if self._hardware:  # the last row's spare fragments repeat the last texel, which keeps its range true
                self.line(f"texel = min(texel, {self.size(texels)} - 1);")
            else:  # llvmpipe compiles a program twice unless it may discard
                self.line(f"if (texel >= {self.size(texels)}) discard;")
            yield self.bind(counter("texel", texels), "texel")

    def output(self, dtype: DType, texts: Sequence[str]) -> None:
        """Write four lanes to the next render target."""
        texel, number = f"{_PREFIXES[dtype.kind]}vec4", len(self._outputs)
        self._outputs.append(f"layout(location = {number}) out {texel} result{number};")
        self.line(f"result{number} = {texel}({', '.join(map(bare, texts))});")

    def finish(self, schedule: str, writes: Sequence[int], is_light: bool = False) -> tuple[Launch, ...]:
        """The draws, each over a band of rows. One that `is_light` does little of the kernel's work."""
        reads = sorted(self.fetched | self.picked)
        inputs = [line for unit, number in enumerate(reads) for line in self._input(unit, number)]
        lines = [f"{VERSION}\n{self.heading}", "precision highp float;", "precision highp int;"]
        lines += [*self._uniform_block(), *self._outputs, *inputs]
        opening, *body = self.lines
        lines += [*(_HELPERS[name] for name in sorted(self.helpers)), "", opening, *self._prologue, *body, ""]
        source = "\n".join(lines)
        (width, height), kernel = self._viewport, self.kernel
        whole = Launch(kernel.ops, schedule, source, (0, 0, width, height), tuple(reads), tuple(writes))
        whole = replace(whole, uniforms=tuple(self.uniforms.fields))
        if is_light or not is_long(kernel, LAUNCH_WORK):
            return (whole,)
        bands = pieces(kernel, height, LAUNCH_WORK)
        return tuple(replace(whole, grid=(0, first, width, end - first), is_long=True) for first, end in bands)

    def _uniform_block(self) -> list[str]:
        """llvmpipe loads a uniform again on every trip of a loop, which costs a fifth of a matrix product.

        So there a program with a loop begins by copying the block.
        """
        fields = "".join(f"  {_TYPES[f.dtype][0]} {f.name};\n" for f in self.uniforms.fields)
        block = f"layout(std140) uniform Uniforms {{\n{fields}}}"
        if self._hardware or not any(line.lstrip().startswith("for (") for line in self.lines):
            return [f"{block} u;"]
        self._prologue.append(f"  u = Copy({', '.join(f'given.{f.name}' for f in self.uniforms.fields)});")
        return [f"{block} given;", f"struct Copy {{\n{fields}}};", "Copy u;"]

    def _input(self, unit: int, number: int) -> list[str]:
        dtype, storage = self.textures[number]
        held, name = dtypes.register(dtype), f"input{unit}"
        quad, lines = self.type_name(held, 4), [f"uniform highp {_PREFIXES[dtype.kind]}sampler2D {name};"]
        if storage.width * storage.height <= self._sampled_quads:
            # Along x the sampler repeats, so the texel's number gives both coordinates.
            self.helpers.add("texel_step")
            lines.append(f"vec2 {name}_step;")
            self._prologue.append(f"  {name}_step = texel_step(textureSize({name}, 0));")
            texel = f"textureLod({name}, (float(at) + 0.5) * {name}_step, 0.0)"
        else:
            mask = self.uniforms.add("mask", INT32, storage.width - 1)
            shift = self.uniforms.add("shift", INT32, storage.width.bit_length() - 1)
            texel = f"texelFetch({name}, ivec2(at & {mask}, at >> {shift}), 0)"
        lines.append(
            f"{quad} fetch{number}(int at) {{ return {texel if held is dtype is not BOOL else f'{quad}({texel})'}; }}"
        )
        if number in self.picked:
            lane = "(at & 2) == 0 ? ((at & 1) == 0 ? q.x : q.y) : ((at & 1) == 0 ? q.z : q.w)"
            lines.append(
                f"{self.type_name(held)} pick{number}(int at) {{ {quad} q = fetch{number}(at >> 2); return {lane}; }}"
            )
        return lines
