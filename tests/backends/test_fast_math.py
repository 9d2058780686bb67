"""Metal compiles with fast-math. Here the cpu backend takes the liberties that such a compiler may."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import special
from small_models import write_onnx
from support import assert_close

import twinshade as ts
from twinshade.backends.cpu import evaluate
from twinshade.shared.expressions import semantics

f = np.float32
SIZES = f([0, 0.3, 1, 2, 2.5, 7, 200, np.inf, np.nan])
EDGES = np.concatenate([SIZES, -SIZES])
UNARY = """exp expm1 log log1p log2 log10 erf sqrt cbrt sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh
    sign floor round isnan isinf isfinite isposinf isneginf logical_not nan_to_num sinc"""
BINARY = """maximum minimum fmax fmin copysign nextafter equal not_equal less less_equal greater greater_equal isclose
    logical_and pow atan2 hypot logaddexp remainder fmod floor_divide"""
ACTIVATIONS = "relu relu6 leaky_relu elu sigmoid hard_sigmoid hard_swish silu gelu softplus mish"


def take_liberties(monkeypatch, change):
    """`change(kind, result, *operands)` gives what a primitive of floats becomes. Folding on the host stays right."""

    def apply(kind, dtype, args):
        result = semantics.apply(kind, dtype, args)
        return change(kind, result, *args) if args[0].dtype == f else result

    monkeypatch.setattr(evaluate, "semantics", SimpleNamespace(apply=apply))


@pytest.fixture(autouse=True)
def on_cpu():
    with ts.use_backend("cpu"), np.errstate(all="ignore"):
        yield


@pytest.fixture(params=["lt le eq", "lt", "le", "eq", "min max", "lt le eq min max"])
def unordered(request, monkeypatch):
    """The named comparisons hold for NaN, as `a < b` written as `!(a >= b)` does. Named min and max keep it."""

    def change(kind, result, *args):
        if kind not in request.param.split():
            return result
        return np.where(np.isnan(args[0]) | np.isnan(args[1]), f(np.nan) if kind in ("min", "max") else True, result)

    take_liberties(monkeypatch, change)


@pytest.fixture
def finite_arithmetic(monkeypatch):
    """Arithmetic on anything but finite numbers gives an arbitrary one."""

    def change(kind, result, *args):
        if kind in ("bitcast", "min", "max") or result.dtype != f:
            return result
        return np.where(np.all(np.isfinite(np.broadcast_arrays(*args)), axis=0), result, f(0.75))

    take_liberties(monkeypatch, change)


@pytest.mark.parametrize("names", [UNARY, BINARY], ids=["unary", "binary"])
def test_functions_decide_on_nan_by_its_bits(unordered, names):
    args = [EDGES] if names is UNARY else np.meshgrid(EDGES, EDGES)
    for name in names.split():
        want = (special.erf if name == "erf" else getattr(np, name))(*args)
        np.testing.assert_allclose(np.asarray(getattr(ts, name)(*args)), want, rtol=2e-5, atol=1e-6, err_msg=name)


def test_activations_keep_nan(unordered):
    for name in ACTIVATIONS.split():
        assert np.isnan(np.asarray(getattr(ts.nn, name)(f([np.nan, -np.nan])))).all(), name


def test_reductions_keep_nan_wherever_it_stands(unordered):
    x = np.concatenate(
        [np.where(np.eye(5), f(np.nan), np.arange(5, dtype=f)), np.full((2, 5), f([[-np.inf], [np.inf]]))]
    )
    for name in ("max", "min", "argmax", "argmin", "nanmax", "nanmin", "sort", "count_nonzero"):
        np.testing.assert_array_equal(np.asarray(getattr(ts, name)(x, axis=1)), getattr(np, name)(x, axis=1), name)
    assert_close(ts.clip(x, 1, 3), np.clip(x, 1, 3))
    assert_close(ts.nn.softmax(x), special.softmax(x, axis=1))
    padded = np.pad(x, ((0, 0), (1, 1)), constant_values=-np.inf)
    pooled = np.lib.stride_tricks.sliding_window_view(padded, 3, axis=1).max(-1)
    assert_close(ts.nn.max_pool(x[..., None], 3, strides=1, padding=1), pooled[..., None])


def attended(query, key, value, visible, bias=0):
    """In float64. A query that may see nothing gives zeros."""
    scores = query.astype(float) @ key.mT / math.sqrt(query.shape[-1]) + bias
    return np.nan_to_num(special.softmax(np.where(visible, scores, -np.inf), axis=-1)) @ value


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("is_float", [False, True])
def test_attention_does_no_arithmetic_on_a_masks_infinities(finite_arithmetic, rng, is_float, causal):
    query, key, value, bias = rng.standard_normal((4, 5, 5), f)
    visible = (rng.random((5, 5)) < 0.6) & (np.arange(5) != 2)[:, None]
    mask = np.where(visible, bias, -np.inf) if is_float else visible

    def ours(query):
        return ts.nn.attention(query, key, value, mask, causal=causal)

    def reference(query):
        return attended(query, key, value, visible & (np.tri(5, dtype=bool) | (not causal)), bias * is_float)

    assert_close(ours(query), reference(query))
    steps = 1e-6 * np.eye(25).reshape(25, 5, 5)
    slopes = (reference(query + steps) - reference(query - steps)).sum((1, 2)) / 2e-6
    assert_close(ts.grad(lambda query: ts.sum(ours(query)))(query), slopes.reshape(5, 5))


def test_the_lowest_float_in_a_mask_still_outweighs_minus_infinity(finite_arithmetic):
    mask = f([[np.finfo(f).min, np.finfo(f).min, -np.inf]])
    assert_close(ts.nn.attention(np.ones((1, 2)), np.ones((3, 2)), [[1.0], [3.0], [50.0]], mask), [[2.0]])
    assert_close(ts.nn.softmax(mask), [[0.5, 0.5, 0]])


def test_softmax_does_no_arithmetic_on_masked_scores(finite_arithmetic):
    x = f([[1, -np.inf, 2], [-np.inf, -np.inf, -500]])
    assert_close(ts.nn.softmax(x), special.softmax(x, axis=1))
    is_seen = np.isfinite(x)
    assert_close(np.asarray(ts.nn.log_softmax(x))[is_seen], special.log_softmax(x, axis=1)[is_seen])


@pytest.mark.parametrize("has_bias", [False, True])
def test_onnx_runtimes_causal_attention_adds_no_infinity(finite_arithmetic, rng, tmp_path, has_bias):
    x, bias = rng.standard_normal((1, 4, 4), f), rng.standard_normal((1, 1, 4, 4), f)
    text = f"""attend (float[1, 4, 4] x) => (float[1, 4, 4] y) {{
        y = com.microsoft.MultiHeadAttention <num_heads = 1, unidirectional = 1> (x, x, x{', "", "", bias' * has_bias})
    }}"""
    model = ts.load(write_onnx(tmp_path / "model.onnx", text, bias=bias))
    assert_close(model(x), attended(x, x, x, np.tri(4, dtype=bool), bias[0] * has_bias))
