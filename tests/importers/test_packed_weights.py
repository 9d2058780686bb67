"""Quantised and half-precision weights in model files keep their size on the device."""

import gc

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper
from support import assert_close

import twinshade as ts

SIDE, LAYERS = 512, 4


def few_bits(rng, name, bits=4, block=32, zeros=False, dtype=np.float32):
    count = SIDE // block
    weights = {
        "b": rng.integers(0, 256, (SIDE, count, block * bits // 8), np.uint8),
        "s": (rng.uniform(0.1, 0.2, SIDE * count) / 2**bits).astype(dtype),
        **({"z": rng.integers(0, 256, SIDE * count * bits // 8, np.uint8)} if zeros else {}),
    }
    options = {"domain": "com.microsoft", "K": SIDE, "N": SIDE, "bits": bits, "block_size": block}
    node = helper.make_node("MatMulNBits", [name, *(name + key for key in weights)], [name + "'"], **options)
    return [node], [numpy_helper.from_array(value, name + key) for key, value in weights.items()]


def dequantised(rng, name, kind, bits, block=0):
    def codes(key, *shape):
        return helper.make_tensor(name + key, kind, shape, rng.bytes(np.prod(shape) * bits // 8), raw=True)

    shape = (SIDE // block, SIDE) if block else (SIDE,)
    scales = numpy_helper.from_array((rng.uniform(0.1, 0.2, shape) / 2**bits).astype(np.float32), name + "s")
    options = {"axis": 0, "block_size": block} if block else {"axis": 1}
    nodes = [
        helper.make_node("DequantizeLinear", [name + key for key in "qsz"], [name + "w"], **options),
        helper.make_node("MatMul", [name, name + "w"], [name + "'"]),
    ]
    return nodes, [codes("q", SIDE, SIDE), scales, codes("z", *shape)]


def cast(rng, name, kind, dtype):
    raw = rng.normal(0, 0.05, (SIDE, SIDE)).astype(dtype).tobytes()
    nodes = [
        helper.make_node("Cast", [name + "h"], [name + "w"], to=TensorProto.FLOAT),
        helper.make_node("Transpose", [name + "w"], [name + "t"]),
        helper.make_node("MatMul", [name, name + "t"], [name + "'"]),
    ]
    return nodes, [helper.make_tensor(name + "h", kind, (SIDE, SIDE), raw, raw=True)]


LAYER = {
    "4 bits": few_bits,
    "4 bits with zeros": lambda *given: few_bits(*given, zeros=True),
    "4 bits in float16": lambda *given: few_bits(*given, block=128, zeros=True, dtype=np.float16),
    "8 bits": lambda *given: few_bits(*given, bits=8),
    "int8": lambda *given: dequantised(*given, TensorProto.INT8, 8),
    "uint8 in blocks": lambda *given: dequantised(*given, TensorProto.UINT8, 8, 64),
    "int4": lambda *given: dequantised(*given, TensorProto.INT4, 4),
    "uint4 in blocks": lambda *given: dequantised(*given, TensorProto.UINT4, 4, 32),
    "float16": lambda *given: cast(*given, TensorProto.FLOAT16, np.float16),
    "bfloat16": lambda *given: cast(*given, TensorProto.BFLOAT16, ml_dtypes.bfloat16),
}


def write(path, layer, rng, kind):
    parts = [layer(rng, "x" + "'" * n) for n in range(LAYERS)]
    x, y = (helper.make_tensor_value_info(name, kind, ["rows", SIDE]) for name in ("x", "x" + "'" * LAYERS))
    nodes, weights = ([item for part in side for item in part] for side in zip(*parts, strict=True))
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(
        helper.make_model(helper.make_graph(nodes, "g", [x], [y], weights), opset_imports=opsets, ir_version=10), path
    )


@pytest.mark.parametrize("name", LAYER)
def test_weights_keep_their_size(name, gpu, rng, tmp_path):
    path, dtype = tmp_path / "model.onnx", np.float16 if name.endswith("in float16") else np.float32
    write(path, LAYER[name], rng, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL  # or it quantises x too
    peer = onnxruntime.InferenceSession(path, options)
    gc.collect()
    ts.clear_caches()
    before, model = ts.memory().peak_bytes, ts.load(path)
    for rows in (1, 3):
        feed = {"x": rng.standard_normal((rows, SIDE)).astype(dtype)}
        with ts.profile() as profile:
            (got,) = model.run(feed).values()
        assert_close(got, peer.run(None, feed)[0], 1e-2 if dtype is np.float16 else 1e-4)
        assert len(profile.launches) <= LAYERS * (1 if gpu == "webgpu" else 2)
    # Software WebGL adds a row to small textures.
    assert ts.memory().peak_bytes - before <= (1.15 if gpu == "webgpu" else 1.25) * path.stat().st_size


def test_a_table_of_few_bits_is_gathered_from_as_it_is(gpu, rng, tmp_path):
    (_,), weights = few_bits(rng, "t", zeros=True)
    weights = [numpy_helper.from_array(numpy_helper.to_array(x).reshape(SIDE, -1), x.name) for x in weights]
    node = helper.make_node(
        "GatherBlockQuantized", ["tb", "x", "ts", "tz"], ["y"], domain="com.microsoft", block_size=32
    )
    x, y = helper.make_tensor_value_info("x", TensorProto.INT64, [3]), helper.make_empty_tensor_value_info("y")
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(helper.make_graph([node], "g", [x], [y], weights), opset_imports=opsets, ir_version=10)
    onnx.save(model, path := tmp_path / "model.onnx")
    gc.collect()
    ts.clear_caches()
    before, feed = ts.memory().peak_bytes, {"x": np.array([5, -1, 300])}
    assert_close(ts.load(path).run(feed)["y"], onnxruntime.InferenceSession(path).run(None, feed)[0])
    assert ts.memory().peak_bytes - before <= 1.3 * path.stat().st_size
