"""WGSL: its spelling, the bindings, and the frame that every schedule fills."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from twinshade.backends.source import Writer, bare
from twinshade.shared import dtypes
from twinshade.shared.dtypes import BOOL, FLOAT16, FLOAT32, INT32, UINT32, DType
from twinshade.shared.expr import Expr, counter
from twinshade.shared.kernel import Kernel
from twinshade.shared.layout import Layout
from twinshade.shared.plan import Generated, Launch
from twinshade.shared.shapes import ceil_div

from .capabilities import Capabilities

_TYPES = {FLOAT32: "f32", INT32: "i32", UINT32: "u32", BOOL: "bool"}
_HELPERS = {
    "quotient": "fn quotient(a: i32, b: i32) -> i32 { return i32(u32(a) / u32(b)); }",
    "remainder": "fn remainder(a: i32, b: i32) -> i32 { return i32(u32(a) % u32(b)); }",
    "floor_quotient": (
        "fn floor_quotient(a: i32, b: i32) -> i32 { let s = a >> 31u; return i32(u32(a ^ s) / u32(b)) ^ s; }"
    ),
    "floor_remainder": (
        "fn floor_remainder(a: i32, b: i32) -> i32 "
        "{ let s = a >> 31u; return (i32(u32(a ^ s) % u32(b)) ^ s) + (b & s); }"
    ),
}


def _stored_quad(dtype: DType) -> str:
    """The type of one quad in a buffer. Narrow lanes are packed into words."""
    return {1: "u32", 2: "vec2<u32>"}.get(dtype.itemsize) or f"vec4<{_TYPES[dtype]}>"


def _unpack(dtype: DType) -> str:
    """The four lanes of the stored quad `q`."""
    if dtype.itemsize == 4:
        return "q"
    if dtype is FLOAT16:
        return "vec4<f32>(unpack2x16float(q.x), unpack2x16float(q.y))"
    words, shifts = ("vec4<u32>(q)", "24u, 16u, 8u, 0u") if dtype.itemsize == 1 else ("q.xxyy", "16u, 0u, 16u, 0u")
    top, down = f"({words} << vec4<u32>({shifts}))", f"vec4<u32>({32 - 8 * dtype.itemsize}u)"
    if dtype is BOOL:
        return f"({top} >> {down}) != vec4<u32>(0u)"
    return f"vec4<i32>{top} >> {down}" if dtype.kind == "i" else f"vec4<i32>({top} >> {down})"


def _pack(dtype: DType) -> list[str]:
    """Statements that store the four lanes `v` at `quad`."""
    if dtype.itemsize == 4:
        return ["result[quad] = v;"]
    if dtype is FLOAT16:
        # pack2x16float leaves values that are not finite undefined, so those get their bits by hand.
        return [
            "let bits = bitcast<vec4<u32>>(v);",
            "let packed = vec2<u32>(pack2x16float(v.xy), pack2x16float(v.zw));",
            "let finite = (packed.xxyy >> vec4<u32>(0u, 16u, 0u, 16u)) & vec4<u32>(0xffffu);",
            "let other = ((bits >> vec4<u32>(16u)) & vec4<u32>(0x8000u)) | "
            "((bits >> vec4<u32>(13u)) & vec4<u32>(0x7fffu));",
            "let w = select(finite, other, (bits & vec4<u32>(0x7fffffffu)) >= vec4<u32>(0x7f800000u));",
            "result[quad] = w.xz | (w.yw << vec2<u32>(16u));",
        ]
    words = "w.x | (w.y << 8u) | (w.z << 16u) | (w.w << 24u)"
    return [
        f"let w = vec4<u32>(v) & vec4<u32>({256**dtype.itemsize - 1}u);",
        f"result[quad] = {words if dtype.itemsize == 1 else 'w.xz | (w.yw << vec2<u32>(16u))'};",
    ]


class WGSL(Writer):
    def __init__(self, kernel: Kernel, once: bool, capabilities: Capabilities) -> None:
        super().__init__(kernel, once)
        self.capabilities = capabilities
        self._shared: list[str] = []
        self._grid = (1, 1)

    def type_name(self, dtype: DType, width: int = 1) -> str:
        return _TYPES[dtype] if width == 1 else f"vec{width}<{_TYPES[dtype]}>"

    def declaration(self, name: str, dtype: DType, width: int, mutable: bool) -> str:
        return f"var {name}: {self.type_name(dtype, width)}" if mutable else f"let {name}"

    def special(self, x: Expr, args: Sequence[str]) -> str | None:
        if x.kind == "select":
            return f"select({bare(args[2])}, {bare(args[1])}, {bare(args[0])})"
        if x.kind == "bitcast":
            return f"bitcast<{_TYPES[x.dtype]}>({bare(args[0])})"
        if x.kind == "rsqrt":
            return f"inverseSqrt({bare(args[0])})"
        if x.kind in ("shl", "shr"):
            value = f"{_TYPES[x.dtype]}({bare(args[0])})" if x.args[0].kind == "const" else args[0]
            amount = f"{x.args[1].value}u" if x.args[1].kind == "const" else f"u32({bare(args[1])})"
            return f"({value} {'<<' if x.kind == 'shl' else '>>'} {amount})"
        if x.kind in ("and", "or") and x.dtype is BOOL:
            return f"({args[0]} {'&' if x.kind == 'and' else '|'} {args[1]})"  # && would be a branch
        return None

    def shared(self, stem: str, dtype: DType, length: int, width: int = 1) -> str:
        """Declare an array in workgroup memory."""
        name = self.name(stem)
        self._shared.append(f"var<workgroup> {name}: array<{self.type_name(dtype, width)}, {length}>;")
        return name

    def barrier(self) -> None:
        self.line("workgroupBarrier();")

    @contextmanager
    def main(self, groups: int, threads: int) -> Iterator[tuple[Expr, Expr]]:
        """The entry point, with the workgroup's number and the thread's within it."""
        rows = ceil_div(groups, self.capabilities.grid_side)
        self._grid = (ceil_div(groups, rows), rows)
        self.line(f"@compute @workgroup_size({threads})")
        self.line("fn main(@builtin(workgroup_id) place: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>,")
        with self.block("        @builtin(local_invocation_index) local: u32)"):
            self.line("let group = i32(place.y * grid.x + place.x);")
            self.line("let thread = i32(local);")
            self.line(f"if (group >= {self.size(groups)}) {{ return; }}")
            yield (
                self.bind(counter("group", groups), "group"),
                self.bind(counter("thread", threads), "thread"),
            )

    def store(self, quad: Expr, values: Sequence[Expr], *conditions: str) -> None:
        at, *texts = self.values([quad, *values])
        call = f"store({bare(at)}, {self.vector(values[0].dtype, texts)});"
        self.line(f"if ({' && '.join(conditions)}) {{ {call} }}" if conditions else call)

    def below(self, x: Expr, bound: int) -> list[str]:
        """The condition x < bound, with the bound a uniform; none if it always holds."""
        return [] if x.hi < bound else [f"{self.values([x])[0]} < {self.size(bound)}"]

    def finish(self, schedule: str, layout: Layout) -> Generated:
        kernel, count = self.kernel, len(self.kernel.inputs)
        fields = "".join(f"  {f.name}: {_TYPES[f.dtype]},\n" for f in self.uniforms.fields)
        lines = [
            self.heading,
            f"struct Uniforms {{\n{fields}}}",
            "@group(0) @binding(0) var<uniform> u: Uniforms;",
        ]
        lines.append(f"@group(0) @binding(1) var<storage, read_write> result: array<{_stored_quad(kernel.dtype)}>;")
        for number, operand in enumerate(kernel.inputs):
            lines += self._input(number, operand.dtype)
        lines += [*self._shared, *(_HELPERS[name] for name in sorted(self.helpers))]
        lanes = self.type_name(dtypes.register(kernel.dtype), 4)
        lines.append(f"fn store(quad: i32, v: {lanes}) {{ {' '.join(_pack(kernel.dtype))} }}")
        source = "\n".join([*lines, "", *self.lines, ""])
        reads = tuple(range(count))
        launch = Launch(kernel.ops, schedule, source, self._grid, reads, (count,), tuple(self.uniforms.fields))
        return Generated(layout, (launch,))

    def _input(self, number: int, dtype: DType) -> list[str]:
        name, held = f"input{number}", _TYPES[dtypes.register(dtype)]
        binding = f"@group(0) @binding({number + 2}) var<storage, read> {name}"
        if dtype.itemsize == 4 and number not in self.fetched:
            return [
                f"{binding}: array<{held}>;",
                f"fn pick{number}(at: i32) -> {held} {{ return {name}[at]; }}",
            ]
        lines = [
            f"{binding}: array<{_stored_quad(dtype)}>;",
            f"fn fetch{number}(at: i32) -> vec4<{held}> {{ let q = {name}[at]; return {_unpack(dtype)}; }}",
        ]
        if number in self.picked:
            quad = f"{name}[at >> 2u]" if dtype.itemsize == 4 else f"fetch{number}(at >> 2u)"
            lines.append(f"fn pick{number}(at: i32) -> {held} {{ return {quad}[at & 3]; }}")
        return lines
