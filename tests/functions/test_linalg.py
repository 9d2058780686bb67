"""Products, transforms and factorizations on hard input. The op cases cover ordinary input on every backend."""

import numpy as np
import pytest
from matrices import assert_near, assert_orthonormal, hard_matrices
from scipy import special
from support import assert_close, run_python

import twinshade as ts
import twinshade.numpy as tn


@pytest.fixture(autouse=True)
def on_cpu():
    with ts.use_backend("cpu"):
        yield


def test_eigh_of_hard_matrices(backend, rng):
    a = hard_matrices(rng, 10, 10)
    values, v = map(np.asarray, ts.linalg.eigh(a))
    assert_near(values, np.linalg.eigvalsh(a.astype(float)), a)
    assert_near(v * values[:, None] @ v.mT, a, a)
    assert_orthonormal(v)


def test_svd_of_hard_matrices(backend, rng):
    a = hard_matrices(rng, 17, 7)
    u, values, vh = map(np.asarray, ts.jit(ts.linalg.svd)(a))
    assert_near(values, np.linalg.svdvals(a.astype(float)), a)
    assert_near(u[..., :7] * values[:, None] @ vh, a, a)
    assert_orthonormal(u)
    assert_orthonormal(vh)


@pytest.mark.parametrize("shape", [(37, 35), (12, 12), (9, 4), (4, 9), (1, 1), (2, 2)])
def test_qr_and_rank_of_hard_matrices(rng, shape):
    a = hard_matrices(rng, *shape)
    q, r = map(np.asarray, ts.linalg.qr(a, mode="complete"))
    assert_near(q @ r, a, a)
    assert_orthonormal(q)
    assert not np.tril(r, -1).any()
    assert_close(ts.linalg.matrix_rank(a[:4]), np.linalg.matrix_rank(a[:4]))
    assert_close(ts.linalg.pinv(a[:4]), np.linalg.pinv(a[:4], rtol=None))


def test_small_values_beside_large_ones_keep_their_digits():
    a = np.diag([1e-12, 1e12, 1.0]).astype("float32")
    np.testing.assert_allclose(ts.linalg.eigvalsh(a), [1e-12, 1, 1e12], rtol=1e-6)
    np.testing.assert_allclose(ts.linalg.svdvals(a), [1e12, 1, 1e-12], rtol=1e-6)
    np.testing.assert_allclose(ts.linalg.vector_norm([[3e30, 4e30], [3e-30, 4e-30]], axis=1), [5e30, 5e-30], rtol=1e-6)
    np.testing.assert_allclose(ts.linalg.det(np.diag([1e30, 1e30, -1e-30, 1e-30])), -1, rtol=1e-4)


@pytest.mark.parametrize("order", [200, 3, 0.5, -2, -40])
def test_norms_whose_powers_leave_float32(backend, order):
    x = np.float32([[1.9, 1.8], [3e30, 4e30], [3e-30, 4e-30], [0, 2], [0, 0], [np.inf, 2]])
    want = np.exp(special.logsumexp(order * np.log(x[:3].astype(float)), axis=1) / order)
    want = [*want, *((2, 0, np.inf) if order > 0 else (0, 0, 2))]
    np.testing.assert_allclose(ts.linalg.vector_norm(x, axis=1, ord=order), want, rtol=1e-5)


@pytest.mark.parametrize("order", [np.inf, 2.5])
def test_a_norms_order_may_be_an_argument_of_jit(order):
    x = np.float32([3, -4])
    assert_close(ts.jit(ts.linalg.norm)(x, order), np.linalg.norm(x, order))


@pytest.mark.parametrize("name", ["fftfreq", "rfftfreq"])
def test_frequencies_are_made_on_the_device_named(name):
    frequencies = getattr(ts.fft, name)(5, 0.5, device="webgl")
    assert frequencies.device.backend == "webgl"
    assert_close(frequencies, getattr(np.fft, name)(5, 0.5))


def test_solve_leaves_a_small_residual_when_ill_conditioned():
    hilbert = (1 / (np.arange(8)[:, None] + np.arange(8) + 1)).astype("float32")
    b = hilbert.sum(axis=1)
    assert_close(hilbert @ np.asarray(ts.linalg.solve(hilbert, b)), b)


def test_singular_and_indefinite_matrices_are_not_finite(backend):
    singular = np.array([[1, 2], [2, 4]], "float32")
    assert not np.isfinite(np.asarray(ts.linalg.inv(singular))).any()
    assert np.isnan(np.asarray(ts.linalg.cholesky(-singular))[0, 0])
    assert [float(part) for part in ts.linalg.slogdet(singular)] == [0, -np.inf]


def test_gradients_where_the_textbook_rule_divides_by_zero():
    assert_close(ts.grad(ts.linalg.det)(np.array([[1.0, 2], [2, 4]])), [[4.0, -2], [-2, 1]])
    assert_close(ts.grad(ts.linalg.norm)(np.zeros(3)), np.zeros(3))
    assert_close(ts.grad(lambda a: ts.sum(ts.linalg.eigvalsh(a)))(np.eye(3)), np.eye(3))
    assert_close(ts.grad(lambda a: ts.sum(ts.linalg.pinv(a)))(np.eye(3)), -np.ones((3, 3)))


@pytest.mark.parametrize("shape", [(0, 0), (0, 3, 3), (0, 40, 40), (2, 0, 0), (3, 0), (0, 3)])
def test_empty_matrices(shape):
    a = np.zeros(shape, "float32")
    square = ["cholesky", "det", "eigh", "inv", "slogdet"] if shape[-1] == shape[-2] else []
    for name in ["qr", "svd", "svdvals", "pinv", "matrix_norm", *square]:
        got, want = (getattr(xp.linalg, name)(a) for xp in (ts, np))
        for pair in zip(got, want, strict=True) if isinstance(want, tuple) else [(got, want)]:
            assert_close(*pair)


@pytest.mark.parametrize("n", [1, 2, 127, 128, 129, 131, 254, 1000, 127 * 127, 65537, 2**17])
def test_fft_is_accurate_at_any_length(rng, n):
    x = (rng.standard_normal(n) + 1j * rng.standard_normal(n)).astype("complex64")
    want = np.fft.fft(x.astype(complex))
    assert np.linalg.norm(np.asarray(ts.fft.fft(x)) - want) < 6e-7 * np.linalg.norm(want)


@pytest.mark.parametrize("target", ["webgpu", "webgl"])
def test_steps_share_their_programs(target):
    def counts(fn, x):
        launches = ts.explain(fn, x, backend=target).launches
        return len(launches), len({launch.source for launch in launches})

    launches, programs = counts(ts.fft.fft, np.zeros(2**20, "complex64"))
    assert launches <= 15 and programs <= 9
    launches, programs = counts(ts.linalg.inv, np.zeros((24, 24), "float32"))
    assert launches <= 3 * 24 + 4 and programs <= 12


def test_einsum_avoids_large_intermediates(rng):
    a, b, v = rng.standard_normal((50_000, 2)), rng.standard_normal((2, 50_000)), rng.standard_normal(50_000)
    assert_close(ts.einsum("ij,jk,k", a, b, v), a @ (b @ v))


def test_einsum_forms(rng):
    a, b = rng.integers(-9, 9, (3, 1, 4)), rng.integers(-9, 9, (4, 5))
    for arguments in [
        (a, [..., 30], b, [30, 2]),
        (a, [0, 1, 2], [2, 0]),
        ("a..., ... -> ...a", a, 2),
        ("ijk,kl->", a > 0, b > 0),
        ("Bja,aj->ja", a, b),
    ]:
        assert_close(ts.einsum(*arguments), np.einsum(*arguments))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: ts.matmul(x, x), ts.ShapeError, r"matmul: inner sizes differ, \(2, 3\) @ \(2, 3\).*3 rows"),
        (lambda x: ts.matmul(x, 2), ts.ShapeError, "matmul: an operand has no axis"),
        (lambda x: ts.tensordot(x, x, 1), ts.ShapeError, "tensordot: .* must be equal"),
        (lambda x: ts.vecdot(x, x[:, :1]), ts.ShapeError, "vecdot: .* 3 and 1"),
        (lambda x: ts.einsum("ij,jk", x, x), ts.ShapeError, "einsum: 'j' has two sizes, 3 and 2"),
        (lambda x: ts.einsum("ii", x), ts.ShapeError, "einsum: 'i' has two sizes"),
        (lambda x: ts.einsum("i", x), ts.ShapeError, "einsum: 'i' does not fit"),
        (lambda x: ts.einsum("ij->k", x), ts.ArgumentError, "einsum: the output"),
        (lambda x: ts.einsum("i.j", x), ts.ArgumentError, "einsum: cannot read"),
        (lambda x: ts.fft.fft(x, 0), ts.ShapeError, "fft: .* at least one point"),
        (lambda x: ts.fft.fft(x, 2**40), ts.LimitError, "fft: .* past the limit"),
        (lambda x: ts.fft.fft(x, norm="unit"), ts.ArgumentError, "fft: unknown norm"),
        (lambda x: ts.fft.rfft(x * 1j), ts.DTypeError, "rfft: the input must be real"),
        (lambda x: ts.linalg.inv(x), ts.ShapeError, "inv: .* not square"),
        (lambda x: ts.linalg.svd(x[0]), ts.ShapeError, "svd: .* not a matrix"),
        (lambda x: ts.linalg.solve(x[:, :2], x[0]), ts.ShapeError, "solve: .* needs 2 rows"),
        (lambda x: ts.linalg.norm(x, 3), ts.ArgumentError, "norm: unknown ord"),
        (lambda x: ts.linalg.norm(x[0], "fro"), ts.ArgumentError, "norm: a vector's ord"),
        (lambda x: ts.linalg.cond(x, x), ts.ArgumentError, "cond: ord must be a number"),
        (lambda x: ts.linalg.lstsq(x, x, "warn"), ts.ArgumentError, "lstsq: rcond"),
        (lambda x: ts.fft.fftfreq(4, None), ts.ArgumentError, "fftfreq: d must"),
        (lambda x: ts.fft.fftfreq(4, np.float32(0)), ts.ArgumentError, "fftfreq: the spacing"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call(np.ones((2, 3), "float32"))


def test_an_ill_conditioned_fit_leaves_a_small_residual(backend):
    a = np.vander(np.linspace(0, 1, 40, dtype=np.float32), 6).astype(np.float32)
    x = np.asarray(ts.linalg.lstsq(a, a.sum(1))[0], np.float64)
    assert np.abs(a @ x - a.sum(1)).max() < 2e-6


def test_a_fit_whose_rank_is_short_keeps_the_digits_of_float64(backend):
    t = np.linspace(0, 1, 40)
    a, b = np.vander(t, 18), np.sin(3 * t)
    assert np.abs(a @ np.asarray(tn.linalg.lstsq(a, b)[0]) - b).max() < 1e-13
    with pytest.raises(np.linalg.LinAlgError, match="Least Squares"):
        tn.linalg.lstsq([[np.inf], [1]], [1, 2])


@pytest.mark.parametrize("shape", [(5, 3), (3, 5)])
def test_a_fit_has_the_gradient_of_numpys(backend, shape):
    a, b, da, db = (np.random.default_rng(n).normal(size=s) for n, s in enumerate([shape, (shape[0], 2)] * 2))

    def loss(xp, a, b):
        x, residuals, _, values = xp.linalg.lstsq(a, b)
        return (x**3).sum() + residuals.sum() + values.sum()

    ga, gb = ts.grad(lambda pair: loss(ts, *pair))((a, b))
    slope = (loss(np, a + 1e-6 * da, b + 1e-6 * db) - loss(np, a - 1e-6 * da, b - 1e-6 * db)) / 2e-6
    assert float((ga * da).sum() + (gb * db).sum()) == pytest.approx(slope, rel=1e-3)


def test_explaining_a_factorization_opens_no_device():
    code = """
        from twinshade.runtime.runtime import runtimes
        assert ts.explain(ts.linalg.inv, np.eye(40), backend="webgpu").launches and not runtimes
    """
    run_python(code, TWINSHADE_BACKEND="webgl")
