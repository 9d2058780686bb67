"""Users' own ops, and the tutorial that teaches them."""

import gc
import math
import traceback
import weakref

import numpy as np
import pytest
from pages import run_page
from PIL import Image
from scipy import ndimage, special
from support import ROOT, assert_close

import twinshade as ts
from twinshade import lang
from twinshade.lang import Input, Map, Reduce, Uniform
from twinshade.shared.definitions.op import define

X = np.arange(6, dtype=np.float32).reshape(2, 3)


@ts.op
def shifted(x: Input, by: Uniform = 1, *, fill=None):
    def element(*index):
        source = (*index[:-1], index[-1] - by)
        return x[source] if fill is None else x.get(source, fill)

    return Map(x.shape, x.dtype, element)


def test_arguments_of_every_kind(backend):
    assert_close(shifted(X), X[:, [0, 0, 1]])
    assert_close(shifted([1, 2, 3], by=-(2**30)), [3, 3, 3])
    assert_close(shifted(ts.asarray(X), ts.asarray(1) + 1, fill=9.0), [[9.0, 9, 0], [9, 9, 3]])
    assert_close(ts.jit(shifted)(X, -1, fill=7.0), [[1.0, 2, 7], [4, 5, 7]])
    assert_close(shifted(np.zeros((0, 3))), np.zeros((0, 3)))


def test_any_number_of_arrays_and_options_that_compare_equal():
    @ts.op
    def mix(*arrays, weights):
        dtype = np.result_type(*weights)
        return Map(arrays[0].shape, dtype, lambda i: sum(w * x[i] for w, x in zip(weights, arrays, strict=True)))

    a, b = np.array([1, 2]), np.array([10, 20])
    with ts.use_backend("cpu"):
        assert_close(mix(a, b, weights=[1, 2]), [21, 42])
        assert_close(mix(a, b, weights=[1.0, 2.0]), [21.0, 42.0])


@pytest.mark.parametrize("name", ["webgpu", "webgl"])
def test_it_fuses_and_its_uniforms_stay_out_of_the_source(name):
    def sources(by, fill):
        plan = ts.explain(lambda x: ts.exp(shifted(x + 1, by, fill=fill)), X, backend=name)
        assert [launch.ops for launch in plan.launches] == [("add", "shifted", "exp")]
        return plan.launches[0].source

    assert sources(1, 0.5) == sources(2, 7.0)


def test_parity_and_profile_with_a_name_that_no_shader_could_hold():
    def build(x, größe=2.0):
        return Reduce((), x.dtype, x.shape, lambda index, k: x[k] * größe)

    build.__name__ = "total */\n#error"
    total = ts.op(build)
    assert ts.parity(total, X).ok
    with ts.use_backend("webgl"), ts.profile() as profile:
        assert float(total(X)) == 30
    assert profile.launches[0].ops == ("total_error",)


def test_the_functions_of_elements(backend):
    x = np.array([0.25, 1.5, 2.5, 7.0], np.float32)
    same = ("ceil", "cos", "exp", "expm1", "floor", "log", "log1p", "log2", "round", "sin", "sqrt", "tanh")
    references = {name: getattr(np, name) for name in same} | {"erf": special.erf, "sigmoid": special.expit}

    @ts.op
    def table(x):
        def element(row, i):
            result = lang.atan2(x[i], -1)
            for number, name in enumerate(references):
                result = lang.select(row == number + 1, getattr(lang, name)(x[i]), result)
            return result

        return Map((len(references) + 1, x.size), "float32", element)

    for got, reference in zip(np.asarray(table(x)), [lambda x: np.arctan2(x, -1), *references.values()], strict=True):
        assert_close(got, reference(x))


MISTAKES = {
    "if": (lambda x, i, j: 1 if x[i, j] > 0 else 0, r"select\(condition"),
    "max": (lambda x, i, j: max(x[i, j], 0), "maximum"),
    "range": (lambda x, i, j: sum(range(j)), r"loop\(trips"),
    "unbounded loop": (lambda x, i, j: lang.loop(j, 0, lambda n, total: total + n), "fixed bound"),
    "endless loop": (lambda x, i, j: lang.loop(10**9, 0, lambda n, total: total + n), "limit"),
    "too few indices": (lambda x, i, j: x[i], r"x\[i0, i1\]"),
    "slice": (lambda x, i, j: x[i, :], r"x\[i0, i1\]"),
    "float index": (lambda x, i, j: x[i, j / 2], "floor"),
    "math": (lambda x, i, j: math.exp(x[i, j]), r"ts\.lang\.exp"),
    "numpy": (lambda x, i, j: np.exp(x[i, j]), r"ts\.lang\.exp"),
    "numpy where": (lambda x, i, j: np.where(x[i, j] > 0, 1, 0), r"ts\.lang"),
    "array function": (lambda x, i, j: ts.exp(x[i, j]), r"ts\.lang\.exp"),
    "array method": (lambda x, i, j: x[i, j].sum(), r"ts\.lang"),
    "whole input": (lambda x, i, j: x * 2, r"x\[i, j\]"),
    "array function of an input": (lambda x, i, j: ts.sum(x), r"x\[i, j\]"),
    "outside table": (lambda x, i, j: X[i, j], "pass any array"),
}


@pytest.mark.parametrize(("element", "advice"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_raises_at_its_line_and_shows_what_to_write(element, advice):
    broken = ts.op(lambda x: Map(x.shape, x.dtype, lambda i, j: element(x, i, j)))
    with pytest.raises(ts.TwinshadeError, match=advice) as caught:
        broken(X)
    lines = [frame.lineno for frame in traceback.extract_tb(caught.tb) if frame.filename == __file__]
    assert lines[-1] == element.__code__.co_firstlineno


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (lambda: ts.op(lambda x: Map(x.shape, x.dtype, lambda i: 0))(X), r"def element\(i0, i1\)"),
        (lambda: ts.op(lambda x: x[0, 0])(X), "returns Map"),
        (lambda: ts.op(lambda arrays: None)([X, X]), "argument of its own"),
        (lambda: shifted(X, [1, 2]), "one number"),
        (lambda: shifted(X, step=1), "takes x, by, fill"),
        (lambda: shifted(X * 1j), "complex"),
        (lambda: shifted.gradient("y"), "name one parameter"),
    ],
)
def test_a_wrong_call(call, advice):
    with pytest.raises(ts.TwinshadeError, match=advice):
        call()


def test_gradients_need_a_rule_and_then_nest(backend):
    @ts.op
    def cube(x: Input, *, scale=1.0):
        return Map(x.shape, x.dtype, lambda *index: scale * x[index] * x[index] * x[index])

    with pytest.raises(ts.GradientError, match="cube"):
        ts.grad(cube)(2.0)
    assert float(ts.grad(lambda x: x * cube(ts.stop_gradient(x)))(2.0)) == 8
    cube.gradient("x")(lambda g, y, x, scale: 3 * scale * g * x * x)
    assert float(ts.jit(ts.grad(ts.grad(cube)))(2.0, scale=0.5)) == 6
    with pytest.raises(ts.GradientError, match="cube"):
        ts.grad(lambda scale: cube(2.0, scale=scale))(1.0)


def test_an_op_with_a_rule_is_freed():
    double = ts.op(lambda x: Map(x.shape, x.dtype, lambda i: 2 * x[i]))
    double.gradient("x")(lambda g, y, x: 2 * g)
    double(X[0])
    reference = weakref.ref(double)
    del double
    define.cache_clear()  # which is bounded
    gc.collect()
    assert reference() is None


def test_shifts_count_modulo_32(backend):
    shift = ts.op(lambda counts: Map(counts.shape, "int32", lambda i: (1 << counts[i]) + (64 >> counts[i])))
    assert shift(np.array([1, 32, 33, -30])).tolist() == [34, 65, 34, 20]


def life(board, generations):
    for _ in range(generations):
        neighbours = ndimage.convolve(board.astype(int), np.ones((3, 3), int), mode="wrap") - board
        board = (neighbours == 3) | (board & (neighbours == 2))
    return board


def bilateral(image):
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(image, [(4, 4), (4, 4), (0, 0)], "edge"), (9, 9), (0, 1))
    contrast = ((windows - image[..., None, None]) ** 2).sum(2, keepdims=True)
    weights = np.exp(-(np.mgrid[-4:5, -4:5] ** 2).sum(0) / 18 - contrast / (2 * 0.15**2))
    return (weights * windows).sum((3, 4)) / weights.sum((3, 4))


def mandelbrot():
    rows, columns = np.mgrid[:210, :300] * 3.3 / 300
    c = columns - 2.3 + 1j * (1.15 - rows)
    z, counts = np.zeros_like(c), np.zeros(c.shape, int)
    for _ in range(64):
        inside = abs(z) <= 2
        z, counts = np.where(inside, z * z + c, z), counts + inside
    return counts


def test_the_tutorial_and_its_pictures(backend, monkeypatch):
    monkeypatch.chdir(ROOT)
    page = run_page("custom-ops.md")
    assert_close(page["board"], life(page["start"], 40))
    assert_close(page["smooth"], bilateral(page["noisy"]))
    assert np.mean(np.asarray(page["counts"]) != mandelbrot()) < 0.005  # the boundary magnifies rounding
    for name, pixels in page["pictures"].items():
        with Image.open(ROOT / "docs" / "images" / f"{name}.png") as shown:
            assert np.abs(np.asarray(shown, int) - np.asarray(pixels)).mean() < 1
