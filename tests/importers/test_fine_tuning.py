"""Replacing and training the weights of loaded models. The expected values are worked out with NumPy."""

import numpy as np
import pytest
from small_models import Graph, layer, write_layers, write_onnx
from support import assert_close

import twinshade as ts

X = np.float32([[1, -2, 0.5], [0, 3, 1]])
W, B = np.float32([[1, 2], [-1, 0.5], [3, 0]]), np.float32([0.5, -1])
NORM = {"gamma": np.float32([2, 3]), "beta": B, "moving_mean": np.float32([1, 0]), "moving_variance": np.ones(2, "f")}


def onnx_model(folder):
    text = """g (float[N, 3] x) => (float[N, 2] y) {
        h = MatMul(x, w)
        y = BatchNormalization <epsilon = 0.0> (h, gamma, beta, moving_mean, moving_variance)
    }"""
    return write_onnx(folder / "model.onnx", text, w=W, **NORM), ["w", *NORM]


def graph_model(folder):
    graph = Graph()
    product = graph.add("MatMul", graph.input("x", (None, 3)), W)
    normed = graph.add("FusedBatchNormV3", graph.add("Reshape", product, [-1, 1, 1, 2]), *NORM.values(), epsilon=0.0)
    graph.add("Reshape", normed, [-1, 2], name="y")
    return graph.write(folder, "y"), [name for name, x in graph.weights.items() if x.dtype.kind == "f"]


def layers_model(folder):
    layers = [
        layer("InputLayer", "x", batch_input_shape=[None, 3]),
        layer("Dense", "dense", "x", units=2, use_bias=False, activation="linear"),
        layer("BatchNormalization", "norm", "dense", axis=-1, epsilon=0.0),
    ]
    config = {"name": "net", "layers": layers, "input_layers": [["x", 0, 0]], "output_layers": [["norm", 0, 0]]}
    weights = {"dense/kernel": W} | {f"norm/{name}": x for name, x in NORM.items()}
    return write_layers(folder, {"class_name": "Functional", "config": config}, weights), list(weights)


def expected(w=W, mean=NORM["moving_mean"]):
    return (X @ w - mean) * NORM["gamma"] + B


@pytest.fixture(params=[onnx_model, graph_model, layers_model])
def loaded(request, tmp_path):
    path, names = request.param(tmp_path)
    return ts.load(path), names


def test_apply_replaces_the_weights_that_it_is_given(backend, loaded):
    model, (w, gamma, beta, mean, variance) = loaded
    assert (set(model.parameters), set(model.buffers)) == ({w, gamma, beta}, {mean, variance})
    assert_close(model.parameters[w], W)
    assert_close(model.apply({w: 2 * W, mean: [0, 5]}, x=X), expected(2 * W, [0, 5]))
    assert_close(model.apply({}, X), expected())
    assert_close(model(x=X), expected())


def test_training_changes_the_parameters_and_not_the_model(backend, loaded):
    model, (w, _, beta, *_) = loaded
    sgd = ts.optim.SGD(0.5)

    @ts.jit(donate="params")
    def step(params):
        return sgd.update(params, ts.grad(lambda p: ts.sum(model.apply(p, X)))(params), sgd.init(params))[0]

    params = step(step(model.parameters))
    assert_close(params[beta], B - 2)
    assert_close(step({w: model.parameters[w]})[w], W - 0.5 * X.sum(0)[:, None] * NORM["gamma"])
    assert_close(model(X), expected())


def test_wrong_parameters_and_inputs_are_named(tmp_path):
    model = ts.load(onnx_model(tmp_path)[0])
    wrong = {
        "no parameter or buffer 'gama'; did you mean 'gamma'": lambda: model.apply({"gama": B}, X),
        r"'w' has shape \(3, 2\), but was given shape \(2, 3\)": lambda: model.apply({"w": W.T}, X),
        "a dict of parameters and then the inputs": lambda: model.apply(X),
        "'x' is given both by position and by name": lambda: model(X, x=X),
        "no input 'z'": lambda: model(z=X),
    }
    for message, call in wrong.items():
        with pytest.raises(ts.InputError, match=message):
            call()
