"""What `ts.export` writes and refuses. tests/conformance/test_browser.py runs the results."""

import json
import os
import re

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper, save
from support import assert_close, run_python

import twinshade as ts
from twinshade.cli import main
from twinshade.exporting import VERSION, runtime_module

X = np.arange(6, dtype=np.float32).reshape(2, 3)
W = np.arange(12, dtype=np.float32).reshape(3, 4)
NAME = "<b>y</b> */ `é`\n#"


def record(folder, name="export.json"):
    return json.loads((folder / name).read_text())


def stored(folder, name, span):
    return np.frombuffer((folder / name).read_bytes()[span[0] :][: span[1]], np.float32)


def contents(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}


def described(tensors):
    return [(x["name"], x["dtype"], x["shape"]) for x in tensors]


@pytest.fixture
def model_file(tmp_path):
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", 3])
    y = helper.make_tensor_value_info(NAME, TensorProto.FLOAT, ["batch", 4])
    node = helper.make_node("MatMul", ["x", "w"], [NAME], name=NAME)
    graph = helper.make_graph([node], "g", [x], [y], [numpy_helper.from_array(W, "w")])
    save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def test_it_stores_weights_once_and_the_example_with_its_result(tmp_path):
    manifest = record(ts.export(lambda x, scale, axis: {"y": ts.sum(x @ W, axis=axis) * scale}, [X, 0.5, 0], tmp_path))
    assert described(manifest["inputs"]) == [("x", "float32", [2, 3]), ("scale", "float32", [])]
    assert described(manifest["outputs"]) == [("y", "float32", [4])]
    assert (tmp_path / "weights.bin").read_bytes() == W.tobytes()
    assert_close(stored(tmp_path, "example.bin", manifest["outputs"][0]["example"]), (X @ W).sum(0) / 2)


@pytest.mark.parametrize("target", ["webgpu", "webgl"])
def test_the_programs_are_those_of_python(target, tmp_path):
    def fn(x):
        return ts.nn.softmax(x @ W)

    plan = record(ts.export(fn, X, tmp_path), f"{target}.json")
    launches = ts.explain(fn, X, backend=target).launches
    assert [plan["programs"][launch["program"]] for launch in plan["launches"]] == [x.source for x in launches]


def test_a_float_that_decides_a_branch_is_fixed(tmp_path):
    manifest = record(ts.export(lambda rate, x: x * rate if rate > 0 else x, [0.5, X], tmp_path))
    assert described(manifest["inputs"]) == [("x", "float32", [2, 3])]


def test_it_asks_for_the_least_texture_that_suffices(tmp_path):
    ts.export(lambda x: x + 1, [np.zeros(4 * 2048**2 + 4, np.uint8)], tmp_path)
    assert record(tmp_path, "webgl.json")["limits"]["MAX_TEXTURE_SIZE"] == 4096
    with pytest.raises(ts.LimitError, match="too large for a browser"):
        ts.export(lambda x: ts.broadcast_to(x, (2**28,)) + 1, [X[0, :1]], tmp_path)


def test_it_opens_no_gpu(tmp_path):
    code = f"""
    import sys
    ts.export(lambda x: x @ ts.exp(ts.ones((3, 2))), [np.ones((2, 3))], {str(tmp_path)!r})
    assert not {{"wgpu", "moderngl"}} & set(sys.modules)
    """
    run_python(code, TWINSHADE_BACKEND="webgpu")


def test_the_runtime_is_small_and_stands_alone():
    module = runtime_module()
    assert len(module.encode()) < 20_000
    assert re.findall(r"^(?:import|export) \w+ \w+ \w+|^import", module, re.MULTILINE) == ["export async function load"]
    assert f"const VERSION = {VERSION};" in module


@pytest.mark.parametrize("arguments", [[X], {"x": X}, X, [X.tolist()]])
def test_a_models_names_appear_only_as_data(arguments, model_file, tmp_path):
    folder = ts.export(ts.load(model_file), arguments, tmp_path / "site")
    assert described(record(folder)["outputs"]) == [(NAME, "float32", [2, 4])]
    assert [name for name, content in contents(folder).items() if b"<b>y" in content] == ["export.json"]


def test_the_command(model_file, tmp_path, capsys):
    assert main(["export", str(model_file), "-o", str(tmp_path / "a" / "b"), "--shape", "batch=5"]) == 0
    assert described(record(tmp_path / "a" / "b")["inputs"]) == [("x", "float32", [5, 3])]
    assert main(["export", str(model_file), "-o", str(model_file)]) == 2
    assert "not a directory" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("fn", "error", "message"),
    [
        (ts.nonzero, ts.TraceError, "nonzero depends on the data"),
        (ts.unique_values, ts.TraceError, "unique_values depends on the data"),
        (lambda x: x[x > 0], ts.TraceError, "flatnonzero depends on the data"),
        (lambda x: x if x.sum() > 0 else -x, ts.TraceError, "greater|less"),
        (lambda x: "text", ts.ArgumentError, "must return arrays"),
        (lambda x, y: x, ts.ArgumentError, "missing a required argument: 'y'"),
        (None, ts.ArgumentError, "must be a function"),
    ],
)
def test_a_refusal_writes_nothing(fn, error, message, tmp_path):
    with pytest.raises(error, match=message):
        ts.export(fn, [X], tmp_path / "a" / "b")
    assert not contents(tmp_path)


def test_a_model_needs_each_of_its_inputs(model_file, tmp_path):
    for arguments in ([], {"z": X}, [W]):
        with pytest.raises(ts.InputError, match="'x'"):
            ts.export(ts.load(model_file), arguments, tmp_path / "site")


def test_it_replaces_an_earlier_export_and_leaves_other_files(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    before = contents(ts.export(ts.exp, [X], tmp_path))
    after = contents(ts.export(ts.sin, [X], tmp_path))
    assert (after.keys(), after["notes.txt"]) == (before.keys(), b"mine")
    assert after["webgl.json"] != before["webgl.json"]


@pytest.mark.parametrize("name", ["index.html", "weights.bin", "export.json"])
@pytest.mark.parametrize("was_exported", [False, True])
def test_it_never_overwrites_the_users_files(name, was_exported, tmp_path):
    if was_exported:
        ts.export(ts.exp, [X], tmp_path)
    (tmp_path / name).write_text("{}")
    before = contents(tmp_path)
    with pytest.raises(FileExistsError, match=name):
        ts.export(ts.sin, [X], tmp_path)
    assert contents(tmp_path) == before


def test_a_kill_at_any_moment_would_leave_files_of_one_export(tmp_path, monkeypatch):
    def files():
        return {(path.name, path.read_bytes()) for path in tmp_path.iterdir() if path.is_file()}

    ts.export(ts.exp, [X], tmp_path)
    before, moments, replace = files(), [], os.replace
    monkeypatch.setattr(os, "replace", lambda *paths: replace(*paths) or moments.append(files()))
    ts.export(ts.sin, [W], tmp_path)
    assert len(moments) > 2
    for left in filter(None, moments):
        assert (left <= before or left <= files()) and "export.json" in dict(left)


@pytest.mark.parametrize("was_exported", [False, True])
def test_an_interrupted_export_is_undone(was_exported, tmp_path, monkeypatch):
    if was_exported:
        ts.export(ts.exp, [X], tmp_path)
    before, replace = contents(tmp_path), os.replace

    def interrupt(source, target):
        if target == tmp_path / "weights.bin":
            monkeypatch.setattr(os, "replace", replace)
            raise KeyboardInterrupt
        replace(source, target)

    monkeypatch.setattr(os, "replace", interrupt)
    with pytest.raises(KeyboardInterrupt):
        ts.export(ts.sin, [X], tmp_path)
    assert contents(tmp_path) == before
