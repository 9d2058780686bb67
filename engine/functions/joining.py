"""Joining arrays, and taking them apart."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise

from twinshade.core.arrays import Array, ArrayLike, as_array
from twinshade.core.gradients import gradient
from twinshade.core.handles import compute_early
from twinshade.core.ops import apply
from twinshade.functions.promotion import promote
from twinshade.functions.shaping import atleast_3d, expand_dims, ravel, squeeze, transpose, with_rank
from twinshade.functions.slicing import slice_axis
from twinshade.shared import shapes
from twinshade.shared.definitions.forms import MAX_INPUTS
from twinshade.shared.errors import ArgumentError, ShapeError
from twinshade.shared.ops import views as ops
from twinshade.shared.ops.views import along
from twinshade.shared.sizes import varies

__all__ = [
    "append",
    "array_split",
    "column_stack",
    "concat",
    "concatenate",
    "dstack",
    "hsplit",
    "hstack",
    "split",
    "stack",
    "unstack",
    "vsplit",
    "vstack",
]

_SHORT = 2**16  # elements


def _pieces(op: str, arrays: Iterable[ArrayLike]) -> list[Array]:
    if not isinstance(arrays, Iterable) or not (given := list(arrays)):
        raise ArgumentError(f"{op}: needs a list or tuple of at least one array, not {arrays!r}")
    return promote(op, *given)


def _join(op: str, pieces: list[Array], axis: int | None) -> Array:
    if axis is None:
        pieces, axis = [ravel(x) for x in pieces], 0
    first = pieces[0]
    axis = shapes.normal_axis(op, axis, first.ndim)
    for x in pieces:
        if x.ndim != first.ndim or along(x.shape, axis, 0) != along(first.shape, axis, 0):
            raise ShapeError(f"{op}: shapes {first.shape} and {x.shape} do not join; only axis {axis} may differ")
    pieces = [x for x in pieces if x.shape[axis]] or [first]
    while len(pieces) > 1:  # a kernel reads only so many arrays, so many pieces join as a tree
        groups = [pieces[start : start + MAX_INPUTS] for start in range(0, len(pieces), MAX_INPUTS)]
        pieces = [_join_few(group, axis, is_one_of_many=len(groups) > MAX_INPUTS) for group in groups]
        if len(pieces) > MAX_INPUTS:  # many pieces come from a loop, so their groups are alike
            for piece in pieces:
                compute_early(piece)
    return pieces[0].copy()


def _join_few(pieces: list[Array], axis: int, is_one_of_many: bool) -> Array:
    """Many short groups of uneven pieces would each need a program of their own, so they are told their starts."""
    lengths = [x.shape[axis] for x in pieces]
    if len(pieces) == 1:
        return pieces[0]
    is_short = is_one_of_many and not any(varies(x.shape) for x in pieces) and sum(x.size for x in pieces) < _SHORT
    if not is_short or len(set(lengths)) == 1:
        return apply(ops.concat, axis, *pieces)
    starts = (as_array(sum(lengths[:n]), "concat") for n in range(MAX_INPUTS))
    return apply(ops.concat_at, axis, *starts, *pieces)


@gradient(ops.concat_at, None)
def _concat_at_gradient(position: int, g: Array, y: Array, axis: int, *given: Array) -> Array:
    return _concat_gradient(position - MAX_INPUTS, g, y, axis, *given[MAX_INPUTS:])


@gradient(ops.concat, None)
def _concat_gradient(position: int, g: Array, y: Array, axis: int, *pieces: Array) -> Array:
    stop = sum(x.shape[axis] for x in pieces[:position])
    return slice_axis(g, axis, stop - pieces[position - 1].shape[axis], stop)


def concat(arrays: Sequence[ArrayLike], /, axis: int | None = 0) -> Array:
    """Any number of arrays joined along an axis, or flattened and joined if it is None.

    >>> np.asarray(ts.concat([[1, 2], [3]]))
    array([1, 2, 3], dtype=int32)
    """
    return _join("concat", _pieces("concat", arrays), axis)


def concatenate(arrays: Sequence[ArrayLike], /, axis: int | None = 0) -> Array:
    """NumPy's name for `concat`.

    >>> ts.concatenate([np.ones((2, 3)), np.ones((2, 1))], axis=1).shape
    (2, 4)
    """
    return _join("concatenate", _pieces("concatenate", arrays), axis)


def append(x: ArrayLike, values: ArrayLike, /, axis: int | None = None) -> Array:
    """The array followed by `values`, both flattened unless an axis is given.

    >>> np.asarray(ts.append([1, 2], 3))
    array([1, 2, 3], dtype=int32)
    """
    return _join("append", promote("append", x, values), axis)


def stack(arrays: Sequence[ArrayLike], /, axis: int = 0) -> Array:
    """Arrays of one shape joined along a new axis.

    >>> ts.stack([np.ones(3), np.ones(3)], axis=1).shape
    (3, 2)
    """
    pieces = _pieces("stack", arrays)
    if any(x.shape != pieces[0].shape for x in pieces):
        found = dict.fromkeys(x.shape for x in pieces)
        raise ShapeError(f"stack: the arrays must have one shape, not {' and '.join(map(str, found))}")
    axis = shapes.normal_axis("stack", axis, pieces[0].ndim + 1)
    return _join("stack", [expand_dims(x, axis) for x in pieces], axis)


def hstack(arrays: Sequence[ArrayLike], /) -> Array:
    """Arrays joined along their second axis, or vectors end to end.

    >>> ts.hstack([np.ones((2, 3)), np.ones((2, 1))]).shape
    (2, 4)
    """
    pieces = [with_rank(x, 1) for x in _pieces("hstack", arrays)]
    return _join("hstack", pieces, int(pieces[0].ndim > 1))


def vstack(arrays: Sequence[ArrayLike], /) -> Array:
    """Arrays joined along their first axis, with vectors as rows.

    >>> ts.vstack([np.ones((2, 3)), np.ones(3)]).shape
    (3, 3)
    """
    return _join("vstack", [with_rank(x, 2) for x in _pieces("vstack", arrays)], 0)


def dstack(arrays: Sequence[ArrayLike], /) -> Array:
    """Arrays joined along their third axis, with matrices as planes.

    >>> ts.dstack([np.ones((2, 3)), np.ones((2, 3))]).shape
    (2, 3, 2)
    """
    return _join("dstack", [atleast_3d(x) for x in _pieces("dstack", arrays)], 2)


def column_stack(arrays: Sequence[ArrayLike], /) -> Array:
    """Matrices joined side by side, with vectors as columns.

    >>> ts.column_stack([np.ones((3, 2)), np.ones(3)]).shape
    (3, 3)
    """
    pieces = _pieces("column_stack", arrays)
    return _join("column_stack", [x if x.ndim > 1 else transpose(with_rank(x, 2)) for x in pieces], 1)


def unstack(x: ArrayLike, /, *, axis: int = 0) -> tuple[Array, ...]:
    """The array's slices along an axis, without that axis.

    >>> [part.shape for part in ts.unstack(np.ones((2, 3)))]
    [(3,), (3,)]
    """
    x = as_array(x, "unstack")
    axis = shapes.normal_axis("unstack", axis, x.ndim)
    return tuple(squeeze(slice_axis(x, axis, i, i + 1), axis) for i in range(x.shape[axis]))


def _split(op: str, x: ArrayLike, cuts: int | Sequence[int], axis: int, evenly: bool = True) -> list[Array]:
    x = as_array(x, op)
    axis = shapes.normal_axis(op, axis, x.ndim)
    n = x.shape[axis]
    if isinstance(cuts, Iterable) and getattr(cuts, "shape", None) != ():
        edges = [0, *shapes.integers(op, "indices", cuts), n]
    else:
        count = shapes.integer(op, "sections", cuts, least=1)
        if evenly and n % count:
            raise ShapeError(f"{op}: {n} elements do not make {count} equal parts; use array_split for unequal ones")
        edges = [0, *accumulate(n // count + (part < n % count) for part in range(count))]
    return [slice_axis(x, axis, start, stop) for start, stop in pairwise(edges)]


def split(x: ArrayLike, /, indices_or_sections: int | Sequence[int], axis: int = 0) -> list[Array]:
    """The array cut into a number of equal parts, or at the given indices.

    >>> [part.shape for part in ts.split(np.ones(5), [2])]
    [(2,), (3,)]
    """
    return _split("split", x, indices_or_sections, axis)


def array_split(x: ArrayLike, /, indices_or_sections: int | Sequence[int], axis: int = 0) -> list[Array]:
    """As `split`, but the first parts are one longer where the number does not divide the axis.

    >>> [part.shape for part in ts.array_split(np.ones(5), 2)]
    [(3,), (2,)]
    """
    return _split("array_split", x, indices_or_sections, axis, evenly=False)


def hsplit(x: ArrayLike, /, indices_or_sections: int | Sequence[int]) -> list[Array]:
    """`split` along the second axis, or along a vector.

    >>> ts.hsplit(np.ones((2, 6)), 2)[0].shape
    (2, 3)
    """
    x = as_array(x, "hsplit")
    return _split("hsplit", x, indices_or_sections, int(x.ndim > 1))


def vsplit(x: ArrayLike, /, indices_or_sections: int | Sequence[int]) -> list[Array]:
    """`split` along the first axis.

    >>> ts.vsplit(np.ones((2, 6)), 2)[0].shape
    (1, 6)
    """
    return _split("vsplit", x, indices_or_sections, 0)
