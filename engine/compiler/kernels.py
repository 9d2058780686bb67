"""Turns a fused group into a kernel: picks the order of its axes, and gives loads their positions."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import groupby

from twinshade.shared.contract.kernel import Kernel, Scalar
from twinshade.shared.definitions.forms import Slot, load
from twinshade.shared.definitions.op import index_of
from twinshade.shared.expressions import indices, rewrite
from twinshade.shared.expressions.expr import Expr, Index, make

from .fuse import Group
from .stages import Stage, flat_layout, operand_of
from .values import Value

Built = tuple[Kernel, tuple[int, ...], list[int], list[int]]  # and its root's order, and its arrays' and scalars' slots


def build_stage(group: Group, known: dict[Hashable, Built]) -> Stage:
    """Sets the order of the group's root. Groups that are alike, as those of like layers are, are built once."""
    root, sources = group.root, list(group.sources)
    if (key := _likeness(group)) not in known:
        known[key] = _build(group, sources)
    kernel, root.order, arrays, uniforms = known[key]
    inputs, scalars = [sources[n] for n in arrays], [sources[n].scalar for n in uniforms]
    if root.patch is None:
        return Stage(kernel, inputs, [root], scalars)
    target, _, result = root.patch
    return Stage(replace(kernel, into=flat_layout(target)), inputs, [result], scalars, {result: target})


def _likeness(group: Group) -> Hashable:
    sources = [(x.shape, x.order, x.layout, x.is_loose, x.scalar is None, x.label) for x in group.sources]
    product = group.product and (group.product[0].shape, group.product[1])
    form = group.is_output, group.root.limits, group.row, group.order, product, group.axis, group.factors, group.place
    names = (member.names for member in group.members)
    return form, group.composite, *sources, *group.folds, *group.replacements.items(), *names


def _build(group: Group, sources: Sequence[Value]) -> Built:
    root, folds = group.root, group.folds[::-1]
    terms = [term for fold in folds for term in fold.terms]
    places = () if group.place is None else (group.place,)
    roots = rewrite.expand([group.element, *terms, *group.factors, *places], group.replacements)
    shape, index, bindings = _domain(group, roots)
    inputs: dict[int, int] = {}
    scalars: dict[int, int] = {}

    def position(original: Expr, at: Index) -> Expr:
        number = original.value.number
        source = sources[number]
        if source.scalar is not None:
            scalar = Scalar(scalars.setdefault(number, len(scalars)), source.label)
            return make("uniform", original.dtype, (), scalar, (original.lo, original.hi))
        assert source.layout is not None
        slot = Slot(inputs.setdefault(number, len(inputs)), source.dtype)
        return load(slot, [source.layout.position(_number(source, at))])

    # The folds' inputs are numbered first, so that their code is the same whatever follows them.
    *rest, value = rewrite.spread((*roots[1:], roots[0]), [bindings], position)[0]
    place, remaining = rest.pop() if places else None, iter(rest)
    folds = [fold.with_terms([next(remaining) for _ in fold.terms]) for fold in folds]
    ops = tuple(name for name, _ in groupby(name for member in reversed(group.members) for name in member.names))
    operands = tuple(operand_of(sources[number]) for number in inputs)
    kernel = Kernel(ops, shape, root.dtype, operands, index, value, group.axis, tuple(folds), tuple(remaining))
    return replace(kernel, place=place, composite=group.composite), root.order, list(inputs), list(scalars)


def _number(source: Value, index: Index) -> Expr:
    """An axis of size 1 has no stride, even for a read that is past its end and so is not used."""
    axes = [axis for axis in source.order if source.shape[axis] != 1]
    return indices.ravel([index[axis] for axis in axes], [source.shape[axis] for axis in axes])


def _domain(group: Group, roots: Index) -> tuple[tuple[int, ...], Index, dict[Expr, Expr]]:
    """The kernel's shape and index, and the root's index in terms of that."""
    root = group.root
    if group.row is not None:
        assert group.axis is not None
        outer, row = group.index[: group.row], indices.unravel(group.axis, root.shape[group.row :])
        bindings = dict(zip(group.index[group.row :], row, strict=True))
        return (*root.shape[: group.row], group.extent), (*outer, group.axis), bindings
    root.order = group.order or (root.order if group.is_output else _inherited_order(group, roots))
    shape = tuple(root.shape[axis] for axis in root.order)
    index = own = index_of(shape, (root.limits[axis] for axis in root.order))
    if group.product is not None:
        product, index = group.product
        own, shape = indices.unravel(indices.ravel(index, product.shape), shape), product.shape
    return shape, index, {group.index[axis]: i for axis, i in zip(root.order, own, strict=True)}


def _inherited_order(group: Group, roots: Index) -> tuple[int, ...]:
    """Axes in the order in which they run in the largest input, so that channels-last stays channels-last."""
    order = list(group.root.order)
    sources = {slot: value for value, slot in group.sources.items()}
    if reads := [read for read in rewrite.loads(roots) if sources[read.value].scalar is None]:
        read = max(reads, key=lambda read: (len(read.free & group.variables), sources[read.value].size))
        number = _number(sources[read.value], read.args)
        steps = {axis: step for axis in order if (step := indices.stride_of(number, group.index[axis]))}
        for place, axis in zip(steps, sorted(steps, key=lambda axis: -steps[axis]), strict=True):
            order[place] = axis
    # Axes of size 1 go first, so that the last axes are the ones that matter to a schedule.
    return tuple(sorted(order, key=lambda axis: group.root.shape[axis] > 1))
