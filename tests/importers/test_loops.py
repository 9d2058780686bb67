"""Models' loops, branches and recurrent layers, which are planned once where their shapes allow."""

import numpy as np
import onnxruntime
import pytest
from novelty import watching
from small_models import layer, write_layers, write_onnx
from support import assert_close

import twinshade as ts


def reference(path, **feed):
    return onnxruntime.InferenceSession(str(path)).run(None, feed)


def assert_all_close(got, wanted):
    for x, want in zip(got if isinstance(got, tuple) else [got], wanted, strict=True):
        assert_close(x, want)


def floats(rng, *shape):
    return rng.standard_normal(shape, np.float32) / 2


def recurrent(folder, rng, kind, options="", inputs="x, w, r, b, lengths"):
    gates, states = {"RNN": (1, "h"), "GRU": (3, "h"), "LSTM": (4, "hc")}[kind]
    finals = "".join(f", float[2, 3, 8] {name}" for name in states)
    text = f"""g (float[T, 3, 5] x, int32[3] lengths) => (float[T, 2, 3, 8] y {finals}) {{
        y, {", ".join(states)} = {kind} <direction = "bidirectional", hidden_size = 8 {options}> ({inputs})
    }}"""
    weights = {"w": floats(rng, 2, 8 * gates, 5), "r": floats(rng, 2, 8 * gates, 8), "b": floats(rng, 2, 16 * gates)}
    return write_onnx(folder / "m.onnx", text, **weights)


@pytest.mark.parametrize(
    ("kind", "options"),
    [("LSTM", ""), ("GRU", ""), ("GRU", ", linear_before_reset = 1"), ("RNN", ', activations = ["Tanh", "Sigmoid"]')],
)
def test_a_recurrent_layer_has_one_plan_for_a_capacity(backend, rng, tmp_path, kind, options):
    model = ts.load(path := recurrent(tmp_path, rng, kind, options))
    with watching() as seen:
        for steps in (16, 9, 13):
            x, lengths = floats(rng, steps, 3, 5), np.int32([steps, 1, 6])
            assert_all_close(
                tuple(model.run({"x": x, "lengths": lengths}).values()), reference(path, x=x, lengths=lengths)
            )
    assert seen.traces == 1


@pytest.mark.parametrize("steps", [20, 3000])
def test_both_directions_take_nine_launches_for_four_steps(rng, tmp_path, steps):
    model = ts.load(recurrent(tmp_path, rng, "LSTM", inputs="x, w, r, b"))
    loop = ts.explain(model, np.ones((steps, 3, 5)), np.int32([1, 2, 3]), backend="webgpu").loops[0]
    assert loop.end - loop.first <= 9


def test_a_recurrent_layer_has_a_gradient(backend, rng, tmp_path):
    model = ts.load(path := recurrent(tmp_path, rng, "LSTM"))
    x, change, lengths = floats(rng, 6, 3, 5), floats(rng, 6, 3, 5), np.int32([6, 2, 4])
    slope = ts.grad(lambda x: model(x, lengths)[0].sum())(x)
    above, below = (reference(path, x=x + step * change, lengths=lengths)[0].sum(dtype=float) for step in (1e-2, -1e-2))
    assert np.vdot(slope, change) == pytest.approx((above - below) / 2e-2, rel=5e-3)


def test_a_recurrent_layer_in_half_precision(backend, rng, tmp_path):
    model = ts.load(path := recurrent(tmp_path, rng, "LSTM"), precision="float16")
    x, lengths = floats(rng, 50, 3, 5), np.int32([50, 2, 40])
    for got, want in zip(model(x, lengths), reference(path, x=x, lengths=lengths), strict=True):
        assert_close(got, want, atol=5e-3)


def test_a_bidirectional_keras_layer_is_one_loop(backend, rng, tmp_path):
    inner = layer("SimpleRNN", "rnn", units=4, use_bias=False, return_sequences=True)
    both = layer("Bidirectional", "both", layer=inner, merge_mode="sum", batch_input_shape=[None, None, 4])
    kernels = floats(rng, 2, 2, 4, 4)
    weights = {
        f"both/{side}_rnn/{name}": kernels[m, n]
        for m, side in enumerate(("forward", "backward"))
        for n, name in enumerate(("kernel", "recurrent_kernel"))
    }
    model = ts.load(write_layers(tmp_path, layer("Sequential", "model", layers=[both]), weights))

    def one_way(x, kernel, recurrent):
        states = [np.zeros_like(x[:, 0])]
        for time in range(x.shape[1]):
            states.append(np.tanh(x[:, time] @ kernel + states[-1] @ recurrent))
        return np.stack(states[1:], axis=1)

    with watching() as seen:
        for x in (floats(rng, 4, 16, 4), floats(rng, 3, 11, 4)):
            assert_close(model(x), one_way(x, *kernels[0]) + one_way(x[:, ::-1], *kernels[1])[:, ::-1])
    assert seen.traces == 1
    loop, rest = ts.explain(model, x, backend="webgpu").loops
    assert loop.end - loop.first <= 9 and rest.end - rest.first <= 3


SCAN = """g (float[N, 2] x) => (float[2] last, float[N, 2] y) <float[2] start = {1, 2}> {
    last, y = Scan (start, x) <num_scan_inputs = 1, scan_input_directions = [1],
        body = b (float[2] a, float[2] row) => (float[2] s, float[2] t) { s = Add(a, row) t = Mul(a, row) }>
}"""
COUNTED = """g (float[N, 2] x) => (float[2] last, float[N, 2] y) <float[2] start = {1, 2}, bool yes = {1}> {
    shape = Shape <end = 1> (x)
    count = Squeeze(shape)
    last, y = Loop (count, yes, start) <body = b (int64 i, bool on, float[2] a) => (bool more, float[2] s, float[2] t) {
        row = Gather(x, i) s = Add(a, row) t = Mul(a, row) more = Identity(on)
    }>
}"""


@pytest.mark.parametrize("text", [SCAN, COUNTED], ids=["Scan", "Loop"])
def test_a_loop_over_a_length(backend, rng, tmp_path, text):
    model = ts.load(path := write_onnx(tmp_path / "m.onnx", text))
    with watching() as seen:
        for x in (floats(rng, n, 2) for n in (300, 257, 400)):
            assert_all_close(model(x), reference(path, x=x))
    assert seen.traces == 1
    assert len(ts.explain(model, x).loops) == 1
    assert_close(ts.grad(lambda x: model(x)[0].sum())(x), np.ones_like(x))


@pytest.mark.parametrize("limit", ["", "five", "endless", "given"])
def test_a_loop_that_the_data_ends_can_be_traced(backend, tmp_path, limit):
    text = f"""g (float x, int64 given) => (float y)
        <bool yes = {{1}}, float top = {{100}}, int64 five = {{5}}, int64 endless = {{{2**63 - 1}}}> {{
        y = Loop ({limit or '""'}, yes, x) <body = b (int64 i, bool on, float a) => (bool more, float z) {{
            z = Add(a, a) more = Less(z, top)
        }}>
    }}"""
    model = ts.load(path := write_onnx(tmp_path / "m.onnx", text))
    traced = ts.jit(model)
    for start in (1, 30, 200):
        x, given = np.array(start, np.float32), np.array(3)
        for run in (model, traced):
            assert_all_close(run(x, given), reference(path, x=x, given=given))


def test_a_carry_may_change_its_shape(backend, rng, tmp_path):
    text = """g (float[N] x) => (float[M] y) <int64 count = {3}, bool yes = {1}> {
        y = Loop (count, yes, x) <body = b (int64 i, bool on, float[] a) => (bool more, float[] z) {
            z = Concat <axis = 0> (a, x) more = Identity(on)
        }>
    }"""
    model, x = ts.load(write_onnx(tmp_path / "m.onnx", text)), floats(rng, 5)
    for run in (model, ts.jit(model)):
        assert_close(run(x), np.tile(x, 4))


def test_a_short_loop_may_count_out_a_shape(backend, rng, tmp_path):
    text = """g (float[8] x) => (float[M] y) <int64 count = {3}, bool yes = {1}, int64[1] one = {1}> {
        end, z = Loop (count, yes, one, x) <body = b (int64 i, bool on, int64[1] n, float[8] a)
            => (bool more, int64[1] m, float[8] c) { m = Add(n, one) c = Add(a, a) more = Identity(on) }>
        y = Slice(z, one, end)
    }"""
    model, x = ts.load(write_onnx(tmp_path / "m.onnx", text)), floats(rng, 8)
    assert_close(ts.jit(model)(x), 8 * x[1:4])


def test_each_trip_draws_its_own_numbers(backend, tmp_path):
    text = """g (float[3, 4] x) => (float[3, 4] y) {
        y = Scan (x) <num_scan_inputs = 1, body = b (float[4] row) => (float[4] z) { z = RandomUniformLike(row) }>
    }"""
    model = ts.load(write_onnx(tmp_path / "m.onnx", text))
    for run in (model, ts.jit(model)):
        assert np.unique(run(np.zeros((3, 4), np.float32))).size == 12


def test_a_branch_on_the_data_is_part_of_the_plan(backend, tmp_path):
    text = """g (float[N] x) => (float[N] y) <float zero = {0}> {
        total = ReduceSum <keepdims = 0> (x)
        positive = Greater(total, zero)
        y = If (positive) <
            then_branch = t () => (float[N] a) { a = Mul(x, total) },
            else_branch = e () => (float[N] b) { b = Neg(x) }>
    }"""
    model, rows = ts.load(write_onnx(tmp_path / "m.onnx", text)), np.float32([[1, 2, 3], [1, 2, -4]])
    wanted = np.float32([[6, 12, 18], [-1, -2, 4]])
    with watching() as seen:
        assert_close(np.stack([model(x) for x in rows]), wanted)
    assert seen.traces == 1
    assert_close(ts.vmap(model)(rows), wanted)
    assert_close(ts.jit(ts.grad(lambda x: model(x).sum()))(rows[0]), np.full(3, 12.0))
