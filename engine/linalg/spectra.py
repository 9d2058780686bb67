"""Eigenvalues and singular values without their vectors: reflections leave two or three diagonals, then bisection.

Matrices come scaled, so that the squares of their elements stay in range.
"""

from math import prod

from twinshade import functions as xp
from twinshade.core.arrays import Array
from twinshade.core.ops import apply
from twinshade.shared.dtypes import bounds, floating, signed
from twinshade.shared.ops import bisection
from twinshade.shared.shapes import power_of_two

from .blocks import repeat
from .matrices import adjoint, diagonal_of, from_planes, to_planes
from .triangular import reflected

_SERIAL = 2**11  # steps that one thread of a bisection should make in a launch


def _bisected(diagonal: Array, beside: Array, count: int) -> Array:
    """The greatest `count` eigenvalues of tridiagonal matrices, ascending."""
    *batch, n = diagonal.shape
    diagonal = xp.reshape(diagonal, (prod(batch), n))
    squares = xp.pad(xp.reshape(xp.real(beside * xp.conj(beside)), (prod(batch), n - 1)), [(0, 0), (1, 0)])
    all_bits, dtype = 8 * diagonal.itemsize, signed(diagonal.dtype)
    bits = min(power_of_two(max(_SERIAL // n, 1)), all_bits)

    def step(group: Array, codes: Array) -> Array:
        return apply(bisection.bisect, codes, diagonal, squares, group, bits)

    codes = repeat(all_bits // bits, step, xp.full((prod(batch), count), bounds(dtype)[0], dtype), unroll=1)
    is_finite = xp.all(xp.isfinite(diagonal) & xp.isfinite(squares), axis=-1, keepdims=True)
    return xp.reshape(xp.where(is_finite, apply(bisection.decode, codes), xp.nan), (*batch, count))


def _order(sizes: Array) -> Array:
    """Largest first. In that order, reflections keep the digits of a graded matrix's small values."""
    return xp.argsort(sizes, axis=-1, descending=True)


def _arranged(a: Array, rows: Array, columns: Array) -> Array:
    return xp.take_along_axis(xp.take_along_axis(a, rows[..., None], axis=-2), columns[..., None, :], axis=-1)


def eigenvalues(a: Array) -> Array:
    """Those of Hermitian matrices, ascending."""
    batch, order = a.shape[:-2], _order(xp.abs(diagonal_of(a)))

    def step(k: Array, x: Array) -> Array:
        half = from_planes(reflected(x, x, k, k + 1), batch)
        return reflected(to_planes(adjoint(half)), x, k, k + 1)

    planes = to_planes(_arranged(a, order, order))
    a = from_planes(repeat(a.shape[-1] - 2, step, planes), batch)
    return _bisected(xp.real(diagonal_of(a)), diagonal_of(a[..., 1:]), a.shape[-1])


def singular_values(a: Array) -> Array:
    """Those of matrices that are at least as wide as tall, descending."""
    batch, n = a.shape[:-2], a.shape[-2]

    def step(k: Array, transposed: Array) -> Array:
        x = transposed.mT
        x = reflected(x, x, k, k).mT
        return reflected(x, x, k, k + 1)

    a = _arranged(a, *(_order(xp.sum(xp.abs(a), axis=axis)) for axis in (-1, -2)))
    upper = from_planes(repeat(n, step, to_planes(a).mT), batch)
    # They are the eigenvalues of a matrix with a zero diagonal, beside which these two diagonals take turns.
    places = xp.arange(2 * n - 1)
    beside = upper[..., places // 2, (places + 1) // 2]
    return xp.flip(xp.abs(_bisected(xp.zeros((*batch, 2 * n), floating(a.dtype)), beside, n)), axis=-1)
