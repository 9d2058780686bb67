"""The node cases that the onnx package generates: each passes or is refused by name, and none is wrong."""

import pickle
import warnings

import numpy as np
import pytest
from support import cached_file, sample

import twinshade as ts

onnx = pytest.importorskip("onnx")

TYPES = ("FLOAT", "FLOAT16", "BOOL", "INT8", "INT16", "INT32", "INT64", "UINT8", "UINT16", "UINT32")
LEFT_OUT = ("bernoulli", "training_dropout", "image_decoder", "tfidf")  # random, or not tensor arithmetic
REFUSED = (
    "test_dequantizepacked",
    "test_unpack_uint32",
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",
)


def is_in_scope(case):
    graph, types = case.model.graph, [getattr(onnx.TensorProto, name) for name in TYPES]
    return (
        all(value.type.tensor_type.elem_type in types for value in (*graph.input, *graph.output))
        and all(node.domain in ("", "ai.onnx") for node in graph.node)
        and not any(word in case.name for word in LEFT_OUT)
    )


def generate(path):
    from onnx.backend.test.case.node import collect_testcases

    def arrays(values):
        return [onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else np.asarray(x) for x in values]

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = filter(is_in_scope, collect_testcases(None))
    found = {case.name: (case.model.SerializeToString(), *map(arrays, case.data_sets[0])) for case in cases}
    path.write_bytes(pickle.dumps(found))


CASES = pickle.loads(cached_file(f"onnx-{onnx.__version__}-node-cases.pickle", generate).read_bytes())
WIDE = [name for name, (_, given, wanted) in CASES.items() if any(x.itemsize == 8 for x in (*given[:1], *wanted))]


def with_named_axes(content):
    model = onnx.load_from_string(content)
    for value in model.graph.input:
        for axis, dim in enumerate(value.type.tensor_type.shape.dim):
            dim.dim_param = f"{value.name}{axis}"
    return model.SerializeToString()


def run(name, folder, change=bytes, **options):
    content, inputs, _ = CASES[name]
    (folder / "model.onnx").write_bytes(change(content))
    model = ts.load(folder / "model.onnx", **options)
    return list(model.run({info.name: x for info, x in zip(model.inputs, inputs, strict=True)}).values())


@pytest.mark.parametrize("name", sample(name for name in CASES if not name.startswith(REFUSED)))
@pytest.mark.parametrize("change", [bytes, with_named_axes], ids=["fixed", "named"])
def test_node_case(backend, name, change, tmp_path):
    check(name, run(name, tmp_path, change))


@pytest.mark.parametrize("name", sample(name for name in WIDE if not name.startswith(REFUSED)))
def test_node_case_with_64_bits(way, name, tmp_path):
    check(name, run(name, tmp_path, with_named_axes, precision="exact"))


def check(name, outputs):
    for got, want in zip(outputs, CASES[name][2], strict=True):
        if want.dtype.kind == "f":
            rtol, atol = (1e-2, 2e-3) if want.dtype == np.float16 else (1e-3, 1e-5)
            largest = float(np.abs(want[np.isfinite(want)]).max(initial=1))
            np.testing.assert_allclose(got, want, rtol, atol * largest, strict=True)
        else:
            np.testing.assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize("name", [name for name in CASES if name.startswith(REFUSED)])
def test_refused_case(name, tmp_path):
    with ts.use_backend("cpu"), pytest.raises(ts.UnsupportedModelError):
        run(name, tmp_path)
