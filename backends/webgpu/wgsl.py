"""WGSL: its spelling, the bindings, and the frame that every schedule fills."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from twinshade.backends.common.source import Writer, arguments, bare, pieces
from twinshade.shared import dtypes
from twinshade.shared.contract.kernel import Kernel, Operand
from twinshade.shared.contract.layout import Layout
from twinshade.shared.contract.plan import Generated, Launch, Storage, bucket
from twinshade.shared.contract.uniforms import Field
from twinshade.shared.definitions.forms import Slot
from twinshade.shared.dtypes import BOOL, FLOAT16, FLOAT32, FLOAT64, INT32, INT64, UINT32, UINT64, DType, is_wide
from twinshade.shared.errors import LimitError
from twinshade.shared.expressions.expr import Expr, Index, const, counter, fresh, variable
from twinshade.shared.expressions.simplify import words
from twinshade.shared.shapes import Shape, ceil_div

from .capabilities import Capabilities

LAUNCH_WORK = 2**36  # as in a product of 4096³: under a second on an integrated GPU
_TYPES = {FLOAT32: "f32", INT32: "i32", UINT32: "u32", BOOL: "bool", FLOAT16: "f16"}
_TYPES |= {FLOAT64: "f64", INT64: "i64", UINT64: "u64"}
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


def _element(dtype: DType, quad: str) -> str:
    """The element `at`, from its stored quad. Choosing among the lanes of an unpacked one would compile to branches."""
    if dtype.itemsize == 4:
        return f"{quad}[at & 3]"
    bits = 8 * dtype.itemsize
    word = f"({quad}{'[(at >> 1u) & 1]' * (bits == 16)} >> u32((at & {32 // bits - 1}) * {bits}))"
    if dtype is FLOAT16:
        return f"unpack2x16float{word}.x"
    if dtype.kind == "i":
        return f"i32({word} << {32 - bits}u) >> {32 - bits}u"
    return f"({word} & 255u) != 0u" if dtype is BOOL else f"i32({word} & {2**bits - 1}u)"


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


class _Binding(NamedTuple):
    buffer: int  # as `Generated` numbers them
    name: str
    item: str
    is_written: bool


def in_series(parts: Sequence[Generated], *scratch_bytes: int) -> Generated:
    """The launches of several programs for one kernel. The last leaves its result."""
    scratch = tuple(Storage(UINT32, 1, bucket(ceil_div(count, 16))) for count in scratch_bytes)
    return Generated(parts[-1].layout, tuple(launch for part in parts for launch in part.launches), scratch)


class WGSL(Writer):
    leaving = "return"

    def __init__(self, kernel: Kernel, once: bool, capabilities: Capabilities) -> None:
        super().__init__(kernel, once, capabilities.hardware)
        self.capabilities, self._once, self.is_native = capabilities, once, capabilities.wide
        self._shared: list[str] = []
        self._groups = 1
        self._bindings: list[_Binding] = []
        self._stores = self.shuffles = False

    def another(self, kernel: Kernel | None = None) -> "WGSL":
        """A writer for a further launch."""
        return WGSL(kernel or self.kernel, self._once, self.capabilities)

    def type_name(self, dtype: DType, width: int = 1) -> str:
        if is_wide(dtype) and not self.is_native:
            return "vec2<u32>"
        return _TYPES[dtype] if width == 1 else f"vec{width}<{_TYPES[dtype]}>"

    def declaration(self, name: str, dtype: DType, width: int, mutable: bool) -> str:
        return f"var {name}: {self.type_name(dtype, width)}" if mutable else f"let {name}"

    def signature(self, name: str, parameters: Sequence[Expr], result: DType) -> str:
        typed = ", ".join(f"{x.value[0]}: {self.type_name(x.dtype)}" for x in parameters)
        return f"fn {name}({typed}) -> {self.type_name(result)}"

    def literal(self, x: Expr) -> str:
        if not (self.is_native and is_wide(x.dtype)):
            return super().literal(x)
        if x.dtype is FLOAT64 and not math.isfinite(x.value):
            return f"f64({bare(self.literal(const(x.value, FLOAT32)))})"
        text = f"{x.value + 1}li - 1li" if x.value == -(2**63) and x.dtype is INT64 else f"{x.value!r}l{x.dtype.kind}"
        return f"({text})" if text[0] == "-" else text

    def special(self, x: Expr, args: Sequence[str]) -> str | None:
        if x.kind == "join":
            return f"bitcast<{_TYPES[x.dtype]}>(u64({bare(args[0])}) | (u64({bare(args[1])}) << 32u))"
        if x.kind == "cast" and (x.args[0].dtype, x.dtype) in ((INT32, UINT64), (UINT32, INT64)):
            return f"{_TYPES[x.dtype]}({x.args[0].dtype.kind}64({bare(args[0])}))"  # naga extends as for the new sign
        if x.kind in ("low", "high"):
            return f"u32(bitcast<u64>({bare(args[0])}){' >> 32u' * (x.kind == 'high')})"
        if x.kind == "select":
            return f"select({arguments(x.dtype, [args[2], args[1]])}, {bare(args[0])})"
        if x.kind == "bitcast":
            return f"bitcast<{_TYPES[x.dtype]}>({bare(args[0])})"
        if x.kind in ("exp", "exp2") and self.capabilities.loses_nan:
            return self.call(f"{x.kind}_or_nan", args)
        if x.kind == "byte":
            shift = f"{x.args[1].value}u" if x.args[1].kind == "const" else f"u32({bare(args[1])})"
            return f"extractBits({bare(args[0])}, {shift}, 8u)"
        if x.kind == "rsqrt":
            return f"inverseSqrt({bare(args[0])})"
        if x.kind in ("shl", "shr"):
            value = f"{_TYPES[x.dtype]}({bare(args[0])})" if x.args[0].kind == "const" else args[0]
            amount = f"{x.args[1].value}u" if x.args[1].kind == "const" else f"u32({bare(args[1])})"
            return f"({value} {'<<' if x.kind == 'shl' else '>>'} {amount})"
        if x.kind in ("and", "or") and x.dtype is BOOL:
            return f"({args[0]} {'&' if x.kind == 'and' else '|'} {args[1]})"  # && would be a branch
        return None

    def shared(self, stem: str, dtype: DType, shape: int | Shape, width: int = 1, atomic: bool = False) -> str:
        """Declare an array in workgroup memory."""
        name, item = self.name(stem), self.type_name(dtype, width)
        item = f"atomic<{item}>" if atomic else item
        for length in (shape,) if isinstance(shape, int) else reversed(shape):
            item = f"array<{item}, {length}>"
        self._shared.append(f"var<workgroup> {name}: {item};")
        return name

    def shared_input(self, stem: str, quads: int) -> tuple[str, Slot]:
        """An array of floats in workgroup memory, and the slot by which expressions load its quads."""
        name, number = self.shared(stem, FLOAT32, quads, 4), len(self.kernel.inputs) + len(self._shared)
        self._shared.append(f"fn fetch{number}(at: i32) -> vec4<f32> {{ return {name}[at]; }}")
        return name, Slot(number, FLOAT32)

    def array(self, name: str, place: int, item: str, is_written: bool = False) -> None:
        """Bind the result, at place 0, or a scratch buffer after it, as an array of `item`."""
        self._bindings.append(_Binding(len(self.kernel.inputs) + place, name, item, is_written))

    def named(self, stem: str, like: Sequence[Expr], texts: Sequence[str] = (), mutable: bool = False) -> Index:
        """New variables that hold `texts`, or else the values of `like`."""
        pairs = zip(like, texts or self.values(like), strict=True)
        return tuple(
            self.bind(fresh(variable(stem, x.dtype)), self.declare(stem, x.dtype, text, mutable=mutable))
            for x, text in pairs
        )

    def assign(self, variables: Sequence[Expr], values: Sequence[Expr]) -> None:
        """Change mutable variables. What was computed from them is stale, so do it last in a block."""
        for name, text in zip(self.values(variables), self.values(self.named("next", values)), strict=True):
            self.line(f"{name} = {text};")

    def barrier(self) -> None:
        self.line("workgroupBarrier();")

    @contextmanager
    def main(self, groups: int, threads: int, shuffles: bool = False) -> Iterator[tuple[Expr, Expr]]:
        """The entry point, with the workgroup's number and the thread's within it.

        With `shuffles`, each run of `reach` threads is a subgroup. That is 1 unless all the subgroups are full.
        """
        self._groups, self.shuffles = groups, shuffles
        self.line(f"@compute @workgroup_size({threads})")
        self.line("fn main(@builtin(workgroup_id) place: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>,")
        if shuffles:
            self.line("        @builtin(num_subgroups) subgroups: u32, @builtin(subgroup_id) subgroup: u32,")
            self.line("        @builtin(subgroup_size) width: u32, @builtin(subgroup_invocation_id) lane: u32,")
        with self.block("        @builtin(local_invocation_index) local: u32)"):
            self.line("let group = u.first_group + i32(place.y * grid.x + place.x);")
            if shuffles:
                self.line(f"let reach = select(1, i32(width), subgroups * width == {threads}u);")
            self.line(
                f"let thread = i32({'select(local, subgroup * width + lane, reach > 1)' if shuffles else 'local'});"
            )
            self.line("if (group >= u.end_group) { return; }")
            yield (
                self.bind(counter("group", groups), "group"),
                self.bind(counter("thread", threads), "thread"),
            )

    def store(self, quad: Expr, values: Sequence[Expr], *conditions: str, output: int = 0) -> None:
        if is_wide(values[0].dtype):
            halves = [word for value in values for word in words(value)]
            self.prepare(halves)  # every load comes before the first store, since they may be of one buffer
            for half in (0, 1):
                self.store(quad * 2 + half, halves[4 * half : 4 * half + 4], *conditions, output=output)
            return
        at, *texts = self.values([quad, *values])
        self._stores = True
        call = f"store{output or ''}({bare(at)}, {self.vector(values[0].dtype, texts)});"
        self.line(f"if ({' && '.join(conditions)}) {{ {call} }}" if conditions else call)

    def below(self, x: Expr, bound: int) -> list[str]:
        """The condition x < bound, with the bound a uniform; none if it always holds."""
        return [] if x.hi < bound else [f"{self.values([x])[0]} < {self.size(bound)}"]

    def finish(self, schedule: str, layout: Layout, is_brief: bool = False) -> Generated:
        """It binds just what it uses. A program that `is_brief` does a step for each element, and not the terms."""
        kernel = self.kernel
        outputs = enumerate(kernel.outputs if self._stores else ())
        functions = [self._output(number, *dtypes.as_stored(dtype, layout.quads)) for number, (dtype, _) in outputs]
        for number, operand in enumerate(kernel.inputs):
            functions += self._input(number, operand) if number in self.fetched | self.picked else ()
        self._bindings.sort(key=lambda binding: not binding.is_written)
        reads, writes = (tuple(x.buffer for x in self._bindings if x.is_written == side) for side in (False, True))
        if len(self._bindings) > self.capabilities.bindings:
            raise LimitError(
                f"with its inputs it needs more than this webgpu device's {self.capabilities.bindings} bindings"
            )
        launches = []
        for first, end, share in pieces(kernel, self._groups, LAUNCH_WORK * (kernel.extent if is_brief else 1)):
            fields = (*self.uniforms.fields, Field("first_group", INT32, first), Field("end_group", INT32, end))
            rows = ceil_div(end - first, self.capabilities.grid_side)
            grid = (ceil_div(end - first, rows), rows)
            source = self._source(fields, functions)
            launches.append(Launch(kernel.ops, schedule, source, grid, reads, writes, fields, share=share))
        return Generated(layout, tuple(launches))

    def _source(self, fields: Sequence[Field], functions: Sequence[str]) -> str:
        lines = [self.heading, *(["enable f16;"] if any("<f16" in line for line in self._shared) else [])]
        lines += ["struct Uniforms {", *(f"  {f.name}: {_TYPES[f.dtype]}," for f in fields), "}"]
        lines.append("@group(0) @binding(0) var<uniform> u: Uniforms;")
        for number, (_, name, item, is_written) in enumerate(self._bindings, 1):
            access = "read_write" if is_written else "read"
            lines.append(f"@group(0) @binding({number}) var<storage, {access}> {name}: array<{item}>;")
        lines += [*self._shared, *functions]
        lines += [*(_HELPERS[name] for name in sorted(self.helpers)), *self.routines.values()]
        return "\n".join([*lines, "", *self.lines, ""])

    def _bind_windows(self, buffer: int | None, name: str, item: str, item_bytes: int, windows: int, use: str) -> str:
        """Bind `buffer`, if there is one, and return the statements that do `use` to the item `at` of `name`."""
        length = self.capabilities.binding_bytes // item_bytes
        statements: list[str] = []
        for window in range(windows):
            own = f"{name}_{window}" if window else name
            if buffer is not None:
                self._bindings.append(_Binding(buffer, own, item, buffer >= len(self.kernel.inputs)))
            statement = use.format(f"{own}[at - {window * length}]" if window else f"{own}[at]")
            statements.insert(0, f"if (at >= {window * length}) {{ {statement} }} else" if window else statement)
        return " ".join(statements[:-1]) + (f" {{ {statements[-1]} }}" if windows > 1 else statements[-1])

    def _output(self, number: int, dtype: DType, quads: int) -> str:
        *steps, packed = _pack(dtype)
        windows = self.capabilities.windows(dtype, quads)
        item, use, quad = _stored_quad(dtype), f"{{}} = {packed};", self.type_name(dtypes.register(dtype), 4)
        buffer = len(self.kernel.inputs) + number
        store = self._bind_windows(buffer, f"result{number or ''}", item, 4 * dtype.itemsize, windows, use)
        return f"fn store{number or ''}(at: i32, v: {quad}) {{ {' '.join([*steps, store])} }}"

    def _input(self, number: int, operand: Operand) -> list[str]:
        dtype, quads = dtypes.as_stored(operand.dtype, operand.layout.quads)
        name, held, windows = f"input{number}", _TYPES[dtypes.register(dtype)], self.capabilities.windows(dtype, quads)
        pick, fetch = f"fn pick{number}(at: i32) -> {held}", f"fn fetch{number}(at: i32) -> vec4<{held}>"
        buffer: int | None = number
        if (output := dict(self.kernel.aliases).get(number)) is not None:
            name, buffer = f"result{output or ''}", None
        elif dtype.itemsize == 4 and number not in self.fetched:
            return [f"{pick} {{ {self._bind_windows(buffer, name, held, 4, windows, 'return {};')} }}"]
        use = "return {};" if dtype.itemsize == 4 else f"let q = {{}}; return {_unpack(dtype)};"
        lines = [
            f"{fetch} {{ {self._bind_windows(buffer, name, _stored_quad(dtype), 4 * dtype.itemsize, windows, use)} }}"
        ]
        if number in self.picked:
            element = _element(dtype, f"{name}[at >> 2u]") if windows == 1 else f"fetch{number}(at >> 2u)[at & 3]"
            lines.append(f"{pick} {{ return {element}; }}")
        return lines
