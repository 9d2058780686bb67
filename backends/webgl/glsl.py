"""GLSL ES 3.00: its spelling, the samplers, and the frame that every schedule fills."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from twinshade.backends.common.source import Writer, bare, pieces
from twinshade.shared import dtypes
from twinshade.shared.contract import lanes
from twinshade.shared.contract.kernel import Kernel
from twinshade.shared.contract.plan import Launch, Storage
from twinshade.shared.contract.uniforms import Field
from twinshade.shared.dtypes import BOOL, FLOAT32, INT32, UINT32, DType
from twinshade.shared.expressions import indices, rewrite
from twinshade.shared.expressions.expr import Expr, Index, counter, fresh, variable
from twinshade.shared.shapes import ceil_div, round_up

from .capabilities import Capabilities
from .series import Member, find_series
from .vertices import OWN_VERTICES, OWN_ZERO, VERSION, received, relay

LAUNCH_WORK = 2**33  # as in a product of 2048³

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
    # NVIDIA's OpenGL compiler (580) gets some nests of `||` and `?:` wrong, as in `all(abs(x) >= 0)` in pairs of words.
    "either": "bool either(bool a, bool b) { return bool(uint(a) | uint(b)); }",
    # A derivative is the right fragment's value less the left one's. With the left negated, it is their exact sum.
    "exchanged": """vec4 exchanged(vec4 left, vec4 right, int side) {
  float flip = side == 0 ? -1.0 : 1.0;
  vec4 lefts = dFdx(left * flip), rights = dFdx(right * flip);
  return side == 0 ? lefts : rights;
}""",
    "block_number": """int block_number(ivec2 place, int width) {
  return (place.y & -2) * width + (place.x & -4) * 2 + (place.y & 1) * 4 + (place.x & 3);
}""",
    "block_place": """int block_place(int number, int width) {
  int rest = number & (2 * width - 1);
  return number - rest + ((number & 4) == 0 ? 0 : width) + (rest >> 3) * 4 + (number & 3);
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

    leaving = "discard"

    def __init__(self, kernel: Kernel, once: bool, capabilities: Capabilities) -> None:
        # llvmpipe spends its time on fetches and on compiling, so baked numbers gain it nothing.
        super().__init__(kernel, once or not capabilities.hardware, capabilities.hardware)
        if not capabilities.hardware:
            self.baked_strides = ()
        self.textures = {
            number: (dtypes.as_stored(operand.dtype, 0)[0], capabilities.storage(operand.dtype, operand.layout.quads))
            for number, operand in enumerate(kernel.inputs)
        }
        self._sampled_quads, self._relays = capabilities.sampled_quads, capabilities.relays
        self._outputs: list[str] = []
        self._prologue: list[str] = []  # statements that go first in main, known only once the rest is written
        self._viewport = (1, 1)
        self._band = 1  # a draw covers a multiple of so many rows
        self._points = 0
        self._series: dict[tuple[Expr, float, str], Member] = {}
        self._starts: dict[tuple[object, ...], tuple[str, str]] = {}  # each series' first number, and its pitch
        self._loose = {number for number, operand in enumerate(kernel.inputs) if operand.is_loose}

    def type_name(self, dtype: DType, width: int = 1) -> str:
        if dtypes.is_wide(dtype):
            return "uvec2"
        return _TYPES[dtype][0] if width == 1 else f"{_TYPES[dtype][1]}vec{width}"

    def declaration(self, name: str, dtype: DType, width: int, mutable: bool) -> str:
        return f"{self.type_name(dtype, width)} {name}"

    def signature(self, name: str, parameters: Sequence[Expr], result: DType) -> str:
        typed = ", ".join(f"{self.type_name(x.dtype)} {x.value[0]}" for x in parameters)
        return f"{self.type_name(result)} {name}({typed})"

    def special(self, x: Expr, args: Sequence[str]) -> str | None:
        if x.kind == "select":
            return f"({args[0]} ? {args[1]} : {args[2]})"
        if x.kind == "or" and x.dtype is BOOL and self._hardware:
            return self.call("either", args)
        if x.kind == "byte":
            is_signed = x.dtype.kind == "i"
            return f"(({args[0]} << (24 - {args[1]})) >> 24)" if is_signed else f"(({args[0]} >> {args[1]}) & 255u)"
        if x.kind == "fma":
            return f"({args[0]} * {args[1]} + {args[2]})"
        if x.kind == "bitcast":
            old, new = _TYPES[x.args[0].dtype][0], _TYPES[x.dtype][0]
            return f"{old}BitsTo{new.capitalize()}({bare(args[0])})"
        return f"{_RENAMED[x.kind]}({bare(args[0])})" if x.kind in _RENAMED else None

    @contextmanager
    def main(self, texels: int, target: Storage, is_short: bool = False) -> Iterator[Expr]:
        """The entry point, with the number of the texel that this fragment writes.

        Unless a program may discard, llvmpipe compiles a second version for blocks that are wholly covered. That
        saves 2 ns a fragment, and so is worth having only if the program `is_short`.

        It shades blocks of 4×2 at once, so a last row by itself would cost double. Layers, which only a merging draw
        reads, are therefore numbered block by block:   0 1 2 3  8 9 . .
                                                        4 5 6 7  . . . .
        """
        self._viewport = (min(texels, target.width), ceil_div(texels, target.width))
        with self.block("void main()"):
            width = self.uniforms.add("width", INT32, target.width)
            if target.layers > 1:
                self._viewport, self._band = (target.width, round_up(self._viewport[1], 2)), 2
                self.line(f"int texel = {self.call('block_number', ['ivec2(gl_FragCoord.xy)', width])};")
            else:
                self.line(f"int texel = int(gl_FragCoord.y) * {width} + int(gl_FragCoord.x);")
            if (
                self._hardware or is_short
            ):  # the last row's spare fragments repeat the last texel, which keeps its range true
                self.line(f"texel = min(texel, {self.size(texels)} - 1);")
            else:
                self.line(f"if (texel >= {self.size(texels)}) discard;")
            yield self.bind(counter("texel", texels), "texel")

    @contextmanager
    def points(self, count: int, quads: int, target: Storage, place: Callable[[Expr], Expr]) -> Iterator[Expr]:
        """As `main`, for `count` points, of which each falls on the texel at its `place`."""
        self._points, self._viewport = count, (target.width, ceil_div(quads, target.width))
        width, height = (
            self.uniforms.add(role, INT32, n) for role, n in zip(("width", "height"), self._viewport, strict=True)
        )
        self.lines += [OWN_VERTICES, "flat out int point;"]
        with self.block("void main()"):
            self.line("point = gl_VertexID;")
            self.line(f"int texel = {self.value(place(self.bind(counter('point', count), 'gl_VertexID')))};")
            self.line(f"vec2 middle = (vec2(texel & ({width} - 1), texel / {width}) + 0.5) / vec2({width}, {height});")
            self.line("gl_Position = vec4(middle * 2.0 - 1.0, 0.0, 1.0);")
            self.line("gl_PointSize = 1.0;")
        self.lines += ["#else", "flat in int point;"]
        with self.block("void main()"):
            self.line(f"int number = point | ({OWN_ZERO});")
            yield self.bind(counter("point", count), "number")
        self.lines.append("#endif")

    def named(self, stem: str, x: Expr, count: int) -> Expr:
        """An index that equals `x`, of which the simplifier knows only that it is below `count`."""
        return self.bind(fresh(counter(stem, max(count, 2))), self.declare(stem, INT32, self.value(x)))

    def digits(self, texel: Expr, sizes: Sequence[int], span: int) -> Index:
        """The index of a texel's run of `span` in a box. On software the text is the same whatever the sizes."""
        if self._hardware or texel.hi >= 2**20:
            return indices.unravel(texel // span, sizes)
        rest, found = self.declare("rest", INT32, f"{self.value(texel)} >> {span.bit_length() - 1}"), list[str]()
        for size in reversed(sizes[1:]):
            divisor = self.size(size)
            above = self.declare("rest", INT32, self.call("small_quotient", [rest, divisor]))
            found.insert(0, self.declare("digit", INT32, f"{rest} - {above} * {divisor}"))
            rest = above
        return tuple(
            self.bind(fresh(counter(f"digit{n}", max(size, 2))), text)
            for n, (size, text) in enumerate(zip(sizes, [rest, *found], strict=True))
        )

    def components(self, vector: str, dtype: DType) -> Index:
        return tuple(self.bind(fresh(variable(lane, dtype)), f"{vector}.{lane}") for lane in "xyzw")

    def side(self) -> Expr:
        """0 in the left fragment of a pair, and 1 in the right."""
        self.line("int side = texel & 1;")
        return self.bind(counter("side", 2), "side")

    def exchanged(self, left: str, right: str) -> str:
        """The sum of both fragments' `left` in the left one of a pair, and of their `right` in the other."""
        self.helpers.add("exchanged")
        return f"exchanged({left}, {right}, side)"

    @contextmanager
    def looping(self, count: Expr, roots: Sequence[Expr]) -> Iterator[list[str]]:
        """A loop of `count`, with the text of each of `roots`. What never changes is computed before it."""
        roots = self._packed(roots)
        inside = rewrite.walk(roots, lambda x: x.args if count in x.free else ())
        self._emit([x for x in inside if count not in x.free], keep=True)
        with self.repeat(count):
            yield self._emit(roots)

    def values(self, roots: Sequence[Expr]) -> list[str]:
        return self._emit(self._packed(roots))

    def _packed(self, roots: Sequence[Expr]) -> Index:
        roots = lanes.pack_loads(roots)
        if not self._hardware:  # llvmpipe takes a millisecond to compile the read of a uniform, and loads it by lanes
            self._series.update(find_series(roots))
        return roots

    def _beside(self, x: Expr, value: float, role: str) -> str:
        if (member := self._series.get((x, value, role))) is None:
            return super()._beside(x, value, role)
        if (series := (role, *member[:3])) not in self._starts:
            first = self.uniforms.add(role, INT32, member.first)
            self._starts[series] = (
                first,
                "" if role == "shape" else f" * {self.uniforms.add('pitch', INT32, member.pitch)}",
            )
        first, pitch = self._starts[series]
        return f"({first} + {member.place}{pitch})" if member.place else first

    def output(self, dtype: DType, texts: Sequence[str]) -> None:
        """Write four lanes, or a vector of them, to the next render target."""
        texel, number = f"{_PREFIXES[dtype.kind]}vec4", len(self._outputs)
        self._outputs.append(f"layout(location = {number}) out {texel} result{number};{self._format(dtype)}")
        self.line(f"result{number} = {texel}({', '.join(map(bare, texts))});")

    def _format(self, dtype: DType) -> str:
        """A note beside a texture, for a software driver, whose machine code differs by the format."""
        return "" if self._hardware else f"  // {dtype.name}"

    def finish(self, schedule: str, writes: Sequence[int], is_light: bool = False) -> tuple[Launch, ...]:
        """The draws, each over a band of rows. One that `is_light` does little of the kernel's work."""
        reads = sorted(self.fetched | self.picked)
        inputs = [line for unit, number in enumerate(reads) for line in self._input(unit, number)]
        lines = [f"{VERSION}\n{self.heading}", "precision highp float;", "precision highp int;"]
        outputs = ["#ifndef VERTEX", *self._outputs, "#endif"] if self._points else self._outputs
        words = 0 if self._points else next((n for n in self._relays if n >= len(self.uniforms.fields)), 0)
        lines += [*self._uniform_block(words), *outputs, *inputs, *(_HELPERS[name] for name in sorted(self.helpers))]
        lines += [*self.routines.values(), ""]
        for line in self.lines:
            lines += [line, *self._prologue] if line == "void main() {" else [line]
        source = "\n".join([*lines, "#endif\n" if words else ""])
        (width, height), kernel = self._viewport, self.kernel
        whole = Launch(kernel.ops, schedule, source, (0, 0, width, height), tuple(reads), tuple(writes))
        spare = (Field("spare", INT32),) * (words - len(self.uniforms.fields))
        whole = replace(whole, uniforms=(*self.uniforms.fields, *spare))
        if is_light or self._points:
            return (replace(whole, points=self._points),)
        parts = pieces(kernel, height // self._band, LAUNCH_WORK)
        bands = ((first * self._band, end * self._band, share) for first, end, share in parts)
        return tuple(replace(whole, grid=(0, first, width, end - first), share=share) for first, end, share in bands)

    def _uniform_block(self, relayed: int) -> list[str]:
        """llvmpipe loads a uniform again on every trip of a loop, so a block that is not `relayed` is copied first."""
        fields = "".join(f"  {_TYPES[f.dtype][0]} {f.name};\n" for f in self.uniforms.fields)
        block = f"layout(std140) uniform Uniforms {{\n{fields}}}"
        copy = [f"struct Copy {{\n{fields}}};", "Copy u;"]
        if relayed:
            self._prologue += received(self.uniforms.fields, relayed)
            return [*relay(relayed), *copy]
        if self._hardware or not any(line.lstrip().startswith("for (") for line in self.lines):
            return [f"{block} u;"]
        self._prologue.append(f"  u = Copy({', '.join(f'given.{f.name}' for f in self.uniforms.fields)});")
        return [f"{block} given;", *copy]

    def _input(self, unit: int, number: int) -> list[str]:
        dtype, storage = self.textures[number]
        held, name = dtypes.register(dtype), f"input{unit}"
        # An array texture takes its layer as one more argument and coordinate.
        kind, parameter, layer, axes = (
            ("2DArray", ", int layer", ", layer", 3) if storage.layers > 1 else ("2D", "", "", 2)
        )
        quad = self.type_name(held, 4)
        lines = [f"uniform highp {_PREFIXES[dtype.kind]}sampler{kind} {name};{self._format(dtype)}"]
        if storage.width * storage.height <= self._sampled_quads:
            # Along x the sampler repeats, so the texel's number gives both coordinates.
            self.helpers.add("texel_step")
            lines.append(f"vec2 {name}_step;")
            self._prologue.append(f"  {name}_step = texel_step(textureSize({name}, 0).xy);")
            texel = f"textureLod({name}, vec{axes}((float(at) + 0.5) * {name}_step{layer}), 0.0)"
        elif number in self._loose:  # its texture may be narrower; the exponent of its width gives the shift
            lines.append(f"int {name}_mask, {name}_shift;")
            self._prologue.append(f"  {name}_mask = textureSize({name}, 0).x - 1;")
            self._prologue.append(f"  {name}_shift = (floatBitsToInt(float({name}_mask + 1)) >> 23) - 127;")
            texel = f"texelFetch({name}, ivec2(at & {name}_mask, at >> {name}_shift), 0)"
        else:
            mask = self.uniforms.add("mask", INT32, storage.width - 1)
            shift = self.uniforms.add("shift", INT32, storage.width.bit_length() - 1)
            texel = f"texelFetch({name}, ivec{axes}(at & {mask}, at >> {shift}{layer}), 0)"
        texel = texel if held is dtype is not BOOL else f"{quad}({texel})"
        lines.append(f"{quad} fetch{number}(int at{parameter}) {{ return {texel}; }}")
        if number in self.picked:
            lane = "(at & 2) == 0 ? ((at & 1) == 0 ? q.x : q.y) : ((at & 1) == 0 ? q.z : q.w)"
            lines.append(
                f"{self.type_name(held)} pick{number}(int at) {{ {quad} q = fetch{number}(at >> 2); return {lane}; }}"
            )
        return lines
