"""Turns a fused group into a kernel: picks the order of its axes, and gives loads their positions."""

from itertools import groupby

from twinshade.shared.contract.kernel import Kernel, Operand, Scalar
from twinshade.shared.definitions.forms import Slot, load
from twinshade.shared.definitions.op import index_of
from twinshade.shared.expressions import indices, rewrite
from twinshade.shared.expressions.expr import Expr, Index, make

from .fuse import Group
from .values import Value


def build_kernel(group: Group) -> tuple[Kernel, list[Value]]:
    """The kernel and the values that it reads. Sets the order of the group's root."""
    root, folds = group.root, group.folds[::-1]
    terms = [term for fold in folds for term in fold.terms]
    roots = rewrite.expand([group.element, *terms, *group.factors], group.replacements)
    shape, index, bindings = _domain(group, roots)
    inputs: dict[Value, int] = {}

    def position(original: Expr, at: Index) -> Expr:
        source: Value = original.value
        if source.scalar is not None:
            return make("uniform", original.dtype, (), Scalar(source.scalar, source.label), (original.lo, original.hi))
        assert source.layout is not None
        slot = Slot(inputs.setdefault(source, len(inputs)), source.dtype)
        return load(slot, [source.layout.position(_number(source, at))])

    # The folds' inputs are numbered first, so that their code is the same whatever follows them.
    *rest, value = rewrite.spread((*roots[1:], roots[0]), [bindings], position)[0]
    remaining = iter(rest)
    folds = [fold.with_terms([next(remaining) for _ in fold.terms]) for fold in folds]
    names = (member.definition.name for member in reversed(group.members) if member.definition)
    operands = tuple(Operand(source.dtype, source.layout) for source in inputs if source.layout)
    ops = tuple(name for name, _ in groupby(names))
    kernel = Kernel(ops, shape, root.dtype, operands, index, value, group.axis, tuple(folds), tuple(remaining))
    return kernel, list(inputs)


def _number(source: Value, index: Index) -> Expr:
    return indices.ravel([index[axis] for axis in source.order], [source.shape[axis] for axis in source.order])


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
    index = own = index_of(shape)
    if group.product is not None:
        product, index = group.product
        own, shape = indices.unravel(indices.ravel(index, product.shape), shape), product.shape
    return shape, index, {group.index[axis]: i for axis, i in zip(root.order, own, strict=True)}


def _inherited_order(group: Group, roots: Index) -> tuple[int, ...]:
    """Axes in the order in which they run in the largest input, so that channels-last stays channels-last."""
    order = list(group.root.order)
    reads = [read for read in rewrite.loads(roots) if read.value.scalar is None]
    if reads:
        read = max(reads, key=lambda read: (len(read.free & group.variables), read.value.size))
        number = _number(read.value, read.args)
        steps = {axis: step for axis in order if (step := indices.stride_of(number, group.index[axis]))}
        for place, axis in zip(steps, sorted(steps, key=lambda axis: -steps[axis]), strict=True):
            order[place] = axis
    # Axes of size 1 go first, so that the last axes are the ones that matter to a schedule.
    return tuple(sorted(order, key=lambda axis: group.root.shape[axis] > 1))
