"""Hard matrices, and checks of the factorizations against LAPACK in float64."""

import numpy as np
from scipy import linalg
from support import assert_close

import twinshade as ts
from twinshade.testing.cases import data

EPSILON = 2.0**-23


def hard_matrices(rng, m, n):
    """A stack that is zero, constant, of low rank, with repeated values, graded, huge and tiny."""
    k = min(m, n)
    u, _, vh = np.linalg.svd(rng.standard_normal((m, n)), full_matrices=False)
    vh = u.T if m == n else vh
    spectra = [np.arange(k) % 2, np.arange(k) % 3 - 1, np.logspace(0, -12, k)]
    spectra += [rng.standard_normal(k) * scale for scale in (1e30, 1e-30)]
    return np.stack([np.zeros((m, n)), np.ones((m, n)), *(u * s @ vh for s in spectra)]).astype("float32")


def assert_near(got, want, matrices):
    """Within rounding of each matrix's own size."""
    errors = np.abs(np.asarray(got, float) - want).reshape(len(want), -1).max(axis=1)
    assert np.all(errors <= 4e-6 * np.linalg.norm(exact(matrices), 2, axis=(1, 2))), errors


def assert_orthonormal(q):
    assert_close(q.mT @ q, np.broadcast_to(np.eye(q.shape[-1]), (len(q), q.shape[-1], q.shape[-1])))


def exact(x):
    return np.asarray(x).astype(np.result_type(x.dtype, float))


def size(x):
    return np.linalg.norm(x, axis=(-2, -1))


def positive_definite(rng, shape, dtype):
    a = data(rng, shape, dtype)
    return a @ a.conj().mT / shape[-1] + np.eye(shape[-1], dtype=dtype)


def check_elimination(rng, n, dtype):
    """On a random matrix, an ill-conditioned one, and one with a zero diagonal."""
    u, _, vh = np.linalg.svd(data(rng, (n, n), dtype))
    a = np.stack([data(rng, (n, n), dtype), u * np.logspace(0, -6, n) @ vh, u * (1 - np.eye(n))]).astype(dtype)
    b = a @ data(rng, (n, 3), dtype)
    x = exact(ts.linalg.solve(a, b))
    assert np.all(size(a @ x - b) <= 3 * EPSILON * size(a) * size(x))
    for got, want in zip(ts.linalg.slogdet(a[::2]), np.linalg.slogdet(exact(a[::2])), strict=True):
        np.testing.assert_allclose(got, want, atol=1e-3)


def check_cholesky(rng, n, dtype):
    a = positive_definite(rng, (2, n, n), dtype)
    assert_close(ts.linalg.cholesky(np.where(np.tri(n), a, np.nan)), np.linalg.cholesky(exact(a)), atol=2e-6)


def check_qr(rng, n, dtype):
    a = data(rng, (2, n + 5, n), dtype)
    for got, want in zip(ts.linalg.qr(a), np.linalg.qr(exact(a)), strict=True):
        assert_close(got, want)


def spectral_input(rng, m, n, dtype):
    turns = np.exp(1j * rng.random(n)) if dtype == "complex64" else np.ones(n)
    return (turns[:m, None].conj() * hard_matrices(rng, m, n) * turns).astype(dtype)


def check_eigvalsh(rng, n, dtype):
    a = spectral_input(rng, n, n, dtype)
    assert_near(ts.linalg.eigvalsh(a), np.linalg.eigvalsh(exact(a)), a)


def check_svdvals(rng, n, dtype):
    a = spectral_input(rng, n, n + 3, dtype)
    assert_near(ts.linalg.svdvals(a), np.linalg.svdvals(exact(a)), a)


CHECKS = {
    "elimination": check_elimination,
    "cholesky": check_cholesky,
    "qr": check_qr,
    "eigvalsh": check_eigvalsh,
    "svdvals": check_svdvals,
}


def singular_matrices_have_no_determinant(rng):
    a = rng.standard_normal((3, 35, 35), "float32")
    a[0, 33], a[1, :, 20], a[2] = a[0, 2], 0, 0
    assert np.asarray(ts.linalg.det(a)).tolist() == [0, 0, 0]
    assert not np.isfinite(np.asarray(ts.linalg.inv(a))).all(axis=(1, 2)).any()


def determinant_of_a_permutation_is_its_sign(rng):
    a = np.stack([rng.permutation(np.eye(35, dtype="float32")) for _ in range(8)])
    assert np.asarray(ts.linalg.det(a)).tolist() == np.linalg.det(a).tolist()


def gradient_of_a_singular_determinant(rng, column):
    a = np.linalg.qr(rng.standard_normal((35, 35)))[0].astype("float32")
    want = np.zeros_like(a)
    want[:, column] = np.linalg.det(a) * a[:, column]  # the cofactors, which do not depend on their own column
    a[:, column] = 0
    assert_close(ts.grad(ts.linalg.det)(a), want)


def cholesky_is_nan_from_the_failing_column_on(rng):
    a = positive_definite(rng, (35, 35), "float32")
    want = np.linalg.cholesky(a)
    a[25, 25], want[25:, 25:] = -1, np.nan
    assert_close(ts.linalg.cholesky(a), np.tril(want))


def a_matrix_that_is_not_finite_spoils_only_its_own_result(rng, name, bad):
    a = positive_definite(rng, (2, 35, 35), "float32")
    a[0, 7, 3:5] = bad
    got = np.asarray(getattr(ts.linalg, name)(a))
    assert np.isnan(got[0]).any() if name == "inv" else np.isnan(got[0]).all()
    assert_close(got[1], getattr(np.linalg, name)(a[1]))


def badly_scaled_systems(rng):
    a, columns = positive_definite(rng, (35, 35), "float32"), np.float32(2.0 ** rng.integers(-40, 40, 35))
    for scale in map(np.float32, (2.0**-100, 2.0**100)):
        assert_close(ts.linalg.inv(a * scale) * scale, np.linalg.inv(exact(a)))
        assert_close(ts.linalg.cholesky(a * scale) / np.sqrt(scale), np.linalg.cholesky(exact(a)))
    assert_close(ts.linalg.inv(a * columns) * columns[:, None], np.linalg.inv(exact(a)))


def small_values_keep_their_digits(rng):
    """Where LAPACK in float32 keeps none."""
    scales = rng.permutation(np.logspace(-5, 5, 20)).astype("float32")
    np.testing.assert_allclose(ts.linalg.eigvalsh(np.diag(-scales)), np.sort(-scales), rtol=1e-6)
    orthogonal = np.linalg.qr(rng.standard_normal((20, 20)))[0].astype("float32")
    graded = np.stack([orthogonal * scales, scales[:, None] * orthogonal])
    np.testing.assert_allclose(ts.linalg.svdvals(graded), [np.sort(scales)[::-1]] * 2, rtol=1e-3)


def close_eigenvalues_of_wilkinsons_matrix(rng):
    diagonal = np.abs(np.arange(-10.0, 11))
    a = np.diag(diagonal) + np.eye(21, k=1) + np.eye(21, k=-1)
    np.testing.assert_allclose(ts.linalg.eigvalsh(a), linalg.eigvalsh_tridiagonal(diagonal, np.ones(20)), atol=2e-6)


def under_vmap(rng, name):
    a = positive_definite(rng, (2, 33, 33), "float32")
    assert_close(ts.vmap(getattr(ts.linalg, name))(a), getattr(np.linalg, name)(exact(a)))


def gradients_of_three_ways_to_a_log_determinant(rng):
    a = positive_definite(rng, (33, 33), "float32")
    for logarithm in (
        lambda a: ts.linalg.slogdet(a).logabsdet,
        lambda a: 2 * ts.sum(ts.log(ts.linalg.diagonal(ts.linalg.cholesky(a)))),
        lambda a: ts.sum(ts.log(ts.linalg.eigvalsh(a))),
    ):
        assert_close(ts.grad(logarithm)(a), np.linalg.inv(exact(a)))


EDGES = [
    (singular_matrices_have_no_determinant,),
    (determinant_of_a_permutation_is_its_sign,),
    *((gradient_of_a_singular_determinant, column) for column in (3, 30)),
    (cholesky_is_nan_from_the_failing_column_on,),
    *(
        (a_matrix_that_is_not_finite_spoils_only_its_own_result, name, bad)
        for name in ("eigvalsh", "svdvals", "inv")
        for bad in (np.nan, np.inf)
    ),
    (badly_scaled_systems,),
    (small_values_keep_their_digits,),
    (close_eigenvalues_of_wilkinsons_matrix,),
    *((under_vmap, name) for name in ("inv", "cholesky", "eigvalsh", "svdvals")),
    (gradients_of_three_ways_to_a_log_determinant,),
]


def edge_name(edge):
    return "-".join([edge[0].__name__, *map(str, edge[1:])])
