"""What the two C-like languages have in common: turning expressions into readable statements.

Shapes are concrete while a kernel is simplified. As it is written out, the numbers that came from
shapes are *lifted* into the uniform block, so that one program serves many shapes.
"""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from twinshade.shared.contract import lanes
from twinshade.shared.contract.kernel import Kernel
from twinshade.shared.contract.uniforms import UniformBlock
from twinshade.shared.definitions.op import identifier
from twinshade.shared.dtypes import BOOL, FLOAT32, INT32, UINT32, DType, is_wide
from twinshade.shared.expressions import rewrite
from twinshade.shared.expressions.expr import Expr, const, limit_of
from twinshade.shared.expressions.simplify import words
from twinshade.shared.shapes import ceil_div
from twinshade.shared.wide import Routine, routine_for

# Below this much work, compiling costs more than dividing by a uniform ever will.
SMALL_KERNEL = 2**16
SMALL_PRODUCT = 2**24  # hardware hides the cost of run-time strides in a product of this size

_OPERATORS = {
    **{"add": "+", "sub": "-", "mul": "*", "div": "/", "lt": "<", "le": "<=", "eq": "=="},
    **{"and": "&", "or": "|", "xor": "^", "shl": "<<", "shr": ">>"},
}
_LOGICAL = {"and": "&&", "or": "||", "xor": "!="}
_LONGEST_INLINE = 56


def lifted_roles(kernel: Kernel, once: bool, hardware: bool) -> frozenset[str]:
    """Which of a kernel's numbers become uniforms. A large one bakes those that its speed rests on."""
    if (
        once
        or kernel.place is not None
        or kernel.work < (SMALL_PRODUCT if kernel.factors and hardware else SMALL_KERNEL)
    ):
        return frozenset(("shape", "offset", "stride", "trips"))
    is_product = kernel.factors or (kernel.folds and hardware and lanes.terms_per_fetch(kernel, *kernel.terms) > 4)
    return frozenset(() if is_product else ("shape", "offset"))


def pieces(kernel: Kernel, count: int, most_work: int) -> list[tuple[int, int, float]]:
    """Cut `count` equal parts of a kernel into launches short enough for a desktop's watchdog.

    Each has its first part, its end, and its share of `most_work`.
    """
    each = 1 if kernel.factors else len(kernel.expressions) * max(rewrite.trips((kernel.value, *kernel.terms)), 1)
    each *= (4 if kernel.factors else 16) if kernel.is_wide else 1  # float64 is a contraction only where it is native
    whole = kernel.work * each / most_work
    step = ceil_div(count, math.ceil(whole))
    return [(first, min(first + step, count), whole * step / count) for first in range(0, count, step)]


def bare(text: str) -> str:
    """`text` without the parentheses that enclose it."""
    depth = 0
    for character in text[:-1]:
        depth += (character == "(") - (character == ")")
        if depth == 0:
            return text
    return text[1:-1] if depth else text


def arguments(dtype: DType, texts: Sequence[str]) -> str:
    """Comparisons keep their parentheses, since WGSL would read `a < b, c >= d` as a template list."""
    return ", ".join(texts if dtype is BOOL else map(bare, texts))


class Writer(ABC):
    """Writes one program. A subclass gives its language's spelling."""

    leaving: str  # the statement by which a thread ends
    is_native = False  # whether the language has 64-bit types. If not, a wide number is a vector of two words
    baked_strides: tuple[int, ...] = (2, 4)  # these mostly come from the packing, and are the same for every shape

    def __init__(self, kernel: Kernel, once: bool, hardware: bool) -> None:
        self._hardware = hardware
        self.kernel = kernel
        self.uniforms = UniformBlock()
        self.lines: list[str] = []
        self.helpers: set[str] = set()  # names of the support functions in use
        self.routines: dict[str, str] = {}  # the text of each in use, after those that it calls
        self.fetched: set[int] = set()  # inputs read a quad at a time
        self.picked: set[int] = set()  # inputs read an element at a time
        self._lifted = lifted_roles(kernel, once, hardware)
        self._scopes: list[dict[Expr, str]] = [{}]
        self._numbers: dict[tuple[Expr, Expr], str] = {}
        self._counts: Counter[str] = Counter()

    @abstractmethod
    def type_name(self, dtype: DType, width: int = 1) -> str: ...

    @abstractmethod
    def declaration(self, name: str, dtype: DType, width: int, mutable: bool) -> str:
        """The part of a declaration before `=`."""

    @abstractmethod
    def signature(self, name: str, parameters: Sequence[Expr], result: DType) -> str: ...

    @abstractmethod
    def special(self, x: Expr, args: Sequence[str]) -> str | None:
        """The language's own spelling of `x`, or None where the common one holds."""

    @property
    def heading(self) -> str:
        return f"// {', '.join(map(identifier, dict.fromkeys(self.kernel.ops)))}"

    def line(self, text: str) -> None:
        self.lines.append("  " * (len(self._scopes) - 1) + text)

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.line(f"{header} {{")
        self._scopes.append({})
        yield
        self._scopes.pop()
        self.line("}")

    @contextmanager
    def repeat(self, count: Expr) -> Iterator[None]:
        """A loop of the variable `count` over its range."""
        name, limit = self.name(count.value[0]), limit_of(count)
        start = self.declaration(name, INT32, 1, True)
        trips = self.number(count.hi + 1, "trips") if limit is None else self.uniforms.length(limit)
        with self.block(f"for ({start} = 0; {name} < {trips}; {name}++)"):
            self.bind(count, name)
            yield

    def leave_if(self, idle: Expr) -> None:
        if idle.kind != "const":
            self.line(f"if ({self.value(idle)}) {{ {self.leaving}; }}")

    def name(self, stem: str) -> str:
        self._counts[stem] += 1
        return f"{stem}{self._counts[stem] - 1}"

    def declare(self, stem: str, dtype: DType, text: str, width: int = 1, mutable: bool = False) -> str:
        name = self.name(stem)
        self.line(f"{self.declaration(name, dtype, width, mutable)} = {bare(text)};")
        return name

    def bind(self, x: Expr, text: str) -> Expr:
        """Say that `text` stands for `x` from here to the end of the block."""
        self._scopes[-1][x] = text
        return x

    def size(self, count: int) -> str:
        """A count that is always a uniform."""
        return self.uniforms.add("size", INT32, count)

    def number(self, value: float, role: str, partner: Expr | None = None) -> str:
        """A number that came from shapes. Equal ones share a uniform only beside the same `partner`."""
        own = _constant(value)
        if role not in self._lifted or (role == "stride" and value in self.baked_strides):
            return self.literal(own)
        if partner is None:
            return self.uniforms.add(role, own.dtype, value)
        if (own, partner) not in self._numbers:
            self._numbers[own, partner] = self.uniforms.add(role, own.dtype, value)
        return self._numbers[own, partner]

    def _beside(self, x: Expr, value: float, role: str) -> str:
        """A number in `x`. Beside data, as in a gather, it may or may not be a size; equal ones share a uniform."""
        if not x.data:
            return self.number(value, role)
        return self.number(value, role, _constant(value)) if abs(value) > 1 else self.literal(_constant(value))

    def literal(self, x: Expr) -> str:
        if is_wide(x.dtype):
            return self.vector(UINT32, [self.literal(word) for word in words(x)])
        if x.dtype is BOOL:
            return "true" if x.value else "false"
        if x.dtype is UINT32:
            return f"{x.value}u" if x.value < 2**16 else f"0x{x.value:08x}u"
        if x.dtype is INT32:
            return "(-2147483647 - 1)" if x.value == -(2**31) else f"({x.value})" if x.value < 0 else str(x.value)
        if math.isnan(x.value):
            return "u.nan"
        text = "u.inf" if math.isinf(x.value) else _float_text(abs(x.value))
        return f"(-{text})" if math.copysign(1, x.value) < 0 else text

    def vector(self, dtype: DType, parts: Sequence[str]) -> str:
        return f"{self.type_name(dtype, len(parts))}({arguments(dtype, parts)})"

    def value(self, x: Expr) -> str:
        return bare(self.values([x])[0])

    def values(self, roots: Sequence[Expr]) -> list[str]:
        """Write the statements that `roots` need, and return the text of each."""
        return self._emit(lanes.pack_loads(roots))

    def prepare(self, roots: Sequence[Expr]) -> None:
        """Compute `roots` here, together, for statements that follow."""
        self._emit(lanes.pack_loads(roots), keep=True)

    def _known(self, x: Expr) -> str | None:
        return next((scope[x] for scope in reversed(self._scopes) if x in scope), None)

    def _emit(self, roots: Sequence[Expr], keep: bool = False) -> list[str]:
        """What is used once and is short stays inline. With `keep`, the roots are named for later use."""
        texts: dict[Expr, str] = {}
        uses: Counter[Expr] = Counter(roots)

        def children(x: Expr) -> Sequence[Expr]:
            if (known := self._known(x)) is not None:
                texts[x] = known
                return ()
            if x.kind == "result":
                return ()
            if x.kind == "not" and x.args[0].kind == "lt" and _is_word(x.args[0].args[0]):
                x = x.args[0]  # written as >=
            uses.update(x.args)
            return x.args

        kept = set(roots) if keep else set()
        for x in rewrite.walk(roots, children):
            if x in texts:
                continue
            if x.kind == "result":
                if self._known(x) is None:
                    self._loop(x.args[0])
                texts[x] = str(self._known(x))
                continue
            text = self._text(x, texts)
            reused = uses[x] > 1 or x in kept or x.kind in ("fetch", "load") or len(text) > _LONGEST_INLINE
            if reused and x.args and x.kind != "lane":
                stem = "quad" if x.kind == "fetch" else "is" if x.dtype is BOOL else "v" if x.data else "at"
                text = self.declare(stem, x.dtype, text, 4 if x.kind == "fetch" else 1)
                self.bind(x, text)
            texts[x] = text
        return [texts[root] for root in roots]

    def _loop(self, node: Expr) -> None:
        count, carried, starts, updates = rewrite.loop_parts(node)
        first = self._emit(rewrite.invariants(node), keep=True)[: len(starts)]
        names = [self.declare(c.value[0], c.dtype, text, mutable=True) for c, text in zip(carried, first, strict=True)]
        with self.repeat(count):
            for var, name in zip(carried, names, strict=True):
                self.bind(var, name)
            texts, assigned = self._emit(updates), set[Expr]()
            for n, (var, update) in enumerate(zip(carried, updates, strict=True)):
                if not update.free.isdisjoint(assigned):  # it needs a value that is about to change
                    texts[n] = self.declare("next", var.dtype, texts[n])
                assigned.add(var)
            for name, text in zip(names, texts, strict=True):
                self.line(f"{name} = {bare(text)};")
        for result, name in zip(rewrite.make_loop(count, carried, starts, updates), names, strict=True):
            self.bind(result, name)

    def _text(self, x: Expr, texts: dict[Expr, str]) -> str:
        kind = x.kind
        if kind == "const":
            return self.literal(x)
        if kind == "length":
            return self.uniforms.length(x.value)
        if kind == "uniform":
            field = self.uniforms.scalar(x.value.number, identifier(x.value.name), x.dtype)
            return f"({field} != 0u)" if x.dtype is BOOL else field
        test = x.args[0] if kind == "not" else x
        if test.kind == "lt" and _is_word(test.args[0]) and (test is x or self._known(test) is None):
            left, right = test.args
            is_bound = right.kind == "const" and right.dtype is INT32
            bound = self._beside(left, right.value, "shape") if is_bound else texts[right]
            return f"({texts[left]} {'<' if test is x else '>='} {bound})"
        args = [texts[arg] if arg in texts else str(self._known(arg)) for arg in x.args]
        if routine := routine_for(x, self.is_native, self._hardware):
            return self._call_routine(routine, args)
        if not self.is_native and (kind in ("join", "low", "high") or (kind == "bitcast" and is_wide(x.dtype))):
            return self.vector(UINT32, args) if kind == "join" else args[0] + {"low": ".x", "high": ".y"}.get(kind, "")
        if self._ends_in_size(x):
            args[1] = self._beside(x, x.args[1].value, "shape")
        if kind in ("and", "or", "xor") and x.dtype is INT32:  # a mask reads best by its bits
            pairs = zip(x.args, args, strict=True)
            args = [f"0x{y.value:08x}" if y.kind == "const" and y.value >= 2**16 else text for y, text in pairs]
        if kind in ("load", "fetch"):
            (self.fetched if kind == "fetch" else self.picked).add(x.value.number)
            return f"{'fetch' if kind == 'fetch' else 'pick'}{x.value.number}({bare(args[0])})"
        if kind == "lane":
            return f"{args[0]}.{'xyzw'[x.value]}"
        if kind == "sum":
            return self._sum(x, args)
        if kind == "rounded_div":
            # Hardware multiplies by a rounded reciprocal. The helper finds the remainder of the mantissas
            # in integers, where no compiler rearranges it, and moves the result by that many units.
            return self.call("divide", args) if self._hardware and x.dtype is FLOAT32 else f"({args[0]} / {args[1]})"
        if kind in ("quotient", "remainder"):
            return self._divide(x, args[0])
        return self.special(x, args) or self._common(x, args)

    def _call_routine(self, routine: Routine, args: Sequence[str]) -> str:
        name, parameters, result = routine
        if name not in self.routines:
            outside = self.lines, self._scopes, self._lifted, self._counts
            self.lines, self._lifted, self._counts = [], frozenset(), Counter()
            self._scopes = [{x: x.value[0] for x in parameters}]
            with self.block(self.signature(name, parameters, result.dtype)):
                self.line(f"return {bare(self._emit([result])[0])};")
            self.routines[name] = "\n".join(self.lines)
            self.lines, self._scopes, self._lifted, self._counts = outside
        texts = (text if x.dtype is BOOL else bare(text) for x, text in zip(parameters, args, strict=True))
        return f"{name}({', '.join(texts)})"

    def _ends_in_size(self, x: Expr) -> bool:
        """Whether the second operand may be an index's last value, or the count that a mean divides by."""
        if x.kind not in ("min", "max", "div", "rounded_div") or x.args[1].kind != "const" or not x.args[1].value:
            return False
        if x.kind in ("min", "max"):
            return x.dtype is INT32
        return x.dtype is FLOAT32 and bool(self.kernel.folds) and x.args[1].value % 1 == 0

    def _common(self, x: Expr, args: Sequence[str]) -> str:
        if x.kind in _OPERATORS:
            logical = x.args[0].dtype is BOOL
            return f"({args[0]} {(_LOGICAL if logical else _OPERATORS)[x.kind]} {args[1]})"
        if x.kind in ("neg", "not"):
            return f"({'-' if x.kind == 'neg' else '!' if x.dtype is BOOL else '~'}{args[0]})"
        function = self.type_name(x.dtype) if x.kind == "cast" else x.kind
        return f"{function}({', '.join(map(bare, args))})"

    def call(self, helper: str, args: Sequence[str]) -> str:
        self.helpers.add(helper)
        return f"{helper}({', '.join(map(bare, args))})"

    def _sum(self, x: Expr, args: Sequence[str]) -> str:
        coefficients, constant = x.value
        text = ""
        for term, arg, c in zip(x.args, args, coefficients, strict=True):
            scale = "" if abs(c) == 1 else f" * {self.number(abs(c), 'stride', term)}"
            text += (" - " if c < 0 else " + ") + arg + scale
        if constant and "offset" in self._lifted:
            text += f" + {self._beside(x, constant, 'offset')}"
        elif constant:
            text += f" {'-' if constant < 0 else '+'} {self.literal(const(abs(constant)))}"
        return f"({'-' if text[1] == '-' else ''}{text[3:]})"

    def _divide(self, x: Expr, number: str) -> str:
        fits_float = 0 <= x.args[0].lo <= x.args[0].hi < 2**20
        is_baked = x.data or not (fits_float or self.kernel.work < SMALL_KERNEL)
        divisor = self.literal(const(x.value)) if is_baked else self.number(x.value, "stride", x.args[0])
        is_quotient = x.kind == "quotient"
        if divisor.isdigit() and x.value & (x.value - 1) == 0:
            return f"({number} >> {x.value.bit_length() - 1}u)" if is_quotient else f"({number} & {x.value - 1})"
        if fits_float and not divisor.isdigit():
            # Dividing by an integer known only at run time is slow everywhere. Here floats are exact.
            self.helpers.add("small_quotient")
            return self.call("small_quotient" if is_quotient else "small_remainder", [number, divisor])
        if x.args[0].lo < 0:
            return self.call("floor_quotient" if is_quotient else "floor_remainder", [number, divisor])
        return self.call("quotient" if is_quotient else "remainder", [number, divisor])


def _is_word(x: Expr) -> bool:
    return x.dtype is INT32 or x.dtype is UINT32


def _constant(value: float) -> Expr:
    return const(value, FLOAT32 if isinstance(value, float) else INT32)


def _float_text(value: float) -> str:
    """Digits that give this float32 back, whether a compiler rounds them once or through a double."""
    short = str(np.float32(value))
    return short if np.float32(float(short)) == value and float(short) <= 3.4028234e38 else repr(value)
