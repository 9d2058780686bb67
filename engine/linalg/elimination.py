"""Linear systems, inverses and determinants, by Gaussian elimination with partial pivoting.

Right-hand sides ride along as extra columns, so the lower factor is never stored.
"""

from typing import NamedTuple

import twinshade as ts
from twinshade.core.arrays import Array, ArrayLike
from twinshade.core.ops import apply
from twinshade.functions.promotion import promote
from twinshade.shared import shapes
from twinshade.shared.dtypes import COMPLEX64
from twinshade.shared.errors import ShapeError
from twinshade.shared.ops import factorizations as ops

from .matrices import (
    EPSILON,
    adjoint,
    as_matrices,
    as_stack,
    diagonal_matrices,
    diagonal_of,
    from_planes,
    identity,
    largest,
    to_planes,
    uniform,
    with_gradient,
)


class SlogdetResult(NamedTuple):
    """A determinant as its sign and the logarithm of its magnitude."""

    sign: Array
    logabsdet: Array


def _eliminated(a: Array) -> Array:
    """Zeros under the diagonal, by row operations that keep the determinant."""
    planes = to_planes(a)
    for k in map(uniform, range(a.shape[-2] - 1)):
        pivot_rows = ts.argmax(apply(ops.pivot_sizes, planes, k), axis=-1)
        planes = apply(ops.eliminate, planes, pivot_rows, k)
    return from_planes(planes, a.shape[:-2])


def _triangular_system(a: Array, b: Array) -> tuple[Array, Array]:
    n = a.shape[-1]
    # Whole quads in each row let every step load four columns at once.
    filler = ts.zeros((*a.shape[:-1], -(n + b.shape[-1]) % 4), dtype=a.dtype)
    both = _eliminated(ts.concat([a, b, filler], axis=-1))
    return both[..., :n], both[..., n : n + b.shape[-1]]


def _substituted(upper: Array, b: Array) -> Array:
    planes, x = to_planes(upper), to_planes(b)
    for k in reversed(range(upper.shape[-1])):
        x = apply(ops.substitute, x, planes, uniform(k))
    return from_planes(x, b.shape[:-2])


def _solve_gradient(g: Array, x: Array, a: Array, b: Array) -> tuple[Array, Array]:
    gradient = _solve(adjoint(a), g)
    return -gradient @ adjoint(x), gradient


@with_gradient(_solve_gradient)
def _solve(a: Array, b: Array) -> Array:
    return _substituted(*_triangular_system(a, b))


def solve(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The `x` for which `x1 @ x` is `x2`. A singular matrix gives infinities or NaN where NumPy raises.

    >>> np.asarray(ts.linalg.solve([[2, 0], [2, 4]], [2, 10])).tolist()
    [1.0, 2.0]
    """
    a, b = promote("solve", as_matrices("solve", x1, square=True), x2)
    if b.shape[-2:][:1] != a.shape[-1:]:
        raise ShapeError(f"solve: shapes {a.shape} and {b.shape} do not fit; the second needs {a.shape[-1]} rows")
    columns = b[:, None] if b.ndim == 1 else b
    batch = shapes.broadcast("solve", a.shape[:-2], columns.shape[:-2])
    x = _solve(*(ts.broadcast_to(side, (*batch, *side.shape[-2:])) for side in (a, columns)))
    return x[..., 0] if b.ndim == 1 else x


def inv(x: ArrayLike, /) -> Array:
    """The inverse of each matrix. A singular matrix gives infinities or NaN where NumPy raises.

    >>> np.asarray(ts.linalg.inv([[2, 0], [2, 4]])).tolist()
    [[0.5, 0.0], [-0.25, 0.25]]
    """
    a = as_matrices("inv", x, square=True)
    return _solve(a, identity(a, *a.shape[-2:]))


def _signed_logarithm(pivots: Array) -> tuple[Array, Array]:
    return ts.prod(ts.sign(pivots), axis=-1), ts.sum(ts.log(ts.abs(pivots)), axis=-1)


def _product(pivots: Array) -> Array:
    """Through logarithms only where a partial product may have left float32's range."""
    sign, logarithm = _signed_logarithm(pivots)
    direct = ts.prod(pivots, axis=-1)
    return ts.where(ts.isfinite(direct) & (direct != 0), direct, sign * ts.exp(logarithm))


def _adjugate_gradient(g: Array, y: Array, a: Array) -> tuple[Array]:
    inverse = adjoint(inv(a))
    weight = ts.sum(ts.conj(y) * g, axis=(-2, -1), keepdims=True)
    return (weight * inverse - adjoint(y) @ g @ inverse,)


@with_gradient(_adjugate_gradient)
def _adjugate(a: Array) -> Array:
    """The determinant times the inverse. A zero pivot is made tiny, and then cancels between the two."""
    upper, b = _triangular_system(a, identity(a, *a.shape[-2:]))
    size = largest(ts.abs(a), (-2, -1))[..., 0]
    upper = upper + diagonal_matrices(ts.where(diagonal_of(upper) == 0, ts.where(size == 0, 1, size) * EPSILON, 0))
    return _product(diagonal_of(upper))[..., None, None] * _substituted(upper, b)


@with_gradient(lambda g, y, a: (g[..., None, None] * adjoint(_adjugate(a)),))
def _det(a: Array) -> Array:
    return _product(diagonal_of(_eliminated(a)))


def det(x: ArrayLike, /) -> Array:
    """The determinant of each matrix.

    >>> float(ts.linalg.det([[1, 2], [4, 4]]))
    -4.0
    """
    return _det(as_matrices("det", x, square=True))


def _slogdet_gradient(g: tuple[Array, Array], y: tuple[Array, Array], a: Array) -> tuple[Array]:
    weight = g[1] + 1j * ts.imag(ts.conj(y[0]) * g[0]) if a.dtype is COMPLEX64 else g[1]
    return (weight[..., None, None] * adjoint(inv(a)),)


@with_gradient(_slogdet_gradient)
def _slogdet(a: Array) -> tuple[Array, Array]:
    return _signed_logarithm(diagonal_of(_eliminated(a)))


def slogdet(x: ArrayLike, /) -> SlogdetResult:
    """The sign of each determinant and the logarithm of its magnitude, which does not overflow.

    >>> [float(part) for part in ts.linalg.slogdet([[0, 1], [1, 0]])]
    [-1.0, 0.0]
    """
    return SlogdetResult(*_slogdet(as_matrices("slogdet", x, square=True)))


def matrix_power(x: ArrayLike, n: int, /) -> Array:
    """Each matrix to an integer power, by repeated squaring. A negative power is one of the inverse.

    >>> np.asarray(ts.linalg.matrix_power([[1, 1], [1, 0]], 10)).tolist()
    [[89, 55], [55, 34]]
    """
    a, n = as_stack("matrix_power", x, square=True), shapes.integer("matrix_power", "n", n)
    if n == 0:
        return identity(a, *a.shape[-2:])
    base = inv(a) if n < 0 else a
    result = base[...]
    for bit in f"{abs(n):b}"[1:]:
        result = result @ result @ base if bit == "1" else result @ result
    return result
