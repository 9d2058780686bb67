"""From integer labels to vectors."""

from twinshade import functions as xp
from twinshade.core.arrays import Array, ArrayLike, as_array
from twinshade.functions.gathering import as_int32
from twinshade.functions.promotion import cast
from twinshade.nn.arguments import integer_array
from twinshade.shared import dtypes, shapes
from twinshade.shared.dtypes import FLOAT32
from twinshade.shared.errors import ShapeError


def one_hot(
    indices: ArrayLike,
    depth: int,
    *,
    on_value: ArrayLike = 1,
    off_value: ArrayLike = 0,
    axis: int = -1,
    dtype: object = FLOAT32,
) -> Array:
    """Adds an axis of length `depth` that is on at each index. An index out of range, or negative, is all off.

    >>> ts.nn.one_hot([2, -1], 3).tolist()
    [[0.0, 0.0, 1.0], [0.0, 0.0, 0.0]]
    """
    indices = as_int32(integer_array("one_hot", "indices", indices))
    depth = shapes.integer("one_hot", "depth", depth, least=0)
    axis = shapes.normal_axis("one_hot", axis, indices.ndim + 1)
    wanted = dtypes.canonical(dtype, "one_hot")
    classes = xp.reshape(xp.arange(depth), (depth, *[1] * (indices.ndim - axis)))
    on, off = (cast(as_array(value, "one_hot", wanted), wanted) for value in (on_value, off_value))
    return xp.where(xp.expand_dims(indices, axis=axis) == classes, on, off)


def embedding(indices: ArrayLike, table: ArrayLike) -> Array:
    """The rows of `table` at `indices`, which follow the rules of `ts.take`.

    >>> ts.nn.embedding([[1, 0]], [[1.0, 2.0], [3.0, 4.0]]).tolist()
    [[[3.0, 4.0], [1.0, 2.0]]]
    """
    integer_array("embedding", "indices", indices)
    table = as_array(table, "embedding")
    if not table.ndim:
        raise ShapeError("embedding: the table is a scalar; give it a row for each index")
    return xp.take(table, indices, axis=0)
