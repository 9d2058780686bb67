"""Turns updates into patches, which write only the quads that they touch.

An update whose region is whole quads is one patch. Any other first computes those quads aside, old lanes and all.
So a patch never reads its target, and it does no harm for two of its rows to be the same quad.
"""

from collections.abc import Collection
from functools import lru_cache
from math import prod

from twinshade.shared.definitions.forms import Slot, load
from twinshade.shared.definitions.op import Definition, Region, Spec, index_of
from twinshade.shared.expressions import indices, rewrite
from twinshade.shared.expressions.expr import Expr, const, counter
from twinshade.shared.expressions.scalar import clamp
from twinshade.shared.shapes import ceil_div

from .values import Patch, Value

LARGE = 2**14  # elements; a smaller array is written whole in the time of one launch


def is_partial(definition: Definition) -> bool:
    """Whether it is an update that leaves enough alone to be worth a patch."""
    return definition.region is not None and 2 * prod(definition.region.box) <= definition.size


def with_patches(values: list[Value], donated: Collection[Value]) -> list[Value]:
    """The values in order, with patches for the updates whose targets will be stored, and may be overwritten."""
    ordered: list[Value] = []
    owned = {x for x in donated if x.layout is not None and x.layout.is_flat and not x.is_loose}
    for value in values:
        definition = value.definition
        if definition is not None and definition.region is not None:
            target = value.inputs[definition.region.slot]
            if target in owned and is_partial(definition):
                aside, rows, place = _lowered(definition, len(value.inputs))
                inputs = value.inputs if aside is None else [*value.inputs, Value(aside, value.inputs)]
                ordered += [*inputs[len(value.inputs) :], Value(rows, inputs)]
                ordered[-1].patch, value.definition = Patch(target, place, value), None
        is_stored_anyway = value.carried or (definition is not None and definition.region is not None)
        if is_stored_anyway and (value.size >= LARGE or (definition and not value.definition)):
            owned.add(value)
        ordered.append(value)
    return ordered


@lru_cache(maxsize=1024)
def _lowered(whole: Definition, slot: int) -> tuple[Definition | None, Definition, Expr]:
    """The quads aside, if they are needed; the patch's rows, which would read them at `slot`; and each row's place."""
    region, (shape, dtype) = whole.region, whole.spec
    assert region is not None
    number, size = indices.ravel(region.place, shape), prod(region.box)

    def at(root: Expr, element: Expr) -> Expr:
        return rewrite.substitute(root, dict(zip(region.index, indices.unravel(element, region.box), strict=True)))

    run = _run(region, number)
    first = at(number, counter("run", size // run) * run)
    is_aligned = run % 4 == 0 and first % 4 is const(0)
    per_run = run // 4 if is_aligned else ceil_div(run + 3, 4)
    spec = Spec((size // run * per_run, 4), dtype)
    row, lane = index = index_of(spec.shape)
    place = at(number, row // per_run * run) // 4 + row % per_run
    if is_aligned and region.written is not None:
        return None, Definition(whole.name, spec, index, at(region.written, row * 4 + lane), labels=whole.labels), place
    place = clamp(place, 0, (whole.size - 1) // 4)
    element = dict(zip(whole.index, indices.unravel(place * 4 + lane, shape), strict=True))
    aside = Definition(whole.name, spec, index, rewrite.substitute(whole.value, element))
    return aside, Definition(whole.name, spec, index, load(Slot(slot, dtype), index)), place


def _run(region: Region, number: Expr) -> int:
    """How many of the box's last elements lie side by side in the target."""
    terms, run = indices.terms_of(number)[0], 1
    for var, n in reversed(list(zip(region.index, region.box, strict=True))):
        if n > 1 and (terms.get(var) != run or any(var in term.free for term in terms if term is not var)):
            break
        run *= n
    return run
