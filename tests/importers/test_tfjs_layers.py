"""TF.js layers models, as Keras 2, TF.js and Keras 3 write them."""

import numpy as np
import pytest
from small_models import layer, write_layers
from support import assert_close

import twinshade as ts


def sequential(name, *layers, sources=()):
    return layer("Sequential", name, *sources, layers=list(layers))


def functional(name, inputs, outputs, *layers, sources=()):
    ends = {"input_layers": [[x, 0, 0] for x in inputs], "output_layers": outputs}
    return layer("Functional", name, *sources, layers=list(layers), **ends)


def test_a_sequential_model(backend, rng, tmp_path):
    kernel, dense, (gamma, beta, mean, variance) = rng.random((1, 1, 3, 2)), rng.random((2, 4)), rng.random((4, 2))
    model = sequential(
        "model",
        layer("Conv2D", "block/conv", use_bias=False, strides=[2, 2], batch_input_shape=[None, None, 4, 3]),
        layer("BatchNormalization", "norm", axis=[3], epsilon=0.1),
        layer("Activation", "gate", activation="hard_sigmoid"),
        layer("GlobalAveragePooling2D", "pool"),
        layer("Dense", "dense", use_bias=False),
    )
    weights = {"dense/kernel": dense, "block/conv/kernel": kernel, "norm/moving_mean": mean, "norm/gamma": gamma}
    loaded = ts.load(write_layers(tmp_path, model, weights | {"norm/beta": beta, "norm/moving_variance": variance}))
    assert loaded.inputs == (("block/conv_input", (None, None, 4, 3), np.float32),)
    assert loaded.outputs == (("dense", (None, 4), np.float32),)
    x = rng.standard_normal((2, 5, 4, 3))
    normal = (x[:, ::2, ::2] @ kernel[0, 0] - mean) / np.sqrt(variance + 0.1) * gamma + beta
    results = loaded.run({"block/conv_input": x}, ["dense", "norm"])
    assert_close(results["norm"], normal)
    assert_close(results["dense"], (0.2 * normal + 0.5).clip(0, 1).mean((1, 2)) @ dense)


def test_shared_layers_and_inner_models(backend, rng, tmp_path):
    a, b, x = rng.standard_normal((3, 2, 2))
    shared = layer("Dense", "shared", "x", use_bias=False)
    shared["inbound_nodes"].append([["inner", 1, 0, {}]])
    inner = sequential("inner", layer("Dense", "deep", use_bias=False, activation="relu"), sources=["shared"])
    start = layer("InputLayer", "x", batch_input_shape=[None, 2])
    model = functional(
        "model", ["x"], [["sum", 0, 0]], start, shared, inner, layer("Add", "sum", "x", ("shared", 1, 0))
    )
    results = ts.load(write_layers(tmp_path, model, {"shared/kernel": a, "deep/kernel": b})).run(
        {"x": x}, ["sum", "deep", "inner"]
    )
    assert_close(results["sum"], x + (x @ a @ b).clip(0) @ a)
    assert_close(results["deep"], (x @ a @ b).clip(0))
    assert_close(results["inner"], results["deep"])


def test_a_recurrent_layer_skips_padding(backend, rng, tmp_path):
    table, kernel, recurrent = rng.standard_normal((3, 3, 3))
    model = sequential(
        "model",
        layer("Embedding", "words", mask_zero=True, batch_input_shape=[None, None], dtype="float32"),
        layer("SimpleRNN", "rnn", use_bias=False),
    )
    weights = {"words/embeddings": table, "rnn/cell/kernel": kernel, "rnn/cell/recurrent_kernel": recurrent}
    got = ts.load(write_layers(tmp_path, model, weights)).run({"words_input": [[1, 0, 2, 0]]})["rnn"]
    assert_close(got[0], np.tanh(table[2] @ kernel + np.tanh(table[1] @ kernel) @ recurrent))


@pytest.mark.parametrize(
    "names",
    [("model/head/kernel", "model/head/bias"), ("layers/dense/vars/0", "layers/dense/vars/1"), ("head/0", "head/1")],
)
def test_keras_3_files(names, rng, tmp_path):
    def tensor(name):
        return {"class_name": "__keras_tensor__", "config": {"shape": [None, 2], "keras_history": [name, 0, 0]}}

    head = layer("Dense", "head", activation="hard_sigmoid", dtype={"class_name": "DTypePolicy"})
    head["inbound_nodes"] = [{"args": [tensor("x")], "kwargs": {"training": False}}]
    model = functional("model", ["x"], ["head", 0, 0], layer("InputLayer", "x", batch_shape=[None, 2]), head)
    kernel, bias, x = rng.standard_normal((2, 3)), rng.standard_normal(3), rng.standard_normal((4, 2))
    with ts.use_backend("cpu"):
        got = ts.load(write_layers(tmp_path, model, dict(zip(names, (kernel, bias), strict=True)), "3.4.1"))(x)
    assert_close(got, ((x @ kernel + bias) / 6 + 0.5).clip(0, 1))


def test_what_is_lacking_is_listed_at_once(tmp_path):
    layers = layer("Lambda", "a", function="exit()"), layer("Activation", "b", activation="odd"), layer("Novel", "c")
    with pytest.raises(ts.UnsupportedModelError, match="Lambda, Novel, the activation odd"):
        ts.load(write_layers(tmp_path, sequential("model", *layers), {}))


def test_a_missing_weight_names_its_layer(tmp_path):
    with pytest.raises(ts.ModelError, match=r"layer 'dense'.*'bias' is not in the weights manifest"):
        ts.load(write_layers(tmp_path, sequential("model", layer("Dense", "dense")), {"dense/kernel": np.eye(2)}))


def test_a_cycle_of_layers(tmp_path):
    layers = layer("InputLayer", "x"), layer("Add", "a", "x", "b"), layer("ReLU", "b", "a")
    with pytest.raises(ts.ModelError, match=r"cycle.*'a', 'b'"):
        ts.load(write_layers(tmp_path, functional("model", ["x"], [["b", 0, 0]], *layers), {}))
