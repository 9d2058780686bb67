"""Arrays of `twinshade.numpy` among transforms, and the rest of `twinshade`."""

from types import SimpleNamespace

import numpy
import pytest
from numpy_calls import assert_same

import twinshade as ts
import twinshade.numpy as np

HOST = numpy.arange(6.0).reshape(2, 3) / 7


def test_jit_gives_back_the_dtype_and_keeps_every_digit_of_a_float(backend):
    step = ts.jit(lambda x, dt: {"x": dt * x[:, ::2] + np.square(dt), "total": x.sum()})
    for dt in 0.1, 0.3:
        found = step(np.asarray(HOST), dt)
        assert_same([found["x"], found["total"]], [dt * HOST[:, ::2] + dt**2, HOST.sum()])


def test_grad_and_vmap(backend):
    x = np.asarray(HOST)
    assert_same(
        ts.value_and_grad(lambda x: (x.T[1:] ** 3).sum())(x), [(HOST[:, 1:] ** 3).sum(), 3 * HOST**2 * [0, 1, 1]]
    )
    assert_same(ts.vmap(lambda row: row @ row)(x), (HOST**2).sum(1))


STAMPS = 1.7e9 + numpy.arange(3.0)


@pytest.mark.parametrize(
    "host", [STAMPS, STAMPS.astype("i8") ** 2 // 1000, STAMPS * 1j], ids=["float", "int", "complex"]
)
@pytest.mark.parametrize(
    "add",
    [
        lambda x, h: ts.jit(np.add)(x, h),
        lambda x, h: ts.jit(np.add, dynamic={0: {0: "n"}, 1: {0: "n"}})(x, h),
        lambda x, h: np.stack([ts.jit(np.add)(x[i], h[i]) for i in range(3)]),
        lambda x, h: ts.jit(lambda x: ts.jit(np.add)(x, h))(x),
        lambda x, h: ts.vmap(np.add)(x, h),
        lambda x, h: ts.vmap(np.add, (0, None))(x[None], h)[0],
        lambda x, h: ts.scan(lambda x, row: (x, x + row), x, h[None])[1][0],
        lambda x, h: ts.scan(lambda h, row: (h, row + h), h, x[None])[1][0],
        lambda x, h: ts.cond(True, np.add, np.subtract, x, h),
    ],
    ids=["jit", "dynamic", "scalars", "nested", "vmap", "unmapped", "rows", "carry", "cond"],
)
def test_numpys_own_arrays_keep_their_width_beside_a_wide_argument(backend, add, host):
    assert_same(add(np.asarray(-host[::-1]), host), host - host[::-1])


def test_grad_keeps_the_width_of_numpys_own_array_beside_a_wide_argument(backend):
    slope = ts.grad(lambda h, x: np.sum((x - h) ** 2))(STAMPS, np.asarray(STAMPS[::-1]))
    assert np.asarray(slope).tolist() == [-4, 0, 4]


@pytest.mark.parametrize("start", [lambda: np.zeros(()), float])
def test_the_counter_of_a_wide_loop_is_wide(backend, start):
    total = ts.fori_loop(50000, 50002, lambda i, total: total + np.zeros(()) + (i * i + i * 0.1), start())
    assert total == pytest.approx(50000**2 + 50001**2 + 10000.1, rel=1e-15)


@pytest.mark.parametrize("dtype", ["f4", "f8", "c16"])
@pytest.mark.parametrize(
    "body",
    [
        "a[i][0] = 9",
        "row = a[i]; row += 1",
        "a[i, 1:] *= 2",
        "column = a[:, i]; a[0] = 5; a[1, 1:] = column",
        "held = a[i]; a[i] = a[1 - i]; a[1 - i] = held",
        "a.T[i + 1][::-1][:1] = a[i, 0]",
        "a[i] = a[i][::-1]",
        "k = i; k += 1; a[i] = a[i] * k + i",
        "x = a[i, i, ...]; x += 1",
        "x = a[:, i].ravel(); x *= 2",
        "x = a[i].ravel(); x *= 2",
        "x = a[::-1, i]; x[:1] = 7; a[i, ::-2][1:] += x[1]",
        "a[i] *= 0.9**i - abs(-i) / 4",
        "j = i * 0; row = a[j]; j += 1; a[j] = row",
        "held = a[i].copy(); a[i] = 0; a[1 - i] += held",
    ],
)
def test_a_counter_gives_views(backend, body, dtype):
    def step(i, a):
        exec(body, {"i": i, "a": a})
        return a

    assert_same(ts.fori_loop(0, 2, step, np.asarray(HOST, dtype)), step(1, step(0, HOST.astype(dtype))))


@pytest.mark.parametrize("owner", ["a", "a.T", "a[::-1, ::2]", "a.transpose(1, 0, 2)[:, ::-1, 1:]"])
@pytest.mark.parametrize("key", ["i", ":, i", "..., i", "i, None, ::-1"])
@pytest.mark.parametrize("part", ["", ".reshape(-1)[1::2]", ".T.ravel()", "[..., ::-1].imag", ".ravel('K')[:3]"])
def test_views_of_a_counters_view_are_numpys(owner, key, part):
    def step(i, a):
        view = eval(f"{owner}[{key}]{part}")
        view *= np.arange(view.size).reshape(view.shape).tolist()
        return a

    host = numpy.arange(36.0).reshape(3, 3, 4) * (1 + 2j)
    with ts.use_backend("cpu"):
        assert_same(ts.fori_loop(1, 2, step, np.asarray(host)), step(1, host))


def test_strides_that_leave_a_counters_view_are_refused(backend):
    def step(i, a):
        return a + np.lib.stride_tricks.as_strided(a[:, i], (3,), (8,))

    with pytest.raises(IndexError, match="traced index"):
        ts.fori_loop(0, 1, step, np.asarray(HOST))


def test_scan_and_vmap_give_indices_that_make_views(backend):
    def mark(a, k):
        a[k][0] = 9
        return a, None

    assert ts.scan(mark, np.zeros((2, 2)), np.arange(2))[0].tolist() == [[9, 0], [9, 0]]
    assert ts.vmap(lambda k: mark(np.zeros((2, 1)), k)[0])(np.arange(2)).tolist() == [[[9], [0]], [[0], [9]]]


def accumulate(total, x):
    total += x
    return total, None


def fibonacci(_, state):
    a, old, new = state
    kept = new
    new += old
    return a + new, kept, new


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda z: ts.scan(accumulate, 0.0, np.array([1.7e9, 1]))[0], 1.7e9 + 1),
        (lambda z: ts.scan(accumulate, 0, np.array([2**31, 1]))[0], 2**31 + 1),
        (lambda z: ts.fori_loop(0, 2, lambda i, s: accumulate(s, z + 0.1)[0], 0.0), 0.2),
        (lambda z: ts.jit(accumulate)(1.7e9, z + 1)[0], 1.7e9 + 1),
        (lambda z: ts.fori_loop(0, 60, fibonacci, (z, 0, 1))[2], 2504730781961),
        (lambda z: ts.while_loop(lambda c: c[1] < 50001, lambda c: (c[1] ** 2 + c[0], c[1] + 1), (z, 50000))[0], 25e8),
        (lambda z: ts.scan(lambda t, x: (t + 1, x + t), 1.7e9, np.zeros(2))[1][1], 1.7e9 + 1),
        (lambda z: ts.fori_loop(0, 2, lambda _, c: (c[0] + c[1], c[1] + 0.1), (z, 0))[0], 0.1),
        (lambda z: ts.fori_loop(0, 4, lambda i, a: ts.fori_loop(0, i, lambda j, a: a + j / 8, a), z), 0.5),
        (lambda z: ts.fori_loop(2**31 - 1, 2**31 + 1, lambda i, a: a + i, z), 2**32 - 1),
        (lambda z: ts.fori_loop(256, 257, lambda i, a: a + (np.ones((), "u1") < i), z), 1),
        (lambda z: ts.fori_loop(0, 3, lambda i, a: a + ts.arange(3.0)[i], z), 3),
        (lambda z: ts.fori_loop(0, 3, lambda i, c: (c[0], c[1] + i * 0.5), (z, np.zeros((), "f4")))[1], 1.5),
        (lambda z: ts.fori_loop(0, 3, lambda i, c: (c[0], ts.cond(i > 1, lambda: i, lambda: c[1])), (z, 0))[1], 2),
        (lambda z: ts.cond(z + 1e-60, lambda z, h: z + h, lambda *_: 0.2, z, 0.1), 0.1),
        (lambda z: ts.cond(z == 0, lambda: 0.1, lambda: 0.2) * (z + 1), 0.1),
        (lambda z: ts.cond(z == 0, lambda: 0.1, lambda: 0.2) * np.ones((), "f4"), float(numpy.float32(0.1))),
        (lambda z: ts.fori_loop(0, 2, lambda i, s: s + np.abs(i * 0.1), 0.0), 0.1),
        (lambda z: ts.jit(lambda z, t: z + (t > 1.7e9))(z, 1.7e9 + 1), 1),
    ],
)
def test_python_numbers_are_pythons_beside_a_wide_array(backend, call, expected):
    assert call(np.zeros(())).item() == expected


def test_a_wide_counter_draws_what_a_number_does(backend):
    def draw(i, a):
        return a + ts.random.bits(ts.random.fold_in(ts.random.key(0), i))

    assert ts.fori_loop(3, 4, draw, np.zeros(())) == draw(3, np.zeros(()))


def test_a_gradient_passes_through_a_counters_view(backend):
    def square(i, a):
        a[i][1:] **= 2
        return a

    slope = ts.grad(lambda x: ts.fori_loop(0, 1, square, x).sum())(np.asarray(HOST))
    assert_same(slope, numpy.where([[0, 1, 1], [0, 0, 0]], 2 * HOST, 1))


def test_what_where_leaves_out_has_no_gradient(backend):
    slope = ts.grad(lambda x: np.divide(1, x, where=x != 0, out=np.zeros(2)).sum())(np.array([0.0, 2]))
    assert slope.tolist() == [0, -0.25]


def test_a_carry_that_starts_as_a_number_takes_the_width_of_the_body(backend):
    line = np.asarray(HOST).ravel()
    assert_same(ts.fori_loop(0, 6, lambda i, total: total + line[i], 0.1), 0.1 + HOST.sum())


@pytest.mark.parametrize("transform", [ts.jit, ts.grad, ts.vmap, lambda f: ts.jit(lambda x: ts.jit(f)(x.copy()))])
def test_a_write_that_would_not_reach_the_caller_raises(backend, transform):
    def write(x):
        x[:1] = 5
        return x.sum()

    with pytest.raises(ValueError, match="would not reach the caller"):
        transform(write)(np.ones((2, 2)))


def test_jit_refuses_to_write_to_an_array_that_it_closes_over(backend):
    count = np.zeros(1)
    with pytest.raises(ts.TraceError, match="made outside"):
        ts.jit(lambda: count.fill(1))()
    assert count.tolist() == [0]


def test_jit_sees_writes_to_an_attribute(backend):
    state, total = SimpleNamespace(x=np.zeros(3)[1:]), ts.jit(lambda state: state.x.sum())
    for n in range(3):
        state.x.base[...] = n
        assert float(total(state)) == 2 * n


@pytest.mark.parametrize(
    "read",
    [
        lambda x, i: ts.jit(lambda x, i: x[i])(x, i),
        lambda x, i: ts.jit(ts.vmap(lambda k: x[k]))(i),
        lambda x, i: ts.scan(lambda carry, k: (carry, x[k]), 0, i)[1],
    ],
    ids=["jit", "vmap", "scan"],
)
def test_a_traced_index_out_of_range_raises(backend, read):
    x = np.array([1.5, 2.5])
    assert read(x, np.array([1, -2])).tolist() == [2.5, 1.5]
    with pytest.raises(IndexError, match="size 2"):
        read(x, np.array([0, 2**32]))


def test_the_rest_of_twinshade_narrows_on_the_device(backend):
    x, labels = np.asarray(HOST) * 1, np.arange(2) * 1
    ts.compute(x, labels)
    with ts.profile() as profile:
        found = [ts.nn.softmax(x), ts.take(x, labels, 1), ts.asarray(labels)]
        ts.compute(found)
    assert not profile.transfers
    assert [(type(y), y.dtype.name) for y in found] == [(ts.Array, name) for name in ("float32", "float32", "int32")]
    numpy.testing.assert_allclose(found[1], HOST[:, :2], 1e-7)


def test_lengths_may_vary_under_jit(backend):
    traces = []

    @ts.jit(dynamic={0: 0})
    def centred(x):
        traces.append(type(x))
        return x - x.mean(0)

    for n in 5, 7:
        assert_same(centred(np.arange(n, dtype="f4")), numpy.arange(n, dtype="f4") - (n - 1) / 2)
    assert traces == [np.ndarray]


def test_a_checkpoint_keeps_the_width(backend, tmp_path):
    ts.save_parameters(tmp_path / "w.safetensors", {"w": np.asarray(HOST).T})
    assert np.asarray(ts.load_parameters(tmp_path / "w.safetensors")["w"]).tolist() == HOST.T.tolist()
