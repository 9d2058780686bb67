"""`twinshade run`, `shader` and `parity MODEL`."""

import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from small_models import Graph, dense_graph, write_onnx
from support import assert_close

import twinshade as ts
from twinshade.cli import main
from twinshade.importers import registry


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ts.use_backend("cpu"):
        yield


def run(*arguments):
    assert main(["run", *map(str, arguments), "-o", "result.npz"]) == 0
    return dict(np.load("result.npz"))


def passing(folder, shape, dtype="float32", name="y"):
    graph = Graph()
    return graph.write(folder, graph.add("Identity", graph.input("x", shape, dtype), name=name))


def test_run_on_arrays(tmp_path, rng, capsys):
    path, reference = dense_graph(tmp_path)
    x = rng.standard_normal((5, 3))
    np.save("x.npy", x)
    np.savez("x.npz", x=x)
    for given in (["x.npy"], ["-i", "x=x.npy"], ["--input", "x.npz"]):
        assert_close(run(path, *given)["y"], reference(x))
    assert "y: float32 [5, 4], from 0" in capsys.readouterr().out


def test_run_on_random_inputs(tmp_path):
    path = write_onnx(tmp_path / "model.onnx", "g (float[N, L] a, int64[N, L] b) => (float[N, L] y) { y = Relu(a) }")
    assert run(path)["y"].shape == (1, 32)
    assert run(path, "--shape", "L=5")["y"].shape == (1, 5)
    assert run(path, "--shape", "a=2,7", "--node", "b")["b"].shape == (2, 7)


def test_run_keeps_earlier_outputs(tmp_path):
    path, _ = dense_graph(tmp_path)
    assert main(["run", str(path)]) == main(["run", str(path)]) == 0
    assert sorted(file.name for file in tmp_path.glob("*.npz")) == ["outputs-1.npz", "outputs.npz"]


def test_run_on_pictures(tmp_path, rng):
    grey = rng.integers(0, 256, (4, 6), np.uint8)
    turned = Image.Exif()
    turned[0x0112] = 6
    Image.fromarray(grey).save("grey.png")
    Image.fromarray(grey).convert("RGBA").save("alpha.png")
    Image.fromarray(grey.astype(np.uint16) * 257).save("deep.png")
    Image.fromarray(np.rot90(grey)).save("turned.png", exif=turned)
    last, first = passing(tmp_path / "last", (1, None, None, 3), "int32"), passing(tmp_path / "first", (1, 3, 4, 6))
    for picture in ("grey.png", "alpha.png", "deep.png", "turned.png"):
        assert_close(run(last, picture)["y"], np.dstack([grey] * 3)[None].astype(int))
        assert_close(run(first, picture, "--pixels", "signed")["y"], np.stack([grey] * 3)[None] / 127.5 - 1)
    assert run(passing(tmp_path / "small", (2, 2, 1)), "alpha.png")["y"].shape == (2, 2, 1)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (["model.json"], "picture"),
        (["z=x.npy"], "no input 'z'"),
        (["bad.npy"], "bad.npy"),
        (["--shape", "x=a"], "whole"),
    ],
)
def test_bad_inputs_are_one_line(given, message, tmp_path, capsys):
    np.save("x.npy", np.ones(3))
    np.save("bad.npy", np.array([print]))
    assert main(["run", str(passing(tmp_path, (1, 2, 2, 3))), *given]) == 2
    assert message in capsys.readouterr().err


def test_names_stay_text(tmp_path, capsys):
    name = "[/bold]\x1b[2J"
    assert list(run(passing(tmp_path, (1,), name=name))) == [name]
    assert "[/bold]\\x1b[2J" in capsys.readouterr().out


def test_shader(tmp_path):
    assert main(["shader", str(dense_graph(tmp_path)[0]), "-o", "programs"]) == 0
    (glsl,), (wgsl,) = (list((tmp_path / "programs").glob(f"*matmul*.{suffix}")) for suffix in ("glsl", "wgsl"))
    assert "void main" in glsl.read_text() and "@compute" in wgsl.read_text()


def test_shader_of_a_model_with_several_plans(tmp_path, capsys):
    graph = Graph()
    path = graph.write(tmp_path, graph.add("Where", graph.add("Greater", graph.input("x", (5,)), 0.5)))
    assert main(["shader", str(path), "--backend", "webgl"]) == 0
    assert "void main" in capsys.readouterr().out


def test_parity_names_the_first_node_that_diverges(tmp_path, capsys, monkeypatch):
    assert main(["parity", str(dense_graph(tmp_path)[0])]) == 0
    monkeypatch.setattr(registry, "_registered", {"onnx": {}, "tfjs": {}})
    ts.register_op("tfjs", "Fickle")(lambda x: x + float(ts.current_device().backend == "webgl"))
    graph = Graph()
    odd = graph.add("Fickle", graph.add("Exp", graph.input("x", (3,))), name="culprit")
    assert main(["parity", str(graph.write(tmp_path, graph.add("Neg", odd)))]) == 1
    assert "in node 'culprit'" in capsys.readouterr().out


def test_names_reach_a_pipe_whatever_the_code_page(tmp_path):
    """Windows gives a pipe the system's own, which lacks most characters."""
    path = passing(tmp_path, [2], name="出力")
    command = [sys.executable, "-m", "twinshade", "run", str(path), "--backend", "cpu"]
    done = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr
    assert "出力: float32 [2]" in done.stdout.decode("utf-8")
