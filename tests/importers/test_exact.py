"""`precision="exact"` keeps an ONNX model's int64 and float64 wide, against ONNX's reference."""

import pickle

import numpy as np
import onnx
import pytest
import safetensors.numpy
from onnx.reference import ReferenceEvaluator
from wide_numbers import wide

import twinshade as ts
from twinshade.cli import main

TIMES = """g (double[N] t, int64[N] ids) => (double[N] y, int64[N] hash, int64 square, int64[N] grown)
    <double[3] w = {0.1, 0.2, 0.3}, int64 prime = {1099511628211}, int64 trips = {3}, int64[1] zero = {0}> {
    first = Gather(t, zero)
    since = Sub(t, first)
    total = ReduceSum(w)
    y = Mul(since, total)
    hash = Mul(ids, prime)
    last = ArgMax <keepdims = 0> (t)
    far = Mul(last, prime)
    square = Mul(far, last)
    go = Greater(prime, trips)
    grown = Loop(trips, go, ids) <body = step (int64 i, bool c, int64[N] x) => (bool d, int64[N] z) {
        d = Identity(c)
        large = Mul(x, prime)
        z = Add(large, i)
    }>
}"""
FEED = {"t": 1.7e9 + np.array([0, 1, 30.25]), "ids": np.array([2**40 + 1, -3, 2**62])}


@pytest.fixture
def path(tmp_path):
    onnx.save(onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 18]> {TIMES}'), tmp_path / "times.onnx")
    return tmp_path / "times.onnx"


def assert_exact(outputs, path):
    y, *whole = ReferenceEvaluator(str(path)).run(None, FEED)
    np.testing.assert_allclose(outputs[0], y, rtol=1e-15, strict=True)
    for got, want in zip(outputs[1:], whole, strict=True):
        np.testing.assert_array_equal(got, want, strict=True)


def test_64_bits_stay_on_the_device(way, path):
    model = ts.load(path, precision="exact")
    assert_exact(list(model.run(FEED).values()), path)
    assert_exact(list(map(np.asarray, model(**FEED))), path)


def test_it_is_one_plan_and_a_setting_of_one_model(path):
    with ts.use_backend("cpu"):
        model = pickle.loads(pickle.dumps(ts.load(path, precision="exact")))
        assert model.parameters["w"].tolist() == [0.1, 0.2, 0.3]
        assert_exact(list(map(np.asarray, model.apply({"w": np.array([0.3, 0.2, 0.1])}, **FEED))), path)
        assert ts.load(path).parameters["w"].dtype == ts.asarray(FEED["t"]).dtype == np.float32
        assert_exact(ts.parity(model, *FEED.values(), backends="cpu").results["cpu"].outputs, path)
    assert any("f64_sub" in launch.source for launch in ts.explain(model, *FEED.values(), backend="webgl").launches)


def test_the_command_line(path, tmp_path):
    np.savez(tmp_path / "in.npz", **FEED)
    with ts.use_backend("cpu"):
        assert not main(
            ["run", str(path), str(tmp_path / "in.npz"), "--precision", "exact", "-o", f"{tmp_path}/out.npz"]
        )
    assert_exact(list(np.load(tmp_path / "out.npz").values()), path)


def test_a_checkpoint_keeps_64_bits(tmp_path):
    path = tmp_path / "state.safetensors"
    ts.save_parameters(path, {name: wide(x) for name, x in FEED.items()})
    assert {name: x.tolist() for name, x in ts.load_parameters(path).items()} == ts.tree_map(np.ndarray.tolist, FEED)
    safetensors.numpy.save_file({"t": FEED["t"]}, path)
    assert ts.load_parameters(path)["t"].dtype == np.float32
    assert ts.load_parameters(path, exact=True)["t"].tolist() == FEED["t"].tolist()
    with pytest.raises(ts.ArgumentError, match="no complex128"):
        ts.save_parameters(path, wide([1j]))
