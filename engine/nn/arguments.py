"""The argument handling that layers share: dtypes, and the place of the channels."""

from twinshade import functions as xp
from twinshade.core.arrays import Array, ArrayLike, as_array
from twinshade.functions.promotion import cast, promote
from twinshade.shared.dtypes import INT32, DType, floating
from twinshade.shared.errors import DTypeError, ShapeError
from twinshade.shared.shapes import Shape


def real(op: str, *operands: ArrayLike, inexact: bool = False) -> list[Array]:
    """The operands in their common dtype, which must not be complex."""
    arrays = promote(op, *operands, inexact=inexact)
    if arrays[0].dtype.kind == "c":
        raise DTypeError(f"{op}: complex arrays are not supported; use ts.real, ts.imag or ts.abs first")
    return arrays


def widened(op: str, x: ArrayLike) -> tuple[Array, DType]:
    """`x` in 32 bits or more, and the dtype of the result, so that float16 is rounded only once."""
    (given,) = real(op, x, inexact=True)
    return cast(given, floating(given.dtype)), given.dtype


def integer_array(op: str, name: str, value: ArrayLike) -> Array:
    x = as_array(value, op)
    if x.dtype.kind not in "iu" and x.size:
        raise DTypeError(f"{op}: {name} must be integers, not {x.dtype}; convert them with astype(ts.int32)")
    return x if x.dtype.kind in "iu" else cast(x, INT32)


def per_channel(op: str, name: str, value: ArrayLike, shape: Shape, axis: int) -> Array:
    """A vector laid along `axis` of `shape`. A value of another rank must broadcast to `shape` as it is."""
    given = as_array(value, op)
    laid = xp.reshape(given, (given.size, *[1] * (len(shape) - 1 - axis))) if given.ndim == 1 else given
    if not fits(laid.shape, shape):
        raise ShapeError(
            f"{op}: {name} of shape {given.shape} does not fit {shape}; "
            f"give one value for each of the {shape[axis]} channels on axis {axis}"
        )
    return laid


def fits(shape: Shape, whole: Shape) -> bool:
    """Whether `shape` broadcasts to `whole`."""
    return len(shape) <= len(whole) and all(n in (1, m) for n, m in zip(shape[::-1], whole[::-1], strict=False))


def to_channels_last(op: str, x: Array, channels_first: bool, rank: int | None = None) -> Array:
    """A batch of images as (batch, *space, channels). `rank` is the number of spatial axes, if it is fixed."""
    if x.ndim < 3 or rank not in (None, x.ndim - 2):
        layout = "(batch, channels, *space)" if channels_first else "(batch, *space, channels)"
        advice = "; x[None] makes a batch of one" if x.ndim == (rank or 1) + 1 else ""
        raise ShapeError(
            f"{op}: the input has shape {x.shape}; give {layout} with {rank or 'one or more'} spatial axes{advice}"
        )
    return xp.permute_dims(x, (0, *range(2, x.ndim), 1)) if channels_first else x


def from_channels_last(x: Array, channels_first: bool) -> Array:
    return xp.permute_dims(x, (0, x.ndim - 1, *range(1, x.ndim - 1))) if channels_first else x
