"""Factorizations at size against LAPACK, long transforms, and complex gradients against PyTorch."""

import itertools

import numpy as np
import pytest
from matrices import CHECKS, EDGES, edge_name, positive_definite
from support import BACKENDS, assert_close, pretending, sample

import twinshade as ts
from twinshade.testing.cases import data


@pytest.mark.parametrize("dtype", sample(["float32", "complex64"]))
def test_factorizations_at_size(backend, rng, dtype):
    a = data(rng, (65, 65), dtype)
    hermitian = a @ a.conj().T / 65 + np.eye(65, dtype=dtype)
    exact = a.astype(np.result_type(a, float))
    assert_close(ts.linalg.inv(hermitian), np.linalg.inv(hermitian))
    assert_close(ts.linalg.cholesky(hermitian), np.linalg.cholesky(hermitian))
    assert_close(ts.linalg.slogdet(a).logabsdet, np.linalg.slogdet(exact).logabsdet)
    assert_close(ts.linalg.qr(a).R, np.linalg.qr(exact).R)
    values, v = map(np.asarray, ts.linalg.eigh(hermitian))
    assert_close(values, np.linalg.eigvalsh(hermitian))
    assert_close(v * values @ v.conj().T, hermitian)
    u, values, vh = map(np.asarray, ts.linalg.svd(a))
    assert_close(values, np.linalg.svdvals(exact))
    assert_close(u * values @ vh, a)


SIZES = [(17, "float32"), (32, "float32"), (67, "float32"), (161, "float32"), (19, "complex64"), (45, "complex64")]


@pytest.mark.parametrize(("target", "name", "size"), sample(itertools.product(BACKENDS, CHECKS, SIZES)), ids=str)
def test_panels_and_bisection(panels, rng, target, name, size):
    with ts.use_backend(target):
        CHECKS[name](rng, *size)


@pytest.mark.parametrize("edge", sample(EDGES), ids=edge_name)
def test_edges(panels, backend, rng, edge):
    edge[0](rng, *edge[1:])


@pytest.mark.parametrize(("name", "n"), sample(itertools.product(("elimination", "cholesky"), (3, 21, 90, 301))))
def test_panels_only_where_they_pay(backend, rng, name, n):
    CHECKS[name](rng, n, "float32")


@pytest.mark.parametrize(("name", "n"), sample(itertools.product(CHECKS, (37, 130))))
def test_as_hardware_would_schedule_them(panels, rng, name, n):
    with pretending("webgpu", hardware=True):
        CHECKS[name](rng, n, "float32")


@pytest.mark.parametrize("name", sample(["inv", "cholesky", "eigvalsh", "svdvals"]))
def test_sizes_that_keep_changing(panels, backend, rng, name):
    for batch, n in [(2, 33), (3, 33), (5, 33), (6, 33), (7, 33), (2, 34), (2, 35), (2, 36), (2, 37)]:
        a = positive_definite(rng, (batch, n, n), "float32")
        assert_close(getattr(ts.linalg, name)(a), getattr(np.linalg, name)(a))


@pytest.mark.parametrize("n", sample([2**20, 10**6, 100_003]))
def test_long_transforms(backend, rng, n):
    x = data(rng, (n,), "complex64")
    assert_close(ts.fft.fft(x), np.fft.fft(x.astype(complex)))


def adjoint(x):
    return x.conj().mT


def first_projector(v):
    return v[..., :1] @ adjoint(v[..., :1])


def polar_factor(u, _, vh):
    return u @ vh


FUNCTIONS = {
    "solve": lambda xp, a: xp.linalg.solve(a[..., :3], a[0]),
    "det": lambda xp, a: xp.linalg.det(a[..., :3]),
    "slogdet": lambda xp, a: sum(xp.linalg.slogdet(a[..., :3])),
    "cholesky": lambda xp, a: xp.linalg.cholesky(a @ adjoint(a), upper=True),
    "q": lambda xp, a: xp.linalg.qr(a.mT)[0],
    "r": lambda xp, a: xp.linalg.qr(a)[1],
    "eigh": lambda xp, a: first_projector(xp.linalg.eigh(a @ adjoint(a))[1]),
    "svd": lambda xp, a: polar_factor(*xp.linalg.svd(a, full_matrices=False)),
    "svdvals": lambda xp, a: xp.linalg.svdvals(a),
    "pinv": lambda xp, a: xp.linalg.pinv(a),
    "norm": lambda xp, a: xp.linalg.vector_norm(a, ord=3),
    "einsum": lambda xp, a: xp.einsum("bij,bkj->ik", a, a),
    "prime fft": lambda xp, a: xp.fft.ifft(a, 131),
    "irfft": lambda xp, a: xp.fft.irfft(a + 0j),
}


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
@pytest.mark.parametrize("name", sample(FUNCTIONS))
def test_first_and_second_gradients(rng, name, dtype):
    torch = pytest.importorskip("torch")
    a = data(rng, (2, 3, 4), dtype) / 2 + 2 * np.eye(3, 4, dtype=dtype)

    def loss(xp, x):
        return xp.sum(xp.abs(FUNCTIONS[name](xp, x) + 0.7) ** 3)

    x = torch.tensor(a.astype(np.result_type(a, float)), requires_grad=True)
    (first,) = torch.autograd.grad(loss(torch, x), x, create_graph=True)
    (second,) = torch.autograd.grad(first.abs().square().sum(), x)
    gradient = ts.grad(lambda x: loss(ts, x))
    with ts.use_backend("cpu"):
        # PyTorch's complex gradients are the conjugates of ours.
        assert_close(gradient(a), first.detach().resolve_conj().numpy().conj())
        assert_close(ts.grad(lambda x: ts.sum(ts.abs(gradient(x)) ** 2))(a), second.resolve_conj().numpy().conj())
