"""Single ONNX nodes against ONNX Runtime: its own ops, old opsets, and options that the node cases leave out."""

import ml_dtypes
import numpy as np
import pytest
from support import sample

import twinshade as ts

onnx = pytest.importorskip("onnx")
ort = pytest.importorskip("onnxruntime")

rng = np.random.default_rng(0)
CASES = []


def case(kind, *inputs, outputs=1, opset=21, fixed=(), steps=0, **attributes):
    """Inputs at the `fixed` positions are weights. A quantised result may be off by `steps`.

    An output whose name starts with an underscore is not read.
    """
    CASES.append(pytest.param(kind, inputs, outputs, opset, fixed, steps, attributes, id=f"{kind}-{len(CASES)}"))


def f(*shape):
    return rng.standard_normal(shape, np.float32)


def u8(*shape):
    return rng.integers(0, 256, shape, np.uint8)


def i8(*shape):
    return rng.integers(-64, 64, shape, np.int8)


def scale(*shape):
    return np.asarray(rng.uniform(0.02, 0.04, shape), np.float32)


i32, i64, f32 = np.int32, np.int64, np.float32

for kind, gates, functions in [("RNN", 1, []), ("GRU", 3, ["Sigmoid"]), ("LSTM", 4, ["HardSigmoid", "Softsign"])]:
    for direction, d in [("reverse", 1), ("bidirectional", 2)]:
        inputs = [f(4, 3, 2), f(d, gates * 5, 2), f(d, gates * 5, 5), f(d, gates * 10), i32([4, 2, 1]), f(d, 3, 5)]
        inputs += [f(d, 3, 5), f(d, 15)] if kind == "LSTM" else []
        options = {"hidden_size": 5, "direction": direction, "outputs": 2 + (kind == "LSTM")}
        options |= (
            {"clip": 1.5} if d == 1 else {"GRU": {"linear_before_reset": 1}, "LSTM": {"input_forget": 1}}.get(kind, {})
        )
        case(kind, *inputs, **options)
        parameters = {"activation_alpha": [0.3] * 2 * d, "activation_beta": [0.4] * d}
        case(kind, *inputs[:3], activations=[*functions, "LeakyRelu"] * d, **parameters, **options)

for pads in [{"auto_pad": "SAME_UPPER"}, {"auto_pad": "SAME_LOWER"}, {"auto_pad": "VALID"}, {"pads": [1, 0, 0, 1]}]:
    case("Conv", f(2, 4, 7, 6), f(6, 2, 3, 2), f(6), group=2, strides=[2, 1], **pads)
    case("ConvTranspose", f(2, 4, 3, 4), f(4, 3, 3, 4), f(6), group=2, strides=[2, 3], **pads)
    case("MaxPool", f(2, 3, 7, 6), kernel_shape=[3, 2], strides=[2, 3], outputs=2, storage_order=1, **pads)
    case("AveragePool", f(2, 3, 7, 6), kernel_shape=[3, 2], strides=[2, 3], count_include_pad=1, ceil_mode=1, **pads)
case("ConvTranspose", f(1, 2, 3, 4), f(2, 3, 3, 3), strides=[2, 2], output_shape=[6, 8])
case("ConvTranspose", f(1, 2, 5), f(2, 3, 4), strides=[3], output_padding=[2], pads=[1, 1], dilations=[2])
for mode in ["nearest", "linear"]:
    case("Upsample", f(1, 2, 3, 4), f32([1, 1, 2, 1.5]), opset=9, mode=mode)
    case("Resize", f(1, 2, 10, 7), f32([1, 1, 0.7, 0.5]), opset=10, mode=mode)
    case("Resize", f(1, 2, 10, 7), f32([]), f32([]), i64([1, 2, 13, 21]), opset=11, mode=mode)
    shifted = {"opset": 11, "mode": mode, "coordinate_transformation_mode": "tf_half_pixel_for_nn"}
    for scales in [[1, 1, 2, 0.5], [1, 1, 1, 2], [1, 1, 1, 1]]:
        case("Resize", f(2, 3, 4, 6), f32([]), f32(scales), nearest_mode="ceil", **shifted)
    case("Resize", f(2, 3, 4, 6), f32([]), f32([]), i64([2, 3, 4, 12]), nearest_mode="round_prefer_ceil", **shifted)
    for opset in [10, 16]:
        boxes = f32([[0, 1, 7, 5], [2.5, 2, 3, 9.5], [-2, -1, 4, 3]])
        options = {"mode": "avg" if mode == "linear" else "max", "output_height": 2, "output_width": 3}
        case("RoiAlign", f(2, 3, 8, 9), boxes, i64([1, 0, 1]), opset=opset, **options)
case("MaxRoiPool", f(2, 3, 8, 9), f32([[1, 0, 2, 13, 9], [0, 5, 4, 6, 19]]), pooled_shape=[2, 3], spatial_scale=0.5)
case("BatchNormalization", f(2, 3, 4), f(3, 4), f(3, 4), f(3, 4), scale(3, 4), opset=7, spatial=0)
case("BatchNormalization", f(2, 3), f(3), f(3), f(3), scale(3))
case("GroupNormalization", f(2, 6, 4), f(6), f(6), num_groups=2)
case("Hardmax", f(2, 3, 4), opset=11)
case("LogSoftmax", f(2, 3, 4), opset=7, axis=0)
case("Split", f(2, 5), opset=11, outputs=2, axis=-1, split=[2, 3])
case("Slice", f(5, 4), i64([-9, 2**62]), i64([-(2**63), 1]), i64([0, -1]), i64([-1, -2]))
case("Einsum", f(2, 3, 4), f(4, 5), equation="...i, ij -> ...j")
case("CumSum", i64([[1, 2, 3], [4, 5, 6]]), i32(-1), exclusive=1, reverse=1)
case("ReduceMean", i32([[-7, 2], [7, 2]]), i64([1]))
case("Div", i64([-7, 7, -7, 6]), i64([2, -2, -2, 3]))
case("Div", i64([-7, 7, -7, 6]), i64([2, -2, -2, 3]), fixed=(0, 1))
case("Gather", f(3, 4), i64([[-1, 0]]), axis=1)
case("GatherElements", f(3, 4), i64([[-1, 0], [2, 1]]), axis=1)
case("GatherND", f(2, 3, 4), i64([[[-1]], [[1]]]), batch_dims=1)
case("ScatterND", f(3, 4), i64([[-1, -2], [0, 1]]), f(2))
case("ScatterND", f(3, 4), np.zeros((0, 2), i64), f(0))
case("NonZero", f32([[0, 0], [0, 0]]))
case("TopK", i64([[3, 1, 3, 1, 2]]), i64([3]), largest=0, outputs=2)
case("NonMaxSuppression", abs(f(2, 30, 4)), f(2, 3, 30), i64([2**63 - 1]), f32([0.3]), f32([0.5]), fixed=(2, 3, 4))
case("STFT", f(2, 40, 1), i64(7), f(12), onesided=0)
case("DynamicQuantizeLinear", np.zeros(3, f32), outputs=3)
case("MatMulInteger", u8(2, 3, 40), i8(40, 5), u8(), i8(5))
case("ConvInteger", u8(1, 400, 3, 3) | 128, u8(2, 400, 3, 3) | 128, np.uint8(1), np.uint8(2), pads=[1, 1, 1, 1])
case("QLinearConv", u8(1, 4, 5, 5), scale(), u8(), i8(6, 2, 3, 3), scale(6), np.zeros(6, np.int8), f32(0.2), u8(),
     i32(f(6) * 999), group=2, pads=[1, 1, 1, 1], steps=1)  # fmt: skip
case("SimplifiedLayerNormalization", f(2, 3, 8), f(8))

ms = "com.microsoft."
case(ms + "Gelu", f(2, 5))
case(ms + "QuickGelu", f(2, 5))
case(ms + "BiasGelu", f(2, 5), f(5))
case(ms + "FastGelu", f(2, 5), f(5))
case(ms + "FusedMatMul", f(2, 4, 3), f(5, 4), transA=1, transB=1, alpha=0.5)
case(ms + "FusedGemm", f(3, 4), f(4, 5), f(5), activation="LeakyRelu", activation_alpha=0.2)
for activation, parameters in [("Clip", [0.0, 2.0]), ("HardSigmoid", [0.1, 0.4])]:
    inputs = f(1, 2, 5, 5), f(3, 2, 3, 3), f(3), f(1, 3, 3, 3)
    case(ms + "FusedConv", *inputs, activation=activation, activation_params=parameters)
case(ms + "SkipLayerNormalization", f(2, 3, 8), f(2, 3, 8), f(8), f(8), f(8), outputs=["a", "", "", "b"])
case(ms + "SkipSimplifiedLayerNormalization", f(2, 3, 8), f(2, 3, 8), f(8), outputs=["a", "", "", "b"])
ids, padding = i32([[1, 4, 2], [3, 0, 0]]), i32([[1, 1, 1], [1, 1, 0]])
case(ms + "EmbedLayerNormalization", ids, ids % 2, f(5, 8), f(4, 8), f(2, 8), f(8), f(8), padding, outputs=3)
for mask in [padding, i32([3, 2]), i32([3, 2, 1, 0]), i32(np.tri(3)[None].repeat(2, 0))]:
    case(ms + "Attention", f(2, 3, 8), f(8, 24), f(24), mask, None, f(1, 2, 3, 3), num_heads=2)
case(ms + "Attention", f(2, 3, 8), f(8, 24), f(24), None, f(2, 2, 2, 5, 4), num_heads=2, unidirectional=1, outputs=2)
case(ms + "Attention", f(2, 3, 8), f(8, 20), f(20), num_heads=2, qkv_hidden_sizes=[8, 8, 4], scale=0.3)
case(ms + "QAttention", u8(2, 3, 8), i8(8, 24), f(24), scale(), scale(24) / 9, padding, u8(), i8(24), num_heads=2)
case(ms + "MultiHeadAttention", f(2, 5, 8), f(2, 3, 8), f(2, 3, 4), f(20), padding, num_heads=2)
case(ms + "MultiHeadAttention", f(2, 5, 8), f(2, 2, 3, 4), f(2, 2, 3, 4), f(24), num_heads=2)
case(ms + "MultiHeadAttention", f(2, 2, 8), f(2, 2, 8), f(2, 2, 8), None, None, None, f(2, 2, 3, 4), f(2, 2, 3, 4),
     num_heads=2, unidirectional=1, outputs=3)  # fmt: skip
case(ms + "RotaryEmbedding", f(2, 3, 16), i64([2]), f(9, 4), f(9, 4))
case(
    ms + "RotaryEmbedding",
    f(2, 2, 3, 8),
    i64(ids),
    f(9, 2),
    f(9, 2),
    interleaved=1,
    rotary_embedding_dim=4,
    num_heads=2,
)
for new, past, options in [(3, 0, {}), (1, 4, {"do_rotary": 1, "softcap": 2.0}), (2, 4, {"local_window_size": 3})]:
    cache, tables = (f(1, 2, past, 16), f(1, 2, past, 16)), (f(9, 8), f(9, 8)) if "do_rotary" in options else ()
    inputs = f(1, new, 64), f(1, new, 32), f(1, new, 32), *cache, i32([past + new - 1]), i32(past + new), *tables
    case(ms + "GroupQueryAttention", *inputs, num_heads=4, kv_num_heads=2, outputs=3, **options)
for new, fresh, bias, sinks, options in [
    (3, 3, None, None, {"smooth_softmax": 1}),
    (2, 2, f(1, 1, 2, 6), f(4), {"local_window_size": 3, "softcap": 2.0}),
    (1, 1, None, f(4) + 99, {"do_rotary": 1}),
    (1, 0, None, None, {"do_rotary": 1}),
    (3, 0, None, None, {"local_window_size": 2}),
    (4, 0, None, f(4), {}),
]:
    cache, tables = (f(1, 2, 4, 16), f(1, 2, 4, 16)), (f(9, 8), f(9, 8)) if "do_rotary" in options else (None, None)
    inputs = f(1, new, 64), f(1, fresh, 32), f(1, fresh, 32), *cache, i32([3 + fresh]), i32(4 + fresh), *tables
    case(ms + "GroupQueryAttention", *inputs, None, bias, sinks, num_heads=4, kv_num_heads=2, outputs=3, **options)
for bits, zeros in [(4, None), (4, u8(5, 2)), (2, u8(5, 1)), (8, None), (8, u8(5, 3))]:
    inputs = u8(5, 6 * bits), i64([[4, -2, 0], [1, 7, 1]]), scale(5, 3), zeros
    case(ms + "GatherBlockQuantized", *inputs, bits=bits, block_size=16, fixed=(0, 2) if zeros is None else (0, 2, 3))
for dtype in (ml_dtypes.int4, ml_dtypes.uint4):
    for axes, blocks, zeros in [((0, 1), (20, 3), True), ((1, 0), (2, 40), False), ((-1, -1), (20, 3), False)]:
        inputs = u8(20, 40).astype(dtype), i32([3, 19]), scale(*blocks), *[u8(*blocks).astype(dtype)][:zeros]
        options = {"gather_axis": axes[0], "quantize_axis": axes[1], "block_size": 16}
        case(ms + "GatherBlockQuantized", *inputs, fixed=(0, 2, 3)[: 2 + zeros], **options)
for d, direction, each, codes in [
    (1, "forward", (), u8),
    (2, "bidirectional", (), i8),
    (2, "bidirectional", (20,), i8),
]:
    zero = codes(d) if codes is u8 else np.zeros((d, *each), np.int8)
    inputs = f(4, 1, 3), codes(d, 3, 20), codes(d, 5, 20), f(d, 40), None, f(d, 1, 5), f(d, 1, 5), f(d, 15)
    inputs += scale(d, *each) / 4, zero, scale(d, *each) / 4, zero
    case(ms + "DynamicQuantizeLSTM", *inputs, hidden_size=5, direction=direction, outputs=3, fixed=(1, 2))
case(ms + "MatMulNBits", f(3, 40), u8(5, 3, 8), scale(15), K=40, N=5, block_size=16, fixed=(1, 2))
case(
    ms + "MatMulNBits",
    f(3, 40),
    u8(5, 3, 8),
    scale(5, 3),
    u8(10),
    None,
    f(5),
    K=40,
    N=5,
    block_size=16,
    fixed=(1, 2, 3),
)
case(ms + "DynamicQuantizeMatMul", f(2, 3, 8), i8(8, 5), scale(5), i8(5), f(5))
case(ms + "MatMulIntegerToFloat", u8(2, 3, 8), i8(8, 5), scale(1), scale(5), u8(1), i8(5), f(5))
case(
    ms + "QGemm", u8(3, 8), scale(), u8(), i8(5, 8), scale(5), i8(5), i32(f(5) * 99), f32(0.2), u8(), transB=1, steps=1
)
quantised, result = (u8(1, 3, 4, 4), scale(), u8()), (scale(), u8())
for kind in ["Add", "Mul"]:
    case(f"{ms}QLinear{kind}", *quantised, u8(3, 1, 1), scale(), u8(), *result, steps=1)
case(ms + "QLinearSigmoid", *quantised, *result, steps=1)
case(ms + "QLinearLeakyRelu", *quantised, *result, alpha=0.2, steps=1)
case(ms + "QLinearSoftmax", *quantised, f32(1 / 256), np.uint8(0), steps=1, fixed=(1,), axis=1, **{"opset_": 13})
case(ms + "QLinearGlobalAveragePool", *quantised, *result, channels_last=1, steps=1)
case(ms + "QLinearAveragePool", *quantised, *result, kernel_shape=[2, 2], steps=1)
case(ms + "QLinearConcat", *result, *quantised, u8(1, 2, 4, 4), scale(), u8(), axis=1, steps=1)

case("Resize", f(1, 1, 5, 7), f32([1, 1, 2.5, 0.6]), opset=10)
case(
    "BatchNormalization",
    f(2, 3, 4),
    f(3),
    f(3),
    f(3),
    scale(3),
    opset=9,
    outputs=["y", "mean", "variance", "_mean", "_variance"],
)
case(ms + "FusedMatMul", f(5, 2, 3, 4), f(2, 3, 4, 6), transBatchA=1)
case(ms + "FusedMatMul", f(4, 2, 5), f(6, 2, 4), transBatchA=1, transBatchB=1, transA=1, transB=1)
case("ReduceSum", f(2, 3), i64([1, -1]))
case("Squeeze", f(1, 2, 1), i64([0, 0]))
case("Compress", f(2), np.array([False, True, True]))
case("Mean", np.float16([40000]), np.float16([50016]))
case("Range", i64(2**31 - 2000), i64(2**31 + 2000), i64(1))
case("Pad", i64([1, 2]), i64([1, 0]), i64(2**40), fixed=(1, 2))
for fixed in [(), (0, 1)]:
    case("Pow", i64([2, 1, -1, -1, 3]), i64([-1, -2, -3, -2, 2]), fixed=fixed)


@pytest.mark.parametrize(("kind", "inputs", "outputs", "opset", "fixed", "steps", "attributes"), sample(CASES))
def test_node(backend, tmp_path, kind, inputs, outputs, opset, fixed, steps, attributes):
    helper = onnx.helper
    domain, _, op_type = kind.rpartition(".")
    names = ["" if x is None else f"x{n}" for n, x in enumerate(inputs)]
    results = [f"y{n}" for n in range(outputs)] if isinstance(outputs, int) else outputs
    feed = {name: np.asarray(x) for name, x in zip(names, inputs, strict=True) if name}
    weights = [onnx.numpy_helper.from_array(feed.pop(names[n]), names[n]) for n in fixed]
    attributes = {name.rstrip("_"): value for name, value in attributes.items()}
    graph = helper.make_graph(
        [helper.make_node(op_type, names, results, domain=domain, **attributes)],
        "node",
        [helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape) for n, x in feed.items()],
        [helper.make_empty_tensor_value_info(name) for name in results if name and name[0] != "_"],
        weights,
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path := tmp_path / "node.onnx")
    options = ort.SessionOptions()  # a file that ONNX Runtime saves spells out every default
    options.optimized_model_filepath = str(saved := tmp_path / "saved.onnx")
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    wanted = ort.InferenceSession(path, options, providers=["CPUExecutionProvider"]).run(None, feed)
    results = [y for file in (path, saved) for y in ts.load(file).run(feed).values()]
    for got, want in zip(results, wanted * 2, strict=True):
        assert got.shape == want.shape
        if want.dtype.kind == "f":
            np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-5 * np.abs(want).max(initial=1), strict=True)
        else:
            np.testing.assert_allclose(got.astype(int), want.astype(int), rtol=0, atol=steps)
