"""What `ts.export` writes and refuses. tests/conformance/test_browser.py runs the results."""

import json
import os
import re
import shutil

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper, save
from pages import run_page
from support import ROOT, assert_close, run_python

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
    assert len(module.encode()) < 34_000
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


def test_the_command_takes_lengths_and_state(tmp_path, capsys):
    shapes = {"x": ["rows", 3], "past.0": [3], "y": ["rows", 3], "present.0": [3]}
    infos = [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in shapes.items()]
    nodes = [helper.make_node("Add", ["x", "past.0"], ["y"]), helper.make_node("Exp", ["past.0"], ["present.0"])]
    graph = helper.make_graph(nodes, "g", infos[:2], infos[2:])
    save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), tmp_path / "model.onnx")
    command = ["export", str(tmp_path / "model.onnx"), "-o", str(tmp_path / "site"), "--shape", "rows=5"]
    assert main([*command, "--dynamic", "rows", "--state", "past=present"]) == 0
    assert "length 'rows': from 1 to 8" in capsys.readouterr().out
    manifest = record(tmp_path / "site")
    assert described(manifest["inputs"] + manifest["outputs"]) == [(name, "float32", ["rows", 3]) for name in "xy"]
    assert_close(stored(tmp_path / "site", "example.bin", manifest["state"][0]["example"]), np.ones(3))
    assert main([*command, "--state", "past"]) == 2
    assert "h=next_h" in capsys.readouterr().err


@pytest.mark.parametrize("dynamic", [True, "batch", ["batch"], {"x": 0}, {0: -2}])
def test_ways_to_free_a_models_axis(dynamic, model_file, tmp_path):
    manifest = record(ts.export(ts.load(model_file), [X], tmp_path / "site", dynamic=dynamic))
    assert described(manifest["outputs"]) == [(NAME, "float32", ["batch", 4])]


def test_axes_that_a_model_does_not_offer(model_file, tmp_path):
    for dynamic, message in (("rows", r"named axes are \['batch'\]"), ({"x": 1}, "fixes it at 3"), ({"z": 0}, "'z'")):
        with pytest.raises(ts.ArgumentError, match=message):
            ts.export(ts.load(model_file), [X], tmp_path / "site", dynamic=dynamic)


def test_plans_for_all_lengths_share_their_weights(tmp_path):
    def fn(x):
        return x @ ts.exp(W) if x.shape[0] > 40 else -x @ ts.exp(W)

    manifest = record(ts.export(fn, [np.ones((100, 3))], tmp_path, dynamic={"x": {0: "n"}}))
    assert manifest["lengths"] == [{"name": "n", "min": 1, "max": 128}]
    assert [variant["ranges"] for variant in manifest["variants"]] == [[[2, 128]], [[2, 40]], [[1, 1]]]
    assert_close(np.fromfile(tmp_path / "weights.bin", np.float32), np.exp(W).ravel())


def test_a_jitted_function_brings_its_lengths_unless_told_others(tmp_path):
    class Layer:
        @ts.jit(dynamic={"x": {0: "n"}})
        def apply(self, x):
            return x + 1

    for dynamic, shape in ((None, ["n", 3]), ({}, [2, 3]), ({0: {1: "m"}}, [2, "m"])):
        assert record(ts.export(Layer().apply, [X], tmp_path, dynamic=dynamic))["outputs"][0]["shape"] == shape


def test_a_float_that_one_length_needs_is_fixed_for_all(tmp_path):
    def fn(x, rate):
        return x * rate if x.shape[0] > 1 or rate > 0 else x

    assert [x["name"] for x in record(ts.export(fn, [X, 0.5], tmp_path, dynamic={0: 0}))["inputs"]] == ["x"]


@pytest.mark.parametrize("target", ["webgpu", "webgl"])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_writing_a_slot_of_state_needs_no_second_copy_and_no_pass_over_it(dtype, target, tmp_path):
    def write(cache, place, row):
        cache[place] = row
        return cache

    def cost(slots):
        cache = np.zeros((slots, 64), dtype)
        plans = record(ts.export(write, [cache, np.int32(0), cache[0]], tmp_path, state={0: 0}), f"{target}.json")
        (plan,) = plans["variants"]
        assert record(tmp_path)["variants"][0]["operands"][plan["results"][0]["buffer"]] == {"state": 0}
        assert not (tmp_path / "weights.bin").read_bytes()
        others = [buffer for n, buffer in enumerate(plan["buffers"]) if n != plan["results"][0]["buffer"]]
        return others, [launch.get("points") or launch["grid"] for launch in plans["launches"]]

    assert cost(64) == cost(4096)


def test_a_loops_body_is_exported_once(tmp_path):
    def count_launches(trips):
        folder = ts.export(lambda x: ts.fori_loop(0, trips, lambda i, x: ts.sin(x) + i, x), [X], tmp_path)
        assert record(folder)["readBacks"] == []
        return len(record(folder, "webgl.json")["launches"])

    assert count_launches(3) == count_launches(3000)


@pytest.mark.parametrize(
    ("fn", "options", "message"),
    [
        (lambda x, y: x, {"dynamic": [0]}, "export: dynamic is a dict"),
        (lambda x, y: x, {"dynamic": {"x": 2}}, "an array with the axes"),
        (lambda x, y, z=1: x, {"dynamic": {"z": True}}, r"the example has \(x, y\)"),
        (lambda x, y: x, {"dynamic": {"x": {0: "n"}, "y": {0: "n"}}}, "'n' is 100 in 'y', but 2 before"),
        (lambda x, y: y * np.arange(y.shape[0])[:, None], {"dynamic": {"y": 0}}, "too many plans.*needs its value"),
        (lambda x, y: [x] * x.shape[0], {"dynamic": {"x": 0}}, "every length must give the same outputs"),
        (lambda x, y: x, {"state": ["x"]}, "state is a dict"),
        (lambda x, y: x, {"state": {"z": 0}}, "state names 'z'"),
        (lambda x, y: x, {"state": {"x": 0, 0: 0}}, "names 'x' twice"),
        (lambda x, y: (x, y), {"state": {"x": 2}}, r"output '2', but there are only \['0', '1'\]"),
        (lambda x, y: x > 0, {"state": {"x": 0}}, r"'x' is float32 \(2, 3\), and the output 'output' is bool"),
        (lambda x, y: ts.concat([x, y]), {"state": {"x": 0}, "dynamic": {"y": 0}}, "a shape that varies"),
        (lambda x, y: x, {"state": {"x": 0}, "dynamic": {"x": 0}}, "cannot be dynamic too"),
    ],
)
def test_wrong_lengths_and_state(fn, options, message, tmp_path):
    with pytest.raises((ts.ArgumentError, ts.TraceError), match=message):
        ts.export(fn, [X, np.ones((100, 3))], tmp_path / "site", **options)
    assert not contents(tmp_path)


@pytest.mark.parametrize(("example", "axes"), [(0, True), (X[:0], 0)])
def test_an_example_of_length_0_sets_no_capacity(example, axes, tmp_path):
    with pytest.raises(ts.ArgumentError, match="give the largest"):
        ts.export(lambda x: x, [example], tmp_path, dynamic={"x": axes})


def test_it_replaces_an_export_of_the_first_version(tmp_path):
    shutil.copytree(ROOT / "tests" / "released" / "export", tmp_path, dirs_exist_ok=True)
    assert record(ts.export(ts.exp, [X], tmp_path))["version"] == VERSION


def test_the_page_on_export(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page("export.md")
    assert described(record(tmp_path / "site")["state"]) == [("cache", "float32", [4096, 64])]


@pytest.mark.parametrize(
    ("fn", "error", "message"),
    [
        (ts.nonzero, ts.TraceError, "nonzero depends on the data"),
        (ts.unique_values, ts.TraceError, "unique_values depends on the data"),
        (lambda x: x[x > 0], ts.TraceError, "the function depends on the data: the result of greater"),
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
