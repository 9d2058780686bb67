"""A definition for a whole batch, from the definition for one example. This is why no op needs a rule for `vmap`."""

from collections.abc import Container
from dataclasses import replace

from twinshade.shared.definitions.forms import MAX_INPUTS, load
from twinshade.shared.definitions.op import Definition, Region, Spec, index_of
from twinshade.shared.errors import LimitError
from twinshade.shared.expressions import rewrite
from twinshade.shared.expressions.expr import Expr, Index, const, limit_of
from twinshade.shared.shapes import check_size
from twinshade.shared.sizes import capacity


def with_batch(one: Definition, size: int, slots: Container[int]) -> Definition:
    """`one` with a first axis of `size`, which the inputs in `slots` have too."""
    spec = Spec((capacity(size or 0), *one.spec.shape), one.spec.dtype)
    check_size(one.name, spec.shape)
    index = index_of((size, *one.spec.shape), (None, *map(limit_of, one.index)))
    if 0 in spec.shape:
        return Definition(one.name, spec, index, const(0, one.value.dtype))
    labels = {slot: name for slot, name in one.labels.items() if slot not in slots}
    count = len(one.fold.terms) if one.fold else 0
    value, *rest = _moved((*one.roots, *one.factors), one.index, index, slots)
    fold = one.fold and one.fold.with_terms(rest[:count])
    region = _region(one.region, size, slots) if one.region and one.region.slot in slots else None
    whole = replace(one, spec=spec, index=index, value=value, fold=fold, factors=tuple(rest[count:]))
    if len({x.value.number for x in whole.expressions if x.kind == "load" and x.args}) > MAX_INPUTS:
        raise LimitError(f"{one.name}: an op reads at most {MAX_INPUTS} arrays, and under vmap a mapped uniform is one")
    return replace(whole, labels=labels, region=region)


def _moved(roots: Index, old: Index, new: Index, slots: Container[int]) -> Index:
    def read(original: Expr, at: Index) -> Expr:
        return load(original.value, (new[0], *at) if original.value.number in slots else at)

    return rewrite.spread(roots, [dict(zip(old, new[1:], strict=True))], read)[0]


def _region(one: Region, size: int, slots: Container[int]) -> Region:
    box = (capacity(size), *one.box)
    index = index_of(box, stem="r")
    written = None if one.written is None else _moved((one.written,), one.index, index, slots)[0]
    return Region(one.slot, box, index, (index[0], *_moved(one.place, one.index, index, slots)), written)
