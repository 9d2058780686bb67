"""Mapping a function over an axis, or over the leaves of nests."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from twinshade import functions as xp
from twinshade.core import trees
from twinshade.core.arrays import Array, as_array
from twinshade.core.tree_paths import pair_leaves
from twinshade.shared import shapes
from twinshade.shared.errors import ArgumentError, ShapeError
from twinshade.transforms.batching import examples, over_batch, stretched
from twinshade.transforms.calls import Nest, trace_nested
from twinshade.transforms.checks import checked, report
from twinshade.transforms.given import as_arrays, check_callable, snapshot

__all__ = ["tree_map", "vmap"]


def tree_map(f: Callable[..., Any], tree: Any, *rest: Any, is_leaf: Callable[[Any], bool] | None = None) -> Any:
    """`f` of each leaf of nested lists, tuples and dicts, and of what `rest` has in the same place. None stays None.

    >>> ts.tree_map(lambda p, g: p - g, {"w": 3, "b": [1, 2]}, {"b": [1, 1], "w": 1})
    {'w': 2, 'b': [0, 1]}
    """
    check_callable(f, "tree_map")
    if is_leaf is not None and is_leaf(tree):
        return f(tree, *rest)
    if not isinstance(tree, dict | list | tuple):
        return None if tree is None else f(tree, *rest)
    keys = list(tree) if isinstance(tree, dict) else range(len(tree))
    level = dict.fromkeys(keys) if isinstance(tree, dict) else [None] * len(tree)
    others = [[part for _, part in pair_leaves("tree_map", level, other)] for other in rest]
    items = (tree_map(f, tree[key], *parts, is_leaf=is_leaf) for key, *parts in zip(keys, *others, strict=True))
    return trees.unflatten((type(tree), keys if isinstance(tree, dict) else None, [None] * len(keys)), items)


def _axes(name: str, axes: Any, tree: Any) -> Iterator[int | None]:
    """An axis for each leaf of `tree`. `axes` nests as it does, but may stop short."""
    if isinstance(axes, dict | list | tuple) and isinstance(tree, dict | list | tuple):
        level = dict.fromkeys(tree) if isinstance(tree, dict) else [None] * len(tree)
        parts = tree.values() if isinstance(tree, dict) else tree
        for (_, own), part in zip(pair_leaves(f"vmap's {name}", level, axes), parts, strict=True):
            yield from _axes(name, own, part)
    else:
        axis = None if axes is None else shapes.integer("vmap", f"an axis in {name}", axes)
        yield from (None if leaf is None else axis for leaf in trees.flatten(tree)[0])


def _to_front(leaf: Any, axis: int) -> Array:
    x = as_array(leaf, "vmap")
    if not -x.ndim <= axis < x.ndim:
        raise ShapeError(f"vmap: an argument of shape {x.shape} has no axis {axis}; give it None in in_axes")
    return xp.moveaxis(x, axis, 0)


def vmap(fun: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0, *, axis_size: int | None = None) -> Any:
    """`fun` for a whole batch: as if it were called on each slice of its arguments, and the results were stacked.

    `in_axes` is the axis to slice, or None to pass an argument whole, or a tuple of those with one for each
    argument, which may nest as the arguments do. Keywords are sliced along axis 0. `out_axes` likewise says where
    the batch goes in the results. `fun` is traced, and launches as many kernels as for one example.

    >>> np.asarray(ts.vmap(ts.dot, (0, None))(np.eye(2), np.array([3.0, 4.0]))).tolist()
    [3.0, 4.0]
    """
    check_callable(fun, "vmap")
    given = [] if axis_size is None else [shapes.integer("vmap", "axis_size", axis_size, least=0)]

    @functools.wraps(fun, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = trees.flatten((args, kwargs))
        axes = [*_axes("in_axes", in_axes, args), *_axes("in_axes", 0, kwargs)]
        leaves = snapshot(leaves)
        batch = Nest({n: _to_front(leaves[n], axis) for n, axis in enumerate(axes) if axis is not None})
        sizes = [*(x.shape[0] for x in batch.planes), *given]
        if not sizes:
            raise ArgumentError("vmap: no argument is mapped; name an axis in in_axes, or give axis_size")
        if any(n != sizes[0] for n in sizes):
            raise ShapeError(f"vmap: the mapped axes must be of one length, but have {sizes}")

        def for_one(*planes: Array) -> Any:
            own = batch.of(planes)
            args, kwargs = trees.unflatten(structure, (own.get(n, x) for n, x in enumerate(snapshot(leaves))))
            return as_arrays(checked(lambda: fun(*trees.frozen(args), **trees.frozen(kwargs))), "vmap")

        flags = [True] * len(batch.planes)
        function, result = trace_nested(for_one, examples(batch.planes, flags))
        flags += [False] * len(function.captures)
        planes, found = over_batch(function, [*batch.planes, *function.captures], flags, sizes[0])
        places = zip(result.leaves, [*_axes("out_axes", out_axes, result.of(planes)[0]), 0], strict=True)
        wanted = [axis for x, axis in places if x is not None for _ in x._planes]
        if any(flag and axis is None for flag, axis in zip(found, wanted, strict=True)):
            raise ArgumentError("vmap: out_axes is None for a result that differs among the examples; give an axis")
        planes = stretched(planes, found, sizes[0], [axis is not None for axis in wanted])
        moved = (x if axis is None else xp.moveaxis(x, 0, axis) for x, axis in zip(planes, wanted, strict=True))
        results, faults = result.of(moved)
        report(xp.max(faults) if faults is not None and faults.size else None)
        return results

    return mapped
