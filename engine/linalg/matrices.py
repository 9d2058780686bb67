"""What the functions on stacks of matrices share: checks, the layout that their ops use, and gradient rules."""

from collections.abc import Callable
from math import prod
from typing import Any

from twinshade import functions as xp
from twinshade.core import trees
from twinshade.core.arrays import Array, ArrayLike, as_array
from twinshade.core.ops import apply
from twinshade.functions.statistics import widened
from twinshade.shared.dtypes import INT32, is_wide
from twinshade.shared.errors import ShapeError
from twinshade.shared.ops import factorizations as ops
from twinshade.shared.ops.views import diagonal_matrix
from twinshade.shared.shapes import Axes, Shape
from twinshade.transforms.autodiff import custom_vjp, stop_gradient


def epsilon(x: Array) -> float:
    return 2.0**-52 if is_wide(x.dtype) else 2.0**-23


def as_stack(name: str, x: ArrayLike, square: bool = False) -> Array:
    """An argument that must be one matrix or a stack of them."""
    x = as_array(x, name)
    if x.ndim < 2:
        raise ShapeError(f"{name}: shape {x.shape} is not a matrix; give an array with at least two axes")
    if square and x.shape[-1] != x.shape[-2]:
        raise ShapeError(f"{name}: shape {x.shape} is not square; the last two axes must be of equal size")
    return x


def as_matrices(name: str, x: ArrayLike, square: bool = False) -> Array:
    """As `as_stack`, in floats of 32 bits or more."""
    return widened(as_stack(name, x, square))


def adjoint(x: Array) -> Array:
    return xp.conj(xp.matrix_transpose(x))


def identity(x: Array, rows: int, columns: int) -> Array:
    """An identity matrix for each matrix of `x`."""
    return xp.broadcast_to(xp.eye(rows, columns, dtype=x.dtype), (*x.shape[:-2], rows, columns))


def diagonal_of(x: Array) -> Array:
    return xp.diagonal(x, axis1=-2, axis2=-1)


def diagonal_matrices(x: Array) -> Array:
    return apply(diagonal_matrix, x, 0, x.shape[-1], x.shape[-1])


def hermitian_from_lower(x: Array) -> Array:
    """The Hermitian matrices that have the lower triangles of `x`."""
    rows, columns = xp.arange(x.shape[-1])[:, None], xp.arange(x.shape[-1])
    return xp.where(rows > columns, x, xp.where(rows < columns, adjoint(x), xp.real(x)))


def divide_or_zero(x: ArrayLike, y: Array) -> Array:
    """`x / y`, but 0 with a finite gradient where `y` is 0."""
    return xp.where(y == 0, 0, x / xp.where(y == 0, 1, y))


def largest(x: Array, axes: Axes) -> Array:
    """The greatest of magnitudes along axes, which are kept. It is 0 where there are none."""
    return xp.max(x, axis=axes, keepdims=True) if x.size else xp.sum(x, axis=axes, keepdims=True)


def balancing_factor(x: Array, axes: Axes, exponent: int = 0) -> Array:
    """Powers of two that bring the largest magnitude along axes near `2**exponent`, so that squares stay in range."""
    return apply(ops.balancing_factor, largest(xp.abs(stop_gradient(x)), axes), exponent)


def to_planes(x: Array) -> Array:
    """Matrices as the real array `[plane, batch, row, column]`."""
    x = xp.reshape(x, (prod(x.shape[:-2]), *x.shape[-2:]))
    return xp.stack([xp.real(x), xp.imag(x)]) if x.dtype.kind == "c" else x[None]


def from_planes(planes: Array, batch: Shape) -> Array:
    x = xp.reshape(planes, (planes.shape[0], *batch, *planes.shape[2:]))
    return xp.complex(*xp.unstack(x)) if len(x) == 2 else x[0]


def uniform(number: int) -> Array:
    return as_array(number, "linalg", INT32)


def with_gradient(rule: Callable[..., Any], options: tuple[int, ...] = ()) -> Callable[[Callable[..., Any]], Any]:
    """Differentiate a function by `rule(g, y, *arguments)` rather than through its steps.

    The rule returns the gradient of each argument whose position is not in `options`. It is written with adjoints,
    as in the literature, whose complex gradients are the conjugates of ours.
    """

    def conjugates(tree: Any) -> Any:
        return trees.map_leaves(lambda g: None if g is None else xp.conj(g), tree)

    def decorate(function: Callable[..., Any]) -> Any:
        wrapped = custom_vjp(function, options)

        def forward(*arguments: Any) -> tuple[Any, Any]:
            y = wrapped(*arguments)
            return y, (y, *arguments)

        def backward(*given: Any) -> Any:
            saved, g = given[-2:]
            return conjugates(rule(conjugates(g), *saved))

        wrapped.defvjp(forward, backward)
        return wrapped

    return decorate
