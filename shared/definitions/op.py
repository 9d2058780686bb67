"""An op, and its definition: the op traced for one set of shapes, dtypes and options."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import zip_longest
from math import prod
from typing import Any, NamedTuple

from twinshade.shared import dtypes
from twinshade.shared.definitions.composites import Binned, Butterfly, Composite, Ordering, Running
from twinshade.shared.definitions.fold import Fold, variables
from twinshade.shared.definitions.forms import (
    MAX_INPUTS,
    Contraction,
    Form,
    Input,
    Map,
    Reduce,
    Scan,
    Scatter,
    Slot,
    Sort,
    Spectrum,
    Update,
)
from twinshade.shared.dtypes import INT32, DType
from twinshade.shared.errors import DTypeError, LimitError, TraceError
from twinshade.shared.expressions import indices, rewrite, scalar, semantics
from twinshade.shared.expressions.expr import Expr, Index, const, coordinate, counter, limit_of, wrap
from twinshade.shared.expressions.loops import MAX_TRIPS, as_tuple
from twinshade.shared.expressions.simplify import binary, cast, select
from twinshade.shared.formulas import Formula
from twinshade.shared.shapes import Shape, as_shape, check_size, strides
from twinshade.shared.sizes import Scope, as_key, capacities, formula_of, varies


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

    def trace(self, *arguments: Any) -> Definition:
        """Each `Spec` among the arguments stands for an array. `define` remembers the result."""
        given: list[Any] = list(arguments)
        labels = {}
        positions = [position for position, argument in enumerate(arguments) if isinstance(argument, Spec)]
        for number, position in enumerate(positions):
            shape, dtype = given[position]
            given[position] = Input(Slot(number, dtype), shape)
            if position in self.uniforms:
                given[position], labels[number] = given[position][()], self.uniforms[position]
        if len(positions) - len(labels) > MAX_INPUTS:
            raise LimitError(f"{self.name}: an op reads at most {MAX_INPUTS} arrays; stack some of them into one")
        definition = trace(self.name, self.build(*given), labels)
        if definition.trips > MAX_TRIPS:
            raise LimitError(
                f"{self.name}: its loops make {definition.trips:,} trips for one element, past the limit of "
                f"{MAX_TRIPS:,}; call the op repeatedly, or state it as a Reduce"
            )
        return definition


def op(build: Callable[..., Form]) -> Op:
    return Op(build)


def planewise_op(build: Callable[..., Form]) -> Op:
    return Op(build, planewise=True)


class Region(NamedTuple):
    """Where an update may differ from the input in `slot`: at `place`, an expression of the `index` of a box."""

    slot: int
    box: Shape
    index: Index  # type: ignore[assignment]
    place: Index
    written: Expr | None


@dataclass(frozen=True, eq=False)
class Definition:
    """One element of a result, as expressions of `index` whose loads name input slots.

    A reduction also has a `fold` over `axis`, whose totals `value` uses. A contraction is a
    reduction that knows the `factors` of its one term. Shapes here are capacities: a length
    that varies is the limit of its index.
    """

    name: str
    spec: Spec
    index: Index
    value: Expr
    axis: Expr | None = None
    fold: Fold | None = None
    factors: Index = ()
    labels: dict[int, str] = field(default_factory=dict)  # names of uniforms, by slot
    region: Region | None = None
    origin: tuple[Any, ...] = ()  # the op and its arguments, if `define` made it
    composite: Composite | None = None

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
    def varies(self) -> bool:
        """Whether it depends on the lengths of a run."""
        return any(map(limit_of, self.index)) or any(
            x.kind == "length" or (x.kind == "loop" and limit_of(x.value[0])) for x in self.expressions
        )

    @cached_property
    def is_wide(self) -> bool:
        """Whether any number in it has 64 bits."""
        return any(dtypes.is_wide(x.dtype) for x in self.expressions)

    @cached_property
    def is_costly(self) -> bool:
        """Whether an element takes a whole reduction or more, so that it should never be computed twice."""
        return self.fold is not None or self.composite is not None

    def spec_in(self, scope: Scope) -> Spec:
        """The result as its function sees it."""
        limits = zip(map(limit_of, self.index), self.spec.shape, strict=True)
        return Spec(tuple(n if limit is None else scope.size(limit) for limit, n in limits), self.spec.dtype)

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
        if self.value.kind == "load" and arrays == 1 and not self.is_costly:  # even where scalars say which elements
            return 0
        work = sum(
            weight(x)
            for x in self.expressions
            if x.data and x.args and x.kind not in ("load", "cast") and (x.kind != "select" or x.args[0].data)
        )
        return (work + max(arrays - 1, 0)) * (1 if self.composite else max(self.trips, 1))


def weight(x: Expr) -> int:
    """What a float64 operation adds to a program's length, where that must be written in words."""
    if x.dtype is not dtypes.FLOAT64 or x.kind in ("select", "neg", "abs", "bitcast"):
        return 1
    return 0 if x.kind == "join" else 60 if x.kind in semantics.ELEMENTARY else 8


def index_of(shape: Sequence[int], limits: Iterable[Formula | None] = (), stem: str = "i") -> Index:
    return tuple(coordinate(f"{stem}{axis}", *extent) for axis, extent in enumerate(zip_longest(shape, limits)))


@lru_cache(maxsize=4096, typed=True)
def define(op: Op, *arguments: Hashable) -> Definition:
    return replace(op.trace(*arguments), origin=(op, *arguments))


def define_in(scope: Scope, op: Op, *arguments: Any) -> Definition:
    """As `define`, for arguments that may hold the scope's sizes."""
    key = as_key(arguments)
    if key is arguments:
        return define(op, *arguments)
    if (op, key) not in scope.definitions:
        scope.definitions[op, key] = op.trace(*arguments)
    return scope.definitions[op, key]


def _box(name: str, shape: Sequence[int]) -> Shape:
    """A checked shape, in which a size that is 0 now stays so."""
    sizes = tuple(n or 0 for n in as_shape(name, shape))
    check_size(name, capacities(sizes))
    return sizes


def trace(name: str, form: Form, labels: dict[int, str] | None = None) -> Definition:
    if not isinstance(form, Form):
        raise TraceError(f"{name}: an op returns Map(shape, dtype, element) or a Reduce, not {form!r}")
    shape = _box(name, form.shape)
    spec = Spec(capacities(shape), dtypes.canonical(form.dtype, name))
    if spec.dtype.kind == "c":
        raise DTypeError(f"{name}: an op's result cannot be complex; compute the two parts separately")
    index, held = index_of(shape), dtypes.register(spec.dtype)

    def stored(value: Any) -> Expr:
        return scalar.convert(wrap(value, held), spec.dtype)

    def definition(value: Any, *reduction: Any, **more: Any) -> Definition:
        return Definition(name, spec, index, stored(value), *reduction, labels=labels or {}, **more)  # type: ignore[misc]

    if 0 in spec.shape:
        return definition(0)
    if isinstance(form, Map):
        return definition(form.element(*index))
    if isinstance(form, Update):
        box = _box(name, form.box)
        at = index_of(box, stem="r")
        written = stored(form.written(*at)) if form.written and not varies(box) else None
        region = Region(form.target._slot.number, capacities(box), at, tuple(map(wrap, form.place(*at))), written)
        return definition(form.element(*index), region=None if 0 in region.box else region)
    if isinstance(form, Sort):
        key = cast(form.key(*index), INT32)  # past a length it is the greatest, and so stays last
        return definition(select(index[-1] < shape[-1], key, key.hi), composite=Ordering())
    if isinstance(form, Scan):
        fold, pack = _fold(name, form, form.term(*index))
        return definition(pack(fold.totals), None, fold, composite=Running(len(shape) - 1 - form.axis))
    if isinstance(form, Spectrum):
        fold = Fold.of([wrap(x, held) for x in form.term(*index[1:])], (0, 0), lambda a, b: (a[0] + b[0], a[1] + b[1]))
        butterfly = Butterfly(len(shape) - 1 - form.axis, len(shape) - 1, form.sign)
        return definition(select(index[0] == 0, *fold.totals), None, fold, composite=butterfly)
    if isinstance(form, Scatter):
        axis, k, is_live = _terms((form.count,))
        at = (*index[: form.axis], *k, *index[form.axis + 1 :])
        plain, pack = _fold(name, form, form.term(*at))
        fold = plain.keyed(select(is_live, form.place(*at), -1))
        composite = Binned(len(shape) - 1 - form.axis, _atomic(plain))
        return definition(form.finish(pack(fold.totals[1:]), index), axis, fold, composite=composite)
    axis, k, is_live = _terms(_box(name, form.extents))
    factors: Index = ()
    if isinstance(form, Contraction):
        factors = tuple(select(is_live, cast(factor, held), 0) for factor in form.factors(index, k))
        form = Reduce(shape, spec.dtype, form.extents, lambda *_: factors[0] * factors[1])
    fold, pack = _fold(name, form, form.term(index, k))
    if not factors:
        fold = fold.with_terms([select(is_live, *pair) for pair in zip(fold.terms, fold.starts, strict=True)])
    if not axis.hi:
        return definition(form.finish(pack(fold.terms if all(form.extents) else fold.starts)))
    return definition(form.finish(pack(fold.totals)), axis, fold, factors)


def _terms(extents: Shape) -> tuple[Expr, Index, Expr]:
    """A reduction's axis, a term's index in the box, and whether that is within the lengths of the run."""
    room = capacities(extents)
    if not varies(extents) or 0 in room:
        axis = counter("k", prod(room))
        return axis, indices.unravel(axis, room), wrap(True)
    last = sum((n - 1) * stride for n, stride in zip(extents, strides(room), strict=True))
    axis = counter("k", prod(room), formula_of(last + 1))
    k, is_live = indices.unravel(axis, room), wrap(True)
    for i, n in zip(k, extents, strict=True):
        is_live &= i < n
    return axis, k, is_live


def _atomic(fold: Fold) -> str:
    if len(fold.terms) > 1 or fold.terms[0].dtype not in (INT32, dtypes.UINT32):
        return ""
    return next((kind for kind in ("add", "min", "max") if binary(kind, *fold.left, *fold.right) is fold.merged[0]), "")


def _fold(name: str, form: Reduce | Scan | Scatter, term: Any) -> tuple[Fold, Callable[[Index], Any]]:
    """The fold, and a function that gives its values the look of the op's own term."""

    def pack(values: Index) -> Any:
        return values if isinstance(term, tuple | list) else values[0]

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
