"""Programs that must do the same under `twinshade.numpy` as under NumPy, which is run for the expected result.

A line is statements and then an expression. Its names are made afresh from `DATA`.
"""

import warnings

import numpy as np

import twinshade.numpy as tn

_rng = np.random.default_rng(0)
DATA = {
    "a": _rng.standard_normal((3, 4)),
    "b": _rng.standard_normal((2, 3, 4)),
    "v": _rng.standard_normal(7),
    "f": _rng.standard_normal((3, 4)).astype(np.float32),
    "h": np.array([0.5, -2, 300], np.float16),
    "q": _rng.standard_normal((4, 4)),
    "z": _rng.standard_normal((3, 4)) + 1j * _rng.standard_normal((3, 4)),
    "i": _rng.integers(-9, 9, (3, 4)),
    "k": np.array([3, 0, 2, 2, 6, 1, 3]),
    "big": np.array([2**62 + 1, -(2**40), 7, 2**53 + 1]),
    "u": np.array([[200, 3, 0], [255, 17, 90]], np.uint8),
    "m": _rng.random((3, 4)) < 0.5,
    "n": np.array([[1.5, np.nan, -2, 4], [np.nan, 3, 0.25, 8], [5, 6, 7, -1]]),
}
_BUILT_IN = (IndexError, ZeroDivisionError, OverflowError, np.linalg.LinAlgError, TypeError, ValueError)


def _run(module, line):
    *statements, expression = line.split("; ")
    names = {"np": module} | {name: module.array(x) for name, x in DATA.items()}
    exec("\n".join(statements), names)
    return eval(expression, names)


def assert_same(ours, theirs):
    if isinstance(theirs, list | tuple):
        assert isinstance(ours, list | tuple)
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    elif isinstance(theirs, np.ndarray | np.generic):
        assert isinstance(ours, tn.ndarray | np.generic)
        assert (ours.shape, ours.dtype, tn.isscalar(ours)) == (theirs.shape, theirs.dtype, np.isscalar(theirs))
        if theirs.dtype.kind in "fc":
            tolerance = {16: 2e-3, 32: 2e-5, 64: 1e-12}[np.finfo(theirs.dtype).bits]
            np.testing.assert_allclose(np.asarray(ours), theirs, tolerance, tolerance / 10)
        else:
            np.testing.assert_array_equal(np.asarray(ours), theirs)
    else:
        assert ours == theirs


def check(line):
    """Where NumPy raises, we must raise the same built-in error."""
    try:
        with warnings.catch_warnings(action="ignore"):
            expected = _run(np, line)
    except _BUILT_IN as error:
        try:
            _run(tn, line)
        except next(kind for kind in _BUILT_IN if isinstance(error, kind)):
            return
        raise AssertionError(f"NumPy raises {error!r}") from None
    assert_same(_run(tn, line), expected)


def lines(text):
    return text.strip().splitlines()


VIEWS = lines("""
w = a[1:, ::2]; w += 1; a[2] = 5; a, w, w.base is a, np.shares_memory(w, a), np.shares_memory(w, a[:, 1])
w = b.T[::-1, 1]; w[...] = np.arange(8).reshape(4, 2); b, w.strides, w.flags.c_contiguous
w = b.reshape(6, 4)[1::2, 1:]; w *= 2; r = a.T.ravel(); r[0] = 9; b, a, r
z.real[0] = 1; z.imag[:, 1] *= 2; a.flat[::5] = [1, 2]; a.T.flat[1] = 7; z, a, a.flat[[1, 2]]
[row.__isub__(row[0]) for row in a]; a
v[1:] = v[:-1]; k[:] = k[::-1]; q += q.T; v, k, q
s = v[0]; t = s; t += 1; v[0] = 3; s, t, v
w = a.view(); w.shape = (2, 6); w[1] = 0; a, w, (a.T + 1).reshape(-1).base.shape
w = np.lib.stride_tricks.sliding_window_view(v, 3); v[2] = 0; w, np.einsum("ii->i", q)
d = np.einsum("ii->i", q); d += 1; q
np.broadcast_to(v, (2, 7))[0] = 1; v
v[np.array([7]) + 0]
v[k + 1] = 0; v
v[7]
s = v[0]; s[...] = 1; s
g = np.random.default_rng(1); g.random(None, float, v), g.standard_normal(out=a[1]), v, a
np.add(a, 1, out=a, where=m); np.add.at(v, k, 1); a, v, np.add.reduce(u, None, initial=5)
""")

CALLS = lines("""
f.view(np.int32), a.view(np.uint8), z.view(float), u[:, :2].copy().view(np.uint16), big.view(np.int32)[1::2]
w = big.view(np.uint8); w[3] = 9; z.view(float)[0, 1] = 2; big, z
b[0, [1, 2], ::2], b[[0, 1], :, [1, 2]], b[..., k[:3]], b[:, m], a[m], a[None, ..., 1], a[True], a[[]], v[k.argmax()]
a[m] = 0; b[:, [0, 0], 1] = [3, 4]; v[k] = np.arange(7); i[i < 0] *= -1; a, b, v, i
a[1:][m[1:]] = -1; b.T[k[:2], 0] = 7; i[0] = 2.7; a, b, i
a[0, 0] = [1, 2]; a
u[0, 0] = 256; u
a[1.0]
a[f[0]]
a[0, 0, 0]
a[m[0, :3], k]
u + 300
u + u, u * 2.0, u + np.int64(1), f * 2.0, f * a, f + i, i / 2, i // 2, i % 4, m + m, u > 300, u > -1, h * 2, f * 1j
big + 1, big * big, big >> 3, big // 7, big.astype(float), big.astype(np.uint64) > big, -big, abs(big), big & 255
np.sqrt(u), np.exp(i), np.sin(a), np.log(abs(a)), a**2, abs(a) ** 0.3, 2**k, i**2, np.float_power(f, 2), np.hypot(a, 1)
i ** i
i += 0.5; i
f += a; u += 100; f, u
np.exp(z), abs(z), z / z[0], z < z[0], np.maximum(z, z[0]), z.max(), z.argmin(), z.conj(), np.angle(z), np.sqrt(z)
np.gcd(i, 6), np.lcm(i, k[:4]), np.ldexp(a, i), np.frexp(a), np.frexp(f), np.modf(a), np.heaviside(i, 0.5)
np.logaddexp2(a, 1), np.bitwise_count(big), np.spacing(f) * 1e7, np.reciprocal(k + 1), np.floor(i), divmod(a, 0.3)
np.add(f, f, dtype=float), np.multiply(i, 2, f, casting="unsafe"), np.sqrt(2.0), np.negative(a, a)
np.subtract.reduce(a), np.bitwise_or.reduce(i, None), np.maximum.accumulate(v), np.subtract.accumulate(k)
np.add.outer(k, v), np.add.reduceat(v, [0, 4, 2, 2]), np.subtract.reduceat(a, [0, 2], 1), np.logical_xor.reduce(m, 1)
w = np.array([100, 1], np.int8); np.maximum.at(w, [0], np.array([300])); np.minimum.at(w, [1], np.int64(255)); w
np.random.default_rng(k[0]).random(2), np.random.default_rng(k).random(2), np.fft.fftfreq(k[0]), np.fft.rfftfreq(k[4])
np.zeros(abs(v[3]))
np.array_equal(a, None), np.array_equal(a, [[1], [1, 2]]), np.array_equal(k, k.tolist()), np.array_equal(n, n, True)
np.gradient(n, np.arange(4.0), axis=1), np.gradient(n, np.arange(4) ** 2, axis=1)
import pickle; pickle.loads(pickle.dumps(a.T)).ravel("K")
a.flat[0] = [1, 2]; a
np.subtract.at(v, k, 2); np.negative.at(k, [0, 0, 1]); np.maximum.at(a, (k[1:3], 1), 0.5); v, k, a
a.sum(), u.sum(0), m.sum(), u.prod(1), a.sum(1, where=m, initial=2), a.max(0, where=m, initial=-9), m.all(0), h.sum()
a[:0].max(0)
a.sum(2)
a[:0].sum(0), a[:0].max(0, initial=1), np.ptp(a, 1), np.count_nonzero(i, 0), a.sum(0, out=v[:4]), v
a.mean(), i.mean(0), f.mean(1, keepdims=True), h.mean(), a.var(ddof=1), z.std(0), u.std(), a.mean(1, where=m)
np.nansum(n), np.nanmean(n, 0), np.nanstd(n, 1), np.nanmax(n, 0), np.nanargmin(n, 1), np.nancumsum(n), n.max(), n.argmax()
u.cumsum(), a.cumprod(1), z.cumsum(0), np.cumulative_sum(k, include_initial=True), np.average(a, 1, v[:4] ** 2, True)
np.median(a), np.median(i, 0), np.median(f, 1), np.nanmedian(n, 0), np.median(n, 1), np.nanquantile(n, [0.2, 0.9], 1)
[np.percentile(v, [0, 10, 50, 62.5, 100], method=x) for x in ("linear", "lower", "higher", "nearest", "midpoint", "hazen")]
[np.quantile(i, [0, 0.25, 0.375, 0.8], method=x) for x in ("inverted_cdf", "averaged_inverted_cdf", "closest_observation")]
np.quantile(b, 0.3, (0, 2), keepdims=True, method="weibull"), np.quantile(f, 0.3), np.percentile(u, 40)
np.histogram(a), np.histogram(v, "auto"), np.histogram(k, [0, 2, 6], weights=v), np.histogram(f, 3, (0, 1), True)
np.histogram2d(v, k, 3), np.bincount(k), np.bincount(k, v, 9), np.digitize(v, [-1, 0, 1]), np.digitize(k, [5, 2], True)
np.cov(a), np.cov(v, k), np.corrcoef(a), np.cov(a, fweights=[1, 2, 1, 3], aweights=abs(v[:4])), np.cov(a, rowvar=False)
np.sort(a), np.argsort(big), np.sort(n, None), np.sort(z), np.lexsort(i), np.searchsorted(np.sort(v), a), np.argwhere(m)
np.unique(k, True, True, True), np.unique(n), np.unique(m, axis=1, return_inverse=True), np.isin(i, k), np.isin(k, i)
np.intersect1d(i, k, return_indices=True), np.union1d(k, u), np.setdiff1d(i, k), np.setxor1d(i, k), np.nonzero(i)
np.array([v[0], 1, k[1]]), np.array([[1, 2.5]], np.float32), np.array(2**63), np.asarray(a) is a, np.ndarray((2, 3)).shape
np.arange(5), np.arange(1.7e9, 1.7e9 + 1, 0.125), np.arange(9, 0, -2, np.uint8), np.linspace(0, 1, 7), np.logspace(0, 2, 3)
np.linspace(v[:2], 9, 4, False, True, axis=1), np.geomspace(1, 1000, 4), np.eye(3, 4, 1), np.tri(3), np.triu(b), np.diag(k, 1)
np.mgrid[0:3, 0:1:3j], np.ogrid[:2, :3], np.meshgrid(v, k), np.indices((2, 3)), np.fromfunction(lambda x, y: x * y, (2, 3))
np.full((2, 2), 7), np.full(2, 1.5, int), np.zeros_like(u), np.ones_like(a.T).strides, np.zeros((2, 3), order="F").strides
np.r_[1:4, 0, v], np.c_[k, v], np.block([[a, a], [v[:4], k[:4]]]), np.resize(k, (3, 4)), np.vander(k, 3), np.tile(u, (2, 1))
np.concatenate([f, i]), np.stack([a, f], -1), np.hstack([v, 1]), np.vstack([a, v[:4]]), np.dstack([a, a]), np.append(u, 1)
np.delete(a, [0, 2], 1), np.insert(a, 1, 5, 0), np.insert(k, [1, 1, 5], [7, 8, 9]), np.roll(a, (1, -2), (0, 1)), k.repeat(k)
[np.pad(a, (1, 2), x) for x in ("constant", "edge", "reflect", "wrap", "mean", "maximum", "linear_ramp")], np.trim_zeros(k[1:])
np.split(a, 2, 1), np.flip(b, 1), np.rot90(a), np.squeeze(b[:1]), a.diagonal(1), np.atleast_3d(v), a.ravel("F"), b.mT
a.take([5, -1]), a.take(k, 1, mode="wrap"), np.take_along_axis(a, a.argsort(), 1), np.choose(k % 2, [v, 9]), a.compress(m[0], 1)
a.put([1, 5], [8, 9]); np.putmask(f, m, [1, 2]); np.place(i, m, [1, 2]); np.fill_diagonal(q, 0); np.copyto(v, k, where=k > 2); a, f, i, q, v
w = np.ones((3, 4, 1)); np.put_along_axis(w, k[:4].reshape(1, 2, 2), 5, 1); np.put_along_axis(a, k[1:4, None], 0, 1); w, a
np.interp(0.5, [0, np.nan], [0, 9]), np.interp([1.5, 2], [1, 2], [1j, np.inf]), np.require(a.T, "f4", "C").strides
np.where(m, f, 0.5), np.where(m, 1, 0), np.select([m, ~m], [i, a]), np.unravel_index(k, (2, 4)), a[np.ix_([0, 2], m[0])]
m ** 2, m ** 3, m[0, 0] ** 2, np.power(m, 2), np.where(m, np.ones(m.shape, "u1"), 300), np.where(m, -1, np.uint8(3))
a @ q, i @ i.T, m @ m.T, np.dot(b, q), np.vdot(z, z), np.inner(a, a), np.outer(v, k), np.tensordot(b, a), np.kron(u, u)
np.einsum("ijk,jk->i", b, a), np.einsum(a, [0, 1], q, [1, 2]), np.trace(i), np.cross(a[:, :3], v[:3]), np.vecdot(z, a)
np.convolve(v, k), np.correlate(k, k[:3], "same"), np.polyval(v, a), np.polyfit(k, v, 2), np.interp(a, np.sort(v), k)
np.diff(a, 2), np.diff(m), np.diff(k, prepend=0), np.ediff1d(k, 9), np.trapezoid(a, v[:4]), np.unwrap(v * 5), np.unwrap(k, period=4)
np.gradient(a), np.gradient(v, 0.5, edge_order=2), np.gradient(v, np.arange(7) ** 2, edge_order=2), np.gradient(k)
a.clip(-0.5, 0.5), u.clip(-1, 100), a.round(2), i.round(-1), np.nan_to_num(n), np.sinc(a), np.isclose(a, f), np.allclose(a, f)
np.apply_along_axis(np.sort, 1, b), np.vectorize(lambda x: x if x > 0 else 0.0)(a), np.piecewise(v, [v < 0], [np.abs, 2])
np.linalg.solve(q, v[:4]), np.linalg.inv(q), np.linalg.det(i[:, :3]), np.linalg.slogdet(q), np.linalg.cholesky(a @ a.T)
np.linalg.inv(np.ones((3, 3)))
np.linalg.solve(np.zeros((2, 2)), v[:2])
np.linalg.cholesky(-np.eye(2))
np.linalg.inv(a)
np.linalg.eigvalsh(q), np.linalg.svd(a)[1], np.linalg.pinv(a), np.linalg.lstsq(a.T, v[:4]), np.linalg.matrix_rank(a)
[np.linalg.norm(a, x) for x in (None, 1, -2, "nuc", np.inf)], np.linalg.norm(z, 3, 1), np.linalg.cond(q), np.linalg.qr(a)[1]
np.linalg.lstsq(np.float32([[2000, 1], [2000.125, 1], [2000.25, 1]]), np.float32([0, 1, 3]))
np.linalg.pinv(np.arange(1, 7, dtype="f4")[:, None] * np.float32([1, 3, 7]))
np.round(np.array([0.5, 1.5, -2.5, 2**24 + 0.75])), np.round(np.array([15, 35]), -1), np.modf(np.array([1.7e9 + 0.25]))
np.linalg.lstsq(z.T, q[:, :2]), np.linalg.matrix_rank(b[:, :0]), np.linalg.matrix_rank(a, 1.0)
np.linalg.multi_dot([v[:3], a, q, a.T]), np.linalg.matrix_power(i[:, :3], 3), np.linalg.eig(q)
np.fft.fft(v), np.fft.rfft(f), np.fft.irfft(z), np.fft.fft2(i), np.fft.irfftn(z), np.fft.fftfreq(5, 0.1), np.fft.fftshift(a)
g = np.random.default_rng(1); g.shuffle(a); a, g.normal(v, 2), g.integers(9, size=3), g.choice(k, 2), g.poisson(3.0, 2)
np.random.seed(2); np.random.shuffle(k); k, np.random.rand(2), np.random.RandomState(3).gamma(2.0, size=2)
repr(a), str(u), repr(v[0]), f"{v[1]:.3f}", hash(k[0]), a.item(5), np.isscalar(v[0]), np.iterable(v[0]), list(np.ndindex(2)), [0] * k[0]
""")
