"""How release 0.1.0 wrote the files beside this one. They stand for users' files, so they are never written again."""

import contextlib
import functools
import os
import pickle
import pkgutil
import runpy
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np

import twinshade as ts

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))
from released import programs  # noqa: E402
from small_models import Graph, layer, write_layers, write_onnx  # noqa: E402

DTYPES = ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "float16", "float32", "complex64"]
WEIGHTS = np.arange(6, dtype=np.float32).reshape(3, 2) - 2


def names():
    """Every public function and class that pickles, which it does as the path of its module."""
    reference, found = runpy.run_path(str(HERE.parent.parent / "scripts" / "reference.py")), {}
    for name, member in reference["public"]():
        with contextlib.suppress(pickle.PicklingError, AttributeError):
            if reference["is_ours"](member) and pickle.loads(pickle.dumps(member)) is member:
                found[name] = member
    return found


def models():
    """Each computes `relu(x @ WEIGHTS)`."""
    text = "dense (float[n, 3] x) => (float[n, 2] y) { p = MatMul(x, w)  y = Relu(p) }"
    graph = Graph()
    graph.add("Relu", graph.add("MatMul", graph.input("x", (None, 3)), WEIGHTS), name="y")
    dense = layer("Dense", "y", units=2, use_bias=False, activation="relu", batch_input_shape=[None, 3])
    sequential = {"class_name": "Sequential", "config": {"name": "model", "layers": [dense]}}
    paths = {
        "onnx": write_onnx(Path("onnx/model.onnx"), text, w=WEIGHTS),
        "external": write_onnx(Path("external/model.onnx"), text, external=True, w=WEIGHTS),
        "graph": graph.write(Path("graph"), "y:0"),
        "layers": write_layers(Path("layers"), sequential, {"y/kernel": WEIGHTS}),
    }
    found = {name: ts.load(path) for name, path in paths.items()}
    found["half"] = ts.load(paths["onnx"], precision="float16")
    for model in found.values():
        model._files.path = model._files.path.relative_to(Path.cwd())  # so that no machine's path is kept
    with mock.patch("huggingface_hub.hf_hub_download", lambda _, name, revision: f"external/{name}"):
        found["hub"] = ts.load("hf://owner/dense@main/model.onnx")
    return found | {"jitted": ts.jit(found["onnx"])}


def functions():
    ruled = ts.custom_vjp(programs.squared)
    ruled.defvjp(programs.forward, programs.backward)
    return {
        "tanh": ts.jit(ts.tanh),
        "softmax": ts.jit(ts.nn.softmax),
        "partial": ts.jit(functools.partial(ts.multiply, ts.asarray([1.0, 2.0, 3.0]))),
        "decorated": programs.doubled,
        "wrapped": ts.jit(programs.squared),
        "op": programs.cubed,
        "jitted op": ts.jit(programs.cubed),
        "custom_vjp": ruled,
    }


def training():
    """Optimisers, each with its parameters and state after one step from ones, on a gradient of 2."""
    params, found = {"w": np.ones(3)}, {}
    optimizers = {
        "SGD": ts.optim.SGD(0.1, momentum=0.9),
        "scheduled": ts.optim.SGD(programs.halving),
        "Adam": ts.optim.Adam(0.1),
        "AdamW": ts.optim.AdamW(0.1, weight_decay=0.5),
    }
    for name, optimizer in optimizers.items():
        found[name] = optimizer, *optimizer.update(params, {"w": np.full(3, 2.0)}, optimizer.init(params))
    return found


def generator():
    """One that has been used, and what it draws next."""
    used = ts.random.default_rng(7)
    used.random(3)
    return pickle.loads(pickle.dumps(used)), np.asarray(used.integers(0, 1000, 8)).tolist()


def record():
    found = names()
    pickles = {
        "names": found,
        "errors": {name: kind("why") for name, kind in found.items() if name.endswith(("Error", "Warning"))},
        "arrays": {name: ts.asarray(np.arange(6).reshape(2, 3).astype(name)) for name in DTYPES},
        "models": models(),
        "functions": functions(),
        "training": training(),
        "generator": generator(),
        "descriptions": (ts.current_device(), ts.ones(1).device, ts.load("onnx").inputs),
    }
    for name, value in pickles.items():
        (HERE / f"{name}.pickle").write_bytes(pickle.dumps(value))

    _, params, state = pickles["training"]["Adam"]
    nested = {"params": params, "state": state, 3: [None, (pickles["arrays"],)]}
    ts.save_parameters(HERE / "checkpoint.safetensors", nested)

    def exported(x, scale):
        return {"scaled": ts.pad(x @ np.arange(15.0).reshape(5, 3), 1) * scale, "largest": ts.argmax(x, axis=1)}

    ts.export(exported, [np.ones((3, 5)), 2.0], "export")
    (HERE / "export").mkdir()
    for file in (*Path("export").glob("*.json"), *Path("export").glob("*.bin")):  # today's script must read these
        (HERE / "export" / file.name).write_bytes(file.read_bytes())

    modules = [
        found.name for top in (ts, ts.shared) for found in pkgutil.iter_modules(top.__path__, f"{top.__name__}.")
    ]
    (HERE / "modules.txt").write_text("".join(f"{name}\n" for name in modules if "__" not in name), encoding="utf-8")


if __name__ == "__main__":
    if any(HERE.glob("*.pickle")):
        sys.exit("the release's files are recorded already")
    os.environ["TWINSHADE_BACKEND"] = "cpu"
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        record()
