"""Activations."""

from functools import partial

import numpy as np

import twinshade as ts
from twinshade.core.arrays import Array
from twinshade.importers.onnx.lowering import Tensor, lowers
from twinshade.importers.values import is_known

_ACTIVATIONS = {"Sigmoid": "sigmoid", "Softplus": "softplus", "Softsign": "softsign", "Mish": "mish"}
_ACTIVATIONS |= {"HardSwish": "hard_swish"}


def _activation(name: str, x: Array) -> Array:
    return getattr(ts.nn, name)(x)


for _kind, _name in _ACTIVATIONS.items():
    lowers(_kind)(partial(_activation, _name))


@lowers("Relu")
def relu(x: Tensor) -> Tensor:
    return np.maximum(x, 0) if is_known(x) else ts.nn.relu(x)


@lowers("LeakyRelu")
def leaky_relu(x: Array, *, alpha: float = 0.01) -> Array:
    return ts.nn.leaky_relu(x, alpha)


@lowers("PRelu", since=7)
def prelu(x: Array, slope: Array) -> Array:
    return ts.nn.prelu(x, slope)


@lowers("ThresholdedRelu")
def thresholded_relu(x: Array, *, alpha: float = 1.0) -> Array:
    return ts.where(x > alpha, x, 0)


@lowers("Elu")
def elu(x: Array, *, alpha: float = 1.0) -> Array:
    return ts.nn.elu(x, alpha)


@lowers("Celu")
def celu(x: Array, *, alpha: float = 1.0) -> Array:
    return ts.nn.celu(x, alpha)


@lowers("Selu")
def selu(x: Array, *, alpha: float = 1.6732632, gamma: float = 1.050701) -> Array:
    return ts.nn.selu(x, alpha, gamma)


@lowers("HardSigmoid")
def hard_sigmoid(x: Array, *, alpha: float = 0.2, beta: float = 0.5) -> Array:
    return ts.nn.hard_sigmoid(x, alpha, beta)


@lowers("Gelu", "com.microsoft.Gelu", approximate=("none", "tanh"))
def gelu(x: Array, *, approximate: str = "none") -> Array:
    return ts.nn.gelu(x, approximate == "tanh")
