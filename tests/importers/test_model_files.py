"""Model files as they come: found, told apart, and refused with the cause when they are damaged."""

import contextlib
import json
import os
import pickle
import random
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from small_models import Graph, dense_graph, edit, layer, write_layers, write_onnx
from support import assert_close, link

import twinshade as ts
from twinshade.importers import limits

X = np.arange(6, dtype=np.float32).reshape(2, 3)
PRODUCT = "g (float[N, 3] x) => (float[N, 2] y) { h = MatMul(x, w) y = Softmax<axis=1>(h) }"
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n"


@pytest.fixture(autouse=True)
def cpu():
    with ts.use_backend("cpu"):
        yield


def name_shard(path, name):
    return edit(path, lambda document: document["weightsManifest"][0].update(paths=[name]))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_model_json_from_another_machine(encoding, tmp_path):
    path, reference = dense_graph(tmp_path / "mes modèles [1]")
    text = json.dumps(json.loads(path.read_text()), indent=2, sort_keys=True)
    path.write_bytes(text.replace("\n", "\r\n").encode(encoding))
    for source in (path, str(path.parent)):
        assert_close(ts.load(source)(X), reference(X))


def test_a_model_pickles_with_its_files(tmp_path):
    path, reference = dense_graph(tmp_path)
    product = write_onnx(tmp_path / "a.onnx", "g (float[N, 3] x) => (float[N, 2] y) { y = MatMul(x, w) }", w=X.T)
    for model, wanted in ((ts.load(path), reference(X)), (ts.load(product), X @ X.T)):
        assert_close(model(X), wanted)
        assert_close(pickle.loads(pickle.dumps(model))(X), wanted)


def test_the_content_tells_the_format(tmp_path):
    path, _ = dense_graph(tmp_path)
    assert ts.load(path.rename(tmp_path / "graph.onnx")).format == "tfjs graph"
    assert ts.load(write_onnx(tmp_path / "a.onnx", PRODUCT, w=X.T).rename(tmp_path / "model.json")).format == "onnx"


def test_folders(tmp_path):
    with pytest.raises(ts.ModelNotFoundError, match="holds no"):
        ts.load(tmp_path)
    (tmp_path / "config.json").write_text("{}")
    dense_graph(tmp_path)[0].rename(tmp_path / "face.json")
    assert ts.load(tmp_path).format == "tfjs graph"
    write_onnx(tmp_path / "hand.onnx", PRODUCT, w=X.T)
    with pytest.raises(ts.ModelError, match=r"several models.*face.json, hand.onnx"):
        ts.load(tmp_path)
    with pytest.raises(FileNotFoundError, match="absent"):
        ts.load(tmp_path / "absent")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (POINTER, "Git LFS pointer"),
        (b"\n<!DOCTYPE html><html>", "HTML page"),
        (b"\x1c\0\0\0TFL3", "TensorFlow Lite.*tf2onnx"),
        (b"\x89HDF\r\n", "Keras.*tensorflowjs_converter"),
        (b"PK\x03\x04", "PyTorch.*torch.onnx.export"),
        (pickle.dumps(print), "pickle.*torch.onnx.export"),
        (b"\x02\0\0\0\0\0\0\0{}", "safetensors"),
        (b"hello", "neither an ONNX file nor"),
        (b'{"hidden_size": 384}', "no modelTopology"),
        (b'{"modelTopology": {"no', "truncated"),
        (b"[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_that_are_not_models(content, message, tmp_path):
    (tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(ts.TwinshadeError, match=message):
        ts.load(tmp_path)


def test_a_truncated_onnx_file(tmp_path):
    path = write_onnx(tmp_path / "model.onnx", PRODUCT, w=X.T)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ts.ModelError, match="truncated"):
        ts.load(path)


@pytest.mark.parametrize(("content", "message"), [(None, "missing"), (b"\0" * 63, "truncated"), (POINTER, "Git LFS")])
def test_a_bad_shard(content, message, tmp_path):
    path, _ = dense_graph(tmp_path)
    (tmp_path / "shard0.bin").unlink()
    if content:
        (tmp_path / "shard0.bin").write_bytes(content)
    with pytest.raises(ts.ModelError, match=f"shard0.bin.*{message}"):
        ts.load(path)


@pytest.mark.parametrize("name", ["../other.bin", "a/../../other.bin", "..\\other.bin", "{}/other.bin", "link.bin"])
def test_weights_outside_the_folder(name, tmp_path):
    path, _ = dense_graph(tmp_path / "model")
    (path.parent / "shard0.bin").rename(tmp_path / "other.bin")
    if name == "link.bin":
        link(path.parent / name, tmp_path / "other.bin")
    with pytest.raises(ts.ModelError, match="outside the model's folder"):
        ts.load(name_shard(path, name.format(tmp_path)))


def test_a_missing_package_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(ImportError, match=r"huggingface-hub.*pip install .twinshade\[models\]"):
        ts.load("hf://me/net")


def test_a_cycle(tmp_path):
    graph = Graph()
    graph.add("Relu", graph.add("AddV2", graph.input("x", ()), "b", name="a"), name="b")
    with pytest.raises(ts.ModelError, match=r"cycle: '[ab]' -> '[ab]' -> "):
        ts.load(graph.write(tmp_path, "b"))


def test_unsupported_ops_are_listed_at_once(tmp_path):
    graph = Graph()
    inner = graph.function("inner", ["x"], lambda x: [graph.add("HashTableV2", x)])
    called = graph.add("PartitionedCall", graph.add("StringSplit", graph.input("x", ())), f=inner)
    with pytest.raises(ts.UnsupportedModelError, match="HashTableV2, StringSplit, _FusedMatMul fused with Odd"):
        ts.load(graph.write(tmp_path, graph.add("_FusedMatMul", called, called, fused_ops=["Odd"])))


@pytest.mark.parametrize(("shape", "message"), [([2**20] * 2, "limit"), ([2**30], "truncated"), ([-1], "negative")])
def test_a_declared_size_is_checked_first(shape, message, tmp_path):
    path = edit(dense_graph(tmp_path)[0], lambda model: model["weightsManifest"][0]["weights"][0].update(shape=shape))
    with pytest.raises(ts.TwinshadeError, match=message):
        ts.load(path)


def test_a_long_chain_needs_no_recursion(tmp_path):
    graph = Graph()
    x = graph.input("x", (2, 3))
    for _ in range(3000):
        x = graph.add("Identity", x)
    graph.nodes.reverse()
    assert_close(ts.load(graph.write(tmp_path, x))(X), X)


def _graph_to_damage(folder):
    graph = Graph()
    image = graph.add("Reshape", graph.input("x", (None, 3)), [1, -1, 3, 1])
    y = graph.add("Conv2D", image, np.ones((2, 2, 1, 2)), strides=[1, 1, 1, 1], padding="SAME")
    body = lambda i, y: [graph.add("AddV2", i, 1), graph.add("Tanh", y)]  # noqa: E731
    _, y = graph.loop("while", [0, y], [], lambda i, y: graph.add("Less", i, 2), body)
    return graph.write(folder, graph.add("Unpack", y, axis=3, num=2) + ":1")


def _layers_to_damage(folder):
    layers = [
        layer("InputLayer", "x", batch_input_shape=[None, 3]),
        layer("RepeatVector", "steps", "x", n=2),
        layer("SimpleRNN", "rnn", "steps", use_bias=False, activation="tanh"),
        layer("Concatenate", "y", "x", "rnn", axis=1),
    ]
    model = layer("Functional", "model", layers=layers, input_layers=[["x", 0, 0]], output_layers=[["y", 0, 0]])
    return write_layers(folder, model, {"rnn/kernel": np.eye(3), "rnn/recurrent_kernel": np.eye(3)})


def _onnx_to_damage(folder):
    text = """g (float[N, 3] x) => (float[N, 2] y) <int64[2] shape = {-1, 2}, bool flag = {1}> {
        h = Gemm<transB=1>(x, w) r = Reshape(h, shape)
        y = If(flag) <then_branch = a () => (float[N, 2] p) { p = Softmax<axis=1>(r) },
                      else_branch = b () => (float[N, 2] q) { q = Neg(r) }> }"""
    return write_onnx(folder / "model.onnx", text, w=X)


def _places(tree):
    for key, item in tree.items() if isinstance(tree, dict) else enumerate(tree) if isinstance(tree, list) else ():
        yield tree, key
        yield from _places(item)


def _damaged(content, rng):
    if not content.startswith(b"{") or rng.random() < 0.1:
        at = rng.randrange(len(content))
        return content[:at] + rng.choice(
            [b"", rng.randbytes(1) + content[at + 1 :], content[at + 1 :]][rng.random() < 0.9 :]
        )
    document = json.loads(content)
    places = list(_places(document))
    (parent, key), (other, other_key) = rng.choice(places), rng.choice(places)
    if rng.random() < 0.2:
        del parent[key]
    else:
        borrowed = json.loads(json.dumps(other[other_key]))
        parent[key] = rng.choice([None, -1, 0, 2**40, "9999999999", 1e400, "", [], {}, [[]], True, borrowed, borrowed])
    return json.dumps(document).encode()


@pytest.mark.parametrize("write", [_graph_to_damage, _layers_to_damage, _onnx_to_damage])
def test_damaged_models_give_a_result_or_our_own_error(write, tmp_path, monkeypatch):
    """TWINSHADE_FUZZ sets the number of copies. The limit on trips caps the time."""
    monkeypatch.setattr(limits, "MAX_TRIPS", 20)
    path, rng, outcomes = Path(write(tmp_path)), random.Random(0), []
    content = path.read_bytes()
    ts.load(path).run({"x": X})
    with contextlib.ExitStack() as stack:
        tracemalloc.start()
        stack.callback(tracemalloc.stop)
        for _ in range(int(os.environ.get("TWINSHADE_FUZZ", "100"))):
            path.write_bytes(_damaged(content, rng))
            try:
                model = ts.load(path)
                outcomes.append((str(model), model.run({"x": X})))
            except ts.TwinshadeError:
                outcomes.append(None)
        assert tracemalloc.get_traced_memory()[1] < 2**27
    assert any(outcomes) and not all(outcomes)
