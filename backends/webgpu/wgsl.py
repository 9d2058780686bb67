"""WGSL: its spelling, the bindings, and the frame that every schedule fills."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from twinshade.backends.common.source import Writer, arguments, bare, is_long, pieces
from twinshade.backends.webgpu.capabilities import Capabilities
from twinshade.shared import dtypes
from twinshade.shared.contract.kernel import Kernel, Operand
from twinshade.shared.contract.layout import Layout
from twinshade.shared.contract.plan import Generated, Launch
from twinshade.shared.contract.uniforms import Field
from twinshade.shared.dtypes import BOOL, FLOAT16, FLOAT32, INT32, UINT32, DType
from twinshade.shared.errors import LimitError
from twinshade.shared.expressions.expr import Expr, counter
from twinshade.shared.shapes import ceil_div

LAUNCH_WORK = 2**36  # as in a product of 4096³: under a second on an integrated GPU
_TYPES = {FLOAT32: "f32", INT32: "i32", UINT32: "u32", BOOL: "bool"}
_HELPERS = {
    "divide": """fn divide(a: f32, b: f32) -> f32 {
  let bits = bitcast<vec3<i32>>(vec3<f32>(a, b, a / b));
  let e = (bits >> vec3<u32>(23u)) & vec3<i32>(255);
  let m = (bits & vec3<i32>(0x7fffff)) | vec3<i32>(0x800000);
  let rest = (m.x << u32(e.x - e.y - e.z + 150)) - m.y * m.z;
  let normal = (min(e.x, min(e.y, e.z)) > 0) & (max(e.x, max(e.y, e.z)) < 255);
  return bitcast<f32>(bits.z + select(0, i32(round(f32(rest) / f32(m.y))), normal));
}""",
    "small_quotient": "fn small_quotient(a: i32, b: i32) -> i32 { return i32((f32(a) + 0.5) / f32(b)); }",
    "small_remainder": "fn small_remainder(a: i32, b: i32) -> i32 { return a - b * small_quotient(a, b); }",
    "quotient": "fn quotient(a: i32, b: i32) -> i32 { return i32(u32(a) / u32(b)); }",
    "remainder": "fn remainder(a: i32, b: i32) -> i32 { return i32(u32(a) % u32(b)); }",
    "floor_quotient": (
        "fn floor_quotient(a: i32, b: i32) -> i32 { let s = a >> 31u; return i32(u32(a ^ s) / u32(b)) ^ s; }"
    ),
    "floor_remainder": (
        "fn floor_remainder(a: i32, b: i32) -> i32 "
        "{ let s = a >> 31u; return (i32(u32(a ^ s) % u32(b)) ^ s) + (b & s); }"
    ),
    # SwiftShader, Chromium's software WebGPU, clamps the argument first and so turns NaN into infinity.
    **{
        f"{name}_or_nan": f"fn {name}_or_nan(x: f32) -> f32 "
        f"{{ return select({name}(x), x, (bitcast<u32>(x) & 0x7fffffffu) > 0x7f800000u); }}"
        for name in ("exp", "exp2")
    },
}


def _stored_quad(dtype: DType) -> str:
    """The type of one quad in a buffer. Narrow lanes are packed into words."""
    return {1: "u32", 2: "vec2<u32>"}.get(dtype.itemsize) or f"vec4<{_TYPES[dtype]}>"


def _unpack(dtype: DType) -> str:
    """The four lanes of the stored quad `q`, of a narrow dtype."""
    if dtype is FLOAT16:
        return "vec4<f32>(unpack2x16float(q.x), unpack2x16float(q.y))"
    words, shifts = ("vec4<u32>(q)", "24u, 16u, 8u, 0u") if dtype.itemsize == 1 else ("q.xxyy", "16u, 0u, 16u, 0u")
    top, down = f"({words} << vec4<u32>({shifts}))", f"vec4<u32>({32 - 8 * dtype.itemsize}u)"
    if dtype is BOOL:
        return f"({top} >> {down}) != vec4<u32>(0u)"
    return f"vec4<i32>{top} >> {down}" if dtype.kind == "i" else f"vec4<i32>({top} >> {down})"


def _pack(dtype: DType) -> list[str]:
    """Statements, and then the expression, that give the stored quad of the four lanes `v`."""
    if dtype.itemsize == 4:
        return ["v"]
    if dtype is FLOAT16:
        # pack2x16float leaves values that are not finite undefined, so those get their bits by hand.
        return [
            "let bits = bitcast<vec4<u32>>(v);",
            "let packed = vec2<u32>(pack2x16float(v.xy), pack2x16float(v.zw));",
            "let finite = (packed.xxyy >> vec4<u32>(0u, 16u, 0u, 16u)) & vec4<u32>(0xffffu);",
            "let other = ((bits >> vec4<u32>(16u)) & vec4<u32>(0x8000u)) | "
            "((bits >> vec4<u32>(13u)) & vec4<u32>(0x7fffu));",
            "let w = select(finite, other, (bits & vec4<u32>(0x7fffffffu)) >= vec4<u32>(0x7f800000u));",
            "w.xz | (w.yw << vec2<u32>(16u))",
        ]
    words = "w.x | (w.y << 8u) | (w.z << 16u) | (w.w << 24u)"
    return [
        f"let w = vec4<u32>(v) & vec4<u32>({256**dtype.itemsize - 1}u);",
        words if dtype.itemsize == 1 else "w.xz | (w.yw << vec2<u32>(16u))",
    ]


class WGSL(Writer):
    def __init__(self, kernel: Kernel, once: bool, capabilities: Capabilities) -> None:
        super().__init__(kernel, once, capabilities.hardware)
        self.capabilities = capabilities
        self._shared: list[str] = []
        self._groups = 1
        self._bindings: list[str] = []

    def type_name(self, dtype: DType, width: int = 1) -> str:
        return _TYPES[dtype] if width == 1 else f"vec{width}<{_TYPES[dtype]}>"

    def declaration(self, name: str, dtype: DType, width: int, mutable: bool) -> str:
        return f"var {name}: {self.type_name(dtype, width)}" if mutable else f"let {name}"

    def special(self, x: Expr, args: Sequence[str]) -> str | None:
        if x.kind == "select":
            return f"select({arguments(x.dtype, [args[2], args[1]])}, {bare(args[0])})"
        if x.kind == "bitcast":
            return f"bitcast<{_TYPES[x.dtype]}>({bare(args[0])})"
        if x.kind in ("exp", "exp2"):
            return self.call(f"{x.kind}_or_nan", args)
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
        self._groups = groups
        self.line(f"@compute @workgroup_size({threads})")
        self.line("fn main(@builtin(workgroup_id) place: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>,")
        with self.block("        @builtin(local_invocation_index) local: u32)"):
            self.line("let group = u.first_group + i32(place.y * grid.x + place.x);")
            self.line("let thread = i32(local);")
            self.line("if (group >= u.end_group) { return; }")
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
        kernel = self.kernel
        functions = [self._output(layout)]
        reads: list[int] = []
        for number, operand in enumerate(kernel.inputs):
            functions += self._input(number, operand)
            reads += [number] * self.capabilities.windows(operand.dtype, operand.layout.quads)
        if len(self._bindings) > self.capabilities.bindings:
            raise LimitError(
                f"with its inputs it needs more than this webgpu device's {self.capabilities.bindings} bindings"
            )
        writes = (len(kernel.inputs),) * (len(self._bindings) - len(reads))
        launches, long = [], is_long(kernel, LAUNCH_WORK)
        for first, end in pieces(kernel, self._groups, LAUNCH_WORK):
            fields = (*self.uniforms.fields, Field("first_group", INT32, first), Field("end_group", INT32, end))
            rows = ceil_div(end - first, self.capabilities.grid_side)
            grid = (ceil_div(end - first, rows), rows)
            source = self._source(fields, functions)
            launches.append(Launch(kernel.ops, schedule, source, grid, tuple(reads), writes, fields, is_long=long))
        return Generated(layout, tuple(launches))

    def _source(self, fields: Sequence[Field], functions: Sequence[str]) -> str:
        lines = [self.heading, "struct Uniforms {", *(f"  {f.name}: {_TYPES[f.dtype]}," for f in fields), "}"]
        lines += ["@group(0) @binding(0) var<uniform> u: Uniforms;", *self._bindings, *self._shared, *functions]
        return "\n".join([*lines, *(_HELPERS[name] for name in sorted(self.helpers)), "", *self.lines, ""])

    def _bind_windows(self, name: str, access: str, item: str, item_bytes: int, windows: int, use: str) -> str:
        """Declare a buffer, and return the statements that do `use` to its item `at`, wherever that is."""
        length = self.capabilities.binding_bytes // item_bytes
        statements: list[str] = []
        for window in range(windows):
            own = f"{name}_{window}" if window else name
            self._bindings.append(
                f"@group(0) @binding({len(self._bindings) + 1}) var<storage, {access}> {own}: array<{item}>;"
            )
            statement = use.format(f"{own}[at - {window * length}]" if window else f"{own}[at]")
            statements.insert(0, f"if (at >= {window * length}) {{ {statement} }} else" if window else statement)
        return " ".join(statements[:-1]) + (f" {{ {statements[-1]} }}" if windows > 1 else statements[-1])

    def _output(self, layout: Layout) -> str:
        dtype = self.kernel.dtype
        *steps, packed = _pack(dtype)
        windows = self.capabilities.windows(dtype, layout.quads)
        item, use = _stored_quad(dtype), f"{{}} = {packed};"
        store = self._bind_windows("result", "read_write", item, 4 * dtype.itemsize, windows, use)
        return f"fn store(at: i32, v: {self.type_name(dtypes.register(dtype), 4)}) {{ {' '.join([*steps, store])} }}"

    def _input(self, number: int, operand: Operand) -> list[str]:
        dtype, name, held = operand.dtype, f"input{number}", _TYPES[dtypes.register(operand.dtype)]
        windows = self.capabilities.windows(dtype, operand.layout.quads)
        pick, fetch = f"fn pick{number}(at: i32) -> {held}", f"fn fetch{number}(at: i32) -> vec4<{held}>"
        if dtype.itemsize == 4 and number not in self.fetched:
            return [f"{pick} {{ {self._bind_windows(name, 'read', held, 4, windows, 'return {};')} }}"]
        use = "return {};" if dtype.itemsize == 4 else f"let q = {{}}; return {_unpack(dtype)};"
        lines = [
            f"{fetch} {{ {self._bind_windows(name, 'read', _stored_quad(dtype), 4 * dtype.itemsize, windows, use)} }}"
        ]
        if number in self.picked:
            quad = f"{name}[at >> 2u]" if dtype.itemsize == 4 and windows == 1 else f"fetch{number}(at >> 2u)"
            lines.append(f"{pick} {{ return {quad}[at & 3]; }}")
        return lines
