"""What every loaded model does, whatever its format."""

import gc
import pickle
import runpy
import shutil
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version

import numpy as np
import pytest
from small_models import Graph, dense_graph, layer, write_layers, write_onnx
from support import ROOT, assert_close

import twinshade as ts
from twinshade.importers import registry

X = np.arange(6, dtype=np.float32).reshape(2, 3) - 2


@pytest.fixture(autouse=True)
def cpu_unless_chosen():
    with ts.use_backend("cpu"):
        yield


@pytest.fixture
def dense(tmp_path):
    path, reference = dense_graph(tmp_path)
    return ts.load(path), reference


def transfers(profile, kind):
    return [transfer.nbytes for transfer in profile.transfers if transfer.kind == kind]


def test_inputs_outputs_and_summary(dense):
    model, _ = dense
    assert model.inputs == (("x", (None, 3), np.float32),)
    assert model.outputs == (("y", (None, 4), np.float32),)
    assert all(text in str(model) for text in ("x: float32 [?, 3]", "y: float32 [?, 4]", "16 weights", "1 MatMul"))


def test_names(dense):
    model, reference = dense
    results = model.run({"x:0": X}, ["y:0", "output_0", "product", "x"])
    assert list(results) == ["y:0", "output_0", "product", "x"]
    assert_close(results["y:0"], reference(X))
    assert_close(results["output_0"], reference(X))
    assert results["product"].min() < 0
    assert np.array_equal(results["x"], X) and not np.shares_memory(results["x"], X)


@pytest.mark.parametrize(
    "x",
    [X.astype(np.float64), X.tolist(), X.astype(int), np.asfortranarray(X), X.repeat(2, 1)[:, ::2], X.astype(">f4")],
)
def test_inputs_as_they_come(x, dense):
    model, reference = dense
    assert_close(model.run({"x": x})["y"], reference(X))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.run({}), r"missing: x: float32 \[\?, 3\]"),
        (lambda model: model.run({"input": X}), "no input 'input'; it takes 'x'"),
        (lambda model: model.run({"x": X, "x:0": X}), "given twice"),
        (lambda model: model.run({"x": X.T}), r"'x' has shape \(3, 2\), but the model takes \[\?, 3\]"),
        (lambda model: model.run({"x": X[0]}), "batch axis"),
        (lambda model: model.run({"x": [[1], [1, 2]]}), "not rectangular"),
        (lambda model: model.run({"x": "cat.jpg"}), "must hold numbers"),
        (lambda model: model.run(X), "takes a dict"),
        (lambda model: model.run({"x": X}, "produce"), "did you mean 'product'"),
        (lambda model: model(X, X), "one array for each"),
    ],
)
def test_wrong_inputs(call, message, dense):
    with pytest.raises(ts.InputError, match=message):
        call(dense[0])


def test_declared_dtypes(backend, tmp_path):
    text = (
        "g (int64[N] n, float16[N] h) => (int64[N] twice, double[N] wide) { twice = Add(n, n) wide = Cast<to=11>(h) }"
    )
    model = ts.load(write_onnx(tmp_path / "model.onnx", text))
    twice, wide = model.run({"n": [1.0, -2.0], "h": [0.1, 2]}).values()
    assert (twice.dtype, twice.tolist()) == (np.int64, [2, -4])
    assert (wide.dtype, wide.tolist()) == (np.float64, [float(np.float16(0.1)), 2])
    with pytest.raises(ts.InputError, match=r"cannot hold its value 1\.5"):
        model.run({"n": [1.5], "h": [0]})


def test_a_model_composes(dense, backend):
    model, reference = dense
    assert_close(ts.jit(lambda x: model(x * 2) + 1)(X), reference(X * 2) + 1)
    slope = (reference(X + np.float32([0.01, 0, 0])) - reference(X)).sum(1) / 0.01
    assert_close(ts.grad(lambda x: ts.sum(model(x)))(X)[:, 0], slope, atol=1e-3)
    assert len(ts.explain(model, X).launches) == 1


def test_weights_go_up_once_for_all_shapes(gpu, rng, tmp_path):
    w, graph = rng.standard_normal((64, 64), np.float32), Graph()
    model = ts.load(
        graph.write(tmp_path, graph.add("MatMul", graph.input("x", (None, 64)), w, name="y", transpose_b=True))
    )
    with ts.profile() as profile:
        for rows in (1, 2, 3, 1):
            assert_close(model.run({"x": w[:rows]})["y"], w[:rows] @ w.T)
    assert transfers(profile, "upload").count(w.nbytes) == 1


def test_an_input_that_decides_a_shape_counts_by_value(backend, tmp_path):
    text = """g (float[6] x, int64[1] rows, int64[1] end) => (float[M, N] y)
        <int64[1] rest = {-1}, int64[1] one = {1}> {
        shape = Concat<axis=0>(rows, rest) table = Reshape(x, shape) y = Slice(table, one, end) }"""
    model = ts.load(write_onnx(tmp_path / "model.onnx", text))
    for rows, end in ((2, 2), (3, 2**63 - 1), (3, 2), (2, 2)):
        with ts.profile() as profile:
            got = model.run({"x": X.ravel(), "rows": [rows], "end": [end]})["y"]
        assert_close(got, X.reshape(rows, -1)[1:end])
        assert len(profile.launches) == len(transfers(profile, "download")) == 1


def test_errors_name_their_node(tmp_path):
    graph = Graph()
    model = ts.load(graph.write(tmp_path, graph.add("Reshape", graph.input("x", (None,)), [2, 2], name="fold")))
    with pytest.raises(ts.ShapeError, match=r"node 'fold' \(Reshape\)"):
        model.run({"x": [1, 2, 3]})


def test_threads_share_a_model(dense, gpu):
    model, reference = dense

    def work(seed):
        x = np.random.default_rng(seed).standard_normal((1 + seed % 2, 3))
        with ts.use_backend(gpu):
            assert_close(model.run({"x": x})["y"], reference(x))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(32)))


def test_a_pickle_needs_no_files_and_no_device(dense, gpu, tmp_path):
    model, reference = dense
    before = pickle.dumps(model)
    model.run({"x": X})
    shutil.rmtree(tmp_path)
    assert pickle.dumps(model) == before
    assert_close(pickle.loads(before).run({"x": X})["y"], reference(X))


def test_dropping_a_model_frees_its_memory(gpu, tmp_path):
    gc.collect()
    model, before = ts.load(dense_graph(tmp_path)[0]), ts.memory().live_bytes
    model.run({"x": X})
    assert ts.memory().live_bytes > before
    del model
    assert ts.memory().live_bytes == before


def test_float16_halves_the_memory(gpu, rng, tmp_path):
    w, x, graph = rng.standard_normal((256, 256), np.float32) / 16, rng.standard_normal((8, 256)), Graph()
    hidden = graph.add("Relu", graph.add("MatMul", graph.input("x", (8, 256)), w))
    path = graph.write(tmp_path, graph.add("MatMul", hidden, w, name="y", transpose_b=True))
    models, held = [ts.load(path), ts.load(path, precision="float16")], []
    gc.collect()
    for model in models:
        before = ts.memory().live_bytes
        assert_close(model.run({"x": x})["y"], (x @ w).clip(0) @ w.T, atol=1e-3)
        held.append(ts.memory().live_bytes - before)
    assert held[1] == held[0] // 2


def test_float16_survives_masks_and_squares(backend, tmp_path):
    graph, mask = Graph(), np.zeros((32, 64), np.float32)
    mask[0], mask[1, 1:] = np.finfo(np.float32).min, -1e9
    x = graph.input("x", (32, 64))
    shares = graph.add("Softmax", graph.add("AddV2", x, mask))
    power = graph.add("Mean", graph.add("Square", x), [1])
    model = ts.load(graph.write(tmp_path, shares, power), precision="float16")
    results = model.run({"x": np.full((32, 64), -300)})
    assert_close(results[shares][:2], [np.full(64, 1 / 64), np.eye(64)[0]])
    assert_close(results[power], np.full(32, 90_000.0))


def test_users_own_ops(backend, tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "_registered", {"onnx": {}, "tfjs": {}})
    ts.register_op("tfjs", "Scale")(lambda x, shift, factor: x * factor + shift)
    ts.register_op("onnx", "Scale")(lambda x, shift, factor: x * factor + shift)
    graph = Graph()
    sequential = layer("Sequential", "model", layers=[layer("Scale", "own", factor=3.0)])
    text = "g (float[2, 3] x) => (float[2, 3] y) <float one = {1}> { y = Scale<factor=3.0>(x, one) }"
    for path in (
        graph.write(tmp_path / "graph", graph.add("Scale", graph.input("x", (2, 3)), 1.0, factor=3.0)),
        write_layers(tmp_path / "layers", sequential, {"own/shift": 1.0}),
        write_onnx(tmp_path / "model.onnx", text),
    ):
        assert_close(ts.load(path)(X), X * 3 + 1)


def test_the_table_of_supported_ops_is_true():
    page = runpy.run_path(str(ROOT / "scripts/supported_ops.py"))["page"]()
    written = (ROOT / "docs/supported-ops.md").read_text(encoding="utf-8")
    if f"with onnx {version('onnx')}," not in written:  # another release defines other functions
        written, page = (text[text.index("## TF.js") :] for text in (written, page))
    assert written == page, "run: python scripts/supported_ops.py > docs/supported-ops.md"
