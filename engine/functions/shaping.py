"""Giving an array another shape or order of axes. None of these costs a launch of its own."""

from math import prod
from typing import Any

from twinshade.core.arrays import Array, ArrayLike, as_array
from twinshade.core.gradients import gradient
from twinshade.core.handles import as_view
from twinshade.core.ops import apply
from twinshade.shared import shapes
from twinshade.shared.errors import AxisError, ShapeError
from twinshade.shared.ops import views as ops
from twinshade.shared.shapes import Axes, Shape
from twinshade.shared.sizes import is_same

__all__ = [
    "atleast_1d",
    "atleast_2d",
    "atleast_3d",
    "broadcast_arrays",
    "broadcast_shapes",
    "broadcast_to",
    "expand_dims",
    "matrix_transpose",
    "moveaxis",
    "permute_dims",
    "ravel",
    "reshape",
    "squeeze",
    "swapaxes",
    "transpose",
]


def _is_shape(x: Array, shape: Shape) -> bool:
    return len(shape) == len(own := x.shape) and all(map(is_same, shape, own))


def flat_or_along(op: str, x: ArrayLike, axis: int | None) -> tuple[Array, int]:
    """An array and its axis counted from 0, where None means the one axis of the flattened array."""
    x = as_array(x, op)
    return (ravel(x), 0) if axis is None else (x, shapes.normal_axis(op, axis, x.ndim))


def reshape(x: ArrayLike, /, shape: Any, order: str = "C", *, copy: bool | None = None) -> Array:
    """The same elements in another shape, of which one size may be -1. `copy` has no effect.

    >>> ts.reshape(np.arange(6), (2, -1)).shape
    (2, 3)
    """
    x, given = as_array(x, "reshape"), shapes.integers("reshape", "shape", shape)
    known = prod(n for n in given if n != -1)
    sizes = tuple(x.size // known if n == -1 and known else n for n in given)
    if given.count(-1) > 1 or any(n < 0 for n in sizes) or prod(sizes) != x.size:
        raise ShapeError(
            f"reshape: cannot make shape {given} from {x.shape}; the sizes must multiply to {x.size}, "
            "and one at most may be -1"
        )
    if shapes.option("reshape", "order", order, ("C", "F")) == "F":
        return transpose(reshape(transpose(x), sizes[::-1]))
    return regrouped(x, sizes)


def regrouped(x: Array, shape: Shape) -> Array:
    """`reshape`, to a shape that is known to fit."""
    return as_view(x, x.copy() if _is_shape(x, shape) else apply(ops.reshape, x, shape))


@gradient(ops.reshape)
def _reshape_gradient(g: Array, y: Array, x: Array, shape: Shape) -> Array:
    return reshape(g, x.shape)


def ravel(x: ArrayLike, /, order: str = "C") -> Array:
    """The elements along one axis.

    >>> ts.ravel(np.ones((2, 3))).shape
    (6,)
    """
    return reshape(as_array(x, "ravel"), -1, order)


def _permute(op: str, x: Array, axes: Axes) -> Array:
    order = shapes.normal_axes(op, axes, x.ndim)
    if len(order) != x.ndim:
        raise AxisError(f"{op}: axes {axes} do not fit shape {x.shape}; name each of its {x.ndim} axes once")
    return as_view(x, x.copy() if order == tuple(range(x.ndim)) else apply(ops.transpose, x, order))


@gradient(ops.transpose)
def _transpose_gradient(g: Array, y: Array, x: Array, axes: Shape) -> Array:
    return permute_dims(g, [axes.index(axis) for axis in range(x.ndim)])


def permute_dims(x: ArrayLike, /, axes: Axes) -> Array:
    """The array with its axes in the order given.

    >>> ts.permute_dims(np.ones((2, 3, 4)), (2, 0, 1)).shape
    (4, 2, 3)
    """
    return _permute("permute_dims", as_array(x, "permute_dims"), axes)


def transpose(x: ArrayLike, /, axes: Axes = None) -> Array:
    """The array with its axes in the order given, or else reversed.

    >>> ts.transpose(np.ones((2, 3, 4))).shape
    (4, 3, 2)
    """
    x = as_array(x, "transpose")
    return _permute("transpose", x, range(x.ndim)[::-1] if axes is None else axes)


def matrix_transpose(x: ArrayLike, /) -> Array:
    """The array with its last two axes swapped.

    >>> ts.matrix_transpose(np.ones((2, 3, 4))).shape
    (2, 4, 3)
    """
    x = as_array(x, "matrix_transpose")
    if x.ndim < 2:
        raise ShapeError(f"matrix_transpose: shape {x.shape} holds no matrix; it needs at least 2 axes")
    return swapaxes(x, -1, -2)


def swapaxes(x: ArrayLike, /, axis1: int, axis2: int) -> Array:
    """The array with two axes swapped.

    >>> ts.swapaxes(np.ones((2, 3, 4)), 0, 1).shape
    (3, 2, 4)
    """
    x = as_array(x, "swapaxes")
    a, b = (shapes.normal_axis("swapaxes", axis, x.ndim) for axis in (axis1, axis2))
    return permute_dims(x, [{a: b, b: a}.get(axis, axis) for axis in range(x.ndim)])


def moveaxis(x: ArrayLike, /, source: Axes, destination: Axes) -> Array:
    """The array with some axes in new places, and the others in their old order.

    >>> ts.moveaxis(np.ones((2, 3, 4)), 0, -1).shape
    (3, 4, 2)
    """
    x = as_array(x, "moveaxis")
    old, new = (shapes.normal_axes("moveaxis", axes, x.ndim) for axes in (source, destination))
    if len(old) != len(new):
        raise AxisError(f"moveaxis: source {source} and destination {destination} must name equally many axes")
    others = (axis for axis in range(x.ndim) if axis not in old)
    return permute_dims(x, [old[new.index(place)] if place in new else next(others) for place in range(x.ndim)])


def expand_dims(x: ArrayLike, /, axis: Axes = 0) -> Array:
    """The array with new axes of size 1, whose places count in the result.

    >>> ts.expand_dims(np.ones(3), (0, -1)).shape
    (1, 3, 1)
    """
    x, given = as_array(x, "expand_dims"), shapes.integers("expand_dims", "axis", axis)
    rank, sizes = x.ndim + len(given), iter(x.shape)
    new = shapes.normal_axes("expand_dims", given, rank)
    return reshape(x, [1 if place in new else next(sizes) for place in range(rank)])


def squeeze(x: ArrayLike, /, axis: Axes = None) -> Array:
    """The array without the given axes of size 1, or without all of them.

    >>> ts.squeeze(np.ones((1, 3, 1)), 0).shape
    (3, 1)
    """
    x = as_array(x, "squeeze")
    axes = shapes.normal_axes("squeeze", axis, x.ndim)
    if axis is not None and any(x.shape[place] != 1 for place in axes):
        raise ShapeError(f"squeeze: cannot drop axis {axis} of shape {x.shape}; only axes of size 1 can go")
    return reshape(x, [n for place, n in enumerate(x.shape) if n != 1 or place not in axes])


def with_rank(x: Array, rank: int) -> Array:
    """`x` with leading axes of size 1, up to a rank."""
    return regrouped(x, (1,) * (rank - x.ndim) + x.shape)


def _one_or_all(arrays: list[Array]) -> Any:
    return arrays[0] if len(arrays) == 1 else tuple(arrays)


def atleast_1d(*arrays: ArrayLike) -> Any:
    """Each array with at least one axis.

    >>> ts.atleast_1d(5).shape
    (1,)
    """
    return _one_or_all([with_rank(as_array(x, "atleast_1d"), 1) for x in arrays])


def atleast_2d(*arrays: ArrayLike) -> Any:
    """Each array with at least two axes.

    >>> ts.atleast_2d([1, 2]).shape
    (1, 2)
    """
    return _one_or_all([with_rank(as_array(x, "atleast_2d"), 2) for x in arrays])


def atleast_3d(*arrays: ArrayLike) -> Any:
    """Each array with at least three axes.

    >>> ts.atleast_3d([1, 2]).shape
    (1, 2, 1)
    """
    planes = [with_rank(as_array(x, "atleast_3d"), 2) for x in arrays]
    return _one_or_all([expand_dims(x, -1) if x.ndim == 2 else x for x in planes])


def stretch(op: str, x: Array, shape: Shape) -> Array:
    """`broadcast_to` on behalf of the function `op`."""
    if _is_shape(x, shape):
        return x.copy()
    if x.ndim > len(shape) or any(n not in (m, 1) for n, m in zip(x.shape[::-1], shape[::-1], strict=False)):
        raise ShapeError(
            f"{op}: cannot broadcast shape {x.shape} to {shape}; counted from the last axis, sizes must be equal or 1"
        )
    return apply(ops.broadcast_to, x, shape)


gradient(ops.broadcast_to)(lambda g, y, x, shape: g)


def broadcast_to(x: ArrayLike, /, shape: Any) -> Array:
    """The array repeated along its axes of size 1, and along new leading ones.

    >>> ts.broadcast_to([1, 2], (3, 2)).shape
    (3, 2)
    """
    return stretch("broadcast_to", as_array(x, "broadcast_to"), shapes.as_shape("broadcast_to", shape))


def broadcast_shapes(*sizes: Any) -> Shape:
    """The shape that arrays of these shapes broadcast to.

    >>> ts.broadcast_shapes((3, 1), (2,))
    (3, 2)
    """
    return shapes.broadcast("broadcast_shapes", *(shapes.as_shape("broadcast_shapes", shape) for shape in sizes))


def broadcast_arrays(*arrays: ArrayLike) -> tuple[Array, ...]:
    """The arrays, each broadcast to their common shape.

    >>> [x.shape for x in ts.broadcast_arrays(np.ones((3, 1)), np.ones(2))]
    [(3, 2), (3, 2)]
    """
    given = [as_array(x, "broadcast_arrays") for x in arrays]
    shape = shapes.broadcast("broadcast_arrays", *(x.shape for x in given))
    return tuple(broadcast_to(x, shape) for x in given)
