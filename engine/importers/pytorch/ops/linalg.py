"""Linear algebra. Where PyTorch would raise for a singular matrix, the result holds NaN or infinities."""

from typing import Any

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.importers.pytorch.lowering import lower_all, lowers

_SQUARINGS, _TERMS = 24, 10  # of the exponential: enough for norms up to 2**23, and for float32 at a norm of 1/2


def _adjoint(x: Array) -> Array:
    return ts.conj(x.mT)


def _status(x: Array) -> Array:
    """LAPACK's `info`: 0, or where the diagonal of a result first fails, counted from 1."""
    failed = ~ts.isfinite(ts.linalg.diagonal(x))
    return (
        ts.where(ts.any(failed, axis=-1), ts.argmax(failed, axis=-1) + 1, 0) if x.shape[-1] else ts.zeros(x.shape[:-2])
    )


def _with_status(x: Array) -> tuple[Array, Array]:
    return x, _status(x)


def _solved(a: Array, b: Array, left: bool = True) -> Array:
    return ts.linalg.solve(a, b) if left else ts.linalg.solve(a.mT, b.mT).mT


def _triangle(a: Array, upper: bool, unit: bool = False) -> Array:
    part = ts.triu(a, int(unit)) if upper else ts.tril(a, -int(unit))
    return part + ts.eye(*a.shape[-2:]) if unit else part


@lowers("_linalg_solve_ex")
def solve(a: Array, b: Array, *, left: bool, check_errors: bool, used: Any) -> tuple[Array | None, ...]:
    is_vector = b.ndim == 1 or b.shape == a.shape[:-1]
    x = _solved(a, b[..., None], left)[..., 0] if is_vector else _solved(a, b, left)
    return x, *_factors(a, used[1:3]), _status(ts.linalg.inv(a)) if used[3] else None


def _factors(a: Array, used: Any) -> tuple[Array | None, ...]:
    """The LU factors that some ops return for their gradients."""
    return lu_factor(a)[:2] if any(used) else (None, None)


@lowers("linalg_lu_factor_ex")
def lu_factor(a: Array, *, pivot: bool = True, check_errors: bool = False) -> tuple[Array, Array, Array]:
    """Both factors in one matrix, and the row, counted from 1, with which each was swapped."""
    rows, columns = ts.arange(a.shape[-2])[:, None], ts.arange(a.shape[-1])
    if not a.size:
        return a, ts.zeros((*a.shape[:-2], min(a.shape[-2:]))), ts.zeros(a.shape[:-2])

    def eliminate(a: Array, k: Array) -> tuple[Array, Array]:
        sizes = ts.where(rows >= k if pivot else rows == k, abs(ts.take(a, k[None], axis=-1)), -1)
        best = ts.argmax(sizes, axis=-2, keepdims=True)
        a = ts.take_along_axis(a, _swapped(rows, k, best), axis=-2)
        row, column = ts.take(a, k[None], axis=-2), ts.take(a, k[None], axis=-1)
        corner = ts.take(row, k[None], axis=-1)
        factors = column / ts.where(corner == 0, 1, corner)
        below = ts.where(columns == k, factors, ts.where(columns > k, a - factors * row, a))
        return ts.where(rows > k, below, a), best[..., 0, 0] + 1

    lu, pivots = ts.scan(eliminate, a, ts.arange(min(a.shape[-2:])))
    return lu, ts.moveaxis(pivots, 0, -1), _status(1 / lu)


def _swapped(rows: Array, first: Array, second: Array) -> Array:
    return ts.where(rows == first, second, ts.where(rows == second, first, rows))


@lowers("lu_unpack")
def lu_unpack(lu: Array, pivots: Array, *wanted: bool) -> tuple[Array, Array, Array]:
    count, rows = min(lu.shape[-2:]), ts.arange(lu.shape[-2])

    def swap(order: Array, step: tuple[Array, Array]) -> tuple[Array, None]:
        return ts.take_along_axis(order, _swapped(rows, step[0], step[1][..., None] - 1)), None

    order = ts.broadcast_to(rows, lu.shape[:-1])
    order = ts.scan(swap, order, (ts.arange(count), ts.moveaxis(pivots, -1, 0)))[0] if lu.size else order
    permutation = ts.astype(rows[:, None] == order[..., None, :], lu.dtype)
    return permutation, _triangle(lu[..., :count], False, unit=True), ts.triu(lu[..., :count, :])


@lowers("linalg_lu_solve")
def lu_solve(lu: Array, pivots: Array, b: Array, *, left: bool, adjoint: bool) -> Array:
    permutation, lower, upper = lu_unpack(lu, pivots)
    a = permutation @ lower @ upper
    return _solved(_adjoint(a) if adjoint else a, b, left)


@lowers("_linalg_svd")
def svd(a: Array, full: bool, with_vectors: bool, *, driver: str | None) -> Any:
    return ts.linalg.svd(a, full) if with_vectors else (ts.zeros(0), ts.linalg.svdvals(a), ts.zeros(0))


@lowers("cholesky_solve")
def cholesky_solve(b: Array, factor: Array, upper: bool) -> Array:
    lower = _adjoint(ts.triu(factor)) if upper else ts.tril(factor)
    return _solved(_adjoint(lower), _solved(lower, b))


@lowers("triangular_solve")
def triangular_solve(b: Array, a: Array, upper: bool, transpose: bool, unit: bool) -> tuple[Array, Array]:
    triangle = _triangle(a, upper, unit)
    x = _solved(triangle.mT if transpose else triangle, b)
    return x, ts.broadcast_to(a, x.shape[:-2] + a.shape[-2:])


@lowers("linalg_pinv.atol_rtol_tensor")
def pseudo_inverse(a: Array, *, atol: Array | None, rtol: Array | None, hermitian: bool) -> Array:
    if not a.size:
        return a.mT
    u, s, vh = ts.linalg.svd(ts.tril(a) + _adjoint(ts.tril(a, -1)) if hermitian else a, full_matrices=False)
    floor = ts.asarray(0.0) if atol is None else atol
    share = ts.where(floor > 0, 0, max(a.shape[-2:]) * 2.0**-23) if rtol is None else rtol
    kept = s > ts.maximum(floor[..., None], share[..., None] * s[..., :1])
    return _adjoint(vh) * ts.where(kept, 1 / s, 0)[..., None, :] @ _adjoint(u)


def _reflected(x: Array, vectors: Array, scales: Array) -> Array:
    """`Q @ x`, where Q is the product of the Householder reflections that LAPACK's `geqrf` gives."""
    vectors = _triangle(vectors, False, unit=True)
    for k in reversed(range(scales.shape[-1])):
        v = vectors[..., k : k + 1]
        x = x - scales[..., k, None, None] * v * (_adjoint(v) @ x)
    return x


@lowers("ormqr")
def times_reflections(vectors: Array, scales: Array, x: Array, left: bool, transpose: bool) -> Array:
    q = _reflected(ts.eye(vectors.shape[-2]), vectors, scales)
    q = _adjoint(q) if transpose else q
    return q @ x if left else x @ q


@lowers("linalg_matrix_exp")
def exponential(a: Array) -> Array:
    """Taylor's series of a matrix that has been halved often enough, squared as often."""
    if not a.size:
        return a
    norm = ts.stop_gradient(ts.linalg.matrix_norm(a, keepdims=True, ord=1))
    halvings = ts.clip(ts.ceil(ts.log2(norm)) + 1, 0, _SQUARINGS)
    a, unit = a * ts.exp2(-halvings), ts.eye(a.shape[-1])
    y = unit
    for k in range(_TERMS, 0, -1):
        y = unit + a @ y / k
    return ts.fori_loop(0, _SQUARINGS, lambda n, y: ts.where(n < halvings, y @ y, y), y)


lower_all(
    {
        "linalg_inv_ex": lambda a, *, check_errors: _with_status(ts.linalg.inv(a)),
        "linalg_cholesky_ex": lambda a, *, upper, check_errors: _with_status(ts.linalg.cholesky(a, upper=upper)),
        "cholesky": lambda a, upper: ts.linalg.cholesky(a, upper=upper),
        "cholesky_inverse": lambda a, upper: cholesky_solve(ts.eye(a.shape[-1]), a, upper),
        "_linalg_det": lambda a, *, used: (ts.linalg.det(a), *_factors(a, used[1:])),
        "_linalg_slogdet": lambda a, *, used: (*ts.linalg.slogdet(a), *_factors(a, used[2:])),
        "_linalg_eigh": lambda a, triangle, with_vectors: (
            ts.linalg.eigh(a, triangle) if with_vectors else (ts.linalg.eigvalsh(a, triangle), ts.zeros(0))
        ),
        "linalg_qr": lambda a, mode: (ts.zeros(0), ts.linalg.qr(a, "r")) if mode == "r" else ts.linalg.qr(a, mode),
        "linalg_lu": lambda a, *, pivot: lu_unpack(*lu_factor(a, pivot=pivot)[:2]),
        "linalg_solve_triangular": lambda a, b, *, upper, left, unitriangular: _solved(
            _triangle(a, upper, unitriangular), b, left
        ),
        "linalg_householder_product": lambda a, scales: _reflected(
            ts.broadcast_to(ts.eye(*a.shape[-2:]), a.shape), a, scales
        ),
    }
)
