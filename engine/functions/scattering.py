"""Writing at integer indices, with the same answer on every run."""

from collections.abc import Callable
from math import prod

from twinshade.core.arrays import Array, ArrayLike, as_array
from twinshade.core.gradients import gradient
from twinshade.core.ops import apply
from twinshade.functions import bounding, creation, logic, sorting
from twinshade.functions.gathering import as_indices, as_int32, check_along, gather, gather_block, locate, locate_rows
from twinshade.functions.promotion import cast
from twinshade.functions.rearranging import roll
from twinshade.functions.shaping import flat_or_along, moveaxis, reshape, stretch
from twinshade.shared import shapes
from twinshade.shared.dtypes import floating
from twinshade.shared.errors import DTypeError, ShapeError
from twinshade.shared.ops import gathering as ops
from twinshade.shared.ops import views
from twinshade.shared.ops.gathering import NOWHERE
from twinshade.shared.ops.scans import identity
from twinshade.shared.ops.views import along
from twinshade.shared.sizes import varies

__all__ = [
    "put_along_axis",
    "scatter_along_axis",
    "scatter_nd",
    "segment_max",
    "segment_min",
    "segment_prod",
    "segment_sum",
]

MODES = ("set", "add", "multiply", "min", "max")
_SMALL = 2**10  # elements, in an array that is as soon written whole
_FEW = 32  # updates; looking through these takes one launch, and sorting them at least four


def check_assignable(op: str, x: ArrayLike) -> None:
    if type(x) is not Array:
        raise DTypeError(f"{op}: cannot assign to {type(x).__name__}; make it an Array with ts.asarray first")


def as_values(op: str, values: ArrayLike, x: Array) -> Array:
    """What is to be written into `x`, in its dtype."""
    return cast(as_array(values, op, x.dtype), x.dtype)


def as_update(x: Array, new: Array, count: int, select: Callable[[Array], Array], run: int = 1) -> Array:
    """`new`, as an update that can run in place. It differs from `x` only in `count` elements that `select` reads.

    Those come in runs of `run`, each of which starts at a multiple of that.
    """
    if varies((count, *x.shape)) or not 0 < 8 * count <= x.size * min(run, 4) or x.size < _SMALL:
        return new
    numbers = reshape(select(reshape(creation.arange(x.size), x.shape)), (-1, run))
    return apply(views.update_runs, x, new, numbers[:, 0] // run, run)


def scatter(op: str, x: Array, places: Array, updates: Array, axis: int, mode: str) -> Array:
    """`x` with `updates` combined in at `places` along an axis. The places are in range, or NOWHERE."""
    if shapes.option(op, "mode", mode, MODES) not in ("set", "add") and x.dtype.kind == "c":
        raise DTypeError(f"{op}: mode {mode!r} does not take complex arrays; use 'set' or 'add'")
    count = places.shape[axis]
    updates = stretch(op, updates, along(x.shape, axis, count))
    if not count or not x.size:
        return x.copy()
    return apply(ops.scatter_few if count <= _FEW else ops.scatter, x, updates, places, axis, mode)


@gradient(ops.scatter, None)
@gradient(ops.scatter_few, None)
def _scatter_gradient(
    position: int, g: Array, y: Array, x: Array, updates: Array, places: Array, axis: int, mode: str
) -> Array | None:
    g = cast(g, floating(g.dtype))

    def at_places(array: Array) -> Array:
        return gather("scatter", array, bounding.maximum(places, 0), axis)

    def into(base: Array, values: ArrayLike, how: str) -> Array:
        return scatter("scatter", base, places, as_values("scatter", values, base), axis, how)

    if mode == "add":
        found = at_places(g) if position else g
    elif mode == "set" and position:
        numbers = reshape(creation.arange(places.shape[axis]), along((1,) * x.ndim, axis, -1))
        winners = into(creation.full(along(places.shape, axis, x.shape[axis]), NOWHERE), numbers, "set")
        found = logic.where(at_places(winners) == numbers, at_places(g), 0)
    elif mode == "set":
        found = into(g, 0, "set")
    elif mode == "multiply" and position:
        found = at_places(g * x) * _other_factors(places, cast(updates, g.dtype), axis)
    elif mode == "multiply":
        found = into(g, updates, "multiply")
    else:  # equal extremes share the gradient
        kept, won = x == y, updates == at_places(y)
        share = g / into(cast(kept, g.dtype), won, "add")
        found = logic.where(won, at_places(share), 0) if position else logic.where(kept, share, 0)
    return logic.where(places == NOWHERE, 0, found) if position else found


def _other_factors(places: Array, factors: Array, axis: int) -> Array:
    """The product of the others that go to the same place. Dividing would fail at zero, and near it."""
    order = sorting.argsort(moveaxis(places, axis, -1))
    keys = gather("scatter", moveaxis(places, axis, -1), order, places.ndim - 1)
    ordered = gather("scatter", moveaxis(factors, axis, -1), order, factors.ndim - 1)
    numbers = creation.arange(keys.shape[-1])

    def neighbours(values: Array, distance: int) -> Array:
        is_inside = (numbers >= distance) & (numbers - distance < keys.shape[-1])
        return logic.where(is_inside & (roll(keys, distance, -1) == keys), roll(values, distance, -1), 1)

    before, after = neighbours(ordered, 1), neighbours(ordered, -1)
    for level in range((keys.shape[-1] - 1).bit_length()):
        before, after = before * neighbours(before, 1 << level), after * neighbours(after, -(1 << level))
    return moveaxis(scatter("scatter", ordered, order, before * after, factors.ndim - 1, "set"), -1, axis)


def scatter_block(op: str, x: Array, places: Array, updates: Array, start: int, stop: int, mode: str) -> Array:
    """The counterpart of `gather_block`: `updates` broadcast to the shape that it would give."""
    before, after = x.shape[:start], x.shape[stop:]
    updates = stretch(op, updates, (*before, *places.shape, *after))
    rows = reshape(x, (prod(before), prod(x.shape[start:stop]), prod(after)))
    values = reshape(updates, along(rows.shape, 1, places.size))
    return reshape(scatter(op, rows, reshape(places, (1, places.size, 1)), values, 1, mode), x.shape)


def _scatter_along(op: str, x: ArrayLike, indices: ArrayLike, updates: ArrayLike, axis: int | None, mode: str) -> Array:
    x = as_array(x, op)
    target, axis = flat_or_along(op, x, axis)
    places = locate(op, [indices], (target.shape[axis],), "drop")
    check_along(op, target, places, axis)
    stretch(op, places, along(target.shape, axis, places.shape[axis]))
    new = reshape(scatter(op, target, places, as_values(op, updates, x), axis, mode), x.shape)
    count = prod(along(target.shape, axis, places.shape[axis]))
    return as_update(x, new, count, lambda y: gather(op, reshape(y, target.shape), places, axis))


def scatter_along_axis(
    x: ArrayLike, indices: ArrayLike, updates: ArrayLike, /, axis: int | None = -1, mode: str = "set"
) -> Array:
    """A copy of the array with `updates` at the places that `take_along_axis` would read.

    `mode` is "set", where the last update of a place wins, "add", "multiply", "min" or "max". Indices on the
    device that are out of range are dropped.

    >>> np.asarray(ts.scatter_along_axis([0, 0, 0], [2, 0, 2], [1, 2, 3], mode="add"))
    array([2, 0, 4], dtype=int32)
    """
    return _scatter_along("scatter_along_axis", x, indices, updates, axis, mode)


def put_along_axis(x: Array, indices: ArrayLike, values: ArrayLike, /, axis: int | None) -> None:
    """Assign `values` at the places that `take_along_axis` would read.

    >>> x = ts.zeros(3)
    >>> ts.put_along_axis(x, [1], 5, axis=0)
    >>> np.asarray(x).tolist()
    [0.0, 5.0, 0.0]
    """
    check_assignable("put_along_axis", x)
    x._assign(_scatter_along("put_along_axis", x, indices, values, axis, "set"))


def scatter_nd(x: ArrayLike, indices: ArrayLike, updates: ArrayLike, /, mode: str = "set") -> Array:
    """A copy of the array with `updates` at the slices that `gather_nd` would read, as in `scatter_along_axis`.

    >>> np.asarray(ts.scatter_nd([[0, 0], [0, 0]], [[0, 1], [1, 0]], [7, 8])).tolist()
    [[0, 7], [8, 0]]
    """
    x = as_array(x, "scatter_nd")
    places, depth = locate_rows("scatter_nd", indices, x.shape, "drop")
    new = scatter_block("scatter_nd", x, places, as_values("scatter_nd", updates, x), 0, depth, mode)
    run = prod(x.shape[depth:])
    return as_update(x, new, places.size * run, lambda y: gather_block("scatter_nd", y, places, 0, depth), run)


def _segments(op: str, x: ArrayLike, segment_ids: ArrayLike, num_segments: int, mode: str) -> Array:
    x, ids = as_array(x, op), as_int32(as_indices(op, segment_ids))
    count = shapes.integer(op, "num_segments", num_segments, least=0)
    if x.shape[: ids.ndim] != ids.shape:
        raise ShapeError(f"{op}: segment_ids of shape {ids.shape} must match the first axes of shape {x.shape}")
    start = creation.full((count, *x.shape[ids.ndim :]), identity(mode, x.dtype), dtype=x.dtype)
    return scatter_block(op, start, logic.where((ids >= 0) & (ids < count), ids, NOWHERE), x, 0, 1, mode)


def segment_sum(x: ArrayLike, segment_ids: ArrayLike, /, num_segments: int) -> Array:
    """The sum of the slices with each id. The ids need no order, and those outside [0, num_segments) are dropped.

    >>> np.asarray(ts.segment_sum([1, 2, 3, 4], [1, 0, 1, -1], 3))
    array([2, 4, 0], dtype=int32)
    """
    return _segments("segment_sum", x, segment_ids, num_segments, "add")


def segment_prod(x: ArrayLike, segment_ids: ArrayLike, /, num_segments: int) -> Array:
    """As `segment_sum`, with products.

    >>> np.asarray(ts.segment_prod([2, 3, 4], [1, 0, 1], 3))
    array([3, 8, 1], dtype=int32)
    """
    return _segments("segment_prod", x, segment_ids, num_segments, "multiply")


def segment_min(x: ArrayLike, segment_ids: ArrayLike, /, num_segments: int) -> Array:
    """As `segment_sum`, with minima. An empty segment has the dtype's greatest value.

    >>> np.asarray(ts.segment_min([2.0, 3.0, 4.0], [1, 0, 1], 3)).tolist()
    [3.0, 2.0, inf]
    """
    return _segments("segment_min", x, segment_ids, num_segments, "min")


def segment_max(x: ArrayLike, segment_ids: ArrayLike, /, num_segments: int) -> Array:
    """As `segment_sum`, with maxima. An empty segment has the dtype's least value.

    >>> np.asarray(ts.segment_max([2.0, 3.0, 4.0], [1, 0, 1], 3)).tolist()
    [3.0, 4.0, -inf]
    """
    return _segments("segment_max", x, segment_ids, num_segments, "max")
