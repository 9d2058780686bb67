"""An op, and its definition: the op traced for one set of shapes, dtypes and options."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from math import prod
from typing import Any, NamedTuple

from twinshade.shared import dtypes
from twinshade.shared.contract.kernel import MAX_INPUTS, Fold
from twinshade.shared.definitions.forms import Contraction, Form, Input, Map, Reduce, Slot
from twinshade.shared.dtypes import DType
from twinshade.shared.errors import DTypeError, LimitError, TraceError
from twinshade.shared.expressions import indices, rewrite, scalar
from twinshade.shared.expressions.expr import Expr, Index, const, coordinate, counter, variable, wrap
from twinshade.shared.expressions.loops import MAX_TRIPS, as_tuple
from twinshade.shared.expressions.simplify import cast
from twinshade.shared.shapes import Shape, as_shape, check_size


class Spec(NamedTuple):
    """All that an op's definition knows of an array."""

    shape: Shape
    dtype: DType


def identifier(text: str) -> str:
    """`text` as a word that is safe anywhere in a shader."""
    return re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_")[:48] or "op"


class Op:
    """A function from inputs, uniforms and hashable options to a form.

    A `planewise` op is linear in its float inputs, so it serves complex arrays a plane at a time.
    """

    def __init__(self, build: Callable[..., Form], name: str | None = None, planewise: bool = False) -> None:
        self.build = build
        self.name = name or build.__name__
        self.planewise = planewise
        parameters = inspect.signature(build).parameters.values()
        self.uniforms = {
            position: parameter.name
            for position, parameter in enumerate(parameters)
            if parameter.annotation is Expr or str(parameter.annotation).rpartition(".")[2] == "Uniform"
        }

    def __repr__(self) -> str:
        return f"<op {self.name}>"


def op(build: Callable[..., Form]) -> Op:
    return Op(build)


def planewise_op(build: Callable[..., Form]) -> Op:
    return Op(build, planewise=True)


@dataclass(frozen=True, eq=False)
class Definition:
    """One element of a result, as expressions of `index` whose loads name input slots.

    A reduction also has a `fold` over `axis`, whose totals `value` uses. A contraction is a
    reduction that knows the `factors` of its one term.
    """

    name: str
    spec: Spec
    index: Index
    value: Expr
    axis: Expr | None = None
    fold: Fold | None = None
    factors: Index = ()
    labels: dict[int, str] = field(default_factory=dict)  # names of uniforms, by slot

    @cached_property
    def size(self) -> int:
        return prod(self.spec.shape)

    @property
    def extent(self) -> int:
        return 1 if self.axis is None else self.axis.hi + 1

    @property
    def roots(self) -> Index:
        return (self.value, *(self.fold.terms if self.fold else ()))

    @cached_property
    def expressions(self) -> list[Expr]:
        return rewrite.walk(self.roots)

    @cached_property
    def trips(self) -> int:
        """Loop iterations for one element or term."""
        return rewrite.trips(self.roots)

    @cached_property
    def is_contiguous(self) -> bool:
        """Whether a reduction runs along the last axis of an input."""
        lasts = ([i for i in x.args if i.kind != "const"][-1:] for x in self.expressions if x.kind == "load")
        return not self.factors and any(self.axis in i.free for last in lasts for i in last)

    @cached_property
    def cost(self) -> int:
        """Operations on data for one element or term. It is 0 for a view, which only moves elements."""
        arrays = sum(x.kind == "load" and bool(x.args) for x in self.expressions)
        work = sum(
            x.data and bool(x.args) and x.kind not in ("load", "cast") and (x.kind != "select" or x.args[0].data)
            for x in self.expressions
        )
        return (work + max(arrays - 1, 0)) * max(self.trips, 1)


def index_of(shape: Shape) -> Index:
    return tuple(coordinate(f"i{axis}", n) for axis, n in enumerate(shape))


@lru_cache(maxsize=4096, typed=True)
def define(op: Op, *arguments: Hashable) -> Definition:
    """Trace `op`. Each `Spec` among the arguments stands for an array."""
    given: list[Any] = list(arguments)
    labels = {}
    positions = [position for position, argument in enumerate(arguments) if isinstance(argument, Spec)]
    for number, position in enumerate(positions):
        shape, dtype = given[position]
        given[position] = Input(Slot(number, dtype), shape)
        if position in op.uniforms:
            given[position], labels[number] = given[position][()], op.uniforms[position]
    if len(positions) - len(labels) > MAX_INPUTS:
        raise LimitError(f"{op.name}: an op reads at most {MAX_INPUTS} arrays; stack some of them into one")
    definition = trace(op.name, op.build(*given), labels)
    if definition.trips > MAX_TRIPS:
        raise LimitError(
            f"{op.name}: its loops make {definition.trips:,} trips for one element, past the limit of "
            f"{MAX_TRIPS:,}; call the op repeatedly, or state it as a Reduce"
        )
    return definition


def trace(name: str, form: Form, labels: dict[int, str] | None = None) -> Definition:
    if not isinstance(form, Form):
        raise TraceError(f"{name}: an op returns Map(shape, dtype, element) or a Reduce, not {form!r}")
    spec = Spec(as_shape(name, form.shape), dtypes.canonical(form.dtype, name))
    if spec.dtype.kind == "c":
        raise DTypeError(f"{name}: an op's result cannot be complex; compute the two parts separately")
    index, held = index_of(spec.shape), dtypes.register(spec.dtype)

    def definition(value: Any, *reduction: Any) -> Definition:
        value = scalar.convert(wrap(value, held), spec.dtype)
        return Definition(name, spec, index, value, *reduction, labels=labels or {})  # type: ignore[misc]

    if 0 in spec.shape:
        return definition(0)
    if isinstance(form, Map):
        return definition(form.element(*index))
    extents = as_shape(name, form.extents)
    check_size(name, extents)
    axis = counter("k", prod(extents))
    k = indices.unravel(axis, extents)
    factors: Index = ()
    if isinstance(form, Contraction):
        factors = tuple(cast(factor, held) for factor in form.factors(index, k))
        form = Reduce(spec.shape, spec.dtype, extents, lambda *_: factors[0] * factors[1])
    fold, pack = _fold(name, form, form.term(index, k))
    if prod(extents) <= 1:
        return definition(form.finish(pack(fold.terms if prod(extents) else fold.starts)))
    return definition(form.finish(pack(fold.totals)), axis, fold, factors)


def _fold(name: str, form: Reduce, term: Any) -> tuple[Fold, Callable[[Index], Any]]:
    """The fold, and a function that gives its values the look of the op's own term."""

    def pack(values: Index) -> Any:
        return values if isinstance(term, tuple | list) else values[0]

    def variables(word: str, like: Index) -> Index:
        return tuple(variable(f"{word}{n}", x.dtype) for n, x in enumerate(like))

    terms, starts = tuple(map(wrap, as_tuple(term))), as_tuple(form.start)
    if len(terms) != len(starts):
        raise TraceError(f"{name}: a term has {len(terms)} values but start has {len(starts)}; match them")
    while True:  # widen the terms until merging keeps their dtypes, as when bools are counted
        left, right = variables("left", terms), variables("right", terms)
        merged = tuple(map(wrap, as_tuple(form.merge(pack(left), pack(right)))))
        if len(merged) != len(terms):
            raise TraceError(f"{name}: a term has {len(terms)} values but merge returned {len(merged)}")
        wide = tuple(cast(t, dtypes.promote(t.dtype, m.dtype)) for t, m in zip(terms, merged, strict=True))
        if all(a is b for a, b in zip(wide, terms, strict=True)):
            break
        terms = wide
    starts = tuple(_start(name, start, t.dtype) for start, t in zip(starts, terms, strict=True))
    merged = tuple(cast(m, t.dtype) for m, t in zip(merged, terms, strict=True))
    if any(x.kind == "load" for x in rewrite.walk(merged)):
        raise TraceError(f"{name}: merge may use only its two arguments; read inputs and uniforms in term")
    return Fold(terms, starts, left, right, merged, variables("total", terms)), pack


def _start(name: str, start: Any, dtype: DType) -> Expr:
    value = wrap(start, dtype)
    if value.kind != "const":
        raise TraceError(f"{name}: start must be a plain number; apply inputs and uniforms in finish")
    return scalar.convert(value, dtype) if value.dtype is not dtype else const(value.value, dtype)
