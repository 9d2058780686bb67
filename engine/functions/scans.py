"""Running sums and products, and differences."""

from typing import Any

from twinshade.core.arrays import Array, ArrayLike, as_array
from twinshade.core.gradients import gradient
from twinshade.core.ops import apply
from twinshade.functions import joining, padding, shaping
from twinshade.functions.promotion import cast, promote
from twinshade.functions.rearranging import flip
from twinshade.functions.shaping import flat_or_along
from twinshade.functions.slicing import slice_axis
from twinshade.functions.statistics import accumulated
from twinshade.shared import shapes
from twinshade.shared.dtypes import BOOL, FLOAT16, FLOAT32
from twinshade.shared.errors import ArgumentError
from twinshade.shared.ops import scans as ops
from twinshade.shared.ops.views import along

__all__ = ["cumprod", "cumsum", "cumulative_prod", "cumulative_sum", "diff"]


def scan(x: Array, axis: int, mode: str) -> Array:
    return x.copy() if x.shape[axis] <= 1 else apply(ops.scan, x, axis, mode)


def _delayed(x: Array, axis: int, distance: int, fill: int) -> Array:
    """`x` moved towards the end of an axis."""
    return padding.pad(slice_axis(x, axis, 0, -distance), {axis: (distance, 0)}, constant_values=fill)


def _recurrence(factors: Array, terms: Array, axis: int) -> Array:
    """s[i] = factors[i] * s[i - 1] + terms[i], by doubling the distance that each element covers."""
    for level in range((terms.shape[axis] - 1).bit_length()):
        terms = terms + factors * _delayed(terms, axis, 1 << level, 0)
        factors = factors * _delayed(factors, axis, 1 << level, 0)
    return terms


@gradient(ops.scan, 0)
def _scan_gradient(g: Array, y: Array, x: Array, axis: int, mode: str) -> Array:
    if mode == "add":
        return flip(scan(flip(g, axis), axis, "add"), axis)
    # The products before and after each element, since dividing by it would fail at zero.
    after = _recurrence(_delayed(flip(x, axis), axis, 1, 0), flip(g, axis), axis)
    return _delayed(y, axis, 1, 1) * flip(after, axis)


def _cumulative(op: str, mode: str, x: ArrayLike, axis: int | None, dtype: Any, include_initial: bool = False) -> Array:
    x, axis = flat_or_along(op, x, axis)
    x, dtype = accumulated(op, x, dtype)
    x = cast(x, FLOAT32 if dtype is FLOAT16 else dtype)
    if mode == "multiply" and dtype.kind == "c":  # the planes mix, which one op cannot express
        for level in range(max(x.shape[axis] - 1, 0).bit_length()):
            x = x * _delayed(x, axis, 1 << level, 1)
    else:
        x = scan(x, axis, mode)
    if not include_initial:
        return cast(x, dtype).copy()
    return padding.pad(cast(x, dtype), {axis: (1, 0)}, constant_values=ops.identity(mode, dtype))


def _vector_unless_axis(op: str, x: ArrayLike, axis: int | None) -> Array:
    x = as_array(x, op)
    if axis is None and x.ndim > 1:
        raise ArgumentError(f"{op}: an array of shape {x.shape} has several axes; give axis")
    return x


def cumulative_sum(
    x: ArrayLike, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Array:
    """Running sums along an axis, which a vector may leave out.

    >>> np.asarray(ts.cumulative_sum([1, 2, 3], include_initial=True))
    array([0, 1, 3, 6], dtype=int32)
    """
    op = "cumulative_sum"
    return _cumulative(op, "add", _vector_unless_axis(op, x, axis), axis, dtype, include_initial)


def cumulative_prod(
    x: ArrayLike, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Array:
    """Running products along an axis, which a vector may leave out.

    >>> np.asarray(ts.cumulative_prod([1, 2, 3]))
    array([1, 2, 6], dtype=int32)
    """
    op = "cumulative_prod"
    return _cumulative(op, "multiply", _vector_unless_axis(op, x, axis), axis, dtype, include_initial)


def cumsum(x: ArrayLike, /, axis: int | None = None, dtype: Any = None) -> Array:
    """Running sums along an axis, or of the flattened array.

    >>> np.asarray(ts.cumsum([[1, 2], [3, 4]]))
    array([ 1,  3,  6, 10], dtype=int32)
    """
    return _cumulative("cumsum", "add", x, axis, dtype)


def cumprod(x: ArrayLike, /, axis: int | None = None, dtype: Any = None) -> Array:
    """Running products along an axis, or of the flattened array.

    >>> np.asarray(ts.cumprod([[1, 2], [3, 4]], axis=0)).tolist()
    [[1, 2], [3, 8]]
    """
    return _cumulative("cumprod", "multiply", x, axis, dtype)


def diff(x: ArrayLike, /, n: int = 1, axis: int = -1, prepend: ArrayLike = None, append: ArrayLike = None) -> Array:
    """The differences of neighbours along an axis, taken `n` times, after joining `prepend` and `append`.

    >>> np.asarray(ts.diff([1, 4, 9], prepend=0))
    array([1, 3, 5], dtype=int32)
    """
    x, n = as_array(x, "diff"), shapes.integer("diff", "n", n, least=0)
    axis = shapes.normal_axis("diff", axis, x.ndim)
    if not n:
        return x.copy()
    pieces = promote("diff", *(piece for piece in (prepend, x, append) if piece is not None))
    x = joining.concat(
        [piece if piece.ndim else shaping.broadcast_to(piece, along(x.shape, axis, 1)) for piece in pieces], axis
    )
    for _ in range(min(n, x.shape[axis])):
        later, earlier = slice_axis(x, axis, 1), slice_axis(x, axis, 0, -1)
        x = later != earlier if x.dtype is BOOL else later - earlier
    return x
