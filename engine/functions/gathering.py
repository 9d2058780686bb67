"""Reading at integer indices.

A negative index counts from the end. An index that is out of range raises if it is Python's or NumPy's.
In one of our arrays it cannot, so a read takes the nearest element and a write is dropped.
"""

from collections.abc import Sequence
from math import prod

from twinshade import functions as xp  # for the families that build on this one
from twinshade.core.arrays import Array, ArrayLike, as_array
from twinshade.core.gradients import gradient
from twinshade.core.host import to_host
from twinshade.core.ops import apply
from twinshade.core.trees import Holder
from twinshade.functions import arithmetic, bounding, creation, shaping
from twinshade.functions.promotion import cast
from twinshade.functions.shaping import flat_or_along, reshape
from twinshade.shared import shapes
from twinshade.shared.dtypes import INT32, bounds, is_wide
from twinshade.shared.errors import IndexingError, RangeError, ShapeError
from twinshade.shared.ops import gathering as ops
from twinshade.shared.ops.views import along
from twinshade.shared.shapes import Shape

__all__ = ["gather_nd", "take", "take_along_axis"]


def check_index(op: str, index: int, n: int) -> None:
    if not -n <= index < n:
        advice = f"use {-n} to {n - 1}" if n else "it has no element"
        raise IndexingError(f"{op}: index {index} is out of range for an axis of size {n}; {advice}")


def host_indices(op: str, indices: ArrayLike) -> ArrayLike:
    """Our own arrays as they are, and anything else as NumPy's."""
    if type(indices) is Array:
        return indices
    if isinstance(indices, Holder):
        return indices._held()
    try:
        host = to_host(indices, op=op, copy=False)
    except RangeError as error:
        raise IndexingError(f"{op}: an index is out of range ({error})") from None
    return host if host.size or hasattr(indices, "dtype") else host.astype(INT32)


def as_indices(op: str, indices: ArrayLike, n: int | None = None) -> Array:
    """Integers as an array. Those on the host must lie within an axis of `n`."""
    indices = host_indices(op, indices)
    if indices.dtype.kind not in "iu":
        raise IndexingError(f"{op}: indices must be integers, not {indices.dtype}; convert them with astype")
    if n is not None and indices.size and type(indices) is not Array:
        check_index(op, int(indices.min()), n)
        check_index(op, int(indices.max()), n)
    return as_array(indices, op)


def as_int32(indices: Array) -> Array:
    """A wide index stops at the ends of int32, since it could wrap into range."""
    return cast(bounding.clip(indices, *bounds(INT32)) if is_wide(indices.dtype) else indices, INT32)


def locate(op: str, indices: Sequence[ArrayLike], sizes: Shape, outside: str) -> Array:
    """Row-major numbers in a box of `sizes`, from indices for each axis, which broadcast together."""
    given = [as_indices(op, index, n) for index, n in zip(indices, sizes, strict=True)]
    try:
        shapes.broadcast(op, *(index.shape for index in given))
    except ShapeError as error:
        raise IndexingError(str(error)) from None
    places = as_array(0, op)
    for index, n in zip(given, sizes, strict=True):
        places = apply(ops.locate, places, index, n, outside)
    return places


def gather(op: str, x: Array, places: Array, axis: int) -> Array:
    """The elements at `places` along an axis. The places are in range, and have the rank of `x`."""
    result = apply(ops.gather, x, places, axis)
    if result.size and not x.size:
        raise IndexingError(f"{op}: cannot take elements from an empty axis of shape {x.shape}; give no indices")
    return result


@gradient(ops.gather)
def _gather_gradient(g: Array, y: Array, x: Array, places: Array, axis: int) -> Array:
    return xp.scatter_along_axis(
        creation.zeros(along(g.shape, axis, x.shape[axis]), dtype=g.dtype), places, g, axis, "add"
    )


def gather_block(op: str, x: Array, places: Array, start: int, stop: int) -> Array:
    """`x` with the axes from `start` to `stop` replaced by those of `places`, which number their elements."""
    before, after = x.shape[:start], x.shape[stop:]
    rows = reshape(x, (prod(before), prod(x.shape[start:stop]), prod(after)))
    return reshape(gather(op, rows, reshape(places, (1, places.size, 1)), 1), (*before, *places.shape, *after))


def take(x: ArrayLike, indices: ArrayLike, /, axis: int | None = None, mode: str = "raise") -> Array:
    """The slices at some indices along an axis, or the elements of the flattened array.

    `mode` may be "wrap" or "clip". Indices on the device cannot raise: out of range, they read the nearest end.

    >>> np.asarray(ts.take([10, 20, 30], [2, -3]))
    array([30, 10], dtype=int32)
    """
    x, axis = flat_or_along("take", x, axis)
    if shapes.option("take", "mode", mode, ("raise", "wrap", "clip")) != "raise":
        given = as_indices("take", indices)
        if mode == "clip":
            indices = bounding.maximum(given, 0)
        else:
            size = as_array(x.shape[axis], "take", given.dtype if is_wide(given.dtype) else None)
            indices = arithmetic.remainder(given, size)
    return gather_block("take", x, locate("take", [indices], (x.shape[axis],), "clamp"), axis, axis + 1)


def check_along(op: str, x: Array, places: Array, axis: int) -> None:
    pairs = zip(along(x.shape, axis, 1), places.shape, strict=False)
    if places.ndim != x.ndim or any(n != m and 1 not in (n, m) for n, m in pairs):
        raise ShapeError(
            f"{op}: indices of shape {places.shape} do not fit shape {x.shape}; they need the same rank, "
            f"and sizes that broadcast apart from axis {axis}"
        )


def take_along_axis(x: ArrayLike, indices: ArrayLike, /, axis: int | None = -1) -> Array:
    """The elements that an array of the same rank picks along an axis, such as the result of `argsort`.

    >>> np.asarray(ts.take_along_axis([[1, 2], [3, 4]], [[1], [0]])).tolist()
    [[2], [3]]
    """
    op = "take_along_axis"
    x, axis = flat_or_along(op, x, axis)
    places = locate(op, [indices], (x.shape[axis],), "clamp")
    check_along(op, x, places, axis)
    return gather(op, x, places, axis)


def locate_rows(op: str, indices: ArrayLike, sizes: Shape, outside: str) -> tuple[Array, int]:
    """As `locate`, where the last axis of `indices` runs over the first few `sizes`. Also gives how many."""
    indices = host_indices(op, indices)
    if not indices.ndim or indices.shape[-1] > len(sizes):
        raise ShapeError(f"{op}: indices of shape {indices.shape} must end in an axis of at most {len(sizes)}")
    depth = indices.shape[-1]
    places = locate(op, [indices[..., axis] for axis in range(depth)], sizes[:depth], outside)
    return shaping.broadcast_to(places, indices.shape[:-1]), depth


def gather_nd(x: ArrayLike, indices: ArrayLike, /, batch_dims: int = 0) -> Array:
    """The slices whose leading coordinates lie along the last axis of `indices`.

    The first `batch_dims` axes are common to both, and the coordinates count after them.

    >>> np.asarray(ts.gather_nd([[1, 2], [3, 4]], [[1, 0], [0, 1]]))
    array([3, 2], dtype=int32)
    """
    x, count = as_array(x, "gather_nd"), shapes.integer("gather_nd", "batch_dims", batch_dims, least=0)
    places, depth = locate_rows("gather_nd", indices, x.shape[count:], "clamp")
    batch, after = x.shape[:count], x.shape[count + depth :]
    if count > x.ndim or places.shape[:count] != batch:
        raise ShapeError(
            f"gather_nd: shape {x.shape} and indices for {places.shape} must share their first {count} axes"
        )
    rows = reshape(x, (prod(batch), prod(x.shape[count : count + depth]), prod(after)))
    picks = reshape(places, (prod(batch), prod(places.shape[count:]), 1))
    return reshape(gather("gather_nd", rows, picks, 1), (*places.shape, *after))
