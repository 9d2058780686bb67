"""Small ONNX models, written as text: control flow, functions, files as they come, and what is refused."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from support import assert_close, run_python

import twinshade as ts
from twinshade.importers.onnx import supported_ops


def parse(text, opset=18, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]> {text}')
    model.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in weights.items())
    return model


@pytest.fixture
def load(tmp_path):
    def load(model):
        (tmp_path / "model.onnx").write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
        return ts.load(tmp_path / "model.onnx")

    return load


def assert_as_reference(model, proto, **feed):
    for got, want in zip(model.run(feed).values(), ReferenceEvaluator(proto).run(None, feed), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5, strict=True)


def test_a_small_network_at_several_sizes(backend, load, rng):
    proto = parse(
        """g (float[N, 3, H, 6] x) => (float[N, 5] p, int64[N] label) {
            c = Conv <pads = [1, 0, 1, 2], strides = [1, 2]> (x, w, b)
            r = Relu(c)
            m = MaxPool <kernel_shape = [2, 2], ceil_mode = 1, strides = [2, 2]> (r)
            a = GlobalAveragePool(m)
            n = Shape <end = 1> (x)
            rest = Constant <value_ints = [-1]> ()
            shape = Concat <axis = 0> (n, rest)
            f = Reshape(a, shape)
            logits = Gemm <transB = 1> (f, dense)
            p = Softmax(logits)
            label = ArgMax <axis = 1, keepdims = 0> (p)
        }""",
        w=rng.standard_normal((4, 3, 3, 3), np.float32),
        b=rng.standard_normal(4, np.float32),
        dense=rng.standard_normal((5, 4), np.float32),
    )
    model = load(proto)
    assert model.inputs[0].shape == ("N", 3, "H", 6)
    for shape in [(1, 3, 5, 6), (3, 3, 4, 6)]:
        assert_as_reference(model, proto, x=rng.standard_normal(shape, np.float32))


def test_shape_arithmetic_is_int64_and_launches_nothing(load):
    model = load(
        parse("""g (float[N] x) => (float[M] y) <int64[1] big = {4611686018427387904}, int64[1] one = {1}> {
            n = Shape(x)
            more = Add(big, n)
            less = Sub(big, one)
            start = Sub(more, less)
            back = Sub(n, start)
            tail = Slice(x, back, big)
            y = Neg(tail)
        }""")
    )
    x = np.float32([1, 2, 3])
    assert model.run({"x": x})["y"].tolist() == [-3]
    assert len(ts.explain(model, x).launches) == 1


def test_work_on_a_small_input_runs_on_the_device(load):
    model = load(parse("g (int64[1] x) => (int64[1] y) <int64[1] top = {9223372036854775807}> { y = Min(x, top) }"))
    assert model.run({"x": [5]})["y"].tolist() == [5]
    assert len(ts.explain(model, np.array([5])).launches) == 1


@pytest.mark.parametrize(
    ("opset", "node", "function"),
    [
        (11, "Softmax <axis = 1> (x)", lambda x: np.exp(x) / np.exp(x).sum((1, 2), keepdims=True)),
        (13, "Softmax <axis = 1> (x)", lambda x: np.exp(x) / np.exp(x).sum(1, keepdims=True)),
        (7, "Clip <min = -0.5> (x)", lambda x: np.maximum(x, -0.5)),
        (7, "Upsample <scales = [1.0, 2.0, 1.0]> (x)", lambda x: x.repeat(2, 1)),
        (9, "Slice <starts = [1], ends = [1000], axes = [2]> (x)", lambda x: x[..., 1:]),
        (9, "TopK <k = 2> (x)", lambda x: -np.sort(-x)[..., :2]),
        (10, "Pad <pads = [0, 1, 0, 0, 0, -1], value = 2.0> (x)", lambda x: np.insert(x[..., :-1], 0, 2, axis=1)),
        (11, "Unsqueeze <axes = [-1, 0]> (x)", lambda x: x[None, ..., None]),
        (11, "ReduceSum <axes = [1], keepdims = 0> (x)", lambda x: x.sum(1)),
    ],
)
def test_each_opset_has_its_own_meaning(load, rng, opset, node, function):
    x = rng.standard_normal((2, 3, 4), np.float32)
    assert_close(load(parse(f"g (float[2, 3, 4] x) => (float[] y) {{ y = {node} }}", opset))(x), function(x))


DOUBLING = """g (float[2] x, float limit, int64 most) => (float[2] y, float[N] totals) <bool yes = {1}> {
    y, totals = Loop (most, yes, x) <body = b (int64 trip, bool on, float[2] a) => (bool more, float[2] z, float t) {
        z = Add(a, a)
        t = ReduceSum <keepdims = 0> (z)
        more = Less(t, limit)
    }>
}"""


def test_a_loop_ends_by_its_data_or_its_count(backend, load):
    model = load(parse(DOUBLING))
    for limit, most, totals in [(20, 100, [6, 12, 24]), (7, 100, [6, 12]), (20, 1, [6]), (20, 0, [])]:
        result = model.run({"x": [1, 2], "limit": limit, "most": most})
        assert result["totals"].tolist() == totals
        assert result["y"].tolist() == [2 ** len(totals), 2 * 2 ** len(totals)]


def test_branches_capture_values_and_may_differ_in_shape(backend, load):
    model = load(
        parse("""g (float[3] x) => (float[N] y) <float zero = {0}> {
            total = ReduceSum <keepdims = 0> (x)
            positive = Greater(total, zero)
            y = If (positive) <
                then_branch = t () => (float[3] a) { a = Mul(x, total) },
                else_branch = e () => (float[6] b) { b = Concat <axis = 0> (x, x) }
            >
        }""")
    )
    for x, y in [([1, 2, 3], [6, 12, 18]), ([1, 2, -4], [1, 2, -4] * 2), ([1, 0, 1], [2, 0, 2])]:
        assert model.run({"x": x})["y"].tolist() == y


@pytest.mark.parametrize("length", [3, 300])
def test_scan_backwards_along_the_second_axis(load, rng, length):
    model = load(
        parse("""g (float[2] start, float[2, N] x) => (float[2] total, float[2, N] y) {
            total, y = Scan (start, x) <
                num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
                scan_output_axes = [1], scan_output_directions = [1],
                body = b (float[2] a, float[2] item) => (float[2] s, float[2] t) { s = Add(a, item) t = Identity(s) }
            >
        }""")
    )
    x = rng.standard_normal((2, length), np.float32)
    assert_close(model(np.zeros(2), x)[1], np.cumsum(x[:, ::-1], axis=1)[:, ::-1])


def test_a_sequence_grows_in_a_loop(load):
    model = load(
        parse("""g (float[3, 2] x) => (float[2, 3] y) {
            rows = SplitToSequence <keepdims = 0> (x)
            count = SequenceLength(rows)
            empty = SequenceEmpty()
            all = Loop (count, , empty) <body = b (int64 n, bool on, seq(float) old) => (bool more, seq(float) new) {
                row = SequenceAt(rows, n)
                front = Constant <value_int = 0> ()
                new = SequenceInsert(old, row, front)
                more = Identity(on)
            }>
            y = ConcatFromSequence <axis = 1, new_axis = 1> (all)
        }""")
    )
    x = np.arange(6, dtype=np.float32).reshape(3, 2)
    assert_close(model(x), x[::-1].T)


def test_functions_take_attributes_and_call_each_other(load):
    model = load(
        parse("""g (float[2] x) => (float[2] y) { a = local.Twice <slope = 0.5> (x)  y = local.Leak(a) }
            <domain: "local", opset_import: ["": 18, "local": 1]>
            Twice <slope> (x) => (y) { a = local.Leak <s: float = @slope> (x)  y = local.Leak <s: float = @slope> (a) }
            <domain: "local", opset_import: ["": 18]>
            Leak <s: float = 0.25> (x) => (y) { y = LeakyRelu <alpha: float = @s> (x) }""")
    )
    assert model.run({"x": [-16, 3]})["y"].tolist() == [-1, 3]


def test_a_standard_function_runs_from_its_body(load, rng):
    proto = parse("g (float[1, 2, 3, 4] q) => (float[] y) { y = Attention <is_causal = 1> (q, q, q) }", opset=23)
    assert_as_reference(load(proto), proto, q=rng.standard_normal((1, 2, 3, 4), np.float32))
    assert {"Attention", "Conv", "com.microsoft.BiasGelu"} <= set(supported_ops())


def test_a_bidirectional_lstm(backend, load, rng):
    shapes = {"w": (2, 12, 2), "r": (2, 12, 3), "b": (2, 24)}
    proto = parse(
        """g (float[4, 2, 2] x) => (float[] y, float[] h) {
            y, h = LSTM <hidden_size = 3, direction = "bidirectional"> (x, w, r, b)
        }""",
        **{name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()},
    )
    assert_as_reference(load(proto), proto, x=rng.standard_normal((4, 2, 2), np.float32))


def test_integer_products_are_exact_past_float32(backend, load, rng):
    a, b = rng.integers(200, 256, (2, 999), np.uint8), rng.integers(100, 128, (999, 3), np.int8)
    model = load(parse("g (uint8[2, 999] a) => (int32[2, 3] y) <uint8 z = {3}> { y = MatMulInteger(a, b, z) }", b=b))
    np.testing.assert_array_equal(model.run({"a": a})["y"], (a.astype(int) - 3) @ b)


def test_weights_in_narrow_types_are_widened(load):
    proto = parse(
        """g (float[3] x) => (float[3] y) <float scale = {0.5}> {
            a = DequantizeLinear(nibbles, scale)  b = Cast <to = 1> (brain)  y = Sum(x, a, b)
        }""",
        opset=21,
    )
    proto.graph.initializer.append(helper.make_tensor("nibbles", TensorProto.INT4, [3], b"\x78\x0f", raw=True))
    proto.graph.initializer.append(helper.make_tensor("brain", TensorProto.BFLOAT16, [3], [256, 512, 1024]))
    assert load(proto).run({"x": [0, 0, 0]})["y"].tolist() == [252, 515.5, 1023.5]


NARROW = [  # each type's number, and bytes worked out from its definition in the ONNX standard
    (16, "803f 0040 80bf 003f 807f", [1, 2, -1, 0.5, np.inf]),
    (17, "38 c0 7e 01 7f", [1, -2, 448, 2**-9, np.nan]),
    (18, "40 c8 7f 01 80", [1, -2, 240, 2**-10, np.nan]),
    (19, "3c c0 7b 01 7c", [1, -2, 57344, 2**-16, np.inf]),
    (20, "40 c4 7f 01 80", [1, -2, 57344, 2**-17, np.nan]),
    (21, "78 0f 01", [8, 7, 15, 0, 1]),
    (22, "78 0f 01", [-8, 7, -1, 0, 1]),
    (23, "21 f7 0b", [0.5, 1, 6, -6, -1.5]),
    (24, "7f 80 7e 89 ff", [1, 2, 0.5, 1024, np.nan]),
    (25, "e4 02", [0, 1, 2, 3, 2]),
    (26, "e4 02", [0, 1, -2, -1, -2]),
    (27, "08 fa 05 10", [1, -1, 7.5, 0.125, 2]),
    (28, "0c fb 05 10", [1, -1, 28, 0.0625, 2]),
]
LISTED = {16: [0x3F80, 0x4000, 0xBF80, 0x3F00, 0x7F80], 27: [8, 40, 31, 1, 16], 28: [12, 44, 31, 1, 16]}


@pytest.mark.parametrize(("number", "digits", "want"), NARROW)
def test_every_narrow_type_however_it_is_stored(number, digits, want, load, tmp_path):
    def read(**storage):
        proto = parse("g () => (float[5] y) { y = Cast <to = 1> (w) }")
        proto.graph.initializer.append(TensorProto(name="w", dims=[5], data_type=number, **storage))
        return load(proto).run({})["y"]

    raw = bytes.fromhex(digits)
    (tmp_path / "w.data").write_bytes(raw + b"the next tensor")
    external = {"data_location": TensorProto.EXTERNAL, "external_data": [{"key": "location", "value": "w.data"}]}
    for storage in ({"raw_data": raw}, {"int32_data": LISTED.get(number, list(raw))}, external):
        np.testing.assert_array_equal(read(**storage), np.float32(want))
    with pytest.raises(ts.ModelError, match=f"'w'.*needs {len(raw)} bytes"):
        read(raw_data=raw[:-1])


@pytest.mark.parametrize(("mode", "want"), [("linear", [1, 3, 4, 4]), ("nearest", [4, 4, 4, 4])])
def test_resize_leaves_axes_of_scale_1_alone(mode, want, load):
    options = f'mode = "{mode}", nearest_mode = "ceil", coordinate_transformation_mode = "tf_half_pixel_for_nn"'
    offsets = np.float32(range(12)).reshape(2, 3, 2, 1) * 10
    for inputs, given in [("s", np.float32([1, 1, 1, 2])), ("none, s", np.int64([2, 3, 2, 4]))]:
        text = f"g (float[2, 3, 2, 2] x) => (float[2, 3, 2, 4] y) {{ y = Resize <{options}> (x, none, {inputs}) }}"
        model = load(parse(text, opset=11, none=np.float32([]), s=given))
        assert_close(model.run({"x": offsets + np.float32([0, 4])})["y"], offsets + np.float32(want))


def adds(weight=None):
    return parse(
        "g (float[4] x) => (float[4] y) { y = Add(x, w) }", w=np.float32([1, 2, 3, 4]) if weight is None else weight
    )


def test_weights_are_views_of_the_file(load):
    model = load(adds())
    assert np.shares_memory(model._program.weights["w"], np.frombuffer(model._files.main, np.uint8))


def test_external_data(tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(adds(), path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    assert ts.load(path).run({"x": [1, 1, 1, 1]})["y"].tolist() == [2, 3, 4, 5]
    (tmp_path / "weights.bin").write_bytes(bytes(15))
    with pytest.raises(ts.ModelError, match=r"weights\.bin.* too short"):
        ts.load(path)
    (tmp_path / "weights.bin").unlink()
    with pytest.raises(ts.ModelNotFoundError, match=r"weights\.bin"):
        ts.load(path)


def test_external_data_stays_in_the_folder(load):
    proto = adds()
    onnx.external_data_helper.set_external_data(proto.graph.initializer[0], "../weights.bin")
    with pytest.raises(ts.ModelError, match="outside the model's folder"):
        load(proto)


def test_every_truncation_is_refused(load):
    content = adds().SerializeToString()
    for length in range(len(content) - len(b"\x42\x09\x0a\x05local\x10\x01")):
        with pytest.raises(ts.ModelError):
            load(content[:length])


@pytest.mark.parametrize(
    ("dims", "error", "message"),
    [
        ([2**20, 2**20], ts.LimitError, "limit"),
        ([2**30], ts.ModelError, "but has 16"),
        ([-4], ts.ModelError, "negative"),
    ],
)
def test_declared_sizes_are_checked(load, dims, error, message):
    proto = adds()
    proto.graph.initializer[0].dims[:] = dims
    with pytest.raises(error, match=message):
        load(proto)


@pytest.mark.parametrize(
    "node", ["ConstantOfShape(huge)", "Expand(x, huge)", "Tile(x, huge)", "Range(one, far, one)", "Pad(x, wide)"]
)
def test_computed_sizes_are_checked(load, node):
    constants = {
        "huge": np.array([2**20] * 2),
        "wide": np.array([2**20] * 4),
        "one": np.array(1),
        "far": np.array(2**40),
    }
    model = load(parse(f"g (float[1, 1] x) => (float[] y) {{ y = {node} }}", **constants))
    with pytest.raises(ts.LimitError):
        model.run({"x": [[1]]})


def test_all_that_is_unsupported_is_listed_at_once(load):
    proto = parse("""g (float[2] x, bool c) => (float[2] y) {
        a = local.Mystery(x)
        b = Cast <to = 8> (a)
        d = MaxPool <future = 1> (b)
        e = Pad <mode = "other"> (d, d)
        y = If (c) <then_branch = t () => (float z) { z = StringSplit(e) }, else_branch = f () => (float e) {}>
    }""")
    with pytest.raises(ts.UnsupportedModelError) as raised:
        load(proto)
    assert "Cast (to string), MaxPool (future), Pad (mode=other), StringSplit, local.Mystery" in str(raised.value)


def test_a_registered_op_fills_a_gap(load):
    ts.register_op("onnx", "local.Shift")(lambda x, by: x + by)
    model = load(parse("g (float[1] x) => (float[1] y) { y = local.Shift <by = 2.0> (x) }"))
    assert model.run({"x": [1]})["y"].tolist() == [3]


def function(name, body):
    return f'<domain: "local", opset_import: ["": 18, "local": 1]> {name} (x) => (y) {{ {body} }}'


DOUBLINGS = "".join(function(f"F{n}", f"a = local.F{n + 1}(x)  y = local.F{n + 1}(a)") for n in range(30))


@pytest.mark.parametrize(
    ("body", "functions", "error", "message"),
    [
        ("a = Add(x, y)  y = Neg(a)", "", ts.ModelError, "cycle"),
        ("y = Add(x, nowhere)", "", ts.ModelError, "nowhere"),
        ("y = Neg(x, x)", "", ts.ModelError, "2 inputs"),
        ("y = local.F(x)", function("F", "y = local.F(x)"), ts.LimitError, "call itself"),
        ("y = local.F0(x)", DOUBLINGS + function("F30", "y = Neg(x)"), ts.LimitError, "1,000,000 nodes"),
    ],
    ids=["cycle", "undefined", "inputs", "recursion", "expansion"],
)
def test_unsound_graphs_are_refused(load, body, functions, error, message):
    with pytest.raises(error, match=message):
        load(parse(f"g (float[2] x) => (float[2] y) {{ {body} }} {functions}"))


def test_an_opset_that_is_too_old_says_how_to_convert(load):
    with pytest.raises(ts.UnsupportedModelError, match="version_converter"):
        load(parse("g (float[2] x) => (float[2] y) { y = Add <broadcast = 1> (x, x) }", opset=6))


def test_an_ordinary_model_loads_without_the_slow_onnx_package(tmp_path):
    onnx.save(adds(), path := tmp_path / "model.onnx")
    code = f"""
        import sys
        assert ts.load({str(path)!r}).run({{"x": [1, 1, 1, 1]}})["y"].tolist() == [2, 3, 4, 5]
        assert "onnx" not in sys.modules
        import onnx
        assert isinstance(onnx.load({str(path)!r}).graph, onnx.GraphProto)
    """
    run_python(code, TWINSHADE_BACKEND="cpu")


def test_random_nodes_draw_apart_and_follow_their_distributions(load):
    text = """g (float[N] x, float[1, 2] logits) => (float[] a, float[] b, float[] u, int32[] n, float[] never) {
        a = RandomNormalLike <mean = 3.0, scale = 2.0> (x)
        b = RandomNormal <shape = [20000]> ()
        u = RandomUniformLike <low = 1.0, high = 2.0, seed = 5.0> (x)
        n = Multinomial <sample_size = 20000> (logits)
        never = Bernoulli(x)
    }"""
    a, b, u, n, never = load(parse(text)).run({"x": np.zeros(20000), "logits": np.log([[1, 3]])}).values()
    measured = [a.mean(), a.std(), np.corrcoef(a, b)[0, 1], u.min(), u.max(), n.mean(), never.max()]
    np.testing.assert_allclose(measured, [3, 2, 0, 1, 2, 0.75, 0], atol=0.1)


NOISE = """g (float[8] x) => (float[] y, float[] seeded, float[] trips) <int64 two = {2}> {
    noise = RandomNormalLike(x)
    y = Add(x, noise)
    seeded = RandomUniform <shape = [8], seed = 5.0> ()
    trips = Loop (two, ) <body = b (int64 n, bool on) => (bool more, float[8] z) {
        more = Identity(on)
        z = RandomUniformLike <seed = 1.0> (x)
    }>
}"""


def test_random_nodes_draw_afresh_unless_they_have_a_seed(backend, load):
    model, x = load(parse(NOISE)), {"x": np.zeros(8)}
    first = model.run(x)
    assert (first["trips"][0] != first["trips"][1]).all()
    assert [np.array_equal(first[name], y) for name, y in model.run(x).items()] == [False, True, True]


def test_parity_gives_every_backend_the_same_draws(load):
    model = load(parse(NOISE))
    assert ts.parity(model, np.zeros(8)).ok and ts.parity(ts.jit(model), np.zeros(8)).ok


def test_dropout_in_training_mode(load):
    text = "g (float[N] x) => (float[] y, bool[] kept) <float r = {0.2}, bool t = {1}> { y, kept = Dropout(x, r, t) }"
    y, kept = load(parse(text)).run({"x": np.full(20000, 4)}).values()
    assert_close(y, np.float32(5) * kept)
    assert abs(kept.mean() - 0.8) < 0.02


WIDE = {"top": np.array(2**63 - 1), "far": np.array(2**40), "pair": np.array([2**40, 1]), "zero": np.array(0)}


@pytest.mark.parametrize("x", [[5, 2**31 - 1, -(2**31)], [1_700_000_000_123, -3] * 600], ids=["narrow", "wide"])
@pytest.mark.parametrize(
    "body",
    [
        "y = Max(x, far)",
        "y = Add(x, far)",
        "y = Clip(x, far, top)",
        "y = Concat <axis = 0> (x, pair)",
        "low = Less(x, zero)  masked = Where(low, top, x)  y = ArgMin(masked)",
        "bound = CastLike(far, x)  y = Min(x, bound)",
    ],
)
def test_integers_beyond_32_bits_are_exact(load, body, x):
    proto = parse(f"g (int64[N] x) => (int64[] y) {{ {body} }}", **WIDE)
    (want,) = ReferenceEvaluator(proto).run(None, {"x": np.array(x)})
    np.testing.assert_array_equal(load(proto).run({"x": x})["y"], want, strict=True)


@pytest.mark.parametrize("sentinel", [2**63 - 1, -(2**63), 10**12])
@pytest.mark.parametrize(
    "body",
    [
        "masked = Where(low, sentinel, x)  y = ArgMax(masked)",
        "masked = Where(low, sentinel, x)  found = Equal(masked, sentinel)  y = Where(found, zero, masked)",
        "like = CastLike(sentinel, x)  masked = Where(low, x, like)  y = ArgMin(masked)",
        "size = Shape(x)  zeros = Expand(zero, size)  above = Greater(zeros, sentinel)  y = Where(above, x, zero)",
    ],
)
def test_sentinels_stay_on_the_device(load, body, sentinel):
    text = f"g (int64[N] x) => (int64[] y) {{ low = Less(x, zero)  {body} }}"
    proto, x = parse(text, sentinel=np.array(sentinel), zero=np.array(0)), np.array([5, -3, 9, -7, 2])
    model, (want,) = load(proto), ReferenceEvaluator(proto).run(None, {"x": x})
    assert_close(model.run({"x": x})["y"].astype(np.int32), want)
    assert_close(ts.jit(model)(x), want)
    assert ts.explain(model, np.zeros(2**20 + 1, np.int32), backend="webgpu").launches


def test_a_sentinel_in_an_output_is_the_nearest_integer_of_32_bits(backend, load):
    text = "g (bool[2] c, int64[2] x) => (int64[] y, int64[] z) { y = Where(c, top, x)  z = Where(c, x, bottom) }"
    model = load(parse(text, top=np.array(2**63 - 1), bottom=np.array([-(2**63)])))
    for run in (model, ts.jit(model)):
        results = run(np.array([True, False]), np.array([1, 2]))
        assert [y.tolist() for y in results] == [[2**31 - 1, 2], [1, -(2**31)]]


@pytest.mark.parametrize(("node", "size"), [("TopK <axis = 0> (x, one)", 2), ("Neg(x)", 2**20 + 1)])
def test_integers_that_neither_side_can_take_are_refused(load, node, size):
    model = load(parse(f"g (int64[N] x) => (int64[] y) <int64[1] one = {{1}}> {{ y = {node} }}"))
    with pytest.raises(ts.RangeError, match="32 bits"):
        model.run({"x": np.full(size, 2**40)})


def test_a_sequence_keeps_its_declared_dtype(load):
    model = load(parse("g (int64[2] x) => (seq(int64[2]) y) { n = Neg(x)  y = SequenceConstruct(n) }"))
    np.testing.assert_array_equal(model.run({"x": [1, 2]})["y"][0], np.int64([-1, -2]), strict=True)


def test_an_input_that_a_functions_caller_omits_takes_its_default(load):
    proto = parse("""g (float[2, 2] x) => (float[] y) { y = local.Upper(x) }
        <domain: "local", opset_import: ["": 18]> Upper (x, k) => (y) { y = Trilu(x, k) }""")
    assert load(proto).run({"x": [[1, 2], [3, 4]]})["y"].tolist() == [[1, 2], [0, 4]]
