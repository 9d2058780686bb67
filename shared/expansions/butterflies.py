"""The discrete Fourier transform, as shorter ones over the digits of the position, with twiddles between them.

A digit of about 32 is one product with a small real matrix, which runs on the tuned contraction schedules:

    [t0, t1, t2]  ->  [t1, t2, f0]  ->  [t2, f0, f1]  ->  [f0, f1, f2]  ->  read as [f2, f1, f0]

Where a backend transforms short signals as a whole, a digit is one such pass, and they go in Stockham's order:

    [t0, t1, t2]  ->  [t1, t2, f0]  ->  [t2, f1, f0]  ->  [f2, f1, f0]
"""

from collections.abc import Callable
from dataclasses import replace
from math import ceil, log, prod
from typing import NamedTuple, TypeAlias

from twinshade.shared.definitions.composites import Butterfly
from twinshade.shared.definitions.forms import Contraction, Form, Input, Map, Spectrum
from twinshade.shared.definitions.op import Definition, Spec, trace
from twinshade.shared.dtypes import INT32, UINT32, DType, is_wide
from twinshade.shared.expressions import indices, rewrite
from twinshade.shared.expressions.expr import Expr, Index, const, coordinate
from twinshade.shared.expressions.maths import complex_product, root_of_unity
from twinshade.shared.expressions.simplify import binary, cast, select
from twinshade.shared.formulas import Formula
from twinshade.shared.ops.views import along
from twinshade.shared.shapes import Shape, even_factors

from .steps import Steps

USUAL_RADIX, MAX_RADIX = 32, 128  # of a product
WIDE_RADIX = 8  # in 64 bits it is arithmetic that costs, more than another pass
LONGEST_PASS = 512  # eight such signals side by side fill the least workgroup memory with one of their planes

Planes: TypeAlias = Callable[[Expr, Expr, Expr], Expr]  # the element at a plane, a row, and a place in that


class _Signals(NamedTuple):
    """Each row interleaves `beside` signals of length `n`."""

    rows: int
    n: int
    beside: int
    sign: int
    needed: Formula  # how many of the rows, where a length varies
    dtype: DType

    def add(self, steps: Steps, form: Form, axis: int = 0) -> Input:
        """A step that has the rows along `axis`, and stops where they are no longer needed."""
        step = trace(steps.name, form)
        if self.needed == Formula.of(self.rows) or self.rows == 1:
            return steps.add(step)
        row = coordinate(f"i{axis}", self.rows, self.needed)
        value, *rest = rewrite.spread((*step.roots, *step.factors), [{step.index[axis]: row}])[0]
        count = len(step.roots) - 1
        fold, factors = step.fold and step.fold.with_terms(rest[:count]), tuple(rest[count:])
        return steps.add(replace(step, index=along(step.index, axis, row), value=value, fold=fold, factors=factors))


def expand(steps: Steps, whole: Definition) -> Input:
    fold, form = whole.fold, whole.composite
    assert fold is not None and isinstance(form, Butterfly)
    if steps.offers(whole):
        return steps.add(whole)
    own = list(whole.index)
    plane = own.pop(-1 - form.planes)
    outer, inner = own[: -1 - form.back], own[-1 - form.back :]
    rows, places = ([i.hi + 1 for i in part] for part in (outer, inner))

    def given(plane: Expr, row: Expr, place: Expr) -> Expr:
        at = (*indices.unravel(row, rows), *indices.unravel(place, places))
        return select(plane == 0, *rewrite.spread(fold.terms, [dict(zip(own, at, strict=True))])[0])

    row, is_real = indices.ravel(outer, rows), fold.terms[1].kind == "const"
    needed = indices.extreme(row, greatest=True).plus(1)
    signals = _Signals(prod(rows), places[0], prod(places[1:]), form.sign, needed, whole.spec.dtype)
    spectra = _by_passes(steps, whole, signals, given) or _by_products(steps, signals, given, is_real)
    return steps.add(steps.define(whole.index, spectra(plane, row, indices.ravel(inner, places))))


def _by_passes(steps: Steps, whole: Definition, signals: _Signals, x: Planes) -> Planes | None:
    """None unless the backend offers them all."""
    radices, form = even_factors(signals.n, LONGEST_PASS, 2) or (), Butterfly(1, 4, signals.sign)
    shapes = [
        (2, signals.rows, prod(radices[stage + 1 :]), radix, prod(radices[:stage]) * signals.beside)
        for stage, radix in enumerate(radices)
    ]
    if not shapes or not all(steps.offers(replace(whole, spec=Spec(n, signals.dtype), composite=form)) for n in shapes):
        return None
    for shape in shapes:
        x = _passed(steps, signals, x, shape)
    return x


def _passed(steps: Steps, signals: _Signals, x: Planes, shape: Shape) -> Planes:
    *_, high, radix, low = shape

    def term(row: Expr, above: Expr, t: Expr, below: Expr) -> Index:
        parts = tuple(x(const(plane), row, (t * high + above) * low + below) for plane in range(2))
        twiddle = root_of_unity(
            signals.sign * t * (below // signals.beside), low // signals.beside * radix, signals.dtype
        )
        return parts if low == signals.beside else complex_product(parts, twiddle)

    made = signals.add(steps, Spectrum(shape, 3, term, signals.sign, signals.dtype), 1)
    return lambda plane, row, place: made[plane, row, *indices.unravel(place, shape[2:])]


def _by_products(steps: Steps, signals: _Signals, x: Planes, is_real: bool) -> Planes:
    _, n, beside, sign, _, dtype = signals
    usual, alone = (WIDE_RADIX, 2 * WIDE_RADIX) if is_wide(dtype) else (USUAL_RADIX, MAX_RADIX)
    factors = even_factors(n, MAX_RADIX, 1 if n <= alone else ceil(log(n, usual) - 0.25))
    assert factors is not None
    radices, matrices = [radix for radix in reversed(factors) if radix > 1], {}
    x = x if is_real else _stacked(steps, signals, x)
    for stage, radix in enumerate(radices):
        if radix not in matrices:
            matrices[radix] = steps.add(_matrix(radix, steps.uniform(4 * radix), sign, dtype))
        made = signals.add(steps, _product(signals, x, matrices[radix], 1 if is_real and not stage else 2))
        if stage < len(radices) - 1:
            made = signals.add(steps, _twiddled(signals, made, *map(steps.uniform, (n, prod(radices[:stage]), beside))))
        x = _flattened(made)

    def ordered(plane: Expr, row: Expr, place: Expr) -> Expr:
        digits = indices.unravel(place, (*radices[::-1], beside))
        return x(plane, row, indices.ravel(digits[::-1], (beside, *radices)))

    return ordered


def _stacked(steps: Steps, signals: _Signals, x: Planes) -> Planes:
    """In one array, so that a product reads just the plane that it needs."""
    shape = (signals.rows, 2, signals.n * signals.beside)
    made = signals.add(steps, Map(shape, signals.dtype, lambda row, plane, place: x(plane, row, place)))
    return lambda plane, row, place: made[row, plane, place]


def _matrix(radix: int, quarters: Expr, sign: int, dtype: DType) -> Map:
    """A small transform, from real then imaginary parts to the same. Between the planes lies a quarter turn."""

    def element(source: Expr, t: Expr, plane: Expr, f: Expr) -> Expr:
        return root_of_unity(4 * sign * t * f + (source - plane) * radix, quarters, dtype)[0]

    return Map((2, radix, 2, radix), dtype, element)


def _product(signals: _Signals, x: Planes, matrix: Input, planes: int) -> Contraction:
    radix = matrix.shape[1]
    rest = signals.n // radix * signals.beside

    def factors(index: Index, k: Index) -> Index:
        return x(k[0], index[0], k[1] * rest + index[1]), matrix[*k, *index[2:]]

    return Contraction((signals.rows, rest, 2, radix), signals.dtype, (planes, radix), factors)


def _twiddled(signals: _Signals, x: Input, n: Expr, done: Expr, beside: Expr) -> Map:
    """The digits that are `done` come to a uniform, so that all stages share this program."""

    def element(row: Expr, rest: Expr, plane: Expr, f: Expr) -> Expr:
        t = cast(binary("div", cast(rest, UINT32), cast(done * beside, UINT32)), INT32)
        root = root_of_unity(signals.sign * t * done * f, n, x.dtype)
        return select(plane == 0, *complex_product((x[row, rest, 0, f], x[row, rest, 1, f]), root))

    return Map(x.shape, x.dtype, element)


def _flattened(x: Input) -> Planes:
    return lambda plane, row, place: x[row, place // x.shape[3], plane, place % x.shape[3]]
