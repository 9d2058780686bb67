"""The machinery of gradients. The rules themselves are checked in test_gradients.py."""

import math
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import numpy as np
import pytest
from support import assert_close

import twinshade as ts

X = np.array([0.5, -1.0, 2.0], np.float32)
Pair = namedtuple("Pair", "left right")


@pytest.fixture(autouse=True)
def on_cpu():
    with ts.use_backend("cpu"):
        yield


def cubes(x):
    return ts.sum(x * x * x)


def test_gradients_nest_as_the_arguments_do():
    params = {"layers": [Pair(X, 2.0), None], "unused": (np.ones((2, 0)), np.ones(2, np.float16))}
    grads = ts.grad(lambda p: ts.sum(p["layers"][0].left * p["layers"][0].right))(params)
    assert_close(grads["layers"][0].left, np.full(3, 2.0))
    assert_close(grads["layers"][0].right, X.sum())
    assert grads["layers"][1] is None
    assert_close(grads["unused"][0], np.zeros((2, 0)))
    assert_close(grads["unused"][1], np.zeros(2, np.float16))


def test_one_array_in_several_roles():
    x = ts.asarray(X)
    first, second = ts.grad(lambda a, b: ts.sum(a * b * b * x), (0, -1))(x, x)
    assert_close(first, X**3)
    assert_close(second, 2 * X**3)


def test_argnums_may_be_numpys():
    assert [float(g) for g in ts.grad(ts.multiply, np.arange(2))(2.0, 3.0)] == [3, 2]
    assert float(ts.grad(ts.multiply, np.int64(1))(2.0, 3.0)) == 2


def test_another_thread_takes_part_if_given_the_context():
    with ThreadPoolExecutor(1) as pool:
        assert_close(ts.grad(lambda x: pool.submit(copy_context().run, cubes, x).result())(X), 3 * X**2)


def test_auxiliary_results_and_keywords():
    def fn(x, *, scale):
        return ts.sum(x * scale), {"twice": 2 * x, "name": "fn"}

    (value, aux), slope = ts.value_and_grad(fn, has_aux=True)(X, scale=3.0)
    assert_close(value, 3 * X.sum())
    assert_close(slope, np.full(3, 3.0))
    assert_close(aux["twice"], 2 * X)
    assert ts.grad(fn, has_aux=True)(X, scale=1.0)[1]["name"] == "fn"


def test_a_pullback_can_be_used_again_and_matches_dicts_by_key():
    y, pullback = ts.vjp(lambda x, n: {"a": x * n, "b": x * x, "count": n}, X, np.int32(3))
    y["a"][0] = 0
    for scale in (1.0, 2.0):
        by_x, by_n = pullback({"count": None, "b": np.full(3, scale), "a": X})
        assert_close(by_x, 3 * X + 2 * scale * X)
        assert by_n is None
    with pytest.raises(ts.ArgumentError, match="nest alike"):
        pullback({"a": X})
    with pytest.raises(ts.ShapeError, match=r"\(2,\)"):
        pullback({"a": X[:2], "b": X, "count": None})


def test_assigning_to_an_argument_is_differentiated_and_stays_inside():
    def fn(x):
        x[0] = x[1] * 4
        x *= 2
        return ts.sum(x)

    x = ts.asarray(X)
    assert_close(ts.grad(fn)(x), [0.0, 10.0, 2.0])
    assert_close(x, X)


def test_higher_orders(backend):
    fn = ts.sin
    for want in (math.cos(0.7), -math.sin(0.7), -math.cos(0.7), math.sin(0.7)):
        fn = ts.grad(fn)
        assert_close(fn(0.7), want)


def test_nested_gradients_do_not_confuse_their_variables():
    assert float(ts.grad(lambda x: x * ts.grad(lambda y: x + y)(x))(3.0)) == 1
    assert float(ts.grad(lambda x: ts.grad(lambda y: x * y * y)(x))(3.0)) == 12


@pytest.mark.parametrize(
    "compose",
    [
        lambda f: ts.jit(ts.grad(f)),
        lambda f: ts.grad(ts.jit(f)),
        lambda f: ts.jit(ts.grad(ts.jit(f))),
    ],
)
def test_with_jit(compose, backend):
    slope = compose(cubes)
    for x in (X, X + 1, 2.0, 3.0):
        assert_close(slope(x), 3 * x**2)


def test_a_function_that_jit_has_already_compiled():
    compiled = ts.jit(cubes)
    compiled(X)
    assert_close(ts.grad(compiled)(X), 3 * X**2)
    assert ts.parity(ts.grad(compiled), X).ok


def test_a_long_graph():
    def fn(x):
        for _ in range(3000):
            x = x * 1.001
        return x

    assert_close(ts.grad(fn)(1.0), 1.001**3000, rtol=1e-3)


def test_a_python_float_stays_weak():
    value, slope = ts.value_and_grad(lambda scale: ts.sum(scale * ts.ones(3, dtype=ts.float16)))(2.0)
    assert_close(value, np.float16(6))
    assert_close(slope, 3.0)


def test_complex_gradients_follow_jax():
    assert_close(ts.grad(lambda z: ts.abs(z) ** 2)(3 + 4j), 6 - 8j)
    assert_close(ts.vjp(lambda z: z * z, 3 + 4j)[1](1j)[0], 1j * (6 + 8j))


def test_stop_gradient_holds_at_every_order():
    def fn(x):
        return x * x * ts.stop_gradient({"x": x})["x"]

    assert (float(ts.grad(fn)(3.0)), float(ts.grad(ts.grad(fn))(3.0))) == (18, 6)


def test_custom_vjp(backend):
    def clip_gradient(bound, x, shift=0.0):
        return {"y": x + shift}

    clip_gradient = ts.custom_vjp(clip_gradient, nondiff_argnums=(0,))
    clip_gradient.defvjp(
        lambda bound, x, shift: (clip_gradient(bound, x, shift), None),
        lambda bound, saved, g: (ts.clip(g["y"], -bound, bound), None),
    )

    def fn(x):
        return ts.sum(clip_gradient(0.75, x=x)["y"] * X)

    assert_close(fn(X), X @ X)
    for slope in (ts.grad(fn), ts.jit(ts.grad(fn)), ts.grad(ts.jit(fn))):
        assert_close(slope(X), X.clip(-0.75, 0.75))


def test_custom_vjp_to_second_order():
    @ts.custom_vjp
    def grow(x):
        return np.exp(np.asarray(x))  # on the host, where no rule of ours could follow

    grow.defvjp(lambda x: (ts.asarray(grow(x)),) * 2, lambda y, g: (g * y,))
    assert_close(ts.grad(ts.grad(grow))(1.0), math.e)


def test_custom_vjp_that_closes_over_a_differentiated_array():
    def fn(x, scale):
        scaled = ts.custom_vjp(lambda x: x * scale)
        scaled.defvjp(lambda x: (x * scale, None), lambda saved, g: (7 * g,))
        return scaled(x)

    assert [float(g) for g in ts.grad(fn, (0, 1))(2.0, 3.0)] == [7, 2]


def test_custom_vjp_mistakes():
    fn = ts.custom_vjp(lambda x, y: x * y, nondiff_argnums=(1,))
    with pytest.raises(ts.GradientError, match="defvjp"):
        ts.grad(fn)(1.0, 2.0)
    fn.defvjp(lambda x, y: (x * y, None), lambda y, saved, g: g)
    with pytest.raises(ts.ArgumentError, match="tuple of 1"):
        ts.grad(fn)(1.0, 2.0)
    with pytest.raises(ts.GradientError, match="nondiff_argnums"):
        ts.grad(fn, 1)(1.0, 2.0)


@pytest.mark.parametrize("escape", [np.asarray, float, math.sin, lambda x: np.array([x, x])])
def test_a_trip_through_the_host_raises(escape):
    with pytest.raises(ts.GradientError, match="stop_gradient"):
        ts.grad(lambda x: ts.sum(escape(x * 2)) + x)(1.0)
    assert float(ts.grad(lambda x: ts.sum(escape(ts.stop_gradient(x))) + x)(1.0)) == 1


def test_branching_and_printing_work(capsys):
    def fn(x):
        print(x)
        return 3 * x if x > 0 else -x

    assert [float(ts.grad(fn)(x)) for x in (2.0, -2.0)] == [3, -1]
    assert capsys.readouterr().out.split() == ["2.0", "-2.0"]


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: ts.grad(lambda x: x)(X), ts.ShapeError, "scalar"),
        (lambda: ts.grad(lambda x: (x, x))(1.0), ts.ArgumentError, "has_aux"),
        (lambda: ts.grad(lambda x: x, has_aux=True)(1.0), ts.ArgumentError, "pair"),
        (lambda: ts.grad(lambda x: x * 1.0)(1), ts.DTypeError, "int32"),
        (lambda: ts.grad(ts.argmax)(X), ts.DTypeError, "real float"),
        (lambda: ts.grad(cubes, 1)(X), ts.ArgumentError, "1 arguments"),
        (lambda: ts.grad(cubes, (0, 0))(X), ts.ArgumentError, "distinct"),
        (lambda: ts.grad(X), ts.ArgumentError, "function"),
    ],
)
def test_mistakes(call, error, words):
    with pytest.raises(error, match=words):
        call()
