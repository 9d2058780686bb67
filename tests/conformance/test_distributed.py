"""A model over a local Dask cluster of two processes, one of which is killed on the way, and in this process."""

import os
import pickle
import signal
import time
from types import SimpleNamespace

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper, save
from pages import run_page
from PIL import Image
from support import assert_close

import twinshade as ts

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("dask.distributed")
da = pytest.importorskip("dask.array")

WEIGHTS = np.random.default_rng(0).standard_normal((6, 3), np.float32)


@pytest.fixture
def model(tmp_path):
    nodes = [helper.make_node("MatMul", ["x", "w"], ["y"]), helper.make_node("ArgMax", ["y"], ["best"], axis=1)]
    describe = helper.make_tensor_value_info
    outputs = [describe("y", TensorProto.FLOAT, ["n", 3]), describe("best", TensorProto.INT64, ["n", 1])]
    inputs = [describe("x", TensorProto.FLOAT, ["n", 6])]
    graph = helper.make_graph(nodes, "g", inputs, outputs, [numpy_helper.from_array(WEIGHTS, "w")])
    save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), tmp_path / "model.onnx")
    loaded = ts.load(tmp_path / "model.onnx")
    (tmp_path / "model.onnx").unlink()  # workers must not need the file
    return loaded


@pytest.fixture
def here():
    with dask.config.set(scheduler="synchronous"), ts.use_backend("cpu"):
        yield


def one_node(folder, kind, inputs=("x",), **attributes):
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names] for names in (inputs, "y")]
    graph = helper.make_graph([helper.make_node(kind, inputs, ["y"], **attributes)], "g", *ends)
    save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), folder / f"{kind}.onnx")
    return ts.load(folder / f"{kind}.onnx")


@pytest.fixture(params=["webgpu", "webgl"])
def client(request):
    settings = {"host": "127.0.0.1", "dashboard_address": None, "env": {"TWINSHADE_BACKEND": request.param}}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=2, **settings) as cluster,
        distributed.Client(cluster) as client,
    ):
        client.backend = request.param
        yield client


def test_every_item_comes_back_once_and_in_order(model, client, tmp_path, rng):
    def die_once(name):
        time.sleep(0.05)
        try:
            os.close(os.open(tmp_path / name, os.O_CREAT | os.O_EXCL))
        except FileExistsError:
            return
        os.kill(os.getpid(), signal.SIGKILL)

    def chunk_that_kills(chunk):
        if chunk[0, 0] == 40:
            die_once("first death")
        return chunk

    def read_that_kills(path):
        if path.endswith("item 9.npy"):
            die_once("second death")
        return np.load(path)

    def holdings():
        from twinshade import distributed
        from twinshade.runtime import runtime

        return len(distributed._loaded), [info.backend for info in runtime.runtimes]

    x = rng.standard_normal((83, 6), np.float32)
    x[:, 0] = np.arange(83)
    lazy = ts.distributed.map_model(model, da.from_array(x, (5, 6)).map_blocks(chunk_that_kills, meta=x[:0]))
    y, best = da.compute(*lazy)
    assert_close(y, x @ WEIGHTS)
    assert best.dtype == lazy[1].dtype == np.int64 and best[:, 0].tolist() == (x @ WEIGHTS).argmax(1).tolist()

    paths = [tmp_path / f"item {n}.npy" for n in range(20)]
    for n, path in enumerate(paths):
        np.save(path, x[n : n + 1])
    for read in (read_that_kills, None):
        results = ts.distributed.map_model(model, paths, read=read)
        assert_close(np.concatenate([y for y, _ in results]), x[:20] @ WEIGHTS)
    assert (tmp_path / "first death").exists() and (tmp_path / "second death").exists()
    held = list(client.run(holdings).values())
    assert (1, [client.backend]) in held and all(own in ((1, [client.backend]), (0, [])) for own in held)


def test_chained_models_are_each_loaded_once(here, tmp_path, monkeypatch, rng):
    loads = []
    monkeypatch.setattr(
        ts.distributed,
        "pickle",
        SimpleNamespace(dumps=pickle.dumps, loads=lambda content: loads.append(1) or pickle.loads(content)),
    )
    x = rng.standard_normal((11, 3), np.float32)
    y = da.from_array(x, 2)
    for kind in ("Exp", "Neg"):
        y = ts.distributed.map_model(one_node(tmp_path, kind), y)
    assert_close(y.compute(), -np.exp(x))
    assert len(loads) == 2


def test_a_reader_is_ignored_for_an_array(here, tmp_path):
    y = ts.distributed.map_model(one_node(tmp_path, "Neg"), da.ones((4, 3), dtype=np.float32), read=np.load)
    assert_close(y.compute(), -np.ones((4, 3)))


def test_a_reader_gets_absolute_paths_and_untouched_addresses(model, here, tmp_path, monkeypatch):
    seen = set()
    monkeypatch.chdir(tmp_path)
    ts.distributed.map_model(
        model, ["a.npy", "store://b/../c.npy"], read=lambda path: seen.add(path) or np.ones((1, 6))
    )
    assert seen == {str(tmp_path / "a.npy"), "store://b/../c.npy"}


def test_mistakes_are_named(model, here, tmp_path):
    x = da.ones((5, 6), chunks=3)
    for error, words, chosen, items, read in [
        (ts.ArgumentError, "Dask array or a list of paths", model, np.ones((2, 6)), None),
        (ts.ArgumentError, "must be a function", model, ["a.npy"], "npy"),
        (ts.ArgumentError, "no input", one_node(tmp_path, "Constant", (), value_float=1.0), ["a.npy"], None),
        (ts.ShapeError, "no first axis", one_node(tmp_path, "Transpose"), x, None),
        (ts.ShapeError, "no first axis", one_node(tmp_path, "ReduceMax", keepdims=0), x, None),
        (ts.TraceError, "list of files", one_node(tmp_path, "NonZero"), x, None),
    ]:
        with pytest.raises(error, match=words):
            ts.distributed.map_model(chosen, items, read=read)


def test_the_manual(tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", 3, 5, 5]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Neg", ["x"], ["y"])], "g", [x], [y])
    save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), "model.onnx")
    for name, colour in ("a.jpg", "black"), ("b.jpg", "white"):
        Image.new("RGB", (5, 5), colour).save(name)
    images = rng.standard_normal((40, 3, 5, 5), np.float32)
    with distributed.LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None) as cluster:
        page = run_page("production.md", ts=ts, scheduler=cluster.scheduler_address, images=images)
        page["client"].close()
    assert_close(page["logits"], -images)
    assert [float(result.mean()) for result in page["results"]] == [0, -1]
