"""What release 0.1.0 wrote still opens. `released/record.py` shows what each file holds."""

import importlib
import operator
import pickle
import shutil

import numpy as np
import pytest
from support import ROOT, assert_close, posix_only

import twinshade as ts

FOLDER = ROOT / "tests" / "released"
X = np.float32([1, -2, 3])
# The imports of the released page on adding an op.
TAUGHT = {
    "twinshade.shared.forms": "Input Map Uniform",
    "twinshade.shared.op": "op",
    "twinshade.arrays": "Array ArrayLike as_array",
    "twinshade.gradients": "gradient",
    "twinshade.ops": "apply",
    "twinshade.testing.cases": "Case awkward_shape data",
}


def unpickled(name):
    return pickle.loads((FOLDER / f"{name}.pickle").read_bytes())


def public(name):
    return operator.attrgetter(name.removeprefix("ts."))(ts)


def check_arrays(arrays):
    assert len(arrays) == 10
    for dtype, x in arrays.items():
        assert type(x) is ts.Array
        assert_close(x, np.arange(6).reshape(2, 3).astype(dtype))


def test_module_paths_resolve():
    for path in (FOLDER / "modules.txt").read_text(encoding="utf-8").split():
        assert importlib.import_module(path) is operator.attrgetter(path.removeprefix("twinshade."))(ts)
    for path, names in TAUGHT.items():
        assert set(names.split()) <= set(dir(importlib.import_module(path)))


def test_pickled_functions_and_classes_are_todays():
    members = unpickled("names")
    assert {"ts.pad", "ts.nn.softmax", "ts.Array"} <= set(members)
    assert not [name for name, member in members.items() if member is not public(name)]


def test_errors():
    errors = unpickled("errors")
    assert {"ts.ShapeError", "ts.GradientError", "ts.SoftwareDeviceWarning"} <= set(errors)
    for name, error in errors.items():
        assert (type(error), error.args) == (public(name), ("why",))


def test_arrays():
    check_arrays(unpickled("arrays"))


@posix_only  # they hold a PosixPath, which Python cannot make elsewhere
@pytest.mark.parametrize("name", ["onnx", "external", "half", "hub", "graph", "layers", "jitted"])
def test_models(name):
    model, x = unpickled("models")[name], np.stack([X, -X])
    for copy in (model, pickle.loads(pickle.dumps(model))):
        assert_close(copy(x), np.maximum(x @ (np.arange(6).reshape(3, 2) - 2), 0))
    assert b"PosixPath" not in pickle.dumps(model).replace(b"PurePosixPath", b"")


def test_functions():
    wanted = {"tanh": np.tanh(X), "softmax": np.exp(X) / np.exp(X).sum(), "partial": X * [1, 2, 3], "decorated": 2 * X}
    wanted |= {"wrapped": X**2, "op": X**3, "jitted op": X**3, "custom_vjp": X**2}
    functions = unpickled("functions")
    for name, want in wanted.items():
        assert_close(functions[name](ts.asarray(X)), want)
    assert_close(ts.grad(lambda x: ts.sum(functions["custom_vjp"](x)))(X), X + 10)


@pytest.mark.parametrize(
    ("name", "want"),
    [
        ("SGD", 1 - 0.1 * 2 - 0.1 * (0.9 * 2 + 2)),
        ("scheduled", 1 - 0.1 * 2 - 0.05 * 2),
        ("Adam", 1 - 0.1 - 0.1),  # on a steady gradient, each step is the learning rate
        ("AdamW", (0.95 - 0.1) * 0.95 - 0.1),
    ],
)
def test_an_optimiser_takes_its_second_step(name, want):
    optimizer, params, state = unpickled("training")[name]
    params, state = optimizer.update(params, {"w": np.full(3, 2.0)}, state)
    assert_close(params["w"], np.full(3, want))
    assert int(state["step"]) == 2


def test_a_generator_goes_on_as_it_would_have():
    generator, drawn = unpickled("generator")
    assert generator.integers(0, 1000, 8).tolist() == drawn


def test_descriptions_of_devices_and_inputs():
    info, device, (tensor,) = unpickled("descriptions")
    assert str(info) == "cpu:0 NumPy (software)" and "NumPy" in repr(info)
    with ts.use_backend(device):
        assert ts.current_device().backend == "cpu"
    assert (tensor.name, tensor.shape, tensor.dtype) == ("x", ("n", 3), np.float32)


def test_training_resumes_from_a_checkpoint():
    saved = ts.load_parameters(FOLDER / "checkpoint.safetensors")
    nothing, (arrays,) = saved[3]
    assert nothing is None and type(saved[3]) is list and type(saved[3][1]) is tuple
    check_arrays(arrays)
    params, _ = ts.optim.Adam(0.1).update(saved["params"], {"w": np.full(3, 2.0)}, saved["state"])
    assert_close(params["w"], np.full(3, 0.8))


def test_an_export_is_known_for_ours_and_replaced(tmp_path):
    """Conformance runs it in a browser."""
    folder = shutil.copytree(FOLDER / "export", tmp_path / "export")
    ts.export(lambda x: x + 1, [X], folder)
    assert (folder / "webgl.json").read_bytes() != (FOLDER / "export" / "webgl.json").read_bytes()
