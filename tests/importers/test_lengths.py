"""A model's named axes are lengths known at run time: a new one traces, plans and compiles nothing."""

import pickle

import numpy as np
import onnx
import onnxruntime
import pytest
from novelty import watching
from small_models import Graph, write_onnx
from support import assert_close

import twinshade as ts

NOTHING = (0, 0, 0)


def assert_as_runtime(model, path, feed):
    wanted = onnxruntime.InferenceSession(str(path)).run(None, feed)
    for got, want in zip(model.run(feed).values(), wanted, strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5, strict=True)


def assert_one_plan(path, first, *others):
    """The other feeds are in the capacities of the first."""
    model = ts.load(path)
    with watching() as seen:
        assert seen.of(assert_as_runtime, model, path, first)[0]
        assert [seen.of(assert_as_runtime, model, path, feed) for feed in others] == [NOTHING] * len(others)


def floats(rng, *shape):
    return rng.standard_normal(shape, np.float32)


@pytest.fixture
def encoder(tmp_path, rng):
    """Attention with two heads, with its shape arithmetic as PyTorch writes it."""
    text = """g (float[batch, tokens, 8] x) => (float[batch, tokens, 8] y, int64[3] shape)
        <int64[1] zero = {0}, int64[1] one = {1}, int64 second = {1}, int64[2] heads = {2, -1}> {
        shape = Shape(x)
        front = Shape <end = 2> (x)
        n = Gather(shape, second)
        end = Unsqueeze(n, zero)
        places = Slice(counting, zero, end, one)
        where = Gather(table, places)
        placed = Add(x, where)
        wanted = Concat <axis = 0> (front, heads)
        split = Reshape(placed, wanted)
        q = Transpose <perm = [0, 2, 1, 3]> (split)
        k = Transpose <perm = [0, 2, 3, 1]> (split)
        scores = MatMul(q, k)
        count = Cast <to = 1> (n)
        scaled = Div(scores, count)
        weights = Softmax(scaled)
        mixed = MatMul(weights, q)
        back = Transpose <perm = [0, 2, 1, 3]> (mixed)
        y = Reshape(back, shape)
    }"""
    return write_onnx(tmp_path / "encoder.onnx", text, counting=np.arange(40)[None], table=floats(rng, 40, 8))


def test_an_encoder_at_new_lengths(backend, encoder, rng):
    assert_one_plan(encoder, *({"x": floats(rng, *shape, 8)} for shape in [(4, 16), (3, 9), (4, 13), (3, 16)]))


def test_each_capacity_has_one_trace_whatever_came_before(encoder, rng):
    model = ts.load(encoder)
    with watching() as seen:
        for n in (32, 1, 2, 3, 4, 5, 8, 17, 7, 1):
            assert_as_runtime(model, encoder, {"x": floats(rng, 1, n, 8)})
    assert seen.traces == 5


def test_a_length_past_a_table_is_still_an_error(encoder):
    model = ts.load(encoder)
    model(np.ones((1, 33, 8)))
    with pytest.raises(ts.ShapeError, match=r"node 'placed' \(Add\)"):
        model(np.ones((1, 41, 8)))


def test_lengths_survive_a_pickle_and_half_precision(backend, encoder, rng):
    model, session = ts.load(encoder, precision="float16"), onnxruntime.InferenceSession(str(encoder))
    model = pickle.loads(pickle.dumps(model))
    with watching() as seen:
        for x in (floats(rng, 4, n, 8) for n in (32, 19)):
            assert_close(model(x)[0], session.run(None, {"x": x})[0], atol=2e-2)
    assert seen.traces == 1


def test_a_model_under_transforms_with_lengths(backend, rng, tmp_path):
    text = """g (float[N, 3] x) => (float[M] y, int64 size) <int64[1] zero = {0}> {
        size = Size(x)
        shape = Unsqueeze(size, zero)
        flat = Reshape(x, shape)
        y = Mul(flat, flat)
    }"""
    model = ts.load(write_onnx(tmp_path / "m.onnx", text))
    whole = ts.jit(lambda x: (model(x), ts.grad(lambda x: model(x)[0].sum())(x)), dynamic={0: 0})
    each = ts.jit(ts.vmap(lambda x: model(x)[0]), dynamic={0: 1})
    with watching() as seen:
        for x in (floats(rng, n, 3) for n in (8, 5, 7)):
            (y, size), slope = whole(x)
            assert int(size) == x.size
            assert_close(y, x.ravel() ** 2)
            assert_close(slope, 2 * x)
            assert_close(each(np.stack([x, 2 * x])), np.outer([1, 4], x**2))
    assert seen.traces == 2


@pytest.mark.parametrize(
    "body",
    [
        "a = Sub(n, three) b = Div(a, two) c = Neg(b) y = Slice(x, c, n)",
        "a = Sub(three, n) b = Div(a, two) y = Slice(x, b, n)",
        "a = Mod(n, three) b = Add(n, a) c = Concat <axis = 0> (b, two) y = Pad(x, c)",
        "a = Equal(n, two) b = Where(a, three, n) c = Max(b, two) y = Expand(x, c)",
        "a = Concat <axis = 0> (n, two) b = ReduceProd(a) c = Tile(x, two) y = Reshape(c, b)",
        "a = Sub(n, three) b = Concat <axis = 0> (three, a) c, y = Split(x, b)",
        "a = Sub(n, two) y = Gather(x, a)",
        "a = ConstantOfShape <value = float[1] {3}> (n) y = Mul(a, x)",
        "a = Squeeze(n) b = Cast <to = 1> (a) c = Range(nought, b, whole) y = Add(c, x)",
        "a = Squeeze(n) b = Cast <to = 1> (a) c = Neg(whole) d = Range(b, whole, c) y = Concat <axis = 0> (d, x)",
    ],
)
def test_shape_arithmetic(backend, rng, tmp_path, body):
    constants = "int64[1] two = {2}, int64[1] three = {3}, float nought = {0}, float whole = {1}"
    path = write_onnx(tmp_path / "m.onnx", f"g (float[N] x) => (float[M] y) <{constants}> {{ n = Shape(x) {body} }}")
    assert_one_plan(path, *({"x": floats(rng, n)} for n in (16, 9, 11, 14)))


def test_explain_names_the_node_that_needs_a_value(backend, rng, tmp_path):
    text = """g (float[batch, 1, width] x) => (float[batch, 1, W] y) <float[3] scales = {1, 1, 1.5}> {
        y = Resize <mode = "linear"> (x, , scales)
    }"""
    model = ts.load(path := write_onnx(tmp_path / "m.onnx", text))
    notes = ts.explain(model, np.ones((5, 1, 6))).notes
    assert notes == ("planned for width = 6 alone, since node 'y' (Resize) needs its value",)
    for width in (6, 8, 6):
        assert_as_runtime(model, path, {"x": floats(rng, 5, 1, width)})


def test_a_size_worked_out_in_floats_gets_exact_plans(backend, rng, tmp_path):
    text = """g (float[N] x) => (float[M] y) <int64[1] zero = {0}> {
        n = Shape(x) a = Cast <to = 1> (n) b = Sqrt(a) end = Cast <to = 7> (b) y = Slice(x, zero, end)
    }"""
    model = ts.load(path := write_onnx(tmp_path / "m.onnx", text))
    assert "node 'y' (Slice)" in ts.explain(model, np.ones(9)).notes[0]
    for n in (10, 16):
        assert_as_runtime(model, path, {"x": floats(rng, n)})


def test_an_axis_that_the_weights_fix_is_planned_as_a_plain_one(tmp_path, rng):
    def plan(channels):
        text = f"g (float[N, {channels}, 9, 9] x) => (float[N, 4, 7, 7] y) {{ y = Conv(x, w) }}"
        model = ts.load(write_onnx(tmp_path / "m.onnx", text, w=floats(rng, 4, 3, 3, 3)))
        return [launch.source for launch in ts.explain(model, np.ones((5, 3, 9, 9)), backend="webgpu").launches]

    assert plan("channels") == plan(3)


def test_a_size_that_the_data_decides_is_a_length(backend, rng, tmp_path):
    """As in a vocoder, which also draws noise of that size."""
    text = """g (float[N] durations) => (float[T] y) <int64 zero = {0}, int64 one = {1}, float none = {0}> {
        whole = Ceil(durations)
        sum = ReduceSum <keepdims = 0> (whole)
        total = Cast <to = 7> (sum)
        times = Range(zero, total, one)
        ramp = Cast <to = 1> (times)
        noise = RandomNormalLike(ramp)
        quiet = Mul(noise, none)
        wave = Add(ramp, quiet)
        y = Concat <axis = 0> (wave, durations)
    }"""
    path = write_onnx(tmp_path / "m.onnx", text)
    assert_one_plan(path, *({"durations": np.full(n, 3.5, np.float32)} for n in (8, 5, 6, 7)))


@pytest.mark.parametrize(
    "body", ["a = NonZero(keep) b = Transpose(a) c = GatherND(rows, b)", "c = Compress <axis = 0> (rows, keep)"]
)
def test_the_number_found_is_a_length(backend, rng, tmp_path, body):
    text = f"""g (float[N, 4] x, bool[N] keep) => (float[M, 7] y) {{ rows = MatMul(x, w) {body} y = Softmax(c) }}"""
    path = write_onnx(tmp_path / "m.onnx", text, w=floats(rng, 4, 7))
    sizes = [(16, 8), (9, 5), (13, 7), (11, 6)]
    assert_one_plan(path, *({"x": floats(rng, n, 4), "keep": rng.permutation(n) < kept} for n, kept in sizes))
    assert "nodes   " + str(len(onnx.load(path).graph.node)) in repr(ts.load(path))


def test_an_input_that_gives_a_size_is_a_length(backend, rng, tmp_path):
    text = "g (float[20] x, int64[1] end) => (float[M] y) <int64[1] one = {1}> { y = Slice(x, one, end) }"
    path = write_onnx(tmp_path / "m.onnx", text)
    assert_one_plan(path, *({"x": floats(rng, 20), "end": np.array([n])} for n in (16, 9, 12)))
    for end in (-3, 0, 2**31 - 1, 2**62):
        assert_as_runtime(ts.load(path), path, {"x": floats(rng, 20), "end": np.array([end])})


def test_attention_over_a_past_that_grows(backend, rng, tmp_path):
    text = """<ir_version: 9, opset_import: ["": 18, "com.microsoft": 1]>
    g (float[1, new, 32] x, int64[1, all] mask, int64[1, new] at, float[1, 1, past, 16] k, float[1, 1, past, 16] v)
        => (float[1, new, 32] y, float[1, 1, all, 16] keys, float[1, 1, all, 16] values) <int64 one = {1}> {
        shape = Shape(mask)
        length = Gather(shape, one)
        total = Cast <to = 6> (length)
        seen = ReduceSum(mask)
        before = Sub(seen, one)
        last = Cast <to = 6> (before)
        q = com.microsoft.RotaryEmbedding(x, at, cos, sin)
        key, value = Split <axis = 2, num_outputs = 2> (q)
        y, keys, values = com.microsoft.GroupQueryAttention <num_heads = 2, kv_num_heads = 1> (
            q, key, value, k, v, last, total)
    }"""
    proto, path = onnx.parser.parse_model(text), tmp_path / "m.onnx"
    proto.graph.initializer.extend(onnx.numpy_helper.from_array(floats(rng, 40, 8), name) for name in ("cos", "sin"))
    onnx.save(proto, path)

    def feed(past):
        cache = {name: floats(rng, 1, 1, past, 16) for name in "kv"}
        return {"x": floats(rng, 1, 1, 32), "mask": np.ones((1, past + 1), np.int64), "at": np.array([[past]])} | cache

    assert_one_plan(path, *map(feed, (17, 18, 23, 31)))


def test_a_tensorflow_graph_with_unknown_axes(backend, rng, tmp_path):
    graph = Graph()
    x = graph.input("x", (None, None, 4))
    shape = graph.add("Shape", x)
    batch, steps = (graph.add("StridedSlice", shape, [n], [n + 1], [1], shrink_axis_mask=1) for n in (0, 1))
    rows = graph.add("Reshape", x, graph.add("Pack", graph.add("Mul", batch, steps), 4))
    back = graph.add("Reshape", graph.add("Softmax", rows), shape)
    ramp = graph.add("Cast", graph.add("Range", 0, steps, 1), DstT="DT_FLOAT")
    graph.add("AddV2", back, graph.add("ExpandDims", ramp, 1), name="y")
    model = ts.load(graph.write(tmp_path, "y:0"))

    def check(x):
        assert_close(model(x), np.exp(x) / np.exp(x).sum(-1, keepdims=True) + np.arange(x.shape[1])[:, None])

    with watching() as seen:
        check(floats(rng, 4, 8, 4))
        assert [seen.of(check, floats(rng, *shape, 4)) for shape in [(3, 5), (4, 7)]] == [NOTHING] * 2


def test_an_input_longer_than_the_table_of_positions_is_refused(backend, rng, tmp_path):
    text = """g (float[tokens, 2] x) => (float[1, tokens, 2] y)
        <int64 zero = {0}, int64 one = {1}, int64[1] first = {0}> {
        shape = Shape(x)
        n = Gather(shape, zero)
        counted = Range(zero, n, one)
        shifted = Add(counted, one)
        places = Unsqueeze(shifted, first)
        found = Gather(table, places)
        y = Add(x, found)
    }"""
    path = write_onnx(tmp_path / "positions.onnx", text, table=floats(rng, 13, 2))
    assert_one_plan(path, *({"x": floats(rng, n, 2)} for n in (10, 12, 9)))
    model = ts.load(path)
    model.run({"x": floats(rng, 12, 2)})
    with pytest.raises(ts.TwinshadeError, match="index 13"):
        model.run({"x": floats(rng, 13, 2)})


@pytest.mark.parametrize(
    "nodes",
    [
        "a = Mul(counted, large) y = Mod(a, prime)",
        "a = Pow(n, twelve) y = Add(a, counted)",
        "a = Cast <to = 11> (counted) b = Cast <to = 11> (large) c = Add(a, b) d = Sub(c, b) y = Cast <to = 7> (d)",
    ],
)
def test_arithmetic_on_a_length_has_all_64_bits(backend, rng, tmp_path, nodes):
    text = f"""g (float[tokens] x) => (int64[tokens] y)
        <int64 zero = {{0}}, int64 one = {{1}}, int64 twelve = {{12}},
        int64 large = {{1000000007}}, int64 prime = {{97}}>
        {{ shape = Shape(x) n = Gather(shape, zero) counted = Range(zero, n, one) {nodes} }}"""
    model = ts.load(path := write_onnx(tmp_path / "wide.onnx", text))
    for n in (7, 5):
        assert_as_runtime(model, path, {"x": floats(rng, n)})


def test_pooling_that_rounds_up_has_one_plan(backend, rng, tmp_path):
    pool = "MaxPool <kernel_shape = [3], strides = [2], ceil_mode = 1>"
    text = f"g (float[1, 1, n] x) => (float[1, 1, m] y) {{ a = {pool} (x) y = {pool} (a) }}"
    assert_one_plan(write_onnx(tmp_path / "pool.onnx", text), *({"x": floats(rng, 1, 1, n)} for n in range(33, 42)))


def test_a_model_may_have_a_plan_for_each_shape(backend, encoder, rng):
    model = pickle.loads(pickle.dumps(ts.load(encoder, dynamic=False)))
    with watching() as seen:
        assert all(seen.of(assert_as_runtime, model, encoder, {"x": floats(rng, 1, n, 8)})[0] for n in (9, 10))
    assert not ts.explain(model, floats(rng, 1, 9, 8)).derived
