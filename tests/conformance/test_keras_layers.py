"""Layers models against Keras 3 itself, with random weights, in both of the ways that its weights are named."""

import json
import os
import zipfile

import numpy as np
import pytest
from small_models import write_layers
from support import assert_close, sample

import twinshade as ts

os.environ.setdefault("KERAS_BACKEND", "torch")
os.environ.setdefault("KERAS_TORCH_DEVICE", "cpu")  # with CUDA, the reference would round to TF32
keras = pytest.importorskip("keras")
h5py = pytest.importorskip("h5py")
L = keras.layers

ROW, STEPS, IMAGE, VOLUME, FILM = (6,), (5, 4), (7, 6, 4), (4, 5, 4, 2), (3, 5, 4, 2)
FIRST = {"data_format": "channels_first"}


def chain(*layers):
    def build(x):
        for layer in layers:
            x = layer(x)
        return x

    return build


def padded(*layers):
    """Behind an embedding of whole numbers, some of them the padding 0."""
    return chain(L.Embedding(4, 4, mask_zero=True), *layers)


def encoder_decoder(x):
    _, *state = L.LSTM(3, return_state=True)(x)
    return L.LSTM(3, return_sequences=True, return_state=True)(x, initial_state=state)


def shared_and_nested(x):
    dense, start = L.Dense(6), keras.Input(ROW)
    inner = keras.Model(start, [L.Dense(6)(start), L.Dense(6, "tanh")(start)])
    a, b = inner(dense(dense(x)))
    return keras.Sequential([L.Dense(2), L.BatchNormalization()])(inner(a)[1] * 2 + b)


ACTIVATIONS = """celu elu exponential gelu hard_sigmoid hard_silu hard_tanh leaky_relu log_sigmoid log_softmax mish relu
    relu6 selu sigmoid silu softmax softplus softsign tanh"""
CASES = {
    "activations": (ROW, lambda x: [L.Activation(name)(x) for name in ACTIVATIONS.split()]),
    "activation layers": (IMAGE, lambda x: [
        f(x) for f in (L.ReLU(1.0, 0.1, 0.2), L.ReLU(0.5), L.LeakyReLU(0.1), L.ELU(0.5), L.Softmax([1, 2]),
                       L.PReLU(shared_axes=[1, 2]))]),
    "dense": (STEPS, lambda x: [L.Dense(3, use_bias=False)(x),
         L.EinsumDense("abc,cde->abde", (5, 2, 3), bias_axes="d")(x)]),
    "conv1d": (STEPS, lambda x: [
        f(x) for f in (L.Conv1D(3, 2, padding="causal", dilation_rate=2), L.Conv1DTranspose(2, 3, 2),
                       L.SeparableConv1D(3, 2), L.DepthwiseConv1D(2), L.Conv1D(2, 2, **FIRST))]),
    "conv2d": (IMAGE, lambda x: [
        f(x) for f in (L.Conv2D(4, 3, 2, "same", groups=2, activation="relu"), L.Conv2D(2, (2, 3), **FIRST),
                       L.DepthwiseConv2D(3, depth_multiplier=2, dilation_rate=2), L.SeparableConv2D(3, 2, 2, "same"))]),
    "transposed": (IMAGE, lambda x: [
        f(x) for f in (L.Conv2DTranspose(2, 3, 2, "same"), L.Conv2DTranspose(2, 2, 3),
                       L.Conv2DTranspose(2, 4, 2, "same"),
                       L.Conv2DTranspose(2, 3, 2, output_padding=1),
                       L.Conv2DTranspose(2, 3, 2, "same", output_padding=0))]),
    "volumes": (VOLUME, lambda x: [
        f(x) for f in (L.Conv3D(2, 2), L.Conv3DTranspose(2, 2, 2), L.MaxPooling3D(), L.AveragePooling3D(2),
                       L.UpSampling3D((1, 2, 3)), L.ZeroPadding3D(1), L.Cropping3D(1), L.GlobalMaxPooling3D())]),
    "pools": (IMAGE, lambda x: [
        f(x) for f in (L.MaxPooling2D(3, 2, "same"), L.AveragePooling2D((2, 3)), L.MaxPooling2D(**FIRST),
                       L.GlobalAveragePooling2D(keepdims=True), L.GlobalMaxPooling2D(**FIRST))]),
    "steps": (STEPS, lambda x: [
        f(x) for f in (L.MaxPooling1D(), L.AveragePooling1D(3, 1), L.ZeroPadding1D((1, 2)), L.Cropping1D((1, 2)),
                       L.UpSampling1D(3), L.Permute((2, 1)), L.Reshape((-1, 2)), L.SpatialDropout1D(0.5))]),
    "images": (IMAGE, lambda x: [
        f(x) for f in (L.UpSampling2D((2, 3)), L.UpSampling2D(interpolation="bilinear"),
                       L.ZeroPadding2D(((1, 2), (0, 3))),
                       L.Cropping2D(((1, 2), (0, 3))), L.Resizing(9, 11), L.CenterCrop(4, 3), L.Rescaling(2.0, 1.0),
                       L.Resizing(8, 12, crop_to_aspect_ratio=True), L.Flatten(**FIRST))]),
    "norms": (IMAGE, lambda x: [
        f(x) for f in (L.BatchNormalization(1), L.BatchNormalization(scale=False), L.LayerNormalization([1, 3]),
                       L.LayerNormalization(center=False), L.GroupNormalization(2), L.UnitNormalization(),
                       L.RMSNormalization(), L.Normalization(mean=[1, 2, 3, 4], variance=[4, 3, 2, 1]))]),
    "merges": (STEPS, lambda x: [
        f([x, L.Dense(4)(x)]) for f in (L.Add(), L.Subtract(), L.Multiply(), L.Average(), L.Maximum(), L.Minimum(),
                                        L.Concatenate(1), L.Dot(1), L.Dot(2, normalize=True))]),
    "rows": (ROW, lambda x: [L.RepeatVector(3)(x), L.Dot(1)([x, x]), x / 2 - x]),
    "recurrent": (STEPS, lambda x: [
        f(x) for f in (L.SimpleRNN(3), L.LSTM(3, return_sequences=True, go_backwards=True), L.GRU(3),
                       L.GRU(3, reset_after=False, use_bias=False), L.RNN([L.LSTMCell(3), L.GRUCell(2)]))]),
    "bidirectional": (STEPS, lambda x: [
        L.Bidirectional(L.LSTM(3, return_sequences=True))(x), *L.Bidirectional(L.GRU(2, return_state=True), None)(x)]),
    "states": (STEPS, encoder_decoder),
    "conv lstm": (FILM, lambda x: L.ConvLSTM2D(2, 3, padding="same", return_sequences=True)(x)),
    "time distributed": (FILM, lambda x: [
        L.TimeDistributed(L.Conv2D(2, 2))(x), L.TimeDistributed(keras.Sequential([L.Flatten(), L.Dense(2)]))(x)]),
    "attention": (STEPS, lambda x: [
        L.MultiHeadAttention(2, 3)(x, L.Dense(2)(x), use_causal_mask=True), L.Attention(True)([x, x]),
        L.AdditiveAttention()([x, L.Dense(4)(x)])]),
    "shared and nested": (ROW, shared_and_nested),
    "whole: masked": (ROW, lambda x: [
        padded(L.Bidirectional(L.LSTM(2, return_sequences=True)))(x), padded(L.Dropout(0.1), L.GRU(2))(x),
        keras.Sequential([L.Embedding(4, 3, mask_zero=True), L.Dense(2), L.GlobalAveragePooling1D()])(x)]),
    "whole: masking": ((6, 1), lambda x: chain(L.Masking(), L.LSTM(2))(x)),
    "whole: categories": (ROW, lambda x: [L.CategoryEncoding(4, mode)(x) for mode in ("one_hot", "multi_hot",
         "count")]),
}  # fmt: skip


def by_path(model, folder):
    return {weight.path: weight.numpy() for weight in model.weights}


def by_position(model, folder):
    model.save(folder / "model.keras")
    weights = {}
    with zipfile.ZipFile(folder / "model.keras") as archive, h5py.File(archive.open("model.weights.h5")) as file:
        file.visititems(lambda name, item: weights.update({name: item[()]}) if isinstance(item, h5py.Dataset) else None)
    return {name: weight for name, weight in weights.items() if weight.dtype.kind == "f"}


@pytest.mark.parametrize("name", sample(CASES))
def test_layers(name, backend, rng, tmp_path):
    shape, build = CASES[name]
    start = keras.Input(shape, name="x")
    model = keras.Model(start, build(start))
    for weight in model.weights:
        weight.assign(rng.uniform(0.2 if "variance" in weight.name else -0.8, 0.8, weight.shape))
    x = rng.integers(0, 4, (3, *shape)) if name.startswith("whole") else rng.standard_normal((3, *shape))
    wanted = [keras.ops.convert_to_numpy(y) for y in keras.tree.flatten(model(x.astype(np.float32)))]
    for naming in (by_path, by_position):
        path = write_layers(tmp_path, json.loads(model.to_json()), naming(model, tmp_path), keras.__version__)
        results = ts.load(path).run({"x": x})
        for got, want in zip(results.values(), wanted, strict=True):
            assert_close(got, want)
