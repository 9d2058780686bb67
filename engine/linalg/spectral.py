"""Eigenvectors and singular vectors by Jacobi's method, and what follows from them. Values alone are in `spectra`.

Both rotate the rows of `[A | I]` into `[X A | X]`, with `X` unitary. Singular vectors want the rows of `X A`
orthogonal to each other, and eigenvectors want each orthogonal to the other rows of `X`. The number of sweeps is
fixed by the size, so nothing is read back.
"""

from typing import Any, NamedTuple

from twinshade import functions as xp
from twinshade.core.arrays import Array, ArrayLike, as_array
from twinshade.core.ops import apply
from twinshade.core.options import numbers
from twinshade.functions.promotion import beside, promote
from twinshade.linalg import norms, spectra
from twinshade.shared import shapes
from twinshade.shared.dtypes import INT32, is_wide
from twinshade.shared.errors import ArgumentError, ShapeError
from twinshade.shared.ops import jacobi as ops
from twinshade.transforms.autodiff import stop_gradient

from .blocks import repeat
from .matrices import (
    adjoint,
    as_matrices,
    balancing_factor,
    diagonal_matrices,
    diagonal_of,
    divide_or_zero,
    epsilon,
    from_planes,
    hermitian_from_lower,
    identity,
    largest,
    to_planes,
    with_gradient,
)
from .triangular import qr

_EXPONENT = 40  # of the largest element while rotating: high, so that the squares of small ones do not underflow
_FEW_ROWS = 16  # up to which rotations are quick too, and keep more digits of a graded matrix's small values
_SPARE_SWEEPS = 3  # over log2(n); random, clustered and graded spectra up to n = 256 converge
_WIDE_SPARE_SWEEPS = 8


class EighResult(NamedTuple):
    """Ascending eigenvalues, and an eigenvector for each as a column."""

    eigenvalues: Array
    eigenvectors: Array


class SVDResult(NamedTuple):
    """Left singular vectors as columns, descending singular values, and right singular vectors as rows."""

    U: Array
    S: Array
    Vh: Array


def _rotated(a: Array, hermitian: bool, track: bool = True) -> tuple[Array, Array]:
    """`X A`, and `X` if it is to be tracked."""
    n, width = a.shape[-2:]
    # Whole quads in each half of a row let every step load four columns at once.
    padded, tracked = shapes.round_up(width, 4), shapes.round_up(n, 4) if track else 0
    filler = xp.zeros((*a.shape[:-1], padded - width), dtype=a.dtype)
    planes = to_planes(xp.concat([a, filler, identity(a, n, tracked)], axis=-1))
    spare = _WIDE_SPARE_SWEEPS if is_wide(a.dtype) else _SPARE_SWEEPS
    sweeps = (n - 1).bit_length() + spare if n > 2 else 2 * (n - 1)

    def step(number: Array, planes: Array) -> Array:
        found = apply(ops.rotations, planes, number % n, padded, padded if hermitian else 0)
        return apply(ops.rotate, planes, found, number % n)

    planes = repeat(n * sweeps, step, planes)
    both = from_planes(planes, a.shape[:-2])
    return both[..., :width], both[..., padded : padded + n]


def _in_order(values: Array, rows: Array, descending: bool) -> tuple[Array, Array]:
    order = xp.argsort(values, axis=-1, descending=descending)
    return xp.take_along_axis(values, order, axis=-1), xp.take_along_axis(rows, order[..., None], axis=-2)


def _gaps(values: Array) -> Array:
    return values[..., None, :] - values[..., None]


def _skew(x: Array) -> Array:
    return x - adjoint(x)


def _eigh_gradient(g: tuple[Array, Array], y: tuple[Array, Array], a: Array) -> tuple[Array]:
    values, v = y
    middle = diagonal_matrices(g[0]) + divide_or_zero(_skew(adjoint(v) @ g[1]), 2 * _gaps(values))
    return (v @ middle @ adjoint(v),)


@with_gradient(_eigh_gradient)
def _eigh(a: Array) -> tuple[Array, Array]:
    a = hermitian_from_lower(a)
    factor = balancing_factor(a, (-2, -1), _EXPONENT)
    y, x = _rotated(a * factor, hermitian=True)
    values, x = _in_order(xp.real(xp.vecdot(x, y)) / factor[..., 0], x, descending=False)
    return values, adjoint(x)


def _eigvalsh_gradient(g: Array, values: Array, a: Array) -> tuple[Array]:
    _, v = _eigh(a)
    return (v * g[..., None, :] @ adjoint(v),)


@with_gradient(_eigvalsh_gradient)
def _eigvalsh(a: Array) -> Array:
    if a.shape[-1] <= _FEW_ROWS or not a.size:
        return _eigh(a)[0]
    a = hermitian_from_lower(a)
    factor = balancing_factor(a, (-2, -1), _EXPONENT)
    return spectra.eigenvalues(a * factor) / factor[..., 0]


def _as_lower(name: str, x: ArrayLike, triangle: str) -> Array:
    a = as_matrices(name, x, square=True)
    return a if shapes.option(name, "UPLO", triangle, ("L", "U")) == "L" else adjoint(a)


def eigh(x: ArrayLike, /, UPLO: str = "L") -> EighResult:
    """The eigenvalues and eigenvectors of Hermitian matrices, of which one triangle is read.

    An eigenvector's sign may differ from NumPy's.

    >>> np.asarray(ts.linalg.eigh([[5, 0], [0, 2]]).eigenvalues).tolist()
    [2.0, 5.0]
    """
    return EighResult(*_eigh(_as_lower("eigh", x, UPLO)))


def eigvalsh(x: ArrayLike, /, UPLO: str = "L") -> Array:
    """The ascending eigenvalues of Hermitian matrices, of which one triangle is read.

    >>> np.asarray(ts.linalg.eigvalsh([[2, 1], [1, 2]])).round(5).tolist()
    [1.0, 3.0]
    """
    return _eigvalsh(_as_lower("eigvalsh", x, UPLO))


def _compact(a: Array) -> tuple[Array, Array]:
    """Nearly square matrices with the left vectors of these wide ones, and the factor that scales their values."""
    factor = balancing_factor(a, (-2, -1), _EXPONENT)
    a = a * factor
    return adjoint(qr(adjoint(a), mode="r")) if a.shape[-1] > 2 * a.shape[-2] else a, factor[..., 0]


def _svd_gradient(g: tuple[Array, ...], y: tuple[Array, ...], a: Array, full: bool) -> tuple[Array]:
    k = a.shape[-2]
    (u, s, vh), (gu, gs, gvh) = ((u, s, vh[..., :k, :]) for u, s, vh in (y, g))
    left, right = _skew(adjoint(u) @ gu), _skew(vh @ adjoint(gvh))
    row, column = s[..., None, :], s[..., None]
    if a.dtype.kind == "c":
        gs = gs + divide_or_zero(diagonal_of(left), 2 * s)
    middle = divide_or_zero(divide_or_zero(left * row + column * right, row + column), _gaps(s))
    rows = (middle + diagonal_matrices(gs)) @ vh
    if a.shape[-1] > k:
        rows = rows + divide_or_zero(gvh - gvh @ adjoint(vh) @ vh, column)
    return (u @ rows,)


@with_gradient(_svd_gradient, options=(1,))
def _wide_svd(a: Array, full: bool) -> tuple[Array, Array, Array]:
    compact, factor = _compact(a)
    y, x = _rotated(compact, hermitian=False)
    values, x = _in_order(norms.vector_norm(y, axis=-1) / factor, x, descending=True)
    # Dividing the rows by their lengths would not do for those that are zero, or only rounding errors.
    v, r = qr(adjoint(x @ a), mode="complete" if full else "reduced")
    signs = xp.where(xp.real(diagonal_of(r)) < 0, -1.0, 1.0)
    return adjoint(x) * signs[..., None, :], values, adjoint(v)


def svd(x: ArrayLike, /, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    """`U`, `S` and `Vh`, for which `(U * S) @ Vh` is `x` once they are cut to the length of `S`.

    The signs of a pair of vectors may differ from NumPy's. Without `compute_uv` it is `svdvals`.

    >>> [part.shape for part in ts.linalg.svd(np.ones((5, 3)), full_matrices=False)]
    [(5, 3), (3,), (3, 3)]
    """
    a = as_matrices("svd", x)
    if not compute_uv:
        return _svdvals(a)
    if a.shape[-2] <= a.shape[-1]:
        return SVDResult(*_wide_svd(a, bool(full_matrices)))
    v, values, uh = _wide_svd(adjoint(a), bool(full_matrices))
    return SVDResult(adjoint(uh), values, adjoint(v))


def _svdvals_gradient(g: Array, values: Array, a: Array) -> tuple[Array]:
    u, _, vh = svd(a, full_matrices=False)
    return (u * g[..., None, :] @ vh,)


@with_gradient(_svdvals_gradient)
def _svdvals(a: Array) -> Array:
    compact, factor = _compact(a if a.shape[-2] <= a.shape[-1] else adjoint(a))
    if min(a.shape[-2:]) > _FEW_ROWS and a.size:
        return spectra.singular_values(compact) / factor
    y, _ = _rotated(compact, hermitian=False, track=False)
    return xp.sort(norms.vector_norm(y, axis=-1) / factor, axis=-1, descending=True)


def svdvals(x: ArrayLike, /) -> Array:
    """The singular values of each matrix, in descending order.

    >>> np.asarray(ts.linalg.svdvals([[0, 2], [-4, 0]])).tolist()
    [4.0, 2.0]
    """
    return _svdvals(as_matrices("svdvals", x))


def _tolerance(name: str, a: Array, rtol: ArrayLike) -> Array:
    """The share of the largest singular value up to which one counts as zero, with an axis for those values."""
    share = beside(name, max(a.shape[-2:]) * epsilon(a) if rtol is None else rtol, a)
    shapes.broadcast(name, a.shape[:-2], share.shape)
    return stop_gradient(share)[..., None]


def _significant(values: Array, tolerance: Array) -> Array:
    return values > largest(values, -1) * tolerance


def matrix_rank(x: ArrayLike, /, tol: ArrayLike = None, *, rtol: ArrayLike = None) -> Array:
    """How many singular values exceed `tol`, or `rtol` times the largest, by default `max(m, n)` epsilons.

    >>> int(ts.linalg.matrix_rank([[1, 2], [2, 4]]))
    1
    """
    a = as_array(x, "matrix_rank")
    a = as_matrices("matrix_rank", a[None] if a.ndim == 1 else a)
    values = _svdvals(a)
    if tol is None:
        return xp.sum(_significant(values, _tolerance("matrix_rank", a, rtol)), axis=-1, dtype=INT32)
    if rtol is not None:
        raise ArgumentError("matrix_rank: tol and rtol were both given; give one of them")
    return xp.sum(values > beside("matrix_rank", tol, a)[..., None], axis=-1, dtype=INT32)


def _pinv_gradient(g: Array, p: Array, a: Array, tolerance: Array) -> tuple[Array, None]:
    ph, gh = adjoint(p), adjoint(g)
    left, right = gh @ (p @ ph), ph @ (p @ gh)
    return left - a @ (p @ left) + right - right @ (p @ a) - ph @ (g @ ph), None


def _reciprocals(values: Array, tolerance: Array) -> Array:
    return divide_or_zero(1, xp.where(_significant(values, tolerance), values, 0))


@with_gradient(_pinv_gradient)
def _pinv(a: Array, tolerance: Array) -> Array:
    u, values, vh = svd(a, full_matrices=False)
    return adjoint(u * _reciprocals(values, tolerance)[..., None, :] @ vh)


def pinv(x: ArrayLike, /, rcond: ArrayLike = None, *, rtol: ArrayLike = None) -> Array:
    """The pseudo-inverse, in which singular values up to `rtol` times the largest count as zero.

    `rcond` is NumPy's name for `rtol`. The default is the Array API's, `max(m, n)` epsilons.

    >>> np.asarray(ts.linalg.pinv([[1, 1], [1, 1]])).round(5).tolist()
    [[0.25, 0.25], [0.25, 0.25]]
    """
    if rcond is not None and rtol is not None:
        raise ArgumentError("pinv: rcond and rtol were both given; give one of them")
    a = as_matrices("pinv", x)
    tolerance = _tolerance("pinv", a, rtol if rcond is None else rcond)
    return adjoint(_pinv(adjoint(a), tolerance)) if a.shape[-2] < a.shape[-1] else _pinv(a, tolerance)


def _least_squares_gradient(
    g: tuple[Array, Array], y: tuple[Array, Array], a: Array, b: Array, tolerance: Array
) -> tuple[Array, Array, None]:
    (gx, gvalues), (x, values), p = g, y, pinv(a, tolerance[0])
    gb = adjoint(p) @ gx
    ga = (b - a @ x) @ adjoint(p @ gb) + adjoint(p) @ x @ adjoint(gx - p @ (a @ gx)) - gb @ adjoint(x)
    return ga + _svdvals_gradient(gvalues, values, a)[0], gb, None


@with_gradient(_least_squares_gradient)
def _least_squares(a: Array, b: Array, tolerance: Array) -> tuple[Array, Array]:
    """The solution and the singular values. The factors are applied in turn, since their product loses digits."""
    u, values, vh = svd(a, full_matrices=False)
    reciprocals = _reciprocals(values, tolerance)[:, None]
    x = adjoint(vh) @ (reciprocals * (adjoint(u) @ b))
    return x + adjoint(vh) @ (reciprocals * (adjoint(u) @ (b - a @ x))), values


def lstsq(a: ArrayLike, b: ArrayLike, /, rcond: float | None = None) -> tuple[Array, Array, Array, Array]:
    """The shortest `x` that minimizes `|a @ x - b|`, the squared residuals, the rank and the singular values.

    Unlike NumPy's, the residuals of a tall matrix are given even if its rank is short.

    >>> np.asarray(ts.linalg.lstsq([[1], [1]], [1, 3])[0]).round(5).tolist()
    [2.0]
    """
    a, b = promote("lstsq", as_matrices("lstsq", a), b)
    if a.ndim != 2 or b.ndim > 2 or b.shape[:1] != a.shape[:1]:
        raise ShapeError(f"lstsq: shapes {a.shape} and {b.shape} do not fit; give (m, n) with (m,) or (m, k)")
    rcond = epsilon(a) if rcond is not None and numbers("lstsq", "rcond", rcond) < 0 else rcond
    tolerance = _tolerance("lstsq", a, rcond)
    x, values = _least_squares(a, b if b.ndim == 2 else b[:, None], tolerance)
    x = x if b.ndim == 2 else x[:, 0]
    errors = a @ x - b
    residuals = xp.reshape(xp.real(xp.vecdot(errors, errors, axis=0)), b.shape[1:] or (1,))
    rank = xp.sum(_significant(values, tolerance), dtype=INT32)
    return x, residuals if a.shape[0] > a.shape[1] else residuals[:0], rank, values
