"""`vmap` and the derivatives that are made with it, against loops in NumPy and against closed forms."""

from collections import namedtuple

import numpy as np
import pytest
from support import assert_close

import twinshade as ts


def test_axes_nest_as_arguments_and_results_do(backend, rng):
    w, xs, shift = rng.standard_normal((3, 4), "f4"), rng.standard_normal((4, 5), "f4"), np.arange(5.0)

    def layer(p, x, name, *, shift):
        return {"y": p["w"] @ x * p["scale"] + shift, "kept": (p["w"], len(name)), "z": x * 1j}

    axes = {"y": -1, "kept": (None, 0), "z": 0}
    got = ts.vmap(layer, ({"scale": 0, "w": None}, 1, None), axes)({"w": w, "scale": shift}, xs, "ab", shift=shift)
    assert_close(got["y"], w @ xs * shift + shift)
    assert_close(got["kept"][0], w)
    assert_close(got["kept"][1], [2] * 5)
    assert_close(got["z"], xs.T * 1j)


@pytest.mark.parametrize("size", [0, 1, 3])
def test_vmap_nests(backend, rng, size):
    a, b = rng.standard_normal((size, 4), "f4"), rng.standard_normal((5, 4), "f4")
    distances = ts.vmap(ts.vmap(lambda x, y: ts.sum((x - y) ** 2), (None, 0)), (0, None))
    assert_close(ts.jit(distances)(a, b), ((a[:, None] - b) ** 2).sum(-1))


def test_writes_and_indices_differ_among_examples(backend):
    def marked(x, i):
        x[i] = -x[i]
        x[:2] += 1
        return x

    xs, places = np.arange(3 * 2048.0).reshape(3, 2048), np.array([5, -1, 0])
    want = xs.copy()
    want[np.arange(3), places] *= -1
    want[:, :2] += 1
    assert_close(ts.jit(ts.vmap(marked), donate=0)(xs, places), want)


def test_a_users_op_needs_no_rule_for_vmap(backend):
    @ts.op
    def shifted(x, weight):
        return ts.lang.Map(x.shape, x.dtype, lambda i: weight * x.get(i + 1))

    shifted.gradient("weight")(lambda g, y, x, weight: ts.sum(g[:-1] * x[1:]))
    xs, weights = np.arange(6.0).reshape(2, 3), np.array([2.0, 3.0])
    assert ts.vmap(shifted)(xs, weights).tolist() == [[2, 4, 0], [12, 15, 0]]
    assert ts.grad(lambda w: ts.vmap(shifted)(xs, w).sum())(weights).tolist() == [3, 9]


def test_gradients_inside_and_outside_vmap(backend, rng):
    w, xs = rng.standard_normal((4, 3), "f4"), rng.standard_normal((6, 4), "f4")

    def loss(w, x):
        return ts.sum((x @ w) ** 2)

    want = 2 * xs[:, :, None] * (xs @ w)[:, None]
    assert_close(ts.vmap(ts.grad(loss), (None, 0))(w, xs), want)
    assert_close(ts.grad(lambda w: ts.vmap(lambda x: loss(w, x))(xs).sum())(w), want.sum(0))


def test_custom_rules_hold_under_vmap(backend):
    clipped = ts.custom_vjp(lambda x, limit: x * 2)
    clipped.defvjp(lambda x, limit: (x * 2, limit), lambda limit, g: (ts.minimum(g, limit), None))
    slopes = ts.grad(lambda xs: ts.sum(ts.vmap(clipped, (0, None))(xs, ts.asarray(2.5)) * ts.arange(4)))
    assert slopes(np.ones(4)).tolist() == [0, 1, 2, 2.5]


def test_a_batch_may_be_a_length_known_at_run_time(backend, rng):
    traces = []
    centred = ts.jit(lambda xs: traces.append(1) or ts.vmap(lambda x: x - x.mean())(xs).sum(0), dynamic={0: (0, 1)})
    for shape in ((5, 9), (8, 16), (7, 11)):
        xs = rng.standard_normal(shape, "f4")
        assert_close(centred(xs), (xs - xs.mean(1, keepdims=True)).sum(0))
    assert len(traces) == 1


def test_jvp_jacobian_and_hessian(backend, rng):
    a, x, v = (rng.standard_normal(shape, "f4") for shape in ((3, 4), 4, 4))
    slopes = np.cos(a @ x)[:, None] * a
    value, tangent, aux = ts.jvp(lambda x: ({"y": ts.sin(a @ x), "n": ts.argmax(x)}, "aux"), (x,), (v,), has_aux=True)
    assert_close(value["y"], np.sin(a @ x))
    assert_close(tangent["y"], slopes @ v)
    assert tangent["n"] is None and aux == "aux"
    assert_close(ts.jvp(lambda z: z * z, (np.array(1 + 2j),), (np.array(3j),))[1], np.array(2 * (1 + 2j) * 3j))

    (by_x, by_scale), by_sum = ts.jacobian(lambda x, s: (s * ts.sin(a @ x), x.sum()), (0, 1))(x, 2.0)
    assert_close(by_x, 2 * slopes)
    assert_close(by_scale, np.sin(a @ x))
    assert_close(by_sum[0], np.ones(4))
    assert_close(ts.jit(ts.hessian(lambda x: ts.sin(a @ x).sum()))(x), -(a.T * np.sin(a @ x)) @ a)
    assert_close(ts.vmap(lambda v: ts.jvp(lambda x: ts.sin(a @ x), (x,), (v,))[1], 0, 1)(np.eye(4)), slopes)


def test_derivatives_pass_through_loops(backend):
    def cube(x):
        return ts.fori_loop(0, 2, lambda i, y: y * x, x)

    assert float(ts.jvp(cube, (2.0,), (1.0,))[1]) == 12
    assert_close(ts.hessian(lambda x: cube(x).sum())(np.array([1.0, 2])), np.diag([6.0, 12]))


def test_remat_gives_the_same_gradient_in_less_memory(backend, rng):
    def block(x, w):
        for _ in range(4):
            x = ts.tanh(x @ w)
        return x

    def slopes(layer):
        def loss(ws, x):
            for w in ws:
                x = layer(x, w)
            return x.sum()

        return ts.grad(loss)

    ws, x = list(rng.standard_normal((8, 16, 16), "f4") / 4), rng.standard_normal((256, 16), "f4")
    for ours, plain in zip(ts.jit(slopes(ts.remat(block)))(ws, x), slopes(block)(ws, x), strict=True):
        assert_close(ours, plain, rtol=1e-3)
    less, more = (sum(b.nbytes for b in ts.explain(slopes(f), ws, x).buffers) for f in (ts.remat(block), block))
    assert less < 0.6 * more
    assert ts.grad(lambda xs: ts.vmap(ts.remat(lambda x: x * x))(xs).sum())(np.arange(3.0)).tolist() == [0, 2, 4]


def test_tree_map():
    Pair = namedtuple("Pair", "a b")
    assert ts.tree_map(max, Pair([1, 5], {"x": 2, "y": None}), Pair([3, 4], {"y": None, "x": 1})) == Pair(
        [3, 5], {"x": 2, "y": None}
    )
    assert ts.tree_map(len, {"a": [1, 2]}, is_leaf=lambda x: isinstance(x, list)) == {"a": 2}
    with pytest.raises(ts.ArgumentError, match="nest alike"):
        ts.tree_map(max, [1, 2], [1])


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: ts.vmap(ts.add)(np.ones(2), np.ones(3)), ts.ShapeError, "one length"),
        (lambda: ts.vmap(ts.add)(np.ones(2), 1.0), ts.ShapeError, "no axis 0"),
        (lambda: ts.vmap(ts.add, (0,))(np.ones(2), np.ones(2)), ts.ArgumentError, "in_axes"),
        (lambda: ts.vmap(ts.exp, None)(np.ones(2)), ts.ArgumentError, "axis_size"),
        (lambda: ts.vmap(ts.exp, 0, None)(np.ones(2)), ts.ArgumentError, "out_axes"),
        (lambda: ts.vmap(lambda x: x[x > 0])(np.ones((2, 2))), ts.TraceError, "traced"),
        (lambda: ts.jvp(ts.exp, (np.ones(2),), (np.ones(3),)), ts.ShapeError, "shape"),
        (lambda: ts.jacobian(ts.argmax)(np.ones(2)), ts.DTypeError, "real floats"),
    ],
)
def test_mistakes_are_named(call, error, words):
    with pytest.raises(error, match=words):
        call()
